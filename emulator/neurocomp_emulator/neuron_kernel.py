"""Compiles a neuron's step to vector machine code.

The ranges of its values decide the code: 32-bit lanes wherever they suffice, after
`simplify` has dropped what cannot happen. Registers are read from memory, so a kernel serves every
population of the same shape. LLVM takes a few hundredths of a second over one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from llvmlite import ir

from neurocomp.base.intrinsics import I32, I64, llvm_call, splat
from neurocomp.base.machine_code import has_avx512, machine_code
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.ranges import Interval, untouched
from neurocomp.ir.simplify import Simplified, simplify
from neurocomp.ir.step import SATURATING, Op
from neurocomp_emulator import records
from neurocomp_emulator.vector_code import VectorCode, as_far_as_it_matters

_FLAG = ir.IntType(1)


def uniform_layout(neurons: Neurons) -> tuple[list[str], list[str]]:
    """The registers with one value, which the tables follow, and those with a row of their own."""
    names = neurons.step.registers
    uniform = [name for name in names if neurons.registers[name].size == 1]
    return uniform, [name for name in names if name not in uniform]


def _spikes_leave_state(simplified: Simplified) -> bool:
    """Whether each spike sets some state above 0, as the start of a refractory period does."""
    step, ranges = simplified
    updates = (step.ops[at] for at in step.updates)
    return any(
        op.code == "select" and op.args[0] == step.spike and ranges[op.args[1]].low > 0
        for op in updates
    )


class Shape(NamedTuple):
    """All that a kernel's code depends on."""

    simplified: Simplified
    uniform: tuple[str, ...]
    varying: tuple[str, ...]
    own_ports: int
    side_state: str | None
    table_sizes: tuple[int, ...]
    spikes_leave_state: bool

    @classmethod
    def of(cls, neurons: Neurons, ports: Sequence[Interval]) -> Shape:
        step, (uniform, varying) = neurons.step, uniform_layout(neurons)
        simplified = simplify(neurons, ports)
        return cls(
            as_far_as_it_matters(simplified),
            tuple(uniform),
            tuple(varying),
            len(step.ports) - len(neurons.third_factors),
            neurons.side_state,
            tuple(len(neurons.tables[name]) for name in step.tables),
            _spikes_leave_state(simplified),
        )


