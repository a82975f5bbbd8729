"""Graphs, programs and chips in files: round trips, files as people save them, and refusals."""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.frontend.graph import to_network
from tests.circuits import assert_same_run
from tests.stored import everything, learning

FIXTURES = Path(__file__).parent / "fixtures"
GRAPH_SUFFIXES = [".npz", ".json", ".graphml"]


def assert_same_value(ours, theirs):
    if isinstance(ours, nc.Conv2d):
        ours, theirs = vars(ours), vars(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same_value(ours[key], theirs[key])
    elif sparse.issparse(ours):
        assert_same_value(ours.toarray(), theirs.toarray())
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


def assert_same_graph(ours, theirs):
    assert (type(ours), list(ours)) == (type(theirs), list(theirs))
    for part in (lambda g: g.graph, lambda g: dict(g.nodes), lambda g: dict(g.edges)):
        assert_same_value(part(ours), part(theirs))


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_graphs_round_trip(tmp_path, suffix):
    for graph in (
        everything()[0],
        nx.DiGraph([("a", "b", {"weight": 2}), ("b", "c", {"weight": 0.1})]),
    ):
        nc.save(graph, tmp_path / f"graph{suffix}")
        assert_same_graph(graph, nc.load(tmp_path / f"graph{suffix}"))


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_version_1_graphs_still_open(suffix):
    assert_same_graph(everything()[0], nc.load(FIXTURES / f"graph_v1{suffix}"))


def run_on_the_recorded_trains(program, inputs, samples=2, steps=99):
    """The fixtures' runs had NumPy's binomial draws, which go in here as an input."""
    groups = list(program.circuit.populations)
    ((at, group),) = ((at, group) for at, group in enumerate(groups) if group.trains)
    (name,) = (name for name, node in program.circuit.nodes.places.items() if node.population == at)
    chance, starts = np.atleast_2d(group.trains.probability), group.trains.starts
    chance = chance[np.searchsorted([0] if starts is None else starts, range(steps), "right") - 1]
    key = [0, zlib.crc32(repr(group.name).encode()), at]
    trains = [
        np.random.default_rng([*key, sample]).binomial(1, chance, (steps, group.size))
        for sample in range(samples)
    ]
    groups[at] = replace(group, role="spikes", trains=None)
    circuit = replace(program.circuit, populations=tuple(groups))
    fed = replace(program, mapping=replace(program.mapping, circuit=circuit))
    return fed.run({**inputs, name: np.squeeze(trains)}, overflow="count")


def test_version_1_programs_still_run():
    expected = np.load(FIXTURES / "program_v1_run.npz")
    result = run_on_the_recorded_trains(
        nc.Program.load(FIXTURES / "program_v1.ncp"), everything()[1]
    )
    np.testing.assert_array_equal(result.output, expected["output"])
    assert result.counts.synaptic_ops == expected["synaptic_ops"]


def test_version_2_programs_still_run_and_are_still_checked():
    expected, program = (
        np.load(FIXTURES / "program_v2_run.npz"),
        nc.Program.load(FIXTURES / "program_v2.ncp"),
    )
    np.testing.assert_array_equal(program.run(everything()[1]).output, expected["output"])
    result = run_on_the_recorded_trains(program, everything()[1])
    assert result.counts.synaptic_ops == expected["synaptic_ops"]
    assert program.summary()["tolerance"] == 0.1
    assert str(program.network) == str(to_network(everything()[0]))


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_program_gains_its_chips_processor(version):
    chip = nc.Program.load(FIXTURES / f"program_v{version}.ncp").chip
    assert chip.processor == nc.load_chip(chip.name).processor is not None
    assert chip.errors == nc.load_chip(chip.name).errors


def test_version_4_programs_keep_their_own_processor_and_errors():
    program = nc.Program.load(FIXTURES / "program_v4.ncp")
    cost = program.run(np.ones((10, 2))).cost
    assert cost.system_latency_breakdown_s["input"] == pytest.approx(20e-6)
    assert cost.energy_range_j == pytest.approx((0.9 * cost.energy_j, 1.2 * cost.energy_j), abs=0)
    assert cost.validated == ("energy_j",)


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_version_2_graphs_keep_their_rules(suffix):
    assert_same_graph(learning()[0], nc.load(FIXTURES / f"graph_v2{suffix}"))


def test_version_5_programs_still_learn():
    expected = np.load(FIXTURES / "program_v5_run.npz")
    program = nc.Program.load(FIXTURES / "program_v5.ncp")
    result = run_on_the_recorded_trains(program, {"praise": learning()[1]}, samples=1)
    np.testing.assert_array_equal(result.output, expected["output"])
    np.testing.assert_array_equal(result.weights("in", "real", "taught"), expected["real"])
    np.testing.assert_array_equal(result.weights("in", "whole"), expected["whole"])


def test_programs_round_trip_at_exactly_their_path(tmp_path):
    graph, inputs = everything()
    program = nc.compile(graph, "loihi2")
    program.save(tmp_path / "plain")
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]
    loaded = nc.Program.load(tmp_path / "plain")
    assert loaded.summary() == program.summary()
    assert_same_run(program.run(inputs, record="all"), loaded.run(inputs, record="all"))


