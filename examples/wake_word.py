"""Listens for the word "seven" in one endless stream of other digits, silence and noise.

    python examples/wake_word.py RECORDINGS [EPOCHS]

RECORDINGS is a zip or a folder of the Free Spoken Digit Dataset (CC BY-SA 4.0), from
github.com/Jakobovski/free-spoken-digit-dataset.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from scipy.io import wavfile

import neurocomp as nc

WAKE, RATE, STEP_MS, BANDS = 7, 8000, 16, 16
HOP, BANK = RATE * STEP_MS // 1000, nc.coding.Filterbank(RATE, BANDS, STEP_MS, range_db=72)
Word = tuple[int, np.ndarray]


def read_words(path: Path) -> tuple[list[Word], list[Word], list[Word]]:
    """For training, validation and the test. Takes 0 to 4 are the data set's own test split."""
    parts: tuple[list[Word], list[Word], list[Word]] = [], [], []
    with tempfile.TemporaryDirectory() as unpacked:
        if path.is_file():
            shutil.unpack_archive(path, path := Path(unpacked), "zip")
        for file in sorted(path.rglob("[0-9]_*_*.wav")):
            (digit, _, take), sound = file.stem.split("_"), wavfile.read(file)[1].astype(float)
            energy = np.cumsum(sound**2)
            sound = sound[: energy.searchsorted(0.9995 * energy[-1])]  # Without its last silence.
            parts[(int(take) < 10) + (int(take) < 5)].append(
                (int(digit), sound / np.abs(sound).max())
            )
    if not all(parts):
        sys.exit("RECORDINGS does not hold the data set, whose files are named as 7_theo_12.wav")
    return parts


def stream(words: list[Word], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Spike counts that follow the bands' loudness, and the steps that each wake word spans.

    Words peak at -20 to -6 dB of full scale, over noise of -70 to -50 dB. One pause in five is a
    burst of noise, of up to -26 dB.
    """
    pieces, spans, at = [], [], 0
    for digit, sound in [*words, (-1, np.zeros(RATE // 4))]:
        pause = rng.normal(size=int(RATE * rng.uniform(0.15, 0.7)))
        pause *= np.hanning(len(pause)) * (rng.random() < 0.2) * rng.uniform(0, 0.05)
        piece = np.concatenate([pause, sound * 10 ** rng.uniform(-1, -0.3)])
        pieces.append(piece + rng.normal(0, 10 ** rng.uniform(-3.5, -2.5), len(piece)))
        spans += [((at + len(pause)) // HOP, (at + len(piece)) // HOP)] * (digit == WAKE)
        at += len(piece)
    counts = np.rint(10 * BANK.encode(np.concatenate(pieces)) - 1).clip(0)
    return counts.astype(np.uint8), np.reshape(spans, (-1, 2))


class Clips(torch.utils.data.Dataset[tuple[np.ndarray, np.ndarray]]):
    """Three words, mixed anew each time, with a label for each step: 1 as a wake word ends."""

    def __init__(self, words: list[Word], count: int) -> None:
        self.words, self.count = words, count
        chance = np.array([3.0 if digit == WAKE else 1.0 for digit, _ in words])
        self.chance = chance / chance.sum()

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(int(torch.randint(2**31, ())))  # fit seeds torch.
        words = [self.words[at] for at in rng.choice(len(self.words), 3, p=self.chance)]
        paced = [
            (digit, np.interp(np.arange(0, len(x), rng.uniform(0.92, 1.08)), np.arange(len(x)), x))
            for digit, x in words
        ]
        counts, spans = stream(paced, rng)
        labels = np.zeros(len(counts), int)
        for start, stop in spans:
            labels[start : stop + 20] = -1
            labels[stop - 2 : stop + 6] = 1
        return counts, labels


def listener() -> nx.DiGraph:
    graph = nx.DiGraph(dt=STEP_MS)
    graph.add_node("bands", model="input", size=BANDS)
    graph.add_node("sounds", size=128, tau_mem=32.0, tau_syn=23.0)
    graph.add_node("memory", size=120, tau_mem=np.resize([32.0, 64, 128, 256], 120), tau_syn=23.0)
    graph.add_node("wake", model="li", size=1, tau_mem=128.0, tau_syn=46.0)
    graph.add_edge("bands", "sounds", weight=0, delay=0)
    graph.add_edges_from(
        [("sounds", "memory"), ("memory", "memory"), ("memory", "wake")], weight=0, connect="all"
    )
    return graph


def listen(
    program: nc.Program, words: list[Word], seed: int
) -> tuple[nc.Result, nc.analysis.Detections, float]:
    """One run without resets, of every word five times. Also gives false alarms per other word."""
    rng = np.random.default_rng(seed)
    counts, spans = stream([words[at] for _ in range(5) for at in rng.permutation(len(words))], rng)
    result = program.run(counts)
    found = nc.analysis.detections(result.output, spans, STEP_MS, within_ms=320, hold_ms=300)
    return result, found, found.false_alarms / (5 * len(words) - len(spans))


def main(
    path: str, epochs: str = "24", seed: int = 0, chips: tuple[str, ...] = ("loihi1", "xylo")
) -> dict[str, tuple[dict[str, float], nc.Result]]:
    (training, validation, test), figures = read_words(Path(path)), {}
    for chip in chips:
        graph = nc.training.fit(
            listener(),
            Clips(training, 1024),
            chip=chip,
            epochs=int(epochs),
            seed=seed,
            validation=Clips(validation, 256),
            batch_size=16,
        )
        result, found, per_word = listen(nc.compile(graph, chip), test, seed)
        print(f"\n{chip}: {found}; that is {per_word:.2%} of the other words\n{result.cost}")
        print(result.cost.mcu.verdict[0])
        print(f"Wrote {result.report(f'wake_word_{chip}.html', title='Wake word')}")
        figures[chip] = {"found": found.recall, "false alarms per other word": per_word}, result
    watts = result.cost.mcu.devices["Cortex-M4"].realtime_power_w
    print(f"\nCortex-M4, with an ANN of the same size: {watts * 1e6:.0f} µW in real time")
    return figures


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
