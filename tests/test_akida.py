"""Akida, against PyTorch and BrainChip's published measurements."""

import numpy as np
import pytest

import neurocomp as nc
from tests.circuits import assert_same_run, two_layers

torch = pytest.importorskip("torch")
nn = torch.nn


def conv(inputs, outputs, side=3, **options):
    return nn.Conv2d(inputs, outputs, side, **{"padding": side // 2, **options})


NETWORKS = {
    "dense": lambda: [nn.Flatten(), nn.Linear(192, 30), nn.ReLU(), nn.Linear(30, 5)],
    "pooled": lambda: [
        *(conv(3, 6, padding=0), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(54, 5)),
    ],
    "pooled twice": lambda: [
        *(conv(3, 6), nn.MaxPool2d(2), nn.ReLU(), conv(6, 8), nn.ReLU6(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32, 5)),
    ],
    "separable": lambda: [
        *(conv(3, 6, 5, stride=2), nn.ReLU(), conv(6, 6, groups=6), conv(6, 8, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    ],
}


def converted(layers, **options):
    images = torch.randn(300, 3, 8, 8, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)
    ann = nn.Sequential(*layers).eval()
    return ann, nc.training.from_ann(ann, images[:200], chip="akida", **options), images[200:]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_converted_network_follows_the_module_in_one_pass(name, tmp_path):
    ann, graph, images = converted(NETWORKS[name]())
    program = nc.compile(graph, "akida")
    result, wanted = program.run(images[:, None], record="all"), ann(images).detach().numpy()
    assert np.linalg.norm(result.output[:, 0] - wanted) < 0.25 * np.linalg.norm(wanted)
    real = nc.simulate(graph, images[:, None]).output
    assert np.linalg.norm(result.output - real) < 0.06 * np.linalg.norm(real)
    assert all(row["rms_error"] < 1e-6 for row in program.summary()["projections"])
    assert "not bit-accurate" in str(program)
    assert program.summary()["cores"] is None
    program.save(tmp_path / "program.ncp")
    assert_same_run(
        result, nc.Program.load(tmp_path / "program.ncp").run(images[:, None], record="all")
    )


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_each_layer_is_a_quantised_relu_of_whole_weights(bits):
    _, graph, images = converted(NETWORKS["dense"](), bits=bits)
    program = nc.compile(graph, "akida", weight_bits=max(bits, 2))
    result, (edge, _) = program.run(images[:, None], record="all"), program.circuit.synaptic
    weights, registers = edge.weights.values, program.circuit.on_chip[edge.target].registers
    assert np.abs(weights).max() == max(2 ** (bits - 1) - 1, 1)
    sums = result.spikes("levels").reshape(100, -1) @ weights.T + registers["bias"]
    levels = np.clip(sums * 64 // registers["step"], 0, 2**bits - 1)
    np.testing.assert_array_equal(result.spikes("relu1")[:, 0], levels)
    assert levels.max() == 2**bits - 1


def test_energy_follows_the_inputs_that_are_not_zero():
    _, graph, images = converted(NETWORKS["separable"]())
    result = nc.compile(graph, "akida").run(images[:, None], record="all")
    first, second = (
        np.count_nonzero(result.spikes(name)) / 100 for name in graph if "relu" in name
    )
    operations, cost = first * 9 * 8 + second * 5, result.cost
    assert cost.dynamic_j == pytest.approx(7.903e-12 * operations, rel=1e-9, abs=0)
    assert cost.latency_s == pytest.approx(100.3e-9 * (first + second), rel=1e-9, abs=0)
    assert any("far smaller" in caveat for caveat in cost.caveats)
    assert cost.validated == ()
    assert cost.energy_range_j[1] == pytest.approx(25 * cost.energy_range_j[0])
    assert cost.static_j == pytest.approx(0.112 * cost.latency_s, rel=1e-9, abs=0)
    assert cost.energy_range_j[0] < cost.energy_j < cost.energy_range_j[1]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [conv(3, 4), nn.ReLU(), conv(4, 4, padding=0), nn.ReLU()], "'same' padding"),
        (lambda: [conv(3, 4), nn.ReLU(), conv(4, 4, 5, stride=2), nn.ReLU()], "its stride"),
        (lambda: [conv(3, 4), nn.ReLU(), conv(4, 4, 9), nn.ReLU()], "9 × 9"),
        (lambda: [conv(3, 33, 7), nn.ReLU()], "33 filters.*at most 32"),
        (lambda: [conv(3, 4), nn.ReLU(), nn.MaxPool2d(3)], "2 × 2"),
        (lambda: [conv(3, 4), nn.MaxPool2d(2), conv(4, 4), nn.ReLU()], "differs by"),
    ],
)
def test_a_layer_beyond_the_documented_limits_is_refused(layers, message):
    with pytest.raises((nc.FitError, nc.GraphError), match=message):
        nc.compile(converted(layers(), tolerance=None)[1], "akida")


def test_a_lif_network_is_refused_with_what_would_fit():
    with pytest.raises(nc.FitError, match=r"cannot compute the model 'lif'.*from_ann"):
        nc.compile(two_layers()[0], "akida")


def test_a_conversion_that_loses_too_much_is_refused():
    with pytest.raises(nc.GraphError, match=r"% from the module's.*tolerance=None"):
        converted(NETWORKS["dense"](), tolerance=0.01)


@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_float_graph_has_the_chips_levels(name, bits):
    _, graph, images = converted(NETWORKS[name](), bits=bits, tolerance=None)
    record = {"relu1": "spikes", "output": "v"}
    fixed = nc.compile(graph, "akida").run(images[:, None], record=record)
    real = nc.simulate(graph, images[:, None], record=record)
    assert np.mean(fixed.spikes("relu1") != real.spikes("relu1")) < 0.002


@pytest.mark.parametrize("change", [lambda x: 1.9 * x, lambda x: x - 1.5])
def test_inputs_that_its_levels_would_clip_are_refused(change):
    _, graph, images = converted(NETWORKS["dense"]())
    with pytest.raises(nc.RangeError, match="made for -2 to 2"):
        nc.compile(graph, "akida").run(change(images)[:, None])


def test_training_keeps_one_bias_for_each_channel():
    _, graph, images = converted(NETWORKS["separable"]())
    trained = nc.training.fit(graph, images[:, None], np.arange(100) % 5, "akida", epochs=1)
    biases = [np.reshape(own.nodes["relu2"]["bias"], (8, -1)) for own in (graph, trained)]
    assert (biases[0] != biases[1]).any()
    assert not np.ptp(biases[1], axis=1).any()
    assert "from the module's" not in str(nc.compile(trained, "akida"))
