"""Every reader of a `Step` gives it the same meaning."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.base.errors import VerificationError
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.ranges import INT32, Interval, value_ranges
from neurocomp.ir.simplify import simplify
from neurocomp.ir.step import LIMITS, OPERATIONS, StepBuilder
from neurocomp.models import register
from neurocomp.targets.loihi.weights import LoihiIntegers
from neurocomp_emulator.neuron_kernel import kernel_source
from tests.circuits import assert_same_run

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
SIZE, STEPS, STATES = 11, 6, 8
PORT = [Interval(-(2**12), 2**12)]
ARITHMETIC = [code for code, (arity, _, _) in OPERATIONS.items() if arity and code != "binomial"]
BY_HAND = {
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "min": lambda _, a, b: min(a, b),
    "max": lambda _, a, b: max(a, b),
    "gt": lambda _, a, b: int(a > b),
    "ge": lambda _, a, b: int(a >= b),
    "div": lambda _, a, b: max(a, 0) // max(b, 1),
    "select": lambda _, condition, a, b: a if condition else b,
    "shl": lambda n, a: a * 2**n,
    "shr": lambda n, a: a // 2**n,
    "mul_trunc": lambda n, a, b: abs(a * b) // 2**n * (1 if a * b > 0 else -1),
    "mul_double": lambda n, a, b: int(float(a) * float(b) / 2**n),
    "mul_round": lambda n, a, b: (2 * a * b + 2**n) // 2 ** (n + 1),
    "wrap": lambda n, a: (a + 2 ** (n - 1)) % 2**n - 2 ** (n - 1),
    "fold": lambda n, a: a - 2**n * (a > 2 ** (n - 1)) + 2**n * (a <= -(2 ** (n - 1))),
    "clamp": lambda n, a: max(-(2 ** (n - 1)), min(a, 2 ** (n - 1) - 1)),
    "saturate": lambda n, a: max(1 - 2 ** (n - 1), min(a, 2 ** (n - 1) - 1)),
}


def random_neurons(seed):
    """A step with every operation of the language, whose last results are its states."""
    rng = np.random.default_rng(seed)

    def number(size=None):
        return rng.integers(-(2**20), 2**20, size) >> rng.integers(0, 21)

    while True:
        b, names = StepBuilder(32), [f"x{at}" for at in range(STATES)]
        b.slot("lookup", "table")
        values = [*map(b.state, names), b.port("input"), b.constant(number())]
        values += map(b.register, ["shared", "own", "decay"])
        for code in rng.permutation(ARITHMETIC).tolist():
            arity, low, high = OPERATIONS[code]
            immediate = int(rng.integers(low, min(high, 20) + 1)) * (code != "lookup")
            args = (values[at] for at in rng.integers(0, len(values), arity))
            values.append(b.emit(code, *args, immediate=immediate))
        kept = (values[at] for at in rng.integers(-len(ARITHMETIC), 0, STATES))
        updates = {
            name: b.emit(rng.choice(["wrap", "saturate"]).item(), value, immediate=24)
            for name, value in zip(names, kept, strict=True)
        }
        neurons = Neurons(
            b.finish(updates, values[-1] > values[-2]),
            int32_registers(
                {"shared": number(), "own": number(SIZE), "decay": rng.integers(0, 4097, SIZE)}
            ),
            int32_registers({name: number(SIZE) for name in names}),
            {name: View(name) for name in names},
            {"table": number(7).astype(np.int32)},
        )
        try:
            value_ranges(neurons, [INT32])
            ranges = value_ranges(neurons, PORT)
        except VerificationError:
            continue
        widths = [[ranges[arg].magnitude for arg in op.args] for op in neurons.step.ops]
        # Training computes in doubles, whose integers end there.
        if max(np.prod(own[:2], dtype=float) for own in widths) < 2**52:
            return neurons, rng.integers(*PORT[0], (STEPS, SIZE))


def by_hand(neurons, inputs):
    """Each value as (steps, operations, neurons), one Python integer at a time."""
    step, found = neurons.step, np.zeros((STEPS, len(neurons.step.ops), SIZE), np.int64)
    for at in range(SIZE):
        state = [int(neurons.initial[name].take(at, mode="clip")) for name in step.states]
        registers = [int(neurons.registers[name].take(at, mode="clip")) for name in step.registers]
        for t in range(STEPS):
            operands = {"state": state, "register": registers, "port": [int(inputs[t, at])]}
            values = []
            for code, args, immediate in step.ops:
                if code == "lookup":
                    values.append(int(neurons.tables["table"][max(0, min(values[args[0]], 6))]))
                elif args:
                    values.append(BY_HAND[code](immediate, *(values[arg] for arg in args)))
                else:
                    values.append(immediate if code == "const" else operands[code][immediate])
            found[t, :, at], state = values, [values[update] for update in step.updates]
    return found


def in_numpy(neurons, inputs):
    state, found = [neurons.initial[name] for name in neurons.step.states], []
    for row in inputs:
        found.append(np.broadcast_arrays(*neurons.values(state, [row])))
        state = [found[-1][at] for at in neurons.step.updates]
    return np.array(found)


def results(step, values):
    return values[:, [*step.updates, step.spike]]


def limits_met(step, values):
    limits = [(at, op.args[0]) for at, op in enumerate(step.ops) if op.code in LIMITS]
    return sum(np.count_nonzero(values[:, at] != values[:, arg]) for at, arg in limits)


def in_training(scan, neurons, inputs, ranges):
    """By training's machine code, or by its operations in torch."""
    torch = pytest.importorskip("torch")
    from neurocomp.training.layers import Layer
    from neurocomp.training.scan import Member, fused_scan
    from neurocomp.training.slopes import Slopes
    from neurocomp.training.step_kernels import Recipe
    from neurocomp.training.stepping import stepped_scan
    from neurocomp.training.surrogates import Surrogate

    step, steps = neurons.step, range(len(inputs))
    rows = [*map(neurons.registers.get, step.registers), *map(neurons.initial.get, step.states)]
    constants = torch.tensor(np.array([np.broadcast_to(row, SIZE) for row in rows], float))
    tables = [neurons.tables[name] for name in step.tables]
    recipe = Recipe(
        step, tuple(ranges), Slopes(), Surrogate(), frozenset(), tuple(map(len, tables)), True
    )
    layer = Layer(
        neurons,
        recipe,
        constants,
        torch.ones(1),
        torch.tensor(np.concatenate([[], *tables])).int(),
        [],
    )
    sums = torch.tensor(inputs.astype(float))[None, :, None]
    members = [Member(layer, [], sums, sums[:, :0, 0], None, range(len(step.states)), None)]
    (found,), _ = (
        fused_scan(members, steps) if scan == "fused" else stepped_scan(members, steps, True)
    )
    return torch.cat([found.traces[0], found.spikes[0, :, None]], dim=1).numpy()


