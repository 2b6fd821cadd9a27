"""How every kernel is compiled: once, and to disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from rtbss.kernels.cache import keep_on_disk
from rtbss.kernels.unfinished import StepCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime, code that would allocate does not compile. NaN and infinity keep their meaning.
_AUDIO: dict[str, Any] = {"_nrt": False, "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}}


def kernel(function: Function) -> Function:
    """Compile `function` with numba. It may assume that its input is finite."""
    return _kept_on_disk(function, nogil=True, fastmath=True)


def inline(function: Function) -> Function:
    """Compile a small step that only kernels call, and that LLVM merges into them."""
    return _for_kernels_only(function, fastmath=True, forceinline=True)


def audio_kernel(function: Function) -> Function:
    """A `kernel` that an audio callback may run: it cannot allocate, and needs no GIL.

    Called from Python it keeps the GIL, as winning that back takes longer than it runs.
    """
    return _kept_on_disk(function, **_AUDIO)


def audio_step(function: Function) -> Function:
    """A part of an `audio_kernel`, which Python cannot call."""
    return _for_kernels_only(function, pipeline_class=StepCompiler, **_AUDIO)


class _Step(CPUDispatcher):
    def __call__(self, *_: object) -> None:  # there is no wrapper for Python, so it would crash
        raise TypeError(f"{self.py_func.__name__}() runs only inside a kernel")


def _for_kernels_only(function: Function, **options: Any) -> Function:
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", **options)(function)
    compiled.__class__ = _Step
    return cast(Function, compiled)


def _kept_on_disk(function: Function, **options: Any) -> Function:
    compiled = numba.njit(error_model="numpy", **options)(function)
    # A read-only installation without a home folder has nowhere to cache, and compiles in every run.
    with suppress(RuntimeError):
        keep_on_disk(compiled)
    return cast(Function, compiled)
