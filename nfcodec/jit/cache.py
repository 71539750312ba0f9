"""numba's cache of compiled kernels, made to survive damage. A bad entry is compiled again."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

CRC_BYTES = 4


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(CRC_BYTES, "little")


class _CheckedFiles(IndexDataCacheFile):
    """Machine code with a flipped bit would still load, and then crash or give wrong cells."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # Unpickling damaged bytes can raise anything.
            return {}

    def _save_data(self, name: str, data: Any) -> None:
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(pickled + _checksum(pickled))

    def _load_data(self, name: str) -> Any:
        stored = Path(self._data_path(name)).read_bytes()
        pickled = stored[:-CRC_BYTES]
        return pickle.loads(pickled) if pickled and stored[-CRC_BYTES:] == _checksum(pickled) else None

    def save(self, key: Any, data: Any) -> None:
        # Processes that compile at the same time can give one file's name to two signatures.
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[1] if entry and entry[0] == key else None


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            if compiled := super().load_overload(signature, context):
                return compiled
        logging.getLogger("nfcodec.compile").info("Compiling kernels for this CPU; later runs reuse them.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # The folder is full or has become read-only.
            super().save_overload(signature, compiled)
