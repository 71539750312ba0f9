"""Which cells are nodata, as GDAL sees it, and how values become cells. Spec: 3, Header."""

from functools import lru_cache

import numpy as np

Nodata = int | float | None
# GDAL takes a float of either width for nodata within twice this, relative to their sum.
EPSILON = float(np.finfo(np.float32).eps)


@lru_cache(maxsize=64, typed=True)
def fits(nodata: Nodata, dtype: np.dtype) -> bool:
    if nodata is None:
        return False
    if dtype.kind in "fc":
        return not np.isfinite(float(nodata)) or abs(nodata) <= float(np.finfo(dtype).max) * (1 + EPSILON / 4)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= nodata <= high and nodata == int(nodata)


def is_nodata(cells: np.ndarray, nodata: Nodata) -> np.ndarray:
    if nodata is None or not fits(nodata, cells.dtype):
        return np.zeros(cells.shape, bool)
    if cells.dtype.kind not in "fc":
        return cells == int(nodata)
    cells = cells.real
    if nodata != nodata:
        return np.isnan(cells)
    value = cells.dtype.type(nodata)
    with np.errstate(all="ignore"):
        # Most tiles are nowhere near it, which their two ends show far more quickly.
        ends = np.array([cells.min(initial=np.inf), cells.max(initial=-np.inf)], cells.dtype)
        if (value < ends[0] or ends[1] < value) and not _near(ends, value).any():
            return np.zeros(cells.shape, bool)
        return _near(cells, value)


def _near(cells: np.ndarray, value: np.generic) -> np.ndarray:
    return (cells == value) | (np.abs(cells - value) < np.abs(cells + value) * EPSILON * 2)


def valid_cells(cells: np.ndarray, nodata: Nodata, mask: np.ndarray | None) -> np.ndarray:
    """What GDAL's mask says: a mask band overrules nodata."""
    return ~is_nodata(cells, nodata) if mask is None else mask != 0


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rounds half to even and saturates. NaN becomes the lowest integer on every CPU."""
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu" or values.dtype.kind == "b":
            return values.astype(dtype, copy=False)
        limits = np.iinfo(dtype)
        if values.dtype.kind in "iu":
            source_limits = np.iinfo(values.dtype)
            return values.clip(max(limits.min, source_limits.min), min(limits.max, source_limits.max)).astype(dtype)
        highest = np.nextafter(float(limits.max + 1), 0) if dtype.itemsize == 8 else limits.max
        return np.fmin(np.fmax(np.rint(values.real, dtype=np.float64), limits.min), highest).astype(dtype)
