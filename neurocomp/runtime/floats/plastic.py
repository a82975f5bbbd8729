"""The edges of a float run that learn: by `STDP` in the engine, by a `Rule` between its calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address
from neurocomp.ir.network import Network
from neurocomp.ir.stdp import REWARD_PORT
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.floats.cells import Cells
from neurocomp.runtime.floats.stdp_edge import StdpEdge
from neurocomp.runtime.learning import Learnt, Memory, Plastic
from neurocomp.runtime.recording import Recording
from neurocomp.runtime.stdp_learner import learn


class PlasticEdges:
    """The engine leaves in `copies` what the populations at their ends have just sent."""

    def __init__(self, network: Network, cells: Mapping[int, Cells], samples: int) -> None:
        self._network, self._cells = network, cells
        self.copies = {
            at: np.zeros((samples, network.populations[at].size))
            for p in network.plastic
            for at in (p.source, p.target)
        }
        self.in_engine = [
            StdpEdge(p, number, network.dt, cells[p.target], self.copies)
            for number, p in enumerate(network.plastic)
            if not p.format
        ]
        self._rewarded, self._lists = defaultdict[int, list[StdpEdge]](list), list[Array]()
        for edge in (own for own in self.in_engine if own.projection.learning.third_factors):
            self._rewarded[edge.projection.target].append(edge)

    def describe(self, run: Any, groups: Mapping[int, Any]) -> None:
        run["learn"], run["plastic"] = learn() if self.in_engine else 0, self._list(self.in_engine)
        for at, edges in self._rewarded.items():
            groups[at]["rewarded"], groups[at]["rewarded_count"] = self._list(edges), len(edges)

    def _list(self, edges: Sequence[StdpEdge]) -> int:
        self._lists.append(np.array([address(own.record) for own in edges], np.int64))
        return address(self._lists[-1])

    def begin(self, lengths: Array, recording: Recording, first: int) -> None:
        """For the samples of the recording from `first` on. `lengths` may change in place."""
        self._samples = slice(first, first + len(lengths))
        self._rules = [
            Plastic(p, number, lengths, recording, first)
            for number, p in enumerate(self._network.plastic)
            if p.format
        ]
        edges: list[StdpEdge | Plastic] = [*self.in_engine, *self._rules]
        self._by_number = {own.number: own for own in edges}
        self._factors: dict[int, dict[str, Array]] = {}
        for edge in self.in_engine:
            edge.begin(recording)

    def clear(self) -> None:
        for edge in self._by_number.values():
            edge.clear()

    def set(self, change: SetWeights) -> None:
        self._by_number[change.number].set(change)

    def feed(self, target: int, port: str, window: Array, start: int) -> None:
        for edge in self._rewarded.get(target, ()) if port == REWARD_PORT else ():
            edge.feed_reward(window, start)

    @property
    def changing_arrays(self) -> list[Array]:
        return [array for edge in self.in_engine for array in edge.changing_arrays]

    def memories(self) -> list[Memory]:
        return [rule.memory() for rule in self._rules]

    def take_on(self, memories: Sequence[Memory]) -> None:
        for rule, memory in zip(self._rules, memories, strict=True):
            rule.take_on(memory)

    def add_to(self, learnt: Learnt) -> None:
        """Their samples have run to their end."""
        for edge in self.in_engine:
            edge.add_to(learnt, self._samples)
        for rule in self._rules:
            rule.add_to(learnt)

    def stages_before(self, target: int) -> list[Callable[[int], None]]:
        return [partial(self._hand_over, x) for x in self._rules if x.projection.target == target]

    def last_stages(self) -> list[Callable[[int], None]]:
        return [partial(self._learn, rule) for rule in self._rules]

    def _hand_over(self, rule: Plastic, step: int) -> None:
        """Gives the target what the edge sent, and takes its third factors before they are used."""
        p, samples = rule.projection, len(rule.lengths)
        cells, factors = self._cells[p.target], {}
        cells.arriving(p.port, step)[:samples] += rule.arriving
        for port in p.learning.third_factors:
            factors[port] = np.zeros((samples, cells.size))
            factors[port] += cells.arriving(port, step)[:samples] if port in cells.rings else 0
            factors[port] += cells.current(port, step) if port in cells.currents else 0
        self._factors[rule.number] = factors

    def _learn(self, rule: Plastic, step: int) -> None:
        ends = rule.projection.source, rule.projection.target
        sent, fired = (self.copies[at][: len(rule.lengths)].copy() for at in ends)
        rule.advance(step, sent, fired, self._factors[rule.number])
