"""Reads a graph's nodes into populations, fusing single neurons that can share one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.base.arrays import numbers, whole_number
from neurocomp.base.errors import GraphError, NeurocompError, Problems, choices
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.frontend.spelling import NODE_ATTRIBUTES, node_mistake
from neurocomp.ir.network import Population
from neurocomp.ir.nodes import Node
from neurocomp.ir.observed import Observed
from neurocomp.models import MODELS, Model, Option

# Fewer single neurons of a kind than this keep a population, and so a scale, each.
FUSED_FROM = 9
_ROLES = {"input", "lif"}  # As a type, one is an everyday label and the other the default.


@dataclass(frozen=True)
class NodeSpec:
    model: type[Model]
    shape: tuple[int, ...]
    size: int
    given: Mapping[str, Any]


def read_node(
    attributes: Mapping[Any, Any], shared: Mapping[str, Any], ignored: set[str], problems: Problems
) -> NodeSpec:
    """`shared` holds the graph's defaults, for the models that take them."""
    name = attributes.get("model", "lif")
    if not isinstance(name, str) or name not in MODELS:
        raise GraphError(f"there is no model {name!r}; {choices(name, MODELS)}")
    model = MODELS[name]
    for key, value in attributes.items():
        if key in model.parameters or key in NODE_ATTRIBUTES:
            continue
        if isinstance(value, str) and key == "type" and "model" not in attributes:
            problems.require(value not in MODELS.keys() - _ROLES, f"use model={value!r}, not type")
        # These are also everyday labels, as in kind="interneuron" or shape="box".
        label = key in ("kind", "shape", "neuron", "origin", "phase") and isinstance(value, str)
        if (not label or value in ("spikes", "current", *MODELS)) and (
            mistake := node_mistake(str(key), name)
        ):
            problems.add(mistake)
        ignored.add(str(key))
    output = attributes.get("output", False)
    if not isinstance(output, bool | int | np.bool_ | np.integer):
        problems.add(f"output is {output!r}; it must be True or False")
    shape = _shape(attributes.get("size", 1))
    return NodeSpec(
        model, shape, math.prod(shape), {**shared, **attributes} if shared else attributes
    )


def _shape(size: Any) -> tuple[int, ...]:
    if type(size) is int and size > MAX_NEURONS:
        raise GraphError(f"size is {size:,}; the limit is {MAX_NEURONS:,} neurons")
    if type(size) is int and size >= 1:
        return (size,)
    sides = np.atleast_1d(numbers(size, "size"))
    if sides.ndim > 1 or not 1 <= sides.size <= 8:
        raise GraphError(f"size must be a whole number or a shape, not {size!r}")
    shape = tuple(whole_number(side, "size", 1) for side in sides)
    if math.prod(shape) > MAX_NEURONS:
        raise GraphError(f"size is {shape}; the limit is {MAX_NEURONS:,} neurons")
    return shape


def make_populations(
    specs: Mapping[Hashable, NodeSpec],
    stages: Mapping[Hashable, Any],
    dt: float,
    problems: Problems,
) -> tuple[list[Population], dict[Hashable, Node]]:
    """`stages` keeps apart the nodes that are updated at different times."""
    populations: list[Population] = []
    places: dict[Hashable, Node] = {}
    for names in _fusible_groups(specs, stages):
        members = [specs[name] for name in names]
        model = _fused_model(members, dt) if len(names) > 1 else None
        if model is None:
            for name, spec in zip(names, members, strict=True):
                with problems.at(f"node {name!r}"):
                    model = spec.model(spec.given, spec.shape, dt)
        if model is None:
            continue
        label = str(names[0]) if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
        for start, name in enumerate(names):
            places[name] = Node(len(populations), start, specs[name].shape)
        ranges = None
        if len(names) == 1 and "trained_ranges" in members[0].given:
            with problems.at(f"node {names[0]!r}"):
                ranges = Observed.from_attribute(members[0].given["trained_ranges"])
        populations.append(Population(label, sum(spec.size for spec in members), model, ranges))
    return populations, {name: places[name] for name in specs if name in places}


def _fusible_groups(
    specs: Mapping[Hashable, NodeSpec], stages: Mapping[Hashable, Any]
) -> list[list[Hashable]]:
    options = {
        model: [(key, p.default) for key, p in model.parameters.items() if isinstance(p, Option)]
        for model in {spec.model for spec in specs.values()}
    }
    groups: dict[Any, list[Hashable]] = defaultdict(list)
    for name, spec in specs.items():
        chosen = tuple(str(spec.given.get(key, default)) for key, default in options[spec.model])
        fusible = spec.size == 1 and spec.model.can_be_fused(spec.given)
        groups[(spec.model, chosen, stages.get(name)) if fusible else (name,)].append(name)
    fused: list[list[Hashable]] = []
    for names in groups.values():
        fused += [names] if len(names) >= FUSED_FROM else [[name] for name in names]
    return fused


def _fused_model(members: Sequence[NodeSpec], dt: float) -> Model | None:
    """One model for many single neurons; None if any is at fault, so that it can be named."""
    model, first = members[0].model, members[0].given
    given: dict[str, Any] = {}
    try:
        for key, parameter in model.parameters.items():
            default = model.default(key, first)
            if isinstance(parameter, Option):
                given[key] = first.get(key, default)
                continue
            defaults = given[default] if isinstance(default, str) else [default] * len(members)
            values = (spec.given.get(key, own) for spec, own in zip(members, defaults, strict=True))
            given[key] = [v if type(v) in (int, float) else _scalar(v, key) for v in values]
        return model(given, (len(members),), dt)
    except NeurocompError:
        return None


def _scalar(value: Any, what: str) -> Any:
    array = numbers(value, what)
    if array.size != 1:
        raise GraphError(f"{what} must be one number")
    return array.item()
