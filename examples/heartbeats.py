"""Finds ventricular beats in patients that it never saw. A demonstration, not a medical device.

    pip install "wfdb>=7.3,<8"
    python examples/heartbeats.py FOLDER [EPOCHS]

FOLDER holds the MIT-BIH Arrhythmia Database (Moody and Mark 2001), from
physionet.org/content/mitdb.
"""

import sys
from pathlib import Path

import networkx as nx
import numpy as np
import wfdb

import neurocomp as nc

# De Chazal's split by patient. Five of its training records choose the epoch.
TRAINING = 101, 108, 109, 112, 114, 115, 118, 119, 122, 201, 203, 207, 208, 209, 215, 220, 230
VALIDATION = 106, 116, 124, 205, 223
TEST = (
    100,
    103,
    105,
    111,
    113,
    117,
    121,
    123,
    200,
    202,
    210,
    212,
    213,
    214,
    219,
    221,
    222,
    228,
    231,
    232,
    233,
    234,
)
RATE, BEFORE, AFTER, PER_STEP, RECENT = 360, 96, 160, 4, 40


def beats(record: Path) -> tuple[np.ndarray, np.ndarray]:
    """Spike counts for each beat of the first ten minutes, and whether it is ventricular.

    The beats' times are the cardiologists'. Each beat is set against the patient's recent ones.
    """
    lead = wfdb.read_record(record, layout="uniform", stop=600 * RATE, channel_names=["MLII"])
    signal, notes = lead.signals.values[:, 0], wfdb.read_annotations(record, annotator="atr")
    times, kinds = notes.sample, np.array(notes.symbol)
    kept = np.isin(kinds, [*"NLRejAaJSVEFQ"]) & (times >= BEFORE) & (times < len(signal) - AFTER)
    times, kinds = times[kept], kinds[kept]
    shapes = (
        signal[times[:, None] + np.arange(-BEFORE, AFTER)]
        .reshape(len(times), -1, PER_STEP)
        .mean(axis=2)
    )
    shapes -= np.median(shapes, axis=1, keepdims=True)
    intervals, rows = np.diff(times), []
    for at in range(1, len(times)):
        recent = slice(max(at - RECENT, 0), at)
        usual = np.median(shapes[recent], axis=0)
        shape, change = np.array([shapes[at], shapes[at] - usual]) / np.ptp(usual)
        early = np.full(len(shape), 1 - intervals[at - 1] / intervals[recent].mean())
        rows.append(np.stack([6 * shape, 12 * np.gradient(shape), 8 * change, 12 * early], axis=1))
    signed = np.rint(rows)
    counts = np.concatenate([signed, -signed], axis=2).clip(0, 15).astype(np.uint8)
    return counts, np.isin(kinds[1:], ["V", "E"]).astype(int)


def patients(folder: Path, records: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    counts, labels = zip(*(beats(folder / str(record)) for record in records), strict=True)
    return np.concatenate(counts), np.concatenate(labels)


def monitor() -> nx.DiGraph:
    graph = nx.DiGraph(dt=1000 * PER_STEP / RATE)
    graph.add_node("signal", model="input", size=8)
    graph.add_node("hidden", size=64, tau_mem=44.0, tau_syn=16.0)
    graph.add_node("ventricular", model="li", size=1, tau_mem=44.0, tau_syn=16.0)
    graph.add_edge("signal", "hidden", weight=0, delay=0)
    graph.add_edge("hidden", "hidden", weight=0, connect="all")
    graph.add_edge("hidden", "ventricular", weight=0)
    return graph


def main(
    path: str, epochs: str = "6", seed: int = 0, chips: tuple[str, ...] = ("loihi1", "xylo")
) -> dict[str, tuple[dict[str, float], nc.Result]]:
    training, validation, (spikes, labels) = (
        patients(Path(path), own) for own in (TRAINING, VALIDATION, TEST)
    )
    figures = {}
    for chip in chips:
        graph = nc.training.fit(
            monitor(),
            *training,
            chip,
            int(epochs),
            seed=seed,
            validation=validation,
            class_weight=[1, 2],
        )
        result = nc.compile(graph, chip).run(spikes)
        confusion = result.confusion(labels)
        print(f"\n{chip}, where 1 is a ventricular beat:\n{confusion}\n{result.cost}")
        print(result.cost.mcu.verdict[0])
        print(f"Wrote {result.report(f'heartbeats_{chip}.html', labels, 'Ventricular beats')}")
        figures[chip] = (
            {
                "F1": confusion.f1[1],
                "precision": confusion.precision[1],
                "recall": confusion.recall[1],
            },
            result,
        )
    watts = result.cost.mcu.devices["Cortex-M4"].realtime_power_w
    print(f"\nCortex-M4, with an ANN of the same size: {watts * 1e6:.0f} µW in real time")
    return figures


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
