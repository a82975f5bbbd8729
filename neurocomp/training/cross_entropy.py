"""`fit`'s own loss. Its gradient is in closed form, as autograd's took longer than the synapses."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from neurocomp.base.arrays import Array
from neurocomp.training.devices import in_quickest

SMOOTHING, REVIVAL = 0.02, 4


class Reading(NamedTuple):
    """How scores give an answer: whether the outputs fire, and whether their spikes are summed.

    `revives` keeps outputs from falling silent for good. A silent one that is wrong is pushed no
    further. One that is right is pulled harder, as the surrogate's slope is slight down there.
    """

    fires: bool
    summed: bool
    revives: bool


def _measure(
    xp: Any, scores: Any, log_gain: Any, wanted: Any, class_weight: Any, reading: Reading
) -> tuple[Any, ...]:
    """The loss, the three sums, and the gradients of the scores and of the gain's logarithm."""
    outputs, labelled, gain = scores.shape[1], wanted >= 0, xp.exp(log_gain)
    is_wanted = (xp.ones_like(class_weight).cumsum(0) - 1 == wanted[:, None]) * xp.ones_like(gain)
    if outputs == 1:  # Yes from the first spike on, or above 0.
        logits = xp.hstack([xp.zeros_like(scores), scores - 0.5 * reading.fires])
        right = (scores[:, 0] > 0) == (wanted == 1)
    else:  # As in `Result.answers`, silence is no answer, and nor is a read-out's level row.
        answered = (scores != (0 if reading.summed else scores[:, :1])).any(1)
        logits, right = scores, (scores.argmax(1) == wanted) & answered
    logits = (logits - xp.amax(logits, 1)[:, None]) * gain
    chances = xp.exp(logits)
    total = chances.sum(1)
    aimed = is_wanted * (1 - SMOOTHING) + SMOOTHING / len(class_weight)
    weights, count = is_wanted @ class_weight, labelled.sum().clip(1)
    loss = (xp.log(total) - (aimed * logits).sum(1)) @ weights
    d_logits = (chances / total[:, None] - aimed) * (weights / count)[:, None]
    d_scores = d_logits[:, -outputs:] * gain
    if reading.revives:
        d_scores = xp.where(scores == 0, d_scores * is_wanted[:, -outputs:] * REVIVAL, d_scores)
    sums = xp.stack([loss, (right * weights).sum(), weights.sum()])
    return loss / count, sums, d_scores, (d_logits * logits).sum()


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        scores: Tensor,
        log_gain: Tensor,
        wanted: Array,
        class_weight: Tensor,
        reading: Reading,
    ) -> tuple[Tensor, Tensor]:
        given = scores, log_gain, torch.tensor(wanted, device=scores.device), class_weight
        loss, sums, *context.slopes = in_quickest(_measure, given, reading)
        context.mark_non_differentiable(sums)
        context.set_materialize_grads(False)
        return loss, sums

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *(own * gradients[0] for own in context.slopes), None, None, None


def cross_entropy(
    scores: Tensor, log_gain: Tensor, wanted: Array, class_weight: Tensor, reading: Reading
) -> tuple[Tensor, Tensor]:
    """The mean over the rows whose class is not -1. Also three sums, each weighted by class: of
    the loss, of the rows that are right, and of all rows."""
    loss, sums = _CrossEntropy.apply(scores, log_gain, wanted, class_weight, reading)  # type: ignore[no-untyped-call]
    return loss, sums
