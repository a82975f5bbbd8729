"""The speed workloads in other tools, each at the best of the settings that it offers."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

import neurocomp as nc
from benchmarks.common import fastest
from neurocomp_lava.installation import lava_python


def _in_brian2(build: Callable[[Any], list[Any]], steps: int, dt: float = 1) -> tuple[float, float]:
    """Seconds per step of the C++ loop alone, without building or compiling; spikes per step.

    `build` gives the network's objects, with the neurons first.
    """
    import brian2 as b2

    best = (np.inf, 0.0)
    for threads in (0, 2):
        with tempfile.TemporaryDirectory() as folder:
            b2.set_device("cpp_standalone", directory=folder)
            b2.device.reinit()
            b2.device.activate(directory=folder)
            b2.prefs.devices.cpp_standalone.openmp_threads = threads
            b2.prefs.core.default_float_dtype = np.float32
            b2.defaultclock.dt = dt * b2.ms
            objects = build(b2)
            monitor = b2.SpikeMonitor(objects[0], record=False)
            b2.Network(*objects, monitor).run(steps * dt * b2.ms)
            for _ in range(3):
                b2.device.run()
                best = min(best, (b2.device._last_run_time / steps, monitor.count[:].sum() / steps))
    return best


def _brian2_cells(b2: Any, node: dict[str, Any]) -> Any:
    keep_u, keep_v = 1 - (node["du"] + 1) / 4096, 1 - node["dv"] / 4096
    cells = b2.NeuronGroup(
        node["size"],
        "u : 1\nv : 1\nbias : 1 (constant)",
        threshold=f"v > {64 * node['vth']}",
        reset="v = 0",
    )
    cells.bias = node.get("bias_mant", 0)
    cells.run_regularly(f"v = v * {keep_v} + u + bias\nu = u * {keep_u}")
    return cells


def brian2_ring(graph: nx.DiGraph, steps: int) -> tuple[float, float]:
    def build(b2: Any) -> list[Any]:
        cells, weights = (
            _brian2_cells(b2, graph.nodes["ring"]),
            graph.edges["ring", "ring"]["weight"].tocoo(),
        )
        synapses = b2.Synapses(cells, cells, "w : 1 (constant)", on_pre="u += w")
        synapses.connect(i=weights.col, j=weights.row)
        synapses.w = 64.0 * weights.data
        return [cells, synapses]

    return _in_brian2(build, steps)


def brian2_lif(graph: nx.DiGraph, steps: int) -> tuple[float, float]:
    """LIF nodes that differ only in bias, with Poisson drives, as one group under our update rule.

    One `Synapses` for all edges is Brian2's fastest form, and `PoissonInput` its fastest drive.
    """
    dt, nodes = graph.graph["dt"], {k: n for k, n in graph.nodes(data=True) if "model" not in n}
    first = dict(zip(nodes, np.cumsum([0, *(n["size"] for n in nodes.values())]), strict=False))
    p, listed = next(iter(nodes.values())), []
    for source, target, edge in graph.edges(nodes, data=True):
        weight, delay = edge["weight"].tocoo(), edge["delay"]
        delay = np.full(weight.nnz, delay) if np.isscalar(delay) else delay.data
        listed.append([weight.col + first[source], weight.row + first[target], weight.data, delay])
    sources, targets, weights, delays = map(np.concatenate, zip(*listed, strict=True))
    order = np.lexsort((targets, sources))

    def each(name: str, default: float) -> Any:
        return np.concatenate([np.resize(n.get(name, default), n["size"]) for n in nodes.values()])

    def build(b2: Any) -> list[Any]:
        # Brian2's input lands after the update, which is as a step of our delay.
        cells = b2.NeuronGroup(
            len(each("bias", 0)),
            f"dv/dt = (rest - v + u) / ({p['tau_mem']} * ms) : 1 (unless refractory)\n"
            f"du/dt = -u * {-np.expm1(-dt / p['tau_syn'])} / ({dt} * ms) : 1\nrest : 1 (constant)",
            threshold=f"v >= {p['v_th']}",
            reset=f"v = {p['v_rest']}",
            refractory=(p["refractory"] + dt) * b2.ms,
            method="euler",
            namespace={"ms": b2.ms},
        )
        cells.rest, cells.v = p["v_rest"] + each("bias", 0), each("v_init", p["v_rest"])
        synapses = b2.Synapses(
            cells,
            cells,
            "w : 1 (constant)",
            on_pre="u += w",
            delay=None if np.ptp(delays) else (delays[0] - dt) * b2.ms,
        )
        synapses.connect(i=sources[order], j=targets[order])
        synapses.w = weights[order]
        if np.ptp(delays):
            synapses.delay = (delays[order] - dt).clip(0) * b2.ms
        drives = [
            b2.PoissonInput(
                cells[first[target] : first[target] + node["size"]],
                "u",
                node["sources"],
                node["rate_hz"] * b2.Hz,
                float(edge["weight"]),
            )
            for name, node in graph.nodes(data=True)
            for target, edge in graph[name].items()
            if name not in nodes
        ]
        return [cells, synapses, *drives]

    return _in_brian2(build, steps, dt)


def brian2_stdp(graph: nx.DiGraph, spikes: Any, rate: float) -> tuple[float, float]:
    """The edge "in" → "out" under `rate` × (y0*x1 - x0*y1), with traces in each synapse.

    That is how Brian2's own examples write it, and it updates them only at spikes.
    """
    edge = graph.edges["in", "out"]
    rule, (times, sources) = edge["learning"], np.nonzero(spikes)

    def build(b2: Any) -> list[Any]:
        cells = _brian2_cells(b2, graph.nodes["out"])
        given = b2.SpikeGeneratorGroup(spikes.shape[1], sources, times * b2.ms)
        synapses = b2.Synapses(
            given,
            cells,
            f"w : 1\ndx/dt = -x / ({rule.x1_tau} * ms) : 1 (event-driven)\n"
            f"dy/dt = -y / ({rule.y1_tau} * ms) : 1 (event-driven)",
            on_pre=f"u_post += 64 * w\nx += {rule.x1_impulse}\nw = clip(w - {rate} * y, 0, 255)",
            on_post=f"y += {rule.y1_impulse}\nw = clip(w + {rate} * x, 0, 255)",
            namespace={"ms": b2.ms},
        )
        synapses.connect()
        synapses.w = edge["weight"].T.ravel()
        return [cells, given, synapses]

    return _in_brian2(build, len(spikes))


def in_lava(
    program: nc.Program, steps: int, variable: str, inputs: Any = None
) -> tuple[float, Any]:
    """Seconds per step of stock Processes, once started; and a Var after twice `steps`."""
    python, environment = lava_python()
    with tempfile.TemporaryDirectory() as folder:
        nc.export_lava(program, folder, inputs, layout="population")
        script = Path(folder, "loop.py")
        script.write_text(Path(__file__).with_name("lava_loop.py").read_text())
        runs = (
            subprocess.check_output(
                [python, script, str(steps), bits, variable], env=environment, timeout=900
            )
            for bits in "08"
        )
        seconds, values = min(map(json.loads, runs))
    return seconds, values


def snntorch_mnist(graph: nx.DiGraph, spikes: Any) -> tuple[float, Any]:
    import snntorch
    import torch

    layers = []
    for _, name, edge in graph.edges(data=True):
        node = graph.nodes[name]
        decays = 1 - float(node["du"] + 1) / 4096, 1 - float(node["dv"]) / 4096
        neurons = snntorch.Synaptic(
            *decays, float(node["vth"]), reset_delay=False, reset_mechanism="zero"
        )
        layers.append((torch.tensor(edge["weight"].T * 2.0 ** edge["weight_exp"]).float(), neurons))
    # Its layers take no step to reach one another, so it has that many fewer to run.
    frames = torch.tensor(spikes).float().swapaxes(0, 1)[: -len(layers)].contiguous()

    @torch.inference_mode()
    def run() -> Any:
        activity = frames
        for weight, neurons in layers:
            neurons.reset_mem()
            activity = torch.stack([neurons(current)[0] for current in activity @ weight])
        return activity.sum(0).argmax(1).numpy()

    return fastest(run)


def snntorch_cnn(path: Path, frames: Any) -> tuple[float, Any]:
    import nir
    import snntorch
    import torch
    from torch.nn import functional

    weights = [
        torch.tensor(nir.read(path).nodes[name].weight).float()
        for name in ("0", "2", "5", "9", "11")
    ]
    neurons = [snntorch.Leaky(1.0, reset_mechanism="zero") for _ in weights]
    steps = [
        frame.float().contiguous(memory_format=torch.channels_last)
        for frame in torch.tensor(frames).unbind(1)
    ]

    def pooled(x: Any) -> Any:
        return functional.avg_pool2d(x, 2, divisor_override=1)

    @torch.inference_mode()
    def run() -> Any:
        counts = torch.zeros(len(frames), 10)
        for layer in neurons:
            layer.reset_mem()
        for x in steps:
            x = neurons[0](functional.conv2d(x, weights[0], stride=2, padding=1))[0]
            x = neurons[1](functional.conv2d(x, weights[1], padding=1))[0]
            x = neurons[2](functional.conv2d(pooled(x), weights[2], padding=1))[0]
            x = neurons[3](functional.linear(pooled(x).flatten(1), weights[3]))[0]
            counts += neurons[4](functional.linear(x, weights[4]))[0]
        return counts.argmax(1).numpy()

    return fastest(run, repeats=3)
