"""Filters the values that coarse cells and seams are quantized from.

Detail that the finer passes will leave uncoded would alias into the coarse cells, and then mislead every
prediction made from them. Like a wavelet's update step, this takes it out.
"""

import numpy as np

from nfcodec.format.multiscale.features import CENTRES, CLOSE, MIDPOINTS, NEARBY, NEIGHBOUR_OFFSETS
from nfcodec.format.tiling import Edges
from nfcodec.jit.decorators import inlined, int64, kernel
from nfcodec.jit.lanes import Lanes, at_least, at_most, load, magnitude, repeated, store, where_less, with_sign_of
from nfcodec.jit.scratch import scratch
from nfcodec.jit.vectors import LANES
from nfcodec.raster.masked_cells import MaskedCells

GRIDS = 6
MARGIN = 3  # Of NaN around a grid, as far as a cell looks.
ALTERNATING = np.arange(LANES + 1, dtype=np.float32) % 2
BLUR = np.array([1, 4, 6, 4, 1]) / 16
BLUR_REACH = len(BLUR) // 2


@inlined
def _sum_around(values: np.ndarray, at: int, stride: int, kind: int, first: int, stop: int) -> Lanes:
    total = repeated(0.0)
    for neighbour in range(first, stop):
        total += load(
            values, at + NEIGHBOUR_OFFSETS[kind, neighbour, 0] * stride + NEIGHBOUR_OFFSETS[kind, neighbour, 1]
        )
    return total


@inlined
def _lift_pass(grid: np.ndarray, details: np.ndarray, kind: int, bin_width: float) -> None:
    """Vectors take every cell of a row, and the details of those outside the pass are set to 0."""
    stride = grid.shape[1]
    rows = len(grid) - 2 * MARGIN
    for row in range(-1, rows + 1):
        in_pass = load(ALTERNATING, row & 1 if kind == MIDPOINTS else 0)
        first = (row + MARGIN) * stride + MARGIN
        for at in range(first, first + stride - 2 * MARGIN, LANES):
            if not 0 <= row < rows or (kind == CENTRES and not row & 1):
                store(details, at, 0.0)
                continue
            nearest = _sum_around(grid, at, stride, kind, int64(0), int64(4))
            bend = nearest * (1 / 16) - _sum_around(grid, at, stride, kind, int64(CLOSE), int64(NEARBY)) * (1 / 32)
            detail = load(grid, at) - nearest * 0.25 - where_less(magnitude(bend), np.inf, bend, 0.0)
            # Larger detail gets coded, so it fades out here; so does NaN, from a hole or an edge.
            size = at_least(at_most(magnitude(detail), bin_width - magnitude(detail)), 0.0)
            store(details, at, with_sign_of(size, detail) * in_pass)
        details[first - 1] = details[first + stride - 2 * MARGIN] = 0
    for row in range(0, rows, 1 + kind):
        first = (row + MARGIN) * stride + MARGIN
        for at in range(first, first + stride - 2 * MARGIN, LANES):
            store(grid, at, load(grid, at) + _sum_around(details, at, stride, kind, int64(0), int64(4)) * 0.125)


@kernel
def _lift(grid: np.ndarray, details: np.ndarray, midpoint_width: float, centre_width: float) -> None:
    _lift_pass(grid, details, int64(MIDPOINTS), midpoint_width)
    _lift_pass(grid, details, int64(CENTRES), centre_width)


def _lifted(values: np.ndarray, bin_widths: list[float], holes: np.ndarray | None = None) -> np.ndarray:
    """The grid of these values and the coarser ones, with two `bin_widths` for each."""
    rows, columns = values.shape
    shape = rows + 2 * MARGIN, -(-columns // LANES) * LANES + 2 * MARGIN
    padded = scratch(f"prefilter {len(bin_widths)}", shape[0] * shape[1], np.float32).reshape(shape)
    padded.fill(np.nan)
    grid = padded[MARGIN : MARGIN + rows, MARGIN : MARGIN + columns]
    grid[...] = values
    if holes is not None:
        grid[holes] = np.nan
    _lift(padded, scratch("details", padded.size, np.float32), bin_widths[0], bin_widths[1])
    if bin_widths[2:] and min(rows, columns) > 4:
        grid[::2, ::2] = _lifted(grid[::2, ::2], bin_widths[2:])
    return grid


def prefilter(levels: np.ndarray, holes: np.ndarray | None, bin_widths: np.ndarray) -> np.ndarray:
    """What to add to each level, as float32."""
    widths = bin_widths.take(range(2 * GRIDS), mode="clip").tolist()
    with np.errstate(all="ignore"):
        adjustments = levels.astype(np.float32)
        return np.subtract(_lifted(adjustments, widths, holes), adjustments, out=adjustments)


def _blurred(surroundings: MaskedCells, row: int, columns: slice) -> np.ndarray:
    """Part of a row. It is NaN near a hole."""
    height = len(surroundings.cells)
    rows = [min(max(row + step, 0), height - 1) for step in range(-BLUR_REACH, BLUR_REACH + 1)]
    across = (surroundings.crop((rows,)).numbers() * BLUR[:, None]).sum(axis=0)
    line = across.take(np.arange(columns.start - BLUR_REACH, columns.stop + BLUR_REACH), mode="clip")
    return np.asarray((line[:-4] + line[4:]) * BLUR[0] + (line[1:-3] + line[3:-1]) * BLUR[1] + line[2:-2] * BLUR[2])


def prefilter_seams(
    surroundings: MaskedCells, inside: tuple[slice, slice], known: np.ndarray, edges: Edges, slack: float
) -> np.ndarray:
    """The values of all shared lines in turn, the same from both sides.

    They move by up to `slack` towards the smoothed ground, as the cells beside them will. Gaps are bridged.
    """
    views = (surroundings, inside, known), (surroundings.transposed(), inside[::-1], known.T)
    lines = []
    for side in np.flatnonzero(edges).tolist():
        plane, (rows, columns), is_known = views[side % 2]
        row = rows.start if side < 2 else rows.stop - 1
        places = np.flatnonzero(is_known[row - rows.start])
        with np.errstate(all="ignore"):
            values = plane.cells[row, columns].astype(np.float64)
            if slack:
                moves = _blurred(plane, row, columns) - values
                values += np.where(np.isnan(moves), 0, np.minimum(np.maximum(moves, -slack), slack))
        if len(places) < len(values):
            values = np.interp(np.arange(len(values)), places, values[places]) if len(places) else np.zeros_like(values)
        lines.append(values)
    return np.concatenate(lines)
