"""What the two integer forms of the LIF family share: drives, loads, and the firing rule.

On the chip, v counts from the reset value and u from the level at which `i_bias` holds the
current. So the plain neuron stays Lava's stock LIF, whatever its resting point or bias.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.observed import Observed
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.step import NOISE_DEVIATION, NOISE_REACH, Step
from neurocomp.models.lif import ENDLESS, Coefficients, Lif
from neurocomp.targets.loihi.compartment import STATE_BITS, Compartment, require_countable
from neurocomp.targets.loihi.lowering import TINY, Inflow, Load, Lowering, Scaled, largest_of
from neurocomp.targets.target import Feed

# Without a leak nothing settles: the steps to leave room for, and those over which errors add up.
_LONG_RUN, _SHORT_RUN = 1024, 64
_SIGMAS = 5


class LifLowering(Lowering):
    """`coefficients` are the model's, as far as this form's registers can hold them.

    `trim` is a factor on all input, fitted to make up for what else is lost.
    """

    per_neuron_scales = True

    def __init__(
        self, model: Lif, arithmetic: Arithmetic, coefficients: Coefficients, trim: float = 1.0
    ) -> None:
        self.trim = trim
        self.model, self.arithmetic, self.coefficients = model, arithmetic, coefficients
        self.fires = model.fires
        self.has_floor = model.fires and bool((model.p.v_min > -LARGEST).any())
        # Whether it makes no difference how far v goes past the threshold.
        self.forgets = model.fires and model.p.reset == "value" and not model.graded
        self.leaky = model.coefficients.leak > 2 / ENDLESS
        if model.fires:
            self.ties = "stay" if model.p.strict else "fire"

    def feeds(self, port: str, current: bool) -> list[Feed]:
        gains = self.gains(self.model.p, self.coefficients, port, current)
        port = port if self.model.filtered.any() or port == "inh" else "input"
        return [Feed(port, collapse(gain), later) for later, gain in enumerate(gains)]

    def gains(self, p: Any, c: Coefficients, port: str, current: bool) -> list[Any]:
        """The drive per unit of weight, in the step of arrival and in any after it."""
        filtered, unit = (p.tau_syn > 0) & (port == "input"), self._unit(p) / self.trim
        if port == "inh":
            return [((p.tau_syn_inh > 0) * c.inhibitory_gain + (p.tau_syn_inh == 0)) / unit]
        if not current:
            return [(filtered * c.synaptic_gain + ~filtered) / unit]
        total = c.steady_gain * (1 - filtered * c.keep_i) / unit
        if not (self.model.exact and filtered.any()):
            return [total]
        # A current that is held for a step has charged the synapse only in part by its end.
        own = self.model.coefficients
        early = (1 - own.synaptic_gain / own.steady_gain) / (1 - own.keep_i)
        share = np.where(self.model.filtered, early, 1.0)
        return [total * share, total * (1 - share)]

    def quantities(self, p: Any, c: Coefficients) -> dict[str, Any]:
        """Each register and initial state before it is scaled and rounded."""
        model, unit, one = self.model, self._unit(p), c.leak * 0 + 1
        origin = p.v_reset if model.fires else p.v_rest
        kept = {"u": c.keep_i, "v": 1 - c.leak, "a": c.keep_a, "u_inh": c.keep_inh}
        found = {f"keep_{name}": share for name, share in kept.items()}
        found |= {f"lose_{name}": 1 - share for name, share in kept.items()} | {"lose_v": c.leak}
        rest = (p.v_rest - origin) * model.leaks
        found["bias"] = c.steady_gain * (rest + (p.bias + p.i_bias) * self.trim) / unit
        found["v"] = (p.v_init - origin) / unit
        before = c.keep_i.clip(2**-6, None) if model.exact else 1  # The step decays it first.
        found["u"] = -p.i_bias * (p.tau_syn > 0) * c.synaptic_gain / before / unit
        if model.streams:
            found["noise"] = model.noise_in_a_step(p, c) / NOISE_DEVIATION / unit
        if model.fires:
            found["u_reset"] = found["u"]
            found |= {"threshold": one * (1 - 1e-12 * (not p.strict)), "drop": one}
            found["floor"] = (p.v_min - origin) / unit
        if model.adapts:
            found["a_step"] = -c.adaptive_gain * p.adapt_step / unit
        return found

    def _unit(self, p: Any) -> Any:
        return p.v_th - p.v_reset if self.model.fires else 1.0

    @cached_property
    def own(self) -> dict[str, Array]:
        return self.quantities(self.model.p, self.coefficients)

    @cached_property
    def _drive_per_unit(self) -> dict[str, Array]:
        """For all states but `v`. Exact integration records them after a step's decay."""
        model, c = self.model, self.coefficients
        keep_i = np.where(model.filtered & model.exact, np.maximum(c.keep_i, 2**-12), 1)
        keep_a = c.keep_a if model.exact else 1
        keep_inh = np.where((c.keep_inh > 0) & model.exact, c.keep_inh, 1)
        return {
            "u": c.synaptic_gain / keep_i / model.unit,
            "u_inh": c.inhibitory_gain / keep_inh / model.unit,
            "a": -c.adaptive_gain / keep_a / model.unit,
        }

    def build_ups(self, run: int = _SHORT_RUN) -> tuple[Array, Array, Array]:
        """What 1 in every step adds up to in u, in v and in a."""
        c = self.coefficients
        in_v = np.where(self.leaky, 1 / np.maximum(c.leak, TINY), run)
        return 1 / (1 - c.keep_i), in_v, 1 / np.maximum(1 - c.keep_a, TINY) * self.model.adapts

    @cached_property
    def in_currents(self) -> dict[str, tuple[str, Array]]:
        """For each synaptic current, its port and what 1 in every step adds up to in it."""
        c = self.coefficients
        second = {"u_inh": ("inh", 1 / (1 - c.keep_inh))} if self.model.has_two_currents else {}
        return {"u": ("input", 1 / (1 - c.keep_i)), **second}

    def build_up(self) -> float:
        in_v = self.build_ups(_LONG_RUN)[1]
        return max(float(np.max(in_u * in_v)) for _, in_u in self.in_currents.values())

    def _voltage(self, inflows: Mapping[str, Inflow], run: int) -> tuple[Array, Array, Array]:
        """The range of the level at which v would settle without firing, and its deviation."""
        in_v, fast = self.build_ups(run)[1], inflows.get("membrane", Inflow.none())
        slow = [
            (inflows.get(port, Inflow.none()), in_u) for port, in_u in self.in_currents.values()
        ]
        low, high = (
            (sum(own[end] * in_u for own, in_u in slow) + fast[end] + self.own["bias"]) * in_v
            for end in (0, 1)
        )
        variance = sum(
            own.variance * ((in_u * in_v) ** 2 / np.maximum(2 * (in_u + in_v) - 3, 1))
            for own, in_u in slow
        )
        noise = (self.own.get("noise", 0) * NOISE_DEVIATION) ** 2 / 2
        return low, high, np.sqrt(variance + (fast.variance + noise) * in_v)

    def load_under(self, inflows: Mapping[str, Inflow], depth: float) -> Load:
        (_, in_v, in_a), inflow, currents = self.build_ups(_LONG_RUN), largest_of(inflows), {}
        for name, (port, in_u) in self.in_currents.items():
            slow = inflows.get(port, Inflow.none())
            u = np.maximum(-slow.low, slow.high) * in_u + _SIGMAS * np.sqrt(
                slow.variance * in_u / 2
            )
            currents[name] = np.maximum(u, slow.largest)
        low, high, deviation = self._voltage(inflows, _LONG_RUN)
        down, up = (np.maximum(end + _SIGMAS * deviation, inflow) for end in (-low, high))
        if not self.fires:
            return Load(inflow, {**currents, "v": np.maximum(down, up)})
        step = np.abs(self.own.get("a_step", 0))
        a = np.minimum(step * in_a, depth / in_v + 2 * step)
        v = down + np.minimum(a * in_v, 1) if self.forgets else np.maximum(down, up)
        depth = np.maximum(depth, 2 * inflow)
        if self.forgets:
            depth = np.minimum(depth, -self.own["floor"])
        currents = {name: np.minimum(u, depth + 4 * inflow) for name, u in currents.items()}
        return Load(inflow, {**currents, "v": np.minimum(v, depth), "a": a})

    def load_seen(self, seen: Observed, inflow: Array, headroom: float, depth: float) -> Load:
        model = self.model

        def farthest(name: str, origin: Any) -> Array:
            low, high = seen.extents.get(name, (origin, origin))
            return np.atleast_1d(np.maximum(origin - low, high - origin))

        u = farthest("i", model.p.i_bias) * self._drive_per_unit["u"]
        a = farthest("a", 0.0) * -self._drive_per_unit["a"]
        v = farthest("v", model.origin) / model.unit * headroom
        states = {"u": np.maximum(u, inflow) * headroom, "a": a * headroom}
        if model.has_two_currents:
            u_inh = farthest("i_inh", 0.0) * self._drive_per_unit["u_inh"]
            states["u_inh"] = np.maximum(u_inh, inflow) * headroom
        if self.forgets:
            lowest = seen.extents["v"].low if "v" in seen.extents else model.origin
            v = np.minimum((model.origin - lowest) / model.unit * headroom, depth)
        elif self.fires:
            v = v + 1 + states["u"]  # The record shows v only after the subtraction.
        return Load(inflow * headroom, {**states, "v": v})

    def signal(self, inflows: Mapping[str, Inflow], seen: Observed | None) -> float:
        if self.fires:
            return 1.0
        if seen and seen.swing:
            return seen.swing
        low, high, deviation = self._voltage(inflows, _SHORT_RUN)
        squares = np.maximum(-low, high) ** 2 + deviation**2 + self.own["v"] ** 2
        return float(np.sqrt(np.mean(squares))) or 1.0

    def state_limits(self, load: Load) -> dict[str, Array]:
        """For each state, the most units per unit of drive at which it holds its load."""
        floors = {"u": 2 * np.abs(self.own["u"]), "a": np.abs(self.own.get("a_step", 0))}
        floors["v"] = np.maximum(2 * np.abs(self.own["v"]), 1.1 * self.fires)
        if self.model.streams:
            floors["v"] = floors["v"] + 2 * NOISE_REACH * self.own["noise"]
        if self.model.has_two_currents:
            floors["u_inh"] = np.zeros(1)
        return {
            name: 0.98
            * 2 ** (STATE_BITS - 1)
            / np.maximum(np.maximum(load.states[name], least), TINY)
            for name, least in floors.items()
            if name != "a" or self.model.adapts
        }

    def compartment(self, used: frozenset[str]) -> Compartment:
        model = self.model
        require_countable(model.pause, model.dt, self.arithmetic)
        return Compartment(
            fires=model.fires,
            reset=model.p.reset if model.fires else "value",
            refractory=bool(model.pause.any()),
            bursts=model.graded,
            floor=self.has_floor,
            adaptive=model.adapts,
            membrane_port="membrane" in used,
            two_currents=model.has_two_currents,
            resets_current=model.resets_current,
            noise_into="v" * model.streams,
        )

    def assemble(
        self, step: Step, factors: dict[str, Array], special: Mapping[str, Array], **fields: Any
    ) -> Scaled:
        """Rounds each quantity times its factor, but for the registers that are `special`."""
        model, units = self.model, factors["v"]
        factors |= dict.fromkeys(("threshold", "drop", "floor"), units) | {"u_reset": factors["u"]}
        values = {
            name: nearest(self.own[name] * factors[name]) for name in factors.keys() & self.own
        }
        if self.fires:
            values["floor"] = np.maximum(values["floor"], -(2 ** (STATE_BITS - 1)))
            values |= {"pause": model.pause, "max_spikes": model.p.max_spikes}
        values |= special
        views = {
            "v": View("v", collapse(model.unit / units), model.origin),
            "i": View(
                "u", collapse(1 / (factors["u"] * self._drive_per_unit["u"])), model.p.i_bias
            ),
        }
        for name, state in (("i_inh", "u_inh"), ("a", "a")):
            if state in step.states:
                unit = 1 / (factors[state] * self._drive_per_unit[state])
                holds = (
                    model.p.tau_syn_inh > 0 if name == "i_inh" else True
                )  # Or it only passes on.
                views[name] = View(state, collapse(unit * holds))
        needs = {
            "subtractive_reset": self.fires and model.p.reset.startswith("subtract"),
            "programmable_neurons": model.resets_current
            or (self.fires and model.p.reset in ("subtract_raised", "none")),
            "graded_spikes": model.graded,
        }
        needed = (*fields.get("needs", ()), *(need for need in needs if needs[need]))
        fields["needs"] = tuple(dict.fromkeys(needed))
        neurons = Neurons(
            step,
            int32_registers({name: values[name] for name in step.registers}),
            int32_registers({name: values.get(name, 0) for name in step.states}),
            views,
            clears=model.clears,
            **fields,
        )
        return Scaled(neurons, factors)

    def short_of_rheobase(self, bias: Array, most: Array) -> Array:
        """A bias that only tends to the threshold must not cross it through rounding."""
        leak = self.coefficients.leak
        tends = self.leaky & (leak < 0.999) & (self.own["bias"] <= leak * (1 + 1e-12))
        return collapse(np.where(tends, np.minimum(bias, most), bias))

    def realised(self) -> dict[str, Array]:
        model = self.model
        waits = self.fires and model.p.refractory.any()
        return {"refractory": model.pause * model.dt} if waits else {}
