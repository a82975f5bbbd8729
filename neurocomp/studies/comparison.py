"""`nc.compare`: the float reference against the chip, on the same inputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurocomp.api.compiler import compile
from neurocomp.api.floats import run_in_float
from neurocomp.api.program import Program
from neurocomp.base.arrays import Array, frozen
from neurocomp.base.units import run_size
from neurocomp.chips import DEFAULT_CHIP, ChipLike
from neurocomp.fidelity.advice import IN_A_LOOP
from neurocomp.fidelity.behaviour import bursting, sensitive, totalled
from neurocomp.frontend.graph import Graph
from neurocomp.ir.network import Network
from neurocomp.report.tables import Table, as_text, make_table, percent
from neurocomp.runs.run import Run
from neurocomp.runtime.inputs import Batch, Inputs, read_batch
from neurocomp.runtime.scoring import starting_values
from neurocomp.studies.blame import Difference, first_difference

_CELLS_AT_ONCE = 2**24
_CLOSE = 0.1
_FEW_SPIKES = 10
_FLOAT_ERROR = 1e-9


@dataclass(frozen=True)
class PopulationError:
    """One population, both ways. Rates are in Hz, and None for a read-out. `spike_mismatch` is the
    number of steps and neurons that differ, over those where either fires. `rms_error` is of `v`.

    `deviation` is how far the chip's rate is from float's, as a share of that (or of ten spikes,
    if there are fewer). For a read-out it is the rms error over the rms distance from rest; with
    `answer_by="total"`, those of an output's running total.
    """

    float_rate_hz: float | None
    chip_rate_hz: float | None
    spike_mismatch: float | None
    rms_error: float
    deviation: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """How a chip's run differs from float. `agreement` is the share of samples whose answer is
    the same. A network that classifies nothing has no answers, and is judged by `deviation`.

    `learning` has, for each edge that learns, the rms distance between the two runs' final weights,
    as a share of the rms change in float.
    """

    samples: int
    steps: int
    agreement: float | None
    populations: dict[str, PopulationError]
    first_difference: Difference | None
    float_answers: Array | None
    chip_answers: Array | None
    program: Program = field(compare=False)
    learning: dict[str, float] = field(default_factory=dict)

    @property
    def deviation(self) -> float:
        """The largest `deviation` of any population."""
        return max((error.deviation for error in self.populations.values()), default=0.0)

    def to_dict(self) -> dict[str, Any]:
        plain = {f.name: getattr(self, f.name) for f in fields(self)[:3]}
        populations = {name: dict(vars(error)) for name, error in self.populations.items()}
        return plain | {
            "deviation": self.deviation,
            "populations": populations,
            "learning": dict(self.learning),
            "first_difference": self.first_difference and dict(vars(self.first_difference)),
        }

    def __repr__(self) -> str:
        return as_text(comparison_tables(self))


def compare(
    graph: Graph,
    inputs: Inputs | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    *,
    steps: int | None = None,
    time_major: bool = False,
    lengths: ArrayLike | None = None,
    seed: int = 0,
    **compile_options: Any,
) -> Comparison:
    """Compiles the graph, passing on options such as `calibration`, and runs it both ways.

    >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
    >>> net.nodes["in"]["model"] = "input"
    >>> nc.compare(net, np.ones((6, 1))).first_difference is None
    True
    """
    compile_options.setdefault("tolerance", None)
    program = compile(graph, chip, **compile_options)
    assert program.origin is not None
    network = program.origin.network
    batch = read_batch(network, inputs, steps, time_major, lengths, seed)
    totals = {at: np.zeros(7) for at, p in enumerate(network.populations) if p.role == "neurons"}
    answers, agreed, first, nodes = [], [], None, network.nodes
    classifies = _classifies(graph, network, batch)
    has_answers = nodes.binary or sum(nodes[name].size for name in nodes.outputs) > 1
    learnt = {p.name: np.zeros(2) for p in network.plastic}
    bursts, summed = bursting(network) | bursting(program.circuit), totalled(network)
    for real, fixed in _runs(program, network, replace(batch, batched=True, time_major=False)):
        if classifies and has_answers:
            answers.append([real.answers, fixed.answers])
            agreed.append(real.answers == fixed.answers)
        elif classifies:
            agreed.append(_totals_agree(real, fixed))
        first = first or first_difference(program, real, fixed)
        for at, total in totals.items():
            total += _sums(network, at, real, fixed, at in bursts, at in summed)
        for number, (p, lowered) in enumerate(
            zip(network.plastic, program.circuit.plastic, strict=True)
        ):
            wanted, found = (1.0 * run.recording.learnt[number, "weights"] for run in (real, fixed))
            gaps = (
                found * (unit := lowered.learning.unit or 1) - wanted,
                wanted - p.learning.start["weights"],
            )
            learnt[p.name] += np.sum(gaps[0] ** 2), max(np.sum(gaps[1] ** 2), wanted.size * unit**2)
    float_answers, chip_answers = (
        frozen(np.concatenate(answers, axis=1)) if answers else (None,) * 2
    )
    agreement = float(np.mean(np.concatenate(agreed))) if agreed else None
    populations = {}
    for at, (float_spikes, chip_spikes, differing, either, squares, off, signal) in totals.items():
        population = network.populations[at]
        cells = max(population.size * batch.lengths.sum(), 1)
        hertz, rms = 1000 / (network.dt * cells), float(np.sqrt(squares / cells))
        rates = (
            float(float_spikes * hertz),
            float(chip_spikes * hertz),
            float(differing / max(either, 1)),
        )
        if "spikes" in population.variables:
            deviation = abs(chip_spikes - float_spikes) / max(float_spikes, _FEW_SPIKES)
            populations[population.name] = PopulationError(*rates, rms, float(deviation))
        else:
            deviation = np.sqrt(off / max(signal, off, cells * _FLOAT_ERROR**2))
            populations[population.name] = PopulationError(None, None, None, rms, float(deviation))
    return Comparison(
        batch.samples,
        batch.steps,
        agreement,
        populations,
        first,
        float_answers,
        chip_answers,
        program,
        {name: float(np.sqrt(error / change)) for name, (error, change) in learnt.items()},
    )


def _classifies(graph: Graph, network: Network, batch: Batch) -> bool:
    """Whether the inputs reach outputs that are more than the default of every neuron."""
    outputs = network.nodes.outputs
    if not batch.arrays or not outputs:
        return False
    unmarked = not graph.nodes[outputs[0]].get("output")
    if unmarked and len(outputs) > 1 and set(graph.successors(outputs[0])) - {outputs[0]}:
        return False
    reached = {name for layer in nx.bfs_layers(graph, list(batch.arrays)) for name in layer}
    return not reached.isdisjoint(outputs)


def _totals_agree(real: Run, fixed: Run) -> Array:
    """Per sample, of a single output that names no class."""
    a, b = (run.output.sum(axis=1).ravel() for run in (real, fixed))
    return np.asarray(np.abs(a - b) <= np.maximum(_CLOSE * np.abs(a), 1))


def _main_state(variables: tuple[str, ...]) -> str:
    return next((name for name in ("v", "imag") if name in variables), variables[-1])


def _runs(program: Program, network: Network, batch: Batch) -> Iterator[tuple[Run, Run]]:
    record: dict[Hashable, set[str]] = {}
    for name, node in network.nodes.places.items():
        if (
            population := network.populations[node.population]
        ).role == "neurons" or name in network.nodes.outputs:
            record[name] = {population.variables[0], _main_state(population.variables)}
    at_once = max(1, _CELLS_AT_ONCE // (batch.steps * sum(p.size for p in network.populations)))
    for start in range(0, batch.samples, at_once):
        part = batch.part(start, start + at_once)
        yield (
            run_in_float(network, part, record),
            program.execute(part, record, overflow="count"),
        )


def _sums(
    network: Network, at: int, real: Run, fixed: Run, bursts: bool, summed: bool
) -> list[float]:
    variables = network.populations[at].variables
    errors = real.of_population(at, _main_state(variables)) - fixed.of_population(
        at, _main_state(variables)
    )
    squares = float(np.vdot(errors, errors.astype(float)))
    if "spikes" not in variables:
        state = _main_state(variables)
        moved = real.of_population(at, state) - starting_values(network, at, state)
        judged = (x.cumsum(axis=1, dtype=float) if summed else x for x in (errors, moved))
        off, signal = (np.square(x[real.batch.running], dtype=float).sum() for x in judged)
        return [0, 0, 0, 0, squares, off, signal]
    a, b = (result.of_population(at, "spikes") for result in (real, fixed))
    a, b = (a, b) if bursts else (a != 0, b != 0)
    return [*(float(x.sum()) for x in (a, b, a != b, np.logical_or(a, b))), squares, 0, 0]


def _may_be_chaos(comparison: Comparison) -> bool:
    circuit = comparison.program.circuit
    looped = {circuit.populations[at].name for at in sensitive(circuit)}
    errors = comparison.populations.items()
    return any(name in looped and own.deviation > _CLOSE for name, own in errors)


def comparison_tables(comparison: Comparison) -> list[Table]:
    if comparison.agreement is None:
        facts = [
            ("error", f"at most {percent(comparison.deviation)} in any population's rate or trace")
        ]
    else:
        facts = [("same answer", percent(comparison.agreement))]
    if first := comparison.first_difference:
        facts.append(
            (
                "first difference",
                f"sample {first.sample}, step {first.step}, neuron {first.neuron} of "
                f"{first.node!r}",
            )
        )
        facts.append(("likeliest cause", first.blame))
    else:
        facts.append(("first difference", "none: every spike is the same"))
    if _may_be_chaos(comparison):
        facts.append(("may be chance", f"{IN_A_LOOP} A run's own checks tell chance from error."))
    rows = (
        (
            name,
            *("-" if hz is None else f"{hz:.4g}" for hz in (e.float_rate_hz, e.chip_rate_hz)),
            percent(e.deviation),
            percent(e.spike_mismatch),
            f"{e.rms_error:.3g}",
        )
        for name, e in comparison.populations.items()
    )
    return [
        make_table(
            f"Float against {comparison.program.chip.name}, "
            f"{run_size(comparison.samples, comparison.steps)}",
            (),
            facts,
        ),
        make_table(
            "Populations",
            (
                "node",
                "float (Hz)",
                "chip (Hz)",
                "deviation",
                "spikes that differ",
                "rms error of v",
            ),
            rows,
        ),
        make_table(
            "Learning",
            ("edge", "rms error of its weights, over their rms change"),
            [(name, percent(error)) for name, error in comparison.learning.items()],
        ),
    ]
