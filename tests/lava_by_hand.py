"""Builds networks in Lava itself and checks `from_lava` on them. Run as a child of
test_from_lava.py, because importing Lava changes how the whole interpreter starts processes.
"""

import itertools
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
import neurocomp_lava
from tests import recorded

neurocomp_lava.enable()
warnings.simplefilter("ignore", nc.NeurocompWarning)

from lava.magma.core.decorator import implements, tag  # noqa: E402
from lava.magma.core.model.py.model import PyLoihiProcessModel  # noqa: E402
from lava.magma.core.model.sub.model import AbstractSubProcessModel  # noqa: E402
from lava.magma.core.process.ports.ports import InPort, OutPort  # noqa: E402
from lava.magma.core.process.process import AbstractProcess  # noqa: E402
from lava.magma.core.process.variable import Var  # noqa: E402
from lava.magma.core.run_conditions import RunSteps  # noqa: E402
from lava.magma.core.run_configs import Loihi2SimCfg  # noqa: E402
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol  # noqa: E402
from lava.proc.atrlif.process import ATRLIF  # noqa: E402
from lava.proc.conv.process import Conv  # noqa: E402
from lava.proc.dense.process import DelayDense, Dense, LearningDense  # noqa: E402
from lava.proc.graded.process import GradedVec  # noqa: E402
from lava.proc.io import sink, source  # noqa: E402
from lava.proc.learning_rules.r_stdp_learning_rule import RewardModulatedSTDP  # noqa: E402
from lava.proc.learning_rules.stdp_learning_rule import STDPLoihi  # noqa: E402
from lava.proc.lif.process import LIF, LearningLIF, LIFRefractory, LIFReset, TernaryLIF  # noqa: E402
from lava.proc.rf.process import RF  # noqa: E402
from lava.proc.rf_iz.process import RF_IZ  # noqa: E402
from lava.proc.sdn.process import ActivationMode, Delta, Sigma, SigmaDelta  # noqa: E402
from lava.proc.sparse.process import DelaySparse  # noqa: E402

STEPS = 60
FIXED, FLOATING = "fixed_pt", "floating_pt"


def recorded_cases(data):
    for name in recorded.LAVA_CASES:
        case = np.load(Path(data) / "lava-traces" / f"{name}.npz")
        spec = json.loads(str(case["spec"]))
        made = {node: source.RingBuffer(data=case[f"input/{node}"].T) for node in spec["inputs"]}
        for node, settings in spec["populations"].items():
            bias = {key: case[f"{key}/{node}"] for key in ("bias_mant", "bias_exp")}
            made[node] = LIF(shape=(settings.pop("size"),), name=node, **settings, **bias)
        for k, edge in enumerate(spec["projections"]):
            before, after = made[edge.pop("source")], made[edge.pop("target")]
            if f"delays/{k}" in case:
                edge["delays"] = case[f"delays/{k}"].astype(np.int64)
            synapses = (DelayDense if "delays" in edge else Dense)(
                weights=case[f"weights/{k}"], **edge
            )
            before.s_out.connect(synapses.s_in)
            synapses.a_out.connect(after.a_in)
        graph = nc.from_lava(after, tag="fixed_pt")
        recorded.assert_matches_lava(
            nc.compile(graph, "lava").run(graph.graph["inputs"], record="all"), case
        )


def convolutions_and_ports():
    rng = np.random.default_rng(0)
    spikes = source.RingBuffer(data=rng.integers(0, 3, (7, 6, 2, 30)))
    conv = Conv(
        weight=rng.integers(-99, 300, (3, 3, 2, 2)), input_shape=(7, 6, 2), stride=(2, 1), padding=1
    )
    bias = rng.integers(0, 900, conv.output_shape)
    hidden = LIFReset(
        shape=conv.output_shape, du=900, dv=500, vth=2000, bias_mant=bias, reset_interval=7
    )
    weights = rng.integers(-60, 90, (5, bias.size)) * (rng.random((5, bias.size)) < 0.4)
    delays = sparse.csr_matrix(rng.integers(0, 4, weights.shape) * (weights != 0))
    synapses = DelaySparse(weights=sparse.csr_matrix(weights), delays=delays, weight_exp=-1)
    current = source.RingBuffer(data=rng.integers(-20, 20, (5, 30)))
    out, seen = (
        LIF(shape=(5,), du=2000, dv=300, vth=150, v=3000),
        sink.RingBuffer(shape=(5,), buffer=30),
    )
    spikes.s_out.connect(conv.s_in)
    conv.a_out.connect(hidden.a_in)
    hidden.s_out.transpose((1, 2, 0)).flatten().connect(synapses.s_in)
    out.a_in.connect_from([synapses.a_out, current.s_out])
    out.s_out.connect(seen.a_in)

    graph = nc.from_lava(out)
    ours = nc.compile(graph).run(graph.graph["inputs"]).output
    with out:
        out.run(RunSteps(30), Loihi2SimCfg(select_tag="fixed_pt"))
        theirs = seen.data.get().T
    assert 0 < theirs.mean() < 1
    np.testing.assert_array_equal(ours, theirs)


