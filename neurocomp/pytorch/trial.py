"""One run of a module on an example, with all that was seen of it."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.pytorch.frameworks import neurons_of, snntorch, spikingjelly
from neurocomp.pytorch.layers import PROVED_SAMPLES, Layer, Names, Recorder
from neurocomp.pytorch.layouts import Layout, WrongLayout, layouts
from neurocomp.pytorch.tracing.borrowing import borrowed, call, replace_forward
from neurocomp.pytorch.tracing.labels import grid
from neurocomp.pytorch.tracing.results import Returned, over_steps, returned
from neurocomp.pytorch.tracing.signals import MixesSamples, Signal
from neurocomp.pytorch.tracing.tracer import Tracer, numbers_of

_CALLS = 32  # Of a module that takes one step in each.


class Trial:
    """`inputs` has the first samples of each input, as (samples, steps, ...)."""

    def __init__(self, module: nn.Module, example: Sequence[Any], layout: Layout) -> None:
        self.module, self.example, self.layout = module, example, layout
        self.tracer, self.names = Tracer(), Names()
        self.inputs: dict[str, Array] = {}
        self.returned: list[Returned] = []
        self.one_step_a_call = False
        self._sources: dict[int, tuple[str, Signal]] = {}
        for at, tensor in enumerate(example):
            if isinstance(tensor, torch.Tensor):
                name, arranged = self.names.new("input"), layout.arranged(numbers_of(tensor))
                self._sources[at] = (
                    name,
                    self.tracer.signals.source(name, arranged.shape[2:] or (1,)),
                )
        self._recorder = Recorder(self.tracer, self.names, len(arranged))

    @property
    def layers(self) -> list[Layer]:
        return self._recorder.layers

    @property
    def steps(self) -> int:
        return max((len(layer.drives) for layer in self.layers), default=0)

    def run(self, one_step_a_call: bool = False) -> Trial:
        self.one_step_a_call = one_step_a_call
        with borrowed(self.module, self.tracer), snntorch.apart_from_others(self.module):
            spikingjelly.clear_memories(self.module)
            for name, part in self.module.named_modules():
                if neurons := neurons_of(part):
                    neurons.clear()
                    replace_forward(part, self._recorder.recording(name, neurons))
            if one_step_a_call:
                self.returned = over_steps(self._calls())
            else:
                result = call(self.module, self.tracer, *self._arguments(step=0))
                self.returned = returned(result, self.tracer)
        self._require_steady()
        for name, values in self.inputs.items():
            shape = (len(values), self.steps, *values.shape[2:])
            self.inputs[name] = np.broadcast_to(values[:, : self.steps], shape)
        return self

    def _calls(self) -> list[list[Returned]]:
        passes_state = "state" in inspect.signature(self.module.forward).parameters
        results, state = [], dict[str, Any]()
        for step in range(1, _CALLS + 1):
            result = call(self.module, self.tracer, *self._arguments(step), **state)
            if passes_state and isinstance(result, tuple) and len(result) == 2:
                result, state = result[0], {"state": result[1]}
            results.append(returned(result, self.tracer))
        return results

    def _arguments(self, step: int) -> list[Any]:
        """Labelled copies. `step` is that of an input without an axis of time."""
        arguments = list(self.example)
        for at, (name, signal) in self._sources.items():
            tensor = arguments[at].detach().to_dense()
            tensor = arguments[at] = tensor.clone(memory_format=torch.contiguous_format)
            labels = self.layout.arranged(self.tracer.labels(tensor))
            samples, steps = labels.shape[:2]
            counted = np.array([step]) if self.layout.time_axis is None else np.arange(steps) + 1
            labels[...] = grid(samples, counted, signal.elements).reshape(labels.shape)
            values = self.layout.arranged(numbers_of(tensor))[:PROVED_SAMPLES]
            self.inputs[name] = values.reshape(*values.shape[:2], *signal.shape).copy()
        return arguments

    def _require_steady(self) -> None:
        if not self.layers:
            obstacles = (self.tracer.obstacle_in(own.traced.labels) for own in self.returned)
            cause = next(
                (o for o in obstacles if o and not isinstance(o.cause, MixesSamples)), None
            )
            raise GraphError(
                "the module runs no neuron that is known of snnTorch, SpikingJelly, Sinabs or "
                f"Norse{f', and {cause}' if cause else ''}; nc.training.from_ann converts a ReLU "
                "network"
            )
        held = self.layout.time_axis is None
        if self.steps == 1 and held and not self.one_step_a_call:
            return
        for layer in self.layers:
            if (own := len(layer.drives)) < max(self.steps, 2):
                raise WrongLayout(
                    f"{layer.place} takes {own} of {max(self.steps, 2)} steps; each layer must "
                    "keep its state, and take every step"
                )
            if layer.drives[-1] is not layer.drives[-2]:
                raise WrongLayout(
                    f"what feeds {layer.place} is worked out anew in each step, so no weights "
                    "give it. Noise, a BatchNorm for each step, a filter written by hand, or an "
                    "input that is cut into steps inside the module would do that, as would an "
                    "example of very few steps"
                )
        if not held and any(own.shape[1] < self.steps for own in self.inputs.values()):
            raise WrongLayout("the module takes more steps than its input has")


def first_trial(module: nn.Module, example: Sequence[Any]) -> Trial:
    """Under the first layout that makes sense of what the module does."""
    shapes = [tuple(own.shape) for own in example if isinstance(own, torch.Tensor)]
    failures: list[tuple[int, WrongLayout]] = []
    for layout in layouts(module, shapes):
        trial = Trial(module, example, layout)
        try:
            if trial.run().steps == 1:
                trial = Trial(module, example, layout)
                trial.run(one_step_a_call=True)
        except WrongLayout as error:
            failures.append((sum(len(layer.drives) for layer in trial.layers), error))
        else:
            return trial
    raise GraphError(*max(failures, key=lambda failure: failure[0])[1].problems)
