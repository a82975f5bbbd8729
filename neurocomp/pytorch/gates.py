"""Max pooling and ReLU between layers of neurons, as nodes of their own."""

from __future__ import annotations

import math

import numpy as np

from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Affine, Path
from neurocomp.formats.folding.builder import Builder
from neurocomp.formats.folding.cells import Cells
from neurocomp.models.largest import PORTS
from neurocomp.pytorch.layers import VOLTAGE, Names
from neurocomp.pytorch.tracing.signals import Signal
from neurocomp.pytorch.tracing.windows import Windows

_HEADROOM = 8  # Over the largest value that the example gave.


def require_spikes(x: Affine) -> Affine:
    for source in sorted(x.sources):
        if source.endswith(VOLTAGE):
            raise GraphError(
                f"it takes {source}, but a chip sends only spikes. A read-out may be the module's "
                "result, as it is or by one sum, mean or max over its stacked steps"
            )
    return x


class SpikingGates:
    """`unsigned` are the sources that send nothing negative, and `binary` those of 0 or 1."""

    def __init__(
        self, builder: Builder, names: Names, unsigned: set[str], binary: set[str]
    ) -> None:
        self.builder, self.names, self.unsigned, self.binary = builder, names, unsigned, binary

    def largest(self, x: Affine, windows: Windows, signal: Signal) -> Affine:
        if self._is_binary(require_spikes(x)):
            name = self.names.new(signal.place.name or "max")
            any_spike = Cells(keep_v=0.0, v_th=0.5)
            self.builder.add_cells(name, signal.shape, any_spike, x.through(windows.summed()))
            self.binary.add(name)
            self.unsigned.add(name)
            return Affine.of(name, signal.size)
        for rivals in windows.rounds(len(PORTS)):
            x = self._node([x.through(rival) for rival in rivals], signal)
        return x

    def clipped(self, x: Affine, low: float, high: float, signal: Signal) -> Affine:
        binary = self._is_binary(require_spikes(x))
        if low > -math.inf and not (low <= 0 and self._is_unsigned(x)):
            x = self._node([x, Affine((), np.full(x.size, low))], signal)
        if high < math.inf and not (high >= 1 and binary):
            x = self._node([x.times(-1.0), Affine((), np.full(x.size, -high))], signal).times(-1.0)
        return x

    def _node(self, rivals: list[Affine], signal: Signal) -> Affine:
        if len(rivals) == 1:
            return rivals[0]
        name, size = self.names.new(signal.place.name or "max"), rivals[0].size
        biases = {f"bias_{port}": x.bias for port, x in zip(PORTS, rivals, strict=False)}
        peak = max(signal.peak, *(np.abs(x.bias).max() for x in rivals)) or 1.0
        own = {"model": "max", "candidates": len(rivals), "v_max": _HEADROOM * peak, **biases}
        self.builder.add_node(name, signal.shape if size == signal.size else (size,), own)
        for port, x in zip(PORTS, rivals, strict=False):
            self.builder.connect(name, x, port=port)
        return Affine.of(name, size)

    def _is_unsigned(self, x: Affine) -> bool:
        lowest = [_weights_of(path).min(initial=0) for path in x.paths]
        gains = [path.gain.min() for path in x.paths]
        return x.sources <= self.unsigned and bool(min([x.bias.min(), *lowest, *gains]) >= 0)

    def _is_binary(self, x: Affine) -> bool:
        """Whether each element is one spike of one neuron, or nothing."""
        if not x.sources <= self.binary or x.bias.any():
            return False
        if not all(np.isin(own, (0, 1)).all() for p in x.paths for own in (_weights_of(p), p.gain)):
            return False
        sizes = {p.source: p.weights.shape[1] if p.weights else x.size for p in x.paths}
        return bool(x.steady_value({name: np.ones((1, n)) for name, n in sizes.items()}).max() <= 1)


def _weights_of(path: Path) -> np.ndarray:
    return path.weights.values if path.weights else np.ones(1)
