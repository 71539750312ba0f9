"""The one way in which kernels are compiled."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from nfcodec.jit.cache import KernelCache
from nfcodec.jit.subroutines import SubroutineCompiler

# No fastmath: the format fixes every rounding. Kernels never allocate, and without numba's runtime they
# pass arrays to each other with no atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# numba compiles a callee again for each constant or narrower integer that it is given. This makes it a plain one.
int64: Any = np.int64
# An unsigned index spares numba's test for a negative one, which also keeps loops from being vectorized.
unsigned: Any = np.uint64
_ROOT = Path(__file__).parents[2]
# Parsing the modules would add a twentieth of a second to every command.
_IMPORT = re.compile(r"^ *(?:from (nfcodec[\w.]*) import (\([^)]*|.*)|import (nfcodec[\w.]*))", re.MULTILINE)


@cache
def _source_of(module: str) -> bytes | None:
    """None for a name that is no module."""
    path = _ROOT.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), None)


@cache
def _imports_of(module: str) -> list[str]:
    names = []
    for package, members, plain in _IMPORT.findall((_source_of(module) or b"").decode()):
        # A lower-case member of a package may be a module itself.
        names += (
            [plain] if plain else [package, *(f"{package}.{member}" for member in re.findall(r"\b[a-z]\w*", members))]
        )
    return [name for name in names if _source_of(name) is not None]


def dependencies(module: str) -> set[str]:
    """The module, and all of ours that it imports, directly or not."""
    found = {module}
    pending = [module]
    while pending:
        new = set(_imports_of(pending.pop())) - found
        found |= new
        pending += new
    return found


@cache
def _fingerprint(module: str) -> int:
    """numba itself watches only the kernel's own file, and not those of what the kernel calls."""
    return zlib.crc32(b"".join(_source_of(name) or b"" for name in sorted(dependencies(module))))


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the result on disk."""
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}{checked}"
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def kernel_with_any_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, and so vectorized. No decoded cell may depend on it."""
    return kernel(function, fastmath={"reassoc"})


def subroutine(function: Callable[..., Any], forceinline: bool = False) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    options = _OPTIONS | {"forceinline": forceinline}
    return numba.njit(no_cpython_wrapper=True, pipeline_class=SubroutineCompiler, **options)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A subroutine of a hot loop."""
    return subroutine(function, forceinline=True)
