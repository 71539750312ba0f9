"""Turns a grid into an array: the decoded cells themselves, or the sampler's, in the wanted dtype."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike

from nfcodec.errors import NfzError, OptionError
from nfcodec.format.header import Raster
from nfcodec.format.limits import MAX_SIDE
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata, cast, fits
from nfcodec.raster.masked_cells import keep_clear
from nfcodec.reader.axes import Axis
from nfcodec.reader.sampler import Resampling, SampledCells, Sampler
from nfcodec.reader.tiles import TileOverlap, TileProvider
from nfcodec.runtime.threads import ordered_map

MAX_RESAMPLED_CELLS = 2**33  # Or the raster's own number, if that is larger.


ResamplingLike = str | enum.Enum  # A name, or a member of rasterio's Resampling.


class Rendered(NamedTuple):
    values: np.ndarray
    valid: np.ndarray | None


def box_axes(box: Box) -> tuple[Axis, Axis]:
    return Axis(box.top, 1.0, box.shape[0]), Axis(box.left, 1.0, box.shape[1])


def check_grid(raster: Raster, rows: float, columns: float) -> None:
    limit = max(MAX_RESAMPLED_CELLS, raster.width * raster.height)
    if not (max(rows, columns) <= MAX_SIDE and rows * columns <= limit):
        raise OptionError(f"a grid of {columns:.12g} x {rows:.12g} is too large; the limit is {limit} cells")


def parse_resampling(resampling: ResamplingLike | None) -> Resampling:
    """From a name or rasterio's enum."""
    name = getattr(resampling, "name", resampling) or "cubic"
    if name not in get_args(Resampling):
        raise OptionError(f"`resampling` must be one of {', '.join(get_args(Resampling))}, not {name!r}")
    return name  # type: ignore[return-value]


def parse_dtype(dtype: DTypeLike, raster: Raster) -> np.dtype:
    try:
        parsed = np.dtype({"byte": "uint8"}.get(dtype.lower(), dtype.lower()) if isinstance(dtype, str) else dtype)
    except (TypeError, ValueError, SyntaxError):
        parsed = np.dtype(object)
    if parsed.kind not in ("c" if raster.parts == 2 else "iufc") and parsed != raster.dtype:
        raise OptionError(f"{raster.dtype} cells cannot be given as `dtype` {dtype!r}")
    return parsed.newbyteorder("=")


def natural_dtype(raster: Raster, bands: Sequence[int], native: bool, resampling: str | None) -> np.dtype:
    """Other grids give floats, so that integers do not terrace. Pictures with a palette or alpha must not."""
    if native or resampling == "nearest" or any(raster.bands[band].discrete for band in bands):
        return np.dtype(raster.dtype)
    return np.result_type(raster.dtype, np.float32)


def fill_for(nodata: Nodata, dtype: np.dtype) -> int | float:
    """What an invalid cell holds."""
    if nodata is not None and fits(nodata, dtype):
        return nodata
    return math.nan if dtype.kind in "fc" else 0


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    try:
        return np.zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise NfzError(f"{' x '.join(map(str, shape))} cells do not fit in memory; read windows") from error


def store(block: SampledCells, target: np.ndarray, nodata: Nodata) -> None:
    """Valid cells stay clear of nodata, and invalid ones become it."""
    target[...] = cast(block.values, target.dtype)
    keep_clear(target, block.values, block.valid, nodata)
    if not block.valid.all():
        target[~block.valid] = fill_for(nodata, target.dtype)


def render(
    tiles: TileProvider,
    bands: Sequence[int],
    rows: Axis,
    columns: Axis,
    *,
    threads: int,
    resampling: Resampling = "cubic",
    dtype: np.dtype | None = None,
    validity: bool = False,
    wrap: bool = False,
    use_overviews: bool = False,
) -> Rendered:
    """(bands, rows, columns), and with `validity` where the cells are valid."""
    raster = tiles.raster
    native = rows.native and columns.native
    check_grid(raster, rows.count, columns.count)
    shape = (len(bands), rows.count, columns.count)
    values = allocate(shape, dtype or natural_dtype(raster, bands, native, resampling))
    valid = allocate(shape, bool) if validity else None
    reduced = False
    if use_overviews and not native:
        coarser, rows, columns = tiles.reduced(rows, columns)
        reduced = coarser is not tiles
        tiles = coarser
        native = rows.native and columns.native
    nodata = [raster.bands[band].nodata_value for band in bands]
    is_plain_copy = values.dtype == raster.dtype and not reduced
    keeps_infinities = values.dtype.kind in "fc" and not reduced

    def put(at: int, place: tuple[slice, slice], block: SampledCells) -> None:
        store(block, values[at][place], nodata[at])
        if valid is not None:
            valid[at][place] = block.valid

    def copy(job: tuple[TileOverlap, list[int]]) -> None:
        overlap, positions = job
        for at in positions:
            if not is_plain_copy:
                found = tiles.cells(overlap.tile, bands[at], overlap.source)
                shown = found.valid() if keeps_infinities else found.usable()
                put(at, overlap.target, SampledCells(found.cells, shown))
            elif valid is None:
                values[at][overlap.target] = tiles.values(overlap.tile, bands[at], overlap.source)
            else:
                found = tiles.cells(overlap.tile, bands[at], overlap.source)
                values[at][overlap.target] = found.cells
                valid[at][overlap.target] = found.valid()

    if native:
        box = Box(rows.start, columns.start, rows.start + rows.count, columns.start + columns.count)
        if box.clipped(tiles.tiling.whole) != box:
            for at in range(len(bands)):
                values[at] = fill_for(nodata[at], values.dtype)
        with tiles.expecting(lambda: (overlap.tile for overlap in tiles.overlaps(box, wrap)), bands):
            groups = tiles.band_groups(bands)
            list(ordered_map(copy, ((part, group) for part in tiles.overlaps(box, wrap) for group in groups), threads))
    else:
        for block in Sampler(tiles, threads).grid(bands, rows, columns, resampling, wrap):
            put(*block)
    return Rendered(values, valid)
