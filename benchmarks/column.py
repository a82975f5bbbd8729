"""The whole cortical column, which needs 20 GB of memory: python -m benchmarks.column"""

import resource
import time

import neurocomp as nc
from benchmarks.common import machine, publish, workloads
from neurocomp.base.units import si

SETTLING, STEPS = 2000, 10_000

if __name__ == "__main__":
    given = workloads()
    graph, start = given.microcircuit(scale=1), time.perf_counter()
    program = nc.compile(graph, "lava")
    compiling, options = (
        time.perf_counter() - start,
        {"record": dict.fromkeys(given.LAYERS, "spikes")},
    )
    program.run(steps=SETTLING + STEPS, **options)  # It is checked against float, and laid out.
    start = time.perf_counter()
    result = program.run(steps=SETTLING + STEPS, **options)
    slower = (time.perf_counter() - start) / (result.steps * result.dt / 1000)
    rows = []
    for name, wanted in zip(given.LAYERS, given.LAYER_RATES_HZ, strict=True):
        spikes = (result.spike_list(name).step >= SETTLING).sum()
        rate = spikes / graph.nodes[name]["size"] / (STEPS * result.dt / 1000)
        rows.append([name, f"{rate:.2f} Hz", f"{wanted:.2f} Hz", f"{rate / wanted - 1:+.0%}"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    note = (
        f"{program.mapping.traffic.n_synapses / 1e6:.0f} million synapses compile in "
        f"{si(compiling, 's')}. A second of the model's time takes {slower:.2f} s. The process "
        f"peaks at {peak / 1e9:.1f} GB, the graph included. Measured on {machine()}."
    )
    publish("performance.md", "column", ["Population", "Rate", "Published", "Off by"], rows, note)
