"""The compile summary, as plain data."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import Findings
from neurocomp.ir.projection import Projection
from neurocomp.ir.ranges import can_overflow
from neurocomp.mapping.layout import Mapping


def summarise(
    mapping: Mapping, findings: Findings, usage: dict[str, Array], has_float: bool
) -> dict[str, Any]:
    circuit, chip = mapping.circuit, mapping.chip
    limits = {name: chip.limit(name) for name in usage}
    by_core = mapping.target.knows_cores
    return {
        "chip": chip.name,
        "checked_against": chip.arithmetic.checked_against or None,
        "cores": mapping.n_cores if by_core else None,
        "chips": mapping.n_chips if by_core else None,
        "neurons": int(circuit.is_neuron.sum()),
        "synapses": mapping.traffic.n_synapses,
        "dt_ms": circuit.dt,
        "extra_steps": circuit.lag,
        "calibrated": findings.calibrated,
        "tolerance": findings.tolerance if has_float else None,
        "error": _error(findings),
        "input_range": _input_range(circuit),
        "populations": _populations(mapping, findings),
        "projections": _projections(circuit, findings),
        "learning": [_learning(p, circuit) for p in circuit.plastic],
        "fullest_core": {
            name: {
                "used": int(usage[name].max(initial=0)),
                "core": int(usage[name].argmax()) if by_core and usage[name].any() else None,
                "limit": limit,
                "evidence": chip.evidence(f"{'limits' if name in chip.limits else 'core'}.{name}")[
                    0
                ],
            }
            for name, limit in limits.items()
            if limit
        },
        "notes": [*findings.notes, *_learning_notes(mapping), *filter(None, [chip.caveat])],
    }


def _populations(mapping: Mapping, findings: Findings) -> list[dict[str, Any]]:
    circuit, rows = mapping.circuit, []
    facts = {fact.name: fact for fact in findings.populations}
    for at, group in enumerate(circuit.populations):
        row: dict[str, Any] = {"name": group.name, "model": group.model, "size": group.size}
        if group.neurons:
            fact = facts.get(group.name)
            cores = len(set(mapping.core[circuit.span(at)].tolist()))
            row |= {
                "cores": cores if mapping.target.knows_cores else None,
                "overflow_impossible": not can_overflow(group.neurons, circuit.port_ranges(at)),
                **mapping.target.describe(group.neurons),
                "resolution": fact.resolution if fact else None,
                "estimated_error": fact.estimate if fact else None,
                "measured_error": fact.measured if fact else None,
                "realised_ms": fact.realised if fact else {},
            }
        rows.append(row)
    return rows


def _projections(circuit: Circuit, findings: Findings) -> list[dict[str, Any]]:
    delays: dict[str, list[float]] = {}
    for p in circuit.projections:
        delays.setdefault(p.name, []).extend(
            (p.shortest_delay * circuit.dt, p.longest_delay * circuit.dt)
        )
    rows = [asdict(error) for error in findings.weights]
    rounded = {error.edge for error in findings.weights}
    unrounded = Counter[tuple[str, str]]()
    for p in circuit.projections:
        if p.name not in rounded or p.format is None:
            unrounded[p.name, str(p.format or "weighted by the host")] += p.weights.synapses
    exact = {"rms_error": 0.0, "max_error": 0.0, "zeroed": 0}
    for (name, formats), synapses in unrounded.items():
        rows.append({"edge": name, "synapses": synapses, "formats": formats, **exact})
    named = circuit.nodes.populations
    relays = {at for at, g in enumerate(circuit.populations) if g.name.startswith("relay ")} - named
    relayed = {p.name for p in circuit.projections if p.source in relays}
    for row in rows:
        own = delays.get(row["edge"], [0])
        row["delay_ms"] = None if row["edge"] in relayed else (min(own), max(own))
    return rows


def _learning(projection: Projection, circuit: Circuit) -> dict[str, Any]:
    own = projection.learning
    rule = own.integer_rule
    return {
        "edge": projection.name,
        "rule": {name: value for name, value in asdict(rule).items() if value},
        "weights": tuple(limit * (own.unit or 1) for limit in own.limits),
        "weight_step": own.unit or 1,
        "lava": "stock" if circuit.learns_as_in_lava(projection) else "CPU-only",
    }


def _learning_notes(mapping: Mapping) -> list[str]:
    if not mapping.circuit.plastic:
        return []
    evidence = mapping.chip.evidence("learning.product_bits")[0]
    how = (
        "as in Lava"
        if mapping.chip.learning.is_lavas
        else f"by the chip's own scaling ({evidence})"
    )
    return [f"Rules compute {how}. Learning is not bit-accurate to any chip."]


def _error(findings: Findings) -> dict[str, Any] | None:
    """The population furthest from float: measured if `samples` is given, else estimated."""
    errors = {
        facts.name: facts.estimate if facts.measured is None else facts.measured
        for facts in findings.populations
    }
    if not errors or None in errors.values():
        return None
    worst = max(findings.populations, key=lambda facts: errors[facts.name] or 0)
    samples, steps = findings.checked_on or (None, None)
    return {
        "node": worst.name,
        "share": min(errors[worst.name] or 0, 10.0),
        "within_chance": bool(worst.measured and worst.measured <= (worst.chance or 0)),
        "samples": samples,
        "steps": steps,
    }


def _input_range(circuit: Circuit) -> dict[str, float]:
    """The largest spike count and current that the scales were chosen for."""
    peaks = {
        role: [g.peak for g in circuit.populations if g.role == role and not g.repeats]
        for role in ("spikes", "current")
    }
    return {role: min(own) for role, own in peaks.items() if own}
