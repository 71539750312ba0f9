"""Finds large connected areas of one value: sea, lakes, undeclared fill."""

import numpy as np

from nfcodec.format.zones import bits_of
from nfcodec.jit.decorators import inlined, kernel, subroutine
from nfcodec.jit.scratch import scratch

CORE = 8  # An area needs one aligned square of this side. Rounding alone seldom makes one.
MIN_AREA = 256
MARGIN_CELLS = 32  # Tiles look this far past their edges, so that they agree about areas that cross them.
UNSEEN, SMALL, FLAT = range(3)


@subroutine
def _flood(bits: np.ndarray, state: np.ndarray, queue: np.ndarray, columns: int, start: int, least: int) -> None:
    """Mark the area around `start`, one run of a row at a time."""
    value = bits[start]
    queued = 1
    done = 0
    area = 0
    queue[0] = start
    state[start] = SMALL
    while done < queued:
        left = right = queue[done]
        row_start = left - left % columns
        while left > row_start and bits[left - 1] == value and state[left - 1] == UNSEEN:
            left -= 1
        while right + 1 < row_start + columns and bits[right + 1] == value and state[right + 1] == UNSEEN:
            right += 1
        for at in range(left, right + 1):
            state[at] = SMALL
        for shift in (-columns, columns):
            if 0 <= left + shift < len(bits):
                in_run = False
                for at in range(left + shift, right + shift + 1):
                    joins = bits[at] == value and state[at] == UNSEEN
                    if joins and not in_run:
                        queue[queued] = at
                        state[at] = SMALL
                        queued += 1
                    in_run = joins
        queue[done] = left
        queue[len(bits) + done] = right
        done = done + 1
        area = area + right + 1 - left
    if area >= least:
        for run in range(done):
            for at in range(queue[run], queue[len(bits) + run] + 1):
                state[at] = FLAT


@inlined
def _is_core(bits: np.ndarray, columns: int, corner: int) -> bool:
    for row in range(CORE):
        for at in range(corner + row * columns, corner + row * columns + CORE):
            if bits[at] != bits[corner]:
                return False
    return True


@kernel
def _mark(bits: np.ndarray, state: np.ndarray, queue: np.ndarray, columns: int, seeds: np.ndarray) -> None:
    for seed in seeds:
        if state[seed] == UNSEEN:
            _flood(bits, state, queue, columns, seed, np.int64(0))
    for top in range(0, len(bits) // columns - CORE + 1, CORE):
        for corner in range(top * columns, (top + 1) * columns - CORE + 1, CORE):
            if state[corner] == UNSEEN and _is_core(bits, columns, corner):
                _flood(bits, state, queue, columns, corner, np.int64(MIN_AREA))


def find_flats(cells: np.ndarray, numeric: np.ndarray, flat_values: np.ndarray) -> np.ndarray:
    """Where the areas are. One of `flat_values` also counts in any area that reaches the window's border,
    such as the end of a fjord."""
    seeds = np.zeros(0, np.int64)
    if len(flat_values):
        rows, columns = np.ogrid[: cells.shape[0], : cells.shape[1]]
        sides = (
            columns,
            columns + rows[-1] * columns.size,
            rows * columns.size,
            rows * columns.size + columns.size - 1,
        )
        border = np.concatenate([side.ravel() for side in sides])
        seeds = border[np.isin(cells.take(border), flat_values)]
    state = np.logical_not(numeric, order="C").view(np.uint8)
    _mark(
        bits_of(cells).ravel(),
        state.ravel(),
        scratch("flood", 2 * cells.size, np.int32),
        cells.shape[1],
        seeds,
    )
    return state == FLAT
