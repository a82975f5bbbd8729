"""Sessions that are copied, pickled, forked and interrupted."""

import copy
import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.api.rows import InputRow
from neurocomp_emulator import stepper

STEPS = 40
STATEFUL = ("session.py", "stepper.py", "shield.py")
COPIES = [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]


def build(size=40):
    """Spikes in flight, Poisson trains, a host's delay lines and carried remainders."""
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=8)
    graph.add_node("drive", model="input", kind="current", size=2)
    graph.add_node("noise", model="poisson", size=10, rate_hz=200)
    graph.add_node("cells", size=size, tau_syn=3.0)
    graph.add_node("out", size=5)
    graph.add_edge("in", "cells", weight=rng.normal(0.3, 0.5, (size, 8)), delay=3)
    graph.add_edge("drive", "cells", weight=rng.normal(0.5, 0.5, (size, 2)), delay=2)
    graph.add_edge("noise", "cells", weight=rng.normal(0.2, 0.5, (size, 10)), delay=0)
    graph.add_edge("cells", "out", weight=rng.normal(2, 4, (5, size)) / size, delay=4)
    graph.add_edge("in", "out", weight=rng.normal(0, 0.3, (5, 8)), delay=70)
    inputs = {"in": rng.integers(0, 2, (3 * STEPS, 8)), "drive": rng.random((3 * STEPS, 2))}
    program = nc.compile(graph)
    whole = program.run(inputs, record="all", seed=5)
    assert whole.output[STEPS:].any()
    return program, inputs, whole


@pytest.fixture(scope="module")
def case():
    return build()


def part(inputs, rows):
    return {name: values[rows] for name, values in inputs.items()}


def ends_as(whole, session, inputs):
    at = session.steps
    rest = session.run(part(inputs, slice(at, None)))
    np.testing.assert_array_equal(rest.output, whole.output[at:])
    np.testing.assert_array_equal(session.read("cells", "v"), whole.trace("cells", "v")[-1])
    assert (session.counts, session.cost) == (whole.counts, whole.cost)


@pytest.mark.parametrize(("size", "threads"), [(40, None), (3200, 2)])
def test_twins_go_on_as_the_original_would(size, threads):
    program, inputs, whole = build(size)
    session = program.start(seed=5, threads=threads)
    twins = [twin_of(session) for twin_of in COPIES]
    session.run(part(inputs, slice(STEPS + 1)))
    twins += [twin_of(session) for twin_of in COPIES]
    for each in [session, *twins]:
        ends_as(whole, each, inputs)
    twins[-1].reset()
    ends_as(whole, twins[-1], inputs)


def test_a_session_goes_on_in_another_process(case):
    program, inputs, whole = case
    session = program.start(seed=5)
    session.run(part(inputs, slice(STEPS)))
    code = (
        "import pickle, sys; session, inputs = pickle.load(sys.stdin.buffer); "
        "pickle.dump(session.run(inputs), sys.stdout.buffer)"
    )
    sent = pickle.dumps((session, part(inputs, slice(STEPS, None))))
    child = subprocess.run(
        [sys.executable, "-c", code], input=sent, capture_output=True, check=True
    )
    rest = pickle.loads(child.stdout)
    np.testing.assert_array_equal(rest.output, whole.output[STEPS:])
    assert rest.cost == whole.cost


@pytest.mark.parametrize("twin_of", COPIES)
def test_programs_and_results_can_be_copied(case, twin_of):
    program, inputs, whole = case
    assert whole.cost.energy_j
    for result in (twin_of(program).run(inputs, seed=5), twin_of(whole)):
        np.testing.assert_array_equal(result.output, whole.output)
        assert (result.counts, result.cost) == (whole.counts, whole.cost)


