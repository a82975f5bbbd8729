"""Rules in a chip's integers: against Lava's recordings, real Lava, and a real Loihi 1."""

import os
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.api.floats import run_in_float
from neurocomp.runtime.changes import Clear
from neurocomp.runtime.inputs import read_batch
from tests import plastic
from tests.circuits import assert_same_run
from tests.plastic import VARIABLES

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
WIDE = {"arithmetic": nc.load_chip("loihi2").arithmetic}


@pytest.mark.parametrize("name", plastic.LAVA_CASES)
def test_lavas_recordings(data, name):
    case = np.load(data / "lava-learning" / f"{name}.npz")
    graph, inputs, edge = plastic.lava_case(case)
    record, program = {edge: "all", "post": "all"}, nc.compile(graph, "lava")
    for result in (program.run(inputs, record=record), nc.simulate(graph, inputs, record=record)):
        for variable in VARIABLES:
            np.testing.assert_array_equal(result.trace(edge, variable), case[variable], variable)
        for variable in {"u", "v", "spikes"} & {*case}:
            np.testing.assert_array_equal(result.trace("post", variable), case[variable])
        if "script" in inputs:
            delivered = result.trace("post", "u") // 64 - 90_000 * inputs["script"].astype(int)
            np.testing.assert_array_equal(delivered, case["a_out"])
    # Unrecorded, the emulator lets traces wait until they are needed.
    np.testing.assert_array_equal(program.run(inputs).weights(*edge), case["weights"][-1])


@given(st.integers(0, 2**32), st.sampled_from(["lava", "loihi1"]))
@settings(max_examples=int(os.environ.get("NEUROCOMP_EXAMPLES", 16)))
def test_the_emulator_equals_numpy(seed, chip):
    graph, inputs, edge = plastic.random_loop(seed)
    program, record = nc.compile(graph, chip), {edge: "all", "post": "all"}
    whole = program.run(inputs, record=record, lengths=[60, 41])
    assert_same_run(program.run(inputs, record=record, lengths=[60, 41], threads=1), whole)
    np.testing.assert_array_equal(
        program.run(inputs, lengths=[60, 41]).weights(*edge), whole.weights(*edge)
    )
    session, first = program.start(record), {name: x[0] for name, x in inputs.items()}
    for part in (slice(0, 1), slice(1, 17), slice(17, 60)):
        latest = session.run({name: x[part] for name, x in first.items()})
        np.testing.assert_array_equal(latest.trace(edge, "x1"), whole.trace(edge, "x1")[0, part])
    np.testing.assert_array_equal(session.weights(*edge), whole.weights(*edge)[0])
    if chip == "lava":
        wanted = nc.simulate(graph, inputs, record=record, lengths=[60, 41])
        for variable in VARIABLES:
            np.testing.assert_array_equal(whole.trace(edge, variable), wanted.trace(edge, variable))
        np.testing.assert_array_equal(whole.trace("post", "v"), wanted.trace("post", "v"))
        assert whole.counts.weight_updates == wanted.counts.weight_updates


@pytest.mark.parametrize("seed", range(8))
def test_a_sessions_changes_do_the_same_in_numpy(seed):
    graph, inputs, edge = plastic.random_loop(seed, samples=1)
    graph.add_edge("post", "post", weight=-20, connect="all", delay=3)
    program, first = nc.compile(graph, "lava"), {name: x[0] for name, x in inputs.items()}
    session, parts = program.start({"post": "v"}), []
    for part in (slice(0, 20), slice(20, 21), slice(21, 60)):
        session.clear()
        parts.append(session.run({name: x[part] for name, x in first.items()}).trace("post", "v"))
    batch = replace(read_batch(program.network, first, None), changes=(Clear(20), Clear(21)))
    wanted = run_in_float(program.network, batch, {"post": "v"})
    np.testing.assert_array_equal(np.concatenate(parts), wanted.trace("post", "v"))
    np.testing.assert_array_equal(session.weights(*edge), wanted.weights(*edge))


