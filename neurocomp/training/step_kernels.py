"""A neuron's step as machine code for one row of neurons: forward in integers, and backward.

The forward code is the emulator's own. The backward code computes the step again, and then takes
its operations in reverse, in float32.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from neurocomp.base.errors import VerificationError
from neurocomp.base.intrinsics import I32, I64, llvm_call, load_masked, splat, store_masked
from neurocomp.base.machine_code import machine_code
from neurocomp.ir.interpreter import FULL_NOISE
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.ranges import INT32, Interval, one_step_ranges, value_ranges
from neurocomp.ir.simplify import Simplified
from neurocomp.ir.step import LIMITS, Op, Step
from neurocomp.training.slopes import COMPARISONS, Slopes
from neurocomp.training.surrogates import Surrogate
from neurocomp_emulator.vector_code import VectorCode

# What a kernel is given, as a list of 64-bit words. All but the first three are addresses of rows.
ARGUMENTS = range(14)
SIZE, KEY, SECOND_KEY, CONSTANTS, TABLES, WIDTHS, BEFORE, AFTER, SUMS, SPIKES = ARGUMENTS[:10]
D_CONSTANTS, D_STATE, D_SUMS, D_SPIKES = ARGUMENTS[10:]
LANES = 16
NARROW, WIDE = ir.VectorType(I32, LANES), ir.VectorType(I64, LANES)
_FLOATS, _DOUBLES = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.DoubleType()))
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class Recipe(NamedTuple):
    """All that a pair of kernels depends on. `learnt` are the registers that need a gradient."""

    step: Step
    ranges: tuple[Interval, ...]
    slopes: Slopes
    surrogate: Surrogate
    learnt: frozenset[int]
    table_sizes: tuple[int, ...]
    doubles: bool


def lasting_ranges(neurons: Neurons) -> tuple[Interval, ...]:
    """Bounds that hold for any bias. They are coarse, so that one kernel outlasts many scales."""
    step, registers = neurons.step, dict(neurons.registers)
    if "bias" in registers:
        registers["bias"] = np.append(registers["bias"], np.array([-(2**23), 2**23], np.int32))
    exact = value_ranges(replace(neurons, registers=registers), [INT32] * len(step.ports))
    counts = {"state": step.states, "register": step.registers, "lookup": step.tables}
    coarse = {code: [INT32] * len(names) for code, names in counts.items()}
    for op, bound in zip(step.ops, exact, strict=True):
        if op.code in coarse:
            most = 2 ** (-(-bound.magnitude.bit_length() // 4) * 4) - 1
            coarse[op.code][op.immediate] = Interval(max(-most, INT32.low), min(most, INT32.high))
    with suppress(VerificationError):  # A product of the coarse ones may pass 63 bits.
        return tuple(one_step_ranges(step, coarse | {"port": [INT32] * len(step.ports)}))
    return tuple(exact)


class _Lanes:
    """Floats in each lane, with Python's operators."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.b, self.value = builder, value

    def _with(self, name: str, other: Any, swapped: bool = False) -> _Lanes:
        pair = self.value, other.value if isinstance(other, _Lanes) else _FLOATS(float(other))
        return _Lanes(self.b, getattr(self.b, name)(*pair[:: -1 if swapped else 1]))

    def __add__(self, other: Any) -> _Lanes:
        return self._with("fadd", other)

    def __sub__(self, other: Any) -> _Lanes:
        return self._with("fsub", other)

    def __mul__(self, other: Any) -> _Lanes:
        return self._with("fmul", other)

    def __truediv__(self, other: Any) -> _Lanes:
        return self._with("fdiv", other)

    def __rtruediv__(self, other: Any) -> _Lanes:
        return self._with("fdiv", other, swapped=True)

    def __abs__(self) -> _Lanes:
        negative = self.b.fcmp_ordered("<", self.value, _FLOATS(0.0))
        return _Lanes(self.b, self.b.select(negative, self.b.fneg(self.value), self.value))

    def __lt__(self, limit: float) -> _Lanes:
        below = self.b.fcmp_ordered("<", self.value, _FLOATS(float(limit)))
        return _Lanes(self.b, self.b.uitofp(below, _FLOATS))

    def where(self, flags: Any) -> _Lanes:
        return _Lanes(self.b, self.b.select(flags, self.value, _FLOATS(0.0)))


