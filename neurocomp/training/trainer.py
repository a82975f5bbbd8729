"""The state of one `fit`, and an epoch of it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch

from neurocomp.training.adam import Adam
from neurocomp.training.blocks import keep_freed_memory
from neurocomp.training.examples import Examples
from neurocomp.training.objective import Objective

_DEAD_ZONE = 0.5  # Of an edge's RMS weight at the start, when energy is in the loss.


class Score(NamedTuple):
    """Both are weighted by class. A user's own loss has an accuracy of NaN."""

    loss: float
    accuracy: float


def _mean(sums: list[torch.Tensor]) -> Score:
    total = torch.stack(sums).sum(dim=0)
    return Score(*(total[:2] / total[2]).tolist())


class Trainer:
    """Adam, with a rate that falls along a cosine and is relative to each parameter's size."""

    def __init__(self, objective: Objective, rate: float, prune: float, window: int | None) -> None:
        self.objective, self.rate, self.prune, self.window = objective, rate, prune, window
        self.module = module = objective.module
        self.sizes = [
            float(own.weight.detach().square().mean().sqrt().nan_to_num())
            for own in module.synapse_list
        ]
        groups = [(objective.log_gain, 0.2)]
        for own, size in zip(module.synapse_list, self.sizes, strict=True):
            groups += [(own.weight, size), (own.delay, max(own.delays, default=0) / 4)]
        for knobs in module.neuron_map.values():
            groups += [
                (knobs.bias, 0.2 * float(knobs.model.unit.mean())),
                (knobs.log_stretch, 0.2),
                (knobs.log_threshold, 0.2),
            ]
        self.optimiser = Adam(groups)
        self.epochs_done = 0
        self.best: dict[str, Any] = {}

    def learn(
        self, examples: Examples, rng: np.random.Generator, epochs: int, tick: Callable[[], None]
    ) -> Score:
        """One epoch. Its batches each round to the scales of up to `rescale_every` batches ago."""
        sums, module = [], self.module
        keep_freed_memory()
        with closing(examples.batches(rng)) as batches:
            for number, batch in enumerate(batches):
                done = (self.epochs_done + min(number / examples.count, 1)) / epochs
                ramp = min(2 * done, 1)
                if number % module.rescale_every == 0:
                    self.thin_out(ramp)
                for own in module.synapse_list:
                    own.blur = 0.7 + (1 - ramp) * len(own.delays) / 5
                sums.append(self.objective.measure(batch, self.window, ramp))
                self.optimiser.step(self.rate * (1 + math.cos(math.pi * done)) / 2)
                for own in module.synapse_list:
                    own.keep_within_limits()
                tick()
        self.epochs_done += 1
        self.thin_out(min(2 * self.epochs_done / epochs, 1))
        return _mean(sums)

    def thin_out(self, ramp: float) -> None:
        """Sets which weights count as zero, for `prune` and for energy."""
        relative = _DEAD_ZONE * ramp * bool(self.objective.energy_weight)
        for own, size in zip(self.module.synapse_list, self.sizes, strict=True):
            own.dead_zone = 0.0
            if count := int(self.prune * ramp * own.weight.numel()):
                own.dead_zone = float(own.values().abs().flatten().kthvalue(count).values)
            own.dead_zone = max(relative * size, own.dead_zone) * (
                own.projection.target not in self.module.fixed
            )
        self.module.rescale()

    @torch.no_grad()
    def validate(self, examples: Examples, may_keep: bool) -> Score:
        """As the compiled graph scores. It keeps the most accurate epoch, then the lowest loss."""
        ranges = None
        while ranges is not self.module.ranges:  # An overflow widens them, and so moves the scales.
            ranges = self.module.ranges
            with closing(examples.batches()) as batches:
                measure = self.objective.measure
                score = _mean([measure(own, self.window, held_out=True) for own in batches])
        rank = [float(np.nan_to_num(score.accuracy)), -score.loss]
        if may_keep and (not self.best or rank > self.best["rank"]):
            self.best = {"rank": rank, **self._network()}
        return score

    def _network(self) -> dict[str, Any]:
        return {
            "parameters": copy.deepcopy(self.module.state_dict()),
            "dead_zones": [own.dead_zone for own in self.module.synapse_list],
        }

    def return_to(self, network: dict[str, Any]) -> None:
        self.module.load_state_dict(network["parameters"])
        for own, dead_zone in zip(self.module.synapse_list, network["dead_zones"], strict=True):
            own.dead_zone = dead_zone

    def state(self) -> dict[str, Any]:
        """All that going on depends on, in tensors and plain values."""
        return self._network() | {
            "optimiser": self.optimiser.state(),
            "log_gain": self.objective.log_gain.detach(),
            "first_energy": self.objective.first_energy,
            "sizes": self.sizes,
            "epochs_done": self.epochs_done,
            "best": self.best,
        }

    def resume(self, state: dict[str, Any]) -> None:
        self.return_to(state)
        self.optimiser.resume(state["optimiser"])
        self.objective.log_gain.detach().copy_(state["log_gain"])
        self.objective.first_energy = state["first_energy"]
        self.sizes, self.epochs_done, self.best = (
            state["sizes"],
            state["epochs_done"],
            state["best"],
        )
