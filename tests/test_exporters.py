"""Each pair of exporter and NIR neuron: the framework writes the graph, and runs the model."""

import importlib

import nir
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.formats.nir.rules import EXPORTERS

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tests.tutorials import framework, lively  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
SIZE, STEPS = 6, 40
SUBTRACT, VALUE = {"reset": "subtract"}, {"reset": "value"}


def each(low, high=None):
    return torch.linspace(low, low if high is None else high, SIZE)


def linear():
    return lively(nn.Linear(4, SIZE), 3)


def stepwise(net, x):
    return torch.stack([net(own) for own in x.unbind(1)], 1)


def snntorch_cases(snn, kind):
    export = importlib.import_module("snntorch.export_nir").export_to_nir
    decays = [each(0.6, 0.9)] * (kind == "CubaLIF") + [each(-0.2, 1.3)]
    names = {"LIF": ("Leaky", "RLeaky"), "CubaLIF": ("Synaptic", "RSynaptic")}[kind]
    for name in names:
        for mechanism, options in {"subtract": SUBTRACT, "zero": VALUE}.items():
            for late in (True, False)[: 1 if name == "RSynaptic" else 2]:
                own = {"linear_features": SIZE} if name.startswith("R") else {}
                own |= {"reset_mechanism": mechanism, "reset_delay": late, "init_hidden": True}
                net = nn.Sequential(linear(), getattr(snn, name)(*decays, threshold=each(1), **own))
                graph = export(net, torch.zeros(4))
                net[1].reset_mem()
                yield graph, options | {"reset_delay": late}, lambda x, net=net: stepwise(net, x)


def norse_cases(norse, kind):
    leak = {"tau_mem_inv": each(80, 300), "v_leak": each(0.1)}
    zero = {"v_th": each(0.4), "v_reset": each(0)}
    subtract = importlib.import_module("norse.torch.functional.reset").reset_subtract
    for dt in (1e-3, 2e-3):
        cells = {
            "IF": [(norse.IAFCell, norse.IAFParameters(**zero), {})],
            "LI": [(norse.LIBoxCell, norse.LIBoxParameters(**leak), {})],
            "LIF": [
                (norse.LIFBoxCell, norse.LIFBoxParameters(**leak, **zero, **own), options)
                for own, options in (({}, {}), ({"reset_method": subtract}, SUBTRACT))
            ],
            "CubaLIF": [(norse.LIFCell, norse.LIFParameters(each(100, 400), **leak, **zero), {})],
        }
        for cell, parameters, options in cells[kind]:
            net = norse.SequentialState(linear(), cell(parameters, dt=dt))

            def run(x, net=net):
                return norse.Lift(net)(x.transpose(0, 1))[0].transpose(0, 1)

            yield norse.to_nir(net, torch.zeros(1, 4), dt=dt), options | {"dt": dt}, run


def sinabs_cases(layers, kind):
    sinabs, act = map(importlib.import_module, ("sinabs", "sinabs.activation"))
    firing = [
        ({}, SUBTRACT),
        ({"min_v_mem": -0.5}, SUBTRACT | {"v_min": -0.5}),
        ({"spike_fn": act.SingleSpike}, SUBTRACT | {"max_spikes": 1}),
        ({"spike_fn": act.SingleSpike, "reset_fn": act.MembraneReset()}, VALUE),
        ({"reset_fn": act.MembraneReset()}, VALUE | {"max_spikes": 100}),
    ]
    for own, options in firing[: 1 if kind == "LI" else None]:
        cells = {
            "IF": layers.IAF(each(0.5), **own),
            "LIF": layers.LIF(each(0.5, 8), spike_threshold=each(0.3), **own),
            "LI": layers.ExpLeak(each(0.5, 8)),
        }
        net = nn.Sequential(linear(), cells[kind])
        graph = sinabs.to_nir(net, torch.zeros(1, 1, 4))
        sinabs.reset_states(net)
        yield graph, options, net


