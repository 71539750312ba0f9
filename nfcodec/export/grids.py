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
    if len(bounds) != 4 or not all(isinstance(edge, numbers.Real) and abs(edge) < 1e15 for edge in bounds):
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


def reprojected(reader: Reader, crs: Any) -> Grid:
    """The grid that GDAL suggests for the whole raster."""
    left, bottom, right, top = reader.bounds
    place = (
        {"left": left, "bottom": min(bottom, top), "right": right, "top": max(bottom, top)}
        if reader.crs
        else {"gcps": reader.gcps[0]}
    )
    with explained(f"cannot reproject {reader.name}", *ERRORS):
        transform, width, height = calculate_default_transform(
            source_crs(reader), crs, reader.width, reader.height, **place
        )
    return Grid(crs, transform, height, width)


def choose_grid(
    reader: Reader, grid: GridSize | None, res: float | None, like: Any, bounds: Sequence[float] | None, crs: Any
) -> Grid:
    """`like` is an open dataset."""
    raster = reader.tiles.raster
    if like is not None:
        if any(option is not None for option in (grid, res, bounds, crs)):
            raise OptionError("--like sets the whole grid; leave out --grid, --res, --bounds and --crs")
        if like.transform.is_identity and not reader.transform.is_identity:
            raise OptionError(f"{like.name} is not georeferenced, so it gives no grid")
        return Grid(like.crs or reader.crs, like.transform, like.height, like.width)
    if grid is not None and res is not None:
        raise OptionError("--grid and --res cannot be combined")
    base = own = Grid(reader.crs, reader.transform, reader.height, reader.width)
    if crs is not None and parse_crs(crs) != reader.crs:
        base = reprojected(reader, parse_crs(crs))
    if (bounds is not None or res is not None) and base.transform.is_degenerate:
        raise OptionError(f"{reader.name} has a transform that cannot be inverted")
    rows, columns = _extent(base, bounds)
    wraps = raster.wrap > 0 and base is own
    if rows[1] <= 0 or rows[0] >= base.height or (not wraps and (columns[1] <= 0 or columns[0] >= base.width)):
        raise OptionError("--bounds lie outside the raster; they are in the output's CRS")
    if wraps and np.ptp(columns) > 2 * base.width:
        raise OptionError("--bounds go around the globe more than twice; they are in the output's CRS")
    if grid is not None:
        height, width = _counts(grid, np.ptp(columns) / np.ptp(rows))
    elif res is not None:
        if not _positive(res):
            raise OptionError(f"--res must be a number above 0, not {res!r}")
        cell = math.hypot(base.transform.b, base.transform.e), math.hypot(base.transform.a, base.transform.d)
        height, width = (
            max(np.rint(float(np.ptp(span)) * size / res), 1) for span, size in zip((rows, columns), cell, strict=True)
        )
    else:
        # Whole cells, so that they are copied and not resampled.
        rows, columns = (np.array([np.floor(span[0]), np.ceil(span[1])]) for span in (rows, columns))
        rows, columns = rows.clip(0, base.height), columns if wraps else columns.clip(0, base.width)
        height, width = np.ptp(rows), np.ptp(columns)
    check_grid(raster, height, width)
    placement = Affine(np.ptp(columns) / width, 0, columns[0], 0, np.ptp(rows) / height, rows[0])
    return Grid(
        base.crs,
        base.transform if placement == Affine.identity() else base.transform @ placement,
        int(height),
        int(width),
    )


def axes_of(grid: Grid, reader: Reader) -> tuple[Axis, Axis] | None:
    """The grid in the raster's cells, or None if it takes a warp to get there."""
    if grid.crs != reader.crs:
        return None
    relative = Affine.identity() if grid.transform == reader.transform else ~reader.transform @ grid.transform
    if min(relative.a, relative.e) <= 0 or max(abs(relative.b) * grid.height, abs(relative.d) * grid.width) > 1e-6:
        return None
    return Axis(relative.f, relative.e, grid.height), Axis(relative.c, relative.a, grid.width)
