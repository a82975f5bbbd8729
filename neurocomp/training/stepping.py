"""The steps of one loop of populations in torch's own operations, for any device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neurocomp.ir.interpreter import FULL_NOISE, noise_operands
from neurocomp.training.layers import Layer
from neurocomp.training.neurons import TorchStep
from neurocomp.training.scan import Member, Scanned


def _torch_step(layer: Layer, exact: bool) -> TorchStep:
    step = layer.recipe.step
    registers = layer.constants[: len(step.registers)].unbind()
    tables = (
        torch.split(layer.tables.double(), list(layer.recipe.table_sizes)) if step.tables else ()
    )
    return TorchStep(
        layer.recipe, registers, tables, layer.per_width, layer.recipe.ranges if exact else None
    )


def _noise(member: Member, step: int) -> dict[str, Sequence[Tensor]]:
    if member.keys is None:
        return {}
    keys, neurons = member.keys.T[..., None], np.arange(member.sums.shape[3])
    drawn = noise_operands(keys, step, neurons, member.layer.recipe.step.streams, FULL_NOISE)
    return {
        code: [member.layer.constants.new_tensor(x) for x in own] for code, own in drawn.items()
    }


def stepped_scan(
    members: Sequence[Member], steps: range, exact: bool, running: Tensor | None = None
) -> tuple[list[Scanned], Tensor]:
    """As `fused_scan`. Unless `exact`, nothing is rounded, wrapped or clipped.

    `running` is (samples, steps, 1), and false in the padding.
    """
    functions = [_torch_step(member.layer, exact) for member in members]
    initial = [
        own.layer.constants[len(own.layer.recipe.step.registers) :].unbind() for own in members
    ]
    states: list[Sequence[Tensor]] = [
        first if own.state is None else own.state.double().unbind(1)
        for own, first in zip(members, initial, strict=True)
    ]
    sent, outside = (
        [list(getattr(own, name).unbind(1)) for own in members] for name in ("past", "sums")
    )
    traces: list[list[Tensor]] = [[] for _ in members]
    for row, step in enumerate(steps):
        for at, member in enumerate(members):
            ports, clears = list(outside[at][row].unbind(1)), member.layer.neurons.clears
            for path in member.paths:
                arriving = sent[path.source][members[path.source].past.shape[1] + row - path.delay]
                ports[path.port] = ports[path.port] + path.carry(arriving)
            before = initial[at] if clears and clears.due(step) else states[at]
            after, spikes = functions[at](
                before,
                [port.double() for port in ports],
                _noise(member, step),
                None if running is None else running[:, row],
            )
            states[at] = [state.expand_as(ports[0]) for state in after]
            sent[at].append(
                ports[0].detach()
                if spikes is None
                else spikes.expand_as(ports[0]).to(ports[0].dtype)
            )
            traces[at] += [states[at][number] for number in member.traced]
    found = []
    for at, member in enumerate(members):
        samples, _, _, size = member.sums.shape
        traced = torch.stack(traces[at], 1) if traces[at] else initial[at][0].new_empty(0)
        traced = traced.view(samples, len(steps), len(member.traced), size)
        found.append(
            Scanned(torch.stack(sent[at], 1), traced, torch.stack([*states[at]], 1).detach())
        )
    return found, torch.stack([function.left_range for function in functions]).any()
