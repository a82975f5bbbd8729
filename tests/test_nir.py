"""NIR import against the frameworks' own outputs and a plain interpreter, and export back."""

import networkx as nx
import nir
import numpy as np
import pytest

import neurocomp as nc
from tests.circuits import assert_same_run

REPRODUCIBLE = {
    "norse": "cuba defaults li_readout lifbox",
    "rockpool": "li_readout mlp",
    "sinabs": "conv_pool iaf_mlp lif_li",
    "snntorch": "conv_pool mlp mlp_subtract readout rleaky rleaky_nodelay rsynaptic synaptic",
    "spikingjelly": "conv_pool cuba mlp skip v_reset",
}
OPTIONS = {"snntorch_readout": {"readout": True}, "snntorch_rleaky_nodelay": {"reset_delay": False}}


@pytest.mark.parametrize(
    "name", [f"{tool}_{case}" for tool, cases in REPRODUCIBLE.items() for case in cases.split()]
)
def test_exporters(data, name):
    case = np.load(data / "exporters" / f"{name}.npz")
    reset = "subtract" if case["reset"] == "subtract" else "value"
    graph = nc.load(
        data / "exporters" / f"{name}.nir",
        exporter=name.split("_")[0],
        reset=reset,
        **OPTIONS.get(name, {}),
    )
    np.testing.assert_allclose(
        nc.simulate(graph, case["input"]).output, case["output"], atol=1e-4, rtol=0
    )
    program = nc.compile(graph, "loihi2")
    assert f"reset = '{reset}'" in " ".join(program.summary()["notes"])
    totals, expected = program.run(case["input"]).output.sum(axis=1), case["output"].sum(axis=1)
    assert np.abs(totals - expected).sum() < 0.12 * np.abs(expected).sum()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("exporters/snntorch_skip", "lost"),
        ("exporters/rockpool_skip", "lost"),
        ("nir-paper/rnn/braille_noDelay_bias_zero_subgraph", "missing"),
    ],
)
def test_lost_structure_is_refused(data, name, cause):
    with pytest.raises(nc.FileError, match=cause):
        nc.load(data / f"{name}.nir", dt=1e-4)


@pytest.mark.parametrize(
    ("model", "reset", "chip", "least"),
    [("bias_zero", "value", "loihi1", 1105), ("noBias_subtract", "subtract", "loihi2", 1121)],
)
def test_braille_keeps_its_accuracy(data, model, reset, chip, least):
    samples = np.load(data / "nir-paper" / "rnn" / "braille_trainval.npz")
    graph = nc.load(
        data / "nir-paper" / "rnn" / f"braille_noDelay_{model}.nir", dt=1e-4, reset=reset
    )
    inputs = samples["input"]
    np.testing.assert_array_equal(
        nc.simulate(graph, inputs).output.sum(axis=1), samples[f"counts_{model}"]
    )
    right = np.sum(nc.compile(graph, chip, inputs[7::18]).run(inputs).answers == samples["labels"])
    print(f"{model}: {right} of {len(inputs)}")
    assert right >= least


def test_the_nmnist_cnn_keeps_its_accuracy(data):
    folder = data / "nir-paper" / "cnn"
    graph, test = nc.load(folder / "cnn_sinabs.nir", dt=1), np.load(folder / "nmnist_test.npz")
    np.testing.assert_array_equal(
        nc.simulate(graph, test["input"][:4]).output.sum(axis=1), test["counts_zero"][:4]
    )
    program = nc.compile(graph, "loihi1", np.load(folder / "nmnist_train.npz")["input"][:16])
    assert program.mapping.storage.count("kernel") == 3
    assert program.run(test["input"]).accuracy(test["labels"]) >= 0.99


@pytest.mark.lava
@pytest.mark.parametrize(
    ("model", "dt", "samples"),
    [
        ("rnn/braille_noDelay_bias_zero.nir", 1e-4, "rnn/braille_trainval.npz"),
        ("cnn/cnn_sinabs.nir", 1, "cnn/nmnist_test.npz"),
    ],
)
def test_imported_models_give_the_same_bits_on_lava(data, model, dt, samples):
    inputs = np.load(data / "nir-paper" / samples)["input"][:3]
    program = nc.compile(nc.load(data / "nir-paper" / model, dt=dt), "loihi1", inputs)
    ours = program.run(inputs, record="all")
    assert ours.output.any()
    assert_same_run(ours, program.run(inputs, record="all", backend="lava"))


def written(tmp_path, nodes, edges):
    nir.write(tmp_path / "model.nir", nir.NIRGraph(nodes, edges, type_check=False))
    return tmp_path / "model.nir"


def chain(tmp_path, shape, *layers):
    nodes = {"in": nir.Input(np.array(shape))} | {f"n{k}": layer for k, layer in enumerate(layers)}
    nodes["out"] = nir.Output(np.array([1]))
    return written(tmp_path, nodes, list(nx.utils.pairwise(nodes)))


