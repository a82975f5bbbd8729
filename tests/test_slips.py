"""Slips that must not pass in silence: foreign attributes, repeated pairs, names and paths."""

import json
import os
import pickle
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.cli import main
from neurocomp.frontend.graph import to_network
from neurocomp_lava.export import PROJECT_FILES

NAME = "a\x1b[31m\nb\x9b"
DYNAMICS = {
    "cell": "noise_std sigma C_m cm g_L R tau_minus tau_w Delta_T e_rev_E gbar_Na V_peak delay "
    "learning_rule inhibition reset_delay current_decay tau_syn_in Vr refractory_interval dt",
    "drive": "start stop duration spike_times origin",
    "edge": "learning_rule stdp plastic synapse_model tau_plus A_plus Wmax U tau_rec on_pre dw "
    "receptor_type p_transmit weight_std indegree v_th scale",
    "graph": "noise noise_std learning_rule tau_mem v_th delay C_m method",
}
LABELS = (
    "pos color label cell_type x y z r radius layer name class hemisphere side neuropil nt_type "
    "root_id soma_location length distance synapse_type receptor region description author seed"
)


def driven(place, attributes):
    graph = nx.DiGraph()
    graph.add_node("drive", model="poisson", rate_hz=10)
    graph.add_edge("drive", "cell")
    places = {"graph": graph.graph, "edge": graph.edges["drive", "cell"], **graph.nodes}
    places[place].update(attributes)
    return graph


@pytest.mark.parametrize("place", DYNAMICS)
def test_dynamics_are_refused_and_labels_ignored(place):
    for name in DYNAMICS[place].split():
        with pytest.raises(nc.GraphError, match=f"'{name}' is not .*; "):
            to_network(driven(place, {name: 1.0}))
    to_network(driven(place, dict.fromkeys(LABELS.split(), "some")))


def test_a_table_does_not_lose_its_dynamics(tmp_path):
    (path := tmp_path / "edges.csv").write_text("pre,post,weight,tau_rec\na,b,1,800\n")
    with pytest.raises(nc.GraphError, match="tau_rec"):
        to_network(nc.load(path))
    with pytest.raises(nc.GraphError, match="synapse_type"):
        to_network(driven("edge", {"synapse_type": "STDPMechanism"}))


def listed(values, targets=(0, 1, 0), dtype=None):
    return sparse.coo_array((np.array(values, dtype), (targets, [0] * len(targets))), (2, 1))


def joined(neuron=None, **edge):
    graph = nx.DiGraph()
    graph.add_node("a", model="input")
    graph.add_node("b", size=2, **neuron or {"model": "integrator"})
    graph.add_edge("a", "b", **edge)
    return graph


