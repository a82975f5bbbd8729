"""The command line, the figures and the explorer."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot

import neurocomp as nc
from neurocomp.base.units import si
from neurocomp.explorer import Explorer
from tests.conftest import HOSTILE
from tests.test_events import write_heidelberg


def test_demo(cli):
    data = cli("demo --json")
    assert data["accuracy"] > 0.95
    assert data["cost"]["energy_j"] == pytest.approx(
        sum(data["cost"]["breakdown_j"].values()), rel=1e-9, abs=0
    )
    assert "360 samples × 24 steps" in cli("demo")


def test_compile_then_run(cli):
    assert "<script>[red]" in cli("compile net.json")
    direct, saved = (
        cli(f"run {model} --input x.npy --labels y.csv --json -o out.npy")
        for model in ("net.json", "net.ncp")
    )
    assert direct == saved
    assert direct["accuracy"] == 1
    assert direct["counts"]["spikes"] == np.load("out.npy").sum() == 38
    assert "compiled already" in cli("run net.ncp --input x.npy --chip loihi2", status=2)
    assert "overwritten" in cli("run net.json --input x.npy -o x.npy", status=2)


def test_exit_statuses(cli):
    Path("one.toml").write_text('extends = "loihi1"\n[core]\ncompartments = 1')
    assert cli("check net.json --json")["fits"]
    assert not cli("check net.json --chip one.toml --max-cores 1 --json", status=1)["fits"]
    assert "missing.json: no such file" in cli("check missing.json", status=2)
    assert "did you mean 'loihi2'" in cli("check net.json --chip loihi22", status=2)
    assert "y.csv" in cli("run net.json --input y.csv", status=2)


def test_compare_fails_when_answers_change(cli):
    assert cli("compare net.json --input x.npy --json")["agreement"] == 1
    graph = nc.load("net.json")
    graph.edges["in", HOSTILE]["weight"] = np.array([[0.26, 0.26, 0, 0], [0.5, 0.1, 0, 0]]) * 0.4
    nc.save(graph, "close.json")
    assert "likeliest cause" in cli("compare close.json --input x.npy --weight-bits 2", status=1)


def test_sweep(cli):
    points = cli(
        "sweep net.json --input x.npy --labels y.csv --chips loihi1,lava --weight-bits 8,3 "
        "--steps 5,20 --plot s.png --json"
    )
    assert len(points) == 8
    assert points[0]["energy_j"] < points[1]["energy_j"]
    assert points[-1]["energy_j"] is None
    assert Path("s.png").stat().st_size


@pytest.mark.parametrize("code", ["rate", "poisson", "latency", "phase"])
def test_images_are_encoded(cli, code):
    np.save("images.npy", np.uint8([[[255, 255], [0, 0]], [[0, 0], [255, 255]]]))
    data = cli(f"run net.json --input images.npy --encode {code} --steps 16 --labels y.csv --json")
    assert (data["samples"], data["steps"], data["accuracy"]) == (2, 16, 1)


def test_a_sensor_table_is_encoded(cli):
    Path("sensor.csv").write_text("time;a;b\n0;0,25;0\n1;0,25;-0,35\n")
    assert (
        cli("run net.json --input sensor.csv --encode delta --threshold 0.1 --json")["counts"][
            "messages"
        ]
        == 5
    )


def test_the_options_of_tables_and_events(cli):
    def spikes_in(options):
        return cli(f"run net.json --json --calibration x.npy --input {options}")["counts"][
            "messages"
        ]

    Path("s.txt").write_text("0 0.001\n3 0.0025\n")
    assert "--time-unit" in cli("run net.json --input s.txt --header neuron,time", status=2)
    assert spikes_in("s.txt --header neuron,time --time-unit s --steps 9") == 2
    Path("t.csv").write_text("0,1,2,3,4\n1,0,0,0,7\n0,0,0,0,7\n0,0,0,0,7\n")
    assert spikes_in("t.csv --header true --columns 0,1,2,3") == 1
    Path("e.csv").write_text("t,x,y,p\n0,1,1,1\n5,0,1,0\n")
    assert spikes_in("e.csv --sensor 2,2 --steps 4") == 2
    times = [np.arange(20) / 1000 + 1e-4] * 3
    write_heidelberg("shd.h5", times, [[0] * 20, [0] * 20, [3] * 20], [1, 0, 1])
    data = cli("run net.json --input shd.h5 --labels shd.h5 --samples 1: --json")
    assert (data["samples"], data["steps"], data["accuracy"]) == (2, 20, 1)


def test_the_options_of_a_connectome(cli):
    Path("e.csv.gz").write_bytes(gzip.compress(b"a,b,2,GABA\nb,a,1,\n"))
    options = "--load-option header=pre,post,w,nt_type --load-option signs={'GABA':-1,'':1}"
    assert "e.ncp" in cli(f"compile e.csv.gz {options}")
    Path("m.csv").write_text(",a,b\na,0,2\nb,1,0\n")
    assert "--load-option rows=" in cli("check m.csv", status=2)
    assert cli("check m.csv --load-option rows=source --json")["fits"]


def test_chips_and_exports(cli):
    assert "fitted" in cli("chips loihi1")
    assert [chip["name"] for chip in cli("chips --json")][:3] == ["loihi1", "loihi2", "lava"]
    cli("export net.json --to nir -o net.nir")
    assert "exporter=" in cli("check net.nir", status=2)
    assert cli("run net.nir --dt 0.001 --input x.npy --json")["counts"]["spikes"] == 38
    cli("export net.json --to lava -o project")
    assert not any("<script>" in file.read_text() for file in Path("project").rglob("*.py"))


def test_a_notebook_keeps_names_as_text(cli):
    program = nc.compile(nc.load("net.json"))
    assert "&lt;script&gt;" in program._repr_html_()
    assert "1 sample × 20 steps" in program.run(np.load("x.npy")[0])._repr_html_()


def test_each_analysis_has_a_plot():
    graph = nx.DiGraph()
    graph.add_node("n", size=5, bias=np.linspace(1.5, 3, 5))
    result = nc.compile(graph).run(steps=200)
    assert sum(bar.get_height() for bar in nc.plot.rates(result, "n").patches) == 5
    assert (
        sum(bar.get_height() for bar in nc.plot.intervals(result, "n").patches)
        == result.counts.spikes - 5
    )
    chip, real = (line.get_ydata() for line in nc.plot.f_i_curve([0.5, 2], duration_ms=200).lines)
    assert chip == pytest.approx(real, rel=0.05)
    pyplot.close("all")


def test_a_long_chain_is_drawn_whole():
    graph = nx.path_graph(36, nx.DiGraph)
    nx.set_node_attributes(graph, {node: 2 + node for node in graph}, "size")
    texts = [own.get_text() for own in nc.plot.network(nc.compile(graph, tolerance=None)).texts]
    assert (len(texts) - texts.count(""), texts.count("")) == (36, 35)  # An arrow has no text.
    pyplot.close("all")


def test_the_explorer_follows_its_sliders():
    explorer = Explorer()
    for name, value in {
        "tau_mem": 5,
        "v_th": 0.5,
        "refractory": 15,
        "rate_hz": 120,
        "weight_bits": 2,
    }.items():
        before = explorer.trace.lines[0].get_ydata()
        explorer.sliders[name].set_val(value)
        assert (explorer.trace.lines[0].get_ydata() != before).any()
    assert "J" in explorer.figure.get_suptitle()
    refused = Explorer("xylo")
    assert "refractory" in refused.trace.texts[0].get_text()
    pyplot.close("all")


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, neurocomp.cli; print(sorted({'numpy', 'numba', 'torch', 'lava'} & "
        "set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_kernel_cache_survives_races_damage_and_an_unwritable_folder(tmp_path):
    code = (
        "import neurocomp as nc, networkx as nx; g = nx.path_graph(3, nx.DiGraph); "
        "g.add_node(0, model='input'); print(nc.compile(g).mapping.n_cores)"
    )

    def start(folder):
        return subprocess.Popen(
            [sys.executable, "-c", code],
            env=os.environ | {"NEUROCOMP_CACHE": str(folder)},
            stdout=subprocess.PIPE,
        )

    assert [child.communicate()[0] for child in [start(tmp_path) for _ in range(3)]] == [b"1\n"] * 3
    (archive,) = tmp_path.rglob("fill_cores*.zip")
    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 2] ^= 0xFF
    archive.write_bytes(damaged)
    assert [
        child.communicate()[0] for child in (start(tmp_path), start(archive / "beneath a file"))
    ] == [b"1\n"] * 2
    assert archive.read_bytes() != damaged


@pytest.mark.parametrize("command", ["run", "compare", "sweep"])
def test_commands_calibrate_on_their_input_and_say_so(cli, command):
    graph = nc.load("net.json")
    graph.nodes["in"]["kind"], graph.nodes[HOSTILE]["model"] = "current", "li"
    nc.save(graph, "faint.json")
    np.save("faint.npy", np.load("x.npy") * 1e-6)
    assert "calibrating on 2 samples × 20 steps of faint.npy" in cli(
        f"{command} faint.json --input faint.npy"
    )
    assert "calibration=" in cli("run faint.json --input faint.npy --calibration x.npy", status=2)
    for option in ("--tolerance none", "--overflow count"):
        cli(f"run faint.json --input faint.npy --calibration x.npy {option}")


def test_limits_decide_the_exit_status(cli):
    run = "run net.json --input x.npy --labels y.csv --no-advice"
    cost = cli(f"{run} --json")["cost"]
    for flags, limit, figure in (
        ("", "energy", "energy_j"),
        ("", "latency", "latency_s"),
        ("--system", "energy", "system_j"),
        ("--system", "latency", "system_latency_s"),
        ("--realtime", "energy", "realtime_j"),
    ):
        cli(f"{run} {flags} --max-{limit} {1.01 * cost[figure]}")
        assert ", over " in cli(f"{run} {flags} --max-{limit} {0.99 * cost[figure]}", status=1)
    cli(f"{run} --min-accuracy 1")
    Path("y.csv").write_text("label\n0\n0\n")
    assert "50.00%" in cli(f"{run} --min-accuracy 0.6 --json", status=1)["missed"][0]
    assert "unknown" in cli(f"{run} --chip lava --max-energy 1", status=1)
    assert "unknown" in cli(f"{run} --chip lava --realtime", status=1)
    for bad in ("--min-accuracy 95", "--max-energy nan", "--max-latency -1"):
        cli(f"{run} {bad}", status=2)
    assert "needs --labels" in cli("run net.json --input x.npy --min-accuracy 0.5", status=2)


def test_a_chip_that_is_too_slow_fails_real_time(cli):
    Path("slow.toml").write_text('extends = "loihi1"\n[timing]\nneuron_ns = 1e6')
    run = "run net.json --input x.npy --no-advice --realtime"
    cli(run)
    assert "does not keep up" in cli(f"{run} --chip slow.toml", status=1)


def test_the_three_figures_stand_together_everywhere(cli):
    cost = cli("run net.json --input x.npy --json --report r.html")["cost"]
    (point,) = cli("sweep net.json --input x.npy --json")
    pages = [cli(f"{command} net.json --input x.npy") for command in ("run", "sweep")]
    for figure in ("energy_j", "system_j", "realtime_j"):
        assert point[figure] == cost[figure]
        for page in (*pages, Path("r.html").read_text("utf-8")):
            assert si(cost[figure], "J") in page
            assert "Cortex-M33" in page
