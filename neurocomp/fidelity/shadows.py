"""Runs a session again, some way behind it, for the errors that add up from page to page.

An interrupt can leave a shadow halfway, so `up_to` goes on with a copy.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity import learning
from neurocomp.fidelity.behaviour import Behaviour, Deviation, behaviour_in, count_deviations
from neurocomp.fidelity.learning import FloatEdge, Learning
from neurocomp.fidelity.pages import Page
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.backend import Setup, find_backend
from neurocomp.runtime.changes import Change, SetWeights, windows_between
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING, Recording, RecordPlan
from neurocomp.runtime.tally import Tally

Own = TypeVar("Own", bound="Shadow")


class Shadow:
    def __init__(self, mapping: Mapping, seed: int, plan: RecordPlan = NOTHING) -> None:
        self.mapping, self._plan = mapping, plan
        self._chip = find_backend("emulator").start(Setup(mapping, plan, seed, False, {}))

    @property
    def steps(self) -> int:
        return self._chip.steps

    def up_to(self: Own, stop: int, page: Page) -> Own:
        """One that has gone on through the page, until it has taken so many steps."""
        later = self.copy()
        later._go_on(stop, page)
        return later

    def _go_on(self, stop: int, page: Page) -> None:
        batch = page.batch(self.steps, stop)
        inputs = replace(batch, changes=())
        for changes, steps in windows_between(batch.changes, batch.steps, self._width(batch)):
            for change in changes:
                self._change(change._replace(step=self.steps))
            self._advance(inputs.during(steps))

    def count_deviations(self, tally: Tally) -> list[Deviation]:
        """How far a session that has taken as many steps is from it."""
        return count_deviations(self.mapping.circuit, self.tally(), tally)

    def tally(self) -> Tally:
        return self._chip.tally()

    def copy(self: Own) -> Own:
        twin = copy.copy(self)
        twin._chip = copy.copy(self._chip)
        return twin

    def _width(self, batch: Batch) -> int:
        return batch.steps or 1

    def _change(self, change: Change) -> None:
        self._chip.change(change)

    def _advance(self, piece: Batch) -> Recording:
        return self._chip.advance(piece)[0]


class WatchedShadow(Shadow):
    """It tells how the chip behaved in each stretch. `watched` is its tally after the last."""

    def __init__(self, mapping: Mapping, seed: int, plan: RecordPlan) -> None:
        super().__init__(mapping, seed, plan)
        self.watched, self._pieces = self.tally(), list[Behaviour]()

    def watch_up_to(self, stop: int, page: Page) -> Behaviour:
        """It goes on itself, as a copy of a wide chip takes longer than many steps."""
        earlier, measures = self.watched, {}
        self._go_on(stop, page)
        pieces, self._pieces = self._pieces, []
        for at in pieces[0].measures:
            parts = [piece.measures[at] for piece in pieces]
            measures[at] = np.concatenate(parts) if parts[0].ndim == 2 else np.sum(parts, axis=0)
        tally = self.watched.since(earlier)
        return Behaviour(measures, tally, tally.lengths)

    def _advance(self, piece: Batch) -> Recording:
        recording, tally = self._chip.advance(piece)
        recent, self.watched = tally.since(self.watched), tally
        found = behaviour_in(self.mapping.circuit, piece, self._plan, recording, recent)
        self._pieces = [*self._pieces, found]
        return recording


class LearningShadow(Shadow):
    """It feeds its spikes to the float rules."""

    def __init__(self, network: Network, mapping: Mapping, seed: int) -> None:
        self._network, self._edges = network, learning.float_edges(network)
        super().__init__(mapping, seed, learning.spikes_to_follow(network, self._edges))
        # By edge, the sums of what was learnt and of the errors, up to when weights were last set.
        self._earlier = {own.number: np.zeros((2, len(own.start))) for own in self._edges}

    def findings(self, tally: Tally) -> Iterator[Learning]:
        for edge in self._edges:
            latest, (learnt, errors) = edge.lesson(self._on_chip(edge)), self._earlier[edge.number]
            whole = latest._replace(learnt=latest.learnt + learnt, errors=latest.errors + errors)
            about = self._network, self.mapping, edge.number
            yield from learning.sunken(*about, [latest, whole])
            yield learning.scattered(*about, [whole._replace(errors=latest.errors)], tally)

    def copy(self) -> LearningShadow:
        twin = super().copy()
        twin._edges, twin._earlier = copy.deepcopy((self._edges, self._earlier))
        return twin

    def _width(self, batch: Batch) -> int:
        return learning.steps_at_once(self._network)

    def _change(self, change: Change) -> None:
        if isinstance(change, SetWeights):
            self._set_weights(change)
            return
        super()._change(change)
        for edge in self._edges:
            edge.change(change)

    def _set_weights(self, change: SetWeights) -> None:
        """They may well be made from the old ones, so what those lost still counts."""
        ended = [(x, x.lesson(self._on_chip(x))) for x in self._edges if x.number == change.number]
        super()._change(change)
        for edge, lesson in ended:
            own = change.synapses
            self._earlier[edge.number][:, own] += lesson.learnt[own], lesson.errors[own]
            edge.start[own] = edge.weights[own] = self._on_chip(edge)[own]

    def _advance(self, piece: Batch) -> Recording:
        recording = super()._advance(piece)
        sent = learning.Sent(self._network, self.mapping, piece, recording)
        window = sent.window(0, range(piece.steps))
        for edge in self._edges:
            edge.follow(window)
        return recording

    def _on_chip(self, edge: FloatEdge) -> Array:
        unit = learning.unit_of(self.mapping, edge.number)
        return np.asarray(self._chip.learnt(edge.number, "weights") * unit)
