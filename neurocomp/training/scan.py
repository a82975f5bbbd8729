"""The steps of one loop of populations, as a single operation with a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.arrays import Array
from neurocomp.training import scan_engine as engine
from neurocomp.training import step_kernels as k
from neurocomp.training.events import matrix_gradient, room_for_events
from neurocomp.training.layers import Layer, Path


class Member(NamedTuple):
    """A population of a loop. The sources of its `paths` are places among the members.

    `sums` is its input from outside, (samples, steps, ports, size). `past` has the spikes before
    this window, and `state` (samples, states, size) is where that left it. `keys` are for noise.
    """

    layer: Layer
    paths: Sequence[Path]
    sums: Tensor
    past: Tensor
    state: Tensor | None
    traced: Sequence[int]
    keys: Array | None


class Scanned(NamedTuple):
    """`spikes` follow the past ones. `traces` is (samples, steps, traced, size)."""

    spikes: Tensor
    traces: Tensor
    state: Tensor


def can_fuse(members: Sequence[Member]) -> bool:
    """The machine code runs on the CPU, and within a loop it knows only matrices of float32."""
    inner = [path for member in members for path in member.paths]
    return all(path.values.dtype == torch.float32 and not path.kernel for path in inner)


class _Tables:
    """What the engine reads, and the tensors that its addresses point into."""

    def __init__(self, members: Sequence[Member], steps: range) -> None:
        self.layers, self.window = [member.layer for member in members], (steps.start, len(steps))
        self.inner = [(at, path) for at, member in enumerate(members) for path in member.paths]
        self.samples, self._held = len(members[0].sums), list[Any]()
        self.members, self.paths = (
            np.zeros(len(members), engine.MEMBER),
            np.zeros(len(self.inner), engine.PATH),
        )
        self.arguments = np.zeros((len(members), len(k.ARGUMENTS)), np.int64)
        widest = max(member.sums.shape[3] for member in members)
        self.spare = self.hold(room_for_events()), self.hold(np.empty(widest))
        for at, (_, path) in enumerate(self.inner):
            parts = np.array([self.hold(part) for part in path.floored], np.int64)
            self.paths[at] = (
                path.source,
                path.port,
                path.delay,
                self.hold(path.values),
                self.hold(parts),
                len(parts),
            )
        for at, member in enumerate(members):
            self._describe(at, member)

    def hold(self, array: Tensor | Array) -> int:
        self._held.append(
            own := array.detach().contiguous() if isinstance(array, Tensor) else array
        )
        return own.data_ptr() if isinstance(own, Tensor) else int(own.ctypes.data)

    def _describe(self, at: int, member: Member) -> None:
        layer, record, (*_, ports, size) = member.layer, self.members[at], member.sums.shape
        step, clears, constants = (
            layer.recipe.step,
            layer.neurons.clears,
            self.hold(layer.constants.int()),
        )
        self.arguments[at, [k.SIZE, k.CONSTANTS, k.TABLES, k.WIDTHS]] = (
            size,
            constants,
            self.hold(layer.tables),
            self.hold(layer.per_width),
        )
        record["forward"], record["backward"] = k.step_kernels(layer.recipe)
        record["first_path"] = sum(owner < at for owner, _ in self.inner)
        fields = {
            "last_path": record["first_path"] + len(member.paths),
            "arguments": self.arguments[at].ctypes.data,
            "size": size,
            "ports": ports,
            "states": len(step.states),
            "item": member.sums.element_size(),
            "memory": member.past.shape[1],
            "traced": len(member.traced),
            "traced_rows": self.hold(np.array(member.traced, np.int64)),
            "initial": constants + 4 * size * len(step.registers),
            "start": 0 if member.state is None else self.hold(member.state.int()),
            "keys": 0 if member.keys is None else self.hold(member.keys),
        } | ({"clear_interval": clears.interval, "clear_first": clears.first} if clears else {})
        for name, value in fields.items():
            record[name] = value

    def run(self, kernel: Any) -> Any:
        return kernel(self.members, self.paths, self.samples, self.window, self.spare)


class _Scan(torch.autograd.Function):
    """Its tensors are each member's sums, then each one's constants, then the inner matrices."""

    @staticmethod
    def forward(context: Any, members: Sequence[Member], steps: range, *tensors: Tensor) -> Any:
        tables, found, all_sums = _Tables(members, steps), list[Scanned](), []
        for record, member in zip(tables.members, members, strict=True):
            # What arrives from within the loop is added in place.
            sums = (
                member.sums.clone(memory_format=torch.contiguous_format)
                if member.paths
                else member.sums.contiguous()
            )
            samples, memory, size = member.past.shape
            spikes = sums.new_empty(samples, memory + len(steps), size)
            spikes[:, :memory] = member.past
            traces = sums.new_empty(
                samples, len(steps), len(member.traced), size, dtype=torch.float64
            )
            state = sums.new_empty(samples, int(record["states"]), size, dtype=torch.int32)
            for name, own in {
                "sums": sums,
                "spikes": spikes,
                "traces": traces,
                "end": state,
            }.items():
                record[name] = own.data_ptr()
            found.append(Scanned(spikes, traces, state))
            all_sums.append(sums)
        left = found[0].state.new_tensor(tables.run(engine.forward), dtype=torch.bool)
        context.tables = tables
        context.set_materialize_grads(False)
        context.save_for_backward(*all_sums, *(own.spikes for own in found if tables.inner))
        return left, *(tensor for own in found for tensor in own)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        tables, saved = context.tables, context.saved_tensors
        count, steps, held = len(tables.layers), tables.window[1], list[Tensor]()
        d_sums, d_constants = list[Tensor](), list[Tensor]()
        for at, (record, layer, sums) in enumerate(
            zip(tables.members, tables.layers, saved, strict=False)
        ):
            (d_spikes, d_traces), size = gradients[1 + 3 * at : 3 + 3 * at], sums.shape[3]
            if d_spikes is None:
                d_spikes = sums.new_zeros(len(sums), int(record["memory"]) + steps, size)
            elif tables.inner:
                d_spikes = d_spikes.clone(memory_format=torch.contiguous_format)
            rows = (engine.TOGETHER if tables.inner else 1) * int(record["states"])
            own = {
                "sums": sums,
                "d_sums": torch.empty_like(sums),
                "d_spikes": d_spikes.contiguous(),
                "d_state": sums.new_empty(rows, size, dtype=torch.float32),
                "history": sums.new_empty(rows, steps, size, dtype=torch.int32),
            } | ({} if d_traces is None else {"d_traces": d_traces.contiguous()})
            record["d_traces"] = 0
            for name, tensor in own.items():
                record[name] = tensor.data_ptr()
            held += own.values()
            d_sums.append(own["d_sums"])
            d_constants.append(sums.new_zeros(layer.constants.shape, dtype=torch.float32))
            tables.arguments[at, k.D_CONSTANTS] = first = d_constants[-1].data_ptr()
            record["d_initial"] = first + 4 * size * len(layer.recipe.step.registers)
        tables.run(engine.backward)
        d_matrices = []
        for at, path in tables.inner:
            sent = delayed(saved[count + path.source], path.delay, steps)
            d_matrices.append(
                matrix_gradient(sent, d_sums[at][:, :, path.port])
                if path.values.requires_grad
                else None
            )
        return None, None, *d_sums, *d_constants, *d_matrices


def delayed(spikes: Tensor, delay: int, steps: int) -> Tensor:
    """Of spikes that follow their past, those that arrive in the window's steps."""
    return (
        spikes
        if spikes.shape[1] == steps
        else spikes.narrow(1, spikes.shape[1] - steps - delay, steps)
    )


def fused_scan(members: Sequence[Member], steps: range) -> tuple[list[Scanned], Tensor]:
    """Also gives whether any value left its range."""
    tensors = [member.sums for member in members] + [member.layer.constants for member in members]
    tensors += [path.values for member in members for path in member.paths]
    left, *found = _Scan.apply(members, steps, *tensors)  # type: ignore[no-untyped-call]
    return [Scanned(*found[at : at + 3]) for at in range(0, len(found), 3)], left