def interrupted(call, at, files=STATEFUL):
    """Raises KeyboardInterrupt before this thread's `at`th bytecode in the stateful modules."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    seen, before = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.endswith(files):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(seen) == at:
            raise KeyboardInterrupt
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 looks for this when tracing starts.
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("after", ["a step", "a count", "a reset"])
def test_a_step_is_taken_wholly_or_not_at_all(case, after):
    program, inputs, whole = case
    session, taken = program.start(seed=5), set()
    for at in itertools.count():
        if after == "a reset":
            session.reset()
        elif after == "a step":
            session.step(part(inputs, session.steps))
        else:
            assert session.counts.spikes <= whole.counts.spikes
        before = session.steps
        given = copy.deepcopy(part(inputs, before))
        if not interrupted(lambda: session.step(given), at):  # noqa: B023
            break
        given["in"][:] = 0
        interrupted(lambda: session.counts, at % 60)
        taken.add(session.steps - before)
        if session.steps >= STEPS:
            ends_as(whole, session, inputs)
            session.reset()
    assert taken == {0, 1}
    ends_as(whole, session, inputs)


def test_a_refused_step_is_not_taken(case):
    program, inputs, whole = case
    blind, session = program.start(record={}), program.start(seed=5)
    with pytest.raises(nc.InputError, match="records none"):
        blind.step(part(inputs, 0))
    with pytest.raises(nc.InputError, match="accumulator"):
        session.step(part(inputs, 0) | {"drive": [1e9, 1e9]})
    assert blind.steps == session.steps == 0
    ends_as(whole, session, inputs)


def test_a_long_run_stops_after_a_window(case, monkeypatch):
    program, inputs, whole = case
    monkeypatch.setattr(stepper, "_WORK_AT_ONCE", 2**15)
    reached = set()
    for at in itertools.count(0, 53):
        session = program.start(seed=5)
        if not interrupted(lambda: session.run(inputs, 2 * STEPS), at):  # noqa: B023
            break
        with ThreadPoolExecutor(1) as other:
            reached.add(other.submit(getattr, session, "steps").result())
        ends_as(whole, session, inputs)
    assert len(reached) > 4


def test_sessions_leave_no_thread_behind(case):
    program, inputs, _ = case
    before = set(threading.enumerate())
    sessions = [program.start() for _ in range(10)]
    for session in sessions:
        session.step(part(inputs, 0))
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert set(threading.enumerate()) <= before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_session_goes_on_after_a_fork(case):
    program, inputs, whole = case
    session = program.start(seed=5)
    session.run(part(inputs, slice(STEPS)))
    if not (child := os.fork()):
        try:
            ends_as(whole, session, inputs)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    ends_as(whole, session, inputs)


def steps_equal_a_run(program, inputs, rows, **options):
    whole, session = program.run(inputs, **options), program.start(**options)
    for step, row in enumerate(rows):
        output = session.step(row)
        assert (output.dtype, output.shape) == (whole.output.dtype, whole.output.shape[1:])
        np.testing.assert_array_equal(output, whole.output[step])
        if step % 37 == 36:
            session = COPIES[step % 3](session)
    assert whole.output.any()
    assert (session.counts, session.cost) == (whole.counts, whole.cost)


@pytest.mark.parametrize(("size", "threads"), [(40, None), (3200, 2)])
def test_single_steps_equal_a_run(size, threads):
    program, inputs, _ = build(size)
    inputs["in"][50:] *= 3  # Larger counts need other kernels.
    inputs["drive"][20:30] = inputs["in"][20:30] = 0
    rows = (part(inputs, step) for step in range(3 * STEPS))
    steps_equal_a_run(program, inputs, rows, seed=5, threads=threads, overflow="count")


@pytest.mark.parametrize(
    "handed",
    [
        lambda row: row,
        lambda row: row.tolist(),
        lambda row: dict(enumerate(row)),
        lambda row: dict(reversed(list(enumerate(row.tolist())))),
        lambda row: dict(enumerate(row[:, None])),
        lambda row: OrderedDict(enumerate(row)),
        lambda row: {at: [x] if at % 2 else x for at, x in enumerate(row)},
    ],
)
def test_single_input_nodes_are_read_in_any_form(handed):
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("fires", size=(2, 3))
    graph.add_node("sums", model="li", size=2, v_rest=-3.0)
    for at in range(7):
        graph.add_node(at, model="input", kind="current" if at in (2, 5) else "spikes")
        graph.add_edge(at, "fires", weight=rng.random((6, 1)), delay=at)
        graph.add_edge(at, "sums", weight=rng.random((2, 1)))
    inputs = rng.integers(0, 3, (80, 7))
    steps_equal_a_run(nc.compile(graph, "loihi2", inputs), inputs, map(handed, inputs))


FORMS = [
    lambda values: values,
    lambda values: values.astype(np.float32).ravel(),
    lambda values: np.asfortranarray(values, np.int8),
    lambda values: values.tolist(),
    lambda values: tuple(values.ravel()),
    lambda values: values.item() if values.size == 1 else values,
    torch.tensor,
    lambda values: list(torch.tensor(values / 1, requires_grad=True).bfloat16()),
    np.ma.array,
    lambda values: values.astype(">f8"),
    lambda values: pickle.loads(pickle.dumps(values.astype(np.uint16))),
    lambda values: np.flip(np.flip(values).astype(np.int16)),
    lambda values: np.repeat(values.ravel(), 3).astype(np.int32)[1::3],
    lambda values: np.array(values.item()) if values.size == 1 else values.astype(np.float16),
    lambda values: [np.float32(x) for x in values.ravel()],
]


@given(st.integers(0, 2**32))
def test_each_node_may_come_in_another_form_in_each_step(seed):
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    shapes = [
        [(1,), (1,), (3,), (2, 1, 3), (3, 2)][at] for at in rng.integers(0, 5, rng.integers(2, 9))
    ]
    for at, shape in enumerate(shapes):
        graph.add_node(at, model="input", size=shape)
        graph.add_edge(at, "out", weight=np.full((1, np.prod(shape)), 0.1))
    reader = InputRow(nc.compile(graph, tolerance=None).circuit)
    forms = rng.choice(FORMS, len(shapes))
    for _ in range(12):
        forms[rng.integers(len(forms))] = rng.choice(FORMS)
        values = [rng.integers(0, 100, shape) for shape in shapes]
        row = reader.read({at: forms[at](values[at]) for at in rng.permutation(len(shapes))})
        np.testing.assert_array_equal(row, np.concatenate(values, None))


@pytest.mark.parametrize("kind", list("?bBhHiIlLqQefd"))
def test_every_type_of_number_is_read_with_its_sign_and_range(kind):
    graph = nx.DiGraph([("a", "out"), ("b", "out")])
    graph.add_nodes_from("ab", model="input", kind="current", size=3)
    nx.set_edge_attributes(graph, np.ones((1, 3)), "weight")
    values = np.array([-1, 0, -120]).astype(kind)
    row = InputRow(nc.compile(graph).circuit).read({"b": list(values), "a": values})
    np.testing.assert_array_equal(row, np.tile(values.astype(float), 2))


@pytest.mark.parametrize(
    "wrong", [np.ones((2, 3)), np.ones((2, 3)).tolist(), [[1, 1], [1], [1, 1]]]
)
def test_a_transposed_or_ragged_value_is_not_read(wrong):
    graph = nx.DiGraph([("a", "out"), ("b", "out")])
    graph.add_nodes_from("ab", model="input", size=(3, 2))
    nx.set_edge_attributes(graph, np.ones((1, 6)), "weight")
    assert InputRow(nc.compile(graph).circuit).read({"a": np.ones(6), "b": wrong}) is None


def test_single_steps_feed_a_convolution_with_currents():
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", kind="current", size=(2, 5, 5))
    graph.add_node("first", size=(3, 4, 4))
    graph.add_node("second", size=(4, 3, 3))
    graph.add_edge("in", "first", weight=nc.Conv2d(rng.random((3, 2, 2, 2))), delay=2)
    graph.add_edge("first", "second", weight=nc.Conv2d(rng.random((4, 3, 2, 2))))
    graph.add_edge("in", "second", weight=nc.Conv2d(rng.normal(size=(4, 2, 3, 3))))
    inputs = rng.random((60, 2, 5, 5))
    steps_equal_a_run(nc.compile(graph, "loihi2", inputs), inputs, inputs)


@pytest.mark.parametrize(
    "wrong",
    [
        {"in": [0.5] * 8},
        {"in": [-1] * 8},
        {"in": ["1"] * 8},
        {"in": np.zeros(7), "drive": np.zeros(3)},
        {"drive": [np.nan, 0]},
        {"drive": np.array([1j, 0])},
        {"drive": np.ma.masked_equal([1.0, 0.0], 0)},
        {"drive": torch.ones(2, dtype=torch.complex64)},
        {"other": 1},
        {"in": [0] * 7, "drive": [0] * 3},
        {"drive": 0.0},
        {"drive": [np.ma.array(1.0, mask=True), 0]},
        {"drive": torch.ones(2, device="meta")},
        {"drive": [np.complex128(1j), 0]},
        {"drive": [None, 0]},
        {"drive": [10**400, 0]},
        {"drive": {0: 1, 1: 1}},
        {"drive": b"\0\1"},
    ],
)
def test_wrong_input_among_single_steps_is_refused(case, wrong):
    program, inputs, whole = case
    session = program.start(seed=5)
    for step in range(12):
        session.step(part(inputs, step))
    with pytest.raises(nc.InputError):
        session.step(part(inputs, 12) | wrong)
    ends_as(whole, session, inputs)


@pytest.mark.parametrize(
    "wrong",
    [
        {"a": np.array([1 + 5j], np.clongdouble), "b": np.ones(1)},
        {"a": np.timedelta64(1, "ns"), "b": 0.0},
        {"a": [np.ma.array([9.0], mask=True)], "b": 0.0},
        defaultdict(float, a=1.0, c=1.0),
    ],
)
def test_wrong_input_for_single_nodes_is_refused(wrong):
    graph = nx.DiGraph([("a", "out"), ("b", "out")])
    graph.add_nodes_from("ab", model="input", kind="current")
    session = nc.compile(graph).start()
    session.step({"a": np.ones(1), "b": np.ones(1)})
    with pytest.raises(nc.InputError):
        session.step(wrong)
    assert session.steps == 1


@pytest.mark.parametrize("kind", [object, "timedelta64[ns]"])
def test_a_loop_refuses_the_arrays_that_a_run_refuses(kind):
    graph = nx.DiGraph([("a", "out"), ("b", "out")])
    graph.add_nodes_from("ab", model="input", kind="current")
    with pytest.raises(nc.InputError, match="must be a number"):
        nc.compile(graph).start().step({"a": np.ones(1, kind), "b": np.ones(1, kind)})


def test_a_list_of_steps_keeps_its_masks_and_may_hold_tensors(case):
    program, inputs, whole = case
    with pytest.raises(nc.InputError, match="masked"):
        program.run(inputs | {"drive": list(np.ma.masked_greater(inputs["drive"], 0.9))})
    steps = list(torch.tensor(inputs["drive"], requires_grad=True))
    np.testing.assert_array_equal(
        program.run(inputs | {"drive": steps}, seed=5).output, whole.output
    )


def test_a_step_takes_a_controllers_tensor(case):
    program, inputs, whole = case
    session = program.start(seed=5)
    for step in range(12):
        row = part(inputs, step)
        session.step(row | {"drive": torch.tensor(row["drive"], requires_grad=True)})
    ends_as(whole, session, inputs)


def test_a_wrong_shape_is_named_as_one_steps(case):
    with pytest.raises(nc.InputError, match=r"'drive' has shape \(3,\), but one step's is \(2,\)"):
        case[0].start().step(part(case[1], 0) | {"drive": np.zeros(3)})


@pytest.mark.parametrize("convert", [torch.Tensor.bfloat16, torch.Tensor.to_sparse])
def test_a_step_takes_tensors_that_numpy_lacks(case, convert):
    def outputs(drive):
        session = case[0].start(seed=5)
        return np.array([session.step(part(case[1], at) | {"drive": drive}) for at in range(STEPS)])

    drive = torch.tensor([0.5, 0.25])
    assert outputs(drive).any()
    np.testing.assert_array_equal(outputs(convert(drive)), outputs(drive))


def test_a_wrap_is_reported_in_its_own_step():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=400)
    graph.add_node("out")
    graph.add_edge("in", "out", weight=0.3)
    calm = np.eye(400, dtype=bool)[:150]
    session = nc.compile(graph, calibration=calm).start()
    for row in [*calm, np.ones(400)]:
        session.step(row)
    with pytest.raises(nc.RangeError, match="wrapped"):
        session.step(calm[0])


@pytest.mark.parametrize("later", [0.5, -1, 256])
def test_the_check_sees_inputs_as_given_when_they_stop_being_bytes(later):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2, kind="current")
    graph.add_node("out")
    graph.add_edge("in", "out", weight=0.5)
    rows = np.random.default_rng(0).integers(0, 4, (STEPS, 2)).astype(float)
    rows[25, 1] = later
    session = nc.compile(graph, calibration=rows).start()
    for row in rows[:-1]:
        session.step(row)
    session.run(rows[-1:])
    np.testing.assert_array_equal(session._logbook.page.batch(0, STEPS).arrays["in"][0], rows)


def test_columns_that_are_named_after_input_nodes_go_to_those_nodes():
    graph = nx.DiGraph([("left", "out", {"weight": 1.0}), ("right", "out", {"weight": -1.0})])
    nx.set_node_attributes(graph, {"left": "input", "right": "input", "out": "li"}, "model")
    program, table = nc.compile(graph), pd.DataFrame({"right": [0] * 5, "left": [1] * 5})
    wanted, session = program.run(np.tile([1, 0], (5, 1))).output, program.start()
    np.testing.assert_array_equal(program.run(table).output, wanted)
    np.testing.assert_array_equal([session.step(row) for _, row in table.iterrows()], wanted)
    np.testing.assert_array_equal(program.run(pd.DataFrame([[1, 0]] * 5)).output, wanted)
    assert wanted[-1] > 0
    with pytest.raises(nc.InputError, match="'rigth' is not an input node"):
        program.run(table.rename(columns={"right": "rigth"}))
