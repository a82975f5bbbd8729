"""The page's tables. Each column has one unit, so that it sorts and copies as numbers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import printable
from neurocomp.cost.estimate import RIGHT_FOR
from neurocomp.report.costs import FIGURE_NAMES, ann_title
from neurocomp.report.page.evidence import Evidence, Score
from neurocomp.report.text import IN_LAVA, times_text
from neurocomp.report.wiring import nodes_of

MOST_ROWS = 100_000
Unit: TypeAlias = Literal["", "%", "J", "s", "W", "Hz"]


class Sheet(NamedTuple):
    """A row that is clicked selects the `link` of its number in `targets`."""

    title: str
    columns: list[dict[str, Any] | None]
    note: str = ""
    link: Literal["element", "core", "sample"] | None = None
    targets: Iterable[int | None] = ()


def _texts(title: str, values: Iterable[object]) -> dict[str, Any]:
    return {"title": title, "unit": None, "values": [printable(value) for value in values]}


def _numbers(title: str, values: Iterable[Any], unit: Unit = "") -> dict[str, Any] | None:
    """None and NaN are blank, and a column of nothing else is left out."""
    array = np.array(list(values), float) * (100 if unit == "%" else 1)
    listed = [
        None if x != x else int(x) if x.is_integer() else float(f"{x:.6g}") for x in array.tolist()
    ]
    return None if np.isnan(array).all() else {"title": title, "unit": unit, "values": listed}


def sheets(evidence: Evidence) -> dict[str, dict[str, Any]]:
    summary = evidence.program.summary()
    found = {
        **dict(_costs(evidence)),
        "counts": _counts(evidence),
        "populations": _populations(evidence, summary["populations"]),
        "edges": _edges(summary["projections"]),
        "limits": _limits(summary),
        "samples": _samples(evidence),
    }
    nodes = evidence.program.circuit.nodes
    if len(nodes.populations) < len(nodes.places):
        found["nodes"] = _nodes(evidence)
    if summary["cores"]:
        found["cores"] = _cores(evidence)
    if evidence.score:
        found["classes"] = _classes(evidence.score, evidence.real_score)
    return {
        name: sheet._asdict() | {"columns": columns, "targets": list(sheet.targets)}
        for name, sheet in found.items()
        if len(columns := list(filter(None, sheet.columns))) > 1 and columns[0]["values"]
    }


def _costs(evidence: Evidence) -> Iterator[tuple[str, Sheet]]:
    cost, changes = evidence.cost, evidence.advice.changes
    ranges = [cost.energy_range_j, cost.system_range_j, cost.realtime_range_j]
    low, high = zip(*(own or (None, None) for own in ranges), strict=True)
    figures = [
        _texts("figure", RIGHT_FOR),
        _numbers("energy", [cost.energy_j, cost.system_j, cost.realtime_j], "J"),
        _numbers("at least", low, "J"),
        _numbers("at most", high, "J"),
        _numbers("latency", [cost.latency_s, cost.system_latency_s, None], "s"),
        _numbers("power", [None, None, cost.realtime_power_w], "W"),
    ]
    yield "figures", Sheet("Estimates for one inference", figures)
    terms = list(cost.breakdown_j | cost.system_breakdown_j)
    split = [
        _texts("spent on", terms),
        *(_numbers(name, map(own.get, terms), "J") for name, own in cost.breakdowns_j.items()),
        _texts("its price is", (cost.evidence.get(term, "") for term in terms)),
    ]
    yield "terms", Sheet("Where the energy goes", split)
    devices = cost.mcu.devices if cost.mcu.macs else {}
    rivals = [
        _texts("device", devices),
        _numbers("energy", (own.energy_j for own in devices.values()), "J"),
        _numbers("latency", (own.latency_s for own in devices.values()), "s"),
        _numbers("power in real time", (own.realtime_power_w for own in devices.values()), "W"),
        _texts("keeps up", ("yes" if own.keeps_up else "no" for own in devices.values())),
    ]
    yield "devices", Sheet(ann_title(cost), rivals)
    after = [
        _numbers(title, (None if (x := own.after[name]) is None else x - 1 for own in changes), "%")
        for name, title in FIGURE_NAMES.items()
    ]
    advice = [_texts("change", (own.what for own in changes)), *after]
    yield "advice", Sheet("What each change would do", advice, " ".join(evidence.advice.notes))


def _counts(evidence: Evidence) -> Sheet:
    counts = evidence.run.counts.to_dict()
    columns = [
        _texts("count", (name.replace("_", " ") for name in counts)),
        _numbers("whole run", counts.values()),
        _numbers("one inference", (total / evidence.run.samples for total in counts.values())),
    ]
    return Sheet("What was counted", columns)


def _seconds(evidence: Evidence) -> float:
    return max(int(evidence.run.ledger.tally.lengths.sum()), 1) * evidence.run.dt / 1000


def _populations(evidence: Evidence, rows: list[dict[str, Any]]) -> Sheet:
    circuit, tally = evidence.program.circuit, evidence.run.ledger.tally
    fires = ["spikes" in group.variables for group in circuit.populations]
    spikes = np.where(fires, evidence.spikes, np.nan)
    energies = [sum(terms.values()) or None for terms in evidence.energies]
    columns = [
        _texts("name", (row["name"] for row in rows)),
        _texts("model", (row["model"] for row in rows)),
        *(_numbers(key, (row.get(key) for row in rows)) for key in ("size", "cores")),
        _numbers("spikes", spikes),
        _numbers("in float", map(evidence.float_spikes.get, range(len(rows)))),
        _numbers("mean rate", spikes / np.diff(circuit.starts) / _seconds(evidence), "Hz"),
        _numbers("energy", energies, "J"),
        _numbers("saturations", tally.saturations) if tally.saturations.any() else None,
        _numbers("overflows", tally.overflows) if tally.overflows.any() else None,
    ]
    if any(row.get("realised_ms") for row in rows):
        times = ("; ".join(times_text(row.get("realised_ms", {}))) for row in rows)
        columns.append(_texts("times on the chip (ms)", times))
    if any("lava" in row for row in rows):
        columns.append(
            _texts("Lava runs it as", (IN_LAVA.get(r.get("lava", ""), "") for r in rows))
        )
    note = "Spikes are of the whole run, and energy is the cores' for one inference."
    return Sheet("Populations", columns, note, "element", circuit.starts[:-1].tolist())


def _nodes(evidence: Evidence) -> Sheet:
    mapping, ledger = evidence.program.mapping, evidence.run.ledger
    nodes, note = nodes_of(mapping.circuit), ""
    starts = np.array([node.start for node in nodes])
    spikes = np.add.reduceat(ledger.tally.sent, starts)
    received = np.add.reduceat(ledger.per_element.synaptic_ops, starts)
    kept = np.sort(np.argsort(-spikes, kind="stable")[:MOST_ROWS])
    if len(kept) < len(nodes):
        note = f"These are the {len(kept):,} that fired most, of {len(nodes):,}."
    sizes, cores = np.array([node.size for node in nodes])[kept], mapping.core[starts[kept]]
    single = (sizes == 1) & (cores >= 0) & mapping.target.knows_cores
    columns = [
        _texts("name", (nodes[at].name for at in kept)),
        _numbers("size", sizes) if sizes.max() > 1 else None,
        _numbers("core", np.where(single, cores, np.nan)),
        _numbers("spikes", spikes[kept]),
        _numbers("mean rate", spikes[kept] / sizes / _seconds(evidence), "Hz"),
        _numbers("synaptic ops received", received[kept]),
    ]
    return Sheet("Neurons by name", columns, note, "element", starts[kept].tolist())


def _edges(rows: list[dict[str, Any]]) -> Sheet:
    columns = [
        _texts("edge", (row["edge"] for row in rows)),
        _numbers("synapses", (row["synapses"] for row in rows)),
        _numbers("shortest delay", (_delay_s(row, 0) for row in rows), "s"),
        _numbers("longest delay", (_delay_s(row, 1) for row in rows), "s"),
        _texts("weights stored as", (row["formats"] for row in rows)),
        _numbers("rms error", (row["rms_error"] for row in rows), "%"),
        _numbers("rounded to zero", (row["zeroed"] for row in rows)),
    ]
    note = "Synapses are counted before rounding."
    note += " An edge with no delay here goes through relays." * any(
        not r["delay_ms"] for r in rows
    )
    return Sheet("Connections, and what rounding did to their weights", columns, note)


def _delay_s(row: dict[str, Any], end: int) -> float | None:
    return row["delay_ms"][end] / 1000 if row["delay_ms"] else None


def _limits(summary: dict[str, Any]) -> Sheet:
    uses = summary["fullest_core"].values()
    cores = [use["core"] for use in uses]
    columns = [
        _texts("limit", (name.replace("_", " ") for name in summary["fullest_core"])),
        _numbers("most used", (use["used"] for use in uses)),
        _numbers("allowed", (use["limit"] for use in uses)),
        _numbers("share", (use["used"] / use["limit"] for use in uses), "%"),
        _numbers("on core", cores),
        _texts("the limit is", (use["evidence"] for use in uses)),
    ]
    return Sheet("How near each limit is", columns, "", "core", cores)


def _cores(evidence: Evidence) -> Sheet:
    program, counts = evidence.program, evidence.run.counts.per_core
    mapping, limits = program.mapping, [name for name in program.usage if program.chip.limit(name)]
    shares = np.array([program.usage[name] / (program.chip.limit(name) or 1) for name in limits])
    terms = list(evidence.cost.per_core_j.values()) if evidence.cost.energy_j else []
    nearest = (limits[at].replace("_", " ") for at in shares.argmax(axis=0)) if limits else ()
    fullest = [
        _texts("nearest limit", nearest),
        _numbers("nearest limit used", shares.max(axis=0, initial=0).flat, "%"),
    ]
    columns = [
        _numbers("core", range(mapping.n_cores)),
        _numbers("neurons", mapping.per_core(mapping.circuit.is_neuron)),
        *(fullest if limits else ()),
        _numbers("spikes", counts.spikes),
        _numbers("synaptic ops", counts.synaptic_ops),
        _numbers("messages received", counts.messages),
        _numbers("energy", np.sum(terms, axis=0), "J") if terms else None,
    ]
    return Sheet("Cores", columns, "", "core", range(mapping.n_cores))


def _samples(evidence: Evidence) -> Sheet:
    tally, score, real = evidence.run.ledger.tally, evidence.score, evidence.real_score
    is_wrong = np.isin(np.arange(len(tally.lengths)), score.wrong if score else [])
    order = np.argsort(~is_wrong, kind="stable")[:MOST_ROWS]
    columns = [_numbers("sample", order)]

    def answers(title: str, given: Array) -> dict[str, Any] | None:
        return _numbers(title, np.where(given < 0, np.nan, given)[order])

    notes = [f"These are the first {len(order):,}."] * (len(order) < len(is_wrong))
    if score and score.by_sample:
        labels, given = score.by_sample
        verdicts = np.where(is_wrong, np.where(given < 0, "no answer", "wrong"), "right")
        columns += [_texts("verdict", verdicts[order]), answers("label", labels)]
        columns += [answers("answer", given)]
        columns += [answers("in float", real.by_sample[1])] if real and real.by_sample else []
        notes.insert(0, "The wrong ones come first.")
    own = tally.per_sample
    columns += [
        _numbers("steps", tally.lengths[order]),
        _numbers("spikes", own.spikes[order]),
        _numbers("synaptic ops", own.synaptic_ops[order]),
        _numbers("saturations", own.saturations[order]) if own.saturations.any() else None,
    ]
    shown = {closeup.sample for closeup in evidence.closeups}
    notes += ["Those with a link have their activity in this page."] * (len(shown) < len(is_wrong))
    targets = [sample if sample in shown else None for sample in order.tolist()]
    return Sheet("Samples", columns, " ".join(notes), "sample", targets)


def _classes(score: Score, real: Score | None) -> Sheet:
    own = score.confusion
    mistakes = own.counts - np.diag(own.counts.diagonal())
    columns = [
        _numbers("label", range(len(own.counts))),
        _numbers("cases", own.support),
        _numbers("recall", own.recall, "%"),
        _numbers("recall in float", real.confusion.recall, "%") if real else None,
        _numbers("precision", own.precision, "%"),
        _numbers("no answer", own.unanswered),
        _numbers("most mistaken for", np.where(mistakes.any(1), mistakes.argmax(1), np.nan)),
    ]
    return Sheet("Classes", columns)