def rockpool_cases(modules, kind):
    chain = importlib.import_module("rockpool.nn.combinators").Sequential
    for dt in (1e-3, 2e-3):
        tau, firing = each(0.003, 0.02), {"threshold": each(0.7), "dt": dt}
        cells = {
            "LI": modules.ExpSynTorch(SIZE, tau=tau, dt=dt),
            "LIF": modules.LIFNeuronTorch(SIZE, tau_mem=tau, **firing),
            "CubaLIF": modules.LIFTorch(SIZE, tau_mem=tau, tau_syn=tau.flip(0)[:, None], **firing),
        }
        net = chain(modules.LinearTorch((4, SIZE)), cells[kind])
        graph = modules.to_nir(net, torch.zeros(1, 1, 4))
        net.reset_state()
        yield graph, {"dt": dt}, lambda x, net=net: net(x)[0]


def spikingjelly_cases(neuron, kind):
    export = importlib.import_module("spikingjelly.activation_based.nir_exchange").export_to_nir
    for dt, v_reset in ((1e-4, 0.0), (1e-3, -0.3)):
        firing = {"v_threshold": 0.6, "v_reset": v_reset}
        cells = {
            "IF": [neuron.IFNode(**firing)],
            "LIF": [neuron.LIFNode(3.0, False, **firing), neuron.ParametricLIFNode(**firing)],
            "CubaLIF": [neuron.CUBALIFNode(**firing)],
        }
        for own in cells[kind]:
            net = nn.Sequential(linear(), own)
            graph = export(net, torch.zeros(1, 4), dt=dt)
            own.reset()
            yield graph, {"dt": dt}, lambda x, net=net: stepwise(net, x)


def kinds_in(graph):
    inner = [kinds_in(node) for node in graph.nodes.values() if isinstance(node, nir.NIRGraph)]
    return {type(node).__name__ for node in graph.nodes.values()}.union(*inner)


@pytest.mark.parametrize(
    ("exporter", "kind"), [(name, kind) for name, rule in EXPORTERS.items() for kind in rule.kinds]
)
def test_each_pair_gives_the_frameworks_output(exporter, kind):
    torch.manual_seed(0)
    x = (torch.rand(1, STEPS, 4) < 0.4).float()
    with torch.no_grad():
        cases = list(globals()[f"{exporter}_cases"](framework(exporter), kind))
        assert cases
        for graph, options, run in cases:
            assert kind in kinds_in(graph)
            expected = run(x)
            assert expected.std() > 0.05
            ours = nc.simulate(nc.from_nir(graph, exporter=exporter, **options), x).output
            np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=str(options))


def one_neuron(node):
    return nir.NIRGraph.from_list(nir.Linear(np.ones((1, 1))), node)


ONE = np.ones(1)


@pytest.mark.parametrize(
    ("node", "options", "cause"),
    [
        (nir.I(ONE), {"exporter": "norse"}, "norse is known to write only"),
        (nir.IF(ONE, ONE), {"exporter": "rockpool"}, "rockpool is known to write only"),
        (nir.IF(ONE, ONE), {"exporter": "sinabs"}, "cannot tell how it resets"),
        (nir.LIF(ONE / 1e3, 10 * ONE, 0 * ONE, ONE), {"exporter": "snntorch"}, "how it resets"),
        (nir.IF(ONE, ONE), {"exporter": "norse", **SUBTRACT}, "has only reset='value'"),
        (nir.IF(1e3 * ONE, ONE), {"exporter": "spikingjelly"}, r"step of 0\.001"),
        (nir.IF(ONE, ONE), {"dt": 1, "rest": "value"}, "did you mean 'reset'"),
    ],
)
def test_what_is_unchecked_or_in_doubt_is_refused(node, options, cause):
    with pytest.raises(nc.NeurocompError, match=cause):
        nc.from_nir(one_neuron(node), **options)
