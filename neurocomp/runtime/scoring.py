"""How a run's outputs are read as answers, and how labels are matched with them."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, numbers, whole_number
from neurocomp.base.errors import InputError
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import Dynamics
from neurocomp.ir.nodes import SUMMED, AnswerBy
from neurocomp.runtime.inputs import Batch, Form

NO_ANSWER = NO_LABEL = -1
_BEYOND_CHANCE = 1e-4


def starting_values(form: Form, population: int, variable: str) -> Array:
    """A state variable before step 0, for each neuron and in the user's units."""
    size = form.populations[population].size
    if isinstance(form, Circuit):
        neurons = form.on_chip[population]
        view = neurons.views[variable]
        return view.read(np.broadcast_to(neurons.initial[view.state], size))
    model = form.populations[population].model
    assert isinstance(model, Dynamics)
    return np.broadcast_to(model.initial()[variable], size)


def scores(output: Array, batch: Batch, answer_by: AnswerBy) -> Array:
    """One score for each output of each sample, from (samples, steps, outputs)."""
    if answer_by in SUMMED:
        return np.asarray(output.sum(axis=1))
    if answer_by == "last":
        return np.asarray(output[np.arange(batch.samples), batch.lengths - 1])
    return np.asarray(np.where(batch.running[..., None], output, output.min()).max(axis=1))


def require_a_choice(totals: Array) -> None:
    if totals.shape[1] == 1:
        raise InputError(
            "a single output neuron is always the largest, so it names no class; give each class "
            "an output, or set binary=True on the graph for an answer of 1 where it is above 0"
        )


def winners(totals: Array, answered: Array, classes: int) -> Array:
    """Per sample, the class whose group of outputs has the largest total; the lowest, in a tie."""
    sums = totals.reshape(len(totals), classes, -1).sum(axis=2)
    # Equal sums of fractions differ in their last bits, by the order of their terms.
    best = np.isclose(sums, sums.max(axis=1, keepdims=True), 1e-12, 0).argmax(axis=1)
    return np.where(answered, best, NO_ANSWER)


def are_per_step(labels: Array, batch: Batch, outputs: int) -> bool:
    """Whether labels, with the samples first, have a class for each step."""
    if labels.shape != (batch.samples, batch.steps) or batch.steps == 1:
        return False
    if batch.steps == outputs and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        raise InputError(
            "the labels could be one-hot or one for each step; give a class as one number"
        )
    return True


def accuracy(totals: Array, answered: Array, labels: Any, classes: int | None) -> float:
    """The share of right answers, from each output's total as (samples, outputs)."""
    given, answers, _ = matched(totals, answered, labels, classes)
    return float(np.mean(answers == given))


def matched(
    totals: Array, answered: Array, labels: Any, classes: int | None
) -> tuple[Array, Array, int]:
    """The checked labels, the answers, and the number of classes."""
    given, (samples, outputs) = np.ravel(numbers(labels, "labels")), totals.shape
    if len(given) != samples:
        hints = {
            samples * outputs: "; give each sample's class as one number, not one-hot",
            samples + 1: "; if pandas wrote them, the first is its header, 0",
        }
        hint = hints.get(len(given), "")
        raise InputError(f"there are {len(given):,} labels for {samples:,} samples{hint}")
    require_a_choice(totals)
    count = outputs if classes is None else whole_number(classes, "classes", 2, outputs)
    if outputs % count:
        raise InputError(
            f"classes is {count:,}, but {outputs:,} outputs make no equal groups of it"
        )
    if first_fraction(given) is not None or given.min() < 0 or given.max() >= count:
        each = "output" if classes is None else "class"
        raise InputError(f"labels must be whole numbers from 0 to {count - 1}, one for each {each}")
    if classes is None:
        _require_an_output_per_class(totals, answered, given)
    return given.astype(np.int64), winners(totals, answered, count), count


def _require_an_output_per_class(totals: Array, answered: Array, labels: Array) -> None:
    """A few samples may lack classes by chance; refuses where a population code is likelier."""
    (samples, outputs), top = totals.shape, int(labels.max())
    classes = max(top + 1, 2)
    if outputs < 2 * classes:  # No room for groups.
        return
    even = outputs % classes == 0
    suspect = (classes / outputs) ** (samples - 1) < _BEYOND_CHANCE
    if even and len(np.unique(labels)) == classes:
        plain, grouped = (winners(totals, answered, count) for count in (outputs, classes))
        suspect |= plain.max() >= classes and np.sum(grouped == labels) > np.sum(plain == labels)
    if suspect:
        grouping = f"classes={classes}" if even else "classes=, the number of classes,"
        raise InputError(
            f"there are {outputs:,} outputs, but no label is above {top}; pass {grouping} to sum "
            f"equal groups of consecutive outputs, or classes={outputs} if each output is a class "
            "(--classes on the command line)"
        )
