"""Lays out a projection that learns: its weights, traces and tables, for one machine."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, aligned
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.interpreter import noise_key
from neurocomp.ir.learner import FIRST_TRACE_STREAM, STRAINS, SharedDraws
from neurocomp.ir.projection import Projection
from neurocomp.ir.rule import SOURCE_TRACES, VARIABLES
from neurocomp.ir.weights import Dense
from neurocomp.runtime.changes import SetWeights
from neurocomp_emulator import records as r
from neurocomp_emulator.rule_kernel import rule_kernel
from neurocomp_emulator.synapse_updates import LISTED_AT_ONCE
from neurocomp_emulator.tiles import Tiling
from neurocomp_emulator.vector_code import LANES

_WHEN = {"x0": r.BY_SOURCE, "y0": r.BY_TARGET, "u": r.PERIODIC}
Keep = Callable[[int, Any], Array]


def _side_and_moment(register: str) -> tuple[int, int]:
    trace, _, when = register.rpartition("@")
    return int(trace not in SOURCE_TRACES) if trace else _WHEN[when], _WHEN[when]


def _rounded_up(count: int, grain: int) -> int:
    return math.ceil(count / grain) * grain


class LearnerTables:
    """What never changes, and all machines share. `fields` go into each one's record."""

    def __init__(
        self, projection: Projection, circuit: Circuit, tilings: Mapping[int, Tiling]
    ) -> None:
        self.projection, own = projection, projection.learning
        self.step = circuit.on_chip[projection.target].step
        self.tilings = tilings[projection.source], tilings[projection.target]
        self.dense, (targets, sources) = (
            isinstance(projection.weights, Dense),
            projection.weights.shape,
        )
        self.width = _rounded_up(targets, 2 * LANES)
        assert projection.format is not None
        described, first, (low, high) = own.description, own.start["weights"], own.limits
        self.fields = {
            name: described[name]
            for name in ("epoch", "period", "graded", "by_source", "by_target", "own_draws")
        } | {
            "delay": projection.longest_delay,
            "port_row": r.port_row(self.step, projection.port),
            "exponent": projection.format.exponent,
            "clips": first.min() < low or first.max() > high,
            "has_tag": "t" in own.letters,
            "dense": self.dense,
            "width": self.width,
        }
        self.fields["key"], self.fields["second_key"] = noise_key(described["seed"])
        tiles, places = np.divmod(self.tilings[1].place, self.tilings[1].tile_size)
        arrays = {"places": np.column_stack([tiles + self.tilings[1].first_tile, places])}
        kinds = {name: _side_and_moment(name) for name in own.step.registers}
        if self.dense:
            arrays["identities"] = np.arange(self.width)
            arrays["column_identities"] = np.arange(sources + LANES, dtype=np.int64) * targets
            for side, kernel in enumerate(("row_kernel", "column_kernel")):
                single = [
                    name
                    for name, (of, when) in kinds.items()
                    if of == r.PERIODIC or (of == side and when != 1 - side)
                ]
                self.fields[kernel] = rule_kernel(own, single)
        else:
            pattern = projection.pattern
            order = np.argsort(pattern.targets, kind="stable")
            arrays |= {
                "starts": pattern.starts,
                "targets": pattern.targets,
                "column_starts": np.searchsorted(pattern.targets[order], np.arange(targets + 1)),
                "column_synapses": order,
                "column_sources": pattern.sources[order],
            }
            self.fields["row_kernel"] = rule_kernel(own, ["u"])
        self._arrays = {name: np.ascontiguousarray(x, np.int32) for name, x in arrays.items()}
        self.fields |= {name: address(array) for name, array in self._arrays.items()}