PULSE = np.eye(8, 1)
LOIHI = {"model": "loihi_lif", "du": 4095, "dv": 0, "vth": 100_000}
FORMS = [
    listed,
    lambda v: sparse.csc_array((v, [0, 1, 0], [0, 3]), (2, 1)),
    lambda v: sparse.csr_matrix(([v[0], v[2], v[1]], [0, 0, 0], [0, 2, 3]), (2, 1)),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", [None, ".json", ".npz", ".graphml", ".nir"])
def test_each_synapse_of_a_pair_keeps_its_delay(form, suffix, tmp_path):
    graph = joined(weight=form([1.0, 4.0, 2.0]), delay=form([2.0, 3.0, 5.0]))
    if suffix:
        nc.save(graph, path := tmp_path / f"net{suffix}")
        graph = nc.load(path, **{"dt": 0.001} if suffix == ".nir" else {})
    wanted = np.array([[0, 0, 1, 1, 1, 3, 3, 3], [0, 0, 0, 4, 4, 4, 4, 4]]).T
    for result in (nc.simulate(graph, PULSE), nc.compile(graph).run(PULSE)):
        np.testing.assert_allclose(result.output, wanted, rtol=0.02)
        assert result.counts.synaptic_ops == 3


@pytest.mark.parametrize(
    ("weight", "delay"),
    [
        (listed([1, 4, 2]).tocsr(), listed([2, 3, 5])),
        (listed([1, 4, 2]), listed([2, 3, 5]).tocsr()),
        (np.ones((2, 1)), listed([2, 3, 5])),
        (listed([1, 4, 2]), listed([2, 3, 5], (0, 1, 1))),
        (listed([1, 4, 2]), listed([5, 2, 3], (0, 0, 1))),
    ],
)
def test_delays_that_do_not_line_up_are_refused(weight, delay):
    with pytest.raises(nc.GraphError, match="more than once"):
        to_network(joined(weight=weight, delay=delay))


@pytest.mark.parametrize(("values", "dtype"), [([100, 1, 100], np.int8), ([1, 1, 1], bool)])
def test_repeated_weights_do_not_wrap(values, dtype):
    output = nc.simulate(joined(weight=listed(values, dtype=dtype)), PULSE).output
    assert output[-1].tolist() == [2 * values[0], 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("delay", "delays", "exponent"),
    [
        (2, (2, 2), 0),
        (np.array([[2], [3]]), (2, 3), 0),
        (listed([2, 3, 2]), (2, 3), 0),
        (listed([2, 3, 5]), (2, 3, 5), -3),
    ],
)
def test_integer_synapses_of_a_pair_are_parallel_edges(delay, delays, exponent):
    graph = joined(LOIHI, weight=listed([201, 7, 150]), delay=delay, weight_exp=exponent)
    parallel = nx.MultiDiGraph(graph)
    parallel.clear_edges()
    for weight, own in zip(([201, 0], [0, 7], [150, 0]), (*delays, 2), strict=False):
        parallel.add_edge("a", "b", weight=np.array(weight), delay=own, weight_exp=exponent)
    wanted = nc.simulate(parallel, PULSE, record="all").trace("b", "v")
    assert wanted.any()
    np.testing.assert_array_equal(
        nc.compile(graph).run(PULSE, record="all").trace("b", "v"), wanted
    )


def test_training_refuses_repeated_pairs():
    pytest.importorskip("torch")
    with pytest.raises(nc.GraphError):
        nc.training.SpikingModule(joined(weight=listed([1, 4, 2]), delay=listed([2, 3, 5])))


def require_tame(text):
    assert not {"\x1b", "\x9b"} & set(text)
    assert "\nb" not in text.replace("\nbo", "")


def test_no_printed_form_holds_a_control_code():
    graph = nx.DiGraph(note=NAME)
    graph.add_node(NAME, bias=2.0, **{NAME: 1})
    graph.add_edge(NAME, NAME)
    chip = nc.load_chip("loihi1").model_copy(update={"name": NAME})
    program, network = nc.compile(graph, chip), to_network(graph)
    result, comparison = program.run(steps=3), nc.compare(graph, chip=chip, steps=3)
    forms = (network, *network.projections, program, program.circuit, program.mapping, chip)
    for form in (*forms, result, result.cost, result.counts, comparison):
        require_tame(f"{form!s} {form!r}")


def test_no_error_or_warning_holds_a_control_code():
    graph = nx.DiGraph()
    graph.add_node(NAME, **LOIHI)
    graph.add_edge(NAME, NAME, weight=999)
    with pytest.warns(nc.NeurocompWarning) as warned:
        program = nc.compile(graph)
    require_tame(str(warned[0].message))
    for call in (lambda: nc.load(NAME), lambda: program.mapping.core_of(0)):
        with pytest.raises(nc.NeurocompError) as raised:
            call()
        require_tame(f"{raised.value} {raised.value.problems[0]} {raised.value.args[0]}")
        assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    graph = joined({"model": "lif"}, weight=np.array([0.0, 2.0]))
    nc.save(graph, "network.json")
    np.save("x.npy", np.stack([PULSE, 0 * PULSE]))
    np.save("y.npy", [1, 0])
    Path("chip.toml").write_text(f'extends = "loihi1"\nname = {json.dumps(NAME)}\n')

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main(command.split(" "))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        require_tame(printed.out + printed.err)
        return json.loads(printed.out) if "--json" in command else printed.out + printed.err

    return run


def test_no_command_prints_a_control_code(cli):
    cli("chips chip.toml")
    cli(f"compile network.json --chip chip.toml -o {NAME}.ncp")
    cli(f"export network.json --to lava -o {NAME}")
    assert {p.relative_to(NAME).as_posix() for p in Path(NAME).rglob("*.*")} == set(PROJECT_FILES)
    cli(f"export network.json --to nir -o {NAME}.nir")
    for command in (
        f"check {NAME}.json",
        f"check network.json {NAME}",
        f"check --{NAME}",
        f"--{NAME}",
    ):
        cli(command, 2)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("read", "alias", "command"),
    [
        ("chip.toml", "o", "compile network.json --chip chip.toml -o chip.toml"),
        ("chip.toml", "network.ncp", "compile network.json --chip chip.toml"),
        ("x.npy", "o", "compile network.json --calibration x.npy -o missing/../x.npy"),
        ("chip.toml", "o.png", "sweep network.json --chips lava,chip.toml --plot o.png"),
        ("y.npy", "o.npy", "run network.json --input x.npy --labels y.npy -o o.npy"),
        ("x.npy", "o", "run network.json --steps 3 -o x.npy --report o"),
        ("network.json", "o", "export network.json --to lava -o . --force"),
        ("x.npy", "out/feeds.npz", "export network.json --input x.npy --to lava -o out --force"),
        ("chip.toml", "o", "export network.json --chip chip.toml --to nir -o o"),
    ],
)
def test_no_command_overwrites_what_it_reads(cli, monkeypatch, link, read, alias, command):
    Path("out").mkdir()
    link(Path(read).resolve(), alias)
    before = Path(read).read_bytes()
    monkeypatch.setattr(nc, "load", None, raising=False)  # Nothing is read before the refusal.
    assert "overwrit" in cli(command, 2)
    assert Path(read).read_bytes() == before


