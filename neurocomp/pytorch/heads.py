"""Finds the network's output among what a module returns, and gives it a node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import FIRST_STEP, Affine
from neurocomp.ir.nodes import AnswerBy
from neurocomp.pytorch.layers import VOLTAGE, InnerState
from neurocomp.pytorch.responses import alike, responses
from neurocomp.pytorch.sums import as_sum, as_total_of_sum
from neurocomp.pytorch.tracing.results import Table, tabulated
from neurocomp.pytorch.tracing.signals import Folder, MixesSamples
from neurocomp.pytorch.trial import Trial

TIED_TO_LENGTH = (
    "depends on the number of steps in a way that no network follows, as when it leaves some steps "
    "out or passes their mean through a ReLU; return each step's values, and do the rest outside"
)


@dataclass(frozen=True, eq=False)
class Head:
    """The module's result number `index` is `level`, or with `kept` the voltage of a leaky
    integrator that `level` drives; and then the `total` of that over the steps, if any.
    """

    index: int
    table: Table
    level: Affine
    endings: tuple[str, ...]
    total: Literal["sum", "mean"] | None = None
    kept: Array | None = None

    @property
    def bare(self) -> str | None:
        """The source that it is, as it is."""
        if len(self.level.paths) != 1 or self.level.bias.any() or self.kept is not None:
            return None
        source, weights, delay, gain, _ = self.level.paths[0]
        return None if weights or delay or not np.allclose(gain, 1) else source

    @property
    def answer_by(self) -> AnswerBy:
        if {"max", "amax"} & set(self.endings):
            return "max"
        if self.total:
            return "total"
        return "sum" if len(self.table.steps) > 1 else "last"

    @property
    def layers(self) -> set[str]:
        return {source.removesuffix(VOLTAGE) for source in self.level.sources - {FIRST_STEP}}


def heads_of(trial: Trial, folder: Folder) -> list[Head]:
    """One for each returned tensor that the neurons have a part in."""
    heads = []
    for index, (traced, endings) in enumerate(trial.returned):
        if obstacle := trial.tracer.obstacle_in(traced.labels):
            # A state, or a figure for the whole batch, may be returned beside the output.
            if isinstance(obstacle.cause, InnerState | MixesSamples) and len(trial.returned) > 1:
                continue
            raise GraphError(f"{obstacle}; return what comes before it")
        if (table := tabulated(traced)).steps[-1] == 0:
            continue
        if table.steps[-1] < trial.steps:
            raise GraphError(f"the module returns step {table.steps[-1]} of {trial.steps}")
        head = Head(index, table, folder.affine(table.operands[-1]), endings)
        heads.append(_over_time(head, trial.steps))
    return heads


def _over_time(head: Head, steps: int) -> Head:
    each_step = len(head.table.steps) > 1
    if each_step and head.table.operands[0].equals(head.table.operands[1]):
        return head
    if summed := as_sum(head.level, steps):
        if each_step or not np.allclose(summed.kept, 1):
            return replace(head, level=summed.term, kept=summed.kept)
        return replace(head, level=summed.term, total="sum")
    if each_step:
        raise GraphError("the module works out its result in another way in each step")
    if summed := as_total_of_sum(head.level, steps):
        return replace(head, level=summed.term, kept=summed.kept, total="sum")
    return head


def settled(head: Head, steps: int, longer: Head | None, longer_steps: int) -> Head:
    """One length cannot tell a sum from a mean, or a bias in each step from one after the sum."""
    if head.total is None:
        return head
    mean = replace(head, level=head.level.times(steps), total="mean")
    if longer is None:
        return mean if all(np.allclose(path.gain, 1) for path in mean.level.paths) else head
    if alike(responses(mean.level), responses(longer.level.times(longer_steps))):
        return mean
    if head.kept is not None or np.allclose(head.level.bias, longer.level.bias, 1e-5, 1e-7):
        return head
    once = (head.level.bias - longer.level.bias) / (1 / steps - 1 / longer_steps)
    return replace(head, level=head.level.plus(-once / steps).plus_once(once, step=0))


def outputs_among(
    heads: list[Head], graph: nx.MultiDiGraph[str], never_resets: Mapping[str, bool]
) -> list[Head]:
    """Modules also return their hidden layers and voltages; those are no outputs."""
    order = {name: at for at, name in enumerate(never_resets)}

    def latest(head: Head) -> int:
        return max((order.get(name, -1) for name in _behind(head, graph)), default=-1)

    def voltages(head: Head) -> list[str]:
        return [s.removesuffix(VOLTAGE) for s in sorted(head.level.sources) if s.endswith(VOLTAGE)]

    def rank(head: Head) -> tuple[int, ...]:
        usable = all(never_resets[name] for name in voltages(head))
        told = bool(head.total or head.endings)
        return (
            latest(head),
            usable,
            not head.bare,
            bool(voltages(head)),
            told,
            len(head.table.steps),
        )

    def covers(better: Head, worse: Head) -> bool:
        if not _behind(worse, graph) <= _behind(better, graph):
            return False
        same = worse.level.size == better.level.size and alike(
            responses(worse.level), responses(better.level)
        )
        return bool(same or worse.bare or rank(worse)[:2] < rank(better)[:2])

    kept: list[Head] = []
    for head in sorted(heads, key=rank, reverse=True):
        if latest(head) >= 0 and not any(covers(better, head) for better in kept):
            kept.append(head)
    if not kept:
        raise GraphError("the module returns nothing that its neurons have a part in")
    for name in (name for head in kept for name in voltages(head) if not never_resets[name]):
        raise GraphError(
            f"the module's result is the voltage of {name!r}, which fires and resets, but a chip "
            "reports only such a layer's spikes; return those too, or make it a read-out"
        )
    return sorted(kept, key=lambda head: head.index)


def _behind(head: Head, graph: nx.MultiDiGraph[str]) -> set[str]:
    return head.layers.union(*(nx.ancestors(graph, name) for name in head.layers))
