"""Turns a tape into LLVM vector code. Each operation rounds as it does in NumPy."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from neurocomp.base.intrinsics import I32, I64, pointer, record, splat
from neurocomp.base.machine_code import machine_code
from neurocomp.runtime.floats.tracing import COMPARISONS, LOGIC, Op

LANES = 8
# A row's address is base + sample × per_sample + (step & mask) × per_step.
ROW = record("base per_sample mask per_step")

_DOUBLE = ir.DoubleType()
_REALS = ir.VectorType(_DOUBLE, LANES)
_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INSTRUCTIONS |= {"negative": "fneg"} | dict(
    zip(LOGIC, ("and_", "or_", "xor", "not_"), strict=True)
)
_SIGNS = dict(zip(COMPARISONS, ("<", "<=", ">", ">=", "==", "!="), strict=True))
_RENAMED = {"absolute": "fabs", "power": "pow", "multiply_add": "fma"}
_ONLY_IN_C = ("expm1", "log1p", "tanh")


class Store(NamedTuple):
    """At the end of a step, the operation `value` goes into a row."""

    row: int
    value: int


class _Emitter:
    """update(rows, uniform values, sample, step, neurons)"""

    def __init__(self, ops: tuple[Op, ...], stores: tuple[Store, ...]) -> None:
        self.ops, self.stores, self.module = ops, stores, ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(I64, [I64] * 5), "update")
        self.b = ir.IRBuilder(self.function.append_basic_block())

    def emit(self) -> str:
        b, (_, uniform, *_, count) = self.b, self.function.args
        used = {op.args[0] for op in self.ops if op.code == "row"} | {row for row, _ in self.stores}
        starts = {row: self._start(row) for row in sorted(used)}
        shared = {
            op: splat(b, b.load(pointer(b, b.add(uniform, I64(8 * op.args[0])), _DOUBLE)), LANES)
            for op in self.ops
            if op.code == "uniform"
        }
        entry, loop = b.block, self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        offset, values = b.phi(I64), list[Any]()
        rows = {row: pointer(b, b.add(start, offset), _REALS) for row, start in starts.items()}
        for op in self.ops:
            if op.code == "row":
                values.append(b.load(rows[op.args[0]], align=8))
            else:
                values.append(
                    shared.get(op) or self._value(op.code, [values[at] for at in op.args])
                )
        for row, value in self.stores:
            b.store(self._real(values[value]), rows[row], align=8)
        following, done = b.add(offset, I64(8 * LANES)), self.function.append_basic_block()
        offset.add_incoming(I64(0), entry)
        offset.add_incoming(following, loop)
        b.cbranch(b.icmp_signed("<", following, b.shl(count, I64(3))), loop, done)
        b.position_at_end(done)
        b.ret(I64(0))
        return str(self.module)

    def _start(self, row: int) -> Any:
        b, (table, _, sample, step, _) = self.b, self.function.args
        base, per_sample, mask, per_step = (
            b.load(pointer(b, b.add(table, I64(ROW.itemsize * row + 8 * at)), I64))
            for at in range(4)
        )
        return b.add(b.add(base, b.mul(sample, per_sample)), b.mul(b.and_(step, mask), per_step))

    def _real(self, value: Any) -> Any:
        return value if value.type == _REALS else self.b.select(value, _REALS(1.0), _REALS(0.0))

    def _flag(self, value: Any) -> Any:
        return self.b.fcmp_unordered("!=", value, _REALS(0.0)) if value.type == _REALS else value

    def _value(self, code: str, args: list[Any]) -> Any:
        b = self.b
        if code == "where":
            alike = args[1].type == args[2].type
            return b.select(
                self._flag(args[0]), *(args[1:] if alike else map(self._real, args[1:]))
            )
        args = [*map(self._flag if code in LOGIC else self._real, args)]
        if code in _INSTRUCTIONS:
            return getattr(b, _INSTRUCTIONS[code])(*args)
        if code in _SIGNS:
            return (b.fcmp_unordered if code == "not_equal" else b.fcmp_ordered)(
                _SIGNS[code], *args
            )
        if code not in _ONLY_IN_C:
            return self._call(f"llvm.{_RENAMED.get(code, code)}.v{LANES}f64", args)
        value = args[0]
        for lane in map(I32, range(LANES)):
            value = b.insert_element(
                value, self._call(code, [b.extract_element(value, lane)]), lane
            )
        return value

    def _call(self, name: str, args: list[Any]) -> Any:
        kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.module, kind, name), args)


@cache
def step_code(ops: tuple[Op, ...], stores: tuple[Store, ...]) -> int:
    """The address of the machine code. It serves all populations that take the same steps."""
    return machine_code(_Emitter(ops, stores).emit())
