"""`nc.neurobench` against the `neurobench` package, and across what the compiler adds."""

from dataclasses import astuple, replace

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.cost.layers import layers_of


@pytest.mark.parametrize("largest", [1, 3])
@pytest.mark.parametrize("convolutional", [False, True])
def test_the_package_gives_the_same(convolutional, largest):
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    pytest.importorskip("neurobench")
    from neurobench.benchmarks import Benchmark
    from neurobench.metrics import static, workload
    from neurobench.models import SNNTorchModel

    torch.manual_seed(0)
    nn, neuron = torch.nn, {"beta": 1.0, "reset_mechanism": "subtract", "init_hidden": True}
    first = nn.Conv2d(2, 3, 3, 2, 1, bias=False) if convolutional else nn.Linear(72, 27, bias=False)
    model = nn.Sequential(
        *([first] if convolutional else [nn.Flatten(), first]),
        *(snn.Leaky(threshold=1.03, **neuron), nn.Flatten(), nn.Linear(27, 4, bias=False)),
        snn.Leaky(threshold=1.03, output=True, **neuron),
    )
    for weight in model.parameters():  # Sixteenths, so that the chip's spikes are the model's.
        weight.data = (
            torch.randint(-3, 7 if convolutional else 5, weight.shape)
            / 16
            * (torch.rand(weight.shape) < 0.7)
        )
    inputs = (torch.rand(5, 12, 2, 6, 6) < 0.3) * torch.randint(1, largest + 1, (5, 12, 2, 6, 6))
    inputs = inputs.float()
    ours = nc.neurobench(nc.compile(nc.from_torch(model, inputs[:, 0]), "loihi2", inputs), inputs)

    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, torch.zeros(5)))
    metrics = (
        [static.ConnectionSparsity],
        [workload.ActivationSparsity, workload.SynapticOperations],
    )
    theirs = Benchmark(SNNTorchModel(model), loader, [], [], list(metrics)).run(quiet=True)
    operations = theirs["SynapticOperations"]
    assert astuple(ours)[:5] == pytest.approx(
        (
            *(operations[kind] for kind in ("Effective_ACs", "Effective_MACs", "Dense")),
            theirs["ActivationSparsity"],
            theirs["ConnectionSparsity"],
        )
    )
    assert 0.2 < ours.activation_sparsity < 0.98


def test_by_hand():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2)
    graph.add_node("out", model="if", size=2)
    graph.add_edge("in", "out", weight=[[1.0, 0], [0.125, -0.25]], delay=0)
    metrics = nc.neurobench(nc.compile(graph), [[1, 1], [0, 0], [3, 0], [0, 1]])
    assert (metrics.effective_acs, metrics.effective_macs, metrics.dense_ops) == (4, 2, 16)
    assert (metrics.activation_sparsity, metrics.connection_sparsity) == (0.75, 0.25)


def chain(delays, own_integers):
    rng, graph = np.random.default_rng(0), nx.MultiDiGraph()
    neuron = {"model": "loihi_lif", "du": 4095, "dv": 0, "vth": 1} if own_integers else {}
    graph.add_node("in", model="input", size=3)
    graph.add_nodes_from(["a", "b"], size=4, **neuron)
    graph.add_edge("in", "a", weight=np.full((4, 3), 2), delay=delays[0])
    weight = 2 * rng.integers(-2, 3, (4, 4)) * [1, 0, 1, 1]
    for signed in (weight.clip(0), weight.clip(None, 0)):
        graph.add_edge("a", "b", weight=signed, delay=delays[1])
    return graph, np.count_nonzero(weight)


@pytest.mark.parametrize("own_integers", [False, True])
@pytest.mark.parametrize("delays", [(1, 1), (90, 150), (1, 1 + 17 * np.arange(16).reshape(4, 4))])
def test_relays_and_signs_change_nothing(delays, own_integers, tmp_path):
    graph, synapses = chain(delays, own_integers)
    (program := nc.compile(graph)).save(tmp_path / "p.ncp")
    inputs = np.zeros((400, 3))
    inputs[0] = 1
    for own in (program, replace(program, network=None), nc.Program.load(tmp_path / "p.ncp")):
        metrics = nc.neurobench(own, inputs)
        assert (metrics.effective_acs, metrics.dense_ops) == (12 + synapses, 400 * 28)
        assert metrics.connection_sparsity == round(1 - (12 + synapses) / 28, 4)
        assert own.run(inputs).cost.ann.macs == 2 * (12 + synapses)


