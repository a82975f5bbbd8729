"""The tables about a program and a run that the terminal, the notebook and the report all show."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from neurocomp.base.errors import Lines
from neurocomp.base.units import counted, run_size
from neurocomp.cost.estimate import Cost
from neurocomp.report.costs import cost_tables
from neurocomp.report.tables import MOST_ROWS, Table, make_table, percent
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run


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
    edges = sorted(edges, key=lambda row: -row["rms_error"]) if len(edges) > MOST_ROWS else edges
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
            "Learning",
            ("edge", "weights", "in steps of", "in Lava", "rule"),
            map(_learning_row, summary["learning"]),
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


def _learning_row(row: dict[str, Any]) -> list[str]:
    rule = Lines.of(
        line
        for name, value in row["rule"].items()
        for line in textwrap.wrap(f"{name} = {value}", 44, subsequent_indent="  ")
    )
    return [row["edge"], _range(row["weights"]), f"{row['weight_step']:.3g}", row["lava"], rule]


def counts_table(result: Run) -> Table:
    counts = result.counts.to_dict()
    shown = (name for name, total in counts.items() if total or name in ("spikes", "overflows"))
    rows = (
        (name.replace("_", " "), f"{counts[name]:,}", f"{counts[name] / result.samples:,.1f}")
        for name in shown
    )
    title = "Float reference" if result.program is None else "Counts"
    size = run_size(result.samples, result.steps)
    return make_table(f"{title}, {size}", ("count", "total", "per inference"), rows)


def result_tables(
    result: Run, accuracy: float | None = None, cost: Cost | None = None
) -> list[Table]:
    """`cost` stands in for the run's own."""
    if result.program is None:
        return [counts_table(result)]
    return [
        counts_table(result),
        answers_table(result, accuracy),
        *cost_tables(cost or result.cost),
    ]


def answers_table(result: Run, accuracy: float | None) -> Table:
    score = [] if accuracy is None else [("accuracy", score_text(accuracy, result.unanswered))]
    return make_table("Answers", (), score)


def score_text(accuracy: float | None, unanswered: int | None) -> str:
    return "-" if accuracy is None else f"{percent(accuracy)} ({unanswered:,} unanswered)"