def test_export_keeps_the_outputs_and_their_order(tmp_path):
    graph = nx.DiGraph()
    graph.add_edge("in", "left", weight=2)
    graph.add_edge("in", "centre", weight=0.01)
    graph.nodes["in"]["model"] = "input"
    nc.save(graph, tmp_path / "two.nir")
    again = nc.simulate(nc.load(tmp_path / "two.nir", dt=1e-3), np.ones((10, 1)))
    assert again.output.sum(axis=0).tolist() == [9, 0]
    graph.nodes["centre"]["output"] = False
    with pytest.raises(nc.GraphError, match="would make it an output"):
        nc.save(graph, tmp_path / "two.nir")


def test_the_step_is_never_guessed(tmp_path):
    path = chain(tmp_path, [2], nir.LI(np.full(2, 0.01), np.ones(2), np.zeros(2)))
    with pytest.raises(nc.FileError, match=r"exporter=.*dt="):
        nc.load(path)
    with pytest.raises(nc.FileError, match=r"0\.01 steps"):
        nc.load(path, dt=1)


@pytest.mark.parametrize(("side", "stays_a_kernel"), [(8, True), (9, False)])
def test_linear_chains_fold_into_one_edge(tmp_path, side, stays_a_kernel):
    torch = pytest.importorskip("torch")
    rng, two = np.random.default_rng(0), np.array([2, 2])
    kernel, bias, scale = (
        rng.normal(size=(3, 2, 3, 3)),
        rng.normal(size=3),
        rng.normal(size=(3, 1, 1)),
    )
    layers = [nir.AvgPool2d(two, two, 0 * two), nir.Conv2d((4, 4), kernel, 1, 1, 1, 1, bias)]
    path = chain(
        tmp_path,
        [1, 2, side, side],
        *layers,
        nir.Scale(np.broadcast_to(scale, (3, 4, 4))),
        nir.I(np.ones((3, 4, 4))),
    )
    graph, inputs = nc.load(path, dt=1), rng.integers(0, 3, (5, 2, side, side))
    pooled = torch.nn.functional.avg_pool2d(torch.tensor(inputs).double(), 2)
    expected = (
        torch.conv2d(pooled, torch.tensor(kernel), torch.tensor(bias), padding=1).numpy() * scale
    )
    np.testing.assert_allclose(nc.simulate(graph, inputs).output, expected.cumsum(axis=0))
    assert isinstance(graph.edges["in", "n3"]["weight"], nc.Conv2d) == stays_a_kernel


def test_conv1d_and_a_delayed_bias(tmp_path):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    kernel, bias, delays = (
        rng.normal(size=(2, 1, 3)),
        rng.normal(size=2),
        rng.integers(0, 3, (2, 4)),
    )
    path = chain(tmp_path, [1, 9], nir.Conv1d(9, kernel, 2, 0, 1, 1, bias), nir.Delay(delays * 0.5))
    inputs = rng.integers(0, 2, (6, 1, 9))
    prompt = torch.conv1d(
        torch.tensor(inputs).double(), torch.tensor(kernel), torch.tensor(bias), 2
    ).numpy()
    expected = sum((delays == d) * np.pad(prompt, ((d, 0), (0, 0), (0, 0)))[:6] for d in range(3))
    np.testing.assert_allclose(
        nc.simulate(nc.load(path, dt=0.5), inputs).output, expected, atol=1e-12
    )


def test_a_nested_recurrent_graph_follows_the_plain_rule(tmp_path):
    rng, n = np.random.default_rng(2), 5
    w_in, w_rec, bias = rng.normal(1, 1, (n, 3)), rng.normal(size=(n, n)), rng.normal(size=n)
    tau_syn, tau_mem, leak = rng.uniform(1, 4, n), rng.uniform(2, 9, n), rng.normal(0, 0.2, n)
    lif = nir.CubaLIF(
        tau_syn, tau_mem, np.full(n, 2.0), leak, np.ones(n), np.full(n, -0.3), np.full(n, 1.5)
    )
    inner = {
        "input": nir.Input(np.array([n])),
        "lif": lif,
        "w": nir.Affine(w_rec, bias),
        "output": nir.Output(np.array([n])),
    }
    cell = nir.NIRGraph(inner, [("input", "lif"), ("lif", "w"), ("w", "lif"), ("lif", "output")])
    inputs = rng.random((80, 3)) < 0.4
    i, v, spikes = np.zeros(n), np.zeros(n), [np.zeros(n)]
    for x in inputs:
        i += (1.5 * (w_in @ x + w_rec @ spikes[-1] + bias) - i) / tau_syn
        v += (leak - v + 2 * i) / tau_mem
        spikes.append(v > 1)
        v[spikes[-1]] = -0.3
    graph = nc.load(chain(tmp_path, [3], nir.Linear(w_in), cell), dt=1)
    assert np.sum(spikes) > 20
    np.testing.assert_array_equal(nc.simulate(graph, inputs).output, spikes[1:])


