"""Chooses the values that coarse cells and seams aim for.

Detail that the finer passes will leave uncoded would alias into the coarse cells, and then mislead every
prediction made from them. Like a wavelet's update step, this takes it out.
"""

import numpy as np

from nfcodec.cells.piece import Piece
from nfcodec.compiled.jit import kernel
from nfcodec.container.tiling import Edges
from nfcodec.multiscale.features import CLOSE, NEARBY, STEPS
from nfcodec.multiscale.seams import shared_lines

LEVELS = 6
BLUR = np.array([1, 4, 6, 4, 1]) / 16


@kernel
def _lift(aims: np.ndarray, details: np.ndarray, columns: int, widths: np.ndarray) -> None:
    rows = len(aims) // columns
    for number in range(2 * LEVELS):
        spacing, kind, half = 1 << (number // 2), number % 2, widths[min(number, len(widths) - 1)] / 2
        for updating in range(2):
            for row in range(spacing, rows - spacing, spacing * (1 + kind)):
                first = spacing if kind or row // spacing % 2 == 0 else 2 * spacing
                for column in range(first, columns - spacing, 2 * spacing):
                    at, nearest, knights = row * columns + column, 0.0, 0.0
                    for neighbour in range(4):
                        other = np.uint64(
                            at + (STEPS[kind, neighbour, 0] * columns + STEPS[kind, neighbour, 1]) * spacing
                        )
                        if updating:
                            aims[other] += details[at] / 8
                        nearest += aims[other]
                    if updating:
                        continue
                    detail = aims[at] - nearest / 4
                    if min(row, column, rows - 1 - row, columns - 1 - column) >= 3 * spacing:
                        for neighbour in range(CLOSE, NEARBY):
                            knights += aims[
                                np.uint64(
                                    at + (STEPS[kind, neighbour, 0] * columns + STEPS[kind, neighbour, 1]) * spacing
                                )
                            ]
                        detail -= nearest / 16 - knights / 32
                    # Larger detail gets coded, so it fades out here; so does NaN, from a hole.
                    size = min(abs(detail), 2 * half - abs(detail))
                    details[at] = np.copysign(size, detail) if abs(detail) < 2 * half else 0.0


def choose_aims(source: np.ndarray, holes: np.ndarray, widths: np.ndarray) -> np.ndarray:
    aims = np.where(holes, np.nan, source)
    _lift(aims.ravel(), np.empty(aims.size, np.float32), aims.shape[1], widths)
    return aims


def _blurred(surroundings: Piece, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """NaN near a hole."""
    reach, (height, width) = np.arange(-2, 3), surroundings.cells.shape
    near = (
        (rows[:, None, None] + reach[:, None]).clip(0, height - 1),
        (columns[:, None, None] + reach).clip(0, width - 1),
    )
    with np.errstate(all="ignore"):
        return (surroundings.crop(near).numbers() * np.outer(BLUR, BLUR)).sum(axis=(1, 2))


def seam_aims(
    surroundings: Piece, inside: tuple[slice, slice], known: np.ndarray, edges: Edges, slack: float
) -> list[np.ndarray]:
    """Each shared line's values, the same from both sides.

    They move by up to `slack` towards the smoothed ground, as the cells beside them will. Gaps are bridged.
    """
    all_rows, all_columns = np.broadcast_arrays(*np.ogrid[inside])
    aims = []
    for line in shared_lines(edges):
        places = np.flatnonzero(known[line])
        rows, columns = all_rows[line][places], all_columns[line][places]
        values = surroundings.cells[rows, columns].astype(np.float64)
        if slack:
            values += np.nan_to_num(_blurred(surroundings, rows, columns) - values).clip(-slack, slack)
        aims.append(np.interp(np.arange(len(known[line])), places, values) if len(places) else known[line] * 0.0)
    return aims
