"""Saves and loads compiled programs. A loaded one is verified before any kernel sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from neurocomp.base.archive import (
    ArchiveWriter,
    decode_name,
    encode_name,
    open_zip,
    read_manifest,
    read_member,
)
from neurocomp.base.arrays import Array, frozen
from neurocomp.base.errors import FileError
from neurocomp.base.files import parsing, reading
from neurocomp.chips import Chip, builtin_chips
from neurocomp.chips.schema import Learning
from neurocomp.ir.circuit import Circuit, Group, PoissonTrains
from neurocomp.ir.findings import Findings, PopulationFacts, WeightError
from neurocomp.ir.network import Network, Population
from neurocomp.ir.neurons import Clears, Neurons, View
from neurocomp.ir.nodes import Node, Nodes, PlasticEdge
from neurocomp.ir.plasticity import LAVAS, Plasticity
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.rule import TARGET_TRACES, Rule
from neurocomp.ir.stdp import REWARD_PORT, STDP
from neurocomp.ir.step import Op, Step
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.layout import Mapping
from neurocomp.models import MODELS, Option
from neurocomp.models.registry import is_built_in
from neurocomp.storage import program_schema as schema
from neurocomp.targets import target_of

Put = Callable[[Array], str]
Get = Callable[[str], Array]
_ARRAY_FIELDS = ("registers", "initial", "tables")


def write_program(
    path: Path, mapping: Mapping, findings: Findings, network: Network | None
) -> None:
    archive, circuit = ArchiveWriter(), mapping.circuit
    put = archive.add
    content = {
        "chip": mapping.chip.model_dump(),
        "dt": circuit.dt,
        "populations": [_store_group(group, put) for group in circuit.populations],
        "projections": [_store_projection(projection, put) for projection in circuit.projections],
        "nodes": [(encode_name(name), *node) for name, node in circuit.nodes.places.items()],
        "outputs": [encode_name(name) for name in circuit.nodes.outputs],
        "answer_by": circuit.nodes.answer_by,
        "binary": circuit.nodes.binary,
        "plastic": [
            (*(name if name is None else encode_name(name) for name in edge[:3]), edge.number)
            for edge in circuit.nodes.plastic
        ],
        "core": put(mapping.core),
        "sites": put(mapping.sites),
        "storage": mapping.storage,
        "sharing": mapping.sharing,
        "findings": asdict(findings),
        "network": _store_network(network, put) if network and findings.populations else None,
    }
    stored = schema.StoredProgram.model_validate(content)
    archive.write(path, "program", schema.VERSION, stored.model_dump(mode="json"))


def _store_network(network: Network, put: Put) -> dict[str, Any] | None:
    """None if it has a model of the user's own, whose class may be missing or another later."""
    if not all(is_built_in(population.model.name) for population in network.populations):
        return None
    models = []
    for model in (population.model for population in network.populations):
        options = {
            k: v for k, v in vars(model.p).items() if isinstance(model.parameters[k], Option)
        }
        arrays = {k: put(v) for k, v in vars(model.p).items() if k not in options}
        models.append({"parameters": arrays, "options": options})
    return {
        "models": models,
        "projections": [_store_projection(p, put) for p in network.projections],
        "trained_for": network.trained_for,
        "folded_at": network.folded_at,
    }


def _store_group(group: Group, put: Put) -> dict[str, Any]:
    stored = dict(vars(group), echo=group.repeats, rate_starts=None)
    stored = {name: stored[name] for name in schema.StoredGroup.model_fields}
    if group.trains:
        stored["trains"] = put(group.trains.probability), put(group.trains.sources)
        stored["rate_starts"] = None if group.trains.starts is None else put(group.trains.starts)
    if neurons := group.neurons:
        own = stored["neurons"] = {
            name: getattr(neurons, name) for name in schema.StoredNeurons.model_fields
        }
        own |= {
            field: {name: put(array) for name, array in own[field].items()}
            for field in _ARRAY_FIELDS
        }
        own["step"] = {name: getattr(neurons.step, name) for name in schema.StoredStep.model_fields}
        own["clears"] = neurons.clears and astuple(neurons.clears)
        own["aliases"] = None if neurons.aliases is None else put(neurons.aliases)
        own["views"] = {
            name: (view.state, None if view.unit is None else put(view.unit), put(view.origin))
            for name, view in neurons.views.items()
        }
    return stored


