"""The one way in which kernels are compiled."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from nfcodec.compiled.cache import KernelCache

# No fastmath: the format fixes every rounding. Kernels never allocate, and without numba's runtime they
# pass arrays to each other with no atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# numba compiles a callee again for each constant or narrower integer that it is given. This makes it a plain one.
int64: Any = np.int64
_ROOT = Path(__file__).parents[2]


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module and of all of ours that it imports. numba itself watches one file only."""
    source = _ROOT.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (nfcodec\.\w+\.\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + repr([_fingerprint(name.decode()) for name in imported]).encode())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the result on disk."""
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}{checked}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = KernelCache(function)
    return dispatcher


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A subroutine of a hot loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
