"""Writes `.net` files, and runs their layers as SLAYER does, in plain loops over integers.

A signal is (steps, ...). benchmarks/slayer.py checks the same kinds of layer against SLAYER itself.
"""

import h5py
import numpy as np


def write(path, *layers):
    with h5py.File(path, "w") as file:
        for k, layer in enumerate(layers):
            group = file.create_group(f"layer/{k}")
            for name, value in layer.items():
                if name == "neuron":
                    group.create_group(name).update(value)
                else:
                    group[name] = value
    return path


def run(layers, x):
    """What the last layer gives. Each connection takes a step."""
    sent = []
    for layer in layers:
        if layer["type"] == "concat":
            x = np.concatenate([x, *(sent[k] for k in layer["layers"])], axis=1)
        elif layer["type"] == "average":
            x = x.reshape(len(x), layer["shape"][0], -1).mean(axis=2)
        elif layer["type"] not in ("flatten", "input"):
            x = neurons(layer, np.array([weighted(layer, frame) for frame in later(x, 1)]))
            for channel, steps in enumerate(layer.get("delay", ())):
                x[:, channel] = later(x[:, channel], int(steps))
        sent.append(x)
    return x


def later(x, steps):
    return np.concatenate([np.zeros_like(x[:steps]), x[: len(x) - steps]])


def weighted(layer, x):
    kind, weight, shape = layer["type"], layer["weight"], layer["shape"]
    if kind.startswith("dense"):
        return weight @ x.ravel()
    if kind == "pool":
        x = np.pad(
            x, [(0, 0), *((0, n % k) for n, k in zip(x.shape[1:], weight.shape[2:], strict=True))]
        )
    if kind.endswith("pool"):  # The channels lie below one another, in one image.
        x, shape = x.reshape(1, -1, x.shape[2]), (1, shape[0] * shape[1], shape[2])
    out, transposed = np.zeros(shape), kind in ("convT", "unpool")
    coarse, fine = (x, out) if transposed else (out, x)
    per_group = len(weight) // layer.get("groups", 1)
    for (o, i, *tap), value in np.ndenumerate(weight):
        channel = o // per_group * weight.shape[1] + i
        for place in np.ndindex(coarse.shape[1:]):
            row, column = (
                place[axis] * layer["stride"][axis]
                + tap[axis] * layer["dilation"][axis]
                - layer["padding"][axis]
                for axis in (0, 1)
            )
            if not (0 <= row < fine.shape[1] and 0 <= column < fine.shape[2]):
                continue
            if transposed:
                out[channel, row, column] += value * x[o][place]
            else:
                out[o][place] += value * x[channel, row, column]
    return out.reshape(layer["shape"])


def neurons(layer, inflow):
    if "neuron" not in layer:
        return 64 * inflow
    own = {"bias": layer.get("bias", 0), "weight_exp": 0, "wgtExp": 0, **layer["neuron"]}
    own = {name: np.reshape(value, (-1,) + (1,) * (inflow.ndim - 2)) for name, value in own.items()}
    own["std"] = 2.0 ** np.clip(own["weight_exp"], -3, 3)
    inflow = inflow * 2.0 ** own["wgtExp"]
    if layer["neuron"]["type"] == "SDNN":
        return np.array(list(sigma_delta(own, np.cumsum(inflow, axis=0))))
    return np.array(list(cuba(own, inflow, layer.get("weight_rec"))))


def cuba(own, inflow, loop):
    u = v = spikes = np.zeros(inflow.shape[1:])
    for x in inflow:
        u = np.trunc(u * (1 - own["iDecay"] / 4096)) + 64 * (
            x if loop is None else x + loop @ spikes
        )
        v = np.trunc(v * (1 - own["vDecay"] / 4096)) + np.trunc((u + 64 * own["bias"]) / own["std"])
        spikes = v > 64 * own["vThMant"]
        yield v if (own["vThMant"] == 2**18 - 1).all() else 1 * spikes
        v = v * ~spikes


def adaptive(own, inflow):
    def decayed(value, name):
        return np.trunc(value * (1 - own[name] / 4096))

    u = v = raised = refractory = 0
    for x in inflow:
        u = decayed(u, "iDecay") + x
        v, raised = decayed(v, "vDecay") + u, decayed(raised, "thDecay")
        threshold, refractory = 64 * own["vThMant"] + raised, decayed(refractory, "refDecay")
        yield (spikes := v >= threshold + refractory)
        raised, refractory = (
            raised + 64 * own["vThStep"] * spikes,
            refractory + 2 * threshold * spikes,
        )


def resonant(own, real_inflow, imag_inflow):
    cos, sin, threshold = own["cosDecay"] / 4096, own["sinDecay"] / 4096, 64 * own["vThMant"]
    real = imag = 0
    for x, y in zip(real_inflow, imag_inflow, strict=True):
        below = imag < 0
        real, imag = (
            np.trunc(cos * real) - np.trunc(sin * imag) + x,
            np.trunc(sin * real) + np.trunc(cos * imag) + y,
        )
        if own["type"] == "RF_PHASE":
            yield (real >= threshold) & below & (imag >= 0)
        else:
            yield (spikes := imag >= threshold)
            real, imag = real * ~spikes, np.where(spikes, threshold - 1, imag)


def sigma_delta(own, sigmas):
    before = residue = 0
    for sigma in sigmas:
        if "sigma_output" in own:
            yield sigma
            continue
        activation = np.maximum((sigma + 4096 * own["bias"]) / own["std"], 0)
        change = activation - before + residue
        message = np.where(abs(change) >= 4096 * own["vThMant"], change, 0)
        before, residue = activation, change - message
        yield np.floor(message / 64)
