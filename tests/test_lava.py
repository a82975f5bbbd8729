"""The Lava backend, on real Lava."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp_lava import backend, installation, lowering
from tests import plastic, recorded
from tests.circuits import assert_same_run, random_circuit, small_chip

pytestmark = [pytest.mark.lava, pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")]


def child(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def tiny():
    graph = nx.DiGraph()
    graph.add_node("n", size=2, bias=2.0)
    graph.add_edge("n", "n", weight=0.1, connect="all")
    return nc.compile(graph)


@pytest.mark.parametrize("layout", ["population", "core"])
@pytest.mark.parametrize("name", recorded.LAVA_CASES)
def test_recorded_traces(data, name, layout):
    graph, inputs, case = recorded.lava_case(data, name)
    program = nc.compile(graph, small_chip("lava", compartments=5))
    recorded.assert_matches_lava(
        program.run(inputs, record="all", backend="lava", layout=layout), case
    )


def test_sequential_mnist(data):
    chip = np.load(data / "silicon" / "smnist_loihi1.npz")
    program = nc.compile(recorded.sequential_mnist(chip))
    inputs = chip["input_spikes"][: int(os.environ.get("NEUROCOMP_LAVA_DIGITS", 2))]
    assert_same_run(
        program.run(inputs, record="all"), program.run(inputs, record="all", backend="lava")
    )


@given(st.integers(0, 2**32), st.sampled_from(["core", "population"]))
@settings(max_examples=int(os.environ.get("NEUROCOMP_LAVA_EXAMPLES", 8)))
def test_equals_the_emulator(seed, layout):
    graph, inputs = random_circuit(seed, largest=14, steps=20)
    program = nc.compile(graph, small_chip("loihi2", compartments=6, mesh={"cores_per_tile": 1}))
    options = {"record": "all", "lengths": [20, 13]}
    assert_same_run(
        program.run(inputs, **options),
        program.run(inputs, **options, backend="lava", layout=layout),
    )


def every_model():
    rng = np.random.default_rng(1)
    nodes = {
        "lif": {"tau_syn": 2.0, "bias": 0.8, "i_bias": 0.5, "v_init": 0.4},
        "refractory": {"model": "lif", "refractory": 0.3, "bias": 20.0, "reset_interval": 17},
        "bursts": {
            "model": "if",
            "reset": "subtract",
            "max_spikes": 5,
            "v_min": -1.0,
            "bias": 150.0,
        },
        "late": {"model": "lif", "reset": "subtract_late", "bias": 20.0},
        "alif": {"model": "alif", "bias": 20.0},
        "li": {"model": "li"},
        "izhikevich": {"model": "izhikevich", "bias": 30.0},
        "hodgkin_huxley": {"model": "hodgkin_huxley", "bias": 20.0},
        "conductance_lif": {"model": "conductance_lif", "bias": 60.0},
        "sigma_delta": {"model": "sigma_delta"},
        "loihi_sigma_delta": {"model": "loihi_sigma_delta", "vth": 0},
    }
    graph = nx.DiGraph(dt=0.1)
    graph.add_node("in", model="input", size=3, kind="current")
    graph.add_node("noise", model="poisson", size=3, rate_hz=2000, sources=3)
    for name, attributes in nodes.items():
        graph.add_node(name, size=2, **attributes)
        weight = rng.random((2, 3))
        graph.add_edge(
            "noise", name, weight=np.rint(200 * weight) if "loihi" in name else weight, delay=0
        )
    for name in ("lif", "izhikevich"):
        graph.add_edge("in", name, weight=rng.random((2, 3)), delay=0.2)
    for name in ("bursts", "sigma_delta"):
        graph.add_edge(name, "li", weight=rng.normal(size=(2, 2)), delay=0)
    graph.add_edge("late", "lif", weight=0.3, connect="all", port="membrane")
    graph.add_node("sinks", model="loihi_lif", du=0, dv=0, vth=1, bias_mant=-4096, bias_exp=7)
    return graph, rng.random((2, 60, 3))


def test_every_model_gives_the_emulators_bits():
    graph, inputs = every_model()
    program = nc.compile(graph, "loihi2")
    ours = program.run(inputs, record="all", overflow="count")
    assert all(ours.spikes(name).any() for name in graph if name not in ("in", "li", "sinks"))
    assert ours.counts.saturations
    assert_same_run(ours, program.run(inputs, record="all", backend="lava", overflow="count"))


def convolutional():
    rng = np.random.default_rng(2)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=(2, 6, 130))
    graph.add_node("conv", size=(4, 3, 43), bias=0.5)
    graph.add_node("'\"); raise SystemExit #", size=3, v_th=3.0)
    graph.add_node("sum", model="li", size=2)
    conv = nc.Conv2d(rng.normal(0.1, 0.3, (4, 1, 3, 2)), (2, 3), (1, 0), groups=2)
    graph.add_edge("in", "conv", weight=conv, delay=0)
    for name in list(graph)[2:]:
        graph.add_edge(
            "conv", name, weight=rng.normal(0.02, 0.05, (graph.nodes[name]["size"], 516)), delay=0
        )
    inputs = rng.poisson(0.3, (2, 12, 2, 6, 130))
    return nc.compile(graph, calibration=inputs), inputs


def test_convolutions_use_stock_processes():
    program, inputs = convolutional()
    classes = {process["class"] for process in lowering.lower(program.mapping, "auto").processes}
    assert classes == {"RingBuffer", "Conv", "Dense", "LIF"}
    assert_same_run(
        program.run(inputs, record="all"), program.run(inputs, record="all", backend="lava")
    )


def test_an_export_runs_without_neurocomp(tmp_path):
    program, inputs = convolutional()
    folder = nc.export_lava(program, tmp_path / "out", inputs[:1])
    assert not any(
        "import neurocomp" in file.read_text() or "from neurocomp" in file.read_text()
        for file in folder.rglob("*.py")
    )
    np.save(tmp_path / "new.npy", inputs[1])
    python, environment = installation.lava_python()
    for sample, arguments in enumerate([[], ["--input", tmp_path / "new.npy"]]):
        printed = subprocess.check_output(
            [python, folder / "run.py", *arguments], env=environment, timeout=300
        )
        spiking, summing = map(json.loads, printed.splitlines())
        expected = program.run(inputs[sample])
        assert spiking["spikes"] == np.argwhere(expected.spikes(spiking["node"])).tolist() != []
        assert summing["final_v"] == pytest.approx(expected.trace("sum", "v")[-1])
    with pytest.raises(nc.FileError, match="not empty"):
        nc.export_lava(program, folder)


def test_an_export_learns_on_stock_processes(tmp_path):
    graph, inputs, edge = plastic.random_loop(1, stock=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.NeurocompWarning)
        program = nc.compile(graph, "loihi2")
    folder = nc.export_lava(program, tmp_path, inputs)
    classes = {
        part["class"] for part in json.loads((folder / "network.json").read_text())["processes"]
    }
    assert "LearningDense" in classes
    assert not classes & {"Plastic", "Derived"}
    python, environment = installation.lava_python()
    printed = subprocess.check_output([python, folder / "run.py"], env=environment, timeout=300)
    lines = [line for line in map(json.loads, printed.splitlines()) if "edge" in line]
    for line, wanted in zip(lines, program.run(inputs).weights(*edge), strict=True):
        assert line["weights"] == wanted[line["targets"], line["sources"]].tolist()


def test_an_accumulator_wrap_is_told():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=200)
    graph.add_node("out", model="loihi_lif", du=4095, dv=0, vth=100)
    graph.add_edge("in", "out", weight=255)
    with pytest.warns(
        nc.NeurocompWarning, match="from step 1 of sample 0: this result differs from loihi1"
    ):
        nc.compile(graph).run(np.ones((3, 200)), backend="lava")


@pytest.fixture
def leaks_nothing(tmp_path, monkeypatch):
    """Lava's processes are known by their folder, and their shared memory by their open files."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    memory, descriptors = set(), psutil.Process().num_fds()

    def lavas():
        listed = psutil.process_iter(["cmdline"])
        return [p for p in listed if any(str(tmp_path) in word for word in p.info["cmdline"] or [])]

    def watch(done):
        for process in lavas()[:1]:
            maps = Path(f"/proc/{process.pid}/maps")
            memory.update(
                word for word in maps.read_text().split() if word.startswith("/dev/shm/psm")
            )

    yield watch
    assert not lavas()
    assert not any(Path(name).exists() for name in memory)
    assert psutil.Process().num_fds() <= descriptors
    assert not list(tmp_path.glob("neurocomp-lava-*"))


