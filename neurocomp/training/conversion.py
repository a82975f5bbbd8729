"""`from_ann`: a ReLU network as integrate-and-fire neurons, whose rates stand for activations."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import GraphError, InputError
from neurocomp.chips import ChipLike, load_chip
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.contract import read_tolerance
from neurocomp.formats.folding.affine import Affine
from neurocomp.formats.folding.builder import Builder
from neurocomp.formats.folding.cells import Cells
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.parameters import Option
from neurocomp.pytorch.tracing.borrowing import borrowed, call, require_module, tensor_for
from neurocomp.pytorch.tracing.labels import grid
from neurocomp.pytorch.tracing.results import Table, returned, tabulated
from neurocomp.pytorch.tracing.signals import Folder, Signal
from neurocomp.pytorch.tracing.tracer import Tracer
from neurocomp.pytorch.tracing.windows import Windows
from neurocomp.runtime.inputs import read_batch
from neurocomp.training.levels import LevelGates

_TRACED_SAMPLES, _AT_ONCE = 8, 64
_RANGED_SAMPLES, _RANGED_STEPS = 128, 16
_BEYOND_CALIBRATION = 1.5  # Inputs that are so much larger only drive the neurons to their most.


def from_ann(
    torch_module: nn.Module,
    calibration: ArrayLike,
    percentile: float = 99.9,
    reset: str = "subtract",
    *,
    chip: ChipLike | None = None,
    bits: int = 4,
    tolerance: float | None = 0.25,
) -> Graph:
    """A graph whose current input, held for some steps, stands in for the network's input.

    Each ReLU's `percentile` of activity on `calibration` becomes one spike a step. The output is
    a read-out that sums the network's result, without any last sigmoid or softmax.
    Subtraction needs `loihi2`; `reset="value"` fits `loihi1` and loses more.

    With `chip="akida"` the graph runs in one step, and its weights and activations have `bits`.
    At 4 bits, an output that is more than `tolerance` from the module's is refused.
    """
    require_module(torch_module)
    Option(("subtract", "value")).read("reset", reset, ())
    samples = numbers(calibration, "calibration").astype(np.float64)
    if samples.ndim < 2 or not samples.size or not 0 < percentile <= 100:
        raise InputError(
            "calibration must have the shape (samples, *input shape), and percentile be in (0, 100]"
        )
    tracer = Tracer()
    table, endings = _trace(torch_module, samples[:_TRACED_SAMPLES], tracer)
    gates: _RateGates | LevelGates
    if chip is not None and load_chip(chip).target == "akida":
        Option((4, 2, 1)).read("bits", bits, ())
        gates = LevelGates(samples, percentile, bits)
    elif bits != 4:
        raise InputError("bits= is for chip='akida'; on other chips, pass weight_bits= to compile")
    else:
        gates = _RateGates(samples, percentile, reset)
    level = Folder(tracer.signals, gates).affine(table.operands[0])
    expected = table.values[:, 0]
    error = np.abs(gates.activations(level)[: len(expected)] - expected).max()
    if not error <= 1e-3 * np.abs(expected).max() + 1e-6:
        raise GraphError(
            f"the module's result differs by {error:.3g} from that of the layers that it ran; "
            "it may compute outside PyTorch"
        )
    notes = {"note": f"the output comes before the module's {endings[0]}"} if endings else {}

    if isinstance(gates, LevelGates):
        return gates.finish(level, table.shape, read_tolerance(tolerance, None), notes.get("note"))
    reach = _BEYOND_CALIBRATION * float(np.abs(samples).max())
    gates.builder.graph.nodes["input"].update(smallest=-reach, largest=reach)
    gates.builder.add_cells("output", table.shape, Cells(keep_v=1.0), level)
    return _with_ranges(gates.builder.finish(["output"], **notes), samples)


def _with_ranges(graph: Graph, samples: Array) -> Graph:
    """An ANN's sums reach further than a compiler would assume. The output's grow with time."""
    network, some = to_network(graph), samples[:: math.ceil(len(samples) / _RANGED_SAMPLES)]
    held = np.broadcast_to(some[:, None], (len(some), _RANGED_STEPS, *some.shape[1:]))
    observed = calibrate(network, read_batch(network, held, None))
    for name, node in network.nodes.places.items():
        if name != "output":
            graph.nodes[name]["trained_ranges"] = observed[node.population].to_attribute()
    return graph


def _trace(module: nn.Module, samples: Array, tracer: Tracer) -> tuple[Table, tuple[str, ...]]:
    with borrowed(module, tracer):
        x = tensor_for(module, samples)
        source = tracer.signals.source("input", samples.shape[1:])
        tracer.labels(x)[...] = grid(len(x), np.zeros(1, np.int64), source.elements).reshape(
            x.shape
        )
        results = returned(call(module, tracer, x), tracer)
    if len(results) != 1:
        raise GraphError(f"the module returns {len(results)} tensors; it must return one")
    if obstacle := tracer.obstacle_in(results[0].traced.labels):
        raise GraphError(
            f"{obstacle}; linear layers, convolutions, BatchNorm, pooling, sums, ReLU and ReLU6 "
            "can be converted"
        )
    return tabulated(results[0].traced), results[0].endings


class _RateGates:
    """Makes a layer of neurons for each ReLU, and keeps what each would send if it were exact."""

    def __init__(self, samples: Array, percentile: float, reset: str) -> None:
        self.percentile, self.reset = percentile, reset
        self.builder = Builder(1.0)
        self.builder.add_input("input", samples.shape[1:], "current")
        self._sent = {"input": samples.reshape(len(samples), -1)}

    def activations(self, x: Affine) -> Array:
        batches = (
            {name: self._sent[name][start : start + _AT_ONCE] for name in x.sources}
            for start in range(0, len(self._sent["input"]), _AT_ONCE)
        )
        return np.vstack([x.steady_value(batch) for batch in batches])

    def largest(self, x: Affine, windows: Windows, signal: Signal) -> Affine:
        """max(a, b) = a + relu(b - a)."""
        for picks in windows.rounds(9):
            rivals = [x.through(pick) for pick in picks]
            while len(rivals) > 1:
                a, b, *rest = rivals
                rivals = [*rest, Affine.total([a, self._rectified(b.minus(a), math.inf, signal)])]
            x = rivals[0]
        return x

    def clipped(self, x: Affine, low: float, high: float, signal: Signal) -> Affine:
        if low == -math.inf:
            return (
                self._rectified(x.times(-1.0).plus(high), math.inf, signal).times(-1.0).plus(high)
            )
        return self._rectified(x.plus(-low), high - low, signal).plus(low)

    def _rectified(self, x: Affine, ceiling: float, signal: Signal) -> Affine:
        """A neuron fires once a step at most, which is the ceiling of a ReLU6."""
        name, active = f"relu{len(self._sent)}", self.activations(x).clip(0, ceiling)
        unit = float(np.percentile(active[active > 0], self.percentile)) if active.any() else 1.0
        self._sent[name] = active / (unit := min(unit, ceiling))
        # Starting half-way rounds counts to the nearest, not down.
        cells = Cells(1.0, v_init=0.5, v_th=1.0, reset=self.reset, strict=False)
        shape = signal.shape if signal.size == x.size else (x.size,)
        self.builder.add_cells(name, shape, cells, x.times(1 / unit))
        return Affine.of(name, x.size).times(unit)
