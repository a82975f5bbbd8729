"""The neurons of each framework, found by name so that none of them need be installed."""

from __future__ import annotations

from torch import nn

from neurocomp.pytorch.frameworks import norse, sinabs, snntorch, spikingjelly
from neurocomp.pytorch.frameworks.base import Neurons

READERS = {
    "norse": norse.READERS,
    "sinabs": sinabs.READERS,
    "snntorch": snntorch.READERS,
    "spikingjelly": spikingjelly.READERS,
}


def _reader(kind: type) -> type[Neurons] | None:
    return READERS.get(kind.__module__.partition(".")[0], {}).get(kind.__name__)


def neurons_of(module: nn.Module) -> Neurons | None:
    """A subclass is read as its parent, and the proof shows whether that holds."""
    reader = next(filter(None, map(_reader, type(module).__mro__)), None)
    return reader(module) if reader else None


def is_known(module: nn.Module) -> bool:
    return _reader(type(module)) is not None
