"""Labelled inputs in batches: from arrays, or from a PyTorch `Dataset` or `DataLoader`."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import InputError
from neurocomp.fidelity.excerpts import telling_samples
from neurocomp.ir.network import Network
from neurocomp.runtime.inputs import Batch, read_batch
from neurocomp.runtime.scoring import NO_LABEL
from neurocomp.training.seeding import drawing_from, rewound

_PROBE_SAMPLES, _TELLING_SAMPLES = 32, 128


class Labelled(NamedTuple):
    batch: Batch
    labels: Array


Batches: TypeAlias = Generator[Labelled, None, None]


class Examples(ABC):
    """`count` is the batches of an epoch. The network is balanced on `probe`, and takes its
    ranges from `telling`. `generators` are the user's, on which the order depends."""

    count: int
    probe: Batch
    telling: Batch
    generators: Sequence[torch.Generator] = ()

    @abstractmethod
    def batches(self, rng: np.random.Generator | None = None) -> Batches:
        """Shuffled by `rng`. Without it they are those of one run, where that is in our hands.

        Close them when done, as they may hold the global random generators until then.
        """

    @abstractmethod
    def all_labels(self) -> Iterable[Labelled]:
        """With batches that may have only their lengths."""

    @abstractmethod
    def checksum(self) -> int:
        """Of the inputs and labels."""

    def is_repeatable(self) -> bool:
        """Whether the seed alone decides what they are."""
        return True


def _detached(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _detached(own) for name, own in given.items()}
    return given.detach().cpu() if isinstance(given, torch.Tensor) else given


def _labelled(network: Network, inputs: Any, labels: Any, lengths: Any = None) -> Labelled:
    batch = read_batch(network, _detached(inputs), None, lengths=lengths)
    given = np.atleast_1d(numbers(_detached(labels), "labels"))
    if not batch.batched or len(given) != batch.samples:
        raise InputError(
            "fit needs inputs of shape (samples, steps, *shape) and one label each, not "
            + (f"{len(given):,} for {batch.samples:,}" if batch.batched else "a single sample")
        )
    return Labelled(batch, given)


def _checksum(given: Labelled, total: int = 0) -> int:
    rows = (row for array in given.batch.arrays.values() for row in array)
    for values in (given.labels, given.batch.lengths, *rows):
        total = zlib.crc32(values.tobytes(), total)
    return total


class _Arrays(Examples):
    def __init__(self, whole: Labelled, size: int, seed: int) -> None:
        self.whole, data = whole, replace(whole.batch, seed=seed)
        self.count = math.ceil(data.samples / size)
        probed = min(max(size, 8), _PROBE_SAMPLES)  # No more than a batch takes of memory.
        self.probe = data.chosen(np.random.default_rng(seed).permutation(data.samples)[:probed])
        self.telling = data.chosen(telling_samples(data, _TELLING_SAMPLES))

    def batches(self, rng: np.random.Generator | None = None) -> Batches:
        data, labels = self.whole
        for chosen in np.array_split(
            rng.permutation(data.samples) if rng else np.arange(data.samples), self.count
        ):
            if rng:
                yield Labelled(
                    replace(data.chosen(chosen), seed=int(rng.integers(2**31))), labels[chosen]
                )
            else:
                yield Labelled(data.part(int(chosen[0]), int(chosen[-1]) + 1), labels[chosen])

    def all_labels(self) -> Iterable[Labelled]:
        return [self.whole]

    def checksum(self) -> int:
        return _checksum(self.whole)