def test_runs_in_a_row_leak_nothing(leaks_nothing):
    program = tiny()
    for _ in range(int(os.environ.get("NEUROCOMP_LAVA_RUNS", 3))):
        assert (
            program.run(steps=20, backend="lava").counts.spikes
            == program.run(steps=20).counts.spikes
        )


def test_a_model_that_raises_gives_its_cause(leaks_nothing, monkeypatch):
    def broken(mapping, layout):
        lowered = lowering.lower(mapping, layout)
        lowered.processes[0]["arguments"]["du"] = [1, 2]
        return lowered

    monkeypatch.setattr(backend, "lower", broken)
    with pytest.raises(nc.BackendError, match="Lava failed with TypeError"):
        tiny().run(steps=5, backend="lava")


def test_ctrl_c_leaves_nothing(leaks_nothing):
    def interrupt(done):
        if done:
            leaks_nothing(done)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tiny().run(steps=10**6, backend="lava", progress=interrupt)


def test_the_deadline(leaks_nothing):
    with pytest.raises(nc.BackendError, match="timeout=2"):
        tiny().run(steps=10**6, backend="lava", timeout=2)


def test_without_lava_the_error_gives_the_command(monkeypatch, tmp_path):
    monkeypatch.setenv("NEUROCOMP_LAVA_PYTHON", str(tmp_path / "python"))
    with pytest.raises(nc.BackendError, match="neurocomp setup-lava"):
        tiny().run(steps=1, backend="lava")
    monkeypatch.setenv("NEUROCOMP_LAVA_PYTHON", shutil.which("true"))
    with pytest.raises(nc.BackendError, match="without running every step"):
        tiny().run(steps=1, backend="lava")


def test_importing_the_backend_does_not_import_lava():
    assert (
        child("-c", "import sys, neurocomp, neurocomp_lava; print('lava' in sys.modules)")
        == "False\n"
    )
