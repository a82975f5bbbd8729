"""NIR's neurons, under one framework's rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Shape
from neurocomp.formats.folding.cells import Cells, snntorch_reset
from neurocomp.formats.nir.linear import per_element, real
from neurocomp.formats.nir.rules import EXPORTERS, PLAIN, Kind, Rule, Stage

_SLOWEST = 1e5  # Steps. A slower time constant means that dt is in the wrong unit.
_UNBOUNDED = ("tau", "tau_mem", "tau_syn", "r", "w_in")  # Infinite where nothing decays.
_Field = Callable[..., Array]


@dataclass(frozen=True)
class Stepping:
    """What the file does not say. `step` is as the exporter states it."""

    exporter: str | None
    step: float
    reset: str | None
    reset_delay: bool
    max_spikes: int | None
    v_min: float | None

    @property
    def rule(self) -> Rule:
        return PLAIN if self.exporter is None else EXPORTERS[self.exporter]

    @property
    def dt(self) -> float:
        """The step in the file's unit of time."""
        return self.rule.file_step(self.step)

    def cells(
        self, kind: str, fields: Mapping[str, Any], shape: Shape, fires: bool, recurrent: bool
    ) -> Cells:
        def field(name: str, default: float | None = None) -> Array:
            stored = np.asarray(fields.get(name))
            endless = name in _UNBOUNDED and stored.dtype.kind == "f" and np.isinf(stored).any()
            values = stored.astype(float) if endless else real(fields, name, default)
            return collapse(per_element(values, shape, name))

        if (own := self.rule.kinds.get(kind)) is None:
            raise GraphError(
                f"it is a {kind}, but {self.exporter} is known to write only "
                f"{', '.join(self.rule.kinds)}; dt= without exporter= reads it by the plain rule"
            )
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            cells = self._linear_part(kind, own, field)
        if not np.isfinite(cells.gain).all():
            raise GraphError("its r, w_in or time constant gives its input no finite effect")
        starts = [name for name in self.rule.starts_at if name in fields]
        cells = replace(cells, v_init=field(starts[0]) if starts else 0.0)
        return self._firing(cells, kind, own, field, recurrent) if fires else cells

    def _linear_part(self, kind: str, own: Kind, field: _Field) -> Cells:
        if kind in ("I", "IF"):
            self._require_step(own, np.ones(1), field("r"))
            return Cells(keep_v=1.0, gain=own.into_v(Stage(self.dt, 1.0, field("r"))))
        tau = field("tau_mem" if "Cuba" in kind else "tau")
        self._require_step(own, tau, field("r"))
        v = self._stage(tau, field("r"))
        cells = Cells(v.kept, own.into_v(v), v_rest=field("v_leak"))
        if "Cuba" not in kind:
            return cells
        i = self._stage(field("tau_syn"), field("w_in", 1))
        return replace(cells, keep_i=i.kept, gain=cells.gain * own.into_i(i))

    def _stage(self, tau: Array, factor: Array) -> Stage:
        rate = self.dt / tau
        kept = self.rule.keep(rate)
        unlikely = (tau <= 0) | (kept < -1e-5) | (np.isfinite(tau) & (rate < 1 / _SLOWEST))
        if unlikely.any() and not self.rule.bounded:
            raise GraphError(
                f"its time constant is {tau[unlikely][0] / self.dt:.3g} steps of {self.dt:g}, "
                "which cannot be; check dt= (in the file's unit, usually seconds) and exporter="
            )
        return Stage(rate, np.maximum(kept, 0), factor)

    def _require_step(self, own: Kind, tau: Array, r: Array) -> None:
        """Some exporters' r gives their step away."""
        steps = own.written_step(tau, r) if own.written_step else np.zeros(0)
        if (other := steps[np.abs(steps / self.step - 1) > 1e-3]).size:
            raise GraphError(
                f"{self.exporter} would write this r for a step of {other[0]:.4g}, not "
                f"{self.step:g}; pass that as dt=, or check exporter="
            )

    def _firing(self, cells: Cells, kind: str, own: Kind, field: _Field, recurrent: bool) -> Cells:
        if self.reset is None:
            raise GraphError(
                f"the file cannot tell how it resets: pass reset='subtract' ({self.exporter}'s "
                "default) or reset='value'. nc.from_torch reads that from the model itself"
            )
        if self.reset not in own.resets:
            raise GraphError(f"a {kind} of {self.exporter} has only reset={own.resets[0]!r}")
        cells = replace(
            cells,
            v_th=field("v_threshold"),
            v_reset=field("v_reset", 0) if self.reset == "value" else 0.0,
            reset=self.reset,
            strict=self.rule.strict,
            max_spikes=self.max_spikes or self.rule.max_spikes.get(self.reset, 1),
            v_min=self.v_min,
        )
        if self.exporter != "snntorch":
            return cells
        return snntorch_reset(cells, self.reset_delay, kind == "CubaLIF", recurrent)