class Learner:
    """Fills `record`. `keep` gives memory that counts as the machine's state."""

    def __init__(self, tables: LearnerTables, record: Any, keep: Keep) -> None:
        self.tables, self.record, self.own = tables, record, tables.projection.learning
        for name, value in tables.fields.items():
            record[name] = value
        self._held: list[Array] = []
        self._spiking: list[Array] = []
        self._keep, self._traces = keep, dict[str, Array]()
        targets, sources = tables.projection.weights.shape
        self.names = [VARIABLES[letter] for letter in self.own.letters]
        rows, width = (
            (sources, tables.width) if tables.dense else (1, len(self.own.start["weights"]))
        )
        variables = keep(len(self.names) * rows * width, np.int16).reshape(-1, rows, width)
        self.variables, self.updates = (
            variables[..., : targets if tables.dense else width],
            keep(targets, np.int64),
        )
        longest = LANES + (max(sources, tables.width) if tables.dense else LISTED_AT_ONCE)
        record["variables"], record["variable_bytes"] = address(variables), variables[0].nbytes
        record["variable_count"], record["updates"] = len(self.names), address(self.updates)
        record["scratch"], record["scratch_bytes"] = (
            self._scratch(len(self.names) * longest),
            4 * longest,
        )
        self.strain = keep(len(STRAINS), np.int64)
        record["strain"] = address(self.strain)
        record["sums"] = self._scratch(tables.width)
        for name in ("draw", "periodic", *(() if tables.dense else ("identities", "listed"))):
            record[name] = self._scratch(longest)
        self._lay_out_operands(*self._lay_out_sides(), longest)
        self.begin()

    def _scratch(self, count: int) -> int:
        return self._hold(aligned(count, np.int32))

    def _hold(self, array: Array) -> int:
        self._held.append(array)
        return address(array)

    def _of_spikes(self, count: int) -> Array:
        """Memory that `clear` empties."""
        self._spiking.append(self._keep(count, np.int32))
        return self._spiking[-1]

    def _lay_out_sides(self) -> tuple[Array, dict[str, Any]]:
        sides, found = np.zeros(2, r.SIDE), {}
        for which, (side, tiling) in enumerate(zip(sides, self.tables.tilings, strict=True)):
            stride = _rounded_up(tiling.size, r.TRACE_BLOCK)
            side["size"], side["stride"] = tiling.size, stride
            side["first_tile"], side["last_tile"] = tiling.tiles.start, tiling.tiles.stop
            for name in ("fired_at", "flags", "fired", "count", "live"):
                side[name] = address(self._of_spikes(stride))
            own = {k: t for k, t in self.own.traces.items() if (k not in SOURCE_TRACES) == which}
            traces = np.zeros(len(own), r.TRACE)
            side["traces"], side["trace_count"] = self._hold(traces), len(own)
            for record, (name, trace) in zip(traces, own.items(), strict=True):
                for field in ("keep", "whole", "fraction", "kicked"):
                    record[field] = getattr(trace, field)
                record["stream"] = FIRST_TRACE_STREAM + 3 * trace.number
                record["port_row"] = trace.given and r.port_row(self.tables.step, name)
                self._traces[name] = self._of_spikes(stride)[: tiling.size]
                record["values"], record["own"] = address(self._traces[name]), self._scratch(stride)
                record["history"] = address(self._of_spikes(stride * (self.record["epoch"] + 1)))
                found[name] = record
        self.record["sides"] = self._hold(sides)
        return sides, found

    def _lay_out_operands(self, sides: Array, traces: Mapping[str, Any], longest: int) -> None:
        registers, record = self.own.step.registers, self.record
        operands, addresses = (
            np.zeros(len(registers), r.OPERAND),
            np.zeros(2 + len(registers), np.int64),
        )
        for operand, name in zip(operands, registers, strict=True):
            operand["side"], operand["when"] = _side_and_moment(name)
            operand["scratch"] = record["periodic"] if name == "u" else self._scratch(longest)
            if "@" in name:
                trace = traces[name.partition("@")[0]]
                operand["history"], operand["own"] = trace["history"], trace["own"]
            else:
                operand["flags"] = (
                    record["periodic"] if name == "u" else sides["flags"][_WHEN[name]]
                )
        addresses[:] = record["identities"], record["draw"], *operands["scratch"]
        record["operands"], record["operand_count"] = self._hold(operands), len(operands)
        record["addresses"] = self._hold(addresses)

    def begin(self) -> None:
        """Starts a sample, from the first weights."""
        self.draws = SharedDraws(self.own.integer_rule.rng_seed, self.own.integer_rule.t_epoch)
        self.strain[:] = 0
        self.clear()
        for name, values in zip(self.names, self.variables, strict=True):
            values[...] = (
                self.own.start[name].reshape(values.shape) if name in self.own.start else 0
            )

    def clear(self) -> None:
        """Forgets all spikes. A tag that stands for an eligibility trace goes with them."""
        self.draws.restart_epoch()
        for array in self._spiking:
            array[:] = 0
        if self.own.unit:
            self.variables[1:] = 0

    def set(self, change: SetWeights) -> None:
        whole = np.clip(np.rint(change.values / (self.own.unit or 1)), *self.own.limits)
        self.variables[0][np.divmod(change.synapses, self.variables.shape[2])] = whole

    def read(self, name: str) -> Array:
        """A copy of a variable, by source and then by target."""
        if name not in self.names:
            return self.own.start[name]
        return np.array(self.variables[self.names.index(name)]).ravel()

    def prepare(self, steps: int, recorded: Mapping[str, Array]) -> None:
        """Draws for the next steps, and points the probes at their recordings."""
        probes = []
        for name, out in recorded.items():
            if name in self.names:
                values = self.variables[self.names.index(name)]
                probes.append(
                    (
                        address(values),
                        len(values),
                        values.strides[0],
                        values.shape[1],
                        1,
                        address(out),
                    )
                )
            elif name in self._traces:
                probes.append((address(self._traces[name]), 1, 0, out.shape[2], 0, address(out)))
        self.record["clock"] = self.draws.step
        self._window = self.draws.take(steps), np.array(probes, r.COPY)
        self.record["draws"], self.record["probes"] = map(address, self._window)
        self.record["probe_count"] = len(probes)
