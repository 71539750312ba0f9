"""`decode`: a whole .nfz as an array, with no need for rasterio."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

import numpy as np

from nfcodec.errors import OptionError
from nfcodec.io.byte_sources import Location
from nfcodec.raster.variable_layout import as_variable
from nfcodec.reader.axes import Axis
from nfcodec.reader.cache import DEFAULT_CACHE_BYTES, PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.render import check_grid, parse_resampling, render
from nfcodec.runtime.threads import thread_count


def parse_shape(shape: int | Sequence[int], lengths: Sequence[int], bands: int) -> tuple[int, int]:
    """Rows and columns, from a shape with one of these numbers of dimensions."""
    sides = tuple(shape) if isinstance(shape, Sequence | np.ndarray) else (shape,)
    if len(sides) not in lengths or not all(isinstance(side, numbers.Integral) and side > 0 for side in sides):
        raise OptionError(f"the shape must be {' or '.join(map(str, lengths))} whole numbers above 0, not {shape!r}")
    if len(sides) == 3 and sides[0] != bands:
        raise OptionError(f"the shape has {sides[0]} bands, not {bands}")
    return int((1, *sides)[-2]), int(sides[-1])


def decode(
    data: Location,
    shape: int | Sequence[int] | None = None,
    *,
    resampling: str | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """The array that was encoded, or with `shape`, the same extent resampled to floats.

    Args:
        data: The .nfz: its bytes, a path, a URL or a binary file object.
        shape: Another number of rows and columns. Finer grids are interpolated, and coarser ones are area means.
        resampling: cubic (the default) or bilinear for finer grids; average or nearest for any.
        threads: Cores to use. By default it is all.

    Returns:
        An array with the dimensions of the encoded one. It is masked if a mask was encoded.
    """
    with NfzFile(data) as file:
        raster = file.header.raster
        rows = raster.height
        columns = raster.width
        count = len(raster.bands)
        if shape is not None:
            rows, columns = parse_shape(
                shape,
                (1,) if raster.dimensions == 1 or (raster.variable and len(raster.variable.axes) < 2) else (2, 3),
                count,
            )
            check_grid(raster, rows, columns)
        threads = thread_count(threads)
        # The native grid needs a tile only until its bands are copied.
        tile_bytes = (
            math.prod(file.layout.shape)
            * np.dtype(raster.dtype).itemsize
            * min(raster.planes, 2 * len(file.header.groups[0].planes))
        )
        tiles = FileTiles(
            file, PlaneCache(DEFAULT_CACHE_BYTES if shape is not None else (2 * threads - 1) * tile_bytes)
        )
        axes = Axis(0, raster.height / rows, rows), Axis(0, raster.width / columns, columns)
        masked = any(band.mask is not None for band in raster.bands)
        values, valid = render(
            tiles, range(count), *axes, threads=threads, resampling=parse_resampling(resampling), validity=masked
        )
    array = values if valid is None else np.ma.MaskedArray(values, ~valid)
    if (variable := raster.variable) and variable.from_memory:
        sides = dict(zip(variable.axes[::-1], (columns, rows), strict=False))
        return as_variable(variable, array, [sides.get(axis, side) for axis, side in enumerate(variable.shape)])
    return array.reshape(array.shape[3 - raster.dimensions :])
