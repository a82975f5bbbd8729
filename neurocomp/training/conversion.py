"""`from_ann`: a ReLU network as integrate-and-fire neurons, whose rates stand for activations."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import fx, nn

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import GraphError, InputError, Problems
from neurocomp.formats.nir.linear import Shape, as_conv, compose, diagonal, linear_node, listed
from neurocomp.frontend.graph import Graph
from neurocomp.ir.weights import Kernel, Weights

_IGNORED = (nn.Identity, nn.Dropout, nn.Dropout2d, nn.Flatten, nn.Unflatten)
_RESHAPES = ("flatten", "view", "reshape", "contiguous", "dropout")
_MONOTONIC_ENDS = ("softmax", "log_softmax", "Softmax", "LogSoftmax")


def from_ann(
    torch_module: nn.Module,
    calibration: ArrayLike,
    percentile: float = 99.9,
    reset: str = "subtract",
) -> Graph:
    """A graph whose current input, held for some steps, stands in for the network's input.

    Each ReLU's `percentile` of activity on `calibration` becomes one spike a step. A last layer
    without ReLU is a read-out that sums its input. Subtraction needs `loihi2`; `reset="value"`
    fits `loihi1` and loses more.
    """
    samples = numbers(calibration, "calibration").astype(np.float64)
    if samples.ndim < 2 or not samples.size or not 0 < percentile <= 100:
        raise InputError(
            "calibration must have the shape (samples, *input shape), and percentile be in (0, 100]"
        )
    graph: nx.DiGraph[str] = nx.DiGraph()
    shape: Shape = samples.shape[1:]
    graph.add_node("input", model="input", kind="current", size=shape)
    last, unit, weights, bias = "input", 1.0, None, np.zeros(math.prod(shape))

    def add_layer(name: str, scale: float, **attributes: Any) -> None:
        scaled = compose(diagonal(np.full(len(bias), unit / scale)), weights)
        assert scaled is not None
        conv = (
            as_conv(scaled)
            if isinstance(scaled, Kernel) and shape in (scaled.target_shape, (len(bias),))
            else None
        )
        graph.add_node(name, size=shape, tau_mem=1.0, bias=bias / scale, **attributes)
        graph.add_edge(last, name, weight=conv or listed(scaled), delay=0)

    for name, layer, activations in _layers(torch_module, samples):
        if layer == "relu":
            scale = (
                float(np.percentile(activations[activations > 0], percentile))
                if activations.any()
                else 1.0
            )
            # Starting half-way rounds counts to the nearest, not down.
            add_layer(name, scale, model="if", reset=reset, v_init=0.5)
            last, unit, weights, bias = name, scale, None, np.zeros(len(bias))
        elif layer is not None:
            own, added = _linear(layer, shape, activations.shape[1:])
            weights, bias = compose(own, weights), own.apply(bias[None])[0] + added
        shape = activations.shape[1:]
    if weights is not None or last == "input":
        add_layer("output", 1.0, model="integrator")
    return graph


def _layers(module: nn.Module, samples: Array) -> Iterator[tuple[str, Any, Array]]:
    """In order: a name, the module or "relu" or None for a reshape, and what comes out."""
    try:
        traced = fx.symbolic_trace(nn.Sequential(copy.deepcopy(module)).cpu().double().eval())
        runner = fx.Interpreter(traced, garbage_collect_values=False)
        with torch.no_grad():
            runner.run(torch.tensor(samples))
    except Exception as error:
        raise GraphError(
            f"the module cannot be traced on the calibration data: {str(error).splitlines()[0]}"
        ) from error
    problems, previous = Problems(GraphError), None
    found: list[tuple[str, Any, Array]] = []
    for node in traced.graph.nodes:
        if not isinstance(value := runner.env[node], torch.Tensor):
            continue
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        kind = (
            getattr(node.target, "__name__", str(node.target))
            if layer is None
            else type(layer).__name__
        )
        name = node.name.removeprefix("_0").lstrip("_") or kind
        fed = [
            source
            for source in node.all_input_nodes
            if isinstance(runner.env[source], torch.Tensor)
        ]
        chained, previous = fed == [previous], node
        if node.op in ("placeholder", "output") or (
            kind in _MONOTONIC_ENDS and all(user.op == "output" for user in node.users)
        ):
            continue
        role: Any = (
            "relu"
            if kind.lower() in ("relu", "relu_")
            else None
            if kind in _RESHAPES or isinstance(layer, _IGNORED)
            else _as_module(node, kind, layer)
        )
        if role is NotImplemented or not chained:
            problems.add(
                f"layer {name!r} ({kind}) cannot be converted; a chain of Linear, Conv2d, "
                "BatchNorm, average pooling, Flatten and ReLU can"
            )
        found.append(
            (f"relu{sum(entry[1] == 'relu' for entry in found) + 1}", role, value.numpy().copy())
        )
    problems.raise_any()
    yield from found


def _as_module(node: fx.Node, kind: str, layer: nn.Module | None) -> Any:
    pools = {"avg_pool2d": nn.AvgPool2d, "adaptive_avg_pool2d": nn.AdaptiveAvgPool2d}
    layer = pools[kind](*node.args[1:], **node.kwargs) if kind in pools else layer
    plain = (
        isinstance(layer, nn.Linear | nn.AdaptiveAvgPool2d)
        or (isinstance(layer, nn.Conv2d) and layer.padding_mode == "zeros")
        or (isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) and layer.track_running_stats)
        or (
            isinstance(layer, nn.AvgPool2d)
            and layer.count_include_pad
            and not (layer.ceil_mode or layer.divisor_override)
        )
    )
    return layer if plain else NotImplemented


@torch.no_grad()
def _linear(layer: Any, shape: Shape, result: Shape) -> tuple[Weights, Array]:
    if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
        offset, one = (
            layer(torch.full((1, *shape), level, dtype=torch.float64)).numpy().ravel()
            for level in (0.0, 1.0)
        )
        return diagonal(one - offset), offset
    if isinstance(layer, nn.AdaptiveAvgPool2d):
        if np.remainder(shape[1:], result[1:]).any():
            raise GraphError(
                f"AdaptiveAvgPool2d from {shape[1:]} to {result[1:]} has uneven windows, and "
                "cannot be converted"
            )
        layer = nn.AvgPool2d((shape[1] // result[1], shape[2] // result[2]))
    names = ("weight", "bias", "kernel_size", "stride", "padding", "dilation", "groups")
    fields = {
        name: np.asarray(value.data if torch.is_tensor(value) else value)
        for name in names
        if (value := getattr(layer, name, None)) is not None
    }
    kind = (
        "Linear"
        if isinstance(layer, nn.Linear)
        else "Conv2d"
        if isinstance(layer, nn.Conv2d)
        else "AvgPool2d"
    )
    weights, bias, _ = linear_node(kind, fields, shape)
    assert weights is not None
    assert bias is not None
    return weights, bias
