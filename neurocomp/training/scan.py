"""The steps of one loop of populations, as a single operation with a gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address
from neurocomp.training import scan_engine as engine
from neurocomp.training import step_kernels as k
from neurocomp.training.blocks import copied_block, empty_block
from neurocomp.training.events import matrix_gradient
from neurocomp.training.layers import Layer, Path
from neurocomp.training.row_sums import WORD_ROOM
from neurocomp.training.threads import in_parts, padded, parts_for

_ARGUMENT_ROOM = 8 * len(k.ARGUMENTS)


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

    def __init__(self, members: Sequence[Member], steps: range, lengths: Array | None) -> None:
        self.layers, self.steps = [member.layer for member in members], steps
        self.inner = [(at, path) for at, member in enumerate(members) for path in member.paths]
        self.samples, self._held = len(members[0].sums), list[Any]()
        self.parts = parts_for(self.samples, 4 * sum(own.sums.numel() for own in members))
        self.lengths = 0 if lengths is None else self.hold(lengths.astype(np.int64))
        self.together = engine.TOGETHER if self.inner else 1
        self.members = [self._fields(at, member) for at, member in enumerate(members)]
        paths = [self._path(path) for _, path in self.inner]
        self.paths = self.hold(np.array(paths, engine.PATH)) if paths else 0

    def hold(self, array: Tensor | Array) -> int:
        self._held.append(
            own := array.detach().contiguous() if isinstance(array, Tensor) else array
        )
        return own.data_ptr() if isinstance(own, Tensor) else address(own)

    def _path(self, path: Path) -> tuple[int, ...]:
        parts = self.hold(np.array([self.hold(part) for part in path.floored], np.int64))
        return path.source, path.port, path.delay, self.hold(path.values), parts, len(path.floored)

    def _fields(self, at: int, member: Member) -> dict[str, int]:
        layer, (*_, ports, size) = member.layer, member.sums.shape
        step, clears = layer.recipe.step, layer.neurons.clears
        first_path = sum(owner < at for owner, _ in self.inner)
        forward, backward = k.step_kernels(layer.recipe)
        return {
            "forward": forward,
            "backward": backward,
            "first_path": first_path,
            "last_path": first_path + len(member.paths),
            "size": size,
            "ports": ports,
            "states": len(step.states),
            "registers": len(step.registers),
            "item": member.sums.element_size(),
            "memory": member.past.shape[1],
            "traced": len(member.traced),
            "traced_rows": self.hold(np.array(member.traced, np.int64)) if member.traced else 0,
            "constants": self.hold(layer.constants.int()),
            "tables": self.hold(layer.tables),
            "widths": self.hold(layer.per_width),
            "start": 0 if member.state is None else self.hold(member.state.int()),
            "keys": 0 if member.keys is None else self.hold(member.keys),
            "clear_interval": clears.interval if clears else 0,
            "clear_first": clears.first if clears else 0,
        }

    def point(self, at: int, **tensors: Tensor | None) -> None:
        for name, tensor in tensors.items():
            self.members[at][name] = 0 if tensor is None else tensor.data_ptr()

    def run(self, callback: Callable[[], int], needs: Sequence[Mapping[str, int]]) -> bool:
        """Each part gets the bytes that each member `needs`, by field. It gives whether any value
        left its range."""
        starts = accumulate((padded(size) for own in needs for size in own.values()), initial=0)
        offsets = [{name: next(starts) for name in own} for own in needs]
        room = np.empty((self.parts, next(starts)), np.uint8)
        first, rows = address(room), list[list[int]]()
        for base in range(first, first + room.size, room.shape[1]):
            for shared, own in zip(self.members, offsets, strict=True):
                fields = shared | {name: base + offset for name, offset in own.items()}
                rows.append([fields.get(name, 0) for name in engine.MEMBER.names or ()])
        members, count = np.array(rows, np.int64), len(needs)
        first, apart = address(members), count * members.strides[0]
        common = count, self.paths, self.together, self.steps.start, len(self.steps), self.lengths
        bounds = pairwise(self.samples * part // self.parts for part in range(self.parts + 1))
        jobs = np.array(
            [(first + apart * part, *common, *own, 0) for part, own in enumerate(bounds)],
            engine.JOB,
        )
        in_parts(callback, self.parts, jobs)
        return any(jobs["left"])


class _Scan(torch.autograd.Function):
    """Its tensors are each member's sums, then each one's constants, then the inner matrices."""

    @staticmethod
    def forward(context: Any, tables: _Tables, members: Sequence[Member], *tensors: Tensor) -> Any:
        steps, found, all_sums = tables.steps, list[Scanned](), []
        needs = []
        for at, member in enumerate(members):
            # What arrives from within the loop is added in place.
            sums = copied_block(member.sums) if member.paths else member.sums.contiguous()
            samples, memory, size = member.past.shape
            spikes = empty_block(sums, samples, memory + len(steps), size)
            spikes[:, :memory] = member.past
            traces = sums.new_empty(
                samples, len(steps), len(member.traced), size, dtype=torch.float64
            )
            states = len(member.layer.recipe.step.states)
            state = sums.new_empty(samples, states, size, dtype=torch.int32)
            tables.point(at, sums=sums, spikes=spikes, traces=traces, end=state)
            needs.append(
                {
                    "arguments": _ARGUMENT_ROOM,
                    "words": WORD_ROOM * bool(member.paths),
                    "spare": 4 * size,
                }
            )
            found.append(Scanned(spikes, traces, state))
            all_sums.append(sums)
        left = found[0].state.new_full((), tables.run(engine.forward, needs), dtype=torch.bool)
        context.tables = tables
        context.set_materialize_grads(False)
        context.save_for_backward(*all_sums, *(own.spikes for own in found if tables.inner))
        return left, *(tensor for own in found for tensor in own)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        tables, saved = context.tables, context.saved_tensors
        count, steps, held = len(tables.layers), len(tables.steps), list[Any]()
        d_sums, shares, needs = list[Tensor](), list[Tensor](), []
        for at, (layer, sums) in enumerate(zip(tables.layers, saved, strict=False)):
            (d_spikes, d_traces), size = gradients[1 + 3 * at : 3 + 3 * at], sums.shape[3]
            if d_spikes is None:
                memory = tables.members[at]["memory"]
                d_spikes = sums.new_zeros(len(sums), memory + steps, size)
            elif tables.inner:
                d_spikes = copied_block(d_spikes)
            d_spikes, d_traces = (
                d_spikes.contiguous(),
                None if d_traces is None else d_traces.contiguous(),
            )
            held += d_spikes, d_traces
            d_sums.append(empty_block(sums, *sums.shape))
            shares.append(layer.constants.new_empty(tables.parts, *layer.constants.shape))
            tables.point(
                at,
                sums=sums,
                d_sums=d_sums[-1],
                d_spikes=d_spikes,
                d_traces=d_traces,
                shares=shares[-1],
            )
            state = 4 * tables.together * len(layer.recipe.step.states) * size
            needs.append(
                {
                    "arguments": _ARGUMENT_ROOM,
                    "spare": 8 * size,
                    "d_state": state,
                    "history": state * steps,
                    "d_constants": 4 * layer.constants.numel(),
                }
            )
        tables.run(engine.backward, needs)
        totals = [own.sum(dim=0) for own in shares]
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


def fused_scan(
    members: Sequence[Member], steps: range, lengths: Array | None = None
) -> tuple[list[Scanned], Tensor]:
    """Also gives whether any value left its range, within the samples' `lengths` if given."""
    tensors = [member.sums for member in members] + [member.layer.constants for member in members]
    tensors += [path.values for member in members for path in member.paths]
    left, *found = _Scan.apply(_Tables(members, steps, lengths), members, *tensors)  # type: ignore[no-untyped-call]
    return [Scanned(*found[at : at + 3]) for at in range(0, len(found), 3)], left
