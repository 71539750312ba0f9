"""The decoded cells of each grid of one plane, laid out so that a row of new cells is contiguous.

Grid n holds every 2^n-th row and column of the plane, inside a margin of ghost cells. A row is stored as
its even columns, then its odd columns.

Spec: 7, The walk.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nfcodec.format.zones import HOLE
from nfcodec.jit.decorators import inlined, int64, subroutine, unsigned
from nfcodec.jit.lanes import load, store, store_interleaved
from nfcodec.jit.vectors import LANES

MARGIN = 6
CORRECTION_REACH = 2
HOLE_SWEEPS = 2
GAP = 16  # Between the halves of rows, for their ghosts. With it, every half starts on a cache line.


class Pyramid(NamedTuple):
    context: np.ndarray  # The value that later predictions use.
    correction: np.ndarray  # The context less the prediction.


class Grid(NamedTuple):
    rows: int
    columns: int
    spacing: int
    half: int  # From a row's even columns to its odd ones.
    origin: int  # Where cell (0, 0) is.
    end: int


@lru_cache(maxsize=64)
def grid_table(rows: int, columns: int) -> np.ndarray:
    """The fields of each Grid, from the finest to the one that is a single cell."""
    grids = []
    start = 0
    for number in range((max(rows, columns) - 1).bit_length() + 1):
        grid_rows = ((rows - 1) >> number) + 1
        grid_columns = ((columns - 1) >> number) + 1
        half = -(-grid_columns // (2 * LANES)) * LANES + GAP
        end = start + (grid_rows + 2 * MARGIN + 1) * 2 * half
        origin = start + MARGIN * 2 * half + GAP
        grids.append(Grid(grid_rows, grid_columns, 1 << number, half, origin, end))
        start = end
    return np.array(grids)


@inlined
def grid_of(table: np.ndarray, number: int) -> Grid:
    fields = table[number]
    return Grid(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])


@inlined
def place(grid: Grid, row: int, column: int) -> int:
    return grid.origin + (2 * row + (column & 1)) * grid.half + (column >> 1)


def finest_places(shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where cells of the finest grid are in the pyramid of a plane of this shape."""
    return np.asarray(place.py_func(Grid(*grid_table(*shape)[0]), rows, columns))  # type: ignore[attr-defined]


