"""Runs this network in Lava, and prints one line of JSON for each output node and sample.
Each edge that learns gets a line too, with its synapses' final weights.

    python run.py                   the inputs that were exported with it
    python run.py --steps 500       the same, cut short or followed by silence
    python run.py --input x.npy     spike counts, (steps, inputs) or (samples, steps, inputs)

It needs lava-nc 0.10.0 and nothing else. cores.csv has the mapping, for reference: public Lava
takes no physical placement.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from network import Network, networks, read_description

# isort: split
import numpy as np
from lava.magma.core import run_configs
from lava.proc.io.sink import RingBuffer

# With a chip, this is the line to change: run_configs.Loihi2HwCfg().
RUN_CONFIG = run_configs.Loihi2SimCfg(select_tag="fixed_pt")

FOLDER = Path(__file__).parent


def read_feeds(description: Any) -> tuple[dict[str, Any], int, int]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--input", type=Path)
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    feeds = dict(np.load(FOLDER / "feeds.npz", allow_pickle=False))
    samples, steps = description["samples"], description["steps"]
    if given.input:
        if not description["input"]:
            parser.error("--input suits a network with one input of spikes; export this one again")
        spikes, shape = np.load(given.input, allow_pickle=False), description["input"]["shape"]
        if list(spikes.shape[-len(shape) :]) != shape or spikes.ndim - len(shape) not in (1, 2):
            parser.error(f"the input has shape {spikes.shape}; each step must have shape {shape}")
        spikes = spikes.reshape(-1, spikes.shape[-len(shape) - 1], np.prod(shape))
        feeds = {str(description["input"]["process"]): spikes[..., description["input"]["order"]]}
        samples, steps = spikes.shape[:2]
    if given.steps and given.steps > steps and description["poisson"]:
        parser.error(f"Poisson trains were drawn for {steps} steps; export again for more")
    steps = given.steps or steps
    return {number: feed[:, :steps] for number, feed in feeds.items()}, samples, steps


def run(description: Any, network: Network) -> None:
    sinks, spikes, voltages, weights = {}, {}, {}, {}
    for number, part in enumerate(network.parts):
        if part.get("output") == "spikes":
            sinks[number] = RingBuffer(
                shape=(part["size"],), buffer=network.samples * network.period
            )
            network.processes[number].s_out.connect(sinks[number].a_in)

    def read_state(number: int, sample: int) -> None:
        part, process = network.parts[number], network.processes[number]
        if part.get("output") == "v":
            voltages[number, sample] = (
                process.state.get()[part["state"]] if "state" in part else process.v.get()
            )
        if hasattr(process, "s_in_bap"):
            weights[number] = process.weights.get().T.ravel()

    def read_spikes(number: int) -> None:
        if number in sinks:
            sent = sinks[number].data.get().T.reshape(network.samples, network.period, -1)
            spikes[number] = sent[:, network.parts[number]["lag"] :][:, : network.steps]

    network.run(RUN_CONFIG, read_state, read_spikes)
    for output in description["outputs"]:
        for sample in range(network.first, network.first + network.samples):
            line = {"node": output["node"], "sample": sample}
            if "unit" in output:
                stored = np.concatenate([voltages[n, sample] for n in output["processes"]])
                line["final_v"] = (
                    stored[output["order"]] * output["unit"] + output["origin"]
                ).tolist()
            else:
                raster = np.hstack(
                    [spikes[n][sample - network.first] for n in output["processes"]]
                )[:, output["order"]]
                line |= {
                    "counts": raster.sum(axis=0).astype(np.int64).tolist(),
                    "spikes": np.argwhere(raster).tolist(),
                }
            print(json.dumps(line))
    for edge in description["learners"]:
        line = {"edge": edge["name"], "sample": network.first}
        line |= {end: edge[end].tolist() for end in ("sources", "targets")}
        print(json.dumps(line | {"weights": (weights[edge["process"]] * edge["unit"]).tolist()}))


def main() -> None:
    description = read_description(FOLDER)
    for network in networks(description, *read_feeds(description)):
        run(description, network)


if __name__ == "__main__":
    main()
