"""The output grid that --grid, --res, --like, --bounds and --crs ask for."""

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.warp import calculate_default_transform

from nfcodec.errors import OptionError, explained
from nfcodec.rasters.gdal import ERRORS, parse_crs
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import check_grid
from nfcodec.reading.sampler import Axis, snapped

GridSize = int | str | tuple[int, int]


class Grid(NamedTuple):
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
        raise OptionError(f"--grid must be ROWS or WIDTHxHEIGHT in whole numbers above 0, not {grid!r}")
    return int(match[2]), int(match[1] or max(round(int(match[2]) * aspect), 1))


def _extent(base: Grid, bounds: Sequence[float] | None) -> tuple[np.ndarray, np.ndarray]:
    """The first and last edge in rows, and in columns."""
    if bounds is None:
        return np.array([0.0, base.height]), np.array([0.0, base.width])
    if np.shape(bounds) != (4,) or not all(isinstance(edge, numbers.Real) and abs(edge) < 1e15 for edge in bounds):
        raise OptionError(f"--bounds must be four numbers, not {bounds!r}")
    left, bottom, right, top = bounds
    if left >= right or bottom == top or (bottom > top and base.transform.e < 0):
        raise OptionError("--bounds must be LEFT BOTTOM RIGHT TOP, with LEFT below RIGHT and BOTTOM below TOP")
    columns, rows = ~base.transform @ (np.array([left, left, right, right]), np.array([bottom, top, bottom, top]))
    return snapped(np.array([rows.min(), rows.max()])), snapped(np.array([columns.min(), columns.max()]))


def source_crs(reader: Reader) -> Any:
    if crs := reader.crs or reader.gcps[1]:
        return crs
    raise OptionError(f"{reader.name} has no CRS, so it cannot be reprojected")


def _heights(crs: Any) -> str | None:
    found = re.search(r'VERT_?C(?:S|RS)\["([^"]*)"', crs.to_wkt())
    return found[1] if found else None


def check_reprojection(reader: Reader, crs: Any) -> None:
    heights = _heights(source_crs(reader))
    if not (crs.is_geographic or crs.is_projected):
        raise OptionError("the output's CRS must be geographic or projected")
    if _heights(crs) not in (None, heights):
        raise OptionError(f"heights are not converted to {_heights(crs)}; give a CRS with no vertical part")


def _reprojected(reader: Reader, crs: Any) -> Grid:
    """The grid that GDAL suggests. Of a global raster it takes only the part that the CRS is meant for."""
    left, bottom, right, top = reader.bounds
    bottom, top = sorted((bottom, top))
    if reader.tiles.raster.wrap and reader.crs and reader.crs.units_factor[0] == "degree":
        area = re.search(r"BBOX\[([^]]*)\]", crs.to_wkt(version="WKT2_2019"))
        south, left, north, right = map(float, area[1].split(",")) if area else (-90, -180, 90, 180)
        right += 360 * (right < left)
        bottom, top = (max(bottom, south), min(top, north)) if south < top and bottom < north else (bottom, top)
    size = [
        max(round(extent / cell), 1) for extent, cell in zip((abs(right - left), top - bottom), reader.res, strict=True)
    ]
    place = {"left": left, "bottom": bottom, "right": right, "top": top} if reader.crs else {"gcps": reader.gcps[0]}
    with explained(f"cannot reproject {reader.name}", *ERRORS):
        transform, width, height = calculate_default_transform(source_crs(reader), crs, *size, **place)
    return Grid(crs, transform, height, width)


def _like_grid(reader: Reader, like: Any) -> Grid:
    if like.transform.is_identity and not reader.transform.is_identity:
        raise OptionError(f"{like.name} is not georeferenced, so it gives no grid")
    grid = Grid(like.crs or reader.crs, like.transform, like.height, like.width)
    if axes := axes_of(grid, reader):
        rows, columns = (np.array([axis.origin, axis.origin + axis.scale * axis.count]) for axis in axes)
        _check_overlap(reader, rows, columns, f"{like.name} lies outside the raster")
    return grid


def _check_overlap(reader: Reader, rows: np.ndarray, columns: np.ndarray, message: str) -> None:
    wraps = reader.tiles.raster.wrap
    if rows[1] <= 0 or rows[0] >= reader.height or (not wraps and (columns[1] <= 0 or columns[0] >= reader.width)):
        raise OptionError(message)
    if wraps and np.ptp(columns) > 2 * reader.width:
        raise OptionError("the grid goes around the globe more than twice; is it in another CRS?")


def choose_grid(
    reader: Reader, grid: GridSize | None, res: float | None, like: Any, bounds: Sequence[float] | None, crs: Any
) -> Grid:
    """`like` is an open dataset."""
    raster = reader.tiles.raster
    if like is not None:
        if any(option is not None for option in (grid, res, bounds, crs)):
            raise OptionError("--like sets the whole grid; leave out --grid, --res, --bounds and --crs")
        return _like_grid(reader, like)
    if grid is not None and res is not None:
        raise OptionError("--grid and --res cannot be combined")
    base = own = Grid(reader.crs, reader.transform, reader.height, reader.width)
    if crs is not None and parse_crs(crs) != reader.crs:
        check_reprojection(reader, parse_crs(crs))
        base = _reprojected(reader, parse_crs(crs))
    if (bounds is not None or res is not None) and base.transform.is_degenerate:
        raise OptionError(f"{reader.name} has a transform that cannot be inverted")
    rows, columns = _extent(base, bounds)
    if base is own:
        _check_overlap(reader, rows, columns, "--bounds lie outside the raster; they are in its CRS")
    if grid is not None:
        height, width = _counts(grid, np.ptp(columns) / np.ptp(rows))
    elif res is not None:
        if not _positive(res):
            raise OptionError(f"--res must be a number above 0, not {res!r}")
        cell = math.hypot(base.transform.b, base.transform.e), math.hypot(base.transform.a, base.transform.d)
        height, width = (
            max(np.rint(float(np.ptp(span)) * size / res), 1) for span, size in zip((rows, columns), cell, strict=True)
        )
    elif base is not own:
        height, width = (max(np.rint(np.ptp(span)), 1) for span in (rows, columns))
    else:
        # Whole cells, so that they are copied and not resampled.
        rows, columns = (np.array([np.floor(span[0]), np.ceil(span[1])]) for span in (rows, columns))
        rows, columns = rows.clip(0, base.height), columns if raster.wrap else columns.clip(0, base.width)
        height, width = np.ptp(rows), np.ptp(columns)
    check_grid(raster, height, width)
    placement = Affine(np.ptp(columns) / width, 0, columns[0], 0, np.ptp(rows) / height, rows[0])
    return Grid(base.crs, base.transform @ placement, int(height), int(width))


def axes_of(grid: Grid, reader: Reader) -> tuple[Axis, Axis] | None:
    """The grid in the raster's cells, or None if it takes a warp to get there."""
    if grid.crs != reader.crs:
        return None
    relative = Affine.identity() if grid.transform == reader.transform else ~reader.transform @ grid.transform
    if min(relative.a, relative.e) <= 0 or max(abs(relative.b) * grid.height, abs(relative.d) * grid.width) > 1e-6:
        return None
    return Axis(relative.f, relative.e, grid.height), Axis(relative.c, relative.a, grid.width)
