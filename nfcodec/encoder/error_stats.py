"""Errors between source and decoded cells, compared exactly and added up over tiles."""

import math
from dataclasses import dataclass

import numpy as np

from nfcodec.format.zones import bits_of, extremes
from nfcodec.jit.decorators import kernel_with_any_order
from nfcodec.raster.masked_cells import MaskedCells

SQUARABLE = 2.0**300  # Sums of the squares of larger numbers could overflow.


def distances(source: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """|decoded - source| in float64, with no wrap-around."""
    if source.dtype.kind in "iu":
        return (
            (np.maximum(source, decoded) - np.minimum(source, decoded)).view(f"u{source.itemsize}").astype(np.float64)
        )
    with np.errstate(all="ignore"):
        differences = np.subtract(decoded, source, dtype=np.result_type(source, np.float64))
    return np.abs(differences)


@kernel_with_any_order
def _sum_squares(source: np.ndarray, decoded: np.ndarray, usable: np.ndarray, scale: float, squares: np.ndarray) -> int:
    """Of each row's distances times `scale`. Returns the bits of the largest distance, which sort as it does."""
    largest = 0
    for row in range(len(source)):
        total = 0.0
        for column in range(source.shape[1]):
            difference = np.float64(decoded[row, column]) - np.float64(source[row, column])
            apart = abs(difference) if usable[row, column] else 0.0
            largest = max(largest, int(np.float64(apart).view(np.int64)))
            total += (apart * scale) ** 2
        squares[row] = total
    return largest


def _row_errors(source: np.ndarray, decoded: np.ndarray, usable: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The largest distance of a usable cell, a unit, and each row's sum of squared distances in that unit."""
    if source.dtype.kind != "f" and source.itemsize == 8:
        source, decoded = distances(source, decoded), np.zeros(source.shape)
    source, decoded, usable = map(np.ascontiguousarray, (source, decoded, usable))
    squares = np.empty(len(source))
    largest = float(np.int64(_sum_squares(source, decoded, usable, 1.0, squares)).view(np.float64))
    if not largest or 1 / SQUARABLE < largest < SQUARABLE:
        return largest, 1.0, squares
    unit = SQUARABLE**2 if largest > 1 else SQUARABLE**-2
    _sum_squares(source, decoded, usable, 1 / unit, squares)
    return largest, unit, squares if largest < np.inf else np.zeros_like(squares)


def error_limit(bound: float, dtype: np.dtype) -> float:
    """The largest error that also passes where the difference is taken in `dtype`."""
    if dtype.kind != "f":
        return float(math.floor(bound))
    rounded = dtype.type(min(bound, float(np.finfo(dtype).max)))
    return float(rounded if float(rounded) <= bound else np.nextafter(rounded, dtype.type(0)))


def misses(source: np.ndarray, decoded: np.ndarray, limit: float) -> np.ndarray:
    """The flat positions of finite cells that are further than `limit` from their source; for 0, whose bits differ."""
    if limit == 0:
        return np.flatnonzero(bits_of(source) != bits_of(decoded))
    largest, *_ = _row_errors(source, decoded, np.isfinite(source))
    if largest < limit or (largest == limit < 2.0**53 and source.dtype.kind != "f"):
        return np.zeros(0, np.int64)
    apart = distances(source, decoded).ravel()
    if source.dtype.kind != "f":
        return np.flatnonzero(apart > min(limit, 2.0**53 - 1) if limit < 2.0**64 else apart > limit)
    doubtful = np.flatnonzero(apart >= limit)
    # A difference that was rounded down to the limit is over it.
    before = source.take(doubtful).astype(np.float64)
    after = decoded.take(doubtful).astype(np.float64)
    with np.errstate(all="ignore"):
        exact = (after - (after - before) == before) & (before + (after - before) == after)
    return doubtful[(apart[doubtful] > limit) | ~exact]


@dataclass
class ErrorStats:
    """Over usable cells. Weights are the rows' shares of area."""

    cells: int = 0
    root_squares: float = 0.0  # The root of the sum, which overflows later than the sum.
    weight: float = 0.0
    weighted_root_squares: float = 0.0
    max_error: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    holes: bool = False
    identical: bool = True

    @classmethod
    def of(cls, source: MaskedCells, decoded: np.ndarray, row_areas: np.ndarray | None = None) -> "ErrorStats":
        cells = np.ascontiguousarray(source.cells)
        usable = source._replace(cells=cells).usable()
        stats = cls.of_differences(cells, decoded, usable, row_areas)
        stats.identical = not stats.max_error and np.array_equal(bits_of(cells), bits_of(decoded))
        return stats.with_range(cells, usable)

    def with_range(self, source: np.ndarray, usable: np.ndarray) -> "ErrorStats":
        if self.cells:
            self.low, self.high = map(float, extremes(source[usable] if self.holes else source))
        return self

    @classmethod
    def of_differences(
        cls, source: np.ndarray, decoded: np.ndarray, usable: np.ndarray, row_areas: np.ndarray | None
    ) -> "ErrorStats":
        """All but the source's range. Cells with equal values count as identical."""
        row_areas = np.ones(len(usable)) if row_areas is None else row_areas
        cells = int(np.count_nonzero(usable))
        holes = cells < usable.size
        weight = (usable.sum(axis=1, dtype=np.int32) * row_areas).sum() if holes else row_areas.sum() * usable.shape[1]
        largest, unit, squares = _row_errors(source, decoded, usable)
        return cls(
            cells=cells,
            root_squares=math.sqrt(squares.sum()) * unit,
            weight=float(weight),
            weighted_root_squares=math.sqrt((squares * row_areas).sum()) * unit,
            max_error=largest,
            holes=holes,
            identical=not largest,
        )

    @classmethod
    def of_distances(cls, apart: np.ndarray, usable: np.ndarray, row_areas: np.ndarray | None) -> "ErrorStats":
        return cls.of_differences(np.zeros(apart.shape), apart.astype(np.float64), usable, row_areas)

    def __add__(self, other: "ErrorStats") -> "ErrorStats":
        return ErrorStats(
            self.cells + other.cells,
            math.hypot(self.root_squares, other.root_squares),
            self.weight + other.weight,
            math.hypot(self.weighted_root_squares, other.weighted_root_squares),
            max(self.max_error, other.max_error),
            min(self.low, other.low),
            max(self.high, other.high),
            self.holes or other.holes,
            self.identical and other.identical,
        )

    @property
    def rmse(self) -> float:
        return self.root_squares / max(self.cells, 1) ** 0.5

    @property
    def weighted_rmse(self) -> float:
        return self.weighted_root_squares / (self.weight or 1) ** 0.5


def root_mean_square(differences: np.ndarray) -> float:
    """Over those that are not NaN."""
    apart = np.abs(differences).reshape(1, -1)
    return ErrorStats.of_distances(apart, ~np.isnan(apart), None).rmse if apart.size else 0.0
