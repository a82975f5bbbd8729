"""Holds what a target returns to the protocol, and tells its author what is amiss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from neurocomp.base.errors import VerificationError
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection
from neurocomp.targets.target import Lowered, Relay, Request

# Spikes alone and in a row, and a silence in which a leftover would show.
_RELAYED = (0, 1, 0, 0, 1, 1, 1, 0, 1, *[0] * 16)


def check_lowered(lowered: Lowered, request: Request) -> None:
    """Raises `VerificationError` unless this stands for the population and each of its edges."""
    problems = list(_neuron_problems(lowered.neurons, request.population.size))
    problems = problems or [
        *_variable_problems(lowered, request),
        *_edge_problems(lowered, request),
    ]
    if problems:
        where = f"target {request.chip.target!r}, node {request.population.name!r}"
        raise VerificationError(*(f"{where}: {problem}" for problem in problems))


def check_relay(relay: Relay, size: int) -> None:
    """Raises `VerificationError` unless it fires in just the steps in which a spike arrives."""
    if not isinstance(relay, Relay):
        raise VerificationError(f"a target's relay() must return a Relay, not {relay!r}")
    neurons, step = relay.neurons, relay.neurons.step
    for problem in _neuron_problems(neurons, size):
        raise VerificationError(f"the target's relay: {problem}")
    state = [neurons.initial[name] for name in step.states]
    for spike in _RELAYED:
        arriving = int(spike * relay.weight * 2.0**relay.format.exponent)
        values = neurons.values(state, [arriving * (port == "input") for port in step.ports])
        if step.spike is None or (values[step.spike] != spike).any():
            raise VerificationError(
                "the target's relay must fire in exactly the steps in which its weight arrives"
            )
        state = [values[at] for at in step.updates]


def _neuron_problems(neurons: Neurons, size: int) -> Iterator[str]:
    step = neurons.step
    needed = {"registers": step.registers, "initial": step.states, "tables": step.tables}
    for field, names in needed.items():
        if set(given := getattr(neurons, field)) != set(names):
            yield f"{field} has {sorted(given)}, but the step uses {sorted(names)}"
    for name, array in (*neurons.registers.items(), *neurons.initial.items()):
        if not _is_array(array, np.int32, size):
            yield f"{name!r} must be an int32 array of shape (1,) or ({size},)"
    for name, view in neurons.views.items():
        reals = (view.origin,) if view.unit is None else (view.origin, view.unit)
        if view.state not in step.states:
            yield f"the view {name!r} shows {view.state!r}, which is no state of the step"
        if not all(_is_array(array, np.float64, size) for array in reals):
            yield f"the view {name!r} needs float arrays of shape (1,) or ({size},)"


def _is_array(array: object, dtype: type, size: int) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == dtype and array.shape in ((1,), (size,))


def _variable_problems(lowered: Lowered, request: Request) -> Iterator[str]:
    views, variables = lowered.neurons.views, request.population.variables
    if ("spikes" in variables) == (lowered.neurons.step.spike is None):
        yield "its step must have a spike if the model fires, and none otherwise"
    if not isinstance(request.population.model, RealDynamics):
        return
    states = [name for name in variables if name != "spikes"]
    if list(views)[:1] != states[:1] or not views.keys() <= {*states}:
        yield f"its views must be among {states}, and begin with the first, but are {list(views)}"
    if any(view.unit is None for view in views.values()):
        yield "each view of a real-valued model needs a unit"


def _edge_problems(lowered: Lowered, request: Request) -> Iterator[str]:
    network, ports = request.network, lowered.neurons.step.ports
    for at in request.edges:
        edge = network.projections[at]
        parts = lowered.edges.get(at) if hasattr(lowered.edges, "get") else None
        if not isinstance(parts, Sequence):
            yield f"edges[{at}] must be the list of projections that stand for {edge.name}"
            continue
        current = network.populations[edge.source].role == "current"
        for part in parts:
            if problem := _part_problem(part, current, ports, request.weight_bits):
                yield f"edge {edge.name} {problem}"


def _part_problem(part: Projection, current: bool, ports: Sequence[str], bits: int) -> str | None:
    if part.port not in ports:
        return f"reaches the port {part.port!r}, but the step reads only {list(ports)}"
    if current and part.format:
        return "carries a current, which the host weighs; scale its weights, and leave them real"
    if not current and not part.format:
        return "carries spikes, and so needs integer weights; see Projection.in_integers"
    if part.format and part.format.bits > bits:
        return f"has {part.format.bits}-bit weights, but request.weight_bits is {bits}"
    return None
