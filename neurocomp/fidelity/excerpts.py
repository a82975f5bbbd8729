"""Cuts inputs down to what the float reference runs in a moment.

Its time is bounded from the network's size, as if each model ran in NumPy. It is never measured, so
every machine checks the same.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.drives import drives_in
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.weights import Kernel
from neurocomp.runtime.inputs import Batch

_SECONDS_FOR_STEPS, _SECONDS_FOR_SAMPLES = 3.0, 0.7
_LARGE_SECONDS = 0.1
_FEWEST_STEPS = 200
_TIME_CONSTANTS_TO_SETTLE, _USUAL_STEPS = 10, 1000
_CELLS_TO_SCAN, _CELLS_AT_ONCE = 2**22, 2**17
_FOR_A_SCHEDULE = 16  # Times the affordable steps, to reach a Poisson drive's last change.
_STRETCHES = 8


def _step_seconds(network: Network) -> tuple[float, float]:
    """Those that a step takes for any number of samples, and those for each sample."""
    shared = each = 0.0
    for population in network.populations:
        work = getattr(population.model, "substeps", 1) if population.role == "neurons" else 0.3
        shared += 30e-6 * work
        each += population.size * (60e-9 if population.trains else 25e-9 * work)
    for projection in network.projections:
        weights = projection.weights
        shared += 8e-6
        # Not by how a matrix is stored, which differs between training and compiling.
        dense = isinstance(weights, Kernel) or 2 * weights.synapses > math.prod(weights.shape)
        each += weights.synapses * (3e-10 if dense else 1e-10)
        if projection.plasticity:  # Each sample learns by itself, and is run twice.
            rewarded = bool(projection.plasticity.third_factors)
            each += 120e-6 + weights.synapses * (2e-8 if rewarded else 5e-9)
    return shared, each


def slowest_steps(network: Network) -> int:
    """The longest time constant or delay."""
    models = (p.model for p in network.populations if isinstance(p.model, RealDynamics))
    times = [float(tau.max()) / network.dt for m in models for tau in m.time_constants.values()]
    return int(max([1, *times, *(p.longest_delay for p in network.projections)]))


def affordable_steps(network: Network) -> int:
    return max(int(_SECONDS_FOR_STEPS / sum(_step_seconds(network))), _FEWEST_STEPS)


def affordable_cells(network: Network) -> int:
    """The steps, of all samples together, that take no noticeable time."""
    return int(_LARGE_SECONDS / _step_seconds(network)[1])


def is_large(network: Network, batch: Batch) -> bool:
    """Whether the run has millions of neuron updates, so that its counts are averages of many."""
    return batch.samples * batch.steps * _step_seconds(network)[1] > _LARGE_SECONDS


def settling_steps(network: Network) -> int:
    """How long to watch a network that takes no input."""
    wanted = max(_TIME_CONSTANTS_TO_SETTLE * slowest_steps(network), _USUAL_STEPS)
    schedules = (p.trains.starts for p in network.populations if p.trains)
    last_change = max((int(starts[-1]) for starts in schedules if starts is not None), default=0)
    affordable = affordable_steps(network)
    return min(last_change + min(wanted, affordable), _FOR_A_SCHEDULE * affordable)


def telling_steps(network: Network, batch: Batch, least_steps: int = 0) -> range:
    """As many as are affordable, from where the input starts; all, if it changes after those."""
    steps = min(batch.steps, max(affordable_steps(network), least_steps))
    if steps == batch.steps:
        return range(steps)
    scheduled = any(p.trains and p.trains.starts is not None for p in network.populations)
    start = 0 if batch.changes or scheduled else min(first_input(batch), batch.steps - steps)
    window, end = range(start, start + steps), int(batch.lengths.max())
    if end <= window.stop:
        return window
    seen, count = drives_in(network, batch, window), min(math.ceil(end / steps) - 1, _STRETCHES)
    for low, high in pairwise(np.linspace(window.stop, end, count + 1).astype(np.int64).tolist()):
        later = drives_in(network, batch, range(min(low, high - steps), high))
        if not all(seen[at].is_like(later[at]) for at in seen):
            return range(batch.steps)
    return window


def excerpt(network: Network, batch: Batch, least_steps: int = 0) -> Batch:
    """The batch itself if it is brief. Else the strongest sample, the faintest, and a spread of
    the others; and of long ones, the `telling_steps`.
    """
    return excerpt_during(network, batch, telling_steps(network, batch, least_steps))


def excerpt_during(network: Network, batch: Batch, window: range) -> Batch:
    samples = max(int(_SECONDS_FOR_SAMPLES / (len(window) * _step_seconds(network)[1])), 1)
    if samples < batch.samples:
        chosen = telling_samples(batch, samples)
        if len(window) > max(batch.lengths[chosen].max(), affordable_steps(network)):
            chosen = np.union1d(chosen, batch.lengths.argmax())  # The change may come after theirs.
        batch = batch.chosen(chosen)
    return batch if len(window) == batch.steps else batch.during(window)


def telling_samples(batch: Batch, count: int) -> Array:
    """Up to `count` samples, in order, spread over the range of their inputs' strengths."""
    strength = batch.lengths * 1e-30
    for array in batch.arrays.values():
        stride = max(array.size // _CELLS_TO_SCAN, 1)
        scanned = array[:, ::stride]
        pieces = np.array_split(scanned, min(scanned.size // _CELLS_AT_ONCE + 1, len(array)))
        by_step = np.concatenate(
            [np.abs(own.reshape(*own.shape[:2], -1), dtype=float).sum(axis=2) for own in pieces]
        )
        own = by_step.sum(
            axis=1, where=np.arange(0, array.shape[1], stride) < batch.lengths[:, None]
        )
        own = np.nan_to_num(own, posinf=0)  # Such inputs are refused where they are used.
        strength = strength + own / (own.max() or 1)
    ranks = np.linspace(0, batch.samples - 1, min(count, batch.samples)).round().astype(np.int64)
    return np.sort(np.argsort(-strength, kind="stable")[ranks])


def first_input(batch: Batch) -> int:
    """The step at which it comes, or 0 if none does."""
    starts = (_first_in(array) for array in batch.arrays.values())
    return min((own for own in starts if own is not None), default=0)


def _first_in(array: Array) -> int | None:
    width = min(max(_CELLS_TO_SCAN // array[:, 0].size, 1), 256)  # Most inputs start early.
    for start in range(0, array.shape[1], width):
        window = array[:, start : start + width]
        if (active := window.reshape(*window.shape[:2], -1).any(axis=(0, 2))).any():
            return start + int(active.argmax())
    return None
