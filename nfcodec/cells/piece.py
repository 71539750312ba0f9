"""Cells together with what says which are valid."""

from typing import NamedTuple

import numpy as np

from nfcodec.cells.validity import Nodata, usable_cells, valid_cells


class Piece(NamedTuple):
    """Some cells of one plane or band."""

    cells: np.ndarray
    nodata: Nodata = None
    mask: np.ndarray | None = None

    def crop(self, window: tuple) -> "Piece":
        return Piece(self.cells[window], self.nodata, None if self.mask is None else self.mask[window])

    def usable(self) -> np.ndarray:
        return usable_cells(*self)

    def valid(self) -> np.ndarray:
        return valid_cells(*self)

    def numbers(self) -> np.ndarray:
        """float64, with NaN where a cell is not usable."""
        with np.errstate(invalid="ignore"):
            return np.where(self.usable(), self.cells.astype(np.float64), np.nan)