def chain(*processes):
    """Connects each to the next, and gives the last."""
    for before, after in itertools.pairwise(processes):
        before.out_ports.members[0].connect(after.in_ports.members[0])
    return processes[-1]


def watch(*processes):
    ports = [process.out_ports.members[0] for process in processes]
    sinks = [sink.RingBuffer(shape=port.shape, buffer=STEPS) for port in ports]
    for port, seen in zip(ports, sinks, strict=True):
        port.connect(seen.a_in)
    return sinks


def in_lava(sinks, tag):
    """What each sink saw, as (steps, ...). Every one must have seen something."""
    # Lava would otherwise search this folder for the models, by running every file in it.
    models = {Layer: LayerModel, Stack: StackModel}
    with sinks[0]:
        sinks[0].run(RunSteps(STEPS), Loihi2SimCfg(select_tag=tag, exception_proc_model_map=models))
        seen = [np.moveaxis(own.data.get(), -1, 0) for own in sinks]
    assert all(0 < np.count_nonzero(own) < own.size for own in seen)
    return seen


def joined(seen):
    return np.concatenate([own.reshape(STEPS, -1) for own in seen], axis=1)


def simulated(graph):
    return nc.simulate(graph, graph.graph["inputs"] or None, steps=STEPS)


def floating_lifs():
    """Each way in which du and dv can fall, with whole weights that meet the threshold exactly."""
    rng = np.random.default_rng(1)
    spikes = source.RingBuffer(data=rng.random((6, STEPS)) < 0.2)
    current = source.RingBuffer(data=rng.normal(0.05, 0.5, (4, STEPS)))
    neurons = [
        LIF(shape=(4,), du=du, dv=dv, vth=10, bias_mant=[0, 1, 2, 0], bias_exp=3)
        for du, dv in [(0, 0), (1, 0), (1, 1), (0.5, 0), (0.3, 0.1), (1, 0.1), (0, 0.7)]
    ]
    neurons += [
        LIF(shape=(4,), du=np.array([0, 0.2, 0.5, 1]), dv=rng.random(4), vth=8.0, v=3.0),
        LIFReset(shape=(4,), du=0.2, dv=0.1, vth=9.0, reset_interval=7, reset_offset=2),
        LIFRefractory(shape=(4,), du=0.4, dv=0.05, vth=6.0, bias_mant=1.5, refractory_period=3),
    ]
    for lif in neurons:
        chain(spikes, Dense(weights=rng.choice([-5, 0, 2, 5, 10], (4, 6)), weight_exp=2), lif)
    for k in (0, 5, 7):
        chain(current, neurons[k])
    graded = Dense(weights=rng.normal(size=(4, 4)), num_message_bits=8)
    chain(current, graded, neurons[4])
    loop = DelayDense(weights=rng.normal(size=(4, 4)), delays=rng.integers(0, 4, (4, 4)))
    chain(neurons[-1], loop, neurons[-1])
    sinks = watch(*neurons)
    graph = nc.from_lava(spikes)
    np.testing.assert_array_equal(simulated(graph).output, joined(in_lava(sinks, FLOATING)))


def floating_on_a_chip():
    rng = np.random.default_rng(2)
    spikes = source.RingBuffer(data=rng.random((7, 6, 2, STEPS)) < 0.3)
    conv = Conv(weight=rng.normal(0.1, 0.3, (3, 3, 2, 2)), input_shape=(7, 6, 2), stride=(2, 1))
    hidden = LIF(shape=conv.output_shape, du=0.5, dv=0.1, vth=2.5)
    chain(spikes, conv, hidden)
    weights = rng.normal(0.05, 0.1, (9, 45)) * (rng.random((9, 45)) < 0.6)
    delays = sparse.csr_matrix(rng.integers(0, 4, weights.shape) * (weights != 0))
    synapses = DelaySparse(weights=sparse.csr_matrix(weights), delays=delays)
    hidden.s_out.flatten().connect(synapses.s_in)
    sinks = watch(chain(synapses, LIFRefractory(shape=(9,), du=0, dv=0, vth=20.0)))
    graph = nc.from_lava(hidden)
    (theirs,), inputs = in_lava(sinks, FLOATING), graph.graph["inputs"]
    np.testing.assert_array_equal(simulated(graph).output, theirs)
    on_chip = nc.compile(graph, calibration=inputs).run(inputs).output
    assert on_chip.sum() == pytest.approx(theirs.sum(), rel=0.1)


