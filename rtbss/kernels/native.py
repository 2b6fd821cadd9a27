"""What a kernel needs to run on a thread that Python does not own: its state behind one address, calls to C, and a
hand-over between threads that takes no lock."""

import ctypes
import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from rtbss.kernels.jit import audio_kernel, audio_step

Value = TypeVar("Value")

_WORD = ir.IntType(64)
intrinsic: Any = numba.extending.intrinsic  # its functions are called without their first argument


class _PinnedType(types.Type):
    def __init__(self, value: types.Type) -> None:
        self.types = (value,)
        super().__init__(f"pinned({value})")


register_model(_PinnedType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD))


class Pinned(Generic[Value]):
    """A `value` that kernels reach through its `address`, for as long as this object lives.

    It is made of C-contiguous arrays, ints, floats, other `Pinned` and tuples of those. Only what is in the arrays
    can change.
    """

    def __init__(self, value: Value) -> None:
        self.value, self._numba_type_ = value, _PinnedType(numba.typeof(value))
        self._words = np.array(list(_words_of(value)), np.int64)
        self.address = self._words.ctypes.data


def _words_of(value: Any) -> Iterator[int]:
    if isinstance(value, np.ndarray) and value.flags.c_contiguous:
        yield from (value.ctypes.data, *value.shape)
    elif isinstance(value, tuple):
        for item in value:
            yield from _words_of(item)
    elif isinstance(value, Pinned):
        yield value.address
    elif isinstance(value, float):
        yield from struct.unpack("q", struct.pack("d", value))
    elif isinstance(value, int | np.int64):
        yield int(value)
    else:
        raise TypeError(f"{value!r} cannot be pinned")


def _value_of(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.Array):
        return _array(context, builder, kind, next(words), [next(words) for _ in range(kind.ndim)])
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_value_of(context, builder, item, words) for item in cast(Any, kind)])
    if kind == types.float64:
        return builder.bitcast(next(words), ir.DoubleType())
    return next(words) if isinstance(kind, _PinnedType) else context.cast(builder, next(words), types.int64, kind)


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    strides = [_WORD(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, item.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@unbox(_PinnedType)
def _unbox(_: Any, pinned: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(pinned, "address")
    word = c.pyapi.long_as_longlong(address)
    c.pyapi.decref(address)
    return NativeValue(word)


@intrinsic
def contents(_: Any, pinned: Any) -> Any:
    """The value of a `Pinned`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.inttoptr(values[0], _WORD.as_pointer())
        words = (builder.load(builder.gep(first, [_WORD(index)])) for index in range(1 << 16))
        return _value_of(context, builder, signature.return_type, words)

    return pinned.types[0](pinned), lower


@intrinsic
def pinned_at(_: Any, address: Any, like: Any) -> Any:
    """The `Pinned` at `address`, whose value is of the same types as that of `like`."""
    return like(types.int64, like), lambda context, builder, signature, values: values[0]


@intrinsic
def floats_at(_: Any, address: Any, count: Any) -> Any:
    """C's ``float[count]``, as an array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _array(context, builder, signature.return_type, values[0], [values[1]])

    return types.float32[::1](types.int64, types.int64), lower


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A C-contiguous array along one axis, where a loop is vectorised. numba's own `reshape` needs its runtime."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        return _array(context, builder, signature.return_type, builder.ptrtoint(whole.data, _WORD), [whole.nitems])

    return (array.copy(ndim=1)(array), lower) if array.layout == "C" else None


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address. Its `arguments`, a tuple, and its result are integers or addresses."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True)
        words = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        kind = ir.FunctionType(_WORD, [_WORD] * len(words))
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)

    return types.int64(types.int64, arguments), lower


def address_of(kernel: Any, *examples: Any) -> int:
    """Where C can call an `audio_kernel` with arguments like these. It is compiled now, and stays for good."""
    kinds = tuple(map(numba.typeof, examples))
    kernel.compile(kinds)
    compiled = kernel.overloads[kinds]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


def hold(owner: object) -> Callable[[], None]:
    """Keep `owner` until the result is called, once. Unlike a reference, that outlasts the interpreter's own end."""
    ctypes.pythonapi.Py_IncRef(held := ctypes.py_object(owner))
    return lambda: ctypes.pythonapi.Py_DecRef(held)


def shared_number(value: int = 0) -> np.ndarray:
    """An integer that one thread may `publish` while others `observe` it."""
    return np.full(1, value, np.int64)


@intrinsic
def _acquire(_: Any, number: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(context.make_array(number)(context, builder, values[0]).data, "acquire", 8)

    return types.int64(number), lower


@intrinsic
def _release(_: Any, number: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(values[1], context.make_array(number)(context, builder, values[0]).data, "release", 8)
        return context.get_dummy_value()

    return types.none(number, types.int64), lower


@audio_kernel
def observe(number: np.ndarray) -> int:
    """A `shared_number`. All that was written before it was published can be read after this."""
    return _acquire(number)


@audio_kernel
def publish(number: np.ndarray, value: int) -> None:
    """Set a `shared_number`."""
    _release(number, value)


class Slot(NamedTuple):
    """A kernel's end of a `Mailbox`: the addresses of the newest value and of the one in use."""

    newest: np.ndarray
    taken: np.ndarray
    first: Pinned


class Mailbox(Generic[Value]):
    """Values from Python for a kernel on another thread, which never waits. One thread at a time may `post`.

    A value is kept alive until the kernel has taken a later one.
    """

    def __init__(self, first: Value) -> None:
        self._kept: deque[tuple[Pinned, object]] = deque([(pinned := Pinned(first), None)])
        self.slot = Slot(shared_number(pinned.address), shared_number(pinned.address), pinned)
        self.post(first)  # so that nothing is left to compile

    def post(self, value: Value, owner: object = None) -> None:
        """`value` must be of the same types as the first. The `owner` of any addresses in it is kept as long."""
        pinned = Pinned(value)
        if pinned._numba_type_ != self.slot.first._numba_type_:
            raise TypeError(f"a kernel would misread {pinned._numba_type_} as {self.slot.first._numba_type_}")
        self._kept.append((pinned, owner))
        publish(self.slot.newest, pinned.address)
        taken = observe(self.slot.taken)
        while self._kept[0][0].address != taken:
            self._kept.popleft()


@audio_step
def take(slot: Slot) -> tuple[Any, bool]:
    """The newest value, and whether it is new. What an earlier call returned may no longer be used."""
    newest, last = observe(slot.newest), slot.taken[0]
    publish(slot.taken, newest)
    return contents(pinned_at(newest, slot.first)), newest != last
