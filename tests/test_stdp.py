"""STDP in the user's units, and what a session, a file and a graph do with learnt weights."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.fidelity.activity import Activity
from neurocomp.ir.learner import REWARDED_STEPS
from tests.circuits import assert_same_run
from tests.plastic import EDGE, ONE_TO_ONE

CHIPS = ["loihi1", "loihi2"]
PLAIN = nc.STDP(0.004, 0.005, 15, 25, 0, 0.1)
REWARDED = nc.STDP(0.004, 0.002, 15, 25, -0.05, 0.1, tau_eligibility=40)
SLOW = nc.STDP(0.0004, 0.0004, 20, 20, 0, 0.1, tau_eligibility=100)


def taught(rule, weight=0.05, sources=20, targets=6):
    """The teacher alone makes the targets fire: they forget all else within a step."""
    graph = nx.DiGraph()
    graph.add_node("pre", model="input", size=sources)
    graph.add_node("teacher", model="input", size=targets)
    graph.add_node("post", size=targets, tau_mem=1)
    graph.add_edge("teacher", "post", weight=2, delay=0, **ONE_TO_ONE)
    graph.add_edge(*EDGE, weight=np.full((targets, sources), weight), learning=rule)
    if rule.tau_eligibility:
        graph.add_node("reward", model="input", kind="current")
        graph.add_edge("reward", "post", weight=np.ones((targets, 1)), port="reward", delay=0)
    return graph


def lesson(rule, steps=400, seed=0):
    rng = np.random.default_rng(seed)
    inputs = {"pre": rng.random((steps, 20)) < 0.03, "teacher": rng.random((steps, 6)) < 0.03}
    reward = rng.choice([0, 1, -0.5], (steps, 1), p=[0.9, 0.07, 0.03])
    return inputs | ({"reward": reward} if rule.tau_eligibility else {})


def by_hand(rule, inputs, weight=0.05):
    """A sum over all pairs, with no traces."""
    pre, post = 1.0 * inputs["pre"], 1.0 * inputs["teacher"]
    weights, pairs = np.full((post.shape[1], pre.shape[1]), weight), []
    for t in range(len(pre)):
        ago = t - np.arange(t + 1)
        before, after = (
            np.exp(-ago / rule.tau_plus) @ pre[: t + 1],
            np.exp(-ago / rule.tau_minus) @ post[: t + 1],
        )
        change = rule.signs[0] * rule.a_plus * np.outer(post[t], before)
        pairs.append(change := change + rule.signs[1] * rule.a_minus * np.outer(after, pre[t]))
        if rule.tau_eligibility:
            fading = np.exp(-ago[1:] / rule.tau_eligibility)
            change = inputs["reward"][t] * np.tensordot(fading, pairs[:-1], 1)
        weights = np.clip(weights + change, rule.w_min, rule.w_max)
    return weights


RULES = [PLAIN, REWARDED, nc.STDP(0.01, 0.004, 8, 8, 0.02, 0.07, signs=(-1, 1))]


@pytest.mark.parametrize("rule", RULES)
def test_float_sums_all_pairs_and_the_chips_follow(rule):
    graph, inputs = taught(rule), lesson(rule)
    wanted = by_hand(rule, inputs)
    np.testing.assert_allclose(nc.simulate(graph, inputs).weights(*EDGE), wanted, atol=1e-12)
    for chip in CHIPS:
        for calibration in (None, inputs):
            found = nc.compile(graph, chip, calibration).run(inputs).weights(*EDGE)
            assert np.std(found - wanted) < 0.25 * np.std(wanted)
            assert rule.w_min <= found.min() <= found.max() <= rule.w_max * (1 + 1e-9)


ONE_SIDED = nc.STDP(0.004, 0, 15, 25, 0, 0.1, tau_eligibility=40)


def punished(by_spikes):
    """Each reward falls into a step in which all targets fire."""
    graph, inputs = taught(ONE_SIDED), lesson(ONE_SIDED, 200)
    when = np.arange(200)[:, None] % 40 == 39
    inputs |= {"teacher": inputs["teacher"] | when, "reward": when * -0.8}
    wanted = by_hand(ONE_SIDED, inputs)
    if by_spikes:
        graph.nodes["reward"]["kind"], inputs["reward"] = "spikes", when
        graph.edges["reward", "post"]["weight"] *= -0.8
    return graph, inputs, wanted


@pytest.mark.parametrize("by_spikes", [False, True])
@pytest.mark.parametrize("chip", CHIPS)
def test_a_negative_reward_counts_in_a_step_in_which_the_target_fires(chip, by_spikes):
    graph, inputs, wanted = punished(by_spikes)
    found = nc.compile(graph, chip).run(inputs).weights(*EDGE)
    assert (found - 0.05).mean() == pytest.approx((wanted - 0.05).mean(), rel=0.1)


@pytest.mark.parametrize("chip", CHIPS)
def test_weights_that_sink_under_a_steady_reward_are_refused_and_pulses_mend_that(chip):
    program, inputs = nc.compile(taught(SLOW), chip), lesson(SLOW, 6000)
    inputs["reward"] = np.random.default_rng(0).normal(0, 0.3, (6000, 1))
    assert program.run(inputs, overflow="count").weights(*EDGE).mean() < 0.045
    with pytest.raises(nc.RangeError, match=r"weights sink.*pulses"):
        program.run(inputs)
    inputs["reward"] *= 3 * (np.arange(6000)[:, None] % 50 == 0)
    assert program.run(inputs).weights(*EDGE).mean() == pytest.approx(0.05, abs=0.003)


def taught_by_a_critic():
    """A neuron hands the reward on."""
    graph = taught(SLOW)
    graph.remove_edge("reward", "post")
    graph.add_node("critic", tau_mem=1)
    graph.add_edge("reward", "critic", weight=2, delay=0)
    graph.add_edge("critic", "post", weight=np.full((6, 1), 0.05), port="reward")
    return graph


@pytest.mark.parametrize("chip", CHIPS)
def test_each_sample_counts_the_steps_that_had_a_reward(chip):
    lessons = [lesson(REWARDED, 100, seed) for seed in range(3)]
    inputs = {name: np.stack([own[name] for own in lessons]) for name in lessons[0]}
    strain = nc.compile(taught(REWARDED), chip).run(inputs).ledger.tally.strain
    wanted = np.count_nonzero(inputs["reward"], axis=(1, 2))
    np.testing.assert_array_equal(strain[:, 0, REWARDED_STEPS], wanted)


@pytest.mark.parametrize("seconds_for_samples", [0, 100])
def test_other_samples_do_not_hide_one_whose_weights_sink(seconds_for_samples, monkeypatch):
    monkeypatch.setattr("neurocomp.fidelity.excerpts._SECONDS_FOR_SAMPLES", seconds_for_samples)
    inputs = {name: np.stack([own] * 4) for name, own in lesson(SLOW, 2000).items()}
    inputs["reward"][:] = 3 * (np.arange(2000)[:, None] % 20 == 0)
    program = nc.compile(taught(SLOW), "loihi1")
    assert program.run(inputs).weights(*EDGE).shape == (4, 6, 20)
    inputs["reward"][2] = 0.05
    with pytest.raises(nc.RangeError, match="weights sink"):
        program.run(inputs)


@pytest.mark.parametrize(("graph", "reward"), [(taught(SLOW), 0.05), (taught_by_a_critic(), 1.0)])
def test_a_session_hands_back_no_weights_that_sank_since_its_last_check(graph, reward, monkeypatch):
    monkeypatch.setattr(Activity, "outgrows", lambda *_: False)  # Else a step may refuse first.
    inputs = lesson(SLOW, 3100)
    inputs["reward"] = reward * (np.arange(3100)[:, None] > 1700)
    session = nc.compile(graph, "loihi1").start()
    for step in range(3100):
        session.step({name: own[step] for name, own in inputs.items()})
        if step == 1700:
            assert session.weights(*EDGE) == pytest.approx(0.05, abs=0.001)
    for read in (lambda: session.weights(*EDGE), lambda: session.to_graph(graph)):
        with pytest.raises(nc.RangeError, match="weights sink"):
            read()


def test_a_count_that_learnt_weights_change_is_blamed_on_their_edge():
    """Two weights of a half just reach the threshold, so small errors in them change the count."""
    rule = nc.STDP(0.004, 0.004, 20, 20, 0, 1, tau_eligibility=100)
    inputs, pulses = lesson(rule, 6000), np.arange(6000)[:, None] % 50 == 0
    inputs["reward"] = np.random.default_rng(3).normal(0, 0.3, (6000, 1)) * pulses
    with pytest.raises(nc.RangeError, match=r"it fires .* cause is that on edge pre → post"):
        nc.compile(taught(rule, 0.5), "loihi2").run(inputs)


@pytest.mark.lava
@pytest.mark.parametrize("by_spikes", [False, True])
def test_lavas_own_process_keeps_such_a_reward_too(by_spikes):
    graph, inputs, _ = punished(by_spikes)
    program = nc.compile(graph, "loihi2")
    assert program.circuit.plastic[0].learning.computes_as_lava
    assert_same_run(program.run(inputs), program.run(inputs, backend="lava"))


@pytest.mark.lava
@pytest.mark.parametrize(
    ("rule", "chip"), [(RULES[1], "loihi2"), (RULES[2], "loihi2"), (PLAIN, "loihi1")]
)
def test_lava_learns_the_same(rule, chip):
    program, inputs = nc.compile(taught(rule), chip), lesson(rule, 200)
    assert_same_run(program.run(inputs), program.run(inputs, backend="lava"))


def test_traces_that_the_chip_cannot_hold_are_told_and_calibration_mends_them():
    rule, rng = nc.STDP(2e-5, 0, 200, 20, 0, 0.02), np.random.default_rng(0)
    graph = taught(rule, weight=0.0)
    inputs = {"pre": rng.random((900, 20)) < 0.4, "teacher": rng.random((900, 6)) < 0.01}
    with pytest.raises(
        nc.RangeError, match=r"pre → post: on the same spikes, what it learns.*calibration="
    ):
        nc.compile(graph).run(inputs)
    found = nc.compile(graph, calibration=inputs).run(inputs).weights(*EDGE)
    assert found.mean() == pytest.approx(by_hand(rule, inputs, 0.0).mean(), rel=0.1)


@pytest.mark.parametrize("rule", [nc.STDP(1e-4, 0, 15, 25, 0, 0.1), REWARDED])
def test_what_outgrows_the_chip_late_is_found_too(rule):
    calm, strong = lesson(rule, 20_000), lesson(rule, 300)
    if rule.tau_eligibility:
        calm["reward"], strong["reward"] = 0 * calm["reward"], 12 * strong["reward"]
    else:
        calm["teacher"], strong["pre"] = 0 * calm["teacher"], np.ones((300, 20))
    program = nc.compile(taught(rule, weight=0.01))
    with pytest.raises(nc.RangeError, match=r"outgrow the bits|reward is beyond"):
        program.run({name: np.concatenate([calm[name], strong[name]]) for name in calm})
    session = program.start()
    session.run(calm)
    with pytest.raises(nc.RangeError, match=r"outgrow the bits|reward is beyond"):
        session.run(strong)


@pytest.mark.parametrize("change", [0, 1e-5, 1e-4])
@pytest.mark.parametrize("large_weights", [0, 2])
def test_weights_of_a_few_integer_steps_are_not_put_down_to_chance(change, large_weights):
    def pupil(w_max):
        rule = nc.STDP(change, change, 10, 10, 0, w_max)
        graph = nx.DiGraph([("in", "out", {"weight": weights.clip(max=w_max), "learning": rule})])
        graph.nodes["in"].update(model="input", size=40)
        graph.nodes["out"].update(size=30, tau_mem=20)
        return graph

    rng = np.random.default_rng(0)
    weights, inputs = rng.uniform(0.003, 0.004, (30, 40)), rng.random((900, 40)) < 0.38
    weights[:, :large_weights], inputs[:, :2] = 1.5, 0
    program = nc.compile(pupil(1.5), "loihi2")
    found = program.run(inputs, overflow="count").counts.spikes
    assert abs(found / nc.simulate(pupil(1.5), inputs).counts.spikes - 1) > 0.5
    with pytest.raises(nc.RangeError, match="bring w_min and w_max nearer to the weights"):
        program.run(inputs)
    assert change or nc.compile(pupil(0.01), "loihi2").run(inputs).counts.spikes


@pytest.mark.parametrize("seed", range(3))
def test_one_cell_gets_no_allowance_that_its_float_form_does_not_need(seed):
    rng, rule = np.random.default_rng(seed), nc.STDP(1e-5, 1e-5, 20, 20, 0, 1)
    graph = nx.DiGraph([("in", "out", {"weight": np.full((1, 100), 0.0031), "learning": rule})])
    graph.nodes["in"].update(model="input", size=100)
    graph.nodes["out"].update(tau_mem=200)
    program, inputs = nc.compile(graph, "loihi2"), rng.random((6000, 100)) < 0.025
    found = program.run(inputs, overflow="count").counts.spikes
    wanted = nc.simulate(graph, inputs).counts.spikes
    assert 0.15 * wanted < found - wanted < 3 * np.sqrt(found + wanted)
    with pytest.raises(nc.RangeError, match="times on the chip"):
        program.run(inputs)


def test_counts_are_not_taken_for_single_spikes():
    inputs = lesson(PLAIN) | {"pre": np.full((400, 20), 2)}
    for run in (nc.compile(taught(PLAIN)).run, lambda x: nc.simulate(taught(PLAIN), x)):
        with pytest.raises(nc.InputError, match="count of 2, but STDP pairs single spikes"):
            run(inputs)


def test_the_command_line_saves_what_was_learnt(cli):
    graph = nc.load("net.json")
    edge = next(iter(graph.edges))
    graph.edges[edge]["learning"] = nc.STDP(0.01, 0.002, 5, 5, -0.5, 1)
    nc.save(graph, "plastic.json")
    np.save("one.npy", np.load("x.npy")[0])
    cli("run plastic.json --input one.npy --learnt out.json --no-advice")
    gained = nc.load("out.json").edges[edge]["weight"] - graph.edges[edge]["weight"]
    assert gained[0, :2].min() > 0.1 > 0.01 > np.abs(gained[:, 2:]).max()
    assert "an edge that learns" in cli("run net.json --input one.npy --learnt out.json", 2)


def test_calibration_leaves_room_for_the_largest_weights():
    graph, inputs = taught(nc.STDP(0, 0, 20, 20, 0, 5), 0.001, sources=400), np.ones((50, 400))
    graph.nodes["post"].update(tau_syn=30, tau_mem=10)
    inputs = {"pre": inputs, "teacher": np.zeros((50, 6))}
    session = nc.compile(graph, "loihi2", inputs, tolerance=None).start()
    session.set_weights(*EDGE, 5)
    assert session.run(inputs).counts.overflows == 0


def test_each_sample_starts_afresh_and_a_session_goes_on():
    program, first, second = nc.compile(taught(PLAIN)), lesson(PLAIN), lesson(PLAIN, seed=1)
    batch = {name: np.stack([first[name], second[name]]) for name in first}
    learnt, session = program.run(batch).weights(*EDGE), program.start()
    assert learnt.shape == (2, 6, 20)
    np.testing.assert_array_equal(learnt[1], program.run(second).weights(*EDGE))
    np.testing.assert_array_equal(session.run(first).weights(*EDGE), learnt[0])
    session.clear()
    np.testing.assert_array_equal(session.weights(*EDGE), learnt[0])
    assert not session.read("post", "v").any()
    twins = [session, copy.copy(session), pickle.loads(pickle.dumps(session))]
    ends = [twin.run(second).weights(*EDGE) for twin in twins]
    np.testing.assert_array_equal(ends, [ends[0]] * 3)
    wanted = by_hand(PLAIN, second, learnt[0])
    assert np.std(ends[0] - wanted) < 0.25 * np.std(wanted - learnt[0])
    assert session.counts.weight_updates == program.run(batch).counts.weight_updates
    session.reset()
    np.testing.assert_allclose(session.weights(*EDGE), 0.05, rtol=0.01)


def test_clearing_drops_spikes_and_traces():
    graph = taught(PLAIN)
    graph.edges[EDGE]["delay"] = 3
    session = nc.compile(graph).start({"post": "v"})
    before = session.weights(*EDGE)
    session.run({"pre": np.eye(4, 20), "teacher": np.zeros((4, 6))})
    session.clear()
    assert (
        not session.run({"pre": np.zeros((4, 20)), "teacher": np.zeros((4, 6))})
        .trace("post", "v")
        .any()
    )
    session.run({"pre": np.zeros((4, 20)), "teacher": np.ones((4, 6))})
    np.testing.assert_array_equal(session.weights(*EDGE), before)


def test_the_host_sets_weights_without_compiling():
    session = nc.compile(taught(nc.STDP(0, 0, 20, 20, 0, 0.1))).start({"post": "v"})
    wanted, silence = np.random.default_rng(0).uniform(0, 0.1, (6, 20)), np.zeros((21, 6))
    session.set_weights(*EDGE, wanted)
    np.testing.assert_allclose(session.weights(*EDGE), wanted, atol=0.1 / 500)
    v = session.run({"pre": np.eye(21, 20), "teacher": silence}).trace("post", "v")
    np.testing.assert_allclose(v[1:], wanted.T, atol=0.002)  # A sum is rounded down to 1/637.
    for weights, cause in {
        0.2: "holds 0 to 0.1",
        (0.1, 0.1): "shape",
        np.nan: "NaN|finite",
    }.items():
        with pytest.raises(nc.InputError, match=cause):
            session.set_weights(*EDGE, weights)
    with pytest.raises(nc.InputError, match="no edge 'teacher' → 'post' learns"):
        session.weights("teacher", "post")


def test_sparse_synapses_learn_as_dense_ones_and_go_back_into_a_graph():
    dense, inputs = taught(PLAIN), lesson(PLAIN)
    present, graph = np.random.default_rng(0).random((6, 20)) < 0.3, dense.copy()
    graph.edges[EDGE]["weight"] = sparse.csr_array(0.05 * present)
    result = nc.compile(graph, "loihi2").run(inputs, record={EDGE: "weights"})
    learnt = result.weights(*EDGE)
    np.testing.assert_array_equal(
        learnt, nc.compile(dense, "loihi2").run(inputs).weights(*EDGE) * present
    )
    np.testing.assert_array_equal(result.trace(EDGE, "weights")[-1], learnt)
    np.testing.assert_allclose(
        nc.compile(result.to_graph(graph), "loihi2").start().weights(*EDGE), learnt
    )
    frozen = result.to_graph(graph, learning=False)
    np.testing.assert_allclose(frozen.edges[EDGE]["weight"].toarray(), learnt)
    assert nc.compile(frozen).run(inputs).counts.weight_updates == 0
    assert graph.edges[EDGE]["learning"] == PLAIN


def test_a_graph_of_single_neurons_learns_edge_by_edge():
    graph, inputs = nx.DiGraph(), lesson(PLAIN)
    graph.add_nodes_from([*range(3), "teacher"], model="input")
    graph.add_nodes_from("ab", tau_mem=1)
    graph.add_edges_from([("teacher", "a"), ("teacher", "b")], weight=2, delay=0)
    graph.add_edges_from([(2, "b"), (0, "a"), (1, "b")], weight=0.05, learning=PLAIN)
    given = np.column_stack([inputs["pre"][:, :3], inputs["teacher"][:, 0]])
    wanted, chip = by_hand(PLAIN, inputs)[0], nc.compile(graph).run(given)
    for result, error in ((nc.simulate(graph, given), 1e-12), (chip, 0.006)):
        found = [result.weights(*edge).item() for edge in ((0, "a"), (1, "b"), (2, "b"))]
        np.testing.assert_allclose(found, wanted[:3], atol=error)


@pytest.mark.parametrize("rule", RULES)
def test_rules_survive_saving(rule, tmp_path):
    graph, inputs = taught(rule), lesson(rule)
    (program := nc.compile(graph)).save(tmp_path / "p.ncp")
    result = nc.Program.load(tmp_path / "p.ncp").run(inputs)
    assert_same_run(result, program.run(inputs))
    assert "Learning" in result.report(tmp_path / "r.html").read_text()
    for suffix in ("json", "npz", "graphml"):
        nc.save(graph, tmp_path / f"g.{suffix}")
        assert nc.load(tmp_path / f"g.{suffix}").edges[EDGE]["learning"] == rule


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nc.STDP(0.01, -0.01, 20, 20, 0, 1), "without a sign"),
        (lambda: nc.STDP(0.01, 0.01, 20, 20, 1, 0), "w_min must lie below"),
        (lambda: nc.compile(taught(nc.STDP(0.01, 0.01, 0.02, 0.02, 0, 1))), "not seconds"),
        (lambda: nc.compile(taught(PLAIN, weight=0.5)), "STDP holds them from 0 to 0.1"),
        (lambda: nc.compile(taught(nc.STDP(1e-9, 1e-9, 20, 20, 0, 1))), "the least on the chip"),
        (lambda: nc.compile(taught(PLAIN), "truenorth"), "learn"),
        (lambda: nc.compile(taught(REWARDED).subgraph(["pre", "post"])), "only when rewarded"),
    ],
)
def test_slips_are_refused(make, cause):
    with pytest.raises((nc.GraphError, nc.FitError), match=cause):
        make()
