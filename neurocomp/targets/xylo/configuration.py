"""A laid-out circuit as the arrays that configure the chip."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.neurons import Neurons
from neurocomp.targets.xylo.layout import hidden_order, outputs_of
from neurocomp.targets.xylo.neuron import CURRENTS, HIGHEST, dash_of

MATRICES = ("weights_in", "weights_rec", "weights_out")


def configuration(circuit: Circuit, channels: int) -> dict[str, Array]:
    """With at least `channels` inputs. docs/chips.md lists the keys."""
    hosts = [at for at in range(len(circuit.populations)) if at not in circuit.on_chip]
    hidden, outputs = hidden_order(circuit), outputs_of(circuit)
    sizes = [group.size for group in circuit.populations]
    first = {
        at: sum(sizes[other] for other in kind[: kind.index(at)])
        for kind in (hosts, hidden, outputs)
        for at in kind
    }
    inputs, size, reads = (sum(sizes[at] for at in kind) for kind in (hosts, hidden, outputs))
    currents = max(len(circuit.on_chip[at].in_order) for at in [*hidden, *outputs])
    shapes = (max(inputs, channels), size), (size, size), (size, reads)
    weights, shifts = [np.zeros((*shape, currents), np.int64) for shape in shapes], dict[int, int]()
    for p in circuit.synaptic:
        assert p.format is not None
        matrix = 2 if p.target in outputs else int(p.source in hidden)
        if shifts.setdefault(matrix, p.format.exponent) != p.format.exponent:
            raise FitError(f"edge {p.name}: all of {MATRICES[matrix]} must have one weight_exp")
        rows, columns = (slice(first[at], first[at] + sizes[at]) for at in (p.source, p.target))
        own = p.weights.to_sparse().matrix().toarray()
        weights[matrix][rows, columns, list(CURRENTS).index(p.port)] += own.T

    def gathered(kind: Sequence[int], read: Callable[[Neurons], Array]) -> Array:
        parts = (np.broadcast_to(read(circuit.on_chip[at]), sizes[at]) for at in kind)
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def settings(kind: Sequence[int]) -> dict[str, Array]:
        return {
            "dash_mem": gathered(kind, lambda own: dash_of(own, "v")),
            "dash_syn": gathered(kind, lambda own: dash_of(own, "i")),
            "threshold": gathered(
                kind, lambda own: own.registers.get("threshold", np.array(HIGHEST))
            ),
            "bias": gathered(kind, lambda own: own.registers["bias"]),
        }

    nodes = [circuit.nodes[name] for name in circuit.nodes.outputs]
    named = [first[n.population] + n.start + at for n in nodes for at in range(n.size)]
    order = list(dict.fromkeys([*named, *range(reads)]))
    own, second = settings(hidden), gathered(hidden, lambda own: dash_of(own, "i2"))
    alias = gathered(hidden, lambda own: np.array(-1) if own.aliases is None else own.aliases)
    offsets = np.repeat([first[at] for at in hidden], [sizes[at] for at in hidden]).astype(np.int64)
    return {
        "weights_in": weights[0],
        "weights_rec": weights[1],
        "weights_out": weights[2][:, order, 0],
        "weight_shift": np.array([shifts.get(matrix, 0) for matrix in range(3)]),
        **own,
        "dash_syn": np.column_stack([own["dash_syn"], second][:currents]),
        "alias": np.where(alias < 0, -1, alias + offsets),
        **{f"{name}_out": values[order] for name, values in settings(outputs).items()},
    }
