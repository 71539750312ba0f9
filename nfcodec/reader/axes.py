"""An output grid, in source cells from the raster's first corner. A cell's centre ends in .5."""

from typing import NamedTuple

import numpy as np


def snapped(positions: np.ndarray) -> np.ndarray:
    """A position a rounding error off a cell's edge or centre is on it."""
    with np.errstate(all="ignore"):
        halves = np.rint(positions * 2) / 2
        return np.where(np.abs(positions - halves) < 1e-7, halves, positions)


class Axis(NamedTuple):
    """Output cells `first` to `first + count` of a grid whose cell 0 starts at `origin`."""

    origin: float
    scale: float  # Source cells in an output cell.
    count: int  # type: ignore[assignment]
    first: int = 0

    def edges(self) -> np.ndarray:
        return snapped(self.origin + np.arange(self.first, self.first + self.count + 1) * self.scale)

    def centres(self) -> np.ndarray:
        return snapped(self.origin + (np.arange(self.first, self.first + self.count) + 0.5) * self.scale)

    def part(self, span: slice) -> "Axis":
        return self._replace(first=self.first + span.start, count=span.stop - span.start)

    def in_cells_of(self, size: float, start: float = 0.0) -> "Axis":
        """The same output cells, counted in source cells of this size that begin at `start`."""
        return self._replace(origin=(self.origin - start) / size, scale=self.scale / size)

    def lies_within(self, side: int) -> bool:
        first_edge = self.origin + self.first * self.scale
        return first_edge > -1e-6 and first_edge + self.count * self.scale < side + 1e-6

    @property
    def native(self) -> bool:
        return abs(self.scale - 1) * self.count < 1e-7 and abs(self.origin - round(self.origin)) < 1e-7

    @property
    def start(self) -> int:
        """The first source cell, on a native axis."""
        return round(self.origin) + self.first
