"""Explicit SIMD for kernels: the maths of one frequency bin, run on `WIDTH` neighbouring bins at once.

The matrices here are too small for a compiler to vectorise, but every bin does the same work. Inside a
kernel, ``lanes(array)`` hides the last axis of a tiled array (see `rtbss.kernels.tiles`). Indexing the view
gives values that add and multiply like floats. Indices are not checked, and may not be negative.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model, type_callable

from rtbss.kernels.tiles import WIDTH

View = Any  # for annotations: what `lanes` and `scratch` return, and the values in it

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FAST = ("contract", "nnan", "ninf", "nsz")
_MANTISSA_SCALE, _ONE_AS_INTEGER = float(1 << 23), 127 << 23


class _Value(types.Type):
    """`WIDTH` floats in registers."""


class _View(types.Type):
    """A C-contiguous array of such values. It does not own its memory."""

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim
        super().__init__(f"lanes[{ndim}d]")


_VALUE = _Value("lanes")
register_model(_Value)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_View)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("data", types.voidptr), ("shape", types.UniTuple(types.intp, kind.ndim))]
    )
)
make_attribute_wrapper(_View, "shape", "shape")


def _constant(value: float, kind: ir.VectorType = _FLOATS) -> ir.Constant:
    return ir.Constant(kind, [value] * WIDTH)


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _VALUE:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_constant(0.0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _constant(0, _INTEGERS))


def _operation(function: Any, arity: int, emit: Callable[..., Any], result: Any = _VALUE) -> None:
    """Teach kernels `function` on any mix of lane values and numbers."""

    def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        kinds = (a, b, c, d)[:arity]
        ours = _VALUE in kinds or function is spread
        return result if ours and all(isinstance(kind, _Value | types.Number) for kind in kinds) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_vector(context, builder, *pair) for pair in zip(signature.args, values, strict=False)))

    typers: dict[int, Any] = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b), 4: typer}
    type_callable(function)(lambda context: typers[arity])
    if function.__module__ == __name__:
        lower_builtin(function, *[types.Any] * arity)(lower)
    else:
        for kinds in {(_Value, _Value)[:arity], (_Value, types.Number)[:arity], (types.Number, _Value)[-arity:]}:
            lower_builtin(function, *kinds)(lower)


def _builtin(name: str, summary: str) -> Any:
    def only_in_kernels(*arguments: Any) -> Any:
        raise TypeError(f"{name}() runs only inside a kernel")

    only_in_kernels.__name__ = only_in_kernels.__qualname__ = name
    only_in_kernels.__doc__ = summary
    return only_in_kernels


lanes = _builtin("lanes", "A view of a tiled float32 array, which the caller of the kernel keeps alive.")
scratch = _builtin("scratch", "An unset view of the given shape, on the stack. Call it outside loops.")
spread = _builtin("spread", "A number in every lane.")
total = _builtin("total", "The sum over the lanes.")
lane = _builtin("lane", "``lane(value, index)`` is one of its numbers.")
sqrt = _builtin("sqrt", "The square root.")
log2 = _builtin("log2", "The base-2 logarithm of a positive value, within 1e-5.")
exp2 = _builtin("exp2", "Two to the power, within 1e-6, and at least 2**-100.")
maximum = _builtin("maximum", "The larger of two.")
minimum = _builtin("minimum", "The smaller of two.")
if_greater = _builtin("if_greater", "``if_greater(a, b, x, y)`` is x where a > b, and y elsewhere.")
shifted = _builtin("shifted", "``shifted(row, band, bins)`` reads a 1-d view `bins` bins above ``row[band]``.")


def _choose(builder: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), x, y)


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=("reassoc", *_FAST))


def _polynomial(builder: Any, x: Any, coefficients: tuple[float, ...]) -> Any:
    value = _constant(coefficients[0])
    for coefficient in coefficients[1:]:
        value = builder.fadd(builder.fmul(value, x, flags=_FAST), _constant(coefficient), flags=_FAST)
    return value


def _log2(builder: Any, x: Any) -> Any:
    bits = builder.sub(builder.bitcast(x, _INTEGERS), _constant(_ONE_AS_INTEGER, _INTEGERS))
    exponent = builder.sitofp(builder.ashr(bits, _constant(23, _INTEGERS)), _FLOATS)
    mantissa = builder.sitofp(builder.and_(bits, _constant((1 << 23) - 1, _INTEGERS)), _FLOATS)
    fraction = builder.fmul(mantissa, _constant(1 / _MANTISSA_SCALE))
    return builder.fadd(exponent, _polynomial(builder, fraction, _LOG2_OF_ONE_PLUS))


def _exp2(builder: Any, x: Any) -> Any:
    x = _choose(builder, x, _constant(-100.0), x, _constant(-100.0))
    whole = _llvm(builder, "floor", _FLOATS, x)
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _constant(23, _INTEGERS))
    power = builder.bitcast(builder.add(exponent, _constant(_ONE_AS_INTEGER, _INTEGERS)), _FLOATS)
    return builder.fmul(power, _polynomial(builder, builder.fsub(x, whole), _EXP2))


# Chebyshev fits on [0, 1], highest power first.
_LOG2_OF_ONE_PLUS = (-0.0245685347, 0.117613084, -0.272697565, 0.454508492, -0.71731278, 1.44245353, 2.44343872e-06)
_EXP2 = (0.00189375406, 0.00894959042, 0.0558603371, 0.240141818, 0.69315449, 0.999999898)

for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _operation(_function, 2, lambda builder, a, b, op=_instruction: getattr(builder, op)(a, b, flags=_FAST))
_operation(operator.neg, 1, lambda builder, a: builder.fneg(a))
_operation(spread, 1, lambda builder, a: a)
_operation(sqrt, 1, lambda builder, a: _llvm(builder, "sqrt", _FLOATS, a))
_operation(log2, 1, _log2)
_operation(exp2, 1, _exp2)
_operation(maximum, 2, lambda builder, a, b: _choose(builder, a, b, a, b))
_operation(minimum, 2, lambda builder, a, b: _choose(builder, b, a, a, b))
_operation(if_greater, 4, _choose)
_operation(
    total,
    1,
    lambda builder, a: _llvm(builder, "vector.reduce.fadd", a.type.element, a.type.element(0), a),
    types.float32,
)


def _make_view(context: Any, builder: Any, kind: _View, data: Any, shape: list[Any]) -> Any:
    view = cgutils.create_struct_proxy(kind)(context, builder)
    view.data = builder.bitcast(data, cgutils.voidptr_t)
    view.shape = cgutils.pack_array(builder, shape)
    return view._getvalue()


def _integers(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    several = isinstance(kind, types.BaseTuple)
    pairs = zip(cgutils.unpack_tuple(builder, value), kind, strict=True) if several else [(value, kind)]
    return [context.cast(builder, item, item_kind, types.intp) for item, item_kind in pairs]


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """The address that ``view[index]`` starts at, and the shape that is left."""
    view = cgutils.create_struct_proxy(signature.args[0])(context, builder, values[0])
    shape = cgutils.unpack_tuple(builder, view.shape)
    index = _integers(context, builder, signature.args[1], values[1])
    offset = index[0]
    for axis in range(1, len(shape)):
        offset = builder.mul(offset, shape[axis], flags=["nsw"])
        offset = builder.add(offset, index[axis], flags=["nsw"]) if axis < len(index) else offset
    return builder.gep(builder.bitcast(view.data, _FLOATS.as_pointer()), [offset]), shape[len(index) :]


def _count(kind: Any) -> int:
    return len(kind) if isinstance(kind, types.BaseTuple) else 1


def _item_type(view: Any, index: Any) -> Any:
    if not isinstance(view, _View):
        return None
    return _View(view.ndim - _count(index)) if view.ndim > _count(index) else _VALUE


def _lanes_type(array: Any) -> Any:
    return _View(array.ndim - 1) if array.dtype == types.float32 and array.layout == "C" else None


type_callable(lanes)(lambda context: _lanes_type)
type_callable(scratch)(lambda context: lambda shape: _View(_count(shape)))
type_callable(lane)(lambda context: lambda value, index: types.float32)
lower_builtin(lane, _Value, types.Integer)(lambda context, builder, _, values: builder.extract_element(*values))
type_callable(shifted)(lambda context: lambda view, index, bins: _VALUE)
type_callable(operator.getitem)(lambda context: _item_type)
type_callable(operator.setitem)(
    lambda context: lambda view, index, value: types.none if _item_type(view, index) == _VALUE else None
)


@lower_builtin(lanes, types.Array)
def _lower_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    shape = cgutils.unpack_tuple(builder, array.shape)[:-1]
    return _make_view(context, builder, signature.return_type, array.data, shape)


@lower_builtin(scratch, types.Any)
def _lower_scratch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = _integers(context, builder, signature.args[0], values[0])
    size = shape[0]
    for length in shape[1:]:
        size = builder.mul(size, length)
    return _make_view(context, builder, signature.return_type, builder.alloca(_FLOATS, size), shape)


@lower_builtin(operator.getitem, _View, types.Any)
def _lower_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, shape = _locate(context, builder, signature, values)
    if shape:
        return _make_view(context, builder, signature.return_type, address, shape)
    return builder.load(address, align=4)


@lower_builtin(shifted, _View, types.Any, types.Integer)
def _lower_shifted(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.bitcast(_locate(context, builder, signature, values)[0], ir.FloatType().as_pointer())
    address = builder.gep(address, _integers(context, builder, signature.args[2], values[2]))
    return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)


@lower_builtin(operator.setitem, _View, types.Any, types.Any)
def _lower_write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _vector(context, builder, signature.args[2], values[2])
    builder.store(value, _locate(context, builder, signature, values)[0], align=4)
    return context.get_dummy_value()
