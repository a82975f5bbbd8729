"""What `fit` minimises: cross-entropy of the outputs' scores or the user's own loss, and energy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import InputError, choices
from neurocomp.ir.nodes import SUMMED
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.scoring import NO_LABEL, are_per_step
from neurocomp.training.cross_entropy import Reading, cross_entropy
from neurocomp.training.examples import Examples, Labelled
from neurocomp.training.module import SpikingModule

Loss: TypeAlias = Literal["count", "voltage"] | Callable[[Tensor, Tensor], Tensor]
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[int, float] | ArrayLike


def _class_weights(given: ClassWeight, counts: Array) -> Array:
    if isinstance(given, str):
        if given != "balanced":
            raise InputError(
                f"class_weight is {given!r}; give 'balanced', or a number for each class"
            )
        given = 1 / counts.clip(1)
    elif isinstance(given, Mapping):
        given = list((dict.fromkeys(range(len(counts)), 1.0) | dict(given)).values())
    weights = numbers(given, "class_weight").astype(float)
    if weights.shape != counts.shape or weights.min() < 0:
        raise InputError(
            f"class_weight needs a number of at least 0 for each of {len(counts)} classes"
        )
    return weights


class Objective:
    """A batch is measured by three sums: of its loss, of what it got right, and of its weight."""

    def __init__(self, module: SpikingModule, loss: Loss | None, energy_weight: float) -> None:
        self.module, self.energy_weight, network = module, energy_weight, module.network
        self.own_loss = loss if callable(loss) else None
        outputs = [network.nodes[name] for name in network.nodes.outputs]
        firing = {"spikes" in network.populations[node.population].variables for node in outputs}
        self.fires, self.outputs = any(firing), sum(node.size for node in outputs)
        if not (loss is None or callable(loss)):
            if loss not in ("count", "voltage"):
                raise InputError(f"loss is {loss!r}; {choices(loss, ('count', 'voltage'))}")
            if firing != {loss == "count"}:
                raise InputError(
                    f"loss is {loss!r}; 'count' needs an output that fires, 'voltage' an li"
                )
        self.log_gain = next(module.parameters()).new_zeros(()).requires_grad_(not self.own_loss)
        self.class_weight = self.held_out_weight = self.log_gain.new_ones(max(self.outputs, 2))
        self.first_energy, self.per_step = 1.0, False

    def _classes(self, batch: Batch, labels: Array) -> Array:
        """One for each sample, or for each step with none in the padding."""
        last = len(self.class_weight) - 1
        per_step = are_per_step(labels, batch, self.outputs)
        if not per_step and labels.size != batch.samples:
            raise InputError(
                f"labels have shape {labels.shape}; give a class as one number, not one-hot, for "
                f"each of {batch.samples:,} samples or for each of their {batch.steps:,} steps"
            )
        wanted = (
            np.where(batch.running, labels.astype(float), NO_LABEL) if per_step else labels.ravel()
        )
        if not ((wanted >= NO_LABEL * per_step) & (wanted <= last) & (wanted % 1 == 0)).all():
            meaning = "one for each output neuron" if self.outputs > 1 else "as there is one output"
            raise InputError(f"labels must be whole numbers from 0 to {last}, {meaning}")
        return wanted.astype(np.int64)

    def count_classes(self, examples: Examples) -> Array:
        """It refuses labels that name no class."""
        counts = np.zeros(len(self.class_weight))
        for own in () if self.own_loss else examples.all_labels():
            wanted = self._classes(*own)
            counts += np.bincount(wanted[wanted >= 0], minlength=len(counts))
            self.per_step |= wanted.ndim == 2
        if not (self.own_loss or counts.any()):
            raise InputError("no step has a label: all are -1, or past their sample's length")
        return counts

    def require_two_classes(self, counts: Array) -> None:
        if self.per_step and np.count_nonzero(counts) == 1:
            raise InputError(
                f"every labelled step is of class {counts.argmax()}; -1 means no label"
            )

    def best_guess(self, counts: Array) -> float:
        """The accuracy of always giving one answer."""
        weighted = self.class_weight.cpu().numpy() * counts
        return float(weighted.max() / weighted.sum()) if weighted.any() else math.nan

    def weigh_classes(self, given: ClassWeight, counts: Array, held_out: Array | None) -> None:
        """The validation data is balanced by its own counts, and so scored by its mean recall."""
        if self.own_loss:
            raise InputError("class_weight is for fit's own loss; weigh the classes in yours")
        weights = _class_weights(given, counts)
        if not weights @ counts:
            raise InputError("class_weight needs a number above 0 for a class that occurs")
        self.class_weight = self.log_gain.new_tensor(weights * counts.sum() / (weights @ counts))
        if held_out is not None:
            weights = _class_weights(given, held_out)
            if not weights @ held_out:
                raise InputError("the validation data holds only classes whose class_weight is 0")
            self.held_out_weight = self.log_gain.new_tensor(weights)

    @torch.no_grad()
    def start_from(self, probe: Batch) -> None:
        """Sets the temperature, which is then learnt, and the energy that counts as 1."""
        output = next(self.module.windows(probe, probe.steps)).flatten(2)
        scores = output if self.per_step else self._scores(output, None, probe, 0)
        self.log_gain.fill_(-math.log(max(float(scores.std(correction=0)), 1.0)))
        self.first_energy = float(self.module.energy()) if self.energy_weight else 1.0

    def measure(
        self, given: Labelled, window: int | None = None, ramp: float = 1, held_out: bool = False
    ) -> Tensor:
        """Where gradients are on, it takes them, window by window."""
        (batch, labels), start, earlier = given, 0, None
        wanted = labels if self.own_loss else self._classes(*given)
        by_step, sums = wanted.shape[1:2] == (batch.steps,), self.log_gain.new_zeros(3)
        weights = self.held_out_weight if held_out else self.class_weight
        for output in self.module.windows(batch, window or batch.steps):
            steps = output.shape[1]
            own = wanted[:, start : start + steps] if by_step else wanted
            if self.own_loss:
                loss = self._own_loss(output, torch.tensor(own, device=output.device))
                share = batch.samples * steps / batch.steps
                sums = sums + torch.stack(
                    [loss.detach() * share, sums[0] * math.nan, sums.new_tensor(share)]
                )
            elif by_step:
                loss, found = self._cross_entropy(
                    output.flatten(2).flatten(0, 1), own.flatten(), weights, True
                )
                sums = sums + found
            else:
                scores = self._scores(output.flatten(2), earlier, batch, start)
                (loss, sums), earlier = (
                    self._cross_entropy(scores, own, weights, False),
                    scores.detach(),
                )
            if torch.is_grad_enabled():
                if self.energy_weight:
                    loss = loss + self.energy_weight * ramp * self.module.energy() / (
                        self.first_energy or 1
                    )
                torch.autograd.backward(loss)
            start += steps
        return sums

    def _own_loss(self, output: Tensor, labels: Tensor) -> Tensor:
        assert self.own_loss
        loss = self.own_loss(
            output, labels.double() if labels.is_floating_point() else labels.long()
        )
        if not (
            isinstance(loss, Tensor)
            and loss.numel() == 1
            and loss.requires_grad == output.requires_grad
        ):
            raise InputError(
                "loss(output, labels) must give one number, as a tensor with a gradient"
            )
        if loss.is_cpu and not loss.isfinite():
            raise InputError("loss(output, labels) gave NaN or infinity")
        return loss.reshape(()).double()

    def _scores(self, output: Tensor, earlier: Tensor | None, batch: Batch, start: int) -> Tensor:
        """As `Result.answers` takes them, from a window of steps and the scores before it."""
        answer_by, steps = self.module.network.nodes.answer_by, output.shape[1]
        if answer_by in SUMMED:
            return output.sum(dim=1) if earlier is None else earlier + output.sum(dim=1)
        left = torch.tensor(batch.lengths - start, device=output.device)[:, None]
        if answer_by == "last":
            scores = output.take_along_dim(left.clamp(1, steps)[:, None] - 1, dim=1)[:, 0]
            return scores if earlier is None else torch.where(left > 0, scores, earlier)
        past_the_end = torch.arange(steps, device=output.device) >= left.clamp(
            min=int(earlier is None)
        )
        scores = output.masked_fill(past_the_end[..., None], -math.inf).amax(dim=1)
        return scores if earlier is None else torch.maximum(scores, earlier)

    def _cross_entropy(
        self, scores: Tensor, wanted: Array, weights: Tensor, per_step: bool
    ) -> tuple[Tensor, Tensor]:
        summed = self.fires and (per_step or self.module.network.nodes.answer_by in SUMMED)
        reading = Reading(self.fires, summed, revives=self.fires and not per_step)
        return cross_entropy(scores, self.log_gain, wanted, weights, reading)