def tags():
    def spikes(lif, **options):
        return nc.compile(nc.from_lava(lif, **options)).run(steps=100).output.sum()

    # In floating point, v passes 10 in every fourth step; in fixed point it has to pass 640.
    assert spikes(LIF(shape=(1,), du=0.0, dv=0.0, bias_mant=3.0, vth=10.0)) == 25
    either = LIF(shape=(1,), bias_mant=3, bias_exp=4, vth=10)
    assert (spikes(either, tag=FLOATING), spikes(either, tag=FIXED)) == (25, 7)
    assert spikes(LIF(shape=(1,), du=4095, bias_mant=3, bias_exp=4, vth=10)) == 7
    assert spikes(LIF(shape=(1,), bias_mant=2.75, vth=10)) == 25
    for doubtful, why in [
        (either, "valid in both"),
        (SigmaDelta(shape=(1,), vth=0.5, state_exp=2), "valid in both"),
        (SigmaDelta(shape=(1,), vth=0.33, spike_exp=6, state_exp=6), "valid in both"),
        (chain(Dense(weights=np.eye(1) * 9.5, weight_exp=2), LIF(shape=(1,))), "valid in both"),
        (LIF(shape=(1,), du=4095, dv=0.5), "outside floating point's 0 to 1, but .* float as dv"),
    ]:
        with pytest.raises(nc.GraphError, match=f"{why}.*pass tag="):
            nc.from_lava(doubtful)
    with pytest.raises(nc.InputError, match="did you mean 'fixed_pt'"):
        nc.from_lava(either, tag="fixed")


def sigma_delta(tag):
    rng, fixed = np.random.default_rng(3), tag == FIXED
    scale, exponents = (40, {"spike_exp": 2, "state_exp": 3}) if fixed else (1, {})

    def dense():
        weights = 2 * rng.integers(-9, 12, (5, 5)) if fixed else rng.normal(0.1, 0.5, (5, 5))
        return Dense(weights=weights, num_message_bits=16)

    waves = (40 if fixed else 6) * np.sin(np.arange(STEPS) * rng.uniform(0.1, 0.5, (5, 1)))
    signal = source.RingBuffer(data=waves)
    neurons = [
        Delta(shape=(5,), vth=0.21 * scale, **exponents),
        SigmaDelta(shape=(5,), vth=0.33 * scale, bias=0.27 * scale, **exponents),
        SigmaDelta(shape=(5,), vth=0.4 * scale, act_mode=ActivationMode.UNIT, cum_error=fixed),
        Sigma(shape=(5,)),
        SigmaDelta(shape=(5,), vth=0.5 * scale),
        SigmaDelta(shape=(5,), vth=2 * scale, **exponents),
    ]
    chain(signal, neurons[0], dense(), neurons[1], dense(), neurons[2], neurons[3])
    chain(signal, neurons[4])
    chain(signal, dense(), neurons[5])
    sinks = watch(*neurons)
    graph = nc.from_lava(signal, tag=tag)
    theirs, inputs = joined(in_lava(sinks, tag)), graph.graph["inputs"]
    np.testing.assert_allclose(simulated(graph).output, theirs, rtol=0, atol=1e-9)
    ours = nc.compile(graph, "loihi2", calibration=inputs).run(inputs).output
    if fixed:
        np.testing.assert_array_equal(ours, theirs)
    else:
        assert np.std(ours[:, 15:20] - theirs[:, 15:20]) < 0.1 * np.std(theirs[:, 15:20])


class Layer(AbstractProcess):
    def __init__(self, weights, **options):
        super().__init__(weights=weights, **options)
        self.s_in, self.s_out = InPort(shape=weights.shape[1:]), OutPort(shape=weights.shape[:1])
        self.v = Var(shape=weights.shape[:1], init=0)


