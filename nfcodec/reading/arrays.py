"""`decode`: a whole .nfz as an array, with no need for rasterio."""

import math
import numbers
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from nfcodec.container.file import Container
from nfcodec.container.origins import Location
from nfcodec.errors import OptionError
from nfcodec.parallel import thread_count
from nfcodec.reading.chunks import ChunkDecoder
from nfcodec.reading.render import check_grid, parse_resampling, render
from nfcodec.reading.sampler import Axis
from nfcodec.reading.tiles import Tiles

CACHE_BYTES = 2**27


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

    It is a masked array if a mask was encoded.
    """
    with closing(Container(data)) as container:
        raster = container.header.raster
        rows, columns, count = raster.height, raster.width, len(raster.bands)
        if shape is not None:
            rows, columns = parse_shape(shape, (1,) if raster.dimensions == 1 else (2, 3), count)
            check_grid(raster, rows, columns)
        threads = thread_count(threads)
        # The native grid needs a tile only until its bands are copied.
        tile_bytes = math.prod(container.tiling.shape) * np.dtype(raster.dtype).itemsize * min(raster.planes, 8)
        tiles = Tiles(ChunkDecoder(container), CACHE_BYTES if shape is not None else (2 * threads - 1) * tile_bytes)
        axes = Axis(0, raster.height / rows, rows), Axis(0, raster.width / columns, columns)
        masked = any(band.mask is not None for band in raster.bands)
        values, valid = render(
            tiles, range(count), *axes, threads=threads, resampling=parse_resampling(resampling), validity=masked
        )
    array = values if valid is None else np.ma.MaskedArray(values, ~valid)
    return array.reshape(array.shape[3 - raster.dimensions :])