class _Emitter(VectorCode):
    """update(header, rows, registers, uniform, row bytes, neurons, ports, bitmap, has input)

    It returns whether the neurons may still change, as they all may after input.
    """

    def __init__(self, shape: Shape) -> None:
        # Without AVX-512, sixteen lanes would take more registers than there are.
        super().__init__(shape.simplified, 16 if has_avx512() else 8, arguments=9)
        self.bits, self.every_lane = ir.IntType(self.lanes), ir.VectorType(_FLAG, self.lanes)(1)
        self.shape = shape
        self.header, self.rows, self.registers, self.uniform = self.function.args[:4]
        self.stride, self.count, self.port_rows, self.fired, self.has_input = self.function.args[4:]
        self.limited: dict[int, list[Any]] = {}
        self.row_starts: dict[tuple[int, Any], Any] = {}
        self.sizes: dict[tuple[int, int], Any] = {}

    def emit(self) -> str:
        b, uniform, self.varying = self.b, self.shape.uniform, self.shape.varying
        self.constants = {
            name: splat(b, b.load(self._pointer(self.uniform, 4 * at, I32)), self.lanes)
            for at, name in enumerate(uniform)
        }
        words = (records.NOISE_KEY, records.NOISE_KEY + 1, records.NOISE_LEVEL)
        if self.step.streams or self.step.has_noise_level:
            *self.key, self.level = (
                self._everywhere(b.load(self._pointer(self.header, 8 * at, I64))) for at in words
            )
        # Where LLVM knows a 0, it picks instructions on masks, for which processors have few units.
        self.zero = b.lshr(self.count, I64(63))
        self.zeros = self._everywhere(self.zero)
        entry, again = b.block, self.function.append_basic_block()
        b.branch(again)
        b.position_at_end(again)
        start = b.phi(I64)
        start.add_incoming(I64(0), entry)
        reached, may_change = self._careful_loop(self._busy_loop(start))
        with b.if_then(b.icmp_signed(">=", reached, self.count)):
            b.ret(may_change)
        start.add_incoming(reached, b.block)
        b.branch(again)
        return str(self.module)

    def _busy_loop(self, first: Any) -> Any:
        """With input, it takes whole vectors until one meets a limit. Gives where it ended."""
        b, entry, self.hopeful = self.b, self.b.block, True
        loop, within, done = (self.function.append_basic_block() for _ in range(3))
        end = b.mul(b.and_(self.count, I64(-self.lanes)), self.has_input)
        b.cbranch(b.icmp_signed("<", first, end), loop, done)
        b.position_at_end(loop)
        self.index = b.phi(I64)
        self._compute()
        computed = b.block
        clear = b.zext(b.bitcast(self._clear_of_limits(), self.bits), I64)
        all_clear = b.icmp_signed("==", clear, b.xor(self.zero, I64(2**self.lanes - 1)))
        b.cbranch(all_clear, within, done).set_weights([100, 1])
        b.position_at_end(within)
        self._store(self.every_lane)
        following = b.add(self.index, I64(self.lanes))
        self.index.add_incoming(first, entry)
        self.index.add_incoming(following, within)
        b.cbranch(b.icmp_signed("<", following, end), loop, done)
        b.position_at_end(done)
        reached = b.phi(I64)
        for value, block in ((first, entry), (self.index, computed), (following, within)):
            reached.add_incoming(value, block)
        with b.if_then(b.icmp_signed("==", reached, self.count)):
            b.ret(I64(1))
        return reached

    def _careful_loop(self, first: Any) -> tuple[Any, Any]:
        """It applies and counts limits, masks a last, partial vector, and watches for rest.

        With input it takes only one vector. Gives where it ended, and whether they may change.
        """
        b, entry, self.hopeful = self.b, self.b.block, False
        one = self._least(b.add(first, I64(self.lanes)), self.count)
        end = b.select(b.trunc(self.has_input, _FLAG), one, self.count)
        count = self._everywhere(self.count)
        lanes = b.add(self._everywhere(first), self.narrow(list(range(self.lanes))))
        starts = [first, lanes, self._everywhere(self.has_input), self.narrow(0), self.narrow(0)]
        loop, done = self.function.append_basic_block(), self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        self.index = b.phi(I64)
        self.limited = {records.OVERFLOWS: [], records.SATURATIONS: []}
        lane, unsettled, *counted = carried = [b.phi(self.narrow) for _ in range(4)]
        present = b.icmp_signed("<", lane, count)
        self._compute()
        changed, totals = self._store(present), []
        for total, flags in zip(counted, self.limited.values(), strict=True):
            for flag in flags:
                total = b.sub(total, b.sext(b.and_(flag, present), self.narrow))
            totals.append(total)
        following = b.add(self.index, I64(self.lanes))
        after = [
            following,
            b.add(lane, self.narrow(self.lanes)),
            b.or_(unsettled, changed),
            *totals,
        ]
        for phi, start, later in zip([self.index, *carried], starts, after, strict=True):
            phi.add_incoming(start, entry)
            phi.add_incoming(later, b.block)
        b.cbranch(b.icmp_signed("<", following, end), loop, done)
        b.position_at_end(done)
        with b.if_then(self._any(b.or_(*totals)), likely=False):
            for field, total in zip(self.limited, totals, strict=True):
                met = b.zext(llvm_call(b, f"vector.reduce.add.v{self.lanes}i32", I32, total), I64)
                counter = self._pointer(self.header, 8 * field, I64)
                b.store(b.add(met, b.load(counter)), counter)
        unrest = b.zext(self._any(reduce(b.or_, after[2:])), I64)
        return following, I64(1) if self.step.streams else unrest  # With noise it never rests.

    def _value(self, op: Op, position: int) -> Any:
        resets = op.code == "select" and self.step.ops[op.args[1]] == Op("const", (), 0)
        if resets and has_avx512() and (other := self.values[op.args[2]]).type == self.narrow:
            return self.b.select(self._truth(self.values[op.args[0]]), self.zeros, other)
        return super()._value(op, position)

    def _limit(self, op: Op, x: Any) -> Any:
        if not self.hopeful:
            return super()._limit(op, x)
        # Limits lie evenly about 0, to within one. So of values with the same limit, only the
        # largest in size is compared.
        (low, high), b = untouched(op), self.b
        size = llvm_call(b, f"abs.v{self.lanes}{x.type.element}", x.type, x, _FLAG(0))
        if (key := (x.type.element.width, min(-low, high))) in self.sizes:
            size = b.select(b.icmp_unsigned(">", size, self.sizes[key]), size, self.sizes[key])
        self.sizes[key] = size
        return x

    def _clear_of_limits(self) -> Any:
        """The lanes in which no value can have met one."""
        b, sizes = self.b, self.sizes.items()
        within = (b.icmp_unsigned("<=", size, size.type(most)) for (_, most), size in sizes)
        return reduce(b.and_, within, self.every_lane)

    def _compute(self) -> None:
        b, ports = self.b, self.shape.own_ports
        self.ports = [b.load(self._row(at, self.port_rows), align=4) for at in range(ports)]
        self.states = [
            b.load(self._row(records.STATES + at), align=4) for at in range(len(self.step.states))
        ]
        self._evaluate()

    def _store(self, present: Any) -> Any:
        """Returns lanes that are 0 if the next step would change nothing."""
        b, step = self.b, self.step
        after = [self._as(self.values[at], self.narrow) for at in step.updates]
        for at in range(len(self.ports)):
            b.store(self.narrow(0), self._row(at, self.port_rows), align=4)
        for at, value in enumerate(after):
            b.store(value, self._row(records.STATES + at), align=4)
        changes = [b.xor(old, new) for old, new in zip(self.states, after, strict=True)]
        holdings = [self._one_if_any(reduce(b.or_, after))]
        if self.shape.side_state:
            holdings.append(self._one_if_any(after[step.states.index(self.shape.side_state)]))
        if step.spike is not None:
            spike = self.values[step.spike]
            fired = b.and_(self._truth(spike), present)
            bitmap = b.add(self.fired, b.lshr(self.index, I64(3)))
            b.store(b.bitcast(fired, self.bits), self._pointer(bitmap, 0, self.bits))
            changes.append(b.sext(fired, self.narrow))
            if not self.shape.spikes_leave_state:
                holdings[0] = b.select(fired, self.narrow(1), holdings[0])
            if step.graded:
                b.store(self._as(spike, self.narrow), self._row(records.PAYLOAD), align=4)
        active = b.load(self._row(records.ACTIVE), align=4)
        b.store(reduce(b.add, holdings, active), self._row(records.ACTIVE), align=4)
        return reduce(b.or_, self.ports + changes)

    def _one_if_any(self, bits: Any) -> Any:
        """Quicker than a comparison, as processors have few units for masks."""
        return llvm_call(self.b, f"umin.v{self.lanes}i32", self.narrow, bits, self.narrow(1))

    def _row(self, row: int, base: Any = None) -> Any:
        """Its start is found once, before the loops, so that they need only one index."""
        b, key = self.b, (row, self.rows if base is None else base)
        if key not in self.row_starts:
            with b.goto_entry_block():
                start = b.add(key[1], b.mul(self.stride, I64(row)))
                self.row_starts[key] = b.inttoptr(start, I32.as_pointer())
        return b.bitcast(b.gep(self.row_starts[key], [self.index]), self.narrow.as_pointer())

    def _operand(self, op: Op) -> Any:
        if op.code == "noise_level":
            return self.level
        if op.code in ("state", "port"):
            return (self.states if op.code == "state" else self.ports)[op.immediate]
        if (name := self.step.registers[op.immediate]) in self.constants:
            return self.constants[name]
        return self.b.load(self._row(self.varying.index(name), self.registers), align=4)

    def _identities(self) -> Any:
        """They follow the registers that have a row."""
        return self.b.load(self._row(len(self.varying), self.registers), align=4)

    def _met_limit(self, op: Op, lanes: Any) -> None:
        counter = records.SATURATIONS if op.code in SATURATING else records.OVERFLOWS
        self.limited[counter].append(lanes)

    def _look_up(self, number: int, index: Any) -> Any:
        b, sizes = self.b, self.shape.table_sizes
        start = 4 * (len(self.constants) + sum(sizes[:number]))
        index = self._least(self._most(index, index.type(0)), index.type(sizes[number] - 1))
        index, value = self._as(index, self.wide), self.narrow(0)
        for lane in map(I32, range(self.lanes)):
            cell = b.add(self.uniform, b.shl(b.extract_element(index, lane), I64(2)))
            value = b.insert_element(value, b.load(self._pointer(cell, start, I32)), lane)
        return value


def kernel_source(neurons: Neurons, ports: Sequence[Interval]) -> str:
    return _Emitter(Shape.of(neurons, ports)).emit()


def kernel_address(neurons: Neurons, ports: Sequence[Interval]) -> int:
    return _compiled(Shape.of(neurons, ports))


@cache
def _compiled(shape: Shape) -> int:
    return machine_code(_Emitter(shape).emit())
