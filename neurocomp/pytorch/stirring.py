"""A second input, livelier and longer, which shows up whatever held for the example alone."""

from __future__ import annotations

import numpy as np
import torch

from neurocomp.base.arrays import first_fraction
from neurocomp.base.errors import GraphError
from neurocomp.pytorch.layouts import WrongLayout
from neurocomp.pytorch.tracing.borrowing import ModuleFails
from neurocomp.pytorch.tracing.tracer import numbers_of
from neurocomp.pytorch.trial import Trial

_ADDED_SPIKES = 0.25


def kind_of(tensor: torch.Tensor) -> str:
    values = numbers_of(tensor)
    return "spikes" if values.min() >= 0 and first_fraction(values) is None else "current"


def second_trial(first: Trial) -> Trial:
    try:
        second = _stirred_trial(first, None if first.layout.merged else first.layout.time_axis)
    except ModuleFails:  # It takes only the example's number of steps.
        second = _stirred_trial(first, None)
    forms = [
        ([layer.name for layer in own.layers], [x.endings for x in own.returned])
        for own in (first, second)
    ]
    if forms[0] != forms[1]:
        raise GraphError("which layers the module runs, or what it returns, depends on its input")
    return second


def _stirred_trial(first: Trial, longer_axis: int | None) -> Trial:
    rng = np.random.default_rng(0)

    def stirred(tensor: torch.Tensor) -> torch.Tensor:
        shape = [
            n * 3 // 2 + 1 if axis == longer_axis else n for axis, n in enumerate(tensor.shape)
        ]
        values = rng.choice(numbers_of(tensor).ravel(), shape)
        if kind_of(tensor) == "spikes":
            values = np.maximum(values, rng.random(shape) < _ADDED_SPIKES)
        else:
            values = values * rng.uniform(1, 3, shape)
        return torch.as_tensor(values).to(tensor.device, tensor.dtype)

    example = [stirred(own) if isinstance(own, torch.Tensor) else own for own in first.example]
    try:
        return Trial(first.module, example, first.layout).run(first.one_step_a_call)
    except WrongLayout as error:
        raise GraphError(f"on an input other than the example, {error}") from error
