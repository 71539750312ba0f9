"""Errors between source and decoded cells, compared exactly and added up over tiles."""

from dataclasses import dataclass

import numpy as np

from nfcodec.cells.zones import bits_of, extremes


def distances(source: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """|decoded - source| in float64, with no wrap-around."""
    if source.dtype.kind in "iu":
        return (
            (np.maximum(source, decoded) - np.minimum(source, decoded)).view(f"u{source.itemsize}").astype(np.float64)
        )
    with np.errstate(all="ignore"):
        differences = np.subtract(decoded, source, dtype=np.result_type(source, np.float64))
    return np.abs(differences)


def misses(source: np.ndarray, decoded: np.ndarray, limit: float) -> np.ndarray:
    """The flat positions of finite cells that are further than `limit` from their source; for 0, whose bits differ."""
    if limit == 0:
        return np.flatnonzero(bits_of(source) != bits_of(decoded))
    apart = distances(source, decoded).ravel()
    if source.dtype.kind != "f":
        return np.flatnonzero(apart > min(limit, 2.0**53 - 1) if limit < 2.0**64 else apart > limit)
    doubtful = np.flatnonzero(apart >= limit)
    # A difference that was rounded down to the limit is over it.
    before, after = source.take(doubtful).astype(np.float64), decoded.take(doubtful).astype(np.float64)
    with np.errstate(all="ignore"):
        exact = (after - (after - before) == before) & (before + (after - before) == after)
    return doubtful[(apart[doubtful] > limit) | ~exact]


@dataclass
class Tally:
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
    def of(cls, source: np.ndarray, decoded: np.ndarray, usable: np.ndarray, row_weights: np.ndarray) -> "Tally":
        identical = np.array_equal(bits_of(source), bits_of(decoded))
        return cls.of_distances(source, None if identical else distances(source, decoded), usable, row_weights)

    @classmethod
    def of_distances(
        cls, source: np.ndarray, apart: np.ndarray | None, usable: np.ndarray, row_weights: np.ndarray
    ) -> "Tally":
        """Uses up `apart`, which is None for identical bits."""
        holes = not usable.all()
        counts = np.count_nonzero(usable, axis=1) if holes else np.full(len(usable), usable.shape[1])
        tally = cls(int(counts.sum()), weight=float((counts * row_weights).sum()), holes=holes, identical=apart is None)
        if tally.cells:
            tally.low, tally.high = map(float, extremes(source[usable] if holes else source))
        if apart is not None:
            if holes:
                apart[~usable] = 0
            tally.max_error = float(apart.max())
            if 0 < tally.max_error < np.inf:
                apart /= tally.max_error
                squares = np.einsum("ij,ij->i", apart, apart)
                tally.root_squares = float(np.sqrt(squares.sum())) * tally.max_error
                tally.weighted_root_squares = float(np.sqrt((squares * row_weights).sum())) * tally.max_error
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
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
