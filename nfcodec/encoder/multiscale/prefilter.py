"""Filters the values that coarse cells and seams are quantized from.

Detail that the finer passes will leave uncoded would alias into the coarse cells, and then mislead every
prediction made from them. Like a wavelet's update step, this takes it out.
"""

import numpy as np

from nfcodec.format.multiscale.features import CLOSE, NEARBY, NEIGHBOUR_OFFSETS
from nfcodec.format.multiscale.seams import shared_lines
from nfcodec.format.tiling import Edges
from nfcodec.jit.decorators import kernel
from nfcodec.raster.masked_cells import MaskedCells

GRIDS = 6
BLUR = np.array([1, 4, 6, 4, 1]) / 16


@kernel
def _lift(prefiltered: np.ndarray, details: np.ndarray, columns: int, bin_widths: np.ndarray) -> None:
    rows = len(prefiltered) // columns
    for number in range(2 * GRIDS):
        spacing = 1 << (number // 2)
        kind = number % 2
        half = bin_widths[min(number, len(bin_widths) - 1)] / 2
        for updating in range(2):
            for row in range(spacing, rows - spacing, spacing * (1 + kind)):
                first = spacing if kind or row // spacing % 2 == 0 else 2 * spacing
                for column in range(first, columns - spacing, 2 * spacing):
                    at = row * columns + column
                    nearest = 0.0
                    knights = 0.0
                    for neighbour in range(4):
                        other = np.uint64(
                            at
                            + (NEIGHBOUR_OFFSETS[kind, neighbour, 0] * columns + NEIGHBOUR_OFFSETS[kind, neighbour, 1])
                            * spacing
                        )
                        if updating:
                            prefiltered[other] += details[at] / 8
                        nearest += prefiltered[other]
                    if updating:
                        continue
                    detail = prefiltered[at] - nearest / 4
                    if min(row, column, rows - 1 - row, columns - 1 - column) >= 3 * spacing:
                        for neighbour in range(CLOSE, NEARBY):
                            knights += prefiltered[
                                np.uint64(
                                    at
                                    + (
                                        NEIGHBOUR_OFFSETS[kind, neighbour, 0] * columns
                                        + NEIGHBOUR_OFFSETS[kind, neighbour, 1]
                                    )
                                    * spacing
                                )
                            ]
                        detail -= nearest / 16 - knights / 32
                    # Larger detail gets coded, so it fades out here; so does NaN, from a hole.
                    size = min(abs(detail), 2 * half - abs(detail))
                    details[at] = np.copysign(size, detail) if abs(detail) < 2 * half else 0.0


def prefilter(source: np.ndarray, holes: np.ndarray, bin_widths: np.ndarray) -> np.ndarray:
    prefiltered = np.where(holes, np.nan, source)
    _lift(prefiltered.ravel(), np.empty(prefiltered.size, np.float32), prefiltered.shape[1], bin_widths)
    return prefiltered


def _blurred(surroundings: MaskedCells, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """NaN near a hole."""
    reach = np.arange(-2, 3)
    (height, width) = surroundings.cells.shape
    near = (
        (rows[:, None, None] + reach[:, None]).clip(0, height - 1),
        (columns[:, None, None] + reach).clip(0, width - 1),
    )
    with np.errstate(all="ignore"):
        return (surroundings.crop(near).numbers() * np.outer(BLUR, BLUR)).sum(axis=(1, 2))


def prefilter_seams(
    surroundings: MaskedCells, inside: tuple[slice, slice], known: np.ndarray, edges: Edges, slack: float
) -> list[np.ndarray]:
    """Each shared line's values, the same from both sides.

    They move by up to `slack` towards the smoothed ground, as the cells beside them will. Gaps are bridged.
    """
    all_rows, all_columns = np.broadcast_arrays(*np.ogrid[inside])
    prefiltered = []
    for line in shared_lines(edges):
        places = np.flatnonzero(known[line])
        rows = all_rows[line][places]
        columns = all_columns[line][places]
        values = surroundings.cells[rows, columns].astype(np.float64)
        if slack:
            values += np.nan_to_num(_blurred(surroundings, rows, columns) - values).clip(-slack, slack)
        prefiltered.append(np.interp(np.arange(len(known[line])), places, values) if len(places) else known[line] * 0.0)
    return prefiltered
