"""Damaged files of every kind either work or end in a clear error that names them."""

import contextlib
import gzip
import io
import json
import os
import re
import zipfile
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.cli import main
from tests.test_events import write_heidelberg
from tests.test_nir import exportable
from tests.test_truenorth import random_cores
from tests.xylo_by_vendor import random_xylo

FIXTURES = Path(__file__).parent / "fixtures"
ODD_VALUES = [None, -1, 0, 1, 2.5, 70, 10**9, 10**30, 1e308, "", "x", [], [1], {}, True]
COMMANDS = {
    **dict.fromkeys(
        [
            "graph_v1.npz",
            "graph_v1.json",
            "graph_v1.graphml",
            "graph_v2.json",
            "graph_v2.npz",
            "graph_v2.graphml",
        ],
        "run {} --steps 3 --chip loihi2",
    ),
    **dict.fromkeys(
        [
            "program_v1.ncp",
            "program_v2.ncp",
            "program_v3_xylo.ncp",
            "program_v3_truenorth.ncp",
            "program_v4.ncp",
            "program_v5.ncp",
            "edges.csv",
            "model.net",
        ],
        "run {} --steps 3",
    ),
    "model.nir": "run {} --steps 3 --dt 0.0005",
    **dict.fromkeys(["edges.txt.gz", "edges.edgelist", "edges.parquet"], "run {} --steps 3"),
    "matrix.csv": "run {} --steps 3 --load-option rows=source",
    **dict.fromkeys(
        ["table.txt", "events.csv", "events.dat", "events.es", "events.raw"],
        "run camera.json --steps 5 --input {}",
    ),
    "shd.h5": "run row.json --steps 5 --input {}",
    **dict.fromkeys(["y.csv", "y.npy"], "run pair.json --input shd.h5 --steps 5 --labels {}"),
    **dict.fromkeys(["xylo.toml", "truenorth.toml"], "check row.json --chip {}"),
    "chip.toml": "run camera.json --steps 3 --chip {}",
    **dict.fromkeys(
        ["x.npy", "x.npz", "spikes.csv", "events.bin", "events.aedat4"],
        "run camera.json --steps 5 --input {}",
    ),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for file in FIXTURES.iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    (folder / "chip.toml").write_bytes(
        (Path(nc.__file__).parent / "chips" / "loihi1.toml").read_bytes()
    )
    for name in ("xylo.toml", "truenorth.toml"):
        (folder / name).write_bytes((Path(nc.__file__).parent / "chips" / name).read_bytes())
    (folder / "y.csv").write_text("id,label\n0,1\n1,0\n")
    np.save(folder / "y.npy", [1, 0])
    (folder / "edges.csv").write_text(
        "pre,post,weight,sign,delay\na,b,1.5,+,2\nb,c,2,-,1\nc,a,1,+,3\n"
    )
    (folder / "spikes.csv").write_text("sample,step,neuron,count\n0,0,1,1\n1,3,7,2\n")
    (folder / "events.bin").write_bytes(bytes([1, 0, 128, 0, 5, 0, 1, 0, 9, 0]))
    (folder / "edges.txt.gz").write_bytes(gzip.compress(b"a b 1.5\nb c -2\n", mtime=0))
    (folder / "edges.edgelist").write_text("a b {'weight': 1.5, 'delay': 2}\nb c {'delay': 1}\n")
    (folder / "matrix.csv").write_text(",1,2,3\n1,0,2,0\n2,0,0,-3\n3,0.5,0,0\n")
    (folder / "events.csv").write_text("t,x@2,y@2,on\n10,1,0,1\n2500,0,1,0\n")
    np.savetxt(
        folder / "table.txt", np.c_[:3, np.eye(3, 8)], "%g", header="time_ms a b c d e f g h"
    )
    write_heidelberg(folder / "shd.h5", [[0.001, 0.002], [0.003]], [[0, 7], [3]], [0, 1])
    with contextlib.suppress(ImportError):
        from pyarrow import parquet, table

        edges = table({"pre": ["a", "b"], "post": ["b", "c"], "weight": [1.5, -2]})
        parquet.write_table(edges, folder / "edges.parquet")
    np.save(folder / "x.npy", np.ones((5, 2, 2, 2)))
    np.savez(folder / "x.npz", input=np.ones((5, 2, 2, 2)))
    nc.save(exportable()[0], folder / "model.nir")
    camera = nx.DiGraph([("in", "out", {"weight": 0.3})])
    camera.add_node("in", model="input", size=(2, 2, 2))
    nc.save(camera, folder / "camera.json")
    camera.nodes["in"]["size"] = 8
    nc.save(camera, folder / "row.json")
    camera.nodes["out"]["size"] = 2
    nc.save(camera, folder / "pair.json")
    with h5py.File(folder / "model.net", "w") as file:
        layer = {
            "type": "dense",
            "shape": [2],
            "weight": [[2, 4], [6, 8]],
            "delay": [0, 1],
            "bias": [1, 2],
        }
        neuron = {"type": "CUBA", "iDecay": 99, "vDecay": 99, "vThMant": 9}
        for name, value in (
            layer | {f"neuron/{key}": value for key, value in neuron.items()}
        ).items():
            file[f"layer/0/{name}"] = value
    with contextlib.suppress(ImportError):
        import faery

        events = np.array([(t, t % 2, 1, True) for t in range(40)], faery.EVENTS_DTYPE)
        for name in ("events.aedat4", "events.dat", "events.es", "events.raw"):
            faery.events_stream_from_array(events, (2, 2)).to_file(folder / name)
    return folder


def damaged_bytes(content, rng):
    content, at = bytearray(content), int(rng.integers(len(content)))
    numbers = list(re.finditer(rb"\d+", content))
    match rng.integers(4):
        case 0:
            del content[at:]
        case 1:
            del content[at : at + rng.integers(1, 20)]
        case 2 if numbers:
            span = numbers[rng.integers(len(numbers))].span()
            content[slice(*span)] = rng.choice(
                ["0", "-1", "7", "99999", "9" * 12, "1e400", "nan"]
            ).encode()
        case _:
            for at in rng.integers(len(content), size=rng.integers(1, 6)):
                content[at] = rng.integers(256)
    return bytes(content)


def damaged_json(content, rng):
    """One value anywhere in the tree is replaced or removed."""
    parent = tree = json.loads(content)
    while True:
        keys = list(parent if isinstance(parent, dict) else range(len(parent)))
        sizes = np.sqrt([len(str(parent[key])) + 1 for key in keys])
        key = keys[rng.choice(len(keys), p=sizes / sizes.sum())]
        if not (isinstance(parent[key], dict | list) and parent[key]) or rng.random() < 0.1:
            break
        parent = parent[key]
    parent[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    if rng.random() < 0.15:
        del parent[key]
    return json.dumps(tree).encode()


def damage(original, path, rng):
    """Mostly inside the container, where checksums do not catch it."""
    content = original.read_bytes()
    if rng.random() < 0.3 or original.suffix not in (".npz", ".ncp", ".json", ".nir", ".net"):
        path.write_bytes(damaged_bytes(content, rng))
    elif original.suffix == ".json":
        path.write_bytes(damaged_json(content, rng))
    elif original.suffix in (".nir", ".net"):
        path.write_bytes(content)
        with h5py.File(path, "r+") as file:
            file.visit((names := []).append)
            del file[name := rng.choice(names)]
            if (value := ODD_VALUES[rng.integers(len(ODD_VALUES))]) not in (None, {}, 10**30):
                file[name] = value
    else:
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(path, "w") as new:
            chosen = rng.choice([old.namelist()[0], rng.choice(old.namelist())])
            for name in old.namelist():
                harm = damaged_json if name.endswith(".json") else damaged_bytes
                new.writestr(name, harm(old.read(name), rng) if name == chosen else old.read(name))


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
@pytest.mark.parametrize("name", COMMANDS)
def test_the_undamaged_files_work(samples, name, monkeypatch):
    monkeypatch.chdir(samples)
    with pytest.raises(SystemExit) as ended:
        main(COMMANDS[name].format(name).split())
    assert ended.value.code == 0


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
@pytest.mark.parametrize("name", COMMANDS)
@given(seed=st.integers(0, 2**32))
@settings(max_examples=int(os.environ.get("NEUROCOMP_FUZZ_EXAMPLES", 12)))
def test_damaged_files(samples, name, seed):
    path = samples / f"damaged-{name}"
    damage(samples / name, path, np.random.default_rng(seed))
    arguments = [
        str(samples / word) if word.endswith((".json", ".h5")) else word.format(path)
        for word in COMMANDS[name].split()
    ]
    with (
        contextlib.redirect_stderr(errors := io.StringIO()),
        contextlib.redirect_stdout(io.StringIO()),
        pytest.raises(SystemExit) as ended,
    ):
        main(arguments)  # It exits on a NeurocompError, and lets any other exception through.
    assert not isinstance(ended.value.__context__, MemoryError | nc.VerificationError)
    assert ended.value.code in (0, 1, 2)
    if not isinstance(ended.value.__context__, nc.RangeError):  # A sound file, but a bad run.
        assert ended.value.code != 2 or path.name in errors.getvalue(), errors.getvalue()


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
@pytest.mark.parametrize("chip", ["xylo", "truenorth"])
@given(seed=st.integers(0, 2**32))
@settings(max_examples=int(os.environ.get("NEUROCOMP_FUZZ_EXAMPLES", 12)))
def test_damaged_configurations(chip, seed):
    rng = np.random.default_rng(seed)
    spec = dict(random_xylo(seed)[0] if chip == "xylo" else random_cores(seed))
    key, odd = rng.choice(list(spec)), ODD_VALUES[rng.integers(len(ODD_VALUES))]
    if rng.random() < 0.5 or not np.size(spec[key]):
        spec[key] = odd
    else:
        spec[key] = np.array(spec[key], float)
        spec[key].flat[rng.integers(spec[key].size)] = rng.choice([-1, 0.5, 70, 1e9, np.nan])
    with contextlib.suppress(nc.GraphError, nc.InputError, nc.FitError):
        graph = getattr(nc, f"from_{chip}")(spec)
        assert nc.compile(graph, chip).run(steps=3).steps == 3


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("graph_v1.json", "formats.node_link.decode_name"),
        ("graph_v1.npz", "formats.values.Conv2d"),
        ("graph_v1.graphml", "formats.graphml._restored"),
        ("program_v2.ncp", "storage.program_file._load_group"),
        ("edges.csv", "formats.spreadsheet._usual_width"),
        ("model.net", "formats.slayer.exact_parts"),
        ("model.nir", "formats.nir.importer.linear_node"),
        ("chip.toml", "chips.loading._overlay"),
        ("x.npz", "data.files._pick"),
        ("spikes.csv", "data.tables.spike_steps"),
        ("events.bin", "data.events._nmnist"),
    ],
)
def test_our_own_bug_is_not_blamed_on_the_file(samples, monkeypatch, name, ours):
    def bug(*arguments, **options):
        raise KeyError("our bug")

    monkeypatch.setattr(f"neurocomp.{ours}", bug)
    monkeypatch.chdir(samples)
    with pytest.raises(KeyError, match="our bug"):
        main(COMMANDS[name].format(name).split())


def test_a_bug_in_a_child_is_not_blamed_on_the_file(samples, monkeypatch):
    monkeypatch.setattr("neurocomp.formats.hdf5.MAX_MODEL_BYTES", "no number")
    with pytest.raises(RuntimeError, match="ValueError"):
        nc.load(samples / "model.net")


def test_a_header_that_aborts_the_event_decoder_is_refused(samples, tmp_path):
    pytest.importorskip("faery")
    content = (samples / "events.aedat4").read_bytes()
    for at in range(content.index(b"<dv"), content.index(b"<dv") + 4):
        (tmp_path / "bad.aedat4").write_bytes(content[:at] + b"\xf9" + content[at + 1 :])
        with pytest.raises(nc.FileError, match=r"bad\.aedat4: it is damaged"):
            nc.data.read_events(tmp_path / "bad.aedat4")
