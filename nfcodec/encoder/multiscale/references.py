"""Chooses each chained plane's reference: few earlier planes, by forward selection with least squares.

It is fitted on how cells differ from their neighbours, which is what the walk has to code.
"""

import math

import numpy as np

from nfcodec.format.multiscale.chain import MAX_SHIFT, MAX_WEIGHT, Reference
from nfcodec.format.multiscale.walker import Walker
from nfcodec.jit.decorators import kernel
from nfcodec.jit.lanes import load, repeated, store
from nfcodec.jit.vectors import LANES

MAX_TERMS = 12
MAX_CANDIDATES = 128
FITTED_CELLS = 4096
TERM_BITS = 20
RIDGE = 1e-6  # For the rounding of float32 sums.
NOISE = 0.05  # In square bins. Where less than this is left, a better prediction saves little.
SPACINGS = (1, 1, 2)


@kernel
def _dot_products(rows: np.ndarray, vector: np.ndarray, squared: bool, sums: np.ndarray) -> None:
    """Each row's products, in LANES partial sums. Unlike BLAS, it adds in the same order on every machine."""
    for row in range(len(rows)):
        total = repeated(0.0)
        for at in range(0, len(vector), LANES):
            values = load(rows[row], at)
            total += (values * values if squared else values) * load(vector, at)
        store(sums[row], 0, total)


def _dots(rows: np.ndarray, vector: np.ndarray, squared: bool = False) -> np.ndarray:
    sums = np.empty((len(rows), LANES), np.float32)
    _dot_products(rows, vector, squared, sums)
    return np.asarray(sums.sum(axis=1, dtype=np.float64))


def _stencils(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of spread cells, and of their four neighbours: (5, cells)."""
    count = -(-min(FITTED_CELLS, 2 * shape[0] * shape[1]) // LANES) * LANES
    numbers = np.arange(count)
    rows = numbers * shape[0] // count
    columns = (numbers * 0.6180339887 % 1 * shape[1]).astype(np.int64)
    spacing = np.take(SPACINGS, numbers % len(SPACINGS))
    down, right = (np.array(steps)[:, None] * spacing for steps in ((0, -1, 1, 0, 0), (0, 0, 0, -1, 1)))
    return (rows + down).clip(0, shape[0] - 1), (columns + right).clip(0, shape[1] - 1)


def _bends(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[0] - (values[1] + values[2] + values[3] + values[4]) * 0.25)


class FittingWalker(Walker):
    """Also keeps the bends of the planes that it has walked."""

    _bends: np.ndarray | None = None
    _measured = 0

    def _earlier_bends(self) -> np.ndarray:
        if self._bends is None:
            self._stencils = _stencils(self.shape)
            self._places = self.places(*self._stencils)
            self._bends = np.empty((self.chain_length, self._places.shape[1]), np.float32)
        for position in range(self._measured, self.position):
            self._bends[position] = _bends(self.contexts_of(position)[self._places])
        self._measured = self.position
        return self._bends[max(self.position - MAX_CANDIDATES, 0) : self.position]

    def fit(self, levels: np.ndarray, known: np.ndarray, coded_cells: int, bin_width: float) -> Reference:
        if not self.position:
            return Reference()
        earlier = self._earlier_bends()
        usable = known[self._stencils].all(axis=0)
        with np.errstate(all="ignore"):
            target = np.where(usable, _bends(levels[self._stencils]), 0).astype(np.float32)
        noise = NOISE * bin_width**2 * np.count_nonzero(usable)
        chosen, weights, left = _select(earlier, target, usable.astype(np.float32), noise, coded_cells)
        if not chosen:
            return Reference()
        # Rounding the weights may add about a thousandth to what is left.
        energy = float(_dots(earlier[chosen], usable.astype(np.float32), squared=True).sum())
        allowed = (left + noise) * min(2 * len(chosen) / coded_cells, 0.01)
        shift = min(max(math.ceil(math.log2(energy / (12 * allowed)) / 2), 4), MAX_SHIFT)
        whole = np.rint(weights * 2**shift).clip(-MAX_WEIGHT, MAX_WEIGHT).astype(int).tolist()
        terms = [(len(earlier) - at, weight) for at, weight in zip(chosen, whole, strict=True) if weight]
        return Reference(tuple(back for back, _ in terms), tuple(weight for _, weight in terms), shift)


def _select(
    rows: np.ndarray, target: np.ndarray, usable: np.ndarray, noise: float, cells: int
) -> tuple[list[int], np.ndarray, float]:
    """The rows that pay for their term, their weights, and the sum of squares that they leave."""
    products = _dots(rows, target)
    energies = _dots(rows, usable, squared=True)
    floors = energies * RIDGE + 1e-20
    left = float(np.square(target, dtype=np.float64).sum())
    chosen: list[int] = []
    factors = np.zeros((MAX_TERMS, len(rows)))  # Of the Cholesky factor, with a column for every row.
    projections = np.zeros(MAX_TERMS)
    # A term also explains some of the sample by chance.
    cost = TERM_BITS + 4 * cells / max(int(np.count_nonzero(usable)), 1)
    while len(chosen) < min(MAX_TERMS, len(rows)) and np.isfinite(products).all():
        gains = products**2 / (energies.clip(0) + floors)
        gains[chosen] = 0
        best = int(gains.argmax())
        if not cells / 2 * math.log2((left + noise + 1e-20) / (max(left - gains[best], 0) + noise + 1e-20)) > cost:
            break
        term = len(chosen)
        length = math.sqrt(max(energies[best], 0) + floors[best])
        overlaps = _dots(rows, rows[best] * usable) - (factors[:term] * factors[:term, best, None]).sum(axis=0)
        factors[term] = overlaps / length
        factors[term, best] = length
        projections[term] = products[best] / length
        products -= factors[term] * projections[term]
        energies -= factors[term] ** 2
        left = max(left - gains[best], 0)
        chosen.append(best)
    weights = np.zeros(len(chosen))
    for term in reversed(range(len(chosen))):
        later = (factors[term, chosen] * weights).sum()
        weights[term] = (projections[term] - later) / factors[term, chosen[term]]
    return chosen, weights, left