class _Loaded(Examples):
    """One pass beforehand counts the batches, and keeps the labels and the strongest batch."""

    def __init__(self, network: Network, loader: DataLoader[Any], seed: int) -> None:
        self.network, self.loader, self.labels, strongest = network, loader, list[Labelled](), -1.0
        shufflers = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
        found = (getattr(own, "generator", None) for own in shufflers)
        self.generators = [own for own in found if isinstance(own, torch.Generator)]
        self.seed, self.total = seed, 0
        with self._first_pass() as batches:
            for batch, labels in batches:
                self.labels.append(Labelled(replace(batch, arrays={}), labels))
                self.total = _checksum(Labelled(batch, labels), self.total)
                strength = sum(np.abs(own).sum(dtype=float) for own in batch.arrays.values())
                if strength > strongest:
                    self.probe = self.telling = batch
                    strongest = strength
        self.count = len(self.labels)
        if strongest < 0:
            raise InputError("the data set's inputs hold NaN")

    def batches(self, rng: np.random.Generator | None = None) -> Batches:
        first = 0
        with drawing_from(int(rng.integers(2**31)) if rng else 0):
            for parts in self.loader:
                batch, labels = _labelled(self.network, *_parts(parts, "batch of a DataLoader"))
                yield Labelled(
                    replace(batch, seed=int(rng.integers(2**31)))
                    if rng
                    else replace(batch, first_sample=first),
                    labels,
                )
                first += batch.samples
        if not first:
            raise InputError("the data set gave no samples; it must give them anew for each epoch")

    def all_labels(self) -> Iterable[Labelled]:
        return self.labels

    def checksum(self) -> int:
        return self.total

    def is_repeatable(self) -> bool:
        with self._first_pass() as batches:
            return self.total == reduce(lambda total, own: _checksum(own, total), batches, 0)

    @contextmanager
    def _first_pass(self) -> Iterator[Batches]:
        """It is the same in every call."""
        with (
            rewound(self.generators),
            closing(self.batches(np.random.default_rng(self.seed))) as own,
        ):
            yield own


def _parts(given: Any, what: str) -> Sequence[Any]:
    if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
        raise InputError(f"each {what} must be (inputs, labels) or (inputs, labels, lengths)")
    return given


def _padded(samples: Sequence[Any], fill: int, what: str) -> Any:
    if isinstance(samples[0], Mapping):
        return {name: _padded([own[name] for own in samples], fill, what) for name in samples[0]}
    arrays = [numbers(_detached(own), f"the {what} of the Dataset") for own in samples]
    if len({(own.ndim, own.shape[1:]) for own in arrays}) > 1:
        raise InputError(f"the {what} of the Dataset differ in shape by more than their steps")
    if len({own.shape for own in arrays}) == 1:
        return np.stack(arrays)
    fill *= arrays[0].dtype.kind != "f"  # A real target is 0 there, as the output is.
    shape = len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]
    whole = np.full(shape, fill, np.result_type(np.min_scalar_type(fill), *arrays))
    for row, own in zip(whole, arrays, strict=True):
        row[: len(own)] = own
    return whole


def _collate(samples: Sequence[Any]) -> tuple[Any, Any, list[int]]:
    """Samples of any lengths, padded to the longest."""
    items = [_parts(own, "sample of a Dataset") for own in samples]
    inputs = _padded([own[0] for own in items], 0, "inputs")
    firsts = (next(iter(own.values())) if isinstance(own, Mapping) else own for own, *_ in items)
    steps, labels = (
        [len(np.atleast_1d(_detached(own))) for own in firsts],
        [own[1] for own in items],
    )
    shapes = [np.shape(_detached(own)) for own in labels]
    if len(set(shapes)) > 1 and [shape[:1] for shape in shapes] != [(own,) for own in steps]:
        raise InputError("the labels of the Dataset differ in shape, yet are not one for each step")
    lengths = [own[2] if len(own) == 3 else whole for own, whole in zip(items, steps, strict=True)]
    return inputs, _padded(labels, NO_LABEL, "labels"), lengths


def read_examples(
    network: Network, inputs: Any, labels: Any, lengths: Any, size: int, seed: int
) -> Examples:
    if not isinstance(inputs, Dataset | DataLoader):
        if labels is None:
            raise InputError(
                "fit needs labels, unless the inputs are a torch Dataset or DataLoader"
            )
        return _Arrays(_labelled(network, inputs, labels, lengths), size, seed)
    if labels is not None or lengths is not None:
        raise InputError("a Dataset or DataLoader brings its own labels and lengths; pass neither")
    if isinstance(inputs, Dataset):
        ordered = isinstance(inputs, IterableDataset) or not len(inputs)  # type: ignore[arg-type]
        inputs = DataLoader(inputs, size, shuffle=not ordered, collate_fn=_collate)
    return _Loaded(network, inputs, seed)


def read_validation(network: Network, given: Any, size: int, seed: int) -> Examples:
    if isinstance(given, Dataset | DataLoader):
        return read_examples(network, given, None, None, size, seed)
    return _Arrays(
        _labelled(network, *_parts(given, "validation that is no Dataset or DataLoader")),
        size,
        seed,
    )
