"""A circuit on cores as the arrays that configure the chip, and the check that they can."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurocomp.base.arrays import Array, occurrences
from neurocomp.base.errors import FitError, Problems
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.targets.truenorth.neuron import (
    AXON_TYPES,
    CHANCE_WEIGHTS,
    LARGEST_POTENTIAL,
    LARGEST_THRESHOLD,
    LARGEST_WEIGHT,
    SETTINGS,
    settings_of,
)

_FIELDS = ("source", "target", "weight", "by_chance", "delay", "type")
_SYNAPSE = np.dtype([(name, np.int64) for name in _FIELDS])
_LARGEST = {
    "leak": LARGEST_WEIGHT,
    "alpha": LARGEST_THRESHOLD,
    "beta": LARGEST_THRESHOLD,
    "v0": LARGEST_POTENTIAL,
}


def _key(*columns: Array) -> Array:
    return np.asarray(
        np.ravel_multi_index(columns, [int(own.max(initial=0)) + 1 for own in columns])
    )


@dataclass(eq=False)
class Crossbars:
    """Reads the axons off a circuit's synapses. It shares no code with what filled the cores."""

    circuit: Circuit
    core: Array

    def __post_init__(self) -> None:
        circuit, parts = self.circuit, [np.zeros(0, _SYNAPSE)]
        for p in circuit.projections:
            listed = p.weights.to_sparse()
            own = np.zeros(len(listed.values), _SYNAPSE)
            own["source"] = listed.sources + circuit.starts[p.source]
            own["target"] = listed.targets + circuit.starts[p.target]
            own["weight"], own["delay"] = listed.values, circuit.chip_delay(p)
            own["type"] = p.axon_type
            if p.port in CHANCE_WEIGHTS:
                weights = circuit.on_chip[p.target].registers[p.port]
                own["weight"], own["by_chance"] = weights.take(listed.targets, mode="clip"), 1
            parts.append(own[listed.values != 0])
        synapses, self.neurons = np.concatenate(parts), np.flatnonzero(circuit.is_neuron)
        self.cores, is_axon = int(self.core.max()) + 1, (self.core >= 0) & ~circuit.is_neuron
        into_axon = is_axon[synapses["target"]]
        self.contacts, wires = synapses[~into_axon], synapses[into_axon]

        # An axon that the circuit names is known by that; any other, by what it carries.
        contacts, given = self.contacts, np.flatnonzero(is_axon)
        direct = ~is_axon[contacts["source"]]
        homes = self.core[contacts["target"]].astype(np.int64)
        carried = contacts["source"], contacts["delay"], contacts["type"]
        # A neuron that gets the same twice needs two axons for it.
        keys = _key(*carried, homes, occurrences(_key(*carried, contacts["target"])))[direct]
        _, firsts, found = np.unique(keys, return_index=True, return_inverse=True)
        self.axon = np.searchsorted(given, contacts["source"])
        self.axon[direct] = len(given) + found
        self.axon_core = np.concatenate([self.core[given], homes[direct][firsts]])
        self.feeds = np.concatenate([wires, contacts[direct][firsts]])
        self.fed = np.concatenate(
            [np.searchsorted(given, wires["target"]), len(given) + np.arange(len(firsts))]
        )

    def _setting(self, name: str) -> Array:
        groups = (g for g in self.circuit.populations if g.neurons and g.neurons.compartments)
        own = (np.broadcast_to(settings_of(g.neurons)[name], g.size) for g in groups if g.neurons)
        return np.concatenate([np.zeros(0, np.int32), *own])

    @cached_property
    def place(self) -> Array:
        """Each neuron's place on its core, by element."""
        places = np.full(len(self.core), -1)
        places[self.neurons] = occurrences(self.core[self.neurons])
        return places

    def census(self, chip: Chip) -> dict[str, Array]:
        contacts, problems = self.contacts, Problems(FitError)
        for name, largest in _LARGEST.items():
            most = np.abs(self._setting(name)).max(initial=0)
            problems.require(
                most <= largest, f"a neuron's {name} is {most:,}; the limit is {largest:,}"
            )
        sent = self.feeds[self.circuit.is_neuron[self.feeds["source"]]]
        longest = chip.core.longest_delay_steps

        def kinds(key: Array, value: Array) -> bool:
            """Whether each key has one value."""
            seen = np.zeros(key.max(initial=0) + 1, value.dtype)
            seen[key] = value
            return bool((seen[key] == value).all())

        rules = {
            "a neuron reaches more than one axon": len(np.unique(sent["source"])) == len(sent),
            f"a delay is not 1 to {longest} ticks": np.isin(
                sent["delay"], range(1, longest + 1)
            ).all(),
            "an axon reaches another core": (
                self.axon_core[self.axon] == self.core[contacts["target"]]
            ).all(),
            "an axon has two types": kinds(self.axon, contacts["type"]),
            "a neuron has two weights for one type of axon": kinds(
                contacts["target"] * AXON_TYPES + contacts["type"],
                2 * contacts["weight"] + contacts["by_chance"],
            ),
            f"a weight is beyond ±{LARGEST_WEIGHT}": np.abs(contacts["weight"]).max(initial=0)
            <= LARGEST_WEIGHT,
        }
        for broken in (rule for rule, kept in rules.items() if not kept):
            problems.add(f"{broken}, which {chip.name} does not allow")
        problems.raise_any()
        return {
            "compartments": np.bincount(self.core[self.neurons], minlength=self.cores),
            "input_axons": np.bincount(self.axon_core, minlength=self.cores),
        }

    def configuration(self, side: int) -> dict[str, Array]:
        """For cores of `side` axons and neurons. docs/chips.md lists the keys."""
        contacts, shape, row = self.contacts, (self.cores, side), occurrences(self.axon_core)
        settings = {**SETTINGS, "tm": 0, "stochastic_leak": 0}
        unused = {**settings, "dest_core": -1, "dest_axon": 0, "delay": 1, "axon_type": 0}
        arrays = {name: np.full(shape, value, np.int32) for name, value in unused.items()}
        for name in settings:
            arrays[name][self.core[self.neurons], self.place[self.neurons]] = self._setting(name)
        homes, columns = self.core[contacts["target"]], self.place[contacts["target"]]
        crossbar, weight = np.zeros((*shape, side), bool), np.zeros((*shape, AXON_TYPES), np.int32)
        crossbar[homes, row[self.axon], columns] = True
        weight[homes, columns, contacts["type"]] = contacts["weight"]
        arrays["stochastic_weight"] = np.zeros_like(weight)
        arrays["stochastic_weight"][homes, columns, contacts["type"]] = contacts["by_chance"]
        arrays["axon_type"][homes, row[self.axon]] = contacts["type"]
        inside = self.circuit.is_neuron[self.feeds["source"]]
        senders, axons = self.feeds["source"][inside], self.fed[inside]
        routes = {
            "dest_core": self.axon_core[axons],
            "dest_axon": row[axons],
            "delay": self.feeds["delay"][inside],
        }
        for name, values in routes.items():
            arrays[name][self.core[senders], self.place[senders]] = values
        return {"crossbar": np.packbits(crossbar, axis=-1), "weight": weight, **arrays}

    def packets(self, sent: dict[int, Array]) -> Array:
        """(tick, core, axon) for what the host sends, which is (steps, elements) by population."""
        row, found = occurrences(self.axon_core), [np.zeros((0, 3), np.int64)]
        for at, spikes in sent.items():
            span = self.circuit.span(at)
            own = (self.feeds["source"] >= span.start) & (self.feeds["source"] < span.stop)
            steps, feed = np.nonzero(spikes[:, self.feeds["source"][own] - span.start])
            axons = self.fed[own][feed]
            found.append(
                np.column_stack(
                    [steps + self.feeds["delay"][own][feed], self.axon_core[axons], row[axons]]
                )
            )
        return np.unique(np.concatenate(found), axis=0).astype(np.int32)
