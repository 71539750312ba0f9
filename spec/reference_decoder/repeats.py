"""Section 6, "Repeats"."""

from dataclasses import dataclass

import numpy as np

from .adaptive import IntegerStream
from .conventions import Reader, require
from .labels import LabelMap

LEFT, ABOVE = 1, 2


@dataclass
class Repeats:
    row_runs: list[int]
    column_runs: list[int]
    originals: np.ndarray  # For each cell that the records hold, its original's position in the flattened box.

    def expand(self, cells: np.ndarray) -> np.ndarray:
        return cells.repeat(self.row_runs, axis=0).repeat(self.column_runs, axis=1)


def no_repeats(shape: tuple[int, int]) -> Repeats:
    return Repeats([1] * shape[0], [1] * shape[1], np.arange(shape[0] * shape[1]).reshape(shape))


def walk_order(cell: tuple[int, int]) -> tuple[int, int, int, int]:
    """Sorts cells as the walk meets them."""
    row, column = cell
    n = 0
    while n < 64 and row % 2 ** (n + 1) == 0 and column % 2 ** (n + 1) == 0:
        n += 1
    is_centre = (row >> n) % 2 == 1 and (column >> n) % 2 == 1
    return -n, not is_centre, row, column


def read_repeats(reader: Reader, box_shape: tuple[int, int]) -> Repeats:
    rows, columns = reader.varint(), reader.varint()
    require(1 <= rows <= box_shape[0] and 1 <= columns <= box_shape[1], "the repeats do not fit the box")
    stream = IntegerStream(reader.block())
    row_runs = [stream.read(0) + 1 for _ in range(rows)]
    column_runs = [stream.read(1) + 1 for _ in range(columns)]
    fits = min(row_runs + column_runs) >= 1 and (sum(row_runs), sum(column_runs)) == box_shape
    require(fits, "the repeats do not fit the box")
    originals = no_repeats((rows, columns)).originals
    if reader.byte():
        links = LabelMap(reader.block(), 3).read(rows, columns)
        families: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for row, column in np.ndindex(rows, columns):
            linked = {LEFT: (row, column - 1), ABOVE: (row - 1, column)}.get(links[row, column])
            families[row, column] = family = families.get(linked, [])
            family.append((row, column))
        for cell, family in families.items():
            if cell == family[0]:
                row, column = min(family, key=walk_order)
                originals[tuple(zip(*family, strict=True))] = row * columns + column
    return Repeats(row_runs, column_runs, originals)
