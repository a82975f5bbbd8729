"""What every target must do. A toy one, which is all here, shows that none needs more."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.base.errors import VerificationError
from neurocomp.chips import builtin_chips
from neurocomp.targets import (
    TARGETS,
    Lowered,
    Neurons,
    Relay,
    StepBuilder,
    Target,
    View,
    WeightFormat,
    register_target,
)
from neurocomp.targets.target import OwnCores
from neurocomp_lava import installation
from neurocomp_lava.weights import in_lavas_formats
from tests.circuits import assert_same_run, small_chip

THRESHOLD, WEIGHTS = 4096, WeightFormat("mixed", exponent=3, bits=8)
TOY_CHIP = """
target = "toy"
[arithmetic]
accumulator_bits = 24
[core]
compartments = 16
longest_delay_steps = 7
[mesh]
width_tiles = 4
height_tiles = 4
[timing]
neuron_ns = 10
[energy.guess]
dense_synapse_pj = 2
sparse_synapse_pj = 2
kernel_synapse_pj = 2
idle_neuron_pj = 3
active_neuron_pj = 3
spike_pj = 5
message_pj = 0
east_west_hop_pj = 0
north_south_hop_pj = 0
static_per_core_mw = 0
"""


def shifting_neurons(chip, shift):
    b = StepBuilder(chip.arithmetic.accumulator_bits)
    v = (b.state("v") - (b.state("v") >> shift) + b.port("input")).saturate(24)
    fired = v >= THRESHOLD
    step = b.finish({"v": fired.choose(0, v)}, fired)
    return Neurons(step, {}, {"v": np.zeros(1, np.int32)}, {"v": View("v", np.ones(1) / THRESHOLD)})


class Toy(Target):
    """Its neurons leak by a shift, and its weights are plain 8-bit integers."""

    name = "toy"

    def lower(self, request):
        model = request.population.model
        if model.name != "lif":
            raise nc.FitError(f"the toy has no model {model.name!r}")
        shift, edges = round(np.log2(model.p.tau_mem[0] / model.dt)), {}
        for at in request.edges:
            edge = request.network.projections[at]
            edges[at] = [edge.in_integers(edge.weights.values * THRESHOLD, WEIGHTS)]
        return Lowered(shifting_neurons(request.chip, shift), edges)

    def relay(self, chip, size):
        return Relay("relay", shifting_neurons(chip, 0), 1, WeightFormat("mixed", 12, 8))


register_target(Toy())


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    path = tmp_path_factory.mktemp("chips") / "toy.toml"
    path.write_text(TOY_CHIP)
    return nc.load_chip(path)


@pytest.fixture(params=["loihi1", "loihi2", "toy"])
def chip(request, toy):
    return toy if request.param == "toy" else nc.load_chip(request.param)


def network(delay=1, tau_mem=16):
    rng = np.random.default_rng(0)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=30)
    graph.add_node("a", size=40, tau_mem=tau_mem)
    graph.add_node("b", size=20, tau_mem=8)
    graph.add_edge("in", "a", weight=rng.normal(0.03, 0.05, (40, 30)))
    graph.add_edge("a", "b", weight=rng.normal(0.06, 0.05, (20, 40)).clip(-0.2, 0.2), delay=delay)
    return graph, rng.random((300, 30)) < 0.2


def test_every_built_in_target_is_in_this_suite_or_has_its_own():
    with_own_cores = {name for name in TARGETS if isinstance(TARGETS[name], OwnCores)}
    assert {chip.target for chip in builtin_chips()} == {"loihi", *with_own_cores}
    assert all(Path(__file__).with_name(f"test_{name}.py").exists() for name in with_own_cores)


def test_it_follows_float(chip):
    graph, inputs = network()
    fixed = nc.compile(graph, chip).run(inputs, record="all", overflow="count")
    real = nc.simulate(graph, inputs, record="all")
    for name in "ab":
        assert fixed.spikes(name).sum() == pytest.approx(real.spikes(name).sum(), rel=0.03)
        assert real.spikes(name).sum() > 300


def test_spikes_do_not_depend_on_the_mapping(chip):
    graph, inputs = network()
    programs = [nc.compile(graph, small_chip(chip, compartments=n)) for n in (16, 7)]
    assert [program.mapping.n_cores for program in programs] == [4, 9]
    np.testing.assert_array_equal(*(program.run(inputs).output for program in programs))


def test_a_relay_adds_delay_and_nothing_else(chip):
    (near, inputs), (far, _) = network(1), network(101)
    program = nc.compile(far, chip)
    assert len(program.circuit.populations) > 3
    direct = nc.compile(near, chip).run(inputs).output
    np.testing.assert_array_equal(program.run(inputs).output[100:], direct[:-100])


def test_a_program_is_stored_and_reported(chip, tmp_path):
    graph, inputs = network()
    program = nc.compile(graph, chip, calibration=inputs)
    program.save(tmp_path / "program.ncp")
    result = program.run(inputs, record="all")
    assert_same_run(result, nc.Program.load(tmp_path / "program.ncp").run(inputs, record="all"))
    result.report(tmp_path / "report.html")
    assert chip.name in (tmp_path / "report.html").read_text("utf-8")
    assert chip.name in str(program)
    assert result.cost.energy_j > 0


@pytest.mark.lava
def test_lava_gives_the_emulators_bits(chip):
    graph, inputs = network(9)
    program = nc.compile(graph, chip, tolerance=None)
    ours = program.run(inputs[:40], record="all")
    assert ours.output.any()
    assert_same_run(ours, program.run(inputs[:40], record="all", backend="lava"))


@pytest.mark.lava
def test_an_export_gives_the_emulators_spikes(chip, tmp_path):
    graph, inputs = network(9)
    program = nc.compile(graph, chip, tolerance=None)
    folder = nc.export_lava(program, tmp_path / "out", inputs[:60])
    python, environment = installation.lava_python()
    printed = subprocess.check_output([python, folder / "run.py"], env=environment, timeout=300)
    expected = np.argwhere(program.run(inputs[:60]).output).tolist()
    assert json.loads(printed)["spikes"] == expected != []


@pytest.mark.lava
def test_lava_takes_weights_that_its_own_format_would_truncate(toy):
    graph, inputs = network()
    program = nc.compile(graph, toy, tolerance=None)
    assert len(list(in_lavas_formats(program.circuit.projections[1]))) > 1
    ours = program.run(inputs[:40], record="all")
    assert_same_run(ours, program.run(inputs[:40], record="all", backend="lava"))


def test_what_does_not_fit_is_refused(chip):
    with pytest.raises(nc.FitError, match="cores"):
        nc.compile(network()[0], small_chip(chip, compartments=16), max_cores=3)


def test_the_toy_has_its_own_decay_and_its_own_prices(toy):
    graph, inputs = network()
    result = nc.compile(graph, toy).run(inputs, record="all")
    weights, v = np.rint(graph.edges["in", "a"]["weight"] * THRESHOLD / 8).astype(int) * 8, 0
    for t in range(1, len(inputs)):
        v = v - v // 16 + weights @ inputs[t - 1]
        v[v >= THRESHOLD] = 0
        np.testing.assert_array_equal(result.trace("a", "v")[t] * THRESHOLD, v)
    counts = result.counts
    picojoules = 2 * counts.synaptic_ops + 3 * counts.neuron_updates + 5 * counts.spikes
    assert result.cost.energy_j == pytest.approx(picojoules * 1e-12, rel=1e-9, abs=0)


def test_the_contract_covers_what_a_target_leaves_out(toy):
    graph, inputs = network()
    graph.nodes["a"]["bias"] = 2.0
    with pytest.raises(nc.FitError, match=r"node 'a'.*past the tolerance"):
        nc.compile(graph, toy, calibration=inputs)
    with pytest.raises(nc.RangeError, match=r"node 'a'.*past the tolerance"):
        nc.compile(graph, toy).run(inputs)


def test_an_unknown_target_is_refused(toy):
    with pytest.raises(nc.InputError, match="names the target 'toys'"):
        nc.compile(network()[0], toy.model_copy(update={"target": "toys"}))


def with_edges(**changes):
    return lambda own: replace(
        own, edges={at: [replace(parts[0], **changes)] for at, parts in own.edges.items()}
    )


def with_neurons(**changes):
    return lambda own: replace(own, neurons=replace(own.neurons, **changes))


SLIPS = {
    "must be the list of projections": lambda own: replace(own, edges={}),
    "reads only": with_edges(port="membrane"),
    "needs integer weights": with_edges(format=None),
    "request.weight_bits is 8": with_edges(format=WeightFormat("mixed", 3, 16)),
    "holds -2 to 1": with_edges(format=WeightFormat("mixed", 3, 2)),
    "holds 0 to 255": with_edges(format=WeightFormat("excitatory", 3, 8)),
    "int32 array": with_neurons(initial={"v": 0}),
    "needs a unit": with_neurons(views={"v": View("v")}),
    "its views must be": with_neurons(views={}),
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_targets_slip_is_named(toy, message, monkeypatch):
    lower = Toy.lower
    monkeypatch.setattr(Toy, "lower", lambda self, request: SLIPS[message](lower(self, request)))
    with pytest.raises(VerificationError, match=message):
        nc.compile(network()[0], toy)


def test_a_relay_that_stays_silent_is_refused(toy, monkeypatch):
    monkeypatch.setattr(Toy, "relay", lambda *_: Relay("r", shifting_neurons(toy, 0), 1, WEIGHTS))
    with pytest.raises(VerificationError, match="exactly the steps"):
        nc.compile(network(20)[0], toy)


@pytest.mark.parametrize(
    "slip", [lambda v: v.times(0.9), lambda v: v == 0, lambda v: bool(v > 3), lambda v: v >> v]
)
def test_a_step_takes_nothing_that_it_would_misread(slip):
    with pytest.raises(nc.InputError):
        slip(StepBuilder(16).state("v"))


def test_another_target_inherits_no_claim_of_accuracy(tmp_path):
    (tmp_path / "chip.toml").write_text('extends = "loihi1"\ntarget = "toy"')
    with pytest.raises(nc.FileError, match="another target"):
        nc.load_chip(tmp_path / "chip.toml")
