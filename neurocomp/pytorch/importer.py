"""`nc.from_torch`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from neurocomp.base.arrays import Array, positive_number
from neurocomp.base.errors import GraphError, InputError
from neurocomp.frontend.graph import Graph
from neurocomp.ir.parameters import Option
from neurocomp.pytorch.assembly import Assembly
from neurocomp.pytorch.frameworks import is_known
from neurocomp.pytorch.heads import Head
from neurocomp.pytorch.layers import VOLTAGE
from neurocomp.pytorch.proof import prove
from neurocomp.pytorch.stirring import kind_of, second_trial
from neurocomp.pytorch.tracing.borrowing import require_module, tensor_for
from neurocomp.pytorch.tracing.tracer import numbers_of
from neurocomp.pytorch.trial import Trial, first_trial


def from_torch(
    module: nn.Module,
    example: torch.Tensor | Array | tuple[object, ...],
    *,
    input_kind: Literal["spikes", "current"] | None = None,
    step_ms: float | None = None,
) -> Graph:
    """The graph of a model made with snnTorch, SpikingJelly, Sinabs or Norse.

    `example` is what the module is called with, or a tuple of its arguments; a few samples will
    do. The graph takes (samples, steps, ...) as any other. It is checked against the module, which
    is left as it was, and `GraphError` names the first layer that differs or has no counterpart.

    The input is taken for spikes if the example holds only counts, unless `input_kind` says
    otherwise. `step_ms` is the real time of a step: Norse's `dt`, or else 1.

    >>> import snntorch, torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 2), snntorch.Leaky(0.9, init_hidden=True))
    >>> graph = nc.from_torch(model, torch.ones(3, 4))
    >>> nc.simulate(graph, np.ones((10, 4))).output.shape
    (10, 2)
    """
    require_module(module)
    if input_kind is not None:
        Option(("spikes", "current")).read("input_kind", input_kind, ())
    arguments = _arguments(module, example)
    tensors = [own for own in arguments if isinstance(own, torch.Tensor)]
    trial = first_trial(module, arguments)
    kinds = {name: input_kind or kind_of(x) for name, x in zip(trial.inputs, tensors, strict=True)}
    stated = [layer.neurons.step_ms for layer in trial.layers]
    step_ms = next(filter(None, stated), 1.0) if step_ms is None else step_ms
    assembly = Assembly(trial, kinds, positive_number(step_ms, "step_ms"))
    other = second_trial(trial)
    graph = assembly.graph(other)
    silent = prove(graph, assembly.outputs, trial, "on the example")
    silent &= prove(graph, assembly.outputs, other, f"on another input, of {other.steps} steps")
    graph.graph["note"] = _note(trial, assembly.outputs, _silent(trial, silent))
    return graph


def _arguments(module: nn.Module, example: Any) -> list[Any]:
    arguments = [
        tensor_for(module, own) if isinstance(own, np.ndarray) else own
        for own in (example if isinstance(example, tuple) else (example,))
    ]
    if not (tensors := [own for own in arguments if isinstance(own, torch.Tensor)]):
        raise InputError(
            f"the example is a {type(example).__name__} that holds no input; pass the tensor that "
            "the module is called with, or a tuple of its arguments"
        )
    if not all(own.numel() and np.isfinite(numbers_of(own)).all() for own in tensors):
        raise InputError("the example is empty, or holds a value that is not finite")
    return arguments


def _silent(trial: Trial, names: set[str]) -> list[str]:
    silent = [layer for layer in trial.layers if layer.name in names]
    for layer in silent:
        if not is_known(layer.neurons.module):
            raise GraphError(
                f"{layer.place} is of a class that we do not know, and never fired, so nothing "
                "shows that it acts as its parent does; pass an example on which it fires"
            )
    return [layer.name for layer in silent]


def _note(trial: Trial, outputs: Mapping[str, Head], silent: list[str]) -> str:
    step = "one step a call" if trial.one_step_a_call else f"{trial.layout}, {trial.steps} steps"
    parts = [f"read from PyTorch, where the example was taken as {step}"]
    for name, head in outputs.items():
        parts += [f"the output is the voltage of {name!r}"] * (head.bare == name + VOLTAGE)
        over_time = [f"{head.total} over time"] * bool(head.total)
        if last := [*over_time, *head.endings]:
            parts.append(f"{name!r} comes before the module's {' and '.join(last)}")
    parts += [f"{', '.join(map(repr, silent))} never fired in the check"] * bool(silent)
    return "; ".join(parts)