class _Forward(VectorCode):
    """It returns whether any value left its range."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(Simplified(recipe.step, recipe.ranges), LANES)
        self.recipe, self.reals = recipe, _DOUBLES if recipe.doubles else _FLOATS

    def emit(self) -> str:
        b = self.b
        self.given = [b.load(self._pointer(self.function.args[0], 8 * at, I64)) for at in ARGUMENTS]
        self.key = [self._everywhere(self.given[at]) for at in (KEY, SECOND_KEY)]
        entry, loop = b.block, self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        self.index, met = b.phi(I64), b.phi(_FLAGS)
        self.met = met
        self.present = b.icmp_signed("<", self._identities(), self._everywhere(self.given[SIZE]))
        self._evaluate()
        self._finish()
        following = b.add(self.index, I64(LANES))
        for phi, first, later in ((self.index, I64(0), following), (met, _FLAGS(0), self.met)):
            phi.add_incoming(first, entry)
            phi.add_incoming(later, b.block)
        done = self.function.append_basic_block()
        b.cbranch(b.icmp_signed("<", following, self.given[SIZE]), loop, done)
        b.position_at_end(done)
        b.ret(b.zext(self._any(self.met), I64))
        return str(self.module)

    def _finish(self) -> None:
        for row, at in enumerate(self.step.updates):
            self._store(AFTER, row, self._as(self.values[at], NARROW))
        if self.step.spike is not None:
            self._store(SPIKES, 0, self._real(self.values[self.step.spike], self.reals))

    def _real(self, value: Any, kind: Any) -> Any:
        return (self.b.uitofp if value.type == _FLAGS else self.b.sitofp)(value, kind)

    def _place(self, argument: int, row: int, kind: Any) -> Any:
        b = self.b
        element = b.add(b.mul(self.given[SIZE], I64(row)), self.index)
        offset = b.mul(element, I64(8 if kind == _DOUBLES else 4))
        return self._pointer(b.add(self.given[argument], offset), 0, kind)

    def _load(self, argument: int, row: int, kind: Any) -> Any:
        return load_masked(self.b, self._place(argument, row, kind), kind, self.present)

    def _store(self, argument: int, row: int, value: Any) -> None:
        store_masked(self.b, value, self._place(argument, row, value.type), self.present)

    def _operand(self, op: Op) -> Any:
        if op.code == "noise_level":
            return NARROW(FULL_NOISE)
        if op.code != "port":
            return self._load(BEFORE if op.code == "state" else CONSTANTS, op.immediate, NARROW)
        b, reals = self.b, self.reals
        total = llvm_call(
            self.b,
            f"rint.v{LANES}{reals.element.intrinsic_name}",
            reals,
            self._load(SUMS, op.immediate, reals),
        )
        beyond = b.fcmp_unordered(">=", b.fmul(total, total), reals(2.0**62))
        self.met = b.or_(self.met, beyond)
        return b.fptosi(b.select(beyond, reals(0.0), total), NARROW)

    def _identities(self) -> Any:
        return self.b.add(self._everywhere(self.index), NARROW(list(range(LANES))))

    def _met_limit(self, op: Op, lanes: Any) -> None:
        if self.recipe.slopes.leaves_range(op):
            self.met = self.b.or_(self.met, self.b.and_(lanes, self.present))

    def _look_up(self, number: int, index: Any) -> Any:
        b, sizes = self.b, self.recipe.table_sizes
        index = self._least(self._most(index, index.type(0)), index.type(sizes[number] - 1))
        cells = b.add(splat(b, self.given[TABLES], LANES), b.shl(self._as(index, WIDE), WIDE(2)))
        value = NARROW(0)
        for lane in map(I32, range(LANES)):
            cell = self._pointer(b.extract_element(cells, lane), 4 * sum(sizes[:number]), I32)
            value = b.insert_element(value, b.load(cell), lane)
        return value


class _Backward(_Forward):
    """D_STATE comes with the gradient of the new state, and leaves with that of the old one."""

    def _finish(self) -> None:
        step, varying = self.step, self._varying()
        gradients: dict[int, _Lanes] = {}

        def add(at: int, gradient: _Lanes) -> None:
            if at in varying:
                gradients[at] = gradients[at] + gradient if at in gradients else gradient

        for row, at in enumerate(step.updates):
            add(at, self._gradient(D_STATE, row, _FLOATS))
        if step.spike is not None:
            add(step.spike, self._gradient(D_SPIKES, 0, self.reals))
        totals: dict[tuple[str, int], _Lanes] = {}
        for at, op in reversed(list(enumerate(step.ops))):
            if at in gradients and not op.args:
                key = op.code, op.immediate
                totals[key] = totals[key] + gradients[at] if key in totals else gradients[at]
            elif at in gradients:
                for arg, gradient in zip(
                    op.args, self._shares(at, op, gradients[at]), strict=False
                ):
                    if gradient is not None:
                        add(arg, gradient)
        nothing = _Lanes(self.b, _FLOATS(0.0))
        for row in range(len(step.states)):
            self._store(D_STATE, row, totals.get(("state", row), nothing).value)
        for row in range(len(step.ports)):
            value = totals.get(("port", row), nothing).value
            self._store(
                D_SUMS, row, self.b.fpext(value, self.reals) if self.recipe.doubles else value
            )
        for row in sorted(self.recipe.learnt):
            total = self._gradient(D_CONSTANTS, row, _FLOATS) + totals.get(
                ("register", row), nothing
            )
            self._store(D_CONSTANTS, row, total.value)

    def _varying(self) -> set[int]:
        found: set[int] = set()
        for at, op in enumerate(self.step.ops):
            learnt = op.code == "register" and op.immediate in self.recipe.learnt
            blocks = op.code in COMPARISONS and at not in self.recipe.slopes.soft
            if learnt or op.code in ("state", "port") or (not blocks and found & {*op.args}):
                found.add(at)
        return found

    def _gradient(self, argument: int, row: int, kind: Any) -> _Lanes:
        value = self._load(argument, row, kind)
        return _Lanes(self.b, value if kind == _FLOATS else self.b.fptrunc(value, _FLOATS))

    def _shares(self, at: int, op: Op, g: _Lanes) -> list[_Lanes | None]:
        """The gradient of each argument. LLVM drops what is not used."""
        b, slopes, whole = self.b, self.recipe.slopes, [self.values[arg] for arg in op.args]
        x = [_Lanes(b, self._real(value, _FLOATS)) for value in whole]
        match op.code:
            case "add":
                return [g, g]
            case "sub":
                return [g, g * -1]
            case "min" if at in slopes.logic:
                return [g * x[1], g * x[0]]
            case "max" if at in slopes.logic:
                return [g - g * x[1], g - g * x[0]]
            case "min" | "max":
                first = b.fcmp_ordered("<=" if op.code == "min" else ">=", x[0].value, x[1].value)
                return [g.where(first), g.where(b.not_(first))]
            case "shl" | "shr":
                return [g * 2.0 ** (op.immediate if op.code == "shl" else -op.immediate)]
            case "gt" | "ge":
                per_width = self._gradient(WIDTHS, slopes.soft.index(at), _FLOATS)
                slope = g * self.recipe.surrogate.slope((x[0] - x[1]) * per_width) * per_width
                return [slope, slope * -1]
            case "select":
                chosen, gate = (
                    self._truth(whole[0]),
                    g * (x[1] - x[2]) if at in slopes.gates else None,
                )
                return [gate, g.where(chosen), g.where(b.not_(chosen))]
            case "div":
                above, below = (b.fcmp_ordered(">=", x[k].value, _FLOATS(float(k))) for k in (0, 1))
                divisor = (x[1] - 1).where(below) + 1
                share = (g / divisor).where(above)
                return [share, (share * x[0] / divisor * -1).where(below)]
            case "mul_trunc" | "mul_round" | "mul_double":
                return [g * (other * 2.0**-op.immediate) for other in x[::-1]]
            case "lookup":
                index = self._as(whole[0], WIDE)
                rise = b.sub(
                    self._look_up(op.immediate, b.add(index, WIDE(1))),
                    self._as(self.values[at], NARROW),
                )
                return [g * _Lanes(b, self._real(rise, _FLOATS))]
            case code if code in LIMITS:
                return [g]
        raise op.unknown_to("training")


@cache
def step_kernels(recipe: Recipe) -> tuple[int, int]:
    """The addresses of the forward code and of the backward code."""
    forward, backward = (machine_code(kind(recipe).emit()) for kind in (_Forward, _Backward))
    return forward, backward