@subroutine
def _copy_to_even_cells(plane: np.ndarray, coarse: Grid, fine: Grid) -> None:
    """What it writes past a row's end lands on ghosts and on cells that are still to come."""
    for row in range(coarse.rows):
        source = place(coarse, row, int64(0))
        target = place(fine, 2 * row, int64(0))
        for pair in range(0, (coarse.columns + 1) // 2, LANES):
            store_interleaved(
                plane, target + 2 * pair, load(plane, source + pair), load(plane, source + coarse.half + pair)
            )


@subroutine
def _clear_ghosts(correction: np.ndarray, grid: Grid) -> None:
    """No cell looks at a correction that is further away than CORRECTION_REACH."""
    for row in range(-CORRECTION_REACH, grid.rows + 1):
        if not 0 <= row < grid.rows:
            for at in range(place(grid, row, int64(0)), place(grid, row + 1, int64(0)), LANES):
                store(correction, at, 0.0)
        for column in range(CORRECTION_REACH):
            correction[unsigned(place(grid, row, -1 - column))] = 0
            correction[unsigned(place(grid, row, grid.columns + column))] = 0


@inlined
def _extend_row(context: np.ndarray, end: int, step: int, is_alone: bool) -> None:
    """Continue the known cells through the margin, along their slope there."""
    value = context[unsigned(end)]
    rise = value - context[unsigned(end if is_alone else end - step)]
    for reach in range(1, MARGIN // 2 + 1):
        value += rise
        context[unsigned(end + reach * step)] = value


@inlined
def _extend_columns(context: np.ndarray, end: int, step: int, is_alone: bool) -> None:
    """The same for LANES columns."""
    value = load(context, end)
    rise = value - load(context, end if is_alone else end - step)
    for reach in range(1, MARGIN // 2 + 1):
        value += rise
        store(context, end + reach * step, value)


@inlined
def _interpolate(context: np.ndarray, grid: Grid, row: int, pair: int) -> None:
    """Set the cells of a row that are not on the coarser grid, for LANES pairs of columns."""
    above = place(grid, row - (row & 1), 2 * pair)
    below = place(grid, row + (row & 1), 2 * pair)
    upper = load(context, above)
    lower = load(context, below)
    at = place(grid, row, 2 * pair)
    store(context, at + grid.half, ((upper + load(context, above + 1)) + (lower + load(context, below + 1))) * 0.25)
    if row & 1:
        store(context, at, ((upper + upper) + (lower + lower)) * 0.25)


@subroutine
def _make_ghosts(context: np.ndarray, coarse: Grid, fine: Grid) -> None:
    """Whole vectors also reach cells that are still to come, which does no harm."""
    for row in range(coarse.rows):
        first = place(fine, 2 * row, int64(0))
        _extend_row(context, first, int64(-1), coarse.columns == 1)
        _extend_row(context, first + coarse.columns - 1, int64(1), coarse.columns == 1)
    first_pair = -MARGIN // 2
    last_pair = max(coarse.columns + MARGIN // 2 - LANES, first_pair)  # The last vector ends with the last ghost.
    two_rows = 4 * fine.half
    for start in range(first_pair, last_pair + LANES, LANES):
        first = place(fine, int64(0), 2 * min(start, last_pair))
        _extend_columns(context, first, -two_rows, coarse.rows == 1)
        _extend_columns(context, first + (coarse.rows - 1) * two_rows, two_rows, coarse.rows == 1)
    for row in range(1 - MARGIN, fine.rows + MARGIN - 1):
        step = max(last_pair - first_pair, LANES) if 0 <= row < fine.rows else LANES
        for start in range(first_pair, last_pair + step, step):
            _interpolate(context, fine, row, min(start, last_pair))


@inlined
def _has_hole(roles: np.ndarray) -> bool:
    highest = np.uint8(0)
    for column in range(unsigned(len(roles))):
        highest = max(highest, roles[column])
    return bool(highest == HOLE)


@subroutine
def relax_holes(context: np.ndarray, grid: Grid, roles: np.ndarray) -> None:
    """Pull holes towards their neighbours, so that a mask's edge does not look like a cliff."""
    for sweep in range(2 * HOLE_SWEEPS):
        for row in range(grid.rows):
            row_roles = roles[row * grid.spacing]
            if not _has_hole(row_roles):
                continue
            first_column = (row + sweep) & 1
            at = place(grid, row, first_column)
            up = -2 * grid.half if row else 0
            down = 2 * grid.half if row < grid.rows - 1 else 0
            left = place(grid, row, first_column - 1) - at
            for column in range(first_column, grid.columns, 2):
                if row_roles[unsigned(column * grid.spacing)] == HOLE:
                    vertical = context[unsigned(at + up)] + context[unsigned(at + down)]
                    before = context[unsigned(at + left if column else at)]
                    after = context[unsigned(at + left + 1 if column < grid.columns - 1 else at)]
                    context[unsigned(at)] = (vertical + (before + after)) * np.float32(0.25)
                at += 1


@subroutine
def descend(pyramid: Pyramid, coarse: Grid, fine: Grid, roles: np.ndarray, has_holes: bool) -> None:
    """Start a grid from the finished one above it."""
    context = pyramid.context
    if has_holes:
        relax_holes(context, coarse, roles)
    _copy_to_even_cells(context, coarse, fine)
    _make_ghosts(context, coarse, fine)
    _copy_to_even_cells(pyramid.correction, coarse, fine)
    _clear_ghosts(pyramid.correction, fine)
