"""Errors between source and decoded cells, compared exactly and added up over tiles."""

import math
from dataclasses import dataclass

import numpy as np

from nfcodec.format.zones import bits_of, extremes
from nfcodec.raster.masked_cells import MaskedCells


def distances(source: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """|decoded - source| in float64, with no wrap-around."""
    if source.dtype.kind in "iu":
        return (
            (np.maximum(source, decoded) - np.minimum(source, decoded)).view(f"u{source.itemsize}").astype(np.float64)
        )
    with np.errstate(all="ignore"):
        differences = np.subtract(decoded, source, dtype=np.result_type(source, np.float64))
    return np.abs(differences)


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
        identical = np.array_equal(bits_of(source.cells), bits_of(decoded))
        apart = None if identical else distances(source.cells, decoded)
        return cls.of_distances(source.cells, apart, source.usable(), row_areas)

    @classmethod
    def of_distances(
        cls, source: np.ndarray, apart: np.ndarray | None, usable: np.ndarray, row_areas: np.ndarray | None
    ) -> "ErrorStats":
        """Uses up `apart`, which is None for identical bits."""
        row_areas = np.ones(len(usable)) if row_areas is None else row_areas
        holes = not usable.all()
        counts = np.count_nonzero(usable, axis=1) if holes else np.full(len(usable), usable.shape[1])
        stats = cls(int(counts.sum()), weight=float((counts * row_areas).sum()), holes=holes, identical=apart is None)
        if stats.cells:
            stats.low, stats.high = map(float, extremes(source[usable] if holes else source))
        if apart is not None:
            if holes:
                apart[~usable] = 0
            stats.max_error = float(apart.max())
            if 0 < stats.max_error < np.inf:
                apart /= stats.max_error
                squares = np.einsum("ij,ij->i", apart, apart)
                stats.root_squares = float(np.sqrt(squares.sum())) * stats.max_error
                stats.weighted_root_squares = float(np.sqrt((squares * row_areas).sum())) * stats.max_error
        return stats

    def __add__(self, other: "ErrorStats") -> "ErrorStats":
        return ErrorStats(
            self.cells + other.cells,
            float(np.hypot(self.root_squares, other.root_squares)),
            self.weight + other.weight,
            float(np.hypot(self.weighted_root_squares, other.weighted_root_squares)),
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
    return ErrorStats.of_distances(apart, apart, ~np.isnan(apart), None).rmse if apart.size else 0.0
