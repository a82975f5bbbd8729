"""What a module returned, sorted by sample and step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Shape
from neurocomp.pytorch.tracing.labels import (
    Traced,
    sample_of,
    stacked,
    stamp_of,
    step_of,
    trailing_shape,
)
from neurocomp.pytorch.tracing.signals import Operand
from neurocomp.pytorch.tracing.tracer import Tracer


class Returned(NamedTuple):
    """A returned tensor as it was before its `endings`, such as a softmax."""

    traced: Traced
    endings: tuple[str, ...]


class Table(NamedTuple):
    """`values` is (samples, steps, elements). The operands are the first sample's last two."""

    values: Array
    steps: Array
    operands: list[Operand]
    shape: Shape


def returned(result: Any, tracer: Tracer) -> list[Returned]:
    """Each tensor in the result that depends on the input."""
    if isinstance(result, Mapping):
        result = tuple(result.values())
    if isinstance(result, list | tuple):
        # A single figure beside other results is a loss or a rate.
        parts = [returned(own, tracer) for own in result if getattr(own, "ndim", 1)]
        return over_steps(parts) if isinstance(result, list) else [x for own in parts for x in own]
    if not isinstance(result, torch.Tensor) or not (traced := tracer.traced(result)).varies:
        return []
    endings: tuple[str, ...] = ()
    while (obstacle := tracer.obstacle_in(traced.labels)) and obstacle.ending:
        name, argument, made = obstacle.ending
        if not np.array_equal(made.ravel(), traced.values.ravel()):
            break
        traced, endings = argument, (name, *endings)
    return [Returned(Traced(*map(np.copy, traced)), endings)]


def over_steps(parts: list[list[Returned]]) -> list[Returned]:
    """The parts stacked, if each belongs to a step of its own; or else side by side."""
    forms = {tuple(x.traced.labels.shape for x in part) for part in parts}
    steps = {max((step_of(x.traced.labels).max() for x in part), default=0) for part in parts}
    blocked = all(any(x.traced.labels.min() < 0 for x in part) for part in parts)
    if len(forms) != 1 or (len(steps) < len(parts) and not blocked):
        return [x for part in parts for x in part]
    return [
        Returned(stacked([x.traced for x in own]), own[-1].endings)
        for own in zip(*parts, strict=True)
    ]


def tabulated(traced: Traced) -> Table:
    labels = traced.labels.ravel()
    samples, steps = len(np.unique(sample_of(labels))), np.unique(step_of(labels))
    counts = np.unique(stamp_of(labels), return_counts=True)[1]
    if not labels.all() or len(counts) != samples * len(steps) or counts.min() < counts.max():
        raise GraphError("what the module returns is not the same values for each sample and step")
    order = np.argsort(stamp_of(labels), kind="stable").reshape(samples, len(steps), -1)
    values, labels = traced.values.ravel()[order], labels[order]
    last = range(len(steps))[-2:]
    operands = [Operand.at(steps[at], Traced(values[0, at], labels[0, at])) for at in last]
    size, in_order = order.shape[2], (np.diff(order) == 1).all()
    shape = trailing_shape(traced.labels.shape, size) if in_order else (size,)
    return Table(values, steps, operands, shape)
