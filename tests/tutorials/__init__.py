"""Models in the styles of each framework's tutorials, and how each framework runs them."""

import importlib
import sys
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

MODULES = {
    "snntorch": "snntorch",
    "spikingjelly": "spikingjelly.activation_based.neuron",
    "sinabs": "sinabs.layers",
    "norse": "norse.torch",
    "rockpool": "rockpool.nn.modules",
}


def framework(name):
    # Sinabs imports its makers' hardware driver, which a simulation never calls.
    sys.modules.setdefault("samna", types.ModuleType("samna"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip(MODULES[name])


def tutorial(framework_name, model):
    framework(framework_name)
    torch.manual_seed(0)
    return getattr(importlib.import_module(f"tests.tutorials.{framework_name}_models"), model)()


@dataclass
class Tutorial:
    """`layout` names the input's first axes: samples, then or after time, or the two merged.

    `run` gives the framework's own output as (samples, steps, ...), or what `summary` makes of it.
    """

    module: nn.Module
    shape: tuple
    layout: str
    run: Callable
    steps: int = 20
    rate: float | None = 0.3
    summary: Callable = lambda output: output
    chip: str = "loihi2"

    def inputs(self, samples, seed):
        """For the module, and for the graph."""
        steps = 1 if self.layout == "s" else self.steps
        x = np.random.default_rng(seed).random((samples, steps, *self.shape), np.float32)
        x = x if self.rate is None else (x < self.rate).astype(np.float32)
        given = {
            "s": x[:, 0],
            "st": x,
            "ts": x.swapaxes(0, 1),
            "merged": x.reshape(-1, *self.shape),
        }[self.layout]
        return torch.tensor(given), np.broadcast_to(x, (samples, self.steps, *self.shape))


def lively(module, gain):
    """Untrained layers are silent, and fresh BatchNorm does nothing."""
    with torch.no_grad():
        for part in module.modules():
            if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d):
                part.weight.mul_(gain)
            if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d) and part.affine:
                part.running_mean.normal_(0, 0.2)
                part.running_var.uniform_(0.6, 1.4)
                part.weight.uniform_(0.8, 1.4)
                part.bias.normal_(0.2, 0.1)
    return module