def _store_projection(projection: Projection, put: Put) -> dict[str, Any]:
    weights, layout = projection.weights, None
    if isinstance(weights, Sparse):
        layout = {
            "targets": put(weights.targets),
            "starts": put(weights.starts),
            "n_targets": weights.n_targets,
        }
    elif isinstance(weights, Kernel):
        layout = {name: getattr(weights, name) for name in schema.StoredKernel.model_fields}
    return {
        name: getattr(projection, name)
        for name in ("name", "source", "target", "port", "axon_type")
    } | {
        "values": put(weights.values),
        "layout": layout,
        "delay": projection.delay if isinstance(projection.delay, int) else put(projection.delay),
        "format": projection.format and astuple(projection.format),
        "plasticity": projection.plasticity and _store_plasticity(projection.plasticity, put),
    }


def _store_plasticity(own: Plasticity, put: Put) -> dict[str, Any]:
    plain = {name: getattr(own, name) for name in ("limits", "third_factors", "graded", "unit")}
    start = {name: put(values) for name, values in own.start.items()}
    return plain | {
        "kind": type(own.rule).__name__.lower(),
        "settings": asdict(own.rule),
        "start": start,
    }


def read_program(path: Path) -> tuple[Mapping, Findings, dict[str, Array], Network | None]:
    with reading(path), open_zip(path) as file:
        try:
            manifest, version = read_manifest(file, "program", schema.VERSION)
            stored = schema.current(manifest, version)
            chip = Chip.model_validate(stored.chip.model_dump())
            chip = _with_processor(chip) if version < 4 else chip
        except ValidationError as error:
            first = error.errors()[0]
            raise FileError(
                f"it is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}"
            ) from None

        def get(name: str) -> Array:
            return frozen(read_member(file, name))

        places = {decode_name(node[0]): Node(*node[1:]) for node in stored.nodes}
        plastic = tuple(
            PlasticEdge(decode_name(source), decode_name(target), key and decode_name(key), number)
            for source, target, key, number in stored.plastic
        )
        circuit = Circuit(
            stored.dt,
            tuple(_load_group(group, get) for group in stored.populations),
            tuple(
                _load_projection(projection, get, chip.learning)
                for projection in stored.projections
            ),
            Nodes(
                places,
                tuple(map(decode_name, stored.outputs)),
                stored.answer_by,
                plastic,
                stored.binary,
            ),
        )
        circuit.verify()
        target_of(chip).verify(circuit)
        mapping = Mapping(
            circuit,
            chip,
            get(stored.core),
            get(stored.sites),
            stored.storage,
            stored.sharing,
        )
        network = _load_network(stored.network, circuit, get) if stored.network else None
        return mapping, _load_findings(stored.findings), check_mapping(mapping), network


def _with_processor(chip: Chip) -> Chip:
    """Before version 4 a chip had no processor and no errors; it takes those of its kind."""
    kin = next((own for own in builtin_chips() if own.description == chip.description), None)
    if kin is None or kin.target != chip.target:
        return chip
    notes = {key: note for key, note in kin.provenance.items() if key.startswith("processor.")}
    added: dict[str, Any] = {
        "processor": kin.processor,
        "provenance": chip.provenance | notes,
        "sources": kin.sources | chip.sources,
    }
    if (chip.energy, chip.timing, chip.prices) == (kin.energy, kin.timing, kin.prices):
        added |= {"errors": kin.errors, "errors_from": kin.errors_from}
    return chip.model_copy(update=added)


def _load_findings(stored: schema.StoredFindings) -> Findings:
    fields = dict(stored)
    fields["populations"] = tuple(PopulationFacts(**dict(own)) for own in stored.populations)
    fields["weights"] = tuple(WeightError(**dict(own)) for own in stored.weights)
    return Findings(**fields)


