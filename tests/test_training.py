"""Training: the module against the emulator and the float reference, fit, and conversion."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import neurocomp as nc

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
seeds = st.integers(0, 2**32)


def random_network(seed):
    rng = np.random.default_rng(seed)
    kinds = [
        {},
        {"model": "if", "reset": "subtract", "max_spikes": int(rng.choice([1, 3]))},
        {"tau_syn": 3.0, "i_bias": 0.3, "refractory": 2.0},
        {"model": "alif", "v_rest": -0.2, "v_init": 0.3},
        {"tau_syn": 200.0, "reset": "subtract_late", "reset_interval": 7, "v_min": -1.0},
    ]
    graph = nx.MultiDiGraph()
    graph.add_node("in", model="input", size=(2, 5, 5))
    graph.add_node("level", model="input", size=2, kind="current")
    graph.add_node("noise", model="poisson", size=3, rate_hz=200)
    graph.add_node("conv", size=(3, 3, 3), **kinds[rng.integers(5)])
    graph.add_node("loop", size=8, bias=rng.random(8), **kinds[rng.integers(5)])
    graph.add_node("out", model="li", size=3, tau_syn=float(rng.choice([0, 2])))
    graph.add_edge(
        "in",
        "conv",
        weight=nc.Conv2d(rng.normal(0.1, 0.4, (3, 2, 3, 3)), 2, 1),
        delay=rng.integers(2),
    )
    graph.add_edge(
        "conv", "loop", weight=rng.normal(0.1, 0.4, (8, 27)), delay=rng.integers(0, 3, (8, 27))
    )
    graph.add_edge("level", "loop", weight=rng.normal(size=(8, 2)), delay=rng.integers(3))
    graph.add_edge("noise", "loop", weight=0.2, port="membrane")
    graph.add_edge(
        "loop",
        "loop",
        weight=sparse.csr_array(rng.normal(size=(8, 8)) * (rng.random((8, 8)) < 0.4)),
        delay=2,
    )
    graph.add_edge("loop", "out", weight=rng.normal(size=(3, 8)))
    return graph, {"in": rng.poisson(0.3, (3, 16, 2, 5, 5)), "level": rng.normal(size=(3, 16, 2))}


@given(seeds)
@settings(max_examples=20)
def test_the_module_equals_the_emulator_before_and_after_steps(seed):
    graph, inputs = random_network(seed)
    module = nc.training.SpikingModule(
        graph, "loihi2", train=("weights", "biases", "time_constants", "thresholds")
    )
    optimiser = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(3):
        output = module(inputs, seed=1)
        result = nc.compile(graph, "loihi2", tolerance=None).run(inputs, record="all", seed=1)
        for name in ("conv", "loop"):
            np.testing.assert_array_equal(module.spikes(name).detach(), result.spikes(name))
        np.testing.assert_array_equal(output.detach(), result.output)
        optimiser.zero_grad()
        (output - 1).square().mean().backward()
        assert all(
            p.grad.abs().sum() > 0
            for p in module.parameters()
            if p.numel() and result.spikes("loop").any()
        )
        optimiser.step()
        graph = module.to_graph()


@given(seeds)
@settings(max_examples=10)
def test_float_mode_equals_the_reference(seed):
    graph, inputs = random_network(seed)
    output = nc.training.SpikingModule(graph, mode="float")(inputs).detach()
    np.testing.assert_allclose(output, nc.simulate(graph, inputs).output, atol=1e-9)


def test_gradients_of_a_read_out_match_finite_differences():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2)
    graph.add_node("out", model="li", tau_syn=3.0)
    graph.add_edge("in", "out", weight=[[0.5, -0.2]])
    module = nc.training.SpikingModule(
        graph, mode="float", train=("weights", "biases", "time_constants")
    )
    names, inputs = [name for name, _ in module.named_parameters()], np.eye(6, 2)

    def output(*values):
        return torch.func.functional_call(module, dict(zip(names, values, strict=True)), (inputs,))

    assert torch.autograd.gradcheck(
        output, [p.detach().clone().requires_grad_() for p in module.parameters()]
    )


@pytest.mark.parametrize("shape", ["arctan", "sigmoid", "fast_sigmoid", "rectangular"])
def test_each_surrogate_has_unit_area(shape):
    slope = nc.training.Surrogate(shape, 3.0).slope(np.linspace(-200, 200, 400_001))
    assert slope.sum() * 1e-3 == pytest.approx(1, abs=0.01)
    assert slope.max() == pytest.approx(1.5)


def task(samples=96):
    rng = np.random.default_rng(0)
    labels = np.arange(samples) % 3
    return rng.random((samples, 15, 12)) < 0.1 + 0.4 * (
        np.arange(12) // 4 == labels[:, None, None]
    ), labels


def classifier(weight, output="lif"):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=12)
    graph.add_node("hidden", size=16)
    graph.add_node("out", model=output, size=3)
    graph.add_edge("in", "hidden", weight=weight * np.random.default_rng(1).random((16, 12)))
    graph.add_edge("hidden", "out", weight=weight)
    return graph


@pytest.mark.parametrize(
    ("weight", "output", "options"),
    [
        (0, "lif", {}),
        (1e-4, "lif", {"truncate": 5}),
        (50, "lif", {}),
        (-1, "li", {"weight_bits": 4}),
    ],
)
def test_fit_learns_from_any_start(weight, output, options):
    inputs, labels = task()
    graph = classifier(weight, output)
    trained = nc.training.fit(graph, inputs, labels, epochs=15, **options)
    program = nc.compile(trained)
    assert program.run(inputs).accuracy(labels) > 0.9
    assert {p.format.bits for p in program.circuit.projections} == {options.get("weight_bits", 8)}
    assert graph.edges["hidden", "out"]["weight"] == weight


def test_energy_and_pruning_remove_operations():
    inputs, labels = task()
    plain, frugal, pruned = (
        nc.compile(nc.training.fit(classifier(0), inputs, labels, epochs=15, **options))
        for options in ({}, {"energy_weight": 1.0}, {"prune": 0.75})
    )
    assert frugal.run(inputs).accuracy(labels) > 0.9
    assert frugal.run(inputs).counts.synaptic_ops < 0.75 * plain.run(inputs).counts.synaptic_ops
    assert pruned.summary()["synapses"] == (12 * 16 + 16 * 3) // 4


def test_the_energy_term_is_the_cost_models():
    inputs, _ = task(8)
    module = nc.training.SpikingModule(classifier(0.3))
    module(inputs)
    result = nc.compile(classifier(0.3)).run(inputs)
    terms = result.cost.breakdown_j
    assert module.energy().item() == pytest.approx(
        terms["synapses"] + terms["routing"] + result.counts.spikes / 8 * 69.3e-12
    )


def test_a_trained_graph_holds_the_rounded_weights():
    inputs, labels = task()
    trained = nc.training.fit(classifier(0), inputs, labels, epochs=2, weight_bits=3)
    weights = trained.edges["hidden", "out"]["weight"]
    rounding = nc.compile(trained).summary()["projections"][1]["rms_error"]
    assert len(np.unique(weights)) > 3
    assert rounding < 0.1
    assert trained.graph["trained_for"].startswith("loihi1")


def test_fit_is_seeded():
    inputs, labels = task(12)
    a, b, c = (
        nc.training.fit(classifier(0), inputs, labels, epochs=1, seed=seed).edges["in", "hidden"][
            "weight"
        ]
        for seed in (1, 1, 2)
    )
    assert (a == b).all()
    assert (a != c).any()


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.out = (
            nn.Conv2d(1, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.Linear(36, 5),
        )
        self.norm.running_mean.normal_(0, 0.2)

    def forward(self, x):
        x = nn.functional.avg_pool2d(torch.relu(self.norm(self.conv(x))), 2)
        return self.out(x.view(x.size(0), -1))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2))
        self.block, self.out = nn.Conv2d(4, 4, 3, padding=1), nn.Linear(4, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.out(torch.relu(x + self.block(x)).mean((2, 3)))


def clipped():
    layers = [nn.Flatten(2), nn.Conv1d(1, 3, 5, 2), nn.ReLU6(), nn.AdaptiveMaxPool1d(1)]
    layers[1].weight.data *= 12
    layers += [nn.Flatten(), nn.Linear(3, 5)]
    layers[-1].weight.data /= 12
    return nn.Sequential(*layers)


@pytest.mark.parametrize(
    "make",
    [
        Functional,
        Residual,
        clipped,
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(36, 5), nn.ReLU()),
        lambda: nn.Sequential(
            nn.Flatten(), nn.Linear(36, 20), nn.ReLU(), nn.Dropout(), nn.Linear(20, 5)
        ),
    ],
)
def test_a_converted_network_computes_the_anns_outputs(make):
    torch.manual_seed(0)
    ann, images = make(), torch.rand(20, 1, 6, 6)
    graph = nc.training.from_ann(ann, images, percentile=100)
    assert ann.training
    result = nc.compile(graph, "loihi2").run(np.repeat(images.numpy()[:, None], 200, axis=1))
    np.testing.assert_allclose(result.output[:, -1] / 200, ann.eval()(images).detach(), atol=0.02)


@pytest.mark.parametrize("ending", [nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_last_sigmoid_or_softmax_is_left_to_the_user(ending):
    torch.manual_seed(0)
    ann, x = nn.Sequential(nn.Linear(4, 9), nn.ReLU(), nn.Linear(9, 3), ending), torch.rand(20, 4)
    graph = nc.training.from_ann(ann, x, percentile=100)
    assert "comes before" in graph.graph["note"]
    output = nc.simulate(graph, np.repeat(x.numpy()[:, None], 300, axis=1)).output[:, -1] / 300
    np.testing.assert_allclose(ending(torch.tensor(output)), ann(x).detach(), atol=0.01)


def test_a_converted_network_has_room_for_strong_inhibition():
    torch.manual_seed(0)
    ann, x = nn.Sequential(nn.Linear(30, 40), nn.ReLU(), nn.Linear(40, 3)), torch.rand(50, 30)
    ann[0].weight.data[0] = -2
    program = nc.compile(nc.training.from_ann(ann, x, reset="value"), "loihi1")
    assert not program.run(np.repeat(x.numpy()[:, None], 32, axis=1)).counts.overflows


def test_an_unsupported_layer_is_refused_by_name():
    with pytest.raises(nc.GraphError, match=r"'1' \(Sigmoid\)"):
        nc.training.from_ann(
            nn.Sequential(nn.Conv2d(1, 2, 3), nn.Sigmoid(), nn.MaxPool2d(2)), np.ones((2, 1, 6, 6))
        )


def test_fit_takes_its_ranges_from_the_data_and_leaves_them_on_the_graph(tmp_path):
    inputs, labels = task()
    counts = inputs * np.random.default_rng(0).integers(100, 900, (96, 1, 1))
    trained = nc.training.fit(classifier(0, "li"), counts, labels, epochs=8)
    nc.save(trained, tmp_path / "trained.graphml")
    result = nc.compile(nc.load(tmp_path / "trained.graphml")).run(counts)
    assert not result.counts.overflows
    assert result.program.summary()["input_range"] == {"spikes": counts.max()}
    assert min(result.accuracy(labels), nc.simulate(trained, counts).accuracy(labels)) > 0.9
    np.testing.assert_array_equal(
        nc.training.SpikingModule(trained)(counts).detach(), result.output
    )


def test_the_module_widens_its_ranges_rather_than_wrap():
    counts, graph = task(4)[0] * 3000, classifier(0.3)
    assert nc.compile(graph).run(counts, overflow="count").counts.overflows
    module = nc.training.SpikingModule(graph)
    output = module(counts).detach()
    np.testing.assert_array_equal(output, nc.compile(module.to_graph()).run(counts).output)
    np.testing.assert_array_equal(output, nc.simulate(graph, counts).output)


@pytest.mark.parametrize("integration", ["euler", "exact"])
def test_the_module_follows_slow_decays_and_either_integration(integration):
    graph, inputs = random_network(3)
    graph.graph["integration"] = integration
    graph.nodes["loop"].update(tau_syn=3.0, tau_mem=4.0)
    graph.nodes["out"]["tau_mem"] = 9000.0
    program, module = nc.compile(graph, "loihi2"), nc.training.SpikingModule(graph, "loihi2")
    assert program.circuit.populations[-1].neurons.needs == ("programmable_neurons",)
    np.testing.assert_array_equal(
        module(inputs).detach(), program.run(inputs, overflow="count").output
    )
    module.mode = "float"
    np.testing.assert_allclose(
        module(inputs).detach(), nc.simulate(graph, inputs).output, atol=1e-9
    )


def test_a_converted_network_refuses_what_it_would_clip():
    ann = nn.Sequential(nn.Linear(1, 1, bias=False), nn.ReLU(), nn.Linear(1, 2, bias=False))
    ann[0].weight.data[:], ann[2].weight.data[:] = 1, torch.tensor([[0.9], [1]])
    samples = np.linspace(0, 1, 50)[:, None]
    graph = nc.training.from_ann(ann, samples)
    with pytest.raises(nc.RangeError, match=r"made for -1\.5 to 1\.5"):
        nc.compile(graph, "loihi2").run(np.full((64, 1), 3.0))
    long = np.repeat(samples[:, None], 1500, axis=1)
    with pytest.raises(nc.RangeError, match=r"'output'.*calibration="):
        nc.compile(graph, "loihi2").run(long)
    last = nc.compile(graph, "loihi2", long).run(long).output[-1, -1]
    np.testing.assert_allclose(last / 1500, [0.9, 1], rtol=0.01)
