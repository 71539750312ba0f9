"""Buffers that each thread keeps from tile to tile. Touching fresh pages would take a tenth of a tile's time."""

import threading

import numpy as np
from numpy.typing import DTypeLike

_kept = threading.local()


def scratch(name: str, count: int, dtype: DTypeLike) -> np.ndarray:
    """Holds whatever its last user on this thread left in it."""
    buffers = _kept.__dict__
    if name not in buffers or len(buffers[name]) < count:
        buffers[name] = np.zeros(count, dtype)
    return np.asarray(buffers[name][:count])
