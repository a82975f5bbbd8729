"""What imported models lose on the chip."""

import numpy as np

import neurocomp as nc
from benchmarks.common import DATA, publish


def scores(name: str, graph: object, chip: str, calibration: np.ndarray, test: dict) -> list[str]:
    inputs, labels = test["input"], test["labels"]
    runs = (
        nc.simulate(graph, inputs),
        *(nc.compile(graph, chip, given).run(inputs) for given in (calibration, None)),
    )
    return [
        name,
        f"`{chip}`",
        f"{len(labels):,}",
        *(f"{np.sum(run.answers == labels):,}" for run in runs),
    ]


if __name__ == "__main__":
    rnn, cnn, rows = DATA / "nir-paper" / "rnn", DATA / "nir-paper" / "cnn", []
    braille = dict(np.load(rnn / "braille_trainval.npz"))
    for model, reset, chip in (
        ("bias_zero", "value", "loihi1"),
        ("noBias_subtract", "subtract", "loihi2"),
    ):
        graph = nc.load(rnn / f"braille_noDelay_{model}.nir", dt=1e-4, reset=reset)
        rows.append(scores(f"Braille, `{model}`", graph, chip, braille["input"][7::18], braille))
    calibration = np.load(cnn / "nmnist_train.npz")["input"][:64]
    rows.append(
        scores(
            "N-MNIST CNN",
            nc.load(cnn / "cnn_sinabs.nir", dt=1),
            "loihi1",
            calibration,
            np.load(cnn / "nmnist_test.npz"),
        )
    )
    publish(
        "importing.md",
        "accuracy",
        ["Model", "Chip", "Samples", "Right in float", "On the chip", "Without calibration"],
        rows,
    )