def rewritten(tmp_path, name, change):
    with zipfile.ZipFile(FIXTURES / name) as old, zipfile.ZipFile(tmp_path / name, "w") as new:
        for member in old.namelist():
            if member == "manifest.json":
                change(manifest := json.loads(old.read(member)))
            new.writestr(
                member, json.dumps(manifest) if member == "manifest.json" else old.read(member)
            )
    return tmp_path / name


def test_a_newer_version_is_refused(tmp_path):
    for name, load in (("program_v1.ncp", nc.Program.load), ("graph_v1.npz", nc.load)):
        with pytest.raises(nc.FileError, match=r"version is 99, newer than \d; upgrade"):
            load(rewritten(tmp_path, name, lambda manifest: manifest.update(version=99)))


def test_a_program_that_points_out_of_bounds_is_refused(tmp_path):
    def shrink(manifest):
        manifest["program"]["populations"][-1]["size"] -= 1

    with pytest.raises(nc.FileError, match=r"program_v1\.ncp"):
        nc.Program.load(rewritten(tmp_path, "program_v1.ncp", shrink))


@pytest.mark.parametrize("suffix", ["npz", "json", "graphml"])
def test_a_save_does_not_drop_a_mask(tmp_path, suffix):
    graph = nx.DiGraph()
    graph.add_node("a", size=2)
    graph.add_edge("a", "a", weight=np.ma.masked_greater([[0, 9], [0.1, 0]], 1))
    with pytest.raises(nc.FileError, match="masked"):
        nc.save(graph, tmp_path / f"graph.{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["bfloat16", "to_sparse", "to_sparse_csr", "requires_grad_"])
@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_any_tensor_that_compiles_is_saved(tmp_path, kind):
    torch, weight = pytest.importorskip("torch"), [[0, 1.5], [-0.25, 0]]
    graph = nx.DiGraph()
    graph.add_node("a", size=2)
    graph.add_edge("a", "a", weight=getattr(torch.tensor(weight), kind)())
    nc.save(graph, tmp_path / "graph.npz")
    loaded = nc.load(tmp_path / "graph.npz").edges["a", "a"]["weight"]
    assert sparse.issparse(loaded) == ("sparse" in kind)
    assert sparse.coo_array(loaded).toarray().tolist() == weight


def test_a_tensor_without_plain_numbers_is_not_saved(tmp_path):
    torch, graph = pytest.importorskip("torch"), nx.DiGraph()
    graph.add_node("a", bias=torch.ones(2, device="meta"))
    with pytest.raises(nc.NeurocompError, match="plain numbers"):
        nc.save(graph, tmp_path / "graph.npz")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_loses_nothing(tmp_path):
    (path := tmp_path / "graph.json").write_text("precious")
    graph = nx.DiGraph()
    graph.add_node("a", callback=print)
    with pytest.raises(nc.FileError, match="node 'a'"):
        nc.save(graph, path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("graph.json", "precious")
    ]


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "inputs.npz", input=np.array([{}]))
    with pytest.raises(nc.FileError, match="never loaded"):
        nc.data.load_inputs(tmp_path / "inputs.npz", everything()[0])


