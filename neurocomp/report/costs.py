"""The tables about what an inference costs, what else could do the task, and what to change."""

from __future__ import annotations

from collections.abc import Iterator

from neurocomp.base.errors import Lines
from neurocomp.base.units import counted, run_size, si, si_of, times
from neurocomp.cost.advice import Advice
from neurocomp.cost.estimate import RIGHT_FOR, Cost
from neurocomp.cost.mcu import McuBaseline
from neurocomp.report.tables import Table, make_table, percent

FIGURE_NAMES = {
    "energy_j": "cores",
    "system_j": "system",
    "realtime_j": "real time",
    "realtime_system_power_w": "system's power in real time",
    "latency_s": "latency",
}
_SHOWN_POPULATIONS = 4
_BARRIER = "the barrier, at which the cores wait for one another after each step"


def cost_tables(cost: Cost) -> list[Table]:
    return [figures_table(cost), terms_table(cost), *baseline_tables(cost), assumptions_table(cost)]


def figures_table(cost: Cost) -> Table:
    def cell(figure: str) -> Lines:
        value = si_of(figure, getattr(cost, figure))
        return Lines.of(filter(None, (value, cost.range_text(figure))))

    header = "", "cores", "system", "real time"
    rows = (
        ("energy", cell("energy_j"), cell("system_j"), cell("realtime_j")),
        ("latency", cell("latency_s"), cell("system_latency_s"), cost.pace_text()),
        ("power", *_powers(cost)),
        ("right for", *RIGHT_FOR.values()),
    )
    size = run_size(cost.samples, cost.steps)
    return make_table(f"Estimate per inference on {cost.chip}, from {size}", header, rows)


def _powers(cost: Cost) -> Iterator[str]:
    for joules, seconds in (cost.energy_j, cost.latency_s), (cost.system_j, cost.system_latency_s):
        yield si(joules / seconds if joules is not None and seconds else None, "W")
    yield Lines.of(filter(None, (si(cost.realtime_power_w, "W"), with_processor_text(cost))))


def with_processor_text(cost: Cost) -> str:
    has_one = "processor" in cost.system_breakdown_j
    return f"{si(cost.realtime_system_power_w, 'W')} with the processor" * has_one


def terms_table(cost: Cost) -> Table:
    breakdowns, largest = cost.breakdowns_j, cost.largest_terms

    def cell(figure: str, term: str) -> str:
        if (joules := breakdowns[figure].get(term)) is None:
            return ""
        share = percent(joules / (sum(breakdowns[figure].values()) or 1), 0)
        return f"{si(joules, 'J')} ({share})"

    rows = (
        (term, *(cell(figure, term) for figure in breakdowns), cost.evidence.get(term, ""))
        for term in cost.breakdown_j | cost.system_breakdown_j
    )
    last = [("the largest", *(largest.get(figure, "") for figure in breakdowns), "")] * bool(
        largest
    )
    return make_table("Where the energy goes", ("term", *breakdowns, "evidence"), [*rows, *last])


def bottleneck_text(cost: Cost) -> str:
    cause = _BARRIER if cost.bottleneck == "barrier" else cost.bottleneck or "unknown"
    if cost.busiest_core is None:
        return cause
    held = [f"{counted(n, 'neuron')} of {name!r}" for name, n in cost.on_busiest_core.items()]
    if len(held) > _SHOWN_POPULATIONS:
        held[_SHOWN_POPULATIONS:] = [f"and parts of {len(held) - _SHOWN_POPULATIONS:,} more"]
    core = f"core {cost.busiest_core}"
    named = str(cost.bottleneck).endswith(core)
    where = "" if named else f"; the busiest is {core}"
    return f"{cause}{where}, which holds {', '.join(held)}"


def ann_title(cost: Cost) -> str:
    passes, work = cost.ann.passes, f"{cost.mcu.macs:,} multiply-adds"
    if passes is not None:
        work += f" in {passes:,.{0 if passes.is_integer() else 1}f} pass{'es' * (passes != 1)}"
        work += ", one each time that the input changes" * (passes != 1)
    ann = "Your ANN" if passes is None else "A same-sized ANN"
    return f"{ann} on microcontrollers, estimated: {work}"


def baseline_tables(cost: Cost) -> list[Table]:
    if not cost.mcu.macs:
        return []
    return [
        devices_table(cost.mcu, ann_title(cost)),
        make_table("Which takes less", (), [[sentence] for sentence in cost.mcu.verdict]),
    ]


def devices_table(mcu: McuBaseline, title: str) -> Table:
    rows = (
        (
            name,
            si(device.energy_j, "J"),
            si(device.latency_s, "s"),
            si(device.realtime_power_w, "W") if device.keeps_up else "does not keep up",
        )
        for name, device in mcu.devices.items()
    )
    header = "device", "energy", "latency", "power in real time"
    return make_table(title, header, rows)


def assumptions_table(cost: Cost) -> Table:
    ann, waits = cost.ann, cost.system_latency_breakdown_s
    facts = [("bottleneck", bottleneck_text(cost))]
    if "processor" in cost.system_breakdown_j:
        facts.append(("system's time", ", ".join(f"{k} {si(s, 's')}" for k, s in waits.items())))
    if cost.per_spike_model_j is not None:
        quoted = f"{si(cost.per_spike_model_j, 'J')} (synaptic operations alone, as papers quote)"
        facts.append(("per-spike model", quoted))
    if ann.macs:
        bare = f"{si(ann.int8_j, 'J')} in 8 bits, {si(ann.float_j, 'J')} in float"
        facts.append(("the ANN's arithmetic", f"{bare}, with no memory and no processor"))
    facts += [("ranges", cost.range_basis)] * bool(cost.range_basis)
    left_out = [*cost.excluded, *["a microcontroller's sleep between passes"] * bool(ann.macs)]
    facts += [("not included", "; ".join(left_out)), *(("note", note) for note in cost.caveats)]
    return make_table("Behind the figures", (), facts)


def advice_tables(advice: Advice) -> list[Table]:
    def gain(share: float | None) -> str:
        if share is None:
            return "unknown"
        if abs(share - 1) < 0.005:
            return "0%"
        return (
            f"{times(share)} more" if share >= 2 else f"{share - 1:+.{1 if share < 0.02 else 0}%}"
        )

    rows = ((c.what, *(gain(c.after[name]) for name in FIGURE_NAMES)) for c in advice.changes)
    energy = "energy, " * advice.figure.endswith("_j")
    title = f"What would help most: {energy}{FIGURE_NAMES[advice.figure]}"
    return [
        make_table(title, ("change", *FIGURE_NAMES.values()), rows),
        make_table(
            "How that was found" if advice.changes else title, (), [[n] for n in advice.notes]
        ),
    ]