def _load_network(stored: schema.StoredNetwork, circuit: Circuit, get: Get) -> Network:
    groups, populations = circuit.populations[: len(stored.models)], []
    for group, own in zip(groups, stored.models, strict=False):
        if not is_built_in(group.model):
            raise FileError(f"its float network has an unknown model, {group.model!r}")
        given = {name: get(member) for name, member in own.parameters.items()} | own.options
        model = MODELS[group.model](given, (group.size,), circuit.dt)
        populations.append(Population(group.name, group.size, model))
    projections = tuple(
        _load_projection(projection, get, LAVAS) for projection in stored.projections
    )
    network = Network(
        circuit.dt,
        tuple(populations),
        projections,
        circuit.nodes,
        trained_for=stored.trained_for,
        folded_at=stored.folded_at,
    )
    network.verify()
    if (
        not all(map(_stands_for, groups, populations))
        or any(
            p.port not in (*populations[p.target].model.ports, REWARD_PORT, *TARGET_TRACES)
            for p in projections
        )
        or not _learn_alike(network, circuit)
    ):
        raise FileError("its float network is not that of its integers")
    return network


def _learn_alike(network: Network, circuit: Circuit) -> bool:
    return len(network.plastic) == len(circuit.plastic) and all(
        real.weights.values.size == fixed.weights.values.size
        and (real.format is None) == bool(fixed.learning.unit)
        for real, fixed in zip(network.plastic, circuit.plastic, strict=True)
    )


def _stands_for(group: Group, population: Population) -> bool:
    """A target may leave out the later variables, which the check against float never reads."""
    kept, wanted = group.variables, population.variables
    return group.role == population.role and kept[:1] == wanted[:1] and {*kept} <= {*wanted}


def _load_group(stored: schema.StoredGroup, get: Get) -> Group:
    fields = dict(stored)
    fields["repeats"] = fields.pop("echo")
    starts = fields.pop("rate_starts")
    if stored.trains:
        probability, sources = map(get, stored.trains)
        fields["trains"] = PoissonTrains(probability, sources, starts and get(starts))
    if neurons := stored.neurons:
        own = dict(neurons)
        own |= {
            field: {name: get(member) for name, member in own[field].items()}
            for field in _ARRAY_FIELDS
        }
        own["step"] = Step(
            **{**dict(neurons.step), "ops": tuple(Op(*op) for op in neurons.step.ops)}
        )
        own["clears"] = neurons.clears and Clears(*neurons.clears)
        own["aliases"] = None if neurons.aliases is None else get(neurons.aliases)
        own["views"] = {
            name: View(state, None if unit is None else get(unit), get(origin))
            for name, (state, unit, origin) in neurons.views.items()
        }
        fields["neurons"] = Neurons(**own)
    return Group(**fields)


def _load_projection(stored: schema.StoredProjection, get: Get, arithmetic: Learning) -> Projection:
    layout, values = stored.layout, get(stored.values)
    weights: Weights = Dense(values)
    if isinstance(layout, schema.StoredSparse):
        weights = Sparse(values, get(layout.targets), get(layout.starts), layout.n_targets)
    elif layout:
        weights = Kernel(values, **dict(layout))
    delay = stored.delay if isinstance(stored.delay, int) else get(stored.delay)
    weight_format = WeightFormat(*stored.format) if stored.format else None
    ends = stored.source, stored.target, stored.port
    plasticity = _load_plasticity(stored.plasticity, get, arithmetic) if stored.plasticity else None
    return Projection(
        stored.name, *ends, weights, delay, weight_format, stored.axon_type, plasticity
    )


def _load_plasticity(stored: schema.StoredPlasticity, get: Get, arithmetic: Learning) -> Plasticity:
    fields = dict(stored)
    kind, settings = {"rule": Rule, "stdp": STDP}[fields.pop("kind")], fields.pop("settings")
    with parsing():
        rule = kind(**settings)
    fields["start"] = {name: get(member) for name, member in stored.start.items()}
    return Plasticity(rule, **fields, arithmetic=arithmetic)
