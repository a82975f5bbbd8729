"""What one inference costs: the figures, their ranges, and what stands behind them."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TypeAlias

from neurocomp.base.arrays import Array
from neurocomp.base.errors import printable
from neurocomp.base.units import run_size, si, si_of
from neurocomp.chips import Chip
from neurocomp.chips.schema import RANGED_FIGURES
from neurocomp.cost import mcu
from neurocomp.cost.ann import AnnBaseline, Macs, ann_baseline, same_sized
from neurocomp.cost.counts import ByName, Ledger
from neurocomp.cost.layers import Layer
from neurocomp.cost.pricing import PICO, Pricing, StaticShare
from neurocomp.cost.whole_chip import pricing_of
from neurocomp.runtime.inputs import input_nodes

Range: TypeAlias = tuple[float, float]
# Our worst error on any real chip is 4.4 times: PilotNet's time on Loihi 2, before any fit.
UNVALIDATED = (1 / 5, 5.0)
RIGHT_FOR = {
    "cores": "comparing designs, and papers that count the cores alone",
    "system": "stored data, run as fast as the chip can be fed",
    "real time": "a live input, with the cores waiting out each dt",
}


@dataclass(frozen=True)
class Cost:
    """The estimated energy and latency of one inference, as means over the samples.

    `energy_j` is the cores running freely, `system_j` adds the processor that feeds and reads them,
    and `realtime_j` is the cores with steps that last `dt`. None stands for not publicly known.
    The figures in `validated` have ranges from errors on real chips; docs/energy.md has the rest.
    """

    chip: str
    samples: int
    steps: int
    energy_j: float | None
    energy_range_j: Range | None
    latency_s: float | None
    latency_range_s: Range | None
    system_j: float | None
    system_range_j: Range | None
    system_latency_s: float | None
    system_latency_range_s: Range | None
    realtime_j: float | None
    realtime_range_j: Range | None
    realtime_power_w: float | None
    realtime_system_power_w: float | None
    realtime_load: float | None
    keeps_up: bool | None
    validated: tuple[str, ...]
    range_basis: str
    dynamic_j: float | None
    static_j: float | None
    energy_delay_js: float | None
    per_spike_model_j: float | None
    breakdown_j: dict[str, float]
    system_breakdown_j: dict[str, float]
    realtime_breakdown_j: dict[str, float]
    latency_breakdown_s: dict[str, float]
    system_latency_breakdown_s: dict[str, float]
    bottleneck: str | None
    busiest_core: int | None
    on_busiest_core: dict[str, int]
    evidence: dict[str, str]
    excluded: tuple[str, ...]
    caveats: tuple[str, ...]
    ann: AnnBaseline
    mcu: mcu.McuBaseline
    _pricing: Pricing = field(repr=False, compare=False)

    @property
    def per_core_j(self) -> dict[str, Array]:
        """Each term of `breakdown_j`, per core."""
        return self._pricing.by_core()

    @property
    def per_population_j(self) -> Mapping[Hashable, dict[str, float]]:
        """Each term of `breakdown_j`, per node."""
        terms = self._pricing.by_element()
        form = self._pricing.ledger.form
        return ByName(form, lambda span: {name: float(j[span].sum()) for name, j in terms.items()})

    def by_group_j(self) -> list[tuple[str, dict[str, float]]]:
        """Each term of `breakdown_j` per population, in which the compiler fused single neurons."""
        terms, circuit = self._pricing.by_element(), self._pricing.mapping.circuit
        return [
            (group.name, {name: float(j[circuit.span(at)].sum()) for name, j in terms.items()})
            for at, group in enumerate(circuit.populations)
        ]

    @property
    def breakdowns_j(self) -> dict[str, dict[str, float]]:
        """The terms of "cores", "system" and "real time"."""
        own = self.breakdown_j, self.system_breakdown_j, self.realtime_breakdown_j
        return dict(zip(RIGHT_FOR, own, strict=True))

    @property
    def largest_terms(self) -> dict[str, str]:
        """For each of those that is known, the term that costs most."""
        known = ((name, terms) for name, terms in self.breakdowns_j.items() if any(terms.values()))
        return {name: max(terms, key=terms.__getitem__) for name, terms in known}

    def to_dict(self) -> dict[str, object]:
        """The figures as plain data, ready for JSON."""
        plain = {f.name: copy.copy(getattr(self, f.name)) for f in fields(self) if f.repr}
        return plain | {
            "ann": asdict(self.ann),
            "mcu": asdict(self.mcu),
            "largest_terms": self.largest_terms,
            "right_for": dict(RIGHT_FOR),
        }

    def range_text(self, figure: str) -> str:
        """The range of a figure such as "system_j", in words; empty if it has none."""
        stem, _, unit = figure.rpartition("_")
        if not (ends := getattr(self, f"{stem}_range_{unit}")):
            return ""
        low, high = (si_of(figure, end) for end in ends)
        return f"{'' if figure in self.validated else 'unvalidated: '}{low} to {high}"

    def pace_text(self) -> str:
        """Whether the chip keeps up with `dt`, in words."""
        if (load := self.realtime_load) is None:
            return "pace unknown"
        low, high = self._pricing.errors.get("latency_s", UNVALIDATED)
        in_doubt = self.energy_j is not None and low * load <= 1 < high * load
        verdict = "keeps up" if self.keeps_up else "does not keep up"
        share = f"{100 * load:.2g}" if load < 0.1 else f"{100 * load:,.{int(0.99 < load < 1.01)}f}"
        return f"{'probably ' * in_doubt}{verdict}: a step takes {share}% of dt"

    def __str__(self) -> str:
        def ranged(figure: str) -> str:
            ends = self.range_text(figure)
            return si_of(figure, getattr(self, figure)) + (f" ({ends})" if ends else "")

        lines = (
            f"energy {si(self.energy_j, 'J')} for the cores, {si(self.system_j, 'J')} for the "
            f"system, {si(self.realtime_j, 'J')} in real time; per inference, estimated for "
            f"{printable(self.chip)} from {run_size(self.samples, self.steps)}",
            f"cores: {ranged('energy_j')}, latency {ranged('latency_s')}; for {RIGHT_FOR['cores']}",
            f"system: {ranged('system_j')}, latency {ranged('system_latency_s')}; "
            f"for {RIGHT_FOR['system']}",
            f"real time: {ranged('realtime_j')}, power {si(self.realtime_power_w, 'W')}, "
            f"{self.pace_text()}; for {RIGHT_FOR['real time']}",
            f"not included: {'; '.join(self.excluded)}",
        )
        return "\n".join(lines)


def price(
    ledger: Ledger,
    layers: Sequence[Layer],
    chip: Chip,
    realtime: bool = False,
    static: StaticShare = "cores",
    ann: Macs | None = None,
) -> Cost:
    """`ann` stands in for the ANN that has `layers`, and that runs once for each frame."""
    return _Estimate(pricing_of(ledger, chip, realtime, static), layers, ann).cost()


class _Estimate:
    def __init__(self, pricing: Pricing, layers: Sequence[Layer], ann: Macs | None) -> None:
        self.pricing, self.chip, self.ledger = pricing, pricing.chip, pricing.ledger
        self.terms, self.q = pricing.terms, pricing.quantities
        self.errors = pricing.errors
        self.passes = None if ann else self.ledger.frames / pricing.samples
        self.macs = ann or same_sized(layers, self.passes or 0)

    def cost(self) -> Cost:
        pricing, q, terms = self.pricing, self.q, self.terms
        timed, live = pricing.is_timed, pricing.realtime
        system_s = q.realtime_system_s if live else q.system_latency_s
        system_terms = self._with_processor(system_s)
        realtime_terms = terms and terms | {"static": q.idle_w * q.realtime_s}
        energy, system, realtime = (
            sum(own.values()) if own else None for own in (terms, system_terms, realtime_terms)
        )
        latency = sum(pricing.times.values()) if pricing.times else None
        fed, quoted = timed and pricing.knows_system, self.chip.quoted_synapse_pj
        return Cost(
            chip=self.chip.name,
            samples=pricing.samples,
            steps=int(self.ledger.tally.lengths.max()),
            energy_j=energy,
            energy_range_j=self._cores_range(energy),
            latency_s=latency,
            latency_range_s=self._time_range("latency_s"),
            system_j=system,
            system_range_j=self._range(self._standing("system_j"), system),
            system_latency_s=system_s if fed else None,
            system_latency_range_s=self._time_range("system_latency_s") if fed else None,
            realtime_j=realtime,
            realtime_range_j=self._range("realtime_j", realtime),
            realtime_power_w=None if realtime is None else realtime / (q.realtime_s or 1),
            realtime_system_power_w=None if system is None else self._live_system_w(),
            realtime_load=q.realtime_load if timed else None,
            keeps_up=self._keeps_up() if timed else None,
            validated=self._validated(),
            range_basis=self._range_basis(),
            dynamic_j=None if energy is None else energy - terms["static"],
            static_j=terms.get("static"),
            energy_delay_js=None if energy is None or latency is None else energy * latency,
            per_spike_model_j=None
            if quoted is None
            else self.ledger.counts.synaptic_ops * quoted * PICO / pricing.samples,
            breakdown_j=dict(terms),
            system_breakdown_j=system_terms,
            realtime_breakdown_j=dict(realtime_terms),
            latency_breakdown_s=dict(pricing.times),
            system_latency_breakdown_s=self._system_times(system_s) if fed else {},
            bottleneck=pricing.bottleneck(),
            busiest_core=(core := pricing.busiest_core),
            on_busiest_core={} if core is None else pricing.on_core(core),
            evidence=pricing.evidence(),
            excluded=tuple(self._excluded()),
            caveats=self._caveats(),
            ann=ann_baseline(self.ledger, terms, pricing.times, self.macs.total, self.passes),
            mcu=self._mcu(),
            _pricing=pricing,
        )

    def _keeps_up(self) -> bool:
        return self.q.realtime_load <= 1 + 1e-9

    def _with_processor(self, seconds: float) -> dict[str, float]:
        if not (self.terms and self.pricing.knows_system):
            return {}
        if self.chip.processor is None:
            return dict(self.terms)
        return self.terms | {
            "static": self.q.idle_w * seconds,
            "processor": self.q.processor_j(seconds),
        }

    def _live_system_w(self) -> float:
        seconds = self.q.realtime_system_s
        return self.q.with_processor_j(seconds) / (seconds or 1)

    def _system_times(self, seconds: float) -> dict[str, float]:
        q = self.q
        times = {"cores": q.busy_s, "input": q.input_s, "clearing": q.clearing_s}
        return (
            times | {"real time": seconds - q.system_latency_s} if self.pricing.realtime else times
        )

    def _standing(self, figure: str) -> str:
        """The figure whose errors hold for this one, which may be priced in real time."""
        return "realtime_j" if self.pricing.realtime and figure.endswith("_j") else figure

    def _validated(self) -> tuple[str, ...]:
        return tuple(f for f in RANGED_FIGURES if self.terms and self._standing(f) in self.errors)

    def _range_basis(self) -> str:
        if not self.terms:
            return ""
        wide = (
            "An unvalidated figure has no independent measurement behind it, so its range is "
            f"{UNVALIDATED[1]:g} times either way."
        )
        validated = self._validated()
        if not validated:
            return wide
        return self.chip.errors_from + ("" if validated == RANGED_FIGURES else f" {wide}")

    def _range(self, figure: str, value: float | None) -> Range | None:
        low, high = self.errors.get(figure, UNVALIDATED)
        return None if value is None else (low * value, high * value)

    def _cores_range(self, joules: float | None) -> Range | None:
        """With nothing measured to choose between them, every set of coefficients may be right."""
        ends = self._range(figure := self._standing("energy_j"), joules)
        if ends is None or figure in self.errors:
            return ends
        sets = map(self.pricing.per_core, list(self.chip.energy.values())[1:])
        totals = [*ends, *(float(sum(j.sum() for j in terms.values())) for terms in sets)]
        return min(totals), max(totals)

    def _time_range(self, figure: str) -> Range | None:
        ends = self._range(figure, getattr(self.q, figure) if self.terms else None)
        least = self.q.duration_s * self.pricing.realtime
        return ends and (max(ends[0], least), max(ends[1], least))

    def _mcu(self) -> mcu.McuBaseline:
        devices = mcu.on_devices(self.macs, self.q.duration_s)
        verdict = tuple(self._verdict(devices)) if self.terms and self.macs.total else ()
        return mcu.McuBaseline(self.macs.total, devices, verdict)

    def _verdict(self, devices: Mapping[str, mcu.OnDevice]) -> Iterator[str]:
        """A microcontroller is measured whole, so it meets the chip with its processor."""
        if not input_nodes(self.ledger.form):
            yield "The network takes no input, so there is no task for an ANN to do in its place."
            return

        def contender(figure: str, value: float) -> mcu.Contender:
            low, high = self.errors.get(figure, UNVALIDATED)
            return mcu.Contender(value, (low * value, high * value))

        name = self.chip.name
        if not self.pricing.knows_system:
            name += " (cores alone)"
        elif self.chip.processor:
            name += " with its processor"
        joules = contender("system_j", self.q.system_j)
        watts = contender("realtime_j", self._live_system_w())
        yield f"In real time: {mcu.in_real_time(devices, name, watts, self._keeps_up())}."
        yield f"On stored data: {mcu.running_freely(devices, name, joules)}."
        if self.passes and self.passes > 1:
            once = mcu.running_freely(devices, name, joules, self.passes)
            yield f"If one pass of the ANN would do, as for a still image: {once}."

    def _excluded(self) -> Iterator[str]:
        yield "the host, the sensor and the board"
        if not self.pricing.knows_system:
            yield "sending input spikes and reading results, as the chip's file has no [processor]"
        if macs := self.ledger.counts.host_macs:
            yield f"{macs // self.pricing.samples:,} host multiply-adds for currents"
        if self.ledger.counts.weight_updates and not self.pricing.prices_learning:
            yield "updating weights, as the chip's file has no price under [learning]"
        if self.pricing.mapping.n_chips > 1:
            yield "what a hop between chips costs beyond any other hop"

    def _caveats(self) -> tuple[str, ...]:
        chip, mapping = self.chip, self.pricing.mapping
        microcode = any("programmable_neurons" in n.needs for n in mapping.circuit.on_chip.values())
        longer = any(p.learning.update_cost > 1 for p in mapping.circuit.plastic)
        caveats = {
            chip.caveat: True,
            self.pricing.caveat: True,
            "Programmable neurons are priced by an estimate from their operations.": microcode,
            "A rule of more than two terms is priced by an estimate, as STDP for each two.": longer,
            "The chip cannot keep up with real time.": self.pricing.realtime
            and not self._keeps_up(),
            f"The mapping and each step's busiest core are {mapping.chip.name}'s.": chip
            != mapping.chip,
        }
        if whole_mw := chip.prices.get("whole_chip_mw"):
            joules = si(whole_mw / 1000 * mapping.n_chips * sum(self.pricing.times.values()), "J")
            caveats[f"A whole busy chip took {whole_mw:g} mW: {joules} in this time."] = True
        return tuple(caveat for caveat, applies in caveats.items() if caveat and applies)
