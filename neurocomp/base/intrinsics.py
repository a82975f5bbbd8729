"""What Numba lacks: raw pointers, explicit vectors, prefetching and atomics.

Each function returns the type of its result and the LLVM code for it.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

from neurocomp.base.arrays import Array
from neurocomp.base.jit import helper

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_HUGE_PAGES_FROM = 2**22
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


def pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def llvm_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Calls one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments)


def _name_of(kind: Any) -> str:
    """A vector's type, as the names of LLVM's functions spell it."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def load_masked(builder: Any, place: Any, kind: Any, present: Any) -> Any:
    """Lanes that are not `present` are not read, and come as 0."""
    name = f"masked.load.{_name_of(kind)}.p0"
    return llvm_call(builder, name, kind, place, I32(4), present, kind(None))


def store_masked(builder: Any, value: Any, place: Any, present: Any) -> None:
    """AMD's processors without AVX-512 are very slow at this, so whole vectors go the plain way."""
    name, bits = f"masked.store.{_name_of(value.type)}.p0", ir.IntType(value.type.count)
    whole = builder.icmp_signed("==", builder.bitcast(present, bits), bits(-1))
    with builder.if_else(whole) as (all_lanes, some_lanes):
        with all_lanes:
            builder.store(value, place, align=4)
        with some_lanes:
            llvm_call(builder, name, ir.VoidType(), value, place, I32(4), present)


def store_chosen(context: Any, builder: Any, lanes: Any, chosen: Any, address: Any) -> None:
    """Stores those of sixteen 32-bit lanes side by side. It may overwrite all sixteen places."""
    # LLVM's general form compresses straight into memory, which some processors do very slowly.
    features = context.codegen().magic_tuple()[2]
    if "+avx512f" in features:
        packed = llvm_call(
            builder, "x86.avx512.mask.compress.v16i32", lanes.type, lanes, lanes, chosen
        )
        builder.store(packed, pointer(builder, address, lanes.type), align=4)
        return
    if "+avx2" in features:
        _store_chosen_by_table(context, builder, lanes, chosen, address)
        return
    for lane in map(I32, range(16)):
        builder.store(builder.extract_element(lanes, lane), pointer(builder, address, I32))
        address = builder.add(
            address, builder.select(builder.extract_element(chosen, lane), I64(4), I64(0))
        )


def _store_chosen_by_table(context: Any, b: Any, lanes: Any, chosen: Any, address: Any) -> None:
    """Eight lanes at a time. For each choice of them, a table has the order with those first."""
    orders = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable")
    table = context.insert_const_bytes(b.module, orders.astype(np.uint8).tobytes(), "lane_orders")
    eight, table = ir.VectorType(I32, 8), b.bitcast(table, ir.VectorType(I8, 8).as_pointer())
    for first in (0, 8):
        half = eight(list(range(first, first + 8)))
        choice = b.zext(b.bitcast(b.shuffle_vector(chosen, chosen, half), I8), I64)
        order = b.zext(b.load(b.gep(table, [choice]), align=1), eight)
        packed = llvm_call(b, "x86.avx2.permd", eight, b.shuffle_vector(lanes, lanes, half), order)
        b.store(packed, pointer(b, address, eight), align=4)
        address = b.add(address, b.shl(b.ctpop(choice), I64(2)))


def _pointer_to(element: Any) -> Any:
    def cast(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), code

    return intrinsic(cast)


int8s, uint8s = map(_pointer_to, (types.int8, types.uint8))
int16s, uint16s = map(_pointer_to, (types.int16, types.uint16))
int32s, int64s = map(_pointer_to, (types.int32, types.int64))


float32s, float64s = map(_pointer_to, (types.float32, types.float64))


def record(*fields: str) -> np.dtype[Any]:
    """A type that Python and kernels share, of 64-bit integers. Arrays appear as addresses."""
    return np.dtype([(name, np.int64) for group in fields for name in group.split()])


def address(array: Array) -> int:
    """The caller must keep the array alive for as long as a kernel may use it."""
    return int(array.ctypes.data)


def aligned(count: int, dtype: Any, make: Callable[[int, Any], Array] = np.zeros) -> Array:
    """Values that start on a cache line, and share none with anything else."""
    size = np.dtype(dtype).itemsize
    spare = make(count + 192 // size, dtype)
    start = -address(spare) % 64 // size
    return spare[start : start + count]


def barely_used(count: int, dtype: Any) -> Array:
    """As `aligned`, for room of which only a little is written, here and there.

    NumPy asks for huge pages, so the system would clear all of it, and keep it in memory.
    """
    if (size := count * np.dtype(dtype).itemsize) < _HUGE_PAGES_FROM:
        return aligned(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def record_at(dtype: Any) -> Any:
    """A function from an address, and a place in the array there, to a record of this type."""

    def find(_: Any, address: Any, place: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            own = builder.add(args[0], builder.mul(args[1], I64(dtype.itemsize)))
            return builder.inttoptr(own, context.get_value_type(signature.return_type))

        return from_dtype(dtype)(types.int64, types.int64), code

    return intrinsic(find)


def _nonzero_among(count: int, element: Any, size: int) -> Any:
    """A function that gives a bit for each of so many values at an address."""

    def nonzero(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            row = builder.load(pointer(builder, args[0], ir.VectorType(element, count)), align=size)
            compare = builder.icmp_unsigned if element in (I8, I64) else builder.fcmp_unordered
            return builder.zext(
                builder.bitcast(compare("!=", row, row.type(None)), ir.IntType(count)), I64
            )

        return types.int64(types.int64), code

    return intrinsic(nonzero)


nonzero_words = _nonzero_among(8, I64, 8)
nonzero_bytes = _nonzero_among(64, I8, 1)
nonzero_float32s = _nonzero_among(64, ir.FloatType(), 4)
nonzero_float64s = _nonzero_among(64, ir.DoubleType(), 8)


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


@helper
def list_bits(word: int, first: int, ids: Any, count: int) -> int:
    """Appends the positions of set bits. Writing four at a time avoids most wrong branches."""
    total = count + count_bits(word)
    while count < total:
        for lane in range(4):
            ids[count + lane] = first + lowest_bit(word)
            word &= word - 1
        count += 4
    return int(total)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = pointer(builder, args[0], I8)
        llvm_call(builder, "prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))

    return types.void(types.int64), code


@intrinsic
def load_acquire(_: Any, address: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(pointer(builder, args[0], I64), "acquire", 8)

    return types.int64(types.int64), code


@intrinsic
def store_release(_: Any, address: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[1], pointer(builder, args[0], I64), "release", 8)

    return types.void(types.int64, types.int64), code


def _caller(result: Any) -> Any:
    """A function that calls the machine code at an address, with a tuple of 64-bit integers."""

    def call(_: Any, function: Any, arguments: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = zip(
                cgutils.unpack_tuple(builder, args[1], len(arguments)), arguments, strict=True
            )
            values = [context.cast(builder, value, kind, types.int64) for value, kind in given]
            kind = ir.FunctionType(context.get_value_type(result), [I64] * len(values))
            return builder.call(pointer(builder, args[0], kind), values)

        return result(types.int64, arguments), code

    return intrinsic(call)


call, call_for_float = map(_caller, (types.int64, types.float64))
