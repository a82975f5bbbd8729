"""How answers compare with the truth: class by class, and for events in a stream."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neurocomp.base.arrays import Array, first_fraction, frozen, numbers, positive_number
from neurocomp.base.errors import InputError
from neurocomp.runtime.scoring import NO_ANSWER


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[label, answer]`, which is also what indexing and NumPy see.

    `unanswered` has, by label, those that got no answer. They count as missed.
    """

    counts: Array
    unanswered: Array

    @classmethod
    def of(cls, labels: Array, answers: Array, classes: int) -> Confusion:
        """From matching lists of labels and answers, in which -1 is no answer."""
        table = np.zeros((classes, classes + 1), np.int64)
        np.add.at(table, (labels, answers), 1)
        return cls(frozen(table[:, :NO_ANSWER].copy()), frozen(table[:, NO_ANSWER].copy()))

    @property
    def support(self) -> Array:
        """How many there are of each class."""
        return np.asarray(self.counts.sum(axis=1) + self.unanswered)

    @property
    def precision(self) -> Array:
        """For each class, the share of its answers that are right; NaN if it was never given."""
        return _share(self.counts.diagonal(), self.counts.sum(axis=0))

    @property
    def recall(self) -> Array:
        """For each class, the share that was found; NaN if it does not occur."""
        return _share(self.counts.diagonal(), self.support)

    @property
    def f1(self) -> Array:
        """For each class, the harmonic mean of precision and recall."""
        return _share(2 * self.counts.diagonal(), self.counts.sum(axis=0) + self.support)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.counts, dtype)

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Array:
        return self.counts[index]

    def __str__(self) -> str:
        rows = [
            [
                "label",
                *(f"as {at}" for at in range(len(self.counts))),
                "no answer",
                "precision",
                "recall",
                "F1",
            ]
        ]
        shares = np.transpose([self.precision, self.recall, self.f1])
        for at, counts in enumerate(np.column_stack([self.counts, self.unanswered])):
            rows.append(
                [
                    str(at),
                    *(f"{n:,}" for n in counts),
                    *("-" if np.isnan(x) else f"{x:.3f}" for x in shares[at]),
                ]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


@dataclass(frozen=True, eq=False)
class Detections:
    """`delays_ms` has, for each event, the time from its start to the end of the step that raised
    its alarm, or NaN if it was missed. `false_alarm_steps` says when the others were raised."""

    delays_ms: Array
    false_alarm_steps: Array
    hours: float

    @property
    def misses(self) -> int:
        """How many events raised no alarm."""
        return int(np.isnan(self.delays_ms).sum())

    @property
    def recall(self) -> float:
        """The share of events that were found; NaN if there are none."""
        return 1 - self.misses / len(self.delays_ms) if len(self.delays_ms) else np.nan

    @property
    def false_alarms(self) -> int:
        """How many alarms belong to no event."""
        return len(self.false_alarm_steps)

    @property
    def false_alarms_per_hour(self) -> float:
        """Over the whole length of the stream."""
        return self.false_alarms / self.hours

    @property
    def median_delay_ms(self) -> float:
        """Of the events that were found; NaN if none was."""
        return float(np.nanmedian(self.delays_ms)) if self.misses < len(self.delays_ms) else np.nan

    def __str__(self) -> str:
        events = len(self.delays_ms)
        delay = f", a median of {self.median_delay_ms:.0f} ms after they began" * (
            self.misses < events
        )
        return (
            f"{events - self.misses:,} of {events:,} events found{delay}; "
            f"{self.false_alarms:,} false alarms in {self.hours * 60:.3g} minutes "
            f"({self.false_alarms_per_hour:,.1f} an hour)"
        )


def detections(
    alarm: ArrayLike, events: ArrayLike, dt: float, within_ms: float = 500, hold_ms: float = 500
) -> Detections:
    """Scores one stream: its misses, its false alarms, and the delay to each decision.

    `alarm` has a value for each step, and one above 0 raises an alarm, unless another was raised
    less than `hold_ms` before. `events` has each one's first step, and the step after its last.
    An alarm finds the earliest event not yet found that is going on, or ended at most `within_ms`
    before. Further alarms in that time are neither right nor false.
    """
    values, dt = numbers(alarm, "alarm"), positive_number(dt, "dt")
    if not values.size or values.shape[1:] not in ((), (1,)):
        raise InputError(
            f"alarm has shape {values.shape}; it must be (steps,): one output of one stream"
        )
    spans = numbers(events, "events")
    if spans.size and (spans.shape[1:] != (2,) or first_fraction(spans) is not None):
        raise InputError(
            "events must be rows of two whole steps: the first, and the one after the last"
        )
    starts, stops = spans.reshape(-1, 2).astype(np.int64).T
    if not ((starts >= 0) & (starts < stops) & (stops <= values.size)).all():
        raise InputError(f"each event must start before it stops, within the {values.size:,} steps")
    if min(numbers(within_ms, "within_ms"), numbers(hold_ms, "hold_ms")) < 0:
        raise InputError("within_ms and hold_ms must be at least 0")
    ends, hold = stops + np.floor(within_ms / dt + 1e-9), max(np.ceil(hold_ms / dt - 1e-9), 1)
    delays, false, raised, at = np.full(len(starts), np.nan), [], np.flatnonzero(values > 0), 0
    while at < len(raised):
        step = raised[at]
        current = (starts <= step) & (step < ends)
        if len(waiting := np.flatnonzero(current & np.isnan(delays))):
            found = waiting[starts[waiting].argmin()]
            delays[found] = (step + 1 - starts[found]) * dt
        elif not current.any():
            false.append(step)
        at = int(raised.searchsorted(step + int(min(hold, values.size))))
    return Detections(frozen(delays), frozen(np.array(false, np.int64)), values.size * dt / 3.6e6)
