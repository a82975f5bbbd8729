"""The three always-on examples, with three seeds each: python -m benchmarks.always_on

Two run at a time, each on one core. Their reports go to a temporary folder.
"""

import contextlib
import io
import os
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import torch

from benchmarks.common import DATA, ROOT, machine, publish
from neurocomp.base.units import si

TASKS = {"wake_word": "fsdd.zip", "spoken_digits": "fsdd.zip", "heartbeats": "mit-bih"}
CHIPS, SEEDS = ("loihi1", "xylo"), range(3)


def run(task: str, chip: str, seed: int) -> tuple[dict[str, float], list[float], float]:
    """The task's figures, the watts of the chip and of a microcontroller, and the seconds."""
    torch.set_num_threads(1)
    main, start = runpy.run_path(str(ROOT / "examples" / f"{task}.py"))["main"], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as text:
        os.chdir(folder)
        figures, result = main(DATA / TASKS[task], seed=seed, chips=(chip,))[chip]
        os.chdir(ROOT)
    print(task, seed, text.getvalue(), flush=True)
    watts = [result.cost.realtime_power_w, result.cost.mcu.devices["Cortex-M4"].realtime_power_w]
    return figures, watts, time.perf_counter() - start


def shown(name: str, values: list[float]) -> str:
    form = ".3f" if name == "F1" else ".2%" if name.startswith("false") else ".1%"
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    with ProcessPoolExecutor(2) as pool:
        runs = {key: pool.submit(run, *key) for key in product(TASKS, CHIPS, SEEDS)}
    for task in TASKS:
        rows = []
        for chip in CHIPS:
            figures, watts, seconds = zip(
                *(runs[task, chip, seed].result() for seed in SEEDS), strict=True
            )
            scores = [shown(name, [own[name] for own in figures]) for name in figures[0]]
            rows.append(
                [
                    f"`{chip}`",
                    *scores,
                    *(si(own, "W") for own in np.mean(watts, axis=0)),
                    f"{max(seconds):.0f} s",
                ]
            )
        header = [
            "Chip",
            *(name[0].upper() + name[1:] for name in figures[0]),
            "Estimated power",
            "On a Cortex-M4",
            "The whole script",
        ]
        note = f"The mean of three seeds, and their range. Measured on one of {machine()}."
        publish(
            "heartbeats.md" if task == "heartbeats" else "wake-word.md", task, header, rows, note
        )


if __name__ == "__main__":
    main()