@register
class RandomStep(LoihiIntegers):
    name = "random_step"
    parameters = {"drawn": nc.models.Parameter(0, whole=True)}  # noqa: RUF012

    def lower(self, arithmetic):
        return random_neurons(int(self.p.drawn[0]))[0]


def compiled(seed):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", kind="current", size=SIZE)
    graph.add_node("n", model="random_step", size=SIZE, drawn=seed)
    graph.add_edge("in", "n", weight=1, connect="one_to_one", delay=0)
    return nc.compile(graph, "lava")


@given(st.integers(0, 2**30))
@example(4555)  # It selects by a state that is neither 0 nor 1.
def test_every_reader_gives_the_same_bits(seed):
    neurons, inputs = random_neurons(seed)
    step, wanted = neurons.step, by_hand(neurons, inputs)
    np.testing.assert_array_equal(in_numpy(neurons, inputs), wanted)

    ranges = value_ranges(neurons, PORT)
    assert all(Interval.of(wanted[:, at]).within(bound) for at, bound in enumerate(ranges))

    simple = simplify(neurons, PORT).step
    simple_values = in_numpy(replace(neurons, step=simple), inputs)
    np.testing.assert_array_equal(results(simple, simple_values), results(step, wanted))
    assert limits_met(simple, simple_values) == limits_met(step, wanted)

    run = compiled(seed).run(inputs, record="all")
    emulated = np.stack([run.trace("n", name) for name in (*step.states, "spikes")], axis=1)
    np.testing.assert_array_equal(emulated, results(step, wanted))
    assert run.counts.overflows + run.counts.saturations == limits_met(step, wanted)

    for scan in ("fused", "stepped"):
        trained = in_training(scan, neurons, inputs, ranges)
        np.testing.assert_array_equal(trained, results(step, wanted))


@pytest.mark.lava
@given(st.integers(0, 2**30))
@settings(max_examples=2)
def test_lava_gives_them_too(seed):
    program, inputs = compiled(seed), random_neurons(seed)[1]
    assert_same_run(
        program.run(inputs, record="all"), program.run(inputs, record="all", backend="lava")
    )


READERS = {
    "numpy": lambda neurons: in_numpy(neurons, np.ones((1, SIZE), int)),
    "ranges": lambda neurons: value_ranges(neurons, PORT),
    "llvm": lambda neurons: kernel_source(neurons, PORT),
    "torch": lambda neurons: in_training("stepped", neurons, np.ones((1, SIZE)), [PORT[0]] * 9),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_refuses_an_operation_that_it_was_not_taught(reader, monkeypatch):
    monkeypatch.setitem(OPERATIONS, "reverse", (1, 0, 0))
    if reader == "llvm":  # It works from ranges, so those are taught.
        monkeypatch.setattr("neurocomp.ir.ranges._bound", lambda op, args: args[0])
    b = StepBuilder(32)
    value = b.emit("reverse", b.port("input"))
    neurons = Neurons(b.finish({"v": value}, None), {}, int32_registers({"v": 0}), {})
    with pytest.raises((NotImplementedError, KeyError), match="reverse"):
        READERS[reader](neurons)
