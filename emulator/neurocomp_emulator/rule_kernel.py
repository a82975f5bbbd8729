"""Compiles a rule's step to vector machine code, for a run of synapses."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from llvmlite import ir

from neurocomp.base.intrinsics import I16, I32, I64, splat
from neurocomp.base.machine_code import machine_code
from neurocomp.ir.plasticity import Plasticity
from neurocomp.ir.simplify import simplified
from neurocomp.ir.step import Op
from neurocomp_emulator.vector_code import LANES, NARROW, VectorCode

_STORED = ir.VectorType(I16, LANES)


class _Emitter(VectorCode):
    """update(operands, variables, their stride in bytes, synapses, first identity, key, key).

    `operands` holds addresses: of the identities, of the draw, and of each register. Those of the
    registers in `single` point to one value for the whole run.
    """

    def __init__(self, plasticity: Plasticity, single: Collection[str]) -> None:
        super().__init__(simplified(plasticity.step, plasticity.ranges))
        self.single = single

    def emit(self) -> str:
        b, (operands, variables, stride, count, first, *key) = self.b, self.function.args
        self.key, self.first = [*map(self._everywhere, key)], self._everywhere(first)
        self.addresses = [
            b.load(self._pointer(operands, 8 * at, I64))
            for at in range(2 + len(self.step.registers))
        ]
        self.constants = {
            name: splat(b, b.load(self._pointer(address, 0, I32)), LANES)
            for name, address in zip(
                ("draw", *self.step.registers), self.addresses[1:], strict=True
            )
            if name == "draw" or name in self.single
        }
        entry, loop = b.block, self.function.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        self.index = b.phi(I64)
        here = b.add(variables, b.shl(self.index, I64(1)))
        rows = [
            self._pointer(b.add(here, b.mul(stride, I64(at))), 0, _STORED)
            for at in range(len(self.step.states))
        ]
        self.states = [b.sext(b.load(row, align=2), NARROW) for row in rows]
        self._evaluate()
        for row, at in zip(rows, self.step.updates, strict=True):
            b.store(self._as(self.values[at], _STORED), row, align=2)
        following = b.add(self.index, I64(LANES))
        self.index.add_incoming(I64(0), entry)
        self.index.add_incoming(following, loop)
        b.cbranch(
            b.icmp_signed("<", following, count), loop, done := self.function.append_basic_block()
        )
        b.position_at_end(done)
        b.ret(I64(0))
        return str(self.module)

    def _lanes(self, operand: int) -> Any:
        address = self.b.add(self.addresses[operand], self.b.shl(self.index, I64(2)))
        return self.b.load(self._pointer(address, 0, NARROW), align=4)

    def _operand(self, op: Op) -> Any:
        if op.code == "state":
            return self.states[op.immediate]
        name = "draw" if op.code == "port" else self.step.registers[op.immediate]
        return self.constants[name] if name in self.constants else self._lanes(2 + op.immediate)

    def _identities(self) -> Any:
        return self.b.add(self._lanes(0), self.first)


def rule_kernel(plasticity: Plasticity, single: Collection[str]) -> int:
    """The address of the machine code."""
    return machine_code(_Emitter(plasticity, single).emit())
