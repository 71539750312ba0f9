"""The decoded cells of each grid of one plane, laid out so that a row of new cells is contiguous.

Grid n holds every 2^n-th row and column of the plane, inside a margin of ghost cells. A row is stored as
its even columns, then its odd columns.

Spec: 7, The walk.
"""

from typing import NamedTuple

import numpy as np

from nfcodec.format.zones import HOLE
from nfcodec.jit.decorators import inlined, subroutine
from nfcodec.jit.lanes import LANES

MARGIN = 6
HOLE_SWEEPS = 2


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


def grid_table(rows: int, columns: int) -> np.ndarray:
    """The fields of each Grid, from the finest to the one that is a single cell."""
    grids = []
    start = 0
    for number in range((max(rows, columns) - 1).bit_length() + 1):
        grid_rows = ((rows - 1) >> number) + 1
        grid_columns = ((columns - 1) >> number) + 1
        half = -(-grid_columns // (2 * LANES)) * LANES + 2 * MARGIN
        end = start + (grid_rows + 2 * MARGIN + 1) * 2 * half
        origin = start + MARGIN * 2 * half + MARGIN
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


@subroutine
def _spread_plane(plane: np.ndarray, coarse: Grid, fine: Grid) -> None:
    """Copy the coarse grid to the fine one's even rows and columns, and clear its margin."""
    for row in range(-MARGIN, fine.rows + MARGIN):
        if 0 <= row < fine.rows:
            for column in range(MARGIN):
                plane[place(fine, row, -1 - column)] = plane[place(fine, row, fine.columns + column)] = 0
        else:
            row_at = place(fine, row, 0) - MARGIN
            for at in range(row_at, row_at + 2 * fine.half):
                plane[np.uint64(at)] = 0
    for row in range(coarse.rows):
        source = np.uint64(place(coarse, row, 0))
        target = np.uint64(place(fine, 2 * row, 0))
        for pair in range(np.uint64(coarse.columns // 2)):
            plane[target + pair + pair] = plane[source + pair]
            plane[target + pair + pair + np.uint64(1)] = plane[source + np.uint64(coarse.half) + pair]
        plane[place(fine, 2 * row, 2 * coarse.columns - 2)] = plane[place(coarse, row, coarse.columns - 1)]


@inlined
def _extend(context: np.ndarray, first: int, stride: int, count: int) -> None:
    """Continue a line of known cells through the margin, along its slope there."""
    last = first + (count - 1) * stride
    inward = stride if count > 1 else 0
    rise_before = context[first] - context[first + inward]
    rise_after = context[last] - context[last - inward]
    for reach in range(MARGIN // 2):
        context[first - (reach + 1) * stride] = context[first - reach * stride] + rise_before
        context[last + (reach + 1) * stride] = context[last + reach * stride] + rise_after


@inlined
def _interpolate_ghosts(context: np.ndarray, grid: Grid, row: int, start: int, stop: int) -> None:
    above = place(grid, row - (row & 1), 0)
    below = place(grid, row + (row & 1), 0)
    for column in range(start, stop):
        if (row | column) & 1:
            left = column >> 1
            right = (column + 1) >> 1
            upper = context[above + left] + context[above + right]
            lower = context[below + left] + context[below + right]
            context[place(grid, row, column)] = (upper + lower) * np.float32(0.25)


@inlined
def _has_hole(roles: np.ndarray) -> bool:
    found = False
    for column in range(len(roles)):
        found |= roles[column] == HOLE
    return found


@subroutine
def relax_holes(context: np.ndarray, grid: Grid, roles: np.ndarray) -> None:
    """Pull holes towards their neighbours, so that a mask's edge does not look like a cliff."""
    for sweep in range(2 * HOLE_SWEEPS):
        for row in range(grid.rows):
            if not _has_hole(roles[row * grid.spacing]):
                continue
            above = max(row - 1, 0)
            below = min(row + 1, grid.rows - 1)
            for column in range((row + sweep) & 1, grid.columns, 2):
                if roles[row * grid.spacing, column * grid.spacing] == HOLE:
                    left = max(column - 1, 0)
                    right = min(column + 1, grid.columns - 1)
                    vertical = context[place(grid, above, column)] + context[place(grid, below, column)]
                    horizontal = context[place(grid, row, left)] + context[place(grid, row, right)]
                    context[place(grid, row, column)] = (vertical + horizontal) * np.float32(0.25)


@subroutine
def descend(pyramid: Pyramid, coarse: Grid, fine: Grid, roles: np.ndarray, has_holes: bool) -> None:
    """Start a grid from the finished one above it."""
    context = pyramid.context
    if has_holes:
        relax_holes(context, coarse, roles)
    _spread_plane(context, coarse, fine)
    _spread_plane(pyramid.correction, coarse, fine)
    for row in range(coarse.rows):
        _extend(context, place(fine, 2 * row, 0), 1, coarse.columns)
    for column in range(-MARGIN // 2, coarse.columns + MARGIN // 2):
        _extend(context, place(fine, 0, 2 * column), 4 * fine.half, coarse.rows)
    for row in range(-MARGIN, fine.rows + MARGIN - 1):
        inside = 0 <= row < fine.rows
        _interpolate_ghosts(context, fine, row, -MARGIN, 0 if inside else fine.columns)
        _interpolate_ghosts(context, fine, row, fine.columns, fine.columns + MARGIN - 1)
