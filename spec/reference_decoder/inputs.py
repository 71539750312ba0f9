"""Section 7, "Neighbours" and "Inputs for a coded cell". Each value is an array over some cells of one row."""

from dataclasses import dataclass

import numpy as np

from .conventions import maximum, minimum, sum_in_order
from .grid import MARGIN, Grid

MIDPOINTS, CENTRES = 0, 1


def frame_positions(pass_number: int) -> list[tuple[int, int]]:
    centres = pass_number == CENTRES
    return [
        *[(-1, -1), (-1, 1), (1, -1), (1, 1)],
        *[(-2, 0), (-2, 2) if centres else (0, -2), (-2, -2)],
        *[(-3, -1), (-3, 1), (-1, -3), (-1, 3), (1, -3), (1, 3), (3, -1), (3, 1)],
        *[(-4, 0), (-4, 2) if centres else (0, -4)],
        *[(-3, -3), (-3, 3), (3, -3), (3, 3)],
        *[(-5, -1), (-5, 1), (-1, -5), (-1, 5), (1, -5), (1, 5), (5, -1), (5, 1)],
    ]


@dataclass
class Cells:
    """Some cells of one row, in one pass over grid n."""

    n: int
    pass_number: int
    row: int
    columns: np.ndarray

    def only(self, chosen: np.ndarray) -> "Cells":
        return Cells(self.n, self.pass_number, self.row, self.columns[chosen])

    def index(self, u: int = 0, v: int = 0) -> tuple[int, np.ndarray]:
        """Where a grid's arrays hold the frame position (u, v); by default, the cells themselves."""
        down, right = (u, v) if self.pass_number == CENTRES else ((u + v) // 2, (v - u) // 2)
        return MARGIN + self.row + down, MARGIN + self.columns + right


class Neighbours:
    """The plane through the nearest four neighbours, and in `r` how far each neighbour is from it."""

    def __init__(self, grid: Grid, cells: Cells) -> None:
        frame = frame_positions(cells.pass_number)
        self.c = c = [grid.contexts[cells.index(u, v)] for u, v in frame]
        self.k = [grid.corrections[cells.index(u, v)] for u, v in frame[:7]]
        self.base = ((c[0] + c[1]) + (c[2] + c[3])) * 0.25
        self.down = ((c[2] - c[0]) + (c[3] - c[1])) * 0.25
        self.right = ((c[1] - c[0]) + (c[3] - c[2])) * 0.25
        self.r = {3: ((c[0] - c[1]) + (c[3] - c[2])) * 0.5}
        for j in range(4, 29):
            u, v = frame[j]
            self.r[j] = (c[j] - self.base) - (self.down * u + self.right * v)


@dataclass
class Inputs:
    """The network's inputs `x`, and the terms that turn its outputs back into levels."""

    x: np.ndarray
    base: np.ndarray
    rough: np.ndarray
    octaves: np.ndarray


def log(x: np.ndarray) -> np.ndarray:
    return x.view(np.int32).astype(np.float32) * 2**-23 - 127


def exp(x: np.ndarray) -> np.ndarray:
    return ((x + 127) * 2**23).astype(np.int32).view(np.float32)


def make_inputs(grid: Grid, guides: list[Grid], reference: Grid | None, cells: Cells, w: np.float32) -> Inputs:
    near = Neighbours(grid, cells)
    r, k = near.r, near.k
    rough = sum_in_order(abs(r[j]) for j in range(3, 15)) * (1 / 12) + w * 0.15
    inverse = 1 / rough
    steep = abs(near.down) + abs(near.right) + rough
    octaves = log(rough / w)
    d = [near.c[j] - near.base for j in range(4)]
    falling = (abs(d[0] - d[3]) + w * 0.25) * inverse
    rising = (abs(d[1] - d[2]) + w * 0.25) * inverse
    lower = maximum(minimum(d[0], d[3]), minimum(d[1], d[2]))
    upper = minimum(maximum(d[0], d[3]), maximum(d[1], d[2]))
    on_edge = (cells.row in (0, grid.rows - 1)) | (cells.columns == 0) | (cells.columns == grid.columns - 1)

    x = [r[j] * inverse for j in range(3, 29)]
    x += [
        near.down / steep * 2,  # 26
        near.right / steep * 2,
        (lower + upper) * inverse,
        (d[0] + d[3]) * inverse * ((rising - falling) / (rising + falling)),
        log((abs(upper - lower) + w * 0.25) * inverse) * 0.5,  # 30
        (abs(k[0]) + abs(k[3])) * inverse,
        (abs(k[1]) + abs(k[2])) * inverse,
        abs(k[4]) * inverse * 2,
        abs(k[5]) * inverse * 2,
        octaves * 4 / (abs(octaves) + 4),  # 35
        log(steep * inverse),
        np.full_like(rough, min(cells.n, 4) * 0.5),
        np.full_like(rough, cells.pass_number),
        np.full_like(rough, cells.pass_number == MIDPOINTS and cells.row % 2 == 1),
        on_edge.astype(np.float32),  # 40
    ]
    if reference is not None:
        x += chain_inputs(near, reference, guides[0], cells, inverse, x)
        return Inputs(np.stack(x), near.base + reference.contexts[cells.index()], rough, octaves)
    for guide in guides:
        x += guide_inputs(guide, cells, inverse, x)
    return Inputs(np.stack(x), near.base, rough, octaves)


def guide_inputs(guide: Grid, cells: Cells, inverse: np.ndarray, x: list[np.ndarray]) -> list[np.ndarray]:
    near = Neighbours(guide, cells)
    g = {j: near.r[j] * inverse for j in range(3, 15)}
    product = sum_in_order(g[j] * x[j - 3] for j in g)
    square = sum_in_order([g[3] * g[3] + 0.25, *(g[j] * g[j] for j in range(4, 15))])
    mismatch = sum_in_order(abs(g[j] - x[j - 3]) for j in g)
    gain = product / square
    centre = (guide.contexts[cells.index()] - near.base) * inverse
    surprise = guide.corrections[cells.index()] * inverse
    return [
        *[g[3], g[4], g[5], g[6], centre, surprise, centre * gain, surprise * gain],
        *[log(abs(surprise) + 0.125), log(mismatch * 0.125 + 0.03125), gain],
    ]


def chain_inputs(
    own: Neighbours, reference: Grid, before: Grid, cells: Cells, inverse: np.ndarray, x: list[np.ndarray]
) -> list[np.ndarray]:
    near = Neighbours(reference, cells)
    g = {j: near.r[j] * inverse for j in range(3, 15)}
    product = sum_in_order(g[j] * x[j - 3] for j in g)
    square = sum_in_order([g[3] * g[3] + 4, *(g[j] * g[j] for j in range(4, 15))])
    centre = (reference.contexts[cells.index()] - near.base) * inverse
    energy = log(square) * 0.5

    earlier = Neighbours(before, cells)
    shift = earlier.base - near.base
    d = [own.c[j] - own.base for j in range(7)]
    left = sum_in_order(map(abs, d)) * inverse + 0.25
    change = sum_in_order(abs(d[j] - ((earlier.c[j] - near.c[j]) - shift)) for j in range(7)) * inverse + 0.25
    unchanged = ((before.contexts[cells.index()] - reference.contexts[cells.index()]) - shift) * inverse
    e = [earlier.k[j] * inverse for j in range(7)]
    gain = sum_in_order([0, *(e[j] * (own.k[j] * inverse) for j in range(7))]) / sum_in_order([1, *(v * v for v in e)])
    surprise = before.corrections[cells.index()] * inverse
    return [
        centre * (product / square),  # 41
        centre * exp(1 - minimum(energy, 60)) * 2,
        unchanged * (left * left / (left * left + change * change)),
        (energy - 1) * 0.5,
        log(abs(centre) + 0.5) * 0.5,  # 45
        log(change / left) * 0.5,
        surprise * 4 / (abs(surprise) + 4),
        log(abs(surprise) + 0.125) * 0.5,
        log(sum_in_order(map(abs, e)) * 0.125 + 0.0625) * 0.5,
        surprise * gain,  # 50
        gain,
    ]
