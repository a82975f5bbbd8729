"""The tables about a program and a run that the terminal, the notebook and the report all show."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from neurocomp.base.errors import Lines
from neurocomp.base.units import counted, run_size
from neurocomp.cost.estimate import Cost
from neurocomp.report.costs import cost_tables
from neurocomp.report.tables import MOST_ROWS, Table, make_table, percent
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run

IN_LAVA = {"stock": "built-in", "CPU-only": "custom code, CPU only", "no": "not supported"}


def _range(ends: Sequence[float]) -> str:
    return f"{ends[0]:.4g}" if ends[0] == ends[1] else f"{ends[0]:.4g} to {ends[1]:.4g}"


def times_text(realised: Mapping[str, Sequence[float]]) -> list[str]:
    return [f"{name} {_range(ends)}" for name, ends in realised.items()]


def _delay_text(ends: Sequence[float] | None) -> str:
    return _range(ends) if ends else "through relays"


def fit_text(summary: dict[str, Any]) -> str:
    if summary["cores"] is None:
        return "the documented limits; how many cores it takes is not public"
    return f"{counted(summary['cores'], 'core')} on {counted(summary['chips'], 'chip')}"


def program_tables(program: Compiled, most: int | None = MOST_ROWS) -> list[Table]:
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
            + f"; edges with delay=0 add {counted(summary['extra_steps'], 'step')} to each sample"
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
            "-" if use["core"] is None else use["core"],
            use["evidence"],
        )
        for name, use in summary["fullest_core"].items()
    )
    return [
        make_table(f"Program for {summary['chip']}", (), facts),
        make_table(
            f"Populations, for {inputs}" if (inputs := _input_range(summary)) else "Populations",
            (
                *("node", "model", "size", "cores", "off from float", "overflow"),
                *("Lava runs it as", "times on the chip (ms)"),
            ),
            map(_population_row, summary["populations"]),
        ),
        make_table(
            "Connections",
            ("edge", "synapses", "delay (ms)", "weights stored as", "rms error", "rounded to zero"),
            map(_projection_row, edges),
        ),
        make_table(
            "Learning",
            ("edge", "weights", "in steps of", "Lava runs it as", "rule"),
            map(_learning_row, summary["learning"]),
            most,
        ),
        make_table(
            "How near each limit is",
            ("limit", "most used", "share", "on core", "the limit is"),
            limits,
        ),
        make_table("Notes", (), [[note] for note in summary["notes"]], most),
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
        found = f"{percent(min(error['share'], 1))} in the worst node, {error['node']!r}, estimated"
        if error["samples"]:
            size = run_size(error["samples"], error["steps"])
            found = f"{percent(error['share'])} in the worst node, {error['node']!r}, on {size}"
        yield "error against float", found + " (within chance)" * error["within_chance"]
    if inputs := _input_range(summary):
        yield "inputs", f"{inputs}, as {'calibrated' if summary['calibrated'] else 'assumed'}"
    if any(row.get("resolution") for row in summary["populations"]):
        held = (
            summary["tolerance"] and f"checked against float, to {summary['tolerance'] * 100:.3g}%"
        )
        yield (
            "by default, runs are",
            held or "checked for overflow and saturation, not against float",
        )


def _population_row(row: dict[str, Any]) -> list[str]:
    named = [row["name"], row["model"], f"{row['size']:,}"]
    if "cores" not in row:
        return [*named, "host", "", "", "", ""]
    return [
        *named,
        "-" if row["cores"] is None else f"{row['cores']:,}",
        error_text(row["measured_error"], row["estimated_error"]),
        "none in range" if row["overflow_impossible"] else "not ruled out",
        IN_LAVA[row.get("lava", "CPU-only")],
        Lines.of(times_text(row["realised_ms"])),
    ]


def _projection_row(row: dict[str, Any]) -> list[str]:
    formats = Lines.of(row["formats"].split(", "))
    return [
        row["edge"],
        f"{row['synapses']:,}",
        _delay_text(row["delay_ms"]),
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
    step = f"{row['weight_step']:.3g}"
    return [row["edge"], _range(row["weights"]), step, IN_LAVA[row["lava"]], rule]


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
