"""Two runs side by side, each with a thread for every core: python -m benchmarks.sharing"""

import multiprocessing
import time
from typing import Any

import neurocomp as nc
from benchmarks.common import machine, publish, workloads
from neurocomp.base.units import si

STEPS = {"ring_4k": 200_000, "microcircuit": 100_000, "ring_131k": 5000}
ROUNDS = 5


def runner(name: str, barrier: Any, times: Any) -> None:
    program = nc.compile(getattr(workloads(), name)())
    program.run(steps=STEPS[name], record={})
    for _ in range(ROUNDS):
        barrier.wait()
        start = time.perf_counter()
        program.run(steps=STEPS[name], record={})
        times.put(time.perf_counter() - start)


def seconds(name: str, copies: int) -> list[float]:
    context = multiprocessing.get_context("spawn")
    times = context.Queue()
    shared = name, context.Barrier(copies), times
    children = [context.Process(target=runner, args=shared) for _ in range(copies)]
    for child in children:
        child.start()
    found = sorted(times.get(timeout=600) for _ in range(copies * ROUNDS))
    for child in children:
        child.join()
    return found


if __name__ == "__main__":
    rows = []
    for name in STEPS:
        alone, together = seconds(name, 1)[ROUNDS // 2], seconds(name, 2)
        ratios = (f"{own / alone:.1f}×" for own in (together[ROUNDS], together[-1]))
        rows.append([f"`{name}`", si(alone, "s"), *ratios])
    header = ["Workload", "Alone, median", "Beside another, median", "Slowest of ten"]
    publish("performance.md", "sharing", header, rows, f"Measured on {machine()}.")