@implements(proc=Layer, protocol=LoihiProtocol)
class LayerModel(AbstractSubProcessModel):
    def __init__(self, proc):
        self.dense = Dense(weights=proc.proc_params["weights"])
        self.lif = LIF(shape=proc.s_out.shape, du=1, dv=0, vth=90)
        proc.s_in.connect(self.dense.s_in)
        chain(self.dense, self.lif).s_out.connect(proc.s_out)
        proc.v.alias(self.lif.v)


class Stack(AbstractProcess):
    def __init__(self, **options):
        super().__init__(**options)
        self.s_in, self.s_out = InPort(shape=(2, 3)), OutPort(shape=(4,))


@implements(proc=Stack, protocol=LoihiProtocol)
class StackModel(AbstractSubProcessModel):
    def __init__(self, proc):
        rng = np.random.default_rng(4)
        self.first = Layer(2 * rng.integers(-9, 12, (5, 6)))
        self.second = Layer(2 * rng.integers(-9, 12, (4, 5)))
        proc.s_in.transpose().flatten().connect(self.first.s_in)
        chain(self.first, self.second).s_out.connect(proc.s_out)


def hierarchy(tag):
    rng = np.random.default_rng(5)
    spikes, stack = source.RingBuffer(data=rng.random((2, 3, STEPS)) < 0.5), Stack(name="stack")
    last = chain(spikes, stack, Layer(2 * rng.integers(0, 30, (3, 4)), name="last"))
    sinks = watch(last)
    graph = nc.from_lava(last, tag=tag)
    assert set(graph) == {spikes.name, "stack.first.lif", "stack.second.lif", "last.lif"}
    assert not stack.s_in.out_connections
    assert last.v.aliased_var is None
    (theirs,) = in_lava(sinks, tag)
    for read in (graph, nc.from_lava(stack, tag=tag)):  # The second, after Lava has opened it.
        assert set(read) == set(graph)
        np.testing.assert_array_equal(simulated(read).output, theirs)


class Pacer(AbstractProcess):
    """As lava-dl's blocks are: wired when it is made, with a model that only gives the tag."""

    def __init__(self):
        super().__init__(name="pacer")
        self.s_out, self.neuron = OutPort(shape=(1,)), LIF(shape=(1,), bias_mant=100, vth=10)
        self.neuron.s_out.connect(self.s_out)


def models_and_their_tags():
    with pytest.raises(nc.GraphError, match=r"pacer is a Pacer.*model is imported"):
        nc.from_lava(Pacer())

    @implements(proc=Pacer, protocol=LoihiProtocol)
    @tag(FIXED)
    class Fixed(AbstractSubProcessModel):
        def __init__(self, proc):
            self.proc = proc

    assert simulated(nc.from_lava(Pacer())).spikes("pacer.neuron").sum() == STEPS // 7
    with pytest.raises(nc.GraphError, match="does not pick one of its models: Fixed"):
        nc.from_lava(Pacer(), tag=FLOATING)

    @implements(proc=Pacer, protocol=LoihiProtocol)
    @tag(FIXED)
    class InPython(PyLoihiProcessModel):
        """Lava prefers this to the Processes within, and it may compute anything."""

    with pytest.raises(nc.GraphError, match="does not pick one of its models"):
        nc.from_lava(Pacer(), tag=FIXED)


class Closed(AbstractProcess):
    """It has no ports, and nothing joins its two neurons."""


@implements(proc=Closed, protocol=LoihiProtocol)
@tag("its_own")
class ClosedModel(AbstractSubProcessModel):
    def __init__(self, proc):
        self.slow, self.fast = (LIF(shape=(1,), bias_mant=bias, vth=10) for bias in (2, 4))


def without_ports():
    result = simulated(nc.from_lava(Closed(name="box"), tag=FLOATING))
    assert (result.spikes("box.slow").sum(), result.spikes("box.fast").sum()) == (10, 20)


def stdp():
    return STDPLoihi(learning_rate=0.25, A_plus=1, A_minus=-1, tau_plus=10, tau_minus=7, t_epoch=2)


