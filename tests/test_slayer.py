"""lava-dl's files against their ground truths, and each kind of layer against plain loops."""

import numpy as np
import pytest

import neurocomp as nc
from tests import slayer_by_hand
from tests.slayer_by_hand import write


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


CUBA = {"type": "CUBA", "iDecay": 1229, "vDecay": 410, "vThMant": 80}
UNROUNDED = CUBA | {"iDecay": 4096, "vDecay": 0}
RELAY = {"type": "CUBA", "iDecay": 4096, "vDecay": 4096, "vThMant": 1}
SDNN = {"type": "SDNN", "activation": "relu", "vThMant": 6}
SIGMA = {"type": "SDNN", "sigma_output": True}
AFFINE = CUBA | {"vThMant": 2**18 - 1}
BIAS = [-12, 0, 6, 2, -2, 10]


def weights(*shape):
    return 2.0 * np.random.default_rng(shape).integers(-18, 21, shape)


def dense(inputs=6, neuron=CUBA, **fields):
    layer = {"type": "dense", "shape": [6], "weight": weights(6, inputs), **fields}
    return layer | ({"neuron": neuron} if neuron else {})


def spatial(kind, weight, shape, stride=(1, 1), padding=(0, 0), **fields):
    window = {"stride": stride, "padding": padding, "dilation": (1, 1)}
    return {"type": kind, "weight": weight, "shape": shape, "neuron": CUBA, **window, **fields}


def given(*shape):
    return {"type": "input", "shape": shape}


def joined(layers, *shape):
    return {"type": "concat", "layers": layers, "shape": shape}


def conv(**fields):
    return spatial("conv", weights(2, 2, 3, 3), (2, 4, 6), padding=(1, 1), **fields)


IMAGE, FLATTEN, WINDOW = given(2, 4, 6), {"type": "flatten"}, np.full((1, 1, 2, 2), 16.0)
AVERAGE = {"type": "average", "shape": [2, 1, 1]}
ON_EVERY_CHIP = {
    "delays": [given(6), dense(delay=[0, 3, 1, 0, 2, 5]), dense(delay=[1, 0, 0, 4, 2, 2])],
    "decays per neuron": [given(6), dense(neuron=CUBA | {"iDecay": 700 * np.arange(6) + 1})],
    "voltage at the threshold": [given(6), dense(neuron=UNROUNDED, weight=20 * np.eye(6))],
    "conv": [IMAGE, conv(delay=[2, 0], bias=[4, -6]), FLATTEN, dense(48)],
    "conv in groups": [
        IMAGE,
        spatial("conv", weights(4, 1, 2, 3), (4, 2, 2), (2, 1), dilation=(1, 2), groups=2),
    ],
    "convT": [IMAGE, spatial("convT", weights(2, 2, 3, 2), (4, 7, 10), (2, 2), (1, 1), groups=2)],
    "pool": [IMAGE, spatial("pool", WINDOW, (2, 2, 3), (2, 2))],
    "pool, uneven": [given(2, 5, 3), spatial("pool", WINDOW, (2, 3, 2), (2, 2))],
    "pool, over two channels": [
        given(2, 3, 3),
        spatial("pool", np.full((1, 1, 3, 3), 4.0), (2, 3, 3), padding=(1, 1)),
    ],
    "unpool": [IMAGE, spatial("unpool", 3 * WINDOW, (2, 8, 12), (2, 2))],
    "recurrent": [
        given(5),
        dense(5, type="dense_rec", weight_rec=-weights(6, 6), delay=[2, 0, 1, 3, 0, 1]),
    ],
    "concat": [given(6), dense(delay=[0, 3, 1, 0, 2, 5]), dense(), joined([1, 0], 18), dense(18)],
    "concat of channels": [
        *(IMAGE, conv(), joined([0], 4, 4, 6)),
        spatial("conv", weights(3, 4, 2, 2), (3, 3, 5)),
    ],
    "concat as the output": [given(6), dense(), dense(), joined([1], 12)],
    "Affine": [given(6), dense(), dense(neuron=AFFINE)],
    "Affine without dynamics": [given(6), dense(), dense(neuron=None)],
    "mean-only batch norm": [given(6), dense(bias=BIAS)],
    "wgtExp": [given(6), dense(neuron=CUBA | {"wgtExp": 1})],
    **{
        f"weight_exp {k}, unrounded": [
            given(6),
            dense(neuron=UNROUNDED | {"vThMant": 25, "weight_exp": k}, bias=BIAS),
        ]
        for k in (-1, 2, 5)
    },
}
ON_LOIHI_2 = {
    **{
        f"weight_exp {k}": [given(6), dense(neuron=CUBA | {"weight_exp": k}, bias=BIAS)]
        for k in (-5, -1, 2)
    },
    "SDNN": [given(6), dense(neuron=SDNN, bias=BIAS), dense(neuron=SDNN, delay=[0, 2, 0, 1, 0, 3])],
    **{
        f"SDNN, weight_exp {k}": [
            given(6),
            dense(neuron=SDNN | {"vThMant": 1, "weight_exp": k}, bias=BIAS),
        ]
        for k in (-1, 3)
    },
    "SDNN, sigma output": [IMAGE, conv(neuron=SDNN), conv(neuron=SIGMA)],
}


