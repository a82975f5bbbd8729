"""Each example asserts the phenomenon that it shows."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parents[1] / "examples"
NEEDS = {
    "from_snntorch": ["snntorch"],
    "train_digits": ["torch", "sklearn"],
    "unsupervised_digits": ["sklearn"],
}


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in FOLDER.glob("*.py")} - {"spoken_digits"})
)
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


def test_spoken_digits_are_priced_on_two_chips_and_a_microcontroller(data, capsys):
    pytest.importorskip("torch")
    accuracies = runpy.run_path(str(FOLDER / "spoken_digits.py"))["main"](data / "fsdd.zip", "2")
    assert min(accuracies["loihi1"], accuracies["xylo"]) > 0.7
    printed = capsys.readouterr().out
    assert printed.count("keeps up") == 2
    assert "µW in real time" in printed.partition("Cortex-M4")[2]
