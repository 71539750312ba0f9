"""Cells together with what says which are valid, and how to keep computed cells valid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nfcodec.format.validity import EPSILON, Nodata, is_nodata, valid_cells


def numeric_cells(cells: np.ndarray, nodata: Nodata) -> np.ndarray:
    """Cells that are finite and not nodata."""
    if cells.dtype.kind not in "fc":
        return ~is_nodata(cells, nodata)
    finite = np.isfinite(cells)
    return finite if nodata is None or nodata != nodata else finite & ~is_nodata(cells, nodata)


class MaskedCells(NamedTuple):
    """Some cells of one plane or band."""

    cells: np.ndarray
    nodata: Nodata = None
    mask: np.ndarray | None = None
    reserved: Sequence[float] = ()  # Values that a lossy cell must neither take nor cross.

    def crop(self, window: tuple) -> "MaskedCells":
        return MaskedCells(
            self.cells[window], self.nodata, None if self.mask is None else self.mask[window], self.reserved
        )

    def transposed(self) -> "MaskedCells":
        return MaskedCells(self.cells.T, self.nodata, None if self.mask is None else self.mask.T, self.reserved)

    def valid(self) -> np.ndarray:
        return valid_cells(self.cells, self.nodata, self.mask)

    def usable(self) -> np.ndarray:
        """Cells that may enter a computed value: valid, finite and not nodata."""
        numeric = numeric_cells(self.cells, self.nodata)
        return numeric if self.mask is None else numeric & (self.mask != 0)

    def numbers(self, imaginary: bool = False, has_holes: bool = True) -> np.ndarray:
        """float64, with NaN where a cell is not usable. Of complex cells it gives one part."""
        with np.errstate(invalid="ignore"):
            numbers = (self.cells.imag if imaginary else self.cells.real).astype(np.float64)
        if has_holes:
            numbers[~self.usable()] = np.nan
        return numbers


def keep_clear(cells: np.ndarray, exact: np.ndarray, valid: np.ndarray, nodata: Nodata) -> None:
    """Move valid cells that would read as nodata just far enough, to the side of their `exact` value."""
    colliding = is_nodata(cells, nodata) & valid
    if nodata is None or not np.isfinite(float(nodata)) or not colliding.any():
        return
    limits = np.finfo(cells.dtype) if cells.dtype.kind in "fc" else np.iinfo(cells.dtype)
    gap = max(abs(nodata) * EPSILON * 6, 1e-30) if cells.dtype.kind in "fc" else 1
    nodata = nodata if cells.dtype.kind in "fc" else int(nodata)
    above = nodata + gap if nodata + gap <= float(limits.max) else nodata - gap
    below = nodata - gap if nodata - gap >= float(limits.min) else above
    cells.real[colliding] = np.array([below, above], cells.real.dtype)[(exact.real[colliding] >= nodata).astype(int)]
