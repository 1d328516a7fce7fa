"""SIMD vectors for Numba, so that the kernel works on several users in one instruction.

The loops that Numba vectorises by itself check for overlapping arrays and finish one user at a time, which
costs more than the work in a short loop. LLVM maps these vectors to the instructions of any processor.

Vectors of float32 take +, -, *, <, <= and ==, and a number beside one stands for every lane. Comparing gives
a mask, and masks take &. Vectors of int32 serve for exact sums. Only compiled code can use any of them.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 16 if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 8

type Vector = Any

_FLOATS, _INTEGERS, _BITS = (
    ir.VectorType(kind, LANES) for kind in (ir.FloatType(), *map(ir.IntType, (32, 1)))
)
_FLAGS = ("contract", "nsz", "nnan", "ninf")


class _Lanes(types.Type):
    """Numba's type for a vector or a mask."""


_VECTOR, _INTEGER_VECTOR, _MASK = map(_Lanes, ("Vector", "IntegerVector", "Mask"))
_ROWS = {types.float32[::1]: _VECTOR, types.int32[::1]: _INTEGER_VECTOR}
_LLVM_TYPES = {_VECTOR: _FLOATS, _INTEGER_VECTOR: _INTEGERS, _MASK: _BITS}


@register_model(_Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _LLVM_TYPES[kind])


def _keep_loops_short(builder: ir.IRBuilder) -> None:
    """Stop LLVM from unrolling the loops of a function that uses vectors, as they are too short to gain."""
    builder.function.attributes.add("optsize")


def _lowering(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Return Numba's code generator for `emit(builder, *operands)`, which gets each number as a vector."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        _keep_loops_short(builder)

        def as_lanes(value: ir.Value, kind: types.Type) -> ir.Value:
            if isinstance(kind, _Lanes):
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        return emit(builder, *map(as_lanes, values, signature.args, strict=True))

    return lower


def _define(
    symbol: Callable[..., Any], operand: _Lanes, result: _Lanes, emit: Callable[..., ir.Value]
) -> None:
    type_callable(symbol)(lambda _: lambda a, b: result if operand in (a, b) else None)
    for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(symbol, *operands)(_lowering(emit))


_define(operator.add, _VECTOR, _VECTOR, partial(ir.IRBuilder.fadd, flags=_FLAGS))
_define(operator.sub, _VECTOR, _VECTOR, partial(ir.IRBuilder.fsub, flags=_FLAGS))
_define(operator.mul, _VECTOR, _VECTOR, partial(ir.IRBuilder.fmul, flags=_FLAGS))
_define(operator.lt, _VECTOR, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.le, _VECTOR, _MASK, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
_define(operator.eq, _VECTOR, _MASK, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_define(operator.and_, _MASK, _MASK, ir.IRBuilder.and_)


def _call(builder: ir.IRBuilder, name: str, *vectors: ir.Value, returns: ir.Type = _FLOATS) -> ir.Value:
    """Call one of LLVM's built-in functions, whose name ends in the type of its operands."""
    operand = vectors[0].type
    kind = ir.FunctionType(returns, [operand] * len(vectors))
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.{name}.v{LANES}{operand.element.intrinsic_name}"
    )
    return builder.call(function, vectors, fastmath=_FLAGS if returns == _FLOATS else ())


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""
    return _VECTOR(number), _lowering(lambda _, vector: vector)


@intrinsic
def truncate(_: Any, vector: Any) -> Any:
    """Return a vector of int32 with the whole part of each lane."""
    return _INTEGER_VECTOR(vector), _lowering(lambda builder, vector: builder.fptosi(vector, _INTEGERS))


@intrinsic
def add_where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return the integers `a`, with `b` added in the lanes where `mask` holds."""

    def emit(builder: ir.IRBuilder, mask: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.add(a, builder.select(mask, b, _INTEGERS(None)))

    return _INTEGER_VECTOR(_MASK, _INTEGER_VECTOR, _INTEGER_VECTOR), _lowering(emit)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` holds, and `b` in the others."""
    return _VECTOR(mask, a, b), _lowering(ir.IRBuilder.select)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller value in each lane."""
    return _VECTOR(a, b), _lowering(lambda builder, *vectors: _call(builder, "minnum", *vectors))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger value in each lane."""
    return _VECTOR(a, b), _lowering(lambda builder, *vectors: _call(builder, "maxnum", *vectors))


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane."""
    return _VECTOR(vector), _lowering(lambda builder, vector: _call(builder, "sqrt", vector))


@intrinsic
def rint(_: Any, vector: Any) -> Any:
    """Return the whole number nearest to each lane."""
    return _VECTOR(vector), _lowering(lambda builder, vector: _call(builder, "rint", vector))


@intrinsic
def power_of_two(_: Any, whole: Any) -> Any:
    """Return 2 ** whole for whole numbers from -126 to 127, by writing them into a float's exponent."""

    def emit(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
        biased = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _FLOATS)

    return _VECTOR(whole), _lowering(emit)


@intrinsic
def count_true(_: Any, mask: Any) -> Any:
    """Return the number of lanes in which `mask` holds."""

    def emit(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
        return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(LANES)), cgutils.intp_t))

    return types.intp(mask), _lowering(emit)


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    """Return the first lane."""
    return types.float32(vector), _lowering(lambda b, vector: b.extract_element(vector, cgutils.int32_t(0)))


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of a vector of integers."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        return _call(builder, "vector.reduce.add", vector, returns=cgutils.int32_t)

    return types.int32(_INTEGER_VECTOR), _lowering(emit)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    _keep_loops_short(builder)
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _LLVM_TYPES[_ROWS[signature.args[0]]].as_pointer())


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + LANES]` of a contiguous array. Bounds are not checked."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _ROWS[row](row, types.intp), lower


@intrinsic
def store(_: Any, row: Any, start: Any, vector: Any) -> Any:
    """Write `row[start : start + LANES]` of a contiguous array. Bounds are not checked."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.none(row, types.intp, _ROWS[row]), lower


def aligned_rows(rows: int, length: int) -> NDArray:
    """Return float32 zeros, in rows of at least `length` whose vectors never straddle two cache lines."""
    length += -length % LANES
    memory = np.zeros(rows * length + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + rows * length].reshape(rows, length)
