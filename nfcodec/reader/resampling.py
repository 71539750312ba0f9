"""Area means and interpolation over float64 cells, in which NaN marks a cell that must not be used."""

import numpy as np

from nfcodec.jit.decorators import inlined, kernel


@kernel
def add_areas(
    cells: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray, sums: np.ndarray, areas: np.ndarray
) -> None:
    """Add what `cells` hold of each output cell, whose edges are given in their rows and columns."""
    rows, columns = cells.shape
    for out_row in range(len(row_edges) - 1):
        top = max(row_edges[out_row], 0.0)
        bottom = min(row_edges[out_row + 1], rows)
        for row in range(int(top), int(np.ceil(bottom)) if bottom > top else 0):
            height = min(bottom, row + 1) - max(top, row)
            for out_column in range(len(column_edges) - 1):
                left = max(column_edges[out_column], 0.0)
                right = min(column_edges[out_column + 1], columns)
                total = width = 0.0
                for column in range(int(left), int(np.ceil(right)) if right > left else 0):
                    value = cells[row, np.uint64(column)]
                    if value == value:
                        share = min(right, column + 1) - max(left, column)
                        total = total + value * share
                        width = width + share
                sums[out_row, out_column] += total * height
                areas[out_row, out_column] += width * height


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