def assert_lava_agrees(seed, chip, stock):
    graph, inputs, edge = plastic.random_loop(seed, stock, samples=1 + (seed % 4 == 0))
    program, record = nc.compile(graph, chip), {edge: "all", "post": "all"}
    ours = program.run(inputs, record=record)
    if ours.counts.overflows and chip == "loihi1":  # Lava's accumulator does not wrap.
        return assert_lava_agrees(seed, nc.load_chip(chip).model_copy(update=WIDE), stock)
    assert_same_run(ours, program.run(inputs, record=record, backend="lava"))
    return program.summary()["learning"][0]["lava"]


@pytest.mark.lava
@pytest.mark.parametrize("seed", range(int(os.environ.get("NEUROCOMP_LAVA_RULES", 4))))
def test_lavas_learning_dense_equals_the_emulator(seed):
    assert assert_lava_agrees(seed, "lava", stock=True) == "stock"


@pytest.mark.lava
@pytest.mark.parametrize("seed", range(int(os.environ.get("NEUROCOMP_LAVA_RULES", 2))))
def test_what_learning_dense_cannot_do_runs_in_lava_too(seed):
    chip = ("loihi1", "loihi2")[seed % 2]
    assert assert_lava_agrees(seed, chip, stock=False) == "CPU-only" or chip == "loihi2"


def test_a_plastic_reservoir_on_a_real_loihi(data):
    recorded = np.load(data / "silicon" / "loihi1-rasters" / "plastic_reservoir_loihi1.npz")
    traces = {"x1_impulse": 5, "x1_tau": 10, "y1_impulse": 5, "y1_tau": 10}
    text = "2^-2*x1*y0 - 2^-2*y1*x0 + 2^-4*x1*y1*y0 - 2^-3*y0*w*w"

    def outcome(chip, seed):
        graph = plastic.reservoir(
            recorded, 40, 1200, 0, nc.Rule(text, **traces, t_epoch=4, rng_seed=seed)
        )
        result = nc.compile(graph, chip).run(recorded["input"], record={"net": "spikes"})
        learnt = result.weights("net", "net")[
            recorded["synapse_target"], recorded["synapse_source"]
        ]
        distance = np.abs(learnt.clip(max=20) - recorded["chip_final_weight"]).mean()
        return result.spikes("net")[1:, recorded["neurons"]].sum() / 9647, distance

    assert recorded["chip_spikes"].sum() == 9647
    for seed in range(3):
        share, distance = outcome("loihi1", seed)
        print(f"seed {seed}: {share:.3f} of the chip's spikes, and weights {distance:.2f} from its")
        assert abs(share - 1) < 0.1
        assert distance < 2.6
    assert outcome("lava", 0)[0] > 5  # Lava's scaling makes it run away.


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (misread, "misread")
            for misread in ("x0*(-w)", "y0*(x1*2)", "y0*(x1+1+2)", "x0*(y0)", "u10*w")
        ),
        ("2 3*x0", "cannot be read"),
        ("0.5*x0*y1", "power of two"),
        ("x0*-2", "brackets"),
        ("9*x0", "-8 to 7"),
        ("2^-8*x0", r"2\^-7"),
        ("x1*y1", "needs x0, y0"),
        ("u0*r1", "r1"),
        ("u0*w + u1*t", "only one"),
        ("x0*sgn(x1)", "sgn takes only"),
        ("", "must be text"),
    ],
)
def test_a_text_that_lava_refuses_or_misreads_is_refused(text, cause):
    with pytest.raises(nc.GraphError, match=cause):
        nc.Rule(dw=text)


def pair(rule, **edge):
    graph = nx.DiGraph()
    graph.add_node("pre", model="input", size=3)
    graph.add_node("post", size=2, **plastic.SCRIPTED)
    graph.add_edge("pre", "post", learning=rule, **{"weight": np.full((2, 3), 10), **edge})
    return graph


def test_updates_are_counted_priced_and_timed():
    spikes = np.eye(3)[np.arange(12) % 3]
    cost = (result := nc.compile(pair(nc.Rule("x0")), "loihi1").run(spikes)).cost
    np.testing.assert_array_equal(result.weights(*plastic.EDGE), np.full((2, 3), 14))
    assert result.counts.weight_updates == 24
    assert cost.breakdown_j["learning"] == pytest.approx(24 * 120e-12)
    assert cost.latency_breakdown_s["learning"] == pytest.approx(24 * 6.1e-9)
    assert cost.per_population_j["post"]["learning"] == pytest.approx(24 * 120e-12)
    assert not cost.validated
    every_other = nc.compile(pair(nc.Rule("u1", t_epoch=2)), "loihi1").run(spikes)
    assert every_other.counts.weight_updates == 3 * 6
    assert "learning" not in nc.compile(pair(None), "loihi1").run(spikes).cost.breakdown_j


