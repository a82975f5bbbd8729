"""Compiles a neuron's step to vector machine code.

The ranges of its values decide the code: 32-bit lanes wherever they suffice, after
`simplify` has dropped what cannot happen. Registers are read from memory, so a kernel serves every
population of the same shape. LLVM takes a few hundredths of a second over one.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from neurocomp.ir.neurons import Neurons
from neurocomp.ir.ranges import INT32, Interval, untouched
from neurocomp.ir.simplify import Simplified, simplify
from neurocomp.ir.step import SATURATING, Op
from neurocomp_emulator import records
from neurocomp_emulator.intrinsics import I8, I32, I64, splat

LANES = 8
_NARROW, _WIDE = ir.VectorType(I32, LANES), ir.VectorType(I64, LANES)
_EVERY_LANE = ir.VectorType(ir.IntType(1), LANES)(1)
_LOCK = threading.Lock()


def uniform_layout(neurons: Neurons) -> tuple[list[str], list[str]]:
    """The registers with one value, which the tables follow, and those with a row of their own."""
    names = neurons.step.registers
    uniform = [name for name in names if neurons.registers[name].size == 1]
    return uniform, [name for name in names if name not in uniform]


class _Emitter:
    """update(header, rows, registers, uniform, row bytes, neurons, has input) -> unsettled."""

    def __init__(self, neurons: Neurons, simplified: Simplified) -> None:
        self.neurons, (self.step, self.ranges) = neurons, simplified
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(I64, [I64] * 7), "update")
        self.header, self.rows, self.registers, self.uniform = self.function.args[:4]
        self.stride, self.count, self.has_input = self.function.args[4:]
        self.b = ir.IRBuilder(self.function.append_basic_block())
        self.values: list[Any] = []
        self.limited: dict[int, list[Any]] = {}

    def emit(self) -> str:
        b, (uniform, self.varying) = self.b, uniform_layout(self.neurons)
        self.constants = {
            name: splat(b, b.load(self._pointer(self.uniform, 4 * at, I32)), LANES)
            for at, name in enumerate(uniform)
        }
        busy, quiet = self.function.append_basic_block(), self.function.append_basic_block()
        whole = b.icmp_unsigned("==", b.and_(self.count, I64(LANES - 1)), I64(0))
        b.cbranch(b.and_(whole, b.icmp_unsigned("!=", self.has_input, I64(0))), busy, quiet)
        for block in (busy, quiet):
            b.position_at_end(block)
            self._loop(careful=block is quiet)
        return str(self.module)

    def _loop(self, careful: bool) -> None:
        """Only the careful loop masks a last, partial vector, and watches for rest."""
        b, entry = self.b, self.b.block
        count = splat(b, b.trunc(self.count, I32), LANES)
        loop, done = self.function.append_basic_block(), self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        self.index, self.values = b.phi(I64), []
        self.limited = {records.OVERFLOWS: [], records.SATURATIONS: []}
        lane, unsettled, *counted = carried = [b.phi(_NARROW) for _ in range(4)]
        present = b.icmp_signed("<", lane, count) if careful else _EVERY_LANE
        changed, totals = self._body(present), []
        for total, flags in zip(counted, self.limited.values(), strict=True):
            for flag in flags:
                total = b.sub(total, b.sext(b.and_(flag, present), _NARROW))
            totals.append(total)
        after = (
            [b.add(lane, _NARROW(LANES)), b.or_(unsettled, changed), *totals]
            if careful
            else [lane, unsettled, *totals]
        )
        starts = [I64(0), _NARROW(list(range(LANES))), *[_NARROW(0)] * 3]
        following = b.add(self.index, I64(LANES))
        for phi, start, end in zip(
            [self.index, *carried], starts, [following, *after], strict=True
        ):
            phi.add_incoming(start, entry)
            phi.add_incoming(end, loop)
        b.cbranch(b.icmp_signed("<", following, self.count), loop, done)
        b.position_at_end(done)
        with b.if_then(self._any(b.or_(*totals)), likely=False):
            for field, total in zip(self.limited, totals, strict=True):
                lanes = (b.zext(b.extract_element(total, I32(at)), I64) for at in range(LANES))
                counter = self._pointer(self.header, 8 * field, I64)
                b.store(reduce(b.add, lanes, b.load(counter)), counter)
        b.ret(b.zext(self._any(reduce(b.or_, after[1:])), I64) if careful else I64(1))

    def _body(self, present: Any) -> Any:
        """One step of eight neurons; returns lanes that are 0 if it would change nothing again."""
        b, step, first_state = self.b, self.step, records.PORTS + len(self.step.ports)
        self.ports = [
            b.load(self._row(records.PORTS + at), align=4) for at in range(len(step.ports))
        ]
        self.states = [
            b.load(self._row(first_state + at), align=4) for at in range(len(step.states))
        ]
        for position, op in enumerate(step.ops):
            self.values.append(self._value(op, position))
        after = [self._as(self.values[at], _NARROW) for at in step.updates]
        for at in range(len(step.ports)):
            b.store(_NARROW(0), self._row(records.PORTS + at), align=4)
        for at, value in enumerate(after):
            b.store(value, self._row(first_state + at), align=4)
        changes = [b.xor(old, new) for old, new in zip(self.states, after, strict=True)]
        holdings = [reduce(b.or_, after)]
        if self.neurons.side_state:
            holdings.append(after[step.states.index(self.neurons.side_state)])
        if step.spike is not None:
            spike = self.values[step.spike]
            fired = b.and_(self._truth(spike), present)
            bitmap = b.add(self.header, b.lshr(self.index, I64(3)))
            b.store(b.bitcast(fired, I8), self._pointer(bitmap, 8 * records.FIRED, I8))
            changes.append(b.sext(fired, _NARROW))
            holdings[0] = b.or_(holdings[0], changes[-1])
            if step.graded:
                b.store(self._as(spike, _NARROW), self._row(records.PAYLOAD), align=4)
        active = b.load(self._row(records.ACTIVE), align=4)
        for held in holdings:
            active = b.sub(active, b.sext(self._truth(held), _NARROW))
        b.store(active, self._row(records.ACTIVE), align=4)
        return reduce(b.or_, self.ports + changes)

    def _pointer(self, base: Any, offset: int, pointee: Any) -> Any:
        return self.b.inttoptr(self.b.add(base, I64(offset)), pointee.as_pointer())

    def _row(self, row: int, base: Any = None) -> Any:
        start = self.b.add(self.rows if base is None else base, self.b.mul(self.stride, I64(row)))
        return self._pointer(self.b.add(start, self.b.shl(self.index, I64(2))), 0, _NARROW)

    def _any(self, lanes: Any) -> Any:
        return self.b.icmp_unsigned("!=", self.b.bitcast(self._truth(lanes), I8), I8(0))

    def _truth(self, value: Any) -> Any:
        return (
            value
            if value.type.element.width == 1
            else self.b.icmp_signed("!=", value, value.type(0))
        )

    def _as(self, value: Any, kind: Any) -> Any:
        have, want = value.type.element.width, kind.element.width
        if have == want:
            return value
        return (self.b.zext if have == 1 else self.b.sext if have < want else self.b.trunc)(
            value, kind
        )

    def _value(self, op: Op, position: int) -> Any:
        bound = self.ranges[position]
        if op.code == "const":
            return _NARROW(op.immediate)
        if op.code in ("state", "port"):
            return (self.states if op.code == "state" else self.ports)[op.immediate]
        if op.code == "register":
            name = self.step.registers[op.immediate]
            if name in self.constants:
                return self.constants[name]
            return self.b.load(self._row(self.varying.index(name), self.registers), align=4)
        ranges = [self.ranges[arg] for arg in op.args]
        kind = _NARROW if all(r.within(INT32) for r in (bound, *ranges)) else _WIDE
        args = [self.values[arg] for arg in op.args]
        if op.code == "select":
            value = self.b.select(self._truth(args[0]), *(self._as(arg, kind) for arg in args[1:]))
        else:
            value = self._arithmetic(op, [self._as(arg, kind) for arg in args], ranges)
        narrows = value.type == _WIDE and bound.within(INT32)
        return self._as(value, _NARROW) if narrows else value

    def _least(self, a: Any, b: Any) -> Any:
        return self.b.select(self.b.icmp_signed("<", a, b), a, b)

    def _most(self, a: Any, b: Any) -> Any:
        return self.b.select(self.b.icmp_signed(">", a, b), a, b)

    def _arithmetic(self, op: Op, args: list[Any], ranges: list[Interval]) -> Any:
        b, x, kind = self.b, args[0], args[0].type
        match op.code:
            case "add" | "sub":
                return getattr(b, op.code)(*args)
            case "min":
                return self._least(*args)
            case "max":
                return self._most(*args)
            case "gt" | "ge":
                return b.icmp_signed(">" if op.code == "gt" else ">=", *args)
            case "shl":
                return b.shl(x, kind(op.immediate))
            case "shr":
                return b.ashr(x, kind(min(op.immediate, kind.element.width - 1)))
            case "div":
                pair = self._most(x, kind(0)), self._most(args[1], kind(1))
                if kind == _WIDE:
                    return b.sdiv(*pair)
                reals = ir.VectorType(
                    ir.DoubleType(), LANES
                )  # Exact, and no CPU divides int vectors.
                return b.fptosi(b.fdiv(*(b.sitofp(number, reals) for number in pair)), kind)
            case "mul_trunc" | "mul_round":
                return self._product(op, args, ranges)
            case "lookup":
                return self._look_up(op.immediate, x)
            case "wrap" | "fold" | "saturate" | "clamp":
                return self._limit(op, x)
        raise op.unknown_to("the emulator")

    def _product(self, op: Op, args: list[Any], ranges: list[Interval]) -> Any:
        b, shift, (x, factor) = self.b, op.immediate, args
        unity = 1 << shift
        product = ranges[0].times(ranges[1])
        fits = (
            x.type == _NARROW
            and Interval(product.low, product.high + unity).within(INT32)
            and shift < 31
        )
        decays = op.code == "mul_trunc" and shift < 15 and ranges[1].within(Interval(0, unity))
        lost = Interval(unity - ranges[1].high, unity - ranges[1].low).times(ranges[0])
        if (
            decays
            and not fits
            and x.type == _NARROW
            and Interval(lost.low, lost.high + unity).within(INT32)
        ):
            # A slow decay loses little, so the product that gives the loss fits.
            nudge = b.and_(b.not_(b.ashr(x, _NARROW(31))), _NARROW(unity - 1))
            return b.sub(
                x, b.ashr(b.add(b.mul(x, b.sub(_NARROW(unity), factor)), nudge), _NARROW(shift))
            )
        if decays and not fits and x.type == _NARROW:
            # Split at the shift, both halves of the product stay within 32 bits.
            factor, mask = b.and_(factor, _NARROW(2**15 - 1)), _NARROW(unity - 1)
            low = b.add(b.mul(b.and_(x, mask), factor), b.and_(b.ashr(x, _NARROW(31)), mask))
            return b.add(b.mul(b.ashr(x, _NARROW(shift)), factor), b.lshr(low, _NARROW(shift)))
        kind = _NARROW if fits else _WIDE
        exact = b.mul(self._as(x, kind), self._as(factor, kind))
        nudge = kind(unity >> 1)
        if op.code == "mul_trunc":
            nudge = b.and_(b.ashr(exact, kind(kind.element.width - 1)), kind(unity - 1))
        return b.ashr(b.add(exact, nudge), kind(shift))

    def _limit(self, op: Op, x: Any) -> Any:
        b, kind, (low, high) = self.b, x.type, untouched(op)
        if op.code in SATURATING:
            value = self._least(self._most(x, kind(low)), kind(high))
        elif op.code == "wrap":
            spare = kind(kind.element.width - op.immediate)
            value = b.ashr(b.shl(x, spare), spare)
        else:
            turn = kind(-(1 << op.immediate))
            value = b.select(b.icmp_signed(">", x, kind(high)), b.add(x, turn), x)
            value = b.select(b.icmp_signed("<", x, kind(low)), b.sub(x, turn), value)
        counter = records.SATURATIONS if op.code in SATURATING else records.OVERFLOWS
        self.limited[counter].append(b.icmp_signed("!=", value, x))
        return value

    def _look_up(self, number: int, index: Any) -> Any:
        b, sizes = self.b, [len(self.neurons.tables[name]) for name in self.step.tables]
        start = 4 * (len(self.constants) + sum(sizes[:number]))
        index = self._least(self._most(index, index.type(0)), index.type(sizes[number] - 1))
        index, value = self._as(index, _WIDE), _NARROW(0)
        for lane in map(I32, range(LANES)):
            cell = b.add(self.uniform, b.shl(b.extract_element(index, lane), I64(2)))
            value = b.insert_element(value, b.load(self._pointer(cell, start, I32)), lane)
        return value


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=2, jit=True)


def kernel_source(neurons: Neurons, ports: Sequence[Interval]) -> str:
    return _Emitter(neurons, simplify(neurons, ports)).emit()


@cache
def _machine_code(source: str) -> Any:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.verify()
    engine = llvm.create_mcjit_compiler(module, target_machine())
    engine.finalize_object()
    return engine


def kernel_address(neurons: Neurons, ports: Sequence[Interval]) -> int:
    with _LOCK:
        return int(_machine_code(kernel_source(neurons, ports)).get_function_address("update"))
