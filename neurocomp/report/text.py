"""The tables that the terminal, the notebook and the report all show."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from neurocomp.base.errors import Lines, printable
from neurocomp.base.units import counted, run_size, si
from neurocomp.cost.pricing import Cost
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run

_MOST_ROWS = 30


class Table(NamedTuple):
    """Without a header, the rows are (label, value) pairs or single notes."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def make_table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    most: int | None = _MOST_ROWS,
) -> Table:
    listed = [[printable(cell) for cell in row] for row in rows]
    if most and len(listed) > most + 1:
        listed[most:] = [[f"and {len(listed) - most:,} more", *[""] * (len(listed[0]) - 1)]]
    return Table(title, header, listed)


def percent(share: float | None, decimals: int = 1) -> str:
    return "-" if share is None else f"{share:.{decimals}%}"


def _range(ends: Sequence[float]) -> str:
    return f"{ends[0]:.4g}" if ends[0] == ends[1] else f"{ends[0]:.4g} to {ends[1]:.4g}"


def fit_text(summary: dict[str, Any]) -> str:
    if summary["cores"] is None:
        return "the documented limits; how many cores it takes is not public"
    return f"{counted(summary['cores'], 'core')} on {counted(summary['chips'], 'chip')}"


def program_tables(program: Compiled) -> list[Table]:
    summary = program.summary()
    reference = summary["checked_against"]
    facts = [
        ("fits", fit_text(summary)),
        (
            "size",
            f"{counted(summary['neurons'], 'neuron')}, {counted(summary['synapses'], 'synapse')}",
        ),
        (
            "step",
            f"{summary['dt_ms']:g} ms"
            + f"; retiming adds {summary['extra_steps']} to each sample"
            * bool(summary["extra_steps"]),
        ),
        ("arithmetic", f"checked against {reference}" if reference else "not bit-accurate"),
        *_fidelity_facts(summary),
    ]
    # The least accurate edges are the ones that must not be cut off.
    edges = summary["projections"]
    edges = sorted(edges, key=lambda row: -row["rms_error"]) if len(edges) > _MOST_ROWS else edges
    limits = (
        (
            name.replace("_", " "),
            f"{use['used']:,} of {use['limit']:,}",
            percent(use["used"] / use["limit"], 0),
            use["evidence"],
        )
        for name, use in summary["fullest_core"].items()
    )
    return [
        make_table(f"Program for {summary['chip']}", (), facts),
        make_table(
            f"Populations, for {inputs}" if (inputs := _input_range(summary)) else "Populations",
            ("node", "model", "size", "cores", "error", "overflow", "in Lava", "real times (ms)"),
            map(_population_row, summary["populations"]),
        ),
        make_table(
            "Projections",
            ("edge", "synapses", "delay (ms)", "weights", "rms error", "made zero"),
            map(_projection_row, edges),
        ),
        make_table(
            "The fullest core, limit by limit"
            if summary["cores"]
            else "The largest layer, limit by limit",
            ("limit", "used", "share", "evidence"),
            limits,
        ),
        make_table("Notes", (), [[note] for note in summary["notes"]]),
    ]


def _input_range(summary: dict[str, Any]) -> str:
    wording = {"spikes": "input counts up to {:g}", "current": "currents within ±{:.4g}"}
    return " and ".join(wording[role].format(peak) for role, peak in summary["input_range"].items())


def error_text(measured: float | None, estimated: float | None) -> str:
    if measured is not None:
        return percent(min(measured, 10))
    return "-" if estimated is None else f"est. {percent(min(estimated, 1))}"


def _fidelity_facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if error := summary["error"]:
        found = f"an estimated {percent(min(error['share'], 1))} in {error['node']}, the largest"
        if error["samples"]:
            size = run_size(error["samples"], error["steps"])
            found = f"{percent(error['share'])} in {error['node']}, the largest, measured on {size}"
        yield "error against float", found + " (within chance)" * error["within_chance"]
    if inputs := _input_range(summary):
        yield "inputs", f"{inputs}, as {'calibrated' if summary['calibrated'] else 'assumed'}"
    if any(row.get("resolution") for row in summary["populations"]):
        held = (
            summary["tolerance"] and f"checked against float, to {summary['tolerance'] * 100:.3g}%"
        )
        yield "runs", held or "checked for overflow and saturation, not against float"


