"""Compiled kernels on disk. Unlike numba's own cache, it reads from a read-only folder, and survives damage."""

import hashlib
import logging
import pickle
import secrets
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

CRC_BYTES = 4
unsaved_kernels: set[str] = set()  # Compiled in this process, and no folder would take them.


@cache
def folders() -> list[Path]:
    """Kernels are looked for in each, and saved in the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "nfcodec")]
    return [Path(__file__).with_name("__pycache__"), Path(AppDirs("nfcodec", False).user_cache_dir)]


def _checksum(data: bytes) -> bytes:
    """Machine code with a flipped bit would still load, and then crash or give wrong cells."""
    return zlib.crc32(data).to_bytes(CRC_BYTES, "little")


class KernelCache(NullCache):
    """A file for each signature and CPU, so that processes that compile at the same time share no index."""

    def __init__(self, name: str) -> None:
        """`name` must change whenever the kernel's code does."""
        self._name = name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        arguments, _ = sigutils.normalize_signature(signature)
        key = repr([list(map(str, arguments)), codegen.magic_tuple(), numba.__version__, sys.version_info[:2]])
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with suppress(OSError):
                stored = (folder / self._file_name(signature, context.codegen())).read_bytes()
                pickled = stored[:-CRC_BYTES]
                if pickled and stored[-CRC_BYTES:] == _checksum(pickled):
                    # Kernels run without numba's runtime, so its slow `context.refresh()` is not needed.
                    return CompileResult._rebuild(context, *pickle.loads(pickled))
        logging.getLogger("nfcodec.compile").info("Compiling kernels for this CPU; later runs reuse them.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        pickled = serialize.dumps(compiled._reduce())
        for folder in folders():
            draft = folder / f"{secrets.token_hex(8)}.draft"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(pickled + _checksum(pickled))
                draft.replace(folder / self._file_name(signature, compiled.codegen))
                return
            except OSError:  # The folder is full or read-only.
                with suppress(OSError):
                    draft.unlink()
        unsaved_kernels.add(self._name)