def stimulus(layers):
    rng, shape = np.random.default_rng(0), (40, *layers[0]["shape"])
    if layers[1]["neuron"]["type"] == "SDNN":
        return rng.integers(-1000, 1000, shape)
    return (rng.random(shape) < 0.3).astype(int)


def assert_as_by_hand(layers, program, atol=0, **options):
    x = stimulus(layers)
    wanted = slayer_by_hand.run(layers, x)
    assert np.mean(wanted[1:] != wanted[:-1]) > 0.03  # A steady output would show nothing.
    np.testing.assert_allclose(program.run(x, **options).output, wanted, rtol=0, atol=atol)


@pytest.mark.parametrize("name", ON_EVERY_CHIP | ON_LOIHI_2)
def test_each_kind_of_layer(name, tmp_path):
    layers = (ON_EVERY_CHIP | ON_LOIHI_2)[name]
    nc.save(nc.load(write(tmp_path / "m.net", *layers)), tmp_path / "m.json")
    graph = nc.load(tmp_path / "m.json")
    nc.compile(graph, "loihi2").save(tmp_path / "m.ncp")
    assert_as_by_hand(layers, nc.Program.load(tmp_path / "m.ncp"))
    if name in ON_EVERY_CHIP:
        assert_as_by_hand(layers, nc.compile(graph, "loihi1"))
    else:
        with pytest.raises(nc.FitError, match="loihi2"):
            nc.compile(graph, "loihi1")


@pytest.mark.lava
@pytest.mark.parametrize("name", ["Affine", "weight_exp 2", "SDNN"])
def test_the_neurons_that_lava_lacks_run_on_it(name, tmp_path):
    layers = (ON_EVERY_CHIP | ON_LOIHI_2)[name]
    program = nc.compile(nc.load(write(tmp_path / "m.net", *layers)), "loihi2")
    assert_as_by_hand(layers, program, backend="lava")


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", ">f8"])
def test_the_type_of_a_number_does_not_matter(dtype, tmp_path):
    layers = [given(6), dense(neuron=UNROUNDED | {"weight_exp": -3}, bias=BIAS, delay=[0, 1] * 3)]
    stored = {
        name: np.array(layers[1][name], dtype) for name in ("weight", "bias", "delay", "shape")
    }
    path = write(tmp_path / "m.net", layers[0], layers[1] | stored | {"type": [b"dense"]})
    assert_as_by_hand(layers, nc.compile(nc.load(path)))


def test_average(tmp_path):
    layers = [given(6), dense(delay=[0, 3, 1, 0, 2, 5]), AVERAGE]
    assert_as_by_hand(layers, nc.compile(nc.load(write(tmp_path / "m.net", *layers))), atol=3e-4)


def test_affine_after_graded_spikes_is_their_weighted_sum(tmp_path):
    layers = [given(6), dense(neuron=SDNN), dense(neuron=None)]
    program, x = nc.compile(nc.load(write(tmp_path / "m.net", *layers)), "loihi2"), stimulus(layers)
    np.testing.assert_array_equal(64 * program.run(x).output, slayer_by_hand.run(layers, x))


@pytest.mark.parametrize(
    ("exponent", "bits", "spikes"), [(0, 3, 32), (2, 3, 8), (4, 3, 4), (4, 4, 2)]
)
def test_batch_norm_divides(exponent, bits, spikes, tmp_path):
    neuron = UNROUNDED | {"vThMant": 60, "weight_exp": np.float32([exponent])}
    path = write(tmp_path / "m.net", dense(neuron=neuron, shape=[1], weight=[[32]]))
    program = nc.compile(nc.load(path, weight_exp_bits=bits))
    assert program.run(np.ones((64, 1)), steps=65).output.sum() == spikes


