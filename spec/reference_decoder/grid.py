"""Section 7, "The walk", steps 1 to 3: a grid with its ghost cells."""

import numpy as np

GHOST_LINES = 3  # Even ones, at each end.
MARGIN = 2 * GHOST_LINES


class Grid:
    """Contexts and corrections, all 0 at first. Cell (row, column) is at [MARGIN + row, MARGIN + column]."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        last_even_row, last_even_column = (rows - 1) // 2 * 2, (columns - 1) // 2 * 2
        shape = (last_even_row + 1 + 2 * MARGIN, last_even_column + 1 + 2 * MARGIN)
        self.contexts = np.zeros(shape, np.float32)
        self.corrections = np.zeros(shape, np.float32)
        self.inside = np.s_[MARGIN : MARGIN + rows, MARGIN : MARGIN + columns]

    def relax(self, holes: np.ndarray) -> None:
        contexts = self.contexts[self.inside]
        row, column = np.indices(holes.shape)
        for k in range(4):
            padded = np.pad(contexts, 1, mode="edge")
            above, below, left, right = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
            chosen = holes & ((row + column + k) % 2 == 0)
            contexts[chosen] = (((above + below) + (left + right)) * 0.25)[chosen]

    def start_from(self, coarser: "Grid") -> None:
        """Copy the coarser grid and make the ghosts. This also fills the cells that the passes then overwrite."""
        self.corrections[self.inside][::2, ::2] = coarser.corrections[coarser.inside]
        even = continue_rows(coarser.contexts[coarser.inside])
        even = continue_rows(even.T).T

        row, column = np.indices(self.contexts.shape)
        above, below, left, right = row // 2, (row + 1) // 2, column // 2, (column + 1) // 2
        self.contexts = ((even[above, left] + even[above, right]) + (even[below, left] + even[below, right])) * 0.25
        self.contexts[::2, ::2] = even


def continue_rows(known: np.ndarray) -> np.ndarray:
    columns = list(known.T)
    inward = 1 if len(columns) > 1 else 0
    left_slope = columns[0] - columns[inward]
    right_slope = columns[-1] - columns[-1 - inward]
    for _ in range(GHOST_LINES):
        columns = [columns[0] + left_slope, *columns, columns[-1] + right_slope]
    return np.stack(columns, axis=1)
