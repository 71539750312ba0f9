"""Compiles a subroutine only as far as its callers need.

numba would optimize it and make machine code of it, and then do both again in every caller.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from nfcodec.jit.scratch import CACHE_LINE


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """numba would write to an address in the machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class SubroutineCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


@intrinsic
def keep_own_frame(_typing: Any) -> Any:
    """For a function that runs out of registers. It gets them all, and spills vectors to whole cache lines."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("noinline")
        builder.function.attributes.alignstack = CACHE_LINE

    return types.void(), generate
