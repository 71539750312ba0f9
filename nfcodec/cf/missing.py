"""The CF conventions' ways to mark a value as missing."""

import math
from typing import Any, NamedTuple

import numpy as np

from nfcodec.format.validity import Nodata, fits, is_nodata


def _numbers(attribute: Any, stored: np.dtype, dtype: np.dtype) -> list[int | float]:
    """As cells of `dtype`, which is `stored` or its unsigned twin."""
    values = np.ravel(attribute)
    if values.dtype.kind not in "iuf":
        return []
    if dtype.kind == "f":
        return [float(dtype.type(value)) for value in values.tolist() if fits(value, dtype)]
    wraps = stored.kind == "i" and dtype.kind == "u"
    return [value + 2 ** (8 * dtype.itemsize) if wraps and value < 0 else value for value in values.tolist()]


class Missing(NamedTuple):
    declared: list[int | float]
    implied: list[int | float]  # NaN, and netCDF's default fill value. They count only if the cells hold them.
    low: float
    high: float

    @classmethod
    def of(cls, attributes: dict, stored: np.dtype, dtype: np.dtype, default_fill: Nodata, given: Nodata) -> "Missing":
        def numbers(name: str) -> list[int | float]:
            return _numbers(attributes.get(name, ()), stored, dtype)

        declared = [*([] if given is None else [given]), *numbers("_FillValue"), *numbers("missing_value")]
        declared = [value for value in declared if fits(value, dtype)]
        implied = [math.nan] * (dtype.kind in "fc")
        if default_fill is not None and "_FillValue" not in attributes:
            implied += _numbers(default_fill, stored, dtype)
        limits = [-math.inf, math.inf]
        for at, name in enumerate(("valid_min", "valid_max")):
            source = "valid_range" if len(numbers("valid_range")) == 2 else name
            if values := numbers(source)[at if source == "valid_range" else 0 :]:
                limits[at] = values[0]
                # Float limits on packed integers are unpacked values.
                if dtype.kind in "iu" and np.ravel(attributes[source]).dtype.kind == "f":
                    scale = float(attributes.get("scale_factor", 1)) or 1.0
                    limits[at] = float(np.rint((values[0] - float(attributes.get("add_offset", 0))) / scale))
        unique = list({repr(float(value)) if dtype.kind == "f" else value: value for value in declared}.values())
        return cls(unique, implied, min(limits), max(limits))

    @property
    def values(self) -> list[int | float]:
        return self.declared + self.implied

    @property
    def has_limits(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    def outside(self, cells: np.ndarray) -> np.ndarray:
        return (cells < self.low) | (cells > self.high) if self.has_limits else np.zeros(cells.shape, bool)

    def invalid(self, cells: np.ndarray) -> np.ndarray:
        found = self.outside(cells)
        for value in self.values:
            found |= is_nodata(cells, value)
        return found

    @property
    def reserved(self) -> list[float]:
        """All but the first declared value, which is the raster's nodata."""
        others = [*self.declared[1:], *self.implied, self.low, self.high]
        return [float(value) for value in others if math.isfinite(value)]