def test_a_trace_that_wraps_to_128_wraps_again():
    graph, payloads = (
        pair(nc.Rule("x0", x1_tau=10, t_epoch=4), graded_spike_cfg=3),
        np.zeros((4, 3)),
    )
    payloads[:2, 0] = 254, 255
    result = nc.compile(graph, "lava").run(payloads, record={plastic.EDGE: "x1"})
    assert result.trace(plastic.EDGE, "x1")[:3, 0].tolist() == [127, 128, 1]


def test_after_a_clear_a_sample_goes_as_the_first_did():
    graph = pair(nc.Rule("2*x0", t_epoch=4))
    graph.add_node("pulse", model="poisson", rate_hz=[0, 1000, 0], rate_times=[0, 2, 3])
    graph.add_node("cell", **plastic.SCRIPTED | {"dv": 0, "bias_mant": 1, "reset_interval": 4})
    graph.add_edge("pulse", "cell")
    session, seen = nc.compile(graph).start({"cell": "v"}), []
    for number in range(1, 4):
        seen.append(session.run(np.ones((6, 3))).trace("cell", "v").ravel().tolist())
        assert (session.weights(*plastic.EDGE) == 10 + 2 * number).all()
        session.clear()
    assert seen == [[1, 2, 3, 65, 66, 67]] * 3


def test_compare_blames_the_chips_own_scaling():
    rule = nc.Rule("2^-4*x0*x1*x2", x1_impulse=16, x2_impulse=16)
    graph = pair(rule)
    graph.nodes["post"].update(dv=0, vth=900)
    comparison = nc.compare(graph, np.ones((20, 3)), "loihi1")
    assert "scaling" in comparison.first_difference.blame
    assert comparison.learning["pre → post"] == pytest.approx(1)  # It learns twice as fast.
    assert nc.compare(graph, np.ones((20, 3)), "loihi2").learning["pre → post"] == 0


def test_ranges_and_mapping_take_the_worst_case():
    def summary(rule, size):
        graph = pair(rule, weight=np.full((40, size), 2))
        graph.nodes["pre"]["size"], graph.nodes["post"]["size"] = size, 40
        return nc.compile(graph, "loihi1").summary()

    fixed, learning, tagged = (
        summary(rule, 300) for rule in (None, nc.Rule("x0"), nc.Rule("x0*t"))
    )
    assert fixed["populations"][1]["overflow_impossible"]
    assert not learning["populations"][1]["overflow_impossible"]
    axons, bits = (
        [own["fullest_core"][name]["used"] for own in (fixed, learning, tagged)]
        for name in ("input_axons", "synapse_memory_bits")
    )
    assert axons == [300, 600, 600]
    assert bits[2] - bits[1] == pytest.approx(8 * 300 * 40, rel=0.1)


@pytest.mark.parametrize(
    ("rule", "edge", "chip", "cause"),
    [
        ("2^-2*x0", {}, "lava", "must be an nc.STDP, or an nc.Rule"),
        (nc.STDP(1, 1, 20, 20, 0, 50), {}, "lava", "use the other"),
        (nc.Rule("x0"), {"delay": 0}, "lava", "delay"),
        (nc.Rule("x0"), {"delay": np.arange(1, 7).reshape(2, 3)}, "lava", "delay"),
        (nc.Rule("x0"), {"tag_2": -1}, "lava", "tag_2 must hold"),
        (None, {"tag_1": 3}, "lava", "only to edges with learning"),
        (None, {"port": "y1"}, "lava", "none of them learns"),
        (nc.Rule("x0", t_epoch=64), {}, "loihi1", "counts to 63"),
        (nc.Rule("x0"), {}, "xylo", "learn"),
    ],
)
def test_what_cannot_learn_is_refused(rule, edge, chip, cause):
    with pytest.raises((nc.GraphError, nc.FitError), match=cause):
        nc.compile(pair(rule, **edge), chip)
