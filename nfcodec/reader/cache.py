"""A cache of decoded planes that is limited in bytes, and safe across threads and forks."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import cachetools
import numpy as np

from nfcodec.format.header import Header
from nfcodec.runtime.forks import watch_forks

Planes = list[np.ndarray]
DEFAULT_CACHE_BYTES = 2**27
MAX_DEFAULT_CACHE_BYTES = 2**30


def default_cache_bytes(header: Header) -> int:
    """A program that reads row by row needs a whole row of tiles, or it decodes each again for every row."""
    raster = header.raster
    row_bytes = min(header.tile[0], raster.height) * raster.width * raster.planes * raster.plane_type(0).itemsize
    needed = row_bytes * 9 // 8
    return needed if DEFAULT_CACHE_BYTES < needed <= MAX_DEFAULT_CACHE_BYTES else DEFAULT_CACHE_BYTES


class PlaneCache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max(max_bytes, 1)
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        limit = self._max_bytes
        # The newest chunk stays whatever the limit, for the other bands in it.
        self._entries: cachetools.LRUCache[Any, Planes] = cachetools.LRUCache(
            limit, getsizeof=lambda planes: min(sum(cells.nbytes for cells in planes), limit)
        )
        # With a condition, threads that want the same chunk wait for one of them to decode it.
        remember = cachetools.cached(self._entries, key=lambda key, make: key, condition=threading.Condition())
        self._get: Any = remember(lambda key, make: make())

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, make: Callable[[], Planes]) -> Planes:
        planes: Planes = self._get(key, make)
        return planes

    def discard(self, owner: object) -> None:
        """The entries whose keys start with `owner`."""
        with self._get.cache_lock:
            for key in [key for key in self._entries if key[0] is owner]:
                del self._entries[key]

    def clear(self) -> None:
        self._get.cache_clear()
