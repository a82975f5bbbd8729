import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# One thread each, as pytest-xdist already uses every core.
os.environ |= {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NEUROCOMP_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NEUROCOMP_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set NEUROCOMP_REFERENCE_DATA to its folder")
    return folder


HOSTILE = "<script>[red]$\\frac{$\x1b[2J"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with a small network, its inputs and their labels."""
    import networkx as nx  # Only now, after the number of threads is set.
    import numpy as np

    import neurocomp as nc
    from neurocomp.cli import main

    monkeypatch.chdir(tmp_path)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=4)
    graph.add_node(HOSTILE, size=2)
    graph.add_edge("in", HOSTILE, weight=np.array([[0.7, 0.33, 0, -0.1], [0, -0.1, 0.33, 0.7]]))
    nc.save(graph, "net.json")
    np.save("x.npy", np.repeat([[[1, 1, 0, 0]], [[0, 0, 1, 1]]], 20, axis=1))
    Path("y.csv").write_text("label\n0\n1\n")

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        assert "\x1b" not in printed.out + printed.err
        return json.loads(printed.out) if "--json" in command else printed.out + printed.err

    return run


@pytest.fixture
def pages_of(monkeypatch):
    return lambda cells: monkeypatch.setattr("neurocomp.fidelity.pages._KEPT_CELLS", cells)
