"""Runs a user's module under a tracer, and leaves it as it was."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, NeurocompError
from neurocomp.pytorch.tracing.signals import Place
from neurocomp.pytorch.tracing.tracer import Tracer

Forward = Callable[..., Any]


class ModuleFails(GraphError):
    """The user's own code raised an error."""


def require_module(module: object) -> None:
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise GraphError(
            f"expected a torch.nn.Module that runs in Python, not a {type(module).__name__}"
        )


def tensor_for(module: nn.Module, values: Array) -> torch.Tensor:
    """Of the type, and on the device, of the module's parameters."""
    like = next((own for own in module.parameters() if own.is_floating_point()), torch.zeros(0))
    return torch.tensor(np.ascontiguousarray(values)).to(like)


@contextmanager
def on_copies(module: nn.Module) -> Iterator[None]:
    """Within the block the module is in evaluation mode, and works on copies of all it holds.

    A deep copy would not do: it fails on a module that has been trained and still holds state.
    """
    kept = {part: vars(part) for part in module.modules()}
    # cuDNN rounds its convolutions to 10 bits, which is enough to move spikes.
    cudnn, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
            for part, own in kept.items():
                object.__setattr__(part, "__dict__", _copied(own))
            module.eval()
            yield
    finally:
        torch.backends.cudnn.enabled = cudnn
        for part, own in kept.items():
            object.__setattr__(part, "__dict__", own)


@contextmanager
def borrowed(module: nn.Module, tracer: Tracer) -> Iterator[None]:
    """As `on_copies`, with the tracer watching."""
    with on_copies(module):
        for name, part in module.named_modules():
            replace_forward(part, _announced(name, part, tracer))
        with tracer:
            yield


def _copied(value: Any) -> Any:
    if isinstance(value, nn.Parameter):
        return nn.Parameter(value.detach().clone(), value.requires_grad)
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({key: _copied(own) for key, own in value.items()})
        return copied
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return copy.copy(value) if isinstance(value, set | np.ndarray) else value


def replace_forward(part: nn.Module, forward: Forward) -> None:
    vars(part)["forward"] = functools.wraps(part.forward)(forward)


def _announced(name: str, part: nn.Module, tracer: Tracer) -> Forward:
    sums = isinstance(part, nn.LPPool2d) and part.norm_type == 1
    inner = functools.partial(_sum_pool, part) if sums else part.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        outer, tracer.signals.place = tracer.signals.place, Place(name, type(part).__name__)
        try:
            return inner(*args, **kwargs)
        finally:
            tracer.signals.place = outer

    return forward


def _sum_pool(pool: Any, x: torch.Tensor) -> torch.Tensor:
    """PyTorch reaches this sum by way of powers and signs, which hide that it is linear."""
    means = nn.functional.avg_pool2d(x, pool.kernel_size, pool.stride, 0, pool.ceil_mode)
    return means * int(np.broadcast_to(pool.kernel_size, 2).prod())


def call(module: nn.Module, tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
    try:
        with tracer.watch():
            return module(*args, **kwargs)
    except NeurocompError:
        raise
    except Exception as error:
        raise ModuleFails(
            f"the module fails on the example: {type(error).__name__}: {error}"
        ) from error
