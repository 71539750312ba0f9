"""Buffers that each thread keeps from tile to tile. Touching fresh pages would take a tenth of a tile's time."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64
MAX_SPARE_SETS = 4  # Each may hold some tens of megabytes.
Kept = TypeVar("Kept")
# From threads that have ended. A call's threads last only as long as the call.
_spare: deque[dict[str, Any]] = deque(maxlen=MAX_SPARE_SETS)


class _Holder:
    def __init__(self) -> None:
        try:
            self.buffers = _spare.pop()
        except IndexError:
            self.buffers = {}

    def __del__(self, spare: deque[dict[str, Any]] = _spare) -> None:
        spare.append(self.buffers)


class _Kept(threading.local):
    def __init__(self) -> None:
        self.holder = _Holder()


_kept = _Kept()


def aligned_zeros(count: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % CACHE_LINE :][:size].view(dtype)


def scratch(name: str, count: int, dtype: DTypeLike) -> np.ndarray:
    """Holds whatever its last user left in it."""
    buffers = _kept.holder.buffers
    if name not in buffers or len(buffers[name]) < count:
        buffers[name] = aligned_zeros(count, dtype)
    buffer: np.ndarray = buffers[name]
    return buffer[:count]


def for_each_thread(make: Callable[[], Kept]) -> Callable[[], Kept]:
    """Like `functools.cache`, with a result for each thread."""

    def get() -> Kept:
        results = _kept.holder.buffers
        if make.__qualname__ not in results:
            results[make.__qualname__] = make()
        result: Kept = results[make.__qualname__]
        return result

    return get
