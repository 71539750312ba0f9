"""Area means, modes and interpolation over float64 cells, in which NaN marks a cell that must not be used."""

import numpy as np

from nfcodec.jit.decorators import inlined, kernel

MAX_COUNTED_CLASSES = 256


@kernel
def _add_areas(
    cells: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    sums: np.ndarray,
    areas: np.ndarray,
    column_sums: np.ndarray,
    column_heights: np.ndarray,
) -> None:
    rows, columns = cells.shape
    for out_row in range(len(row_edges) - 1):
        top = max(row_edges[out_row], 0.0)
        bottom = min(row_edges[out_row + 1], rows)
        if bottom <= top:
            continue
        for column in range(columns):
            column_sums[column] = column_heights[column] = 0.0
        # Down the columns first, which is one vector loop for each row.
        for row in range(int(top), int(np.ceil(bottom))):
            height = min(bottom, row + 1) - max(top, row)
            line = cells[row]
            for column in range(columns):
                usable = line[column] == line[column]
                column_sums[column] += line[column] * height if usable else 0.0
                column_heights[column] += height if usable else 0.0
        for out_column in range(len(column_edges) - 1):
            left = max(column_edges[out_column], 0.0)
            right = min(column_edges[out_column + 1], columns)
            total = area = 0.0
            for column in range(int(left), int(np.ceil(right)) if right > left else 0):
                width = min(right, column + 1) - max(left, column)
                total += column_sums[np.uint64(column)] * width
                area += column_heights[np.uint64(column)] * width
            sums[out_row, out_column] += total
            areas[out_row, out_column] += area


def add_areas(
    cells: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray, sums: np.ndarray, areas: np.ndarray
) -> None:
    """Add what `cells` hold of each output cell, whose edges are given in their rows and columns."""
    _add_areas(np.ascontiguousarray(cells), row_edges, column_edges, sums, areas, *np.empty((2, cells.shape[1])))


@kernel
def _find_modes(
    cells: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    modes: np.ndarray,
    areas: np.ndarray,
    classes: np.ndarray,
    counts: np.ndarray,
) -> None:
    for out_row in range(len(row_edges) - 1):
        for out_column in range(len(column_edges) - 1):
            known = found = 0
            for row in range(row_edges[out_row], row_edges[out_row + 1]):
                for value in cells[row][column_edges[out_column] : column_edges[out_column + 1]]:
                    if value != value:
                        continue
                    if not known or classes[found] != value:
                        found = 0
                        while found < known and classes[found] != value:
                            found += 1
                        if found == known:
                            found = min(known, len(classes) - 1)
                            known = found + 1
                            classes[found] = value
                            counts[found] = 0
                    counts[found] += 1
            for found in range(known):
                if counts[found] > areas[out_row, out_column]:
                    areas[out_row, out_column] = counts[found]
                    modes[out_row, out_column] = classes[found]


def find_modes(
    cells: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray, modes: np.ndarray, areas: np.ndarray
) -> None:
    """Like `add_areas`, but it gives each output cell's commonest value, and how many cells have that."""
    rows, columns = (
        np.floor(edges + 0.5).clip(0, side).astype(np.int64)
        for edges, side in zip((row_edges, column_edges), cells.shape, strict=True)
    )
    _find_modes(np.ascontiguousarray(cells), rows, columns, modes, areas, *np.empty((2, MAX_COUNTED_CLASSES)))


@inlined
def _catmull_rom(before: float, start: float, end: float, after: float, fraction: float) -> float:
    if fraction == 0:
        return start
    before = before - start
    end = end - start
    after = after - start
    cubic = after - before - 3 * end
    square = 2 * before + 4 * end - after
    return start + 0.5 * fraction * ((cubic * fraction + square) * fraction + (end - before))


@inlined
def _along_row(cells: np.ndarray, row: int, column: int, fraction: float) -> float:
    line = cells[np.uint64(row)]
    at = np.uint64(column - 1)
    return _catmull_rom(line[at], line[at + np.uint64(1)], line[at + np.uint64(2)], line[at + np.uint64(3)], fraction)


@inlined
def _surface(cells: np.ndarray, row_position: float, column_position: float, cubic: bool) -> float:
    """Positions are 0 at the first cell's centre, and at least one cell inside `cells`."""
    row = int(row_position)
    column = int(column_position)
    down = row_position - row
    right = column_position - column
    if np.isnan(cells[row + (down >= 0.5), column + (right >= 0.5)]):
        return np.nan
    if cubic:
        upper = _along_row(cells, row - 1, column, right), _along_row(cells, row, column, right)
        lower = _along_row(cells, row + 1, column, right), _along_row(cells, row + 2, column, right)
        value = _catmull_rom(upper[0], upper[1], lower[0], lower[1], down)
        if value == value:
            return value
    # Beside a hole, negative weights would overshoot.
    total = weights = 0.0
    for corner in range(4):
        value = cells[row + (corner >> 1), column + (corner & 1)]
        if value == value:
            weight = (down if corner >> 1 else 1 - down) * (right if corner & 1 else 1 - right)
            total = total + value * weight
            weights = weights + weight
    return total / weights


@kernel
def interpolate_points(
    cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, cubic: bool, values: np.ndarray
) -> None:
    for point in range(len(values)):
        values[point] = _surface(cells, rows[point], columns[point], cubic)


@kernel
def interpolate_grid(cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, cubic: bool, values: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            values[row, column] = _surface(cells, rows[row], columns[column], cubic)
