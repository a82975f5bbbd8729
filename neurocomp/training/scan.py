"""The steps of one loop of populations, as a single operation with a gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address
from neurocomp.training import scan_engine as engine
from neurocomp.training import step_kernels as k
from neurocomp.training.events import EVENT_ROOM, matrix_gradient
from neurocomp.training.layers import Layer, Path
from neurocomp.training.threads import in_parts, parts_for, room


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


def _zeros_for(parts: int, count: int, dtype: Any) -> tuple[Array, Array]:
    """A row for each part to itself, and the address of each."""
    rows, addresses = room(parts, count * np.dtype(dtype).itemsize)
    rows[:] = 0
    return rows.view(dtype), addresses


class _Tables:
    """What the engine reads, and the tensors that its addresses point into."""

    def __init__(self, members: Sequence[Member], steps: range) -> None:
        self.layers, self.steps = [member.layer for member in members], len(steps)
        self.inner = [(at, path) for at, member in enumerate(members) for path in member.paths]
        samples, self._held = len(members[0].sums), list[Any]()
        self.parts = parts = parts_for(samples, 4 * sum(own.sums.numel() for own in members))
        self.together = engine.TOGETHER if self.inner else 1
        self.arguments = list[Array]()
        self.members = np.zeros((parts, len(members)), engine.MEMBER)
        for at, member in enumerate(members):
            self._describe(at, member)
        paths = self.hold(np.array([self._path(path) for _, path in self.inner], engine.PATH))
        first, apart = address(self.members), self.members.strides[0]
        shared = len(members), paths, self.together, steps.start, len(steps)
        bounds = pairwise(samples * part // parts for part in range(parts + 1))
        self.jobs = np.array(
            [(first + apart * part, *shared, *own, 0) for part, own in enumerate(bounds)],
            engine.JOB,
        )

    def hold(self, array: Tensor | Array) -> int:
        self._held.append(
            own := array.detach().contiguous() if isinstance(array, Tensor) else array
        )
        return own.data_ptr() if isinstance(own, Tensor) else address(own)

    def _path(self, path: Path) -> tuple[int, ...]:
        parts = self.hold(np.array([self.hold(part) for part in path.floored], np.int64))
        return path.source, path.port, path.delay, self.hold(path.values), parts, len(path.floored)

    def _describe(self, at: int, member: Member) -> None:
        layer, (*_, ports, size) = member.layer, member.sums.shape
        step, clears = layer.recipe.step, layer.neurons.clears
        constants = self.hold(layer.constants.detach().int())
        given, arguments = _zeros_for(self.parts, len(k.ARGUMENTS), np.int64)
        self.arguments.append(given)
        given[:, k.SIZE], given[:, k.CONSTANTS] = size, constants
        given[:, k.TABLES], given[:, k.WIDTHS] = self.hold(layer.tables), self.hold(layer.per_width)
        first_path = sum(owner < at for owner, _ in self.inner)
        forward, backward = k.step_kernels(layer.recipe)
        self.point(
            at,
            forward=forward,
            backward=backward,
            first_path=first_path,
            last_path=first_path + len(member.paths),
            arguments=arguments,
            size=size,
            ports=ports,
            states=len(step.states),
            item=member.sums.element_size(),
            memory=member.past.shape[1],
            traced=len(member.traced),
            traced_rows=self.hold(np.array(member.traced, np.int64)),
            initial=constants + 4 * size * len(step.registers),
            start=0 if member.state is None else self.hold(member.state.int()),
            keys=0 if member.keys is None else self.hold(member.keys),
            clear_interval=clears.interval if clears else 0,
            clear_first=clears.first if clears else 0,
        )

    def point(self, at: int, **fields: Any) -> None:
        """Sets a member's fields, to one value for all parts or to one for each."""
        for name, value in fields.items():
            self.members[name][:, at] = value.data_ptr() if isinstance(value, Tensor) else value

    def lend(self, at: int, held: list[Any], **sizes: int) -> None:
        """Gives each part of a member so many bytes of its own, for as long as `held` lasts."""
        for name, size in sizes.items():
            rows, self.members[name][:, at] = room(self.parts, size)
            held.append(rows)

    def run(self, callback: Callable[[], int]) -> None:
        in_parts(callback, self.parts, self.jobs)


class _Scan(torch.autograd.Function):
    """Its tensors are each member's sums, then each one's constants, then the inner matrices."""

    @staticmethod
    def forward(context: Any, members: Sequence[Member], steps: range, *tensors: Tensor) -> Any:
        tables, found, all_sums = _Tables(members, steps), list[Scanned](), []
        held: list[Any] = []
        for at, member in enumerate(members):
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
            states = len(member.layer.recipe.step.states)
            state = sums.new_empty(samples, states, size, dtype=torch.int32)
            tables.point(at, sums=sums, spikes=spikes, traces=traces, end=state)
            if member.paths:
                tables.lend(at, held, events=EVENT_ROOM, spare=4 * size)
            found.append(Scanned(spikes, traces, state))
            all_sums.append(sums)
        tables.run(engine.forward)
        left = found[0].state.new_full((), any(tables.jobs["left"]), dtype=torch.bool)
        context.tables = tables
        context.set_materialize_grads(False)
        context.save_for_backward(*all_sums, *(own.spikes for own in found if tables.inner))
        return left, *(tensor for own in found for tensor in own)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        tables, saved = context.tables, context.saved_tensors
        count, steps, held = len(tables.layers), tables.steps, list[Any]()
        d_sums, shares = list[Tensor](), list[Array]()
        for at, (layer, sums) in enumerate(zip(tables.layers, saved, strict=False)):
            (d_spikes, d_traces), size = gradients[1 + 3 * at : 3 + 3 * at], sums.shape[3]
            if d_spikes is None:
                memory = int(tables.members["memory"][0, at])
                d_spikes = sums.new_zeros(len(sums), memory + steps, size)
            elif tables.inner:
                d_spikes = d_spikes.clone(memory_format=torch.contiguous_format)
            d_spikes, d_traces = (
                d_spikes.contiguous(),
                0 if d_traces is None else d_traces.contiguous(),
            )
            held += d_spikes, d_traces
            d_sums.append(torch.empty_like(sums))
            rows, d_constants = _zeros_for(tables.parts, layer.constants.numel(), np.float32)
            shares.append(rows)
            tables.arguments[at][:, k.D_CONSTANTS] = d_constants
            step = layer.recipe.step
            d_initial = d_constants + 4 * size * len(step.registers)
            tables.point(
                at,
                sums=sums,
                d_sums=d_sums[-1],
                d_spikes=d_spikes,
                d_traces=d_traces,
                d_initial=d_initial,
            )
            state = 4 * tables.together * len(step.states) * size
            tables.lend(at, held, d_state=state, history=state * steps, spare=8 * size)
        tables.run(engine.backward)
        totals = [
            torch.from_numpy(own.sum(axis=0, dtype=float).reshape(layer.constants.shape))
            for own, layer in zip(shares, tables.layers, strict=True)
        ]
        d_matrices = []
        for at, path in tables.inner:
            sent = delayed(saved[count + path.source], path.delay, steps)
            d_matrices.append(
                matrix_gradient(sent, d_sums[at][:, :, path.port])
                if path.values.requires_grad
                else None
            )
        return None, None, *d_sums, *totals, *d_matrices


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
