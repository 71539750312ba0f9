"""The output grid that `grid`, `res`, `like`, `bounds` and `crs` ask for."""

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.transform import from_gcps
from rasterio.warp import calculate_default_transform

from nfcodec.errors import OptionError, explained
from nfcodec.gdal.environment import ERRORS
from nfcodec.raster.crs import height_reference, parse_crs, same_horizontal, to_pyproj, transform_points, world_width
from nfcodec.raster.georeferencing import check_transform, turn_in_units
from nfcodec.reader.axes import Axis, snapped
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import check_grid

GridSize = int | str | tuple[int, int]
SEAM_PROBES = 21  # Along each side.


class OutputGrid(NamedTuple):
    crs: Any
    transform: Any
    height: int
    width: int


def _positive(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _counts(grid: GridSize, aspect: float) -> tuple[float, float]:
    """Rows and columns. `aspect` is columns over rows."""
    text = "x".join(map(str, grid)) if isinstance(grid, tuple | list) else str(grid)
    match = re.fullmatch(r"\s*(?:(\d{1,30})\s*[x\N{MULTIPLICATION SIGN}]\s*)?(\d{1,30})\s*", text.lower())
    if not match or 0 in (int(match[1] or 1), int(match[2])):
        raise OptionError(f"`grid` must be ROWS or WIDTHxHEIGHT in whole numbers above 0, not {grid!r}")
    return int(match[2]), int(match[1] or max(round(int(match[2]) * aspect), 1))


def _extent(base: OutputGrid, bounds: Sequence[float] | None) -> tuple[np.ndarray, np.ndarray]:
    """The first and last edge in rows, and in columns."""
    if bounds is None:
        return np.array([0.0, base.height]), np.array([0.0, base.width])
    if np.shape(bounds) != (4,) or not all(isinstance(edge, numbers.Real) and abs(edge) < 1e15 for edge in bounds):
        raise OptionError(f"`bounds` must be four numbers, not {bounds!r}")
    left, bottom, right, top = bounds
    if left >= right or bottom == top or (bottom > top and base.transform.e < 0):
        raise OptionError("`bounds` must be LEFT BOTTOM RIGHT TOP, with LEFT below RIGHT and BOTTOM below TOP")
    columns, rows = ~base.transform @ (np.array([left, left, right, right]), np.array([bottom, top, bottom, top]))
    return snapped(np.array([rows.min(), rows.max()])), snapped(np.array([columns.min(), columns.max()]))


def source_crs(reader: Reader) -> Any:
    if crs := reader.crs or reader.gcps[1]:
        return crs
    raise OptionError(f"{reader.name} has no CRS, so it cannot be reprojected")


def check_reprojection(reader: Reader, crs: Any) -> None:
    heights = height_reference(source_crs(reader))
    if not (crs.is_geographic or crs.is_projected):
        raise OptionError("the output's CRS must be geographic or projected")
    # A geographic CRS with three axes is often meant as the one with two.
    if to_pyproj(crs).is_compound and height_reference(crs) != heights:
        raise OptionError(f"heights are not converted to {height_reference(crs)}; give a CRS with no vertical part")


def _across_seam(reader: Reader, suggested: OutputGrid) -> OutputGrid:
    """GDAL gives a raster that crosses the output's seam the whole world's width, in as many cells as it had."""
    steps = np.linspace(0, 1, SEAM_PROBES)
    columns, rows = np.meshgrid(steps * reader.width, steps * reader.height)
    sources = (reader.transform if reader.crs else from_gcps(reader.gcps[0])) @ (columns, rows)
    xs, ys = transform_points(source_crs(reader), suggested.crs, *sources)
    if not np.isfinite([xs, ys]).all():
        return suggested
    # Only a jump is far longer than the other steps between the probes.
    strides = [np.abs(np.diff(xs, axis=axis)) for axis in range(2)]
    typical = max(np.median(stride) for stride in strides)
    if max(stride.max() for stride in strides) < np.ptp(xs) * 0.75 or np.ptp(xs) < 2 * SEAM_PROBES * typical:
        return suggested
    middle = (xs.min() + xs.max()) / 2
    joined = np.where(xs < middle, xs + world_width(suggested.crs), xs)
    lengths = [np.hypot(np.diff(xs, axis=axis), np.diff(ys, axis=axis)) for axis in range(2)]
    sides = [np.median(length) * (SEAM_PROBES - 1) for length in lengths]
    cell = math.hypot(*sides) / math.hypot(*reader.shape)
    # A cylindrical map goes on past its seam. Any other keeps its whole width.
    there, back = (transform_points(suggested.crs, source_crs(reader), eastings, ys) for eastings in (xs, joined))
    if np.ptp(joined) < np.ptp(xs) and np.allclose(there, back, rtol=0, atol=min(reader.res) / 1000):
        left = joined.min()
        width = np.ptp(joined)
    else:
        left = suggested.transform.c
        width = suggested.transform.a * suggested.width
    placement = Affine(cell, 0, left, 0, -cell, ys.max())
    return OutputGrid(suggested.crs, placement, math.ceil(np.ptp(ys) / cell), math.ceil(width / cell))


def _reprojected(reader: Reader, crs: Any) -> OutputGrid:
    """The grid that GDAL suggests. Of a global raster it takes only the part that the CRS is meant for."""
    left, bottom, right, top = reader.bounds
    bottom, top = sorted((bottom, top))
    if reader.tiles.raster.wrap and reader.crs and reader.crs.units_factor[0] == "degree":
        area = to_pyproj(crs).area_of_use
        left, south, right, north = area.bounds if area else (-180, -90, 180, 90)
        right += 360 * (right < left)
        bottom, top = (max(bottom, south), min(top, north)) if south < top and bottom < north else (bottom, top)
    size = [
        max(round(extent / cell), 1) for extent, cell in zip((abs(right - left), top - bottom), reader.res, strict=True)
    ]
    place = {"left": left, "bottom": bottom, "right": right, "top": top} if reader.crs else {"gcps": reader.gcps[0]}
    with explained(f"cannot reproject {reader.name}", *ERRORS):
        transform, width, height = calculate_default_transform(source_crs(reader), crs, *size, **place)
    suggested = OutputGrid(crs, transform, height, width)
    return suggested if reader.tiles.raster.wrap else _across_seam(reader, suggested)


def turn_shifts(reader: Reader, columns: np.ndarray) -> list[float]:
    """The whole turns, in columns, by which a longitude/latitude raster has to move to reach this span of columns.

    The one that covers the most comes first. A global raster needs none, since its tiles go on past its sides.
    """
    turn = turn_in_units(reader.tiles.raster) if reader.crs and not reader.tiles.raster.wrap else None
    if not turn or (columns[0] >= 0 and columns[1] <= reader.width):
        return [0.0]
    period = turn / abs(reader.transform.a)
    if np.ptp(columns) > 2 * period:
        raise OptionError("the grid goes around the globe more than twice; is it in another CRS?")
    turns = range(math.floor((columns[0] - reader.width) / period), math.ceil(columns[1] / period) + 1)
    shifts = snapped(np.array(turns) * period).tolist()
    covered = {shift: min(columns[1], shift + reader.width) - max(columns[0], shift) for shift in shifts}
    return sorted((shift for shift in shifts if covered[shift] > 0), key=lambda shift: -covered[shift]) or [0.0]


def _like_grid(reader: Reader, like: Any) -> OutputGrid:
    if like.transform.is_identity and not reader.transform.is_identity:
        raise OptionError(f"{like.name} is not georeferenced, so it gives no grid")
    check_transform(like.transform, (like.height, like.width), like.name)
    grid = OutputGrid(like.crs or reader.crs, like.transform, like.height, like.width)
    if axes := axes_of(grid, reader):
        rows, columns = (np.array([axis.origin, axis.origin + axis.scale * axis.count]) for axis in axes)
        _check_overlap(reader, rows, columns, f"{like.name} lies outside the raster")
    return grid


def _check_overlap(reader: Reader, rows: np.ndarray, columns: np.ndarray, message: str) -> None:
    wraps = reader.tiles.raster.wrap
    columns = columns - turn_shifts(reader, columns)[0]
    if rows[1] <= 0 or rows[0] >= reader.height or (not wraps and (columns[1] <= 0 or columns[0] >= reader.width)):
        raise OptionError(message)
    if wraps and np.ptp(columns) > 2 * reader.width:
        raise OptionError("the grid goes around the globe more than twice; is it in another CRS?")


def _whole_cells(span: np.ndarray) -> np.ndarray:
    first, last = snapped(span)
    return np.array([np.floor(first), np.ceil(last)])


def _aligned(reader: Reader, base: OutputGrid, rows: np.ndarray, columns: np.ndarray, res: float) -> OutputGrid:
    """The smallest north-up grid on multiples of `res` that holds this part of `base`."""
    corners = np.array(base.transform @ (np.repeat(columns, 2), np.tile(rows, 2))) / res
    (left, bottom), (right, top) = np.floor(snapped(corners.min(axis=1))), np.ceil(snapped(corners.max(axis=1)))
    check_grid(reader.tiles.raster, top - bottom, right - left)
    transform = Affine(res, 0, left * res, 0, -res, top * res)
    return OutputGrid(base.crs, transform, max(int(top - bottom), 1), max(int(right - left), 1))


def was_cut(grid: OutputGrid, bounds: Sequence[float]) -> bool:
    rows, columns = _extent(grid, bounds)
    return bool(min(rows[0], columns[0], grid.height - rows[1], grid.width - columns[1]) < -0.01)


def choose_grid(
    reader: Reader,
    grid: GridSize | None,
    res: float | None,
    like: Any,
    bounds: Sequence[float] | None,
    crs: Any,
    align: bool,
) -> OutputGrid:
    """`like` is an open dataset."""
    if align and res is None:
        raise OptionError("`align` needs `res`")
    raster = reader.tiles.raster
    if all(option is None for option in (grid, res, like, bounds, crs)):
        return OutputGrid(reader.crs, reader.transform, reader.height, reader.width)
    reader.check_transform()
    if like is not None:
        if any(option is not None for option in (grid, res, bounds, crs)):
            raise OptionError("`like` sets the whole grid; leave out `grid`, `res`, `bounds` and `crs`")
        return _like_grid(reader, like)
    if grid is not None and res is not None:
        raise OptionError("`grid` and `res` cannot be combined")
    base = native = OutputGrid(reader.crs, reader.transform, reader.height, reader.width)
    if crs is not None and parse_crs(crs) != reader.crs:
        check_reprojection(reader, parse_crs(crs))
        if same_horizontal(parse_crs(crs), reader.crs):
            base = native = native._replace(crs=parse_crs(crs))
        else:
            base = _reprojected(reader, parse_crs(crs))
    rows, columns = _extent(base, bounds)
    if base is native:
        _check_overlap(reader, rows, columns, "`bounds` lie outside the raster; they are in its CRS")
    if grid is not None:
        height, width = _counts(grid, np.ptp(columns) / np.ptp(rows))
    elif res is not None:
        if not _positive(res):
            raise OptionError(f"`res` must be a number above 0, not {res!r}")
        if align:
            return _aligned(reader, base, rows, columns, res)
        cell = math.hypot(base.transform.b, base.transform.e), math.hypot(base.transform.a, base.transform.d)
        height, width = (
            max(np.rint(float(np.ptp(span)) * size / res), 1) for span, size in zip((rows, columns), cell, strict=True)
        )
    elif base is not native:
        height, width = (max(np.rint(np.ptp(span)), 1) for span in (rows, columns))
    else:
        # Whole cells, so that they are copied and not resampled.
        shifts = np.array(turn_shifts(reader, columns))
        columns = columns if raster.wrap else columns.clip(shifts.min(), shifts.max() + base.width)
        rows = _whole_cells(rows.clip(0, base.height))
        columns = _whole_cells(columns - shifts[0]) + shifts[0]
        height = round(np.ptp(rows))
        width = round(np.ptp(columns))
    check_grid(raster, height, width)
    placement = Affine(np.ptp(columns) / width, 0, columns[0], 0, np.ptp(rows) / height, rows[0])
    return OutputGrid(base.crs, base.transform @ placement, int(height), int(width))


def axes_of(grid: OutputGrid, reader: Reader) -> tuple[Axis, Axis] | None:
    """The grid in the raster's cells, or None if it takes a warp to get there."""
    if not same_horizontal(grid.crs, reader.crs):
        return None
    relative = Affine.identity() if grid.transform == reader.transform else ~reader.transform @ grid.transform
    if min(relative.a, relative.e) <= 0 or max(abs(relative.b) * grid.height, abs(relative.d) * grid.width) > 1e-6:
        return None
    return Axis(relative.f, relative.e, grid.height), Axis(relative.c, relative.a, grid.width)
