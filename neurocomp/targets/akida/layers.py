"""Stateless float layers in integers: activations of a few bits, max pooling, and the output."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.step import StepBuilder
from neurocomp.ir.weights import Kernel, Weights
from neurocomp.models.largest import Largest
from neurocomp.models.lif import Lif
from neurocomp.targets.grids import Rows, fit_grid, steady
from neurocomp.targets.plain import Drives, refuse, rounding_causes, weight_error
from neurocomp.targets.target import Lowered, Request

ABILITY = (
    "it has stateless layers of 1, 2 or 4 bits, and no time; nc.training.from_ann(..., "
    "chip='akida') makes them from a ReLU network"
)
LEVELS, PIXEL_LEVELS = (1, 3, 15), 255
STEP_BITS = 6  # A level's width is documented as a real number, and is kept to this many bits.
_PIXEL_SCALE, _LARGEST_SCALE = 2.0**14, 2.0**16


def lower_layer(request: Request) -> Lowered:
    model, chip, network = request.population.model, request.chip, request.network
    edges = [network.projections[at] for at in request.edges]
    refuse(
        {f"the model {model.name!r}, as it is set here": not _is_stateless(model)}, chip, ABILITY
    )
    refuse({"a delay": [edge.longest_delay for edge in edges]}, chip, "give its edges delay=0")
    spikes = [network.populations[edge.source].role in ("spikes", "poisson") for edge in edges]
    refuse({"an input of spikes, only one of kind='current'": spikes}, chip, ABILITY)
    if isinstance(model, Largest):
        return _pooling(request, model)
    assert isinstance(model, Lif)
    refuse(model.extras, chip, ABILITY)
    currents = [network.populations[edge.source].role == "current" for edge in edges]
    levels = (*LEVELS, *[PIXEL_LEVELS] * any(currents))
    lacking = {
        f"max_spikes={getattr(model.p, 'max_spikes', 1)}": model.fires
        and model.p.max_spikes not in levels,
        "a layer with other than one edge into it, such as a residual sum": len(edges) != 1,
    }
    refuse(lacking, chip, ABILITY)
    gain = 1 / model.unit
    offset = (model.p.v_rest - model.origin + model.p.i_bias) * gain
    drives = Drives(dict.fromkeys(model.ports, ("input", gain)), gain, offset)
    return (_encoding if any(currents) else _weighted)(request, model, drives)


def _is_stateless(model: object) -> bool:
    if isinstance(model, Largest):
        return bool(model.p.counts)
    if not isinstance(model, Lif) or model.adapts or model.exact or model.filtered.any():
        return False
    plain = not model.fires or (
        model.p.reset in ("value", "subtract")
        and not (model.pause.any() or model.p.strict or (model.p.v_min > -LARGEST).any())
    )
    return plain and bool(np.allclose(model.coefficients.leak, 1, 1e-9, 0))


def _neurons(model: Lif, drives: Drives, scale: Array, compartments: int) -> Neurons:
    """A level for each step by which the sum is above the threshold, which is the negated bias."""
    b = StepBuilder(32)
    v, spike = (b.port("input") + b.register("bias")).saturate(32 - STEP_BITS), None
    bias = drives.quantities(model.p)["bias"] * scale
    registers = {"bias": whole_bias(bias, scale) if model.fires else nearest(bias)}
    if model.fires:
        step = np.maximum(nearest(scale * 2**STEP_BITS), 1)
        registers |= {"step": step, "below": np.ceil(step / 2**STEP_BITS) - 1}
        spike, width = v > b.register("below"), b.register("step")
        if model.graded:
            more = (v << STEP_BITS) // width - 1
            spike += more.at_least(0).at_most(model.p.max_spikes - 1)
        v = spike.choose(0, v)
    views = {"v": View("v", collapse(model.unit / scale), model.origin)}
    step_of = b.finish({"v": v}, spike, model.graded)
    initial = int32_registers({"v": 0})
    return Neurons(step_of, int32_registers(registers), initial, views, compartments=compartments)


def whole_bias(bias: Array, scale: Array) -> Array:
    """Where a level is a whole number of units, rounding the bias down changes no level."""
    return np.where(scale % 1 == 0, np.floor(bias + 1e-6), nearest(bias))


def _encoding(request: Request, model: Lif, drives: Drives) -> Lowered:
    """The host turns real inputs into levels, each by itself."""
    ((at, edge),) = drives.of(request).items()
    listed = edge.weights.to_sparse()
    alone = model.fires and np.array_equal(listed.targets, listed.sources)
    refuse({"weights on real inputs": not alone}, request.chip, ABILITY)
    scale = np.array([_PIXEL_SCALE])
    return Lowered(
        _neurons(model, drives, scale, compartments=0),
        {at: [edge.scaled(_PIXEL_SCALE)]},
        estimate=0.0,
        formulas=drives,
        scale=scale,
        factors={"v": scale, "bias": scale},
    )


def _pooling(request: Request, model: Largest) -> Lowered:
    b, ports = StepBuilder(32), model.ports[: model.p.candidates]
    edges = {at: request.network.projections[at] for at in request.edges}
    picks = all(np.isin(edge.weights.values, (0, 1)).all() for edge in edges.values())
    biased = [getattr(model.p, f"bias_{port}").any() for port in ports]
    currents = [request.network.populations[e.source].role == "current" for e in edges.values()]
    refuse(
        {"a max that is no pooling of levels": [not picks, *biased, *currents]},
        request.chip,
        ABILITY,
    )
    largest = reduce(lambda x, y: x.at_least(y), map(b.port, ports)).clamp(16)
    step, stored = b.finish({"v": largest}, largest, graded=True), WeightFormat("excitatory", 0, 1)
    neurons = Neurons(
        step, {}, int32_registers({"v": 0}), {"v": View("v", np.ones(1))}, compartments=0
    )
    parts = {at: [edge.in_integers(edge.weights.values, stored)] for at, edge in edges.items()}
    return Lowered(neurons, parts, estimate=0.0)


def _weighted(request: Request, model: Lif, drives: Drives) -> Lowered:
    ((at, edge),) = drives.of(request).items()
    bits = 4 if request.weight_bits >= 4 else 2
    levels, spacing = rounded_weights(edge.weights, bits)
    rows, stored = Rows({at: edge}, request.population.size), WeightFormat("mixed", 0, bits)
    scale = rows.per_neuron(steady(1 / spacing))
    error = weight_error(edge, levels * edge.weights.spread(1 / scale), stored)
    causes = rounding_causes([error], rows.size)
    if np.max(scale) > _LARGEST_SCALE and model.fires:  # Such weights move no level.
        levels = np.where(edge.weights.spread(scale) > _LARGEST_SCALE, 0, levels)
        scale = np.minimum(scale, _LARGEST_SCALE)
    return Lowered(
        _neurons(model, drives, scale, compartments=1),
        {at: [edge.in_integers(levels, stored)]},
        estimate=math.hypot(*causes.values()),
        cause=next(iter(causes)),
        weight_errors={at: error},
        formulas=drives,
        scale=scale,
        factors={"v": scale, "bias": scale},
    )


def rounded_weights(weights: Weights, bits: int) -> tuple[Array, Array]:
    """Whole weights, and their spacing for each neuron or channel.

    A separable kernel's are products of a depthwise and a pointwise weight of these bits.
    """
    most = 2 ** (bits - 1) - 1
    if isinstance(weights, Kernel) and (factors := separated(weights)):
        depthwise, widths = _by_row(factors[0], most)
        pointwise, spacing = _by_row(factors[1] * widths, most)
        return pointwise[:, :, None, None] * depthwise, spacing
    rows = Rows({0: Projection("", 0, 0, "", weights, 0)}, weights.shape[0])
    grid = fit_grid(rows.values, rows.rows, rows.count, [(-most, most)])
    spacing = np.where(
        np.bincount(rows.rows, grid.levels != 0, rows.count) > 0, grid.spacing, 2.0**-8
    )
    return grid.levels.reshape(weights.values.shape), spacing


def _by_row(values: Array, most: int) -> tuple[Array, Array]:
    rows = np.arange(len(values)).repeat(values[0].size)
    grid = fit_grid(values.ravel(), rows, len(values), [(-most, most)])
    return grid.levels.reshape(values.shape), grid.spacing


def separated(kernel: Kernel) -> tuple[Array, Array] | None:
    """(in, height, width) and (out, in), if all filters on each channel are multiples of one."""
    values = kernel.values
    if kernel.groups > 1 or min(values.shape[:2]) < 2 or values[0, 0].size < 2:
        return None
    strongest = np.abs(values).sum(axis=(2, 3)).argmax(axis=0)
    depthwise = values[strongest, np.arange(values.shape[1])].astype(np.float64)
    norms = np.maximum(np.sum(depthwise**2, axis=(1, 2)), 1e-300)
    pointwise = np.einsum("oihw,ihw->oi", values, depthwise) / norms
    error = np.abs(pointwise[:, :, None, None] * depthwise - values).max()
    return (depthwise, pointwise) if error <= 1e-6 * np.abs(values).max() else None
