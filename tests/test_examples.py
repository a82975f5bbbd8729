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
    "name",
    sorted(
        {path.stem for path in FOLDER.glob("*.py")} - {"spoken_digits", "wake_word", "heartbeats"}
    ),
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


@pytest.mark.parametrize(
    ("name", "files", "epochs", "figure", "least"),
    [
        ("spoken_digits", "fsdd.zip", "2", "accuracy", 0.7),
        ("wake_word", "fsdd.zip", "3", "found", 0.5),
        ("heartbeats", "mit-bih", "1", "F1", 0.6),
    ],
)
def test_an_always_on_task_is_priced_on_two_chips_and_a_microcontroller(
    name, files, epochs, figure, least, data, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(FOLDER / f"{name}.py"))["main"](data / files, epochs)
    assert min(found[chip][0][figure] for chip in ("loihi1", "xylo")) > least
    printed = capsys.readouterr().out
    assert printed.count("keeps up") == 2
    assert "µW in real time" in printed.partition("Cortex-M4")[2]
