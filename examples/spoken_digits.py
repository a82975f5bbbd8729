"""An always-on listener: trains on spoken digits, and asks what it costs on which device.

    python examples/spoken_digits.py RECORDINGS [EPOCHS]

RECORDINGS is a zip or a folder of the Free Spoken Digit Dataset (CC BY-SA 4.0), from
github.com/Jakobovski/free-spoken-digit-dataset.
"""

import io
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
from scipy import signal
from scipy.io import wavfile

import neurocomp as nc

STEPS, BANDS = 48, 16


def recordings(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        yield from ((file.stem, file.read_bytes()) for file in sorted(path.rglob("[0-9]_*.wav")))
        return
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if Path(name).match("[0-9]_*.wav"):
                yield Path(name).stem, archive.read(name)


def spoken_digits(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spike counts that follow the loudness in mel bands, labels, and the data set's test split."""
    edges = 700 * np.expm1(np.linspace(np.log1p(100 / 700), np.log1p(3800 / 700), BANDS + 2))
    hz = np.fft.rfftfreq(256, 1 / 8000)
    bands = np.array([np.interp(hz, edges[at : at + 3], [0, 1, 0]) for at in range(BANDS)])
    samples, labels, held_out = [], [], []
    for name, content in recordings(path):
        sound = np.pad(wavfile.read(io.BytesIO(content))[1], (0, 2**13))[: 2**13]
        power = bands @ np.abs(signal.stft(sound.astype(float), nperseg=256)[2]) ** 2
        decibels = 10 * np.log10(power[:, :STEPS].T / power.max() + 1e-9)
        samples.append(np.rint((decibels + 48).clip(0) / 8).astype(np.uint8))
        digit, _, index = name.split("_")
        labels.append(int(digit))
        held_out.append(int(index) < 5)
    return np.array(samples), np.array(labels), np.array(held_out)


def listener() -> nx.DiGraph:
    graph = nx.DiGraph(dt=16.0)
    graph.add_node("bands", model="input", size=BANDS)
    graph.add_node("hidden", size=128, tau_mem=64.0, tau_syn=23.0)
    graph.add_node("digit", model="li", size=10, tau_mem=64.0, tau_syn=23.0)
    graph.add_edge("bands", "hidden", weight=0, delay=0)
    graph.add_edge("hidden", "hidden", weight=0, connect="all")
    graph.add_edge("hidden", "digit", weight=0)
    return graph


def main(path: str, epochs: str = "15") -> dict[str, float]:
    spikes, labels, held_out = spoken_digits(Path(path))
    accuracies = {}
    for chip in ("loihi1", "xylo"):
        graph = nc.training.fit(listener(), spikes[~held_out], labels[~held_out], chip, int(epochs))
        result = nc.compile(graph, chip).run(spikes[held_out])
        cost, accuracies[chip] = result.cost, result.accuracy(labels[held_out])
        print(f"\n{chip}: {accuracies[chip]:.1%} of {result.samples} digits right\n{cost}")
        print(cost.mcu.verdict[0])
    m4 = cost.mcu.devices["Cortex-M4"]
    print(
        f"\nCortex-M4, with an ANN of the same size: {m4.energy_j * 1e6:.0f} µJ a digit, "
        f"{m4.realtime_power_w * 1e6:.0f} µW in real time (its accuracy is not measured)"
    )
    return accuracies


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