def test_parallel_edges_of_other_delays_are_other_layers():
    graph = nx.MultiDiGraph()
    graph.add_node("in", model="input", size=3)
    graph.add_node("a", size=4)
    for delay in (1, 80, 159):
        graph.add_edge("in", "a", weight=np.full((4, 3), 0.1), delay=delay)
    program = nc.compile(graph)
    for network in (program.network, None):
        layers = layers_of(program.circuit, network)
        assert sum(x.dense_ops for x in layers) == sum(x.present for x in layers) == 36


@pytest.mark.parametrize("chip", ["loihi2", "truenorth", "xylo"])
def test_the_model_is_the_same_on_every_chip(chip):
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=8)
    graph.add_nodes_from(["a", "b"], model="if", reset="subtract", size=6)
    graph.add_edge("in", "a", weight=(first := rng.uniform(0.05, 0.2, (6, 8))))
    graph.add_edge("a", "b", weight=rng.uniform(0.05, 0.15, (6, 6)))
    inputs = np.zeros((10, 8))
    inputs[0, 0] = 1
    metrics = nc.neurobench(nc.compile(graph, chip, tolerance=None), inputs)
    assert astuple(metrics)[:5] == (len(first), 0, 10 * (48 + 36), 1, 0)


@pytest.mark.parametrize("between", ["AvgPool2d", "MaxPool2d", "Conv2d"])
@pytest.mark.parametrize("after_the_neurons", [False, True])
def test_a_model_whose_layers_were_folded_is_refused(between, after_the_neurons, tmp_path):
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    torch.manual_seed(0)
    nn, inputs = torch.nn, (torch.rand(2, 8, 2, 4, 4) < 0.5).float()
    halving = nn.Conv2d(2, 2, 2, 2) if between == "Conv2d" else getattr(nn, between)(2)
    middle = [halving, snn.Leaky(0.5, threshold=0.2, init_hidden=True)]
    model = nn.Sequential(
        nn.Conv2d(2, 2, 1),
        *(middle[::-1] if after_the_neurons else middle),
        *(nn.Flatten(), nn.Linear(8, 3), snn.Leaky(0.5, init_hidden=True, output=True)),
    )
    nc.save(nc.from_torch(model, inputs[:, 0]), tmp_path / "g.npz")
    nc.compile(nc.load(tmp_path / "g.npz"), "loihi2", inputs, tolerance=None).save(
        tmp_path / "p.ncp"
    )
    with pytest.raises(nc.InputError, match="folded=True"):
        nc.neurobench(program := nc.Program.load(tmp_path / "p.ncp"), inputs)
    assert nc.neurobench(program, inputs, folded=True).effective_acs > 0


def test_a_loop_with_biases_has_just_its_three_layers():
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    torch.manual_seed(0)
    nn, inputs = torch.nn, (torch.rand(2, 10, 6) < 0.5).float()
    model = nn.Sequential(
        *(nn.Linear(6, 5), snn.RLeaky(0.5, threshold=0.3, linear_features=5, init_hidden=True)),
        *(nn.Linear(5, 3), snn.Leaky(0.5, init_hidden=True, output=True)),
    )
    program = nc.compile(nc.from_torch(model, inputs[:, 0]), "loihi2", inputs, tolerance=None)
    assert nc.neurobench(program, inputs).dense_ops == 10 * (30 + 25 + 15)


def test_nir_files_are_counted_unless_they_pool(data):
    folder = data / "nir-paper"
    braille = nc.load(folder / "rnn" / "braille_noDelay_bias_zero.nir", dt=1e-4, reset="value")
    program = nc.compile(braille, "loihi2", tolerance=None)
    assert nc.neurobench(program, np.zeros((1, 12))).dense_ops == 38 * (12 + 38 + 7)
    assert "folded_at" in nc.load(folder / "cnn" / "cnn_sinabs.nir", dt=1).graph


@pytest.mark.parametrize("how", ["once", "centred", "scaled", "plain"])
def test_a_layer_must_take_its_input_as_it_is_in_each_step(how):
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")

    class Held(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.cells = torch.nn.Linear(6, 4), snn.Leaky(0.9, threshold=0.2)

        def forward(self, x):
            self.cells.reset_mem()
            x = {"centred": x - 0.5, "scaled": x * 0.5}.get(how, x)
            drives = [self.layer(x)] * 8 if how == "once" else [self.layer(x) for _ in range(8)]
            return torch.stack([self.cells(drive)[0] for drive in drives])

    torch.manual_seed(0)
    assert ("folded_at" in nc.from_torch(Held(), torch.rand(3, 6)).graph) == (how != "plain")