def test_two_outputs_are_not_one_new_file(cli):
    assert "one file" in cli("run network.json --steps 3 -o o.npy --report ./out/../o.npy", 2)


def test_commands_count_the_unanswered(cli):
    options = "network.json --input x.npy --labels y.npy --classes 2 --json"
    for data in (cli(f"run {options}"), *cli(f"sweep {options}")):
        assert (data["accuracy"], data["unanswered"]) == (0.5, 1)
    cli("run network.json --input x.npy --classes 2", 2)


def test_compare_exits_by_rates_where_nothing_is_classified(cli):
    graph = nx.DiGraph()
    graph.add_node("drive", size=2, bias=np.array([0, 20.0]))
    graph.add_edge("drive", "cell", weight=np.array([3.0, 0.3]))
    nc.save(graph, "free.json")
    assert cli("compare free.json --steps 300 --json")["agreement"] is None
    assert "'cell' is 100.0% from float" in cli("compare free.json --steps 300 --weight-bits 2", 1)


def input_to_two(**edge):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2)
    graph.add_node("out", model="integrator", size=2)
    graph.add_edge("in", "out", **edge)
    return graph


def test_a_sparse_delay_may_lack_its_zeros_or_have_entries_to_spare_but_not_both():
    weight, pulse = sparse.csr_array([[0, 1], [0, 1]]), np.ones((1, 2))
    for delay, arrivals in (([[0, 0], [0, 7]], [0, 7]), ([[3, 5], [0, 7]], [5, 7])):
        graph = input_to_two(weight=weight, delay=sparse.csr_array(delay))
        assert nc.simulate(graph, pulse, 10).output.argmax(axis=0).tolist() == arrivals
    transposed = sparse.csr_array([[0, 5], [0, 7]]).T
    with pytest.raises(nc.GraphError, match=r"none for the synapse at \(0, 1\)"):
        nc.simulate(input_to_two(weight=weight, delay=transposed), pulse)


class InSeconds(np.ndarray):
    """As Brian2's quantities are: an array of SI values, with a dimension beside it."""

    dim = SimpleNamespace(is_dimensionless=False)


def test_a_value_with_a_unit_is_refused_wherever_it_is_given(tmp_path):
    quantity, plain = np.array(0.1).view(InSeconds), input_to_two(connect="all")
    for delay in (quantity, [[quantity, quantity]] * 2):
        graph = input_to_two(connect="all", delay=delay)
        with pytest.raises(nc.GraphError, match="delay has a unit"):
            nc.compile(graph)
        with pytest.raises(nc.FileError, match="has a unit"):
            nc.save(graph, tmp_path / "a.npz")
    with pytest.raises(nc.InputError, match="has a unit"):
        nc.simulate(plain, np.ones((3, 2)).view(InSeconds))
    with pytest.raises(nc.InputError, match="has a unit"):
        nc.compile(plain).start().step(np.ones(2).view(InSeconds))


def test_no_seed_is_not_taken_for_seed_zero():
    graph = input_to_two(connect="all")
    for run in (partial(nc.simulate, graph), nc.compile(graph).run):
        with pytest.raises(nc.InputError, match="seed must be one whole number, not None"):
            run(np.ones((3, 2)), seed=None)
