"""Compiling a step only as far as the kernels that call it need.

numba optimises each function and makes machine code of it, then does both again in every caller. For steps that nest
four deep, that doubles the first start.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _NoMachineCode:
    """A code generator that is not asked to find anything in the library."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: object) -> None:
        pass


class _OnlyForLinking(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class StepCompiler(Compiler):
    """A `pipeline_class` for functions that only other compiled functions call."""

    def __init__(self, typing_context: Any, context: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, _OnlyForLinking(_NoMachineCode(context.codegen()), "step"), *rest)
