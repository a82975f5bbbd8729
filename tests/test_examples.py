"""Each example asserts the phenomenon that it shows."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parents[1] / "examples"
NEEDS = {"from_snntorch": ["snntorch"], "train_digits": ["torch", "sklearn"]}


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    for module in NEEDS.get(name, []):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    main = runpy.run_path(str(FOLDER / f"{name}.py"))["main"]
    if name == "train_digits":
        assert main(".", "2") > 0.8
    else:
        main()
        pyplot.close("all")
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
    assert "J" in capsys.readouterr().out
