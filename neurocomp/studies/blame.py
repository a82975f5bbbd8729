"""Finds where the chip first parts from the float reference, and which rounding caused it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from neurocomp.api.floats import run_in_float
from neurocomp.api.program import Program
from neurocomp.fidelity.learning import learning_cause
from neurocomp.ir.network import Network
from neurocomp.runs.run import Run
from neurocomp.targets.quantising import Quantised


@dataclass(frozen=True)
class Difference:
    sample: int
    step: int
    node: Hashable
    neuron: int
    blame: str


def first_difference(program: Program, real: Run, fixed: Run) -> Difference | None:
    """The first spike that differs, in the first sample that has one."""
    assert program.network is not None
    network, found = program.network, []
    for rank, at in enumerate(network.update_order()):
        if (
            network.populations[at].role == "neurons"
            and "spikes" in network.populations[at].variables
        ):
            a, b = (result.of_population(at, "spikes") for result in (real, fixed))
            # Real payloads never agree to the last bit, so for them only firing is compared.
            differing = (a != 0) != (b != 0) if a.dtype.kind == "f" else a != b
            if differing.any():
                sample, step, neuron = map(
                    int, np.unravel_index(differing.argmax(), differing.shape)
                )
                found.append((sample, step, rank, at, neuron))
    if not found:
        return None
    sample, step, _, at, neuron = min(found)
    name, node = next(
        (name, node)
        for name, node in network.nodes.places.items()
        if node.population == at and neuron < node.start + node.size
    )
    blame = _blame(program, real, fixed, (sample, step, neuron), name)
    return Difference(real.batch.first_sample + sample, step, name, neuron - node.start, blame)


def _suspects(origin: Quantised, at: int) -> Iterator[tuple[str, Network]]:
    """The float network with one thing at a time as the chip has it."""
    network, population = origin.network, origin.network.populations[at]
    model = population.model
    if at not in origin.populations or not (formulas := origin.populations[at].formulas):
        return
    for edge, projection in enumerate(network.projections):
        if projection.target == at and not projection.plasticity:
            projections = (
                *network.projections[:edge],
                *origin.as_rounded(edge),
                *network.projections[edge + 1 :],
            )
            yield f"the weights of {projection.name}", replace(network, projections=projections)
    for parameter, value in formulas.realised().items():
        changed = type(model)({**vars(model.p), parameter: value}, (population.size,), network.dt)
        populations = (
            *network.populations[:at],
            replace(population, model=changed),
            *network.populations[at + 1 :],
        )
        yield f"{parameter} of {population.name}", replace(network, populations=populations)


def _blame(
    program: Program, real: Run, fixed: Run, place: tuple[int, int, int], name: Hashable
) -> str:
    """Up to this step every spike agreed, so the cause lies in this neuron or its synapses."""
    origin = program.origin
    assert origin is not None
    (sample, step, neuron), node = place, origin.network.nodes[name]
    at, others = node.population, "the rounding of state, bias and threshold"
    batch = replace(
        real.batch.part(sample, sample + 1), steps=step + 1, lengths=np.array([step + 1])
    )
    tally = program.execute(batch, {}, overflow="count").ledger.tally
    for event, counts in (("an overflow", tally.overflows), ("a saturation", tally.saturations)):
        if counts[at]:
            return f"{event} in {origin.network.populations[at].name}"
    for number, (p, updates) in enumerate(zip(program.circuit.plastic, tally.learnt, strict=True)):
        if p.target == at and updates[neuron]:
            if p.learning.unit:
                weights = real.recording.learnt[number, "weights"][sample]
                cause = learning_cause(program.mapping, number, tally, weights)
                return f"what {p.name} learnt, as {cause}"
            if not program.chip.learning.is_lavas:
                return (
                    f"the scaling and the random draws by which {program.chip.name} learns {p.name}"
                )
    if not real.is_recorded(name, "v"):
        return others
    spike = fixed.of_population(at, "spikes")[sample, step, neuron]
    chip_v, float_v = (
        result.of_population(at, "v")[sample, :step, neuron] for result in (fixed, real)
    )
    scores = {others: (True, 0.8 * float(np.sum((float_v - chip_v) ** 2)))}
    for suspect, network in _suspects(origin, at):
        tried = run_in_float(network, batch, {name: ["spikes", "v"]})
        spikes, v = (
            tried.trace(name, x).reshape(step + 1, -1)[:, neuron - node.start]
            for x in ("spikes", "v")
        )
        scores[suspect] = (bool(spikes[-1] != spike), float(np.sum((v[:-1] - chip_v) ** 2)))
    return min(scores, key=scores.__getitem__)
