"""A float neuron as the nearest TrueNorth neuron: it adds its input, and leaks by a constant."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.base.errors import FitError
from neurocomp.ir.findings import WeightError
from neurocomp.ir.neurons import View
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.projection import Projection
from neurocomp.models.lif import Lif
from neurocomp.targets.grids import Grid, Rows, steady
from neurocomp.targets.plain import Drives, refuse, rounding_causes, weight_error
from neurocomp.targets.target import Helper, Lowered, Request
from neurocomp.targets.truenorth.neuron import LARGEST_THRESHOLD, LARGEST_WEIGHT, truenorth_neurons
from neurocomp.targets.truenorth.partial_sums import partial_sums
from neurocomp.targets.truenorth.weights import CODES, FOUR_AXONS, STORED, Code, fan_in, on_axon

ABILITY = (
    "it has if neurons that take single spikes, fire once a step at most, and reset to a value or "
    "by subtraction; a lif's leak becomes a constant"
)
_USUAL_LEVEL = 0.5  # Of the threshold: where a neuron that fires is, on average.
_LARGEST_SCALE = 3840
# The rms errors of the weights: good enough, the same when `fine`, and worse than partial sums.
_GOOD, _FINE, _POOR = 0.12, 0.02, 0.25
_SHARE_IN_LOOPS = 7 / 8  # Of a core's axons. Its neurons must also feed other cores.


@dataclass(eq=False)
class TrueNorthForm:
    """`request.effort` may hold `fine`, `split`, `level` (to leak at), `depth` and `trim`."""

    request: Request

    def __post_init__(self) -> None:
        model, chip, network = (
            self.request.population.model,
            self.request.chip,
            self.request.network,
        )
        refuse({f"the model {model.name!r}": not isinstance(model, Lif)}, chip, ABILITY)
        assert isinstance(model, Lif)
        refuse(model.extras, chip, ABILITY)
        sources = [network.populations[network.projections[at].source] for at in self.request.edges]
        lacking = {
            "a read-out, as only spikes leave it": not model.fires,
            "adaptation": model.adapts,
            "a refractory period": model.pause,
            "several spikes in a step": model.graded
            or [s.trains.peak > 1 for s in sources if s.trains],
            "reset_interval": model.clears is not None,
            "an input of currents (encode it with nc.coding)": [
                s.role == "current" for s in sources
            ],
        }
        refuse(lacking, chip, ABILITY)
        refuse({"reset='none'": model.p.reset == "none"}, chip, ABILITY)
        self.model, self.effort = model, self.request.effort

    @cached_property
    def drives(self) -> Drives:
        """A spike brings all its charge at once."""
        model, c = self.model, self.model.coefficients
        gain = self.effort.get("trim", 1.0) / model.unit
        charge = np.where(model.filtered, c.synaptic_gain / (1 - c.keep_i), 1)
        rest = (model.p.v_rest - model.origin) * model.leaks
        per_bias = c.steady_gain * gain
        offset = per_bias * (rest + model.p.i_bias)
        if model.leaks:
            # A bias that only tends to the threshold must not add up to it.
            level = self.effort.get("level", _USUAL_LEVEL)
            settles = (per_bias * model.p.bias + offset) / c.leak
            offset = offset - c.leak * np.where(settles <= 1, np.maximum(settles, level), level)
        return Drives(
            {"input": ("input", gain * charge), "membrane": ("input", gain)}, per_bias, offset
        )

    @cached_property
    def _floor(self) -> Array:
        """In thresholds below the reset. A constant leak needs one, or it would sink for good."""
        given = (self.model.origin - self.model.p.v_min) / self.model.unit
        return np.asarray(
            np.minimum(given, self.effort.get("depth", 0.0)) if self.model.leaks else given
        )

    def native(self) -> dict[str, Any]:
        model, p = self.model, self.model.p
        per_bias = model.dt / p.tau_mem / model.unit
        own = {"model": "if", "integration": "euler", "tau_syn": 0.0, "i_bias": 0.0}
        own["reset"] = "value" if p.reset == "value" else "subtract"
        own["bias"] = self.drives.quantities(p)["bias"] / per_bias
        return own | ({"v_min": model.origin} if model.leaks else {})

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.drives.of(self.request), self.request.population.size)

    @cached_property
    def _in_loop(self) -> bool:
        network, at = self.request.network, self.request.at
        graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in network.projections)
        return at in graph and any(nx.has_path(graph, after, at) for after in graph[at])

    def _code(self) -> tuple[Code, Grid] | None:
        """The one with the fewest axons that is good enough; None for partial sums."""
        trained = self.request.network.trained_for is not None
        axons = (self.request.chip.core.input_axons or 256) * (
            _SHARE_IN_LOOPS if self._in_loop else 1
        )
        sources = fan_in(self.rows, structural=trained)
        fitting = [
            c
            for c in CODES
            if c.axons * sources <= axons and 2 * c.top <= 2**self.request.weight_bits
        ]
        if trained and not fitting:
            raise FitError(
                f"a neuron has {sources:,} sources, but training is for up to {axons:.0f}; use a "
                "sparse matrix or a convolution, or train in float and compile"
            )
        good = _FINE if self.effort.get("fine") else _GOOD
        if trained:  # Always the same while it learns; and that one again once it is rounded.
            fitting, good = [code for code in fitting if code.axons <= FOUR_AXONS.axons], 1e-6
            if len(np.unique(self.rows.values)) > 2 * FOUR_AXONS.top * self.rows.count:
                fitting = fitting[-1:]
        for code in fitting:
            if (grid := code.fit(self.rows)).error <= good:
                return code, grid
        if not fitting:
            return None
        poor = self.effort.get("split", grid.error > _POOR) and FOUR_AXONS.axons * sources > axons
        return None if poor and not (trained or self._in_loop) else (code, grid)

    def lower(self) -> Lowered:
        rows, bias = self.rows, self.drives.quantities(self.model.p)["bias"]
        largest = np.minimum(LARGEST_WEIGHT / np.maximum(np.abs(bias), 1e-30), _LARGEST_SCALE)
        if (chosen := self._code()) is None:
            sums = partial_sums(self.request, rows.edges, largest)
            errors = {at: weight_error(*own, FOUR_AXONS) for at, own in sums.rounded.items()}
            return self._assemble(
                sums.scale, sums.edges, errors, sums.helper, float(np.median(sums.portion))
            )
        code, grid = chosen
        fed = np.bincount(rows.rows, grid.levels != 0, rows.count) > 0
        largest = rows.least_per_row(largest)
        unit = np.clip(np.floor(largest * grid.spacing), 1, code.largest_unit)
        scale = steady(np.where(fed, unit / grid.spacing, np.floor(largest).clip(1)))
        edges: dict[int, list[Projection]] = {at: [] for at in rows.edges}
        for axon in code.spell(grid, rows.rows):
            for at, values in rows.by_edge(axon.levels * unit[rows.rows]).items():
                edges[at] += [on_axon(rows.edges[at], values, axon.type)] if values.any() else []
        rounded = rows.by_edge(grid.levels * grid.spacing[rows.rows])
        errors = {at: weight_error(edge, rounded[at], code) for at, edge in rows.edges.items()}
        return self._assemble(rows.per_neuron(scale), edges, errors)

    def _assemble(
        self,
        scale: Array,
        edges: dict[int, list[Projection]],
        errors: dict[int, WeightError],
        helper: Helper | None = None,
        portion: float = 0,
    ) -> Lowered:
        model, p, name = self.model, self.model.p, self.request.population.name
        floored = model.leaks or bool((p.v_min > -LARGEST).any())
        bias = self.drives.quantities(p)["bias"]
        given = {
            "leak": nearest(bias * scale),
            "alpha": np.floor(scale * (1 + 1e-6)) + 1 if p.strict else np.ceil(scale * (1 - 1e-6)),
            "beta": nearest(np.minimum(self._floor * scale, LARGEST_THRESHOLD)),
            "gamma": p.reset != "value",
            "kappa": floored,
            "v0": nearest((p.v_init - model.origin) / model.unit * scale),
        }
        views = {"v": View("v", collapse(model.unit / scale), model.origin)}
        causes = rounding_causes(errors.values(), self.rows.size) | {
            "TrueNorth leaks by a constant, and no further than the reset": 0.2 * model.leaks,
            "TrueNorth has no synaptic current": 0.15 * model.filtered.any(),
            "its partial sums come in coarse portions": min(0.2 * portion, 0.5),
            "its bias is rounded": float(np.median(np.minimum(5 / scale, 10 * np.abs(bias)))),
        }
        notes = [f"{name} leaks by a constant, in place of its exponential"] * model.leaks
        notes += [f"{name} takes its input as partial sums, which are approximate"] * bool(helper)
        if (trim := self.effort.get("trim", 1.0)) != 1:
            notes.append(f"the input of {name} is scaled by {trim:.3f}, fitted to its float rate")
        stored = replace(STORED, bits=self.request.weight_bits)  # They limit the levels.
        return Lowered(
            truenorth_neurons(given, views, bottomless=not floored),
            {at: [replace(part, format=stored) for part in parts] for at, parts in edges.items()},
            estimate=math.hypot(*causes.values()),
            cause=max(causes, key=causes.__getitem__),
            weight_errors=errors,
            notes=notes,
            formulas=None if helper else self.drives,
            scale=scale,
            factors={"v": scale, "bias": scale},
            helper=helper,
        )
