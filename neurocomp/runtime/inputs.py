"""Checks the inputs of a run and brings them to one layout: (samples, steps, elements)."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neurocomp.base.arrays import Array, dropped_by_numpy, first_fraction, numbers, whole_number
from neurocomp.base.errors import InputError, Problems, choices, warn
from neurocomp.base.limits import MAX_SPIKE_COUNT, MAX_STEPS
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import Node
from neurocomp.runtime.changes import Change, SetWeights, changes_during


class SparseArray(Protocol):
    """One of SciPy's sparse arrays or matrices."""

    def toarray(self) -> Array: ...


Form: TypeAlias = Network | Circuit
# One array, or one for each input node. Keys are `Any`, as `Hashable` would bar a dict[str, ...].
Inputs: TypeAlias = ArrayLike | SparseArray | Mapping[Any, ArrayLike | SparseArray]


@dataclass(frozen=True, eq=False)
class Batch:
    """`arrays` are views of the user's own, by node. Their values are checked as they are used,
    so that a memory-mapped data set is read only once, a piece at a time.

    Only the check of a session has `changes`, and then one sample.
    """

    arrays: Mapping[Hashable, Array]
    steps: int
    lengths: Array
    batched: bool
    time_major: bool = False
    seed: int = 0
    first_sample: int = 0
    changes: tuple[Change, ...] = ()

    @property
    def samples(self) -> int:
        return len(self.lengths)

    @property
    def running(self) -> Array:
        """(samples, steps): False in the padding."""
        return np.arange(self.steps) < self.lengths[:, None]

    def excerpt(self, most: int, most_cells: int = sys.maxsize) -> Batch | None:
        """A copy of as many whole samples as these limits allow; None if that is none.

        They are spread over the batch, which may be sorted by class.
        """
        cells = sum(array[0].size for array in self.arrays.values())
        if not (samples := min(most, self.samples, most_cells // max(cells, 1))):
            return None
        return self.chosen(np.arange(samples, dtype=np.int64) * self.samples // samples)

    def part(self, start: int, stop: int) -> Batch:
        return replace(
            self,
            arrays={name: array[start:stop] for name, array in self.arrays.items()},
            lengths=self.lengths[start:stop],
            first_sample=self.first_sample + start,
        )

    def without_set_weights(self) -> Batch:
        """For a form of the network in which no edge learns."""
        kept = (own for own in self.changes if not isinstance(own, SetWeights))
        return replace(self, changes=tuple(kept))

    def during(self, steps: range) -> Batch:
        """These steps as a batch of their own."""
        arrays = {name: array[:, steps.start : steps.stop] for name, array in self.arrays.items()}
        lengths = (self.lengths - steps.start).clip(0, len(steps))
        changes = changes_during(self.changes, steps)
        return replace(self, arrays=arrays, steps=len(steps), lengths=lengths, changes=changes)

    def chosen(self, samples: Array) -> Batch:
        """These samples as a batch of their own, whose Poisson trains are those of its places."""
        arrays = {name: array[samples] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays, lengths=self.lengths[samples])

    def window(self, form: Form, start: int, stop: int) -> dict[int, Array]:
        """Checked inputs by population for these steps, silent past each sample's length."""
        found: dict[int, Array] = {}
        for name, array in self.arrays.items():
            node = form.nodes[name]
            population = form.populations[node.population]
            values = array[:, start:stop].reshape(self.samples, -1, node.size)
            if self.lengths.min() < start + values.shape[1]:
                running = start + np.arange(values.shape[1]) < self.lengths[:, None]
                values = np.where(running[:, :, None], values, values.dtype.type(0))
            values = numbers(values, f"the input of {name!r}")
            if population.role == "spikes":
                values = _spike_counts(name, values)
                if (
                    form.plastic
                    and node.population in paired_sources(form)
                    and values.max(initial=0) > 1
                ):
                    raise InputError(
                        f"the input of {name!r} holds a count of {values.max()}, but STDP pairs "
                        "single spikes; clip it to 1, or use shorter steps"
                    )
            shape = (self.samples, stop - start, population.size)
            if values.shape == shape:
                found[node.population] = values
                continue
            if node.population not in found:
                kind = np.float64 if population.role == "current" else np.int32
                found[node.population] = np.zeros(shape, kind)
            found[node.population][:, : values.shape[1], node.span] = values
        return found


# Sample inputs, or a number of steps for a network that takes none.
Calibration: TypeAlias = Inputs | int | Batch


def paired_sources(form: Form) -> set[int]:
    """The populations whose spikes an `STDP` pairs with others."""
    return {p.source for p in form.plastic if p.learning.pairs_spikes}


def input_nodes(form: Form) -> dict[Hashable, Node]:
    given = [population.role in ("spikes", "current") for population in form.populations]
    return {name: node for name, node in form.nodes.places.items() if given[node.population]}


def read_batch(
    form: Form,
    inputs: Any,
    steps: int | None,
    time_major: bool = False,
    lengths: Any = None,
    seed: int = 0,
) -> Batch:
    problems, nodes = Problems(InputError), input_nodes(form)
    arrays, batched = {}, False
    for name, given in _by_node(inputs, nodes, problems).items():
        with problems.at(f"the input of {name!r}"):
            arrays[name], own = _with_sample_axis(_as_array(given), nodes[name].shape, time_major)
            batched |= own
    problems.raise_any()
    leading = {name: array.shape[:2] for name, array in arrays.items()}
    if len(set(leading.values())) > 1:
        shapes = {shape: name for name, shape in leading.items()}
        listed = ", ".join(f"{name!r} has {s} × {t}" for (s, t), name in shapes.items())
        raise InputError(f"the inputs differ in samples × steps: {listed}")
    samples, given_steps = next(iter(leading.values()), (None, None))
    if lengths is not None:
        lengths = np.atleast_1d(numbers(lengths, "lengths"))
        batched |= samples is None
    if steps is None and given_steps is None and (lengths is None or not lengths.size):
        wanted = f"inputs for {', '.join(map(repr, list(nodes)[:8]))}, or " if nodes else ""
        raise InputError(f"nothing says how long to run: pass {wanted}steps=")
    if nodes and inputs is None:
        warn(f"no inputs were given, so {', '.join(map(repr, list(nodes)[:8]))} stays silent")
    if steps is None:
        steps = lengths.max() if given_steps is None else given_steps
    steps = whole_number(steps, "the number of steps", 1, MAX_STEPS)
    lengths = np.full(1 if samples is None else samples, steps) if lengths is None else lengths
    if not lengths.size:
        raise InputError("the inputs hold no samples")
    if lengths.ndim != 1 or len(lengths) != (samples or len(lengths)):
        raise InputError(
            f"lengths has shape {lengths.shape}; give one for each of {samples} samples"
        )
    if first_fraction(lengths) is not None or lengths.min() < 0 or lengths.max() > steps:
        raise InputError(f"lengths must be whole numbers from 0 to the {steps} steps of the run")
    seed = whole_number(seed, "seed", 0)
    return Batch(arrays, steps, lengths.astype(np.int64), batched, time_major, seed)


def by_its_labels(inputs: Any, names: Collection[Hashable]) -> Any:
    """A table or row, as pandas has them, becomes a dict if its labels name any input nodes."""
    if len(names) < 2 or isinstance(inputs, Mapping) or not hasattr(inputs, "keys"):
        return inputs
    labels = list(inputs.keys())
    if labels == list(range(len(labels))) or set(names).isdisjoint(labels):
        return inputs
    return {label: inputs[label] for label in labels}


def _by_node(
    inputs: Any, nodes: Mapping[Hashable, Node], problems: Problems
) -> dict[Hashable, Any]:
    if inputs is None:
        return {}
    if isinstance(inputs := by_its_labels(inputs, nodes), Mapping):
        for name in inputs.keys() - nodes.keys():
            problems.add(f"{name!r} is not an input node; {choices(name, nodes)}")
        for name in nodes.keys() - inputs.keys():
            problems.add(f"input node {name!r} has no input; pass zeros if it is to be silent")
        return {name: inputs[name] for name in nodes if name in inputs}
    if not nodes:
        raise InputError("the network has no input node; pass steps= instead of inputs")
    if len(nodes) == 1:
        return dict.fromkeys(nodes, inputs)
    array = _as_array(inputs)
    if array.shape[-1:] != (len(nodes),) or any(node.size > 1 for node in nodes.values()):
        listed = ", ".join(map(repr, list(nodes)[:8]))
        raise InputError(
            f"the network has {len(nodes)} input nodes ({listed}); pass a dict by name"
        )
    return {name: array[..., column, None] for column, name in enumerate(nodes)}


def _as_array(given: Any) -> Array:
    if sparse.issparse(given):
        given = given.toarray()
    if isinstance(given, np.ndarray) and given.dtype.names:
        raise InputError("it is an array of events; nc.data.bin_events turns those into steps")
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf" and not dropped_by_numpy(given):
        return given
    return numbers(given, "it")


def _with_sample_axis(array: Array, shape: tuple[int, ...], time_major: bool) -> tuple[Array, bool]:
    size = int(np.prod(shape))
    for trailing in (shape, (size,), *([()] if size == 1 and array.ndim == 1 else [])):
        leading = array.ndim - len(trailing)
        if leading in (1, 2) and array.shape[leading:] == trailing:
            if leading == 1:
                return array[None], False
            return array.swapaxes(0, 1) if time_major else array, True
    listed = ", ".join(map(str, shape))
    batch = f"(steps, samples, {listed})" if time_major else f"(samples, steps, {listed})"
    hint = "; time goes before the neurons" if array.shape[-1 - len(shape) : -1] == shape else ""
    raise InputError(f"it has shape {array.shape}, but must be (steps, {listed}) or {batch}{hint}")


def _spike_counts(name: Hashable, values: Array) -> Array:
    if values.dtype in (np.bool_, np.uint8):
        return values
    low, high = values.min(initial=0), values.max(initial=0)
    if low >= 0 and high <= MAX_SPIKE_COUNT:
        counts = values.astype(np.uint8 if high < 256 else np.int32)
        if values.dtype.kind != "f" or (counts == values).all():
            return counts
    wrong = first_fraction(values) or (low if low < 0 else high)
    raise InputError(
        f"the input of {name!r} holds {wrong:g}, but spike counts are whole numbers from 0 to "
        f"{MAX_SPIKE_COUNT:,}; for real values use kind='current' or an encoder of nc.coding"
    )