def learning(kind):
    rng = np.random.default_rng(0)
    rule = stdp()
    if kind == "rewarded":
        traces = {
            f"{end}_trace_{name}": value
            for end in ("pre", "post")
            for name, value in (("decay_tau", 10), ("kernel_magnitude", 16))
        }
        rule = RewardModulatedSTDP(
            0.5, 1, -1, **traces, eligibility_trace_decay_tau=0.125, t_epoch=2
        )
    spikes = source.RingBuffer(data=1 * (rng.random((9, STEPS)) < 0.2))
    synapses = LearningDense(
        weights=rng.integers(-20, 90, (4, 9)), tag_1=rng.integers(-9, 9, (4, 9)), learning_rule=rule
    )
    cells = chain(
        spikes,
        synapses,
        LearningLIF(shape=(4,), du=2000, dv=400, vth=300, name="cells", learning_rule=rule),
    )
    cells.s_out.connect(synapses.s_in_bap)
    if kind == "rewarded":
        source.RingBuffer(data=rng.integers(-30, 60, (4, STEPS))).s_out.connect(synapses.s_in_y2)
    (seen,) = watch(cells)
    graph = nc.from_lava(cells)
    ours = nc.compile(graph, "lava").run(graph.graph["inputs"])
    with cells:
        cells.run(RunSteps(STEPS), Loihi2SimCfg(select_tag=FIXED))
        np.testing.assert_array_equal(ours.output, seen.data.get().T)
        np.testing.assert_array_equal(ours.weights(spikes.name, "cells"), synapses.weights.get())
    assert np.abs(ours.weights(spikes.name, "cells") - synapses.weights.init).mean() > 2


def other_neurons(tag):
    rng, five = np.random.default_rng(0), {"shape": (5,)}
    spikes, unit = (
        source.RingBuffer(data=1 * (rng.random((9, STEPS)) < 0.2)),
        1 if tag == FIXED else 0.013,
    )
    bits = {"state_exp": 6, "decay_bits": 12} if tag == FIXED else {}
    made = [
        kind(**five, period=period, alpha=0.07, vth=60.5 * unit, **bits)
        for kind, period in ((RF, 3.4), (RF_IZ, 11))
    ]
    if tag == FIXED:
        made.append(ATRLIF(**five, delta_i=0.3, theta_0=90.3, theta_step=40, bias_mant=99, r=500))
        made.append(TernaryLIF(**five, du=2000, dv=400, vth_hi=90, vth_lo=-40, v=700))
    for process in made:
        for port in process.in_ports.members:
            chain(spikes, Dense(weights=unit * rng.integers(-60, 70, (5, 9)))).a_out.connect(port)
    sinks = watch(*made)
    graph = nc.from_lava(spikes, tag)
    np.testing.assert_array_equal(simulated(graph).output, joined(in_lava(sinks, tag)))


def refusals():
    one, ones = {"shape": (2,)}, np.ones((2, 2))
    ringing, teacher = RF(**one, period=9, alpha=0, decay_bits=12), LearningLIF(**one)
    ringing.real.init = 9000
    teacher.s_out_y2.connect(LIF(**one).a_in)
    for process, given, message in [
        (ringing, FIXED, "its real starts away from 0"),
        (teacher, FIXED, "from the port s_out_y2"),
        (GradedVec(**one), None, "is a GradedVec"),
        (TernaryLIF(**one), FLOATING, "only with tag='fixed_pt'"),
        (chain(TernaryLIF(**one), Dense(weights=ones), LIF(**one)), FIXED, "num_message_bits"),
        (RF(**one, period=9, alpha=0.1), FIXED, "needs decay_bits"),
        (chain(LearningDense(weights=ones, learning_rule=stdp()), LIF(**one)), FIXED, "s_in_bap"),
        (chain(LearningDense(weights=ones, learning_rule=stdp()), LIF(**one)), FLOATING, "nc.STDP"),
        (LIFRefractory(**one), FIXED, "no LIFRefractory in fixed point"),
        (LIF(**one, du=0.1), FIXED, r"du is 0\.1; it must be a whole number"),
        (LIF(**one, du=4095), FLOATING, "du and dv lie from 0 to 1"),
        (LIF(**one, u=0.5), None, "u starts away from 0"),
        (LIF(**one, dv=np.array([0, 0.5])), None, "dv is 0 for only some"),
        (LIF(**one, bias_mant=[1, 2, 3]), FIXED, r"bias_mant has shape \(3,\)"),
        (Delta(**one, vth=1, cum_error=True), FLOATING, "cum_error"),
        (chain(Sigma(**one), LIF(**one)), FIXED, "Sigma can be read only as an output"),
        (chain(LIF(**one), Delta(**one, vth=1)), FLOATING, "Delta reads only inputs"),
        (chain(Delta(**one, vth=1), Dense(weights=ones), LIF(**one)), FIXED, "num_message_bits"),
        (watch(chain(LIF(**one), Dense(weights=ones)))[0], FIXED, "only neurons are outputs"),
    ]:
        with pytest.raises(nc.GraphError, match=message):
            nc.from_lava(process, tag=given)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
