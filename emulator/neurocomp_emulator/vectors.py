"""The engine's operations on explicit vectors: of weights, and of what spikes cost."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from neurocomp.base.intrinsics import I16, I32, I64, Lanes, intrinsic, llvm_call, pointer, splat

_ROW = ir.VectorType(I32, 64)


def _loader(count: int, bits: int) -> Any:
    def load(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(pointer(builder, args[0], signature.return_type.llvm), align=1)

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
        sums = pointer(builder, args[0], wide)
        gains = splat(builder, builder.trunc(args[2], I32), weights.count)
        added = builder.mul(builder.sext(args[1], wide), gains)
        builder.store(builder.add(builder.load(sums, align=4), added), sums, align=4)

    return types.void(types.int64, weights, types.int64), code


def _sum_of_rows(builder: Any, args: Any) -> tuple[Any, Any]:
    """64 of the first row, and the same plus the second."""
    first, second = (builder.load(pointer(builder, row, _ROW), align=4) for row in args[:2])
    return first, builder.add(first, second)


@intrinsic
def largest_sum(_: Any, state: Any, port: Any) -> Any:
    """The largest magnitude among 64 states, each with its port added."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _sum_of_rows(builder, args)[1]
        sizes = builder.select(builder.icmp_signed("<", sums, _ROW(0)), builder.neg(sums), sums)
        return builder.sext(llvm_call(builder, "vector.reduce.smax.v64i32", I32, sizes), I64)

    return types.int64(types.int64, types.int64), code


@intrinsic
def add_saturating(_: Any, state: Any, port: Any, weights: Any, gain: Any) -> Any:
    """Adds 64 weights to their ports, as far as state plus port has 16 bits. Counts those cut."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        states, sums = _sum_of_rows(builder, args)
        row = builder.load(pointer(builder, args[2], ir.VectorType(I16, 64)), align=1)
        added = builder.mul(
            builder.sext(row, _ROW), splat(builder, builder.trunc(args[3], I32), 64)
        )
        held = exact = builder.add(sums, added)
        for beyond, end in (("<", _ROW(-(2**15))), (">", _ROW(2**15 - 1))):
            held = builder.select(builder.icmp_signed(beyond, held, end), end, held)
        builder.store(builder.sub(held, states), pointer(builder, args[1], _ROW), align=4)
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
            builder.load(pointer(builder, args[1], ir.VectorType(I16, 8)), align=2), half
        )
        parts = builder.lshr(amounts, half(1)), builder.and_(amounts, half(1))
        return builder.add(args[0], builder.shuffle_vector(*parts, load.llvm(list(range(16)))))

    return load(load, types.int64), code


@intrinsic
def add_load(_: Any, address: Any, load: Any, times: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(I64, 16)
        totals, times = pointer(builder, args[0], wide), builder.and_(args[2], I64(2**32 - 1))
        added = builder.mul(builder.zext(args[1], wide), splat(builder, times, 16))
        builder.store(builder.add(builder.load(totals, align=8), added), totals, align=8)

    return types.void(types.int64, load, types.int64), code
