"""Chooses each chained plane's reference: few earlier planes, by forward selection with least squares.

It is fitted on how cells differ from their neighbours, which is what the walk has to code.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.sampling import GOLDEN_RATIO
from nfcodec.format.multiscale.chain import MAX_SHIFT, MAX_WEIGHT, Reference
from nfcodec.format.multiscale.pyramid import finest_places
from nfcodec.format.multiscale.walker import Walker
from nfcodec.format.zones import CODED, HOLE
from nfcodec.jit.decorators import inlined, kernel, subroutine
from nfcodec.jit.lanes import load, repeated, store
from nfcodec.jit.scratch import aligned_zeros
from nfcodec.jit.vectors import LANES

MAX_TERMS = 12
MAX_CANDIDATES = 128
FITTED_CELLS = 4096
TERM_BITS = 20
RIDGE = 1e-6  # For the rounding of float32 sums.
NOISE = 0.05  # In square bins. Where less than this is left, a better prediction saves little.
TINY = 1e-20
SPACINGS = (1, 1, 2)


@subroutine
def _dot(first: np.ndarray, second: np.ndarray, third: np.ndarray, lanes: np.ndarray) -> float:
    """The sum of their products. Unlike with BLAS, its order does not depend on the thread count."""
    partial = repeated(0.0)
    for at in range(0, len(first), LANES):
        partial += load(first, at) * load(second, at) * load(third, at)
    store(lanes, 0, partial)
    total = 0.0
    for lane in range(LANES):
        total += lanes[lane]
    return total


@lru_cache(maxsize=16)
def _stencils(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For spread cells, their places and those of their four neighbours: in the plane, and among its contexts."""
    count = -(-min(FITTED_CELLS, 2 * shape[0] * shape[1]) // LANES) * LANES
    numbers = np.arange(count)[:, None]
    spacing = np.take(SPACINGS, numbers % len(SPACINGS))
    rows = (numbers * shape[0] // count + spacing * [0, -1, 1, 0, 0]).clip(0, shape[0] - 1)
    columns = ((numbers * GOLDEN_RATIO % 1 * shape[1]).astype(np.int64) + spacing * [0, 0, 0, -1, 1]).clip(
        0, shape[1] - 1
    )
    return (rows * shape[1] + columns).astype(np.uint32), finest_places(shape, rows, columns).astype(np.uint32)


@inlined
def _bend(values: np.ndarray, stencil: np.ndarray) -> float:
    around = values[stencil[1]] + values[stencil[2]] + values[stencil[3]] + values[stencil[4]]
    return float(values[stencil[0]] - around * 0.25)


@kernel
def _measure_contexts(contexts: np.ndarray, stencils: np.ndarray, bends: np.ndarray) -> None:
    for at in range(len(stencils)):
        bends[at] = _bend(contexts, stencils[at])


@kernel
def _measure_source(
    levels: np.ndarray, roles: np.ndarray, stencils: np.ndarray, bends: np.ndarray, usable: np.ndarray
) -> int:
    """`usable` is 0 where a stencil touches a hole, and else 1. Returns how many are."""
    count = 0
    for at in range(len(stencils)):
        highest = CODED
        for place in range(5):
            highest = max(highest, roles[stencils[at, place]])
        usable[at] = highest != HOLE
        bends[at] = _bend(levels, stencils[at]) if highest != HOLE else 0.0
        count += highest != HOLE
    return count


class _Selection(NamedTuple):
    """Room for `_select`. All but the last three have a column for each candidate."""

    products: np.ndarray  # With what is left of the target.
    energies: np.ndarray  # Of what the chosen ones do not explain.
    whole_energies: np.ndarray
    factors: np.ndarray  # Of the Cholesky factor: a row for each term.
    chosen: np.ndarray
    weights: np.ndarray
    lanes: np.ndarray


@kernel
def _select(
    rows: np.ndarray, target: np.ndarray, usable: np.ndarray, noise: float, cost: float, room: _Selection
) -> tuple[int, float]:
    """Choose the rows that pay for their term, and weigh them. `cost` is in bits for each cell.

    Returns their number, and the sum of squares that they leave.
    """
    products, energies, whole_energies, factors, chosen, weights, lanes = room
    for row in range(len(rows)):
        products[row] = _dot(rows[row], target, usable, lanes)
        whole_energies[row] = energies[row] = _dot(rows[row], rows[row], usable, lanes)
    left = _dot(target, target, usable, lanes)
    terms = 0
    while terms < min(MAX_TERMS, len(rows)):
        best = 0
        best_gain = best_energy = 0.0
        for row in range(len(rows)):
            energy = max(energies[row], 0.0) + whole_energies[row] * RIDGE + TINY
            if products[row] ** 2 / energy > best_gain:
                best, best_gain, best_energy = row, products[row] ** 2 / energy, energy
        remaining = max(left - best_gain, 0.0)
        if not (best_gain < np.inf and np.log2((left + noise + TINY) / (remaining + noise + TINY)) / 2 > cost):
            break
        length = np.sqrt(best_energy)
        weights[terms] = products[best] / length
        for row in range(len(rows)):
            overlap = _dot(rows[row], rows[best], usable, lanes)
            for term in range(terms):
                overlap -= factors[term, row] * factors[term, best]
            factors[terms, row] = length if row == best else overlap / length
            products[row] -= factors[terms, row] * weights[terms]
            energies[row] -= factors[terms, row] ** 2
        energies[best] = np.inf  # It is not chosen again.
        left = remaining
        chosen[terms] = best
        terms += 1
    for term in range(terms - 1, -1, -1):
        for later in range(term + 1, terms):
            weights[term] -= factors[term, chosen[later]] * weights[later]
        weights[term] /= factors[term, chosen[term]]
    return terms, left


class FittingWalker(Walker):
    """Also keeps the bends of the planes that it has walked."""

    _measured = 0

    @cached_property
    def _bends(self) -> np.ndarray:
        """Two more rows hold the current plane's, and which of those are usable."""
        count = len(_stencils(self.shape)[0])
        return aligned_zeros((self.chain_length + 2) * count).reshape(-1, count)

    @cached_property
    def _room(self) -> _Selection:
        products, energies, whole_energies, weights = np.empty((4, MAX_CANDIDATES))
        factors = np.empty((MAX_TERMS, MAX_CANDIDATES))
        return _Selection(
            products, energies, whole_energies, factors, np.empty(MAX_TERMS, np.int64), weights, aligned_zeros(LANES)
        )

    def fit(self, levels: np.ndarray, roles: np.ndarray, bin_width: float) -> Reference:
        if not self.position:
            return Reference()
        in_plane, in_contexts = _stencils(self.shape)
        for position in range(self._measured, self.position):
            _measure_contexts(self.contexts_of(position), in_contexts, self._bends[position])
        self._measured = self.position
        earlier = self._bends[max(self.position - MAX_CANDIDATES, 0) : self.position]
        target, usable = self._bends[-2:]
        usable_count = _measure_source(levels.ravel(), roles.ravel(), in_plane, target, usable)
        coded_cells = max(roles.size - int(np.count_nonzero(roles)), 1)
        noise = NOISE * bin_width**2 * usable_count
        # A term also explains some of the sample by chance.
        cost = TERM_BITS / coded_cells + 4 / max(usable_count, 1)
        count, left = _select(earlier, target, usable, noise, cost, self._room)
        chosen = self._room.chosen[:count].tolist()
        weights = self._room.weights[:count].tolist()
        energy = float(sum(self._room.whole_energies[at] for at in chosen))
        if not (chosen and math.isfinite(energy + left + sum(weights))):
            return Reference()
        # Rounding the weights may add about a thousandth to what is left.
        allowed = (left + noise) * min(2 * count / coded_cells, 0.01)
        shift = min(max(math.ceil(math.log2(energy / (12 * allowed)) / 2), 4), MAX_SHIFT)
        whole = [min(max(round(weight * 2**shift), -MAX_WEIGHT), MAX_WEIGHT) for weight in weights]
        terms = [(len(earlier) - at, weight) for at, weight in zip(chosen, whole, strict=True) if weight]
        return Reference(tuple(back for back, _ in terms), tuple(weight for _, weight in terms), shift)
