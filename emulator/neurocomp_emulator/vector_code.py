"""Each operation of a step as LLVM vector code, in 32-bit lanes wherever its range allows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from llvmlite import ir

from neurocomp.base.intrinsics import I32, I64, llvm_call, splat
from neurocomp.base.machine_code import has_avx512
from neurocomp.ir import interpreter
from neurocomp.ir.ranges import INT32, Interval, untouched
from neurocomp.ir.simplify import Simplified
from neurocomp.ir.step import PRODUCTS, SATURATING, Op
from neurocomp.runtime.draws import mixed_lanes, word

LANES = 8
_TOWARDS_ZERO = 11
_FLAG, _ANY = Interval(0, 1), Interval(-(2**63), 2**63)
NARROW, WIDE = ir.VectorType(I32, LANES), ir.VectorType(I64, LANES)


def as_far_as_it_matters(simplified: Simplified) -> Simplified:
    """With ranges as wide as give the same code, so that populations can share it."""
    step, ranges = simplified
    factors = {arg for op in step.ops if op.code in PRODUCTS for arg in op.args}
    widened = (
        own if at in factors else next(wide for wide in (_FLAG, INT32, _ANY) if own.within(wide))
        for at, own in enumerate(ranges)
    )
    return Simplified(step, tuple(widened))


class VectorCode(ABC):
    """A function of 64-bit arguments, called "update". A subclass writes its loop.

    `key` holds the two words of this step's key for `random`, in every lane.
    """

    def __init__(self, simplified: Simplified, lanes: int = LANES, arguments: int = 7) -> None:
        self.lanes = lanes
        self.narrow, self.wide, self.doubles = (
            ir.VectorType(kind, lanes) for kind in (I32, I64, ir.DoubleType())
        )
        (self.step, self.ranges), self.module = simplified, ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(I64, [I64] * arguments), "update")
        self.b = ir.IRBuilder(self.function.append_basic_block())
        self.values: list[Any] = []
        self.key: list[Any] = []

    @abstractmethod
    def _operand(self, op: Op) -> Any:
        """The lanes of a state, port or register, or of the noise level."""

    @abstractmethod
    def _identities(self) -> Any:
        """The number by which each lane draws."""

    def _look_up(self, number: int, index: Any) -> Any:
        raise NotImplementedError("only neurons have tables")

    def _met_limit(self, op: Op, lanes: Any) -> None:  # noqa: B027
        """Told where a wrap or saturation has changed a value."""

    def _evaluate(self) -> None:
        """Fills `values`, for the lanes at hand."""
        self.values = []
        for position, op in enumerate(self.step.ops):
            self.values.append(self._value(op, position))

    def _everywhere(self, word: Any) -> Any:
        return splat(self.b, self.b.trunc(word, I32), self.lanes)

    def _pointer(self, base: Any, offset: int, pointee: Any) -> Any:
        return self.b.inttoptr(self.b.add(base, I64(offset)), pointee.as_pointer())

    def _any(self, lanes: Any) -> Any:
        bits = self.b.bitcast(self._truth(lanes), ir.IntType(self.lanes))
        return self.b.icmp_unsigned("!=", bits, bits.type(0))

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
            return self.narrow(op.immediate)
        if op.code == "random":
            return self._random(op.immediate)
        if not op.args:
            return self._operand(op)
        ranges = [self.ranges[arg] for arg in op.args]
        kind = self.narrow if all(r.within(INT32) for r in (bound, *ranges)) else self.wide
        args = [self.values[arg] for arg in op.args]
        if op.code == "select" and bound.within(_FLAG) and args[2].type.element.width == 1:
            value = self.b.select(*map(self._truth, args))  # Flags stay in mask registers.
        elif op.code == "select":
            value = self.b.select(self._truth(args[0]), *(self._as(arg, kind) for arg in args[1:]))
        else:
            value = self._arithmetic(op, [self._as(arg, kind) for arg in args], ranges)
        narrows = value.type == self.wide and bound.within(INT32)
        return self._as(value, self.narrow) if narrows else value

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
                if kind == self.wide:
                    return b.sdiv(*pair)
                # Exact, and no CPU divides int vectors.
                return b.fptosi(b.fdiv(*(b.sitofp(number, self.doubles) for number in pair)), kind)
            case "mul_double":
                product = b.fmul(*(b.sitofp(number, self.doubles) for number in args))
                return b.fptosi(b.fmul(product, self.doubles(2.0**-op.immediate)), kind)
            case "binomial":
                return self._binomial(op.immediate, *args)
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
        in_floats = (
            all(own.magnitude <= 2**24 for own in ranges) and product.magnitude >> shift < 2**24
        )
        if op.code == "mul_trunc" and in_floats and self.lanes == 16 and has_avx512():
            return self._product_in_floats(x, factor, shift)
        fits = (
            x.type == self.narrow
            and Interval(product.low, product.high + unity).within(INT32)
            and shift < 31
        )
        decays = op.code == "mul_trunc" and shift < 15 and ranges[1].within(Interval(0, unity))
        lost = Interval(unity - ranges[1].high, unity - ranges[1].low).times(ranges[0])
        if (
            decays
            and not fits
            and x.type == self.narrow
            and Interval(lost.low, lost.high + unity).within(INT32)
        ):
            # A slow decay loses little, so the product that gives the loss fits.
            nudge = b.and_(b.not_(b.ashr(x, self.narrow(31))), self.narrow(unity - 1))
            return b.sub(
                x,
                b.ashr(
                    b.add(b.mul(x, b.sub(self.narrow(unity), factor)), nudge), self.narrow(shift)
                ),
            )
        if decays and not fits and x.type == self.narrow:
            # Split at the shift, both halves of the product stay within 32 bits.
            factor, mask = b.and_(factor, self.narrow(2**15 - 1)), self.narrow(unity - 1)
            low = b.add(b.mul(b.and_(x, mask), factor), b.and_(b.ashr(x, self.narrow(31)), mask))
            return b.add(
                b.mul(b.ashr(x, self.narrow(shift)), factor), b.lshr(low, self.narrow(shift))
            )
        kind = self.narrow if fits else self.wide
        exact = b.mul(self._as(x, kind), self._as(factor, kind))
        nudge = kind(unity >> 1)
        if op.code == "mul_trunc":
            nudge = b.and_(b.ashr(exact, kind(kind.element.width - 1)), kind(unity - 1))
        return b.ashr(b.add(exact, nudge), kind(shift))

    def _product_in_floats(self, x: Any, factor: Any, shift: int) -> Any:
        """Exact, as rounding towards zero passes no whole number that a float can hold."""
        b, floats = self.b, ir.VectorType(ir.FloatType(), 16)
        pair = b.sitofp(x, floats), b.fmul(b.sitofp(factor, floats), floats(2.0**-shift))
        product = llvm_call(b, "x86.avx512.mul.ps.512", floats, *pair, I32(_TOWARDS_ZERO))
        return b.fptosi(product, self.narrow)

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
        self._met_limit(op, b.icmp_signed("!=", value, x))
        return value

    def _random(self, stream: int) -> Any:
        b, salt = self.b, word(self.narrow, stream * interpreter.STREAM)
        bits = mixed_lanes(
            b, self._identities(), b.add(self.key[0], salt), b.xor(self.key[1], salt)
        )
        return b.lshr(bits, self.narrow(32 - interpreter.RANDOM_BITS))

    def _binomial(self, stream: int, trials: Any, chance: Any) -> Any:
        """A loop that ends with the lane that has most trials."""
        b, draw, entry = self.b, self._random(stream), self.b.block
        trials, chance = (
            self._as(
                self._most(self._least(x, x.type(interpreter.MOST_TRIALS)), x.type(0)), self.narrow
            )
            for x in (trials, chance)
        )
        loop, done = self.function.append_basic_block(), self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        trial, hits = b.phi(self.narrow), b.phi(self.narrow)
        bits = mixed_lanes(b, draw, b.mul(trial, word(self.narrow, interpreter.STREAM)), trial)
        hit = b.icmp_signed("<", b.lshr(bits, self.narrow(24)), chance)
        more = b.sub(hits, b.sext(b.and_(hit, b.icmp_signed("<", trial, trials)), self.narrow))
        following = b.add(trial, self.narrow(1))
        for phi, after in ((trial, following), (hits, more)):
            phi.add_incoming(self.narrow(0), entry)
            phi.add_incoming(after, loop)
        b.cbranch(self._any(b.icmp_signed("<", following, trials)), loop, done)
        b.position_at_end(done)
        return more
