"""SIMD vectors for Numba, so that a kernel works on several numbers in one instruction.

The loops that Numba vectorises by itself check for overlapping arrays and finish one number at a time, which
costs more than the work in a short loop. LLVM maps these vectors to the instructions of any processor.

Vectors of float32 take +, -, *, <, <= and ==, and a number beside one stands for every lane. Comparing gives
a mask, and masks take &. Vectors of int32 serve for exact sums. Only compiled code can use any of them.

NumPy has no bfloat16, so an array of uint16 stands for one, and an int32 for a pair of neighbours in one.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from spiralign.core.jit import jit

_FEATURES = config.CPU_FEATURES or codegen.get_host_cpu_features()
LANES = 16 if "+avx512f" in _FEATURES else 8
LOG2_E = 1.4426950408889634

type Vector = Any

_FLOAT = ir.FloatType()
_FLOATS, _INTEGERS, _HALVES, _BITS = (
    ir.VectorType(kind, LANES) for kind in (_FLOAT, *map(ir.IntType, (32, 16, 1)))
)
_FLAGS = ("contract", "nsz", "nnan", "ninf")


class _Lanes(types.Type):
    """Numba's type for a vector or a mask."""


_VECTOR, _INTEGER_VECTOR, _MASK = map(_Lanes, ("Vector", "IntegerVector", "Mask"))
_VECTOR_OF = {types.float32: _VECTOR, types.uint16: _VECTOR, types.int32: _INTEGER_VECTOR}
_LLVM_TYPES = {_VECTOR: _FLOATS, _INTEGER_VECTOR: _INTEGERS, _MASK: _BITS}


@register_model(_Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _LLVM_TYPES[kind])


def _keep_loops_short(builder: ir.IRBuilder) -> None:
    """Stop LLVM from unrolling the loops of a function that uses vectors, as they are too short to gain."""
    builder.function.attributes.add("optsize")


def _in_every_lane(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lowering(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Return Numba's code generator for `emit(builder, *operands)`, which gets each number as a vector."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        _keep_loops_short(builder)

        def as_lanes(value: ir.Value, kind: types.Type) -> ir.Value:
            if isinstance(kind, _Lanes):
                return value
            return _in_every_lane(builder, context.cast(builder, value, kind, types.float32))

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


def _call_by_name(
    builder: ir.IRBuilder,
    name: str,
    returns: ir.Type,
    operands: Sequence[ir.Value],
    flags: Sequence[str] = (),
) -> ir.Value:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands, fastmath=flags)


def _call(builder: ir.IRBuilder, name: str, *operands: ir.Value, returns: ir.Type = _FLOATS) -> ir.Value:
    """Call one of LLVM's portable functions, whose name ends in the type of its last operand."""
    element = operands[-1].type.element
    flags = (*_FLAGS, "reassoc") if element == _FLOAT else ()  # or a sum would add one lane at a time
    return _call_by_name(builder, f"llvm.{name}.v{LANES}{element.intrinsic_name}", returns, operands, flags)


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


@jit
def exp2(power: Vector) -> Vector:
    """Return 2 ** power for |power| < 126, to float32 rounding."""
    whole = rint(power)
    t = power - whole
    square = t * t
    high = 9.6181291e-3 + t * 1.3333558e-3 + square * 1.5403530e-4  # ln(2) ** k / k!
    series = 1 + t * 0.69314718 + square * (0.24022651 + t * 5.5504109e-2 + square * high)
    return series * power_of_two(whole)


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
    """Return the sum of the lanes."""

    def emit(builder: ir.IRBuilder, lanes: ir.Value) -> ir.Value:
        if vector == _INTEGER_VECTOR:
            return _call(builder, "vector.reduce.add", lanes, returns=cgutils.int32_t)
        return _call(builder, "vector.reduce.fadd", _FLOAT(0), lanes, returns=_FLOAT)

    return (types.int32 if vector == _INTEGER_VECTOR else types.float32)(vector), _lowering(emit)


@intrinsic
def largest_lane(_: Any, vector: Any) -> Any:
    """Return the largest lane."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        return _call(builder, "vector.reduce.fmax", vector, returns=_FLOAT)

    return types.float32(vector), _lowering(emit)


def _widened(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """Return the bfloat16 numbers in the low halves of these integers, as float32."""
    return builder.bitcast(builder.shl(bits, _INTEGERS(16)), _FLOATS)


def _rounded(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Return the bits of the nearest bfloat16 numbers. A tie goes to the even one."""
    bits = builder.bitcast(vector, _INTEGERS)
    is_odd = builder.and_(builder.lshr(bits, _INTEGERS(16)), _INTEGERS(1))
    raised = builder.add(bits, builder.add(is_odd, _INTEGERS(0x7FFF)))
    return builder.trunc(builder.lshr(raised, _INTEGERS(16)), _HALVES)


@intrinsic
def pair_up(_: Any, first: Any, second: Any) -> Any:
    """Return a pair in each lane, from two vectors of numbers that bfloat16 holds exactly."""

    def emit(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        low, high = (builder.bitcast(vector, _INTEGERS) for vector in vectors)
        return builder.or_(builder.lshr(low, _INTEGERS(16)), high)

    return _INTEGER_VECTOR(first, second), _lowering(emit)


@intrinsic
def add_dot_products(_: Any, sums: Any, pair: Any, pairs: Any) -> Any:
    """Return `sums` plus the dot product of one `pair` of bfloat16 numbers with the pair in each lane."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        total, *factors = values[0], _in_every_lane(builder, values[1]), values[2]
        if "+avx512bf16" in _FEATURES:
            return _call_by_name(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, [total, *factors])
        for shift in (16, 0):
            halves = (_widened(builder, builder.lshr(bits, _INTEGERS(shift))) for bits in factors)
            total = _call(builder, "fmuladd", *halves, total)
        return total

    return _VECTOR(_VECTOR, types.int32, _INTEGER_VECTOR), lower


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    _keep_loops_short(builder)
    row = signature.args[0]
    data = context.make_array(row)(context, builder, values[0]).data
    lanes = ir.VectorType(context.get_value_type(row.dtype), LANES)
    return builder.bitcast(builder.gep(data, [values[1]]), lanes.as_pointer())


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + LANES]`. Nothing checks the bounds, or that the row is contiguous."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes = builder.load(_address(context, builder, signature, values), align=row.dtype.bitwidth // 8)
        return _widened(builder, builder.zext(lanes, _INTEGERS)) if row.dtype == types.uint16 else lanes

    return _VECTOR_OF[row.dtype](row, types.intp), lower


@intrinsic
def store(_: Any, row: Any, start: Any, vector: Any) -> Any:
    """Write `row[start : start + LANES]`. Nothing checks the bounds, or that the row is contiguous."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        lanes = _rounded(builder, values[2]) if row.dtype == types.uint16 else values[2]
        builder.store(lanes, _address(context, builder, signature, values), align=row.dtype.bitwidth // 8)

    return types.none(row, types.intp, _VECTOR_OF[row.dtype]), lower


def aligned_rows(rows: int, length: int) -> NDArray:
    """Return float32 zeros, in rows of at least `length` whose vectors never straddle two cache lines."""
    length += -length % LANES
    memory = np.zeros(rows * length + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + rows * length].reshape(rows, length)