def exportable():
    rng = np.random.default_rng(3)
    graph = nx.MultiDiGraph(dt=0.5)
    graph.add_node("in", model="input", size=(2, 5, 5))
    graph.add_node("conv", model="if", size=(3, 3, 3), bias=0.4)
    graph.add_node("a/b", size=6, tau_syn=2.0, i_bias=0.3, bias=0.2, v_reset=-0.1)
    graph.add_node("out", model="li", size=2)
    graph.add_edge("in", "conv", weight=nc.Conv2d(rng.integers(-1, 3, (3, 2, 3, 3)) / 4), delay=0)
    graph.add_edge(
        "conv", "a/b", weight=rng.normal(0.2, 0.5, (6, 27)), delay=rng.choice([0.5, 1.5], (6, 27))
    )
    graph.add_edge("a/b", "a/b", weight=rng.normal(size=(6, 6)), delay=1.0)
    graph.add_edge("a/b", "out", weight=rng.normal(size=(2, 6)))
    return graph, rng.random((60, 2, 5, 5)) < 0.2


def test_export_reads_back(tmp_path):
    graph, inputs = exportable()
    nc.save(graph, tmp_path / "model.nir")
    assert isinstance(nir.read(tmp_path / "model.nir").nodes["a_b"], nir.CubaLIF)
    expected = nc.simulate(graph, inputs).output
    assert expected.any()
    np.testing.assert_allclose(
        nc.simulate(nc.load(tmp_path / "model.nir", dt=5e-4), inputs).output, expected
    )


@pytest.mark.parametrize(
    "setting", [{"refractory": 1.0}, {"reset": "subtract"}, {"model": "alif"}, {"v_init": 0.5}]
)
def test_export_refuses_what_nir_cannot_say(tmp_path, setting):
    graph, _ = exportable()
    graph.nodes["a/b"].update(setting)
    with pytest.raises(nc.GraphError, match="'a/b': NIR cannot say"):
        nc.save(graph, tmp_path / "model.nir")
    assert not list(tmp_path.iterdir())


def test_edges_into_an_output_are_summed():
    one = np.ones(1)
    nodes = {"in": nir.Input(np.array([1])), "out": nir.Output(np.array([1]))}
    nodes |= {"each": nir.IF(2 * one, one), "third": nir.IF(0.4 * one, one)}
    edges = [("in", "each"), ("each", "third"), ("third", "out"), ("each", "out")]
    graph = nc.from_nir(nir.NIRGraph(nodes, edges), dt=1)
    assert nc.compile(graph).run(np.ones((6, 1))).output.ravel().round(2).tolist() == [1, 1, 2] * 2


def test_a_weight_left_as_a_tensor_in_bfloat16_is_read():
    torch, one = pytest.importorskip("torch"), np.ones(1)
    nodes = {"in": nir.Input(np.array([2])), "out": nir.Output(np.array([1]))}
    nodes |= {"sum": nir.Linear(torch.tensor([[0.25, 0.125]]).bfloat16()), "if": nir.IF(one, one)}
    graph = nc.from_nir(nir.NIRGraph(nodes, [("in", "sum"), ("sum", "if"), ("if", "out")]), dt=1)
    assert nc.simulate(graph, np.ones((6, 2))).output.ravel().tolist() == [0, 0, 1] * 2


@pytest.mark.parametrize("leaky", [False, True])
def test_a_threshold_fires_on_a_sum_or_a_voltage_and_resets_nothing(leaky):
    rng, one = np.random.default_rng(4), np.ones(3)
    weight, inputs = rng.normal(0.3, 1, (3, 5)), rng.random((50, 5)) < 0.4
    levels = inputs @ weight.T
    for step in range(50 * leaky):
        levels[step] = levels[step] / 4 + (0.75 * levels[step - 1] if step else 0)
    layers = [nir.Linear(weight), *[nir.LI(4 * one, one, 0 * one)] * leaky, nir.Threshold(one / 2)]
    graph = nc.from_nir(nir.NIRGraph.from_list(*layers), dt=1)
    np.testing.assert_array_equal(nc.simulate(graph, inputs).output, levels > 0.5)
    assert (nc.compile(graph, "loihi2").run(inputs).output == (levels > 0.5)).mean() > 0.97


def test_export_refuses_a_kernel_that_nir_would_misread(tmp_path):
    graph = nx.DiGraph([("in", "cells", {"weight": nc.Conv2d(np.ones((2, 1, 1, 3)))})])
    graph.add_node("in", model="input", size=(1, 5, 5))
    graph.add_node("cells", size=(2, 5, 3))
    with pytest.raises(nc.GraphError, match="kernel"):
        nc.save(graph, tmp_path / "model.nir")
