"""Puts a page together, with its data, its scripts and Plotly inside it."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from neurocomp.base.errors import FitError, NeurocompError, printable
from neurocomp.base.files import PathLike, writing
from neurocomp.base.units import counted, run_size
from neurocomp.base.version import __version__
from neurocomp.report import costs
from neurocomp.report.html import render
from neurocomp.report.page import verdict
from neurocomp.report.page.activity import closeup_data, weights_data
from neurocomp.report.page.evidence import Evidence
from neurocomp.report.page.sheets import sheets
from neurocomp.report.page.structure import mesh_data, network_data
from neurocomp.report.tables import Table, make_table
from neurocomp.report.text import program_tables
from neurocomp.report.wiring import Wiring
from neurocomp.runs.run import Run

_SCRIPTS = ("common", "sheets", "network", "mesh", "activity", "start")


def write_report(
    evidence: Evidence, path: PathLike, title: str, command: str, missed: Sequence[str]
) -> Path:
    program, cost = evidence.program, evidence.cost
    data = _data(evidence)
    own = files("neurocomp.report") / "scripts"
    scripts = [get_plotlyjs(), "\n".join((own / f"{n}.js").read_text("utf-8") for n in _SCRIPTS)]
    facts, _, _, learning, _, notes = program_tables(program, most=None)
    page = render(
        "report.html",
        title=printable(title),
        size=_size(evidence.run),
        cards=(verdict.headline_cards(evidence), verdict.energy_cards(cost)),
        problems=verdict.problems(evidence, missed),
        changes=verdict.changes(evidence),
        cost=cost,
        bottleneck=costs.bottleneck_text(cost),
        data=data,
        evidence=evidence,
        facts=facts,
        learning=learning,
        behind=[costs.assumptions_table(cost), notes],
        origin=[_origin(command, _settings(evidence))],
        sources=[make_table("Sources", (), program.chip.sources.items(), most=None)],
        packed=_packed(data),
        scripts=scripts,
        hashes=[_base64(hashlib.sha256(script.encode()).digest()) for script in scripts],
    )
    return _write(page, path)


def write_refusal(error: NeurocompError, path: PathLike, title: str, command: str) -> Path:
    """The page that says why there is no result."""
    page = render(
        "refusal.html",
        title=printable(title),
        verdict="Does not fit" if isinstance(error, FitError) else "Out of the compiled range",
        problems=error.problems,
        origin=[_origin(command, [])],
    )
    return _write(page, path)


def _size(run: Run) -> str:
    lengths = run.ledger.tally.lengths
    if run.options.get("session"):
        return f"session of {counted(int(lengths[0]), 'step')}, all of which count as one inference"
    size = run_size(run.samples, int(lengths.max()))
    return f"run of {size}" + " at most" * bool(lengths.min() < lengths.max())


def _data(evidence: Evidence) -> dict[str, Any]:
    circuit, among = evidence.program.circuit, len(evidence.closeups)
    wiring = Wiring(circuit)
    return {
        "dt": circuit.dt,
        "lengths": {
            own.sample: evidence.run.batch.lengths[own.sample] for own in evidence.closeups
        },
        "populations": [
            {
                "name": printable(group.name),
                "model": printable(group.model),
                "start": circuit.starts[at],
                "size": group.size,
                "on_chip": group.neurons is not None,
                "fires": "spikes" in group.variables,
                "energy": evidence.energies[at],
            }
            for at, group in enumerate(circuit.populations)
        ],
        "network": network_data(wiring),
        "mesh": mesh_data(evidence, wiring),
        "closeups": [closeup_data(own, circuit, among) for own in evidence.closeups],
        "weights": weights_data(evidence.snapshots, circuit) if evidence.snapshots else [],
        "sheets": sheets(evidence),
    }


def _settings(evidence: Evidence) -> list[tuple[str, object]]:
    run, findings = evidence.run, evidence.program.findings
    inputs = [
        f"{name!r}: {' × '.join(map(str, array.shape))} of {array.dtype}"
        for name, array in run.batch.arrays.items()
    ]
    if len(inputs) > 10:
        inputs[10:] = [f"and {len(inputs) - 10:,} more"]
    compiled = (
        f"chip {evidence.program.chip.name}, {'' if findings.calibrated else 'not '}calibrated, "
        f"tolerance={findings.tolerance}, weight_bits={findings.weight_bits}"
    )
    options = {**run.options, "seed": run.batch.seed}
    return [
        ("inputs", "; ".join(inputs) or "none"),
        ("compiled with", compiled),
        ("run with", ", ".join(f"{name}={value!r}" for name, value in options.items())),
    ]


def _origin(command: str, settings: Sequence[tuple[str, object]]) -> Table:
    rows = [("version", f"neurocomp {__version__}"), ("made by", command), *settings]
    return make_table("How this page was made", (), rows)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _packed(data: dict[str, Any]) -> str:
    text = json.dumps(data, separators=(",", ":"), default=lambda x: x.tolist(), allow_nan=False)
    return _base64(gzip.compress(text.encode(), compresslevel=6, mtime=0))


def _write(page: str, path: PathLike) -> Path:
    with writing(Path(path)) as draft:
        draft.write_text(page, "utf-8")
    return Path(path)