def _population_row(row: dict[str, Any]) -> list[str]:
    named = [row["name"], row["model"], f"{row['size']:,}"]
    if "cores" not in row:
        return [*named, "host", "", "", "", ""]
    times = Lines.of(f"{name} {_range(ends)}" for name, ends in row["realised_ms"].items())
    return [
        *named,
        "-" if row["cores"] is None else f"{row['cores']:,}",
        error_text(row["measured_error"], row["estimated_error"]),
        "impossible" if row["overflow_impossible"] else "not ruled out",
        row.get("lava", "CPU-only"),
        times,
    ]


def _projection_row(row: dict[str, Any]) -> list[str]:
    delay = _range(row["delay_ms"]) if row["delay_ms"] else "relayed"
    formats = Lines.of(row["formats"].split(", "))
    return [
        row["edge"],
        f"{row['synapses']:,}",
        delay,
        formats,
        percent(row["rms_error"], 2),
        f"{row['zeroed']:,}",
    ]


def energy_text(cost: Cost) -> str:
    low, high = cost.energy_range_j or (None, None)
    return si(cost.energy_j, "J") + (f" ({si(low, 'J')} to {si(high, 'J')})" if low != high else "")


def result_tables(result: Run, accuracy: float | None = None) -> list[Table]:
    counts = result.counts.to_dict()
    shown = (name for name, total in counts.items() if total or name in ("spikes", "overflows"))
    rows = (
        (name.replace("_", " "), f"{counts[name]:,}", f"{counts[name] / result.samples:,.1f}")
        for name in shown
    )
    size = run_size(result.samples, result.steps)
    table = make_table(f"Counts, {size}", ("count", "total", "per inference"), rows)
    if result.program is None:
        return [table._replace(title=f"Float reference, {size}")]
    score = None if accuracy is None else score_text(accuracy, result.unanswered)
    return [table, *cost_tables(result.cost, score)]


def score_text(accuracy: float | None, unanswered: int | None) -> str:
    return "-" if accuracy is None else f"{percent(accuracy)} ({unanswered:,} unanswered)"


def cost_tables(cost: Cost, score: str | None = None) -> list[Table]:
    ann, rates = cost.ann, (cost.ann.break_even_rate_int8, cost.ann.break_even_rate_float)
    facts = [
        *([] if score is None else [("accuracy", score)]),
        ("energy", energy_text(cost)),
        ("latency", si(cost.latency_s, "s")),
        ("bottleneck", cost.bottleneck or "unknown"),
        (
            "per-spike model",
            f"{si(cost.per_spike_model_j, 'J')} (synaptic operations alone, as papers quote)",
        ),
        (
            "same-sized ANN",
            f"{ann.macs:,} MACs: {si(ann.int8_j, 'J')} in 8 bits, {si(ann.float_j, 'J')} in "
            "float (arithmetic alone)",
        ),
    ]
    if cost.energy_j:
        int8, real = ("at no rate" if rate is None else f"below {rate:.2g}" for rate in rates)
        fired = f"this run: {ann.firing_rate:.2g} spikes a neuron and step"
        facts.append(("beats the ANN", f"{int8} (8 bits), {real} (float); {fired}"))
    facts += [
        ("not included", "; ".join(cost.excluded)),
        *(("note", caveat) for caveat in cost.caveats),
    ]
    terms = (
        (
            term,
            si(joules, "J"),
            percent(joules / (cost.energy_j or 1), 0),
            cost.evidence.get(term, ""),
        )
        for term, joules in cost.breakdown_j.items()
    )
    return [
        make_table(
            f"Estimate per inference on {cost.chip}, from {run_size(cost.samples, cost.steps)}",
            (),
            facts,
        ),
        make_table("Where the energy goes", ("term", "energy", "share", "evidence"), terms),
    ]


def print_tables(tables: Iterable[Table], console: Console) -> None:
    for number, table in enumerate(table for table in tables if table.rows):
        drawn = RichTable(
            box=box.SIMPLE_HEAD if table.header else None,
            show_header=bool(table.header),
            show_edge=False,
        )
        for title in table.header or table.rows[0]:
            drawn.add_column(Text(printable(title)), overflow="fold")
        for row in table.rows:
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text("\n" * bool(number) + printable(table.title), "bold"))
        console.print(drawn)


def as_text(tables: Iterable[Table]) -> str:
    print_tables(
        tables,
        Console(file=(text := io.StringIO()), width=100, color_system=None, force_jupyter=False),
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
