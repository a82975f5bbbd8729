"""Builds the Lava Processes that network.json and arrays.npz describe, and runs samples on them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import lava_compat  # noqa: F401

# isort: split
import networkx as nx
import numpy as np
from lava.magma.core.learning.constants import GradedSpikeCfg
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule, Loihi3FLearningRule
from lava.magma.core.run_conditions import RunSteps
from lava.proc.conv.process import Conv
from lava.proc.dense.process import DelayDense, Dense, LearningDense
from lava.proc.io.source import RingBuffer
from lava.proc.lif.process import LIF, LIFReset
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode
from processes.derived import Derived, Scatter
from processes.plastic import Plastic
from scipy.sparse import csr_matrix

_CLASSES = (LIF, LIFReset, Derived, Dense, DelayDense, Sparse, DelaySparse, Conv, Scatter)
PROCESSES = {process.__name__: process for process in (*_CLASSES, LearningDense, Plastic)}


def read_description(folder: Path) -> Any:
    """network.json, with {"array": name} and {"csr": ...} replaced by what they stand for."""
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:

        def resolve(entry: dict[str, Any]) -> Any:
            if "csr" in entry:
                return csr_matrix(tuple(entry["csr"]), entry["shape"])
            return arrays[entry["array"]] if "array" in entry else entry

        return json.loads((folder / "network.json").read_text("utf-8"), object_hook=resolve)


def networks(
    description: Any, feeds: Mapping[str, Any], samples: int, steps: int
) -> Iterator[Network]:
    """One for all samples; or one for each if it learns, as Lava cannot rewind its draws."""
    at_once = 1 if description["learners"] else samples
    for first in range(0, samples, at_once):
        own = {number: feed[first : first + at_once] for number, feed in feeds.items()}
        yield Network(description, own, range(first, first + at_once), steps)


class Network:
    """`feeds` holds (samples, steps, elements) for each source, by its number as text.

    A population with a `lag` starts that many steps late, which gives same-step edges the step
    that Lava needs. Each sample takes `period` steps, so that LIFReset's schedule repeats.
    """

    def __init__(
        self, description: Any, feeds: Mapping[str, Any], samples: range, steps: int
    ) -> None:
        self.parts, self.wires = description["processes"], description["wires"]
        self.first, self.samples, self.steps = samples.start, len(samples), steps
        self.noise = {
            "seed": description["seed"],
            "first_sample": description["first_sample"] + self.first,
        }
        cycle = description["cycle"] if self.samples > 1 else 1
        self.period = -(-(steps + description["lag"]) // cycle) * cycle
        self.processes = [self._make(part, feeds.get(str(n))) for n, part in enumerate(self.parts)]
        for source, target, port in self.wires:
            self._connect(self.processes[source], self.processes[target], port)

    def _make(self, part: Any, feed: Any) -> Any:
        if part["class"] == "RingBuffer":
            data = np.zeros((self.samples, self.period, part["size"]), np.int32)
            data[:, part["lag"] : part["lag"] + feed.shape[1]] = feed
            return RingBuffer(data=data.reshape(-1, part["size"]).T)
        arguments = dict(part["arguments"])
        if "sign_mode" in arguments:
            arguments["sign_mode"] = SignMode[arguments["sign_mode"]]
        if rule := arguments.get("learning_rule"):
            kind = Loihi3FLearningRule if rule["three_factor"] else Loihi2FLearningRule
            arguments["learning_rule"] = kind(**rule["arguments"])
            arguments["graded_spike_cfg"] = GradedSpikeCfg(arguments["graded_spike_cfg"])
        if "population" in arguments:
            arguments |= self.noise
        for name in arguments.keys() & {"shape", "input_shape", "stride", "padding", "dilation"}:
            arguments[name] = tuple(arguments[name])
        if "start" in part:
            arguments |= part["wait" if part["lag"] else "start"]
        return PROCESSES[part["class"]](**arguments)

    @staticmethod
    def _connect(source: Any, target: Any, port: str) -> None:
        out = source.s_out if hasattr(source, "s_out") else source.a_out
        into = getattr(target, port)
        (out if out.shape == into.shape else out.reshape(into.shape)).connect(into)

    def run(
        self, config: Any, at_end: Callable[[int, int], None], before_stop: Callable[[int], None]
    ) -> None:
        """Calls `at_end(process number, sample)` as each Process with a state ends a sample."""
        graph = nx.Graph((source, target) for source, target, _ in self.wires)
        graph.add_nodes_from(range(len(self.parts)))
        # Lava runs only what is connected to the Process that it is asked to run.
        for numbers in nx.connected_components(graph):
            root = self.processes[min(numbers)]
            for sample in range(self.samples):
                self._run_sample(root, sorted(numbers), sample, config, at_end)
            for number in numbers:
                before_stop(number)
            root.stop()

    def _run_sample(
        self,
        root: Any,
        numbers: list[int],
        sample: int,
        config: Any,
        at_end: Callable[[int, int], None],
    ) -> None:
        lags = {n: self.parts[n]["lag"] for n in numbers if "start" in self.parts[n]}
        learners = {
            n: self.parts[n]["lag"] for n in numbers if hasattr(self.processes[n], "s_in_bap")
        }
        for number in numbers if sample else ():
            process = self.processes[number]
            for name in ("a_buff", "a_buf"):  # Spikes in flight.
                if hasattr(process, name):
                    self._set(process, {name: 0})
            if number in lags:
                self._set(process, self.parts[number]["wait" if lags[number] else "start"])
        now = 0
        for moment in sorted(
            {*lags.values(), *(lag + self.steps for lag in lags.values()), self.period} - {0}
        ):
            root.run(RunSteps(moment - now), config)
            now = moment
            for number, lag in lags.items():
                if lag == now:
                    self._set(self.processes[number], self.parts[number]["start"])
            for number, lag in (lags | learners).items():
                if lag + self.steps == now:
                    at_end(number, self.first + sample)

    @staticmethod
    def _set(process: Any, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            variable = getattr(process, name)
            variable.set(np.broadcast_to(value, variable.shape))
