"""SynSense's simulator, called with the arrays of `nc.from_xylo`; and random networks for it."""

import numpy as np
import pytest

STATES = {
    "spikes": ("hidden", "spikes"),
    "v_mem": ("hidden", "v"),
    "spikes_out": ("output", "spikes"),
    "v_mem_out": ("output", "v"),
    "i_syn_out": ("output", "i"),
}


def vendors_layer(spec):
    """The layer, and the synapses to which it holds bare pointers."""
    v2 = pytest.importorskip("xylosim.v2")
    matrices = spec["weights_in"], spec["weights_rec"], spec["weights_out"][..., None]
    synapses = [
        [
            [v2.XyloSynapse(*at, int(row[tuple(at)])) for at in np.argwhere(row).tolist()]
            for row in m
        ]
        for m in matrices
    ]
    lists = {key: np.asarray(values).tolist() for key, values in spec.items() if key != "aliases"}
    plain = ("threshold", "threshold_out", "bias", "bias_out", "dash_mem", "dash_mem_out")
    layer = v2.XyloLayer(
        **{key: lists[key] for key in plain},
        **dict(zip(("synapses_in", "synapses_rec", "synapses_out"), synapses, strict=True)),
        **{
            f"weight_shift_{to}": n
            for to, n in zip(("inp", "rec", "out"), lists["weight_shift"], strict=True)
        },
        aliases=[[at] * (at >= 0) for at in lists["alias"]],
        dash_syns=lists["dash_syn"],
        dash_syns_out=[[dash] for dash in lists["dash_syn_out"]],
        has_bias=True,
        name="test",
    )
    return layer, synapses


def by_vendor(spec, inputs):
    layer, _synapses = vendors_layer(spec)
    padded = np.pad(inputs.astype(int), ((0, 0), (0, 16 - inputs.shape[1])))
    spikes = np.array(layer.evolve(padded.tolist()))
    currents = [layer.rec_i_syn, layer.rec_i_syn2][: spec["dash_syn"].shape[1]]
    return {
        "spikes": np.array(layer.rec_recurrent_spikes),
        "v_mem": np.array(layer.rec_v_mem).T,
        "i_syn": np.array(currents).T,
        "spikes_out": spikes,
        "v_mem_out": np.array(layer.rec_v_mem_out).T,
        "i_syn_out": np.array(layer.rec_i_syn_out).T,
    }


def random_xylo(seed):
    """From calm to saturating, with aliases either way, thresholds of 0 and every dash."""
    rng = np.random.default_rng(seed)
    size, outputs, currents = (
        int(rng.integers(1, 100)),
        int(rng.integers(1, 9)),
        int(rng.integers(1, 3)),
    )
    top, bias, dash = (
        int(rng.choice(own)) for own in ([3, 300, 32767], [0, 50, 32767], [2, 5, 15])
    )

    def weights(*shape):
        return rng.integers(-128, 128, shape) * (rng.random(shape) < rng.choice([0.03, 0.3, 1]))

    spec = {
        "weights_in": weights(16, size, currents),
        "weights_rec": weights(size, size, currents),
        "weights_out": weights(size, outputs),
        "weight_shift": rng.integers(0, rng.choice([1, 8]), 3),
        "dash_syn": rng.integers(0, dash + 1, (size, currents)),
        "dash_syn_out": rng.integers(0, dash + 1, outputs),
        "alias": np.where(rng.random(size) < rng.choice([0, 0.5]), rng.integers(0, size, size), -1),
    }
    for suffix, count in (("", size), ("_out", outputs)):
        spec[f"dash_mem{suffix}"] = rng.integers(0, dash + 1, count)
        spec[f"threshold{suffix}"] = rng.integers(0, top + 1, count)
        spec[f"bias{suffix}"] = rng.integers(-bias, bias + 1, count)
    return spec, rng.integers(0, rng.choice([2, 20]), (60, 16)) * (rng.random((60, 16)) < 0.3)
