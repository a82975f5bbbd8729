"""Answers, accuracy and comparisons; and that a result never changes."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.report.tables import as_text
from neurocomp.report.text import result_tables
from neurocomp.studies.sweeping import sweep_tables


def layer(weight, **neuron):
    weight, graph = np.asarray(weight, float), nx.DiGraph()
    graph.add_node("in", model="input", size=weight.shape[1])
    graph.add_node("out", size=len(weight), **neuron)
    graph.add_edge("in", "out", weight=weight)
    return graph


def showing(classes, width):
    """A sample for each class; -1 shows nothing."""
    return np.repeat((np.array(classes)[:, None] == np.arange(width))[:, None], 8, axis=1)


def on_chip(graph, inputs, **options):
    return nc.compile(graph).run(inputs, **options)


@pytest.mark.parametrize("run", [nc.simulate, on_chip])
@pytest.mark.parametrize(
    "neuron",
    [
        {},
        {"model": "integrator"},
        {"model": "li", "v_rest": -65.3},
        {"model": "li", "v_rest": np.array([-65.3, -60.1, -70])},
    ],
)
def test_silence_is_no_answer(run, neuron):
    result = run(layer(30 * np.eye(3), **neuron), showing([0, -1, 2, -1], 3), lengths=[8, 8, 8, 5])
    assert result.answers.tolist() == [0, -1, 2, -1]
    assert (result.unanswered, result.accuracy([0, 0, 2, 1])) == (2, 0.5)


def test_ties():
    assert on_chip(layer([[0], [2], [2]]), np.ones((5, 1))).answers == 1
    assert on_chip(layer([[2], [2]]), np.ones((5, 1))).answers == 0
    assert on_chip(layer([[0], [0]], model="li", bias=1.0), np.ones((5, 1))).answers == -1


def test_a_population_code_must_be_stated():
    graph = layer(np.kron(np.eye(2), np.full((10, 1), 2)))
    for labels in ([0, 1], [0, 1] * 20):
        result = on_chip(graph, showing(labels, 2))
        with pytest.raises(nc.InputError, match=r"classes=2 .* classes=20"):
            result.accuracy(labels)
        assert (result.accuracy(labels, classes=2), result.accuracy(labels, classes=20)) == (1, 0.5)
    with pytest.raises(nc.InputError, match="no equal groups"):
        result.accuracy(labels, classes=3)
    with pytest.raises(nc.InputError, match="from 0 to 1"):
        result.accuracy([0, 2] * 20, classes=2)


@pytest.mark.parametrize(
    ("shown", "labels", "right"),
    [([0], [0], 1), ([7], [1], 0), ([0, 1, 2, 3, 7], range(5), 0.8), ([*range(9)] * 9, None, 1)],
)
def test_a_test_set_may_lack_classes(shown, labels, right):
    assert on_chip(layer(2 * np.eye(10)), showing(shown, 10)).accuracy(labels or shown) == right


def test_one_output_names_no_class():
    with pytest.raises(nc.InputError, match="single output"):
        on_chip(layer([[2]]), showing([0, 0], 1)).accuracy([0, 0])


def test_accuracy_is_shown_with_the_unanswered(tmp_path):
    graph, inputs = layer(np.kron(np.eye(2), [[2], [2]])), showing([0, 1, -1, -1], 2)
    result, labels = on_chip(graph, inputs), [0, 1, 0, 1]
    (point,) = nc.sweep(graph, inputs, labels, classes=2)
    assert (point.accuracy, point.unanswered) == (0.5, 2)
    assert "2 unanswered" in as_text(sweep_tables([point]))
    page = result.report(tmp_path / "r.html", labels=labels, classes=2).read_text("utf-8")
    assert "<b>50.0%</b>" in page
    assert "2 got no answer" in page
    assert "50.0% (2 unanswered)" in as_text(result_tables(result, 0.5))


def test_fit_gives_silence_no_score():
    pytest.importorskip("torch")
    seen = []
    graph, inputs = layer(np.eye(2)), showing([-1] * 4, 2)
    nc.training.fit(graph, inputs, [0, 0, 0, 1], epochs=1, on_epoch=lambda *x: seen.append(x[2]))
    assert seen == [0]


def arrays_of(tally):
    return [
        *tally.per_sample,
        *(v for k, v in vars(tally).items() if k not in ("per_sample", "learnt")),
    ]


def handed_out(result):
    counts, cost = result.counts, result.cost
    splits = (counts.per_sample, counts.per_core, counts.per_step)
    return [
        *(result.output, result.answers, result.spikes("out"), result.trace("out", "v")),
        *(result.of_population(1, "spikes"), *result.spike_list("out")),
        *(array for split in splits for array in vars(split).values()),
        *(*cost.per_core_j.values(), *arrays_of(result.ledger.tally), result.batch.lengths),
        *(cost.breakdown_j, cost.latency_breakdown_s, cost.evidence, cost.to_dict()["ann"]),
        result.program.mapping.core_of("out"),
    ]


@pytest.mark.parametrize(
    "twin_of", [lambda r: r, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_a_result_never_changes(twin_of):
    inputs, lengths = showing([0, 1], 2), np.array([8, 6])
    result = on_chip(layer(2 * np.eye(2)), inputs, record="all", lengths=lengths, count_steps=True)
    before = copy.deepcopy(handed_out(result))
    result = twin_of(result)
    inputs[:], lengths[:] = 0, 1
    for given in handed_out(result):
        if isinstance(given, dict):
            given.clear()
        elif given.flags.writeable:
            given[...] = 7
    np.testing.assert_equal(handed_out(result), before)


def test_a_report_shows_the_inputs_as_they_were(tmp_path):
    inputs = showing([0, 1], 2)
    result = on_chip(layer(2 * np.eye(2)), inputs)
    before = result.report(tmp_path / "r.html").read_bytes()
    inputs[:] = 0
    assert result.report(tmp_path / "r.html").read_bytes() == before


def test_a_network_that_classifies_nothing_is_judged_by_its_rates():
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("E", size=40, bias=1.5)
    graph.add_node("I", size=10)
    graph.add_edge("E", "I", weight=rng.random((10, 40)) * 0.2)
    graph.add_edge("I", "E", weight=-rng.random((40, 10)) * 0.1)
    alone = nc.compare(graph, steps=300)
    graph.add_node("in", model="input")
    graph.add_edge("in", "E", weight=0.05)
    for comparison in (alone, nc.compare(graph, np.ones((300, 1)))):
        assert comparison.agreement is comparison.to_dict()["agreement"] is None
        rates = [(e.float_rate_hz, e.chip_rate_hz) for e in comparison.populations.values()]
        assert comparison.deviation == pytest.approx(max(abs(b / a - 1) for a, b in rates))
        assert "same answer" not in str(comparison)
    graph.nodes["I"]["output"] = True
    assert nc.compare(graph, np.ones((30, 1))).agreement is not None


def test_a_read_out_deviates_from_its_rest():
    graph = layer([[1.0, 0.1]], model="li", v_rest=-65.0)
    inputs = np.tile([0, 1], (50, 1))
    assert nc.compare(graph, inputs).deviation < 0.05
    assert nc.compare(graph, inputs, weight_bits=2).deviation == pytest.approx(1)
    assert nc.compare(graph, 0 * inputs).deviation < 1e-3
