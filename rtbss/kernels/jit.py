"""How every kernel is compiled: once, and to disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from rtbss.kernels.cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` with numba. It may assume that its input is finite."""
    return _compile(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """A `kernel` on a stream's audio path. It keeps the GIL, as winning that back takes longer than it runs."""
    return _compile(function, nogil=False)


def _compile(function: Function, nogil: bool) -> Function:
    compiled = numba.njit(nogil=nogil, fastmath=True, error_model="numpy")(function)
    # A read-only installation without a home folder has nowhere to cache, and compiles in every run.
    with suppress(RuntimeError):
        keep_on_disk(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a small step that only kernels call, and that LLVM merges into them."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(fastmath=True, error_model="numpy", **options)(function))
