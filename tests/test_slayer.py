"""lava-dl's files against their stored ground truths."""

import h5py
import numpy as np
import pytest

import neurocomp as nc


def load(data, name, **options):
    return nc.load(data / "netx" / f"{name}.net", **options), np.load(data / "netx" / f"{name}.npz")


def held(image, steps):
    """Lava's (W, H, C) image as a steady current."""
    return np.broadcast_to(image.T, (steps, *image.T.shape))


def test_mnist(data):
    digits = np.load(data / "netx" / "mnist_test.npz")
    level, frames = np.zeros((1000, 784)), []
    for _ in range(32):
        level += digits["images"].reshape(1000, -1) / 255
        frames.append(level > 1)
        level[frames[-1]] = 0
    result = nc.compile(nc.load(data / "netx" / "mnist.net")).run(np.stack(frames, axis=1))
    np.testing.assert_array_equal(result.output, digits["output"])
    assert result.accuracy(digits["labels"]) == 0.949


def test_oxford(data):
    graph, truth = load(data, "oxford")
    result = nc.compile(graph).run(truth["lava_input"].T, record="all")
    np.testing.assert_array_equal(result.spikes("layer0"), truth["lava_hidden"].T)
    graph, _ = load(data, "oxford", strict=False)
    np.testing.assert_array_equal(
        nc.compile(graph, "loihi2").run(truth["slayer_input"].T).output, truth["slayer_output"].T
    )


def test_tiny(data):
    graph, truth = load(data, "tiny", reset_interval=64)
    result = nc.compile(graph).run(held(truth["input_bias"], 20), record="all")
    for k, name in enumerate(["input", "layer1", "output"]):
        np.testing.assert_array_equal(
            result.spikes(f"layer{k}")[k : k + 15], np.moveaxis(truth[name][0], -1, 0)[1:]
        )


def test_pilotnet_lif(data):
    graph, truth = load(data, "pilotnet_lif", reset_interval=17)
    result = nc.compile(graph, "loihi2", objective="cores").run(
        held(truth["image"], 24), record="all"
    )
    for k, name in enumerate(["input", *(f"conv-{n}" for n in range(5)), "fc-0", "fc-1", "fc-2"]):
        np.testing.assert_array_equal(result.spikes(f"layer{k}"), truth[name].T)
        if k > 1:
            np.testing.assert_array_equal(result.trace(f"layer{k}", "u"), truth[f"{name}-u"].T)
            np.testing.assert_array_equal(
                result.trace(f"layer{k}", "v") + 128 * truth[name].T, truth[f"{name}-v"].T
            )
    graph, _ = load(data, "pilotnet_lif", reset_interval=16, reset_offset=0)
    result = nc.compile(graph, "lava").run(held(truth["image"], 25), record={"layer9": ["u", "v"]})
    for variable in "uv":
        np.testing.assert_array_equal(result.trace("layer9", variable), truth[f"fc-3-{variable}"].T)


def test_pilotnet_sdnn(data):
    graph, truth = load(data, "pilotnet_sdnn")
    result = nc.compile(graph, "loihi2", objective="cores").run(
        held(truth["input"][..., 0], 20), record="all"
    )
    np.testing.assert_array_equal(result.spikes("layer0"), truth["act0"].T)
    for k in (1, 2):
        np.testing.assert_array_equal(result.trace(f"layer{k}", "sigma"), truth[f"sigma{k}"].T)
    np.testing.assert_array_equal(result.output[:9], truth["output"].T)
    with pytest.raises(nc.FitError, match="loihi2"):
        nc.compile(graph, "loihi1")


def test_axonal_delays_and_odd_weights(tmp_path):
    with h5py.File(tmp_path / "model.net", "w") as file:
        for k, (weight, delay) in enumerate([([[3], [5]], [2, 0]), ([[301, -7]], [4])]):
            layer = {"type": "dense", "shape": [len(weight)], "weight": weight, "delay": delay}
            neuron = {"type": "CUBA", "iDecay": 4096, "vDecay": 4096, "vThMant": 1}
            for name, value in (
                layer | {f"neuron/{key}": value for key, value in neuron.items()}
            ).items():
                file[f"layer/{k}/{name}"] = value
    result = nc.compile(nc.load(tmp_path / "model.net")).run([[1]], steps=10, record="all")
    assert (result.trace("layer1", "u")[:5, 0] // 64).tolist() == [0, 0, -7, 0, 301]
    assert np.flatnonzero(result.output).tolist() == [8]