def test_hdf5_links_and_huge_datasets_are_refused(tmp_path):
    with h5py.File(tmp_path / "linked.net", "w") as file:
        file["layer"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
    with h5py.File(tmp_path / "huge.net", "w") as file:
        file.create_dataset("layer/0/weight", (10**6, 10**6), "f4", chunks=(100, 100))
    for name, cause in (("linked", "links are not followed"), ("huge", "more than the limit")):
        with pytest.raises(nc.FileError, match=cause):
            nc.load(tmp_path / f"{name}.net")


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"nodes": {"id": "a"}}, '"nodes" must be a list of objects'),
        ({"edges": [["a", "a"]]}, '"edges" must be a list of objects'),
        ({"nodes": [{"id": "a"}, {"id": "a"}]}, 'node 2 needs an "id" of its own'),
        ({"edges": [{"source": "a", "target": "b"}]}, "'b', which is not a node"),
        ({"graph": {"x": {"$": "tuple"}}}, "unknown kind"),
        ({"graph": {"x": json.loads("[" * 200 + "]" * 200)}}, "nested more than"),
    ],
)
def test_json_of_the_wrong_shape_is_refused(tmp_path, changed, cause):
    (tmp_path / "g.json").write_text(json.dumps({"nodes": [{"id": "a"}], "edges": []} | changed))
    with pytest.raises(nc.FileError, match=cause):
        nc.load(tmp_path / "g.json")


def test_json_keeps_odd_names_and_refuses_to_overwrite_an_attribute(tmp_path):
    graph = nx.DiGraph([((("a", 1), 2), "b", {"key": 1})])
    nc.save(graph, tmp_path / "g.json")
    assert_same_graph(graph, nc.load(tmp_path / "g.json"))
    graph.nodes["b"]["id"] = 7
    with pytest.raises(nc.FileError, match="rename its attribute 'id'"):
        nc.save(graph, tmp_path / "g.json")


def test_files_that_networkx_wrote(tmp_path):
    graph = nx.DiGraph([("a", "b", {"delay": 3.0}), ("b", "a", {"weight": 0.5})], dt=0.5)
    (tmp_path / "plain.json").write_text(
        json.dumps(nx.readwrite.node_link_data(graph)), "utf-8-sig"
    )
    assert_same_graph(graph, nc.load(tmp_path / "plain.json"))
    nx.write_graphml(nx.DiGraph(graph, edge_default={"weight": 4.0}), tmp_path / "plain.graphml")
    assert dict(nc.load(tmp_path / "plain.graphml").edges) == {
        ("a", "b"): {"delay": 3, "weight": 4},
        ("b", "a"): {"weight": 0.5},
    }


def test_a_chip_of_ones_own(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        'extends = "loihi1"\r\n[core]\r\ncompartments = 5\r\n', "utf-8-sig"
    )
    chip = nc.load_chip(path)
    assert (chip.name, chip.core.compartments, chip.core.input_axons) == ("mine", 5, 4096)
    assert chip.evidence("core.compartments") == ("unstated",)
    path.write_text('extends = "loihi1"\n[core]\ncompartmens = 5\ninput_axons = -1')
    with pytest.raises(nc.FileError, match=r"(?s)core\.input_axons.*core\.compartmens"):
        nc.load_chip(path)


def test_a_key_given_twice_in_json_is_refused(tmp_path):
    node = '{"id": "a", "v_th": 1, "v_th": 2}'
    (path := tmp_path / "net.json").write_text(
        f'{{"directed": true, "nodes": [{node}], "links": []}}'
    )
    with pytest.raises(nc.FileError, match="'v_th' twice"):
        nc.load(path)
