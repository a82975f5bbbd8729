"""Gives same-step edges the step that a chip needs, by starting their targets late."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from neurocomp.base.errors import FitError
from neurocomp.base.limits import MAX_DELAY_STEPS
from neurocomp.base.units import counted
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.projection import Projection
from neurocomp.ir.timing import TightLoopError, lags

_NAMED = 12


def retime(circuit: Circuit, is_instant: Callable[[Projection], bool] = lambda _: False) -> Circuit:
    """The circuit with lags under which every synapse takes a step on the chip, unless instant."""
    edges = [(p.source, p.target, p.shortest_delay + is_instant(p)) for p in circuit.synaptic]
    try:
        late = lags(len(circuit.populations), edges)
    except TightLoopError as loop:
        raise FitError(_refusal(circuit, edges, loop)) from None
    if max(late) > MAX_DELAY_STEPS:
        raise FitError(
            f"{max(late):,} edges with delay=0 follow one another; the limit is {MAX_DELAY_STEPS:,}"
        )
    groups = (replace(g, lag=lag) for g, lag in zip(circuit.populations, late, strict=True))
    return replace(circuit, populations=tuple(groups))


def _refusal(circuit: Circuit, edges: list[tuple[int, int, int]], loop: TightLoopError) -> str:
    # Fused neurons can form loops that the graph lacks. Those of a real one were left unfused.
    held = Counter(node.population for node in circuit.nodes.places.values())
    try:
        lags(len(circuit.populations), (e for e in edges if held[e[0]] == held[e[1]] == 1))
    except TightLoopError as real:
        loop = real
    names, hops = [repr(circuit.populations[at].name) for at in loop.vertices], len(loop.vertices)
    path = " → ".join([*names[:_NAMED], *["..."] * (hops > _NAMED), names[0]])
    return (
        f"the loop {path} has {counted(hops, 'hop')} but {counted(loop.steps, 'step')} of delay, "
        f"and a chip needs a step for every hop; add {counted(hops - loop.steps, 'step')} of delay "
        "to it"
    )
