"""An always-on listener: trains on spoken digits, and asks what it costs on which device.

    python examples/spoken_digits.py RECORDINGS [EPOCHS]

RECORDINGS is a zip or a folder of the Free Spoken Digit Dataset (CC BY-SA 4.0), from
github.com/Jakobovski/free-spoken-digit-dataset.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from scipy.io import wavfile

import neurocomp as nc

STEPS, BANDS = 48, 16


def spoken_digits(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spike counts that follow the loudness in mel bands, labels, and each recording's take."""
    bank, samples, labels, takes = nc.coding.Filterbank(8000, BANDS, 16), [], [], []
    with tempfile.TemporaryDirectory() as unpacked:
        if path.is_file():
            shutil.unpack_archive(path, path := Path(unpacked), "zip")
        for file in sorted(path.rglob("[0-9]_*_*.wav")):
            sound = wavfile.read(file)[1].astype(float)
            levels = bank.encode(np.pad(sound / np.abs(sound).max(), (0, 2**13)))[:STEPS]
            samples.append(np.rint(10 * (levels - levels.max()) + 6).clip(0).astype(np.uint8))
            labels.append(int(file.name[0]))
            takes.append(int(file.stem.rpartition("_")[2]))
    if not samples:
        sys.exit("RECORDINGS does not hold the data set, whose files are named as 7_theo_12.wav")
    return np.array(samples), np.array(labels), np.array(takes)


def listener() -> nx.DiGraph:
    graph = nx.DiGraph(dt=16.0)
    graph.add_node("bands", model="input", size=BANDS)
    graph.add_node("hidden", size=128, tau_mem=64.0, tau_syn=23.0)
    graph.add_node("digit", model="li", size=10, tau_mem=64.0, tau_syn=23.0)
    graph.add_edge("bands", "hidden", weight=0, delay=0)
    graph.add_edge("hidden", "hidden", weight=0, connect="all")
    graph.add_edge("hidden", "digit", weight=0)
    return graph


def main(
    path: str, epochs: str = "15", seed: int = 0, chips: tuple[str, ...] = ("loihi1", "xylo")
) -> dict[str, tuple[dict[str, float], nc.Result]]:
    spikes, labels, takes = spoken_digits(Path(path))
    test, training, figures = takes < 5, takes >= 5, {}  # The data set's own split.
    for chip in chips:
        graph = nc.training.fit(
            listener(), spikes[training], labels[training], chip, int(epochs), seed=seed
        )
        result = nc.compile(graph, chip).run(spikes[test])
        cost, accuracy = result.cost, result.accuracy(labels[test])
        print(f"\n{chip}: {accuracy:.1%} of {result.samples} digits right\n{cost}")
        print(cost.mcu.verdict[0])
        figures[chip] = {"accuracy": accuracy}, result
    m4 = cost.mcu.devices["Cortex-M4"]
    print(
        f"\nCortex-M4, with an ANN of the same size: {m4.energy_j * 1e6:.0f} µJ a digit, "
        f"{m4.realtime_power_w * 1e6:.0f} µW in real time (its accuracy is not measured)"
    )
    return figures


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
