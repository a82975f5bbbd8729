"""A float LIF as the nearest Xylo neuron."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.ir.neurons import View
from neurocomp.ir.observed import Observed, inflow_key
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.weights import row_total
from neurocomp.models.lif import Lif
from neurocomp.targets.grids import Rows, steady
from neurocomp.targets.plain import Drives, refuse, rounding_causes, weight_error
from neurocomp.targets.target import Lowered, Request
from neurocomp.targets.xylo.neuron import (
    HIGHEST,
    LONGEST_DASH,
    MOST_INPUT_SPIKES,
    MOST_SPIKES,
    WIDEST_SHIFT,
    xylo_neurons,
)

ABILITY = (
    "it has lif, if and li neurons that take spikes, decay by powers of two, and reset by "
    "subtraction"
)
_HEADROOM, _USUAL_THRESHOLDS, _USUAL_RATE, _LONG_RUN = 2, 8, 0.2, 256


def _dash(lost: Array, least: int) -> Array:
    """The shift that comes nearest to losing this share in a step."""
    return collapse(
        np.clip(nearest(-np.log2(np.maximum(lost, 1e-9))), least, LONGEST_DASH).astype(np.int64)
    )


@dataclass(eq=False)
class XyloForm:
    """`request.effort` may hold a `trim` on all input, and how far it `follows` a rounded leak."""

    request: Request

    def __post_init__(self) -> None:
        model, chip = self.request.population.model, self.request.chip
        refuse({f"the model {model.name!r}": not isinstance(model, Lif)}, chip, ABILITY)
        assert isinstance(model, Lif)
        refuse(model.extras, chip, ABILITY)
        network = self.request.network
        edges = [network.projections[at] for at in self.request.edges]
        drawn = (network.populations[edge.source].trains for edge in edges)
        means = [
            np.max(own.probability * own.sources)
            for own in drawn
            if own and own.peak > MOST_INPUT_SPIKES
        ]
        lacking = {
            f"over {MOST_INPUT_SPIKES} Poisson spikes a step on one input": [
                mean + 3 * mean**0.5 > MOST_INPUT_SPIKES for mean in means
            ],
            "adaptation": model.adapts,
            "a refractory period": model.pause,
            "a floor (v_min)": model.fires and model.p.v_min > -LARGEST,
            "reset='none'": model.fires and model.p.reset == "none",
            "reset_interval": model.clears is not None,
            "an input of currents (encode it with nc.coding)": [
                network.populations[edge.source].role == "current" for edge in edges
            ],
        }
        refuse(lacking, chip, ABILITY)
        self.model, c = model, model.coefficients
        outputs = {network.nodes[name].population for name in network.nodes.outputs}
        self.most_spikes = 1 if self.request.at in outputs else MOST_SPIKES
        # A shift of 0 would erase a current before it acts, so a plain synapse gets the briefest.
        self.dashes = {"v": _dash(c.leak, 0), "i": _dash(1 - c.keep_i, 1)}
        if model.filtered.any() and any(edge.port == "membrane" for edge in edges):
            self.dashes["i2"] = np.array([1])

    @cached_property
    def _leak_ratio(self) -> Array:
        leak = self.model.coefficients.leak
        return np.where(
            leak > 2.0**-LONGEST_DASH, 2.0 ** -self.dashes["v"] / np.maximum(leak, 1e-9), 1
        )

    @cached_property
    def drives(self) -> Drives:
        """Each spike brings the charge that it brings in float."""
        model, c, effort = self.model, self.model.coefficients, self.request.effort
        follows = self._leak_ratio ** effort.get("follows", 0.5 if model.fires else 1)
        gain = follows * effort.get("trim", 1.0) / model.unit
        charge = np.where(model.filtered, c.synaptic_gain / (1 - c.keep_i), 1)
        second = ("second", gain) if "i2" in self.dashes else ("input", gain)
        ports = {
            "input": ("input", gain * charge / (2.0 ** self.dashes["i"] - 1)),
            "membrane": second,
        }
        rest = (model.p.v_rest - model.origin) * model.leaks
        times = {"tau_mem": model.dt * 2.0 ** self.dashes["v"]} if model.leaks else {}
        times["tau_syn"] = model.dt / -np.log1p(-(2.0 ** -self.dashes["i"]))
        per_bias = c.steady_gain * gain
        return Drives(ports, per_bias, per_bias * (rest + model.p.i_bias), times)

    def native(self) -> dict[str, Any]:
        model = self.model
        own: dict[str, Any] = {"integration": "euler", "v_init": model.origin}
        if model.fires:
            own |= {"reset": "subtract", "strict": False, "max_spikes": self.most_spikes}
        return own | self.drives.times

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.drives.of(self.request), self.request.population.size)

    @cached_property
    def peaks(self) -> Array:
        """Per row, the largest drive. Parallel edges share one weight on the chip, and so add."""
        rows, sums = self.rows, dict[tuple[int, str], Array]()
        for edge in rows.edges.values():
            peaks = edge.weights.row_max(np.abs(edge.weights.values))
            sums[edge.source, edge.port] = sums.get((edge.source, edge.port), 0) + peaks
        return -rows.least_per_row(-np.max([np.zeros(rows.size), *sums.values()], axis=0))

    @cached_property
    def largest_scale(self) -> Array:
        """Per row, the most units for a drive of 1 at which 16 bits hold its states."""
        seen, model = self.request.seen, self.model
        load = _HEADROOM * self._load_seen(seen) if seen and seen.extents else self._load_assumed()
        load = np.maximum(load, _HEADROOM * np.abs(self.drives.quantities(model.p)["bias"]))
        return self.rows.least_per_row(HIGHEST / np.maximum(load, 3.0 if model.fires else 1e-30))

    def _load_seen(self, seen: Observed) -> Array:
        model, gains = self.model, self.drives.ports
        low, high = seen.extents.get("v", (model.origin, model.origin))
        loads = [np.maximum(model.origin - low, high - model.origin) / model.unit]
        if "i" in seen.extents:
            loads.append(seen.extents["i"].magnitude * gains["input"][1])
        for port, (_, gain) in gains.items():
            if extent := seen.extents.get(inflow_key(port, False)):
                loads.append(2 * extent.magnitude * gain + model.fires)
        return np.asarray(np.max(np.broadcast_arrays(*loads), axis=0))

    def _load_assumed(self) -> Array:
        in_i, in_v = 2.0 ** self.dashes["i"], np.minimum(2.0 ** self.dashes["v"], _LONG_RUN)
        mean, variance = np.zeros(1), np.zeros(1)
        for weights in (edge.weights for edge in self.rows.edges.values()):
            mean = mean + _USUAL_RATE * row_total(weights, weights.values)
            variance = variance + _USUAL_RATE * row_total(weights, weights.values**2)
        current = np.abs(mean) * in_i + 5 * np.sqrt(variance * in_i)
        if self.model.fires:
            return np.asarray(np.maximum(current, _USUAL_THRESHOLDS))
        bias = np.abs(self.drives.quantities(self.model.p)["bias"])
        level = (np.abs(mean) * in_i + bias) * in_v + 5 * in_i * np.sqrt(variance * in_v)
        return np.asarray(np.maximum(current, level))

    def lower(self, shift: int) -> Lowered:
        model, rows, largest = self.model, self.rows, 2 ** (self.request.weight_bits - 1) - 1
        scale = np.minimum(self.largest_scale, largest * 2.0**shift / np.maximum(self.peaks, 1e-30))
        scale = np.maximum(np.floor(scale + 1e-4), 1) if model.fires else steady(scale)
        stored = WeightFormat("mixed", shift, self.request.weight_bits)
        grain = 2.0**shift / scale[rows.rows]
        steps = np.clip(np.rint(rows.values / grain), -largest, largest)
        rounded, scale = rows.by_edge(steps * grain), rows.per_neuron(scale)
        errors = {at: weight_error(edge, rounded[at], stored) for at, edge in rows.edges.items()}
        edges = {
            at: [_stored(rows.edges[at], values, stored)]
            for at, values in rows.by_edge(steps).items()
        }
        per_current = self.drives.ports["input"][1] * (1 - 2.0 ** -self.dashes["i"]) * scale
        views = {
            "v": View("v", collapse(model.unit / scale), model.origin),
            "i": View("i", collapse(1 / per_current), model.p.i_bias),
        }
        bias = nearest(self.drives.quantities(model.p)["bias"] * scale)
        threshold = scale if model.fires else None
        causes = self._causes(scale) | rounding_causes(errors.values(), rows.size)
        return Lowered(
            xylo_neurons(self.dashes, threshold, bias, self.most_spikes, views),
            edges,
            estimate=math.hypot(*causes.values()),
            cause=max(causes, key=causes.__getitem__),
            weight_errors=errors,
            notes=list(self._notes()),
            formulas=self.drives,
            scale=scale,
            factors={"v": scale, "bias": scale},
        )

    def _causes(self, scale: Array) -> dict[str, float]:
        """Rough shares, which mostly serve to name the cause of a refusal."""
        model, in_v = self.model, np.minimum(2.0 ** self.dashes["v"], _LONG_RUN)
        drained = 0.5 * (1 + 2.0 ** self.dashes["i"]) * in_v / scale
        swing = 1 if model.fires else HIGHEST / scale / _USUAL_THRESHOLDS
        causes = {
            "its decays round down": float(np.median(drained / swing)),
            "tau_mem is rounded to a power of two steps": 0.5 * np.abs(self._leak_ratio - 1).max(),
            "Xylo has no synapse without a current": 0.3 * np.max(~model.filtered / in_v),
            "Xylo's neurons start at their reset value": 0.05
            * np.any(model.p.v_init != model.origin),
        }
        if model.fires:
            causes["Xylo resets by subtraction"] = 0.15 * (model.p.reset == "value")
            causes["Xylo's hidden neurons fire in bursts, and its outputs do not"] = 0.02 * (
                model.p.max_spikes != self.most_spikes
            )
        return causes

    def _notes(self) -> Sequence[str]:
        if (trim := self.request.effort.get("trim", 1.0)) == 1:
            return ()
        name = self.request.population.name
        return [f"the input of {name} is scaled by {trim:.3f}, fitted to its float rate"]


def _stored(edge: Projection, steps: Array, stored: WeightFormat) -> Projection:
    return replace(edge, weights=edge.weights.with_values(steps.astype(np.int16)), format=stored)


def common_shift(forms: Sequence[XyloForm]) -> int:
    """The weights' left shift: the widest that leaves each population most of its 8 bits."""
    shifts = [WIDEST_SHIFT]
    for form in (form for form in forms if form.peaks.any()):
        fed = form.peaks > 0
        room = np.median(form.largest_scale[fed] * form.peaks[fed]) / (
            2**form.request.weight_bits / 2
        )
        shifts.append(math.floor(math.log2(room) + 0.5))
    return max(min(shifts), 0)
