"""What Numba lacks: raw pointers, explicit vectors, prefetching and atomics.

Each function returns the type of its result and the LLVM code for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_ROW = ir.VectorType(I32, 64)
intrinsic: Callable[[Callable[..., Any]], Any] = numba_intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    """A vector of integers, which LLVM spreads over as many registers as it takes."""

    def __init__(self, count: int, bits: int) -> None:
        self.count, self.llvm = count, ir.VectorType(ir.IntType(bits), count)
        super().__init__(f"Lanes({count}, {bits})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def splat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    zeros = ir.Constant(ir.VectorType(I32, count), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, I32(0)), empty, zeros)


def _at(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def _pointer_to(element: Any) -> Any:
    def cast(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), code

    return intrinsic(cast)


int8s, uint8s = map(_pointer_to, (types.int8, types.uint8))
int16s, uint16s = map(_pointer_to, (types.int16, types.uint16))
int32s, int64s = map(_pointer_to, (types.int32, types.int64))


float64s = _pointer_to(types.float64)
float32s = _pointer_to(types.float32)


def record_at(dtype: Any) -> Any:
    """A function from an address, and a place in the array there, to a record of this type."""

    def find(_: Any, address: Any, place: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            own = builder.add(args[0], builder.mul(args[1], I64(dtype.itemsize)))
            return builder.inttoptr(own, context.get_value_type(signature.return_type))

        return from_dtype(dtype)(types.int64, types.int64), code

    return intrinsic(find)


def _loader(count: int, bits: int) -> Any:
    def load(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_at(builder, args[0], signature.return_type.llvm), align=1)

        return Lanes(count, bits)(types.int64), code

    return intrinsic(load)


load_8_weights, load_16_weights, load_64_weights = (_loader(count, 16) for count in (8, 16, 64))


@intrinsic
def plus(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: builder.add(*args)


@intrinsic
def accumulate(_: Any, address: Any, weights: Any, gain: Any) -> Any:
    """Adds 16-bit weights, times a gain, to the 32-bit accumulators at an address."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(I32, weights.count)
        sums = _at(builder, args[0], wide)
        gains = splat(builder, builder.trunc(args[2], I32), weights.count)
        added = builder.mul(builder.sext(args[1], wide), gains)
        builder.store(builder.add(builder.load(sums, align=4), added), sums, align=4)

    return types.void(types.int64, weights, types.int64), code


def _sum_of_rows(builder: Any, args: Any) -> tuple[Any, Any]:
    """64 of the first row, and the same plus the second."""
    first, second = (builder.load(_at(builder, row, _ROW), align=4) for row in args[:2])
    return first, builder.add(first, second)


@intrinsic
def largest_sum(_: Any, state: Any, port: Any) -> Any:
    """The largest magnitude among 64 states, each with its port added."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _sum_of_rows(builder, args)[1]
        sizes = builder.select(builder.icmp_signed("<", sums, _ROW(0)), builder.neg(sums), sums)
        kind, name = ir.FunctionType(I32, [_ROW]), "llvm.vector.reduce.smax.v64i32"
        largest = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.sext(builder.call(largest, [sizes]), I64)

    return types.int64(types.int64, types.int64), code


@intrinsic
def add_saturating(_: Any, state: Any, port: Any, weights: Any, gain: Any) -> Any:
    """Adds 64 weights to their ports, as far as state plus port has 16 bits. Counts those cut."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        states, sums = _sum_of_rows(builder, args)
        row = builder.load(_at(builder, args[2], ir.VectorType(I16, 64)), align=1)
        added = builder.mul(
            builder.sext(row, _ROW), splat(builder, builder.trunc(args[3], I32), 64)
        )
        held = exact = builder.add(sums, added)
        for beyond, end in (("<", _ROW(-(2**15))), (">", _ROW(2**15 - 1))):
            held = builder.select(builder.icmp_signed(beyond, held, end), end, held)
        builder.store(builder.sub(held, states), _at(builder, args[1], _ROW), align=4)
        return builder.ctpop(builder.bitcast(builder.icmp_signed("!=", held, exact), I64))

    return types.int64(*[types.int64] * 4), code


@intrinsic
def no_load(_: Any) -> Any:
    """Sixteen lanes: a bundle's synaptic events, then its messages."""
    return Lanes(16, 32)(), lambda context, builder, signature, args: signature.return_type.llvm(0)


@intrinsic
def with_spike(_: Any, load: Any, address: Any) -> Any:
    """Adds a spike's eight amounts, each twice its events plus its message."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(I32, 8)
        amounts = builder.zext(
            builder.load(_at(builder, args[1], ir.VectorType(I16, 8)), align=2), half
        )
        parts = builder.lshr(amounts, half(1)), builder.and_(amounts, half(1))
        return builder.add(args[0], builder.shuffle_vector(*parts, load.llvm(list(range(16)))))

    return load(load, types.int64), code


@intrinsic
def add_load(_: Any, address: Any, load: Any, times: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(I64, 16)
        totals, times = _at(builder, args[0], wide), builder.and_(args[2], I64(2**32 - 1))
        added = builder.mul(builder.zext(args[1], wide), splat(builder, times, 16))
        builder.store(builder.add(builder.load(totals, align=8), added), totals, align=8)

    return types.void(types.int64, load, types.int64), code


@intrinsic
def nonzero_bytes(_: Any, address: Any) -> Any:
    """A bit for each of 64 bytes."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = builder.load(_at(builder, args[0], ir.VectorType(I8, 64)), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", row, ir.Constant(row.type, None)), I64)

    return types.int64(types.int64), code


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), code


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(
        args[0]
    )


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [_at(builder, args[0], I8), I32(0), I32(3), I32(1)])

    return types.void(types.int64), code


@intrinsic
def load_acquire(_: Any, address: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_at(builder, args[0], I64), "acquire", 8)

    return types.int64(types.int64), code


@intrinsic
def store_release(_: Any, address: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[1], _at(builder, args[0], I64), "release", 8)

    return types.void(types.int64, types.int64), code


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Calls the machine code at an address, with a tuple of integers as 64-bit arguments."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[1], len(arguments)), arguments, strict=True)
        values = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        return builder.call(
            _at(builder, args[0], ir.FunctionType(I64, [I64] * len(values))), values
        )

    return types.int64(types.int64, arguments), code
