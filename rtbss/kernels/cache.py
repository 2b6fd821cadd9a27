"""Kernels on disk, under a key that covers all the code that goes into them.

numba notices a change only in a kernel's own file, but it compiles in the steps that the kernel calls and the
constants that those read, wherever they are.
"""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

_CONSTANT = int | float | complex | str | bytes | np.generic | np.dtype | None


def keep_on_disk(kernel: Any) -> None:
    """Raises RuntimeError if no folder can be written."""
    kernel._cache = _Cache(kernel)


class _Cache(FunctionCache):
    def __init__(self, kernel: Dispatcher) -> None:
        super().__init__(kernel.py_func)
        self._kernel = kernel

    def _index_key(self, signature: Any, codegen: Any) -> str:
        """Plain text, as an index that names a class could not be read once that class has moved."""
        parts = [repr(codegen.magic_tuple()), *_layout(signature), *_describe(self._kernel, (), set())]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _layout(kinds: Any) -> Iterator[str]:
    """The arguments' types, with the fields of named tuples, which their names leave out."""
    for kind in getattr(kinds, "args", kinds):
        yield str(kind)
        if hasattr(kind, "instance_class"):
            yield from _describe(kind.instance_class, (), set())
        yield from _layout(getattr(kind, "types", ()))


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """All that the compiler takes from `value`. Of a module, that is the attributes among `names`."""
    if isinstance(value, _CONSTANT):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, tuple):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names} {value.co_varnames}"
        yield from _describe(value.co_consts, names, seen)
    elif isinstance(value, Dispatcher):
        yield value.py_func.__qualname__
        if value not in seen:
            seen.add(value)
            options = value.targetoptions.items()
            yield repr(sorted((name, sorted(each) if isinstance(each, set) else each) for name, each in options))
            yield from _describe_function(value.py_func, seen)
    elif isinstance(value, ModuleType):
        if (value, names) not in seen:
            seen.add((value, names))
            yield from _describe_names(vars(value), names, seen)
    else:
        yield repr([getattr(value, attribute, None) for attribute in ("__module__", "__name__", "_fields")])
        value = getattr(value, "_defn", value)  # of an intrinsic
        if isinstance(value, FunctionType):  # taught to numba by its module, as those of `lanes` are
            yield _module_digest(inspect.getmodule(value))


def _describe_function(function: Any, seen: set[Any]) -> Iterator[str]:
    names = _names(function.__code__)
    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe((function.__code__, function.__defaults__, enclosed), names, seen)
    yield from _describe_names(function.__globals__, names, seen)


def _describe_names(namespace: dict[str, Any], names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    for name in names:
        if name in namespace:
            yield name
            yield from _describe(namespace[name], names, seen)


def _names(code: CodeType) -> tuple[str, ...]:
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))
    return (*code.co_names, *nested)


@cache
def _module_digest(module: ModuleType) -> str:
    """Of its source, and of the numbers that it imports."""
    numbers = [(name, value) for name, value in vars(module).items() if name.isupper() and isinstance(value, int)]
    return hashlib.sha256(f"{inspect.getsource(module)}{numbers}".encode()).hexdigest()