def test_axonal_delays_and_odd_weights(tmp_path):
    path = write(
        tmp_path / "m.net",
        dense(neuron=RELAY, shape=[2], weight=[[3], [5]], delay=[2, 0]),
        dense(neuron=RELAY, shape=[1], weight=[[301, -7]], delay=[4]),
    )
    result = nc.compile(nc.load(path)).run([[1]], steps=10, record="all")
    assert (result.trace("layer1", "u")[:5, 0] // 64).tolist() == [0, 0, -7, 0, 301]
    assert np.flatnonzero(result.output).tolist() == [8]


@pytest.mark.parametrize("delay", [[3, 0], [[3, 0]]])
def test_a_delay_for_each_input_or_synapse(delay, tmp_path):
    path = write(tmp_path / "m.net", dense(neuron=None, shape=[1], weight=[[2, 6]], delay=delay))
    output = nc.compile(nc.load(path)).run([[1, 1]], steps=6).output
    assert (output.ravel() // 64).tolist() == [0, 6, 0, 0, 2, 0]


def test_a_concat_of_a_later_layer_closes_a_loop(tmp_path):
    ring = dense(neuron=RELAY, shape=[1], weight=[[2, 2]], delay=[2])
    path = write(tmp_path / "m.net", given(1), joined([2], 2), ring)
    result = nc.compile(nc.load(path)).run([[1]], steps=9, record="all")
    assert np.flatnonzero(result.spikes("layer0")).tolist() == [1, 4, 7]


RF = {"type": "RF_PHASE", "sinDecay": 2606, "cosDecay": -1801, "vThMant": 20}
ALIF = CUBA | {"type": "ALIF", "thDecay": 300, "refDecay": 900, "vThStep": 7}


@pytest.mark.parametrize("neuron", [RF, RF | {"type": "RF_IZHIKEVICH"}, ALIF, ALIF | {"iDecay": 0}])
def test_resonant_and_adaptive_layers(neuron, tmp_path):
    rng = np.random.default_rng(0)
    real, imag = 2 * rng.integers(-20, 30, (2, 6, 8))
    x = 1 * (rng.random((80, 8)) < 0.3)
    inflows = [64 * slayer_by_hand.later(x, 1) @ own.T for own in (real, imag)]
    if neuron["type"] == "ALIF":
        weights, wanted = {"weight": real}, slayer_by_hand.adaptive(neuron, inflows[0])
    else:
        weights = {"weight/real": real, "weight/imag": imag}
        wanted = slayer_by_hand.resonant(neuron, *inflows)
    path = write(tmp_path / "m.net", {"type": "dense", "shape": [6], "neuron": neuron, **weights})
    found = nc.compile(nc.load(path), "loihi2").run(x).output
    np.testing.assert_array_equal(found, list(wanted))
    assert 0.02 < found.mean() < 0.9


COMPLEX = {"type": "dense", "shape": [1], "weight/real": [[2]], "weight/imag": [[2]]}


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([dense(neuron=CUBA | {"type": "ADRF_PHASE"})], "layer/0: neurons of type 'ADRF_PHASE'"),
        ([COMPLEX | {"neuron": CUBA}], "no others with them"),
        ([dense(neuron=RF)], "only with complex weights"),
        ([dense(neuron=ALIF, bias=np.ones(6))], "ALIF neurons with batch norm"),
        ([dense(), {}], "layer/1: .*KWTA"),
        ([dense(neuron=CUBA | {"gradedSpike": True})], "CUBA neurons with graded spikes"),
        ([dense(neuron=CUBA | {"refDelay": 3})], "refractory delay"),
        ([dense(neuron=CUBA | {"wgtExp": -3})], "wgtExp leaves fractional weights"),
        ([dense(neuron=SDNN | {"activation": "tanh"})], "activation 'tanh'"),
        ([dense(), dense(neuron=SDNN)], "SDNN neurons cannot be read after spikes of 1"),
        ([dense(neuron=SDNN), dense()], "CUBA neurons cannot be read after graded spikes"),
        ([dense(neuron=SDNN), AVERAGE], "average of graded spikes"),
        ([dense(), AVERAGE, dense(2)], "layer/1: .*only as the last layer"),
        ([dense(neuron=AFFINE), dense()], "layer/0: .*only as the last layer"),
        ([dense(weight=np.full((6, 6), 0.3))], "weights are not whole"),
        ([conv()], "pass input_shape="),
        ([given(2, 5, 6), conv()], r"turns \(2, 5, 6\) into \(2, 5, 6\)"),
        ([dense(), joined([7], 12)], "it takes layer 7"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(layers, cause, tmp_path):
    with pytest.raises(nc.FileError, match=cause) as refusal:
        nc.load(write(tmp_path / "m.net", *layers))
    assert "damaged" not in str(refusal.value)


def test_a_reset_that_sdnn_neurons_lack_is_refused(tmp_path):
    with pytest.raises(nc.FileError, match="leave reset_interval out"):
        nc.load(write(tmp_path / "m.net", dense(neuron=SDNN)), reset_interval=8)
