"""From a mapped circuit to a description of Lava Processes and the wires between them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.base.errors import BackendError, InputError, choices
from neurocomp.base.limits import MAX_SPIKE_COUNT
from neurocomp.ir.circuit import Group
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Dense, Kernel, row_sums
from neurocomp.mapping.layout import Mapping
from neurocomp.targets.loihi.compartment import (
    DECAY_UNITY,
    INPUT_UNIT,
    LARGEST_THRESHOLD,
    is_stock,
    split_bias,
)
from neurocomp.targets.target import OwnCores
from neurocomp_lava.learning import delay_line, derived_learning, learning_dense
from neurocomp_lava.weights import in_lavas_formats

Layout: TypeAlias = Literal["auto", "core", "population"]
# Each Process is an OS process with eight threads and ten descriptors.
_COMFORTABLE_PROCESSES, _MOST_PROCESSES = 48, 400
_LONGEST_CYCLE = 4096


class Part(NamedTuple):
    """A Process that holds these neurons of a population, in this order."""

    process: int
    neurons: Array


@dataclass
class Lowering:
    """`parts` holds each population's Processes; `injectors` those that feed its ports currents.

    `learners` has the Process of each plastic projection. A wire names its target's port.
    """

    mapping: Mapping
    by_core: bool

    def __post_init__(self) -> None:
        self.circuit = circuit = self.mapping.circuit
        self.processes: list[dict[str, Any]] = []
        self.wires: list[tuple[int, int, str]] = []
        self.parts: dict[int, list[Part]] = {}
        self.injectors: dict[tuple[int, str], list[Part]] = {}
        self._scatters: dict[int, list[int]] = {}
        self.cycle = 1
        self._learning_ends = {end for p in circuit.plastic for end in (p.source, p.target)}
        senders = {projection.source for projection in circuit.synaptic}
        for at in range(len(circuit.populations)):
            if at in circuit.on_chip:
                self.parts[at] = [self._add_neurons(at, own) for own in self._slices(at)]
            elif at in senders:
                self.parts[at] = [self._add_source(self._order(at), lag=0)]
        self.learners = [self._add_learner(projection) for projection in circuit.plastic]
        for at, port in dict.fromkeys((p.target, p.port) for p in circuit.injected):
            self.injectors[at, port] = []
            for part in self.parts[at]:
                self.injectors[at, port].append(
                    source := self._add_source(part.neurons, circuit.populations[at].lag)
                )
                self._feed(source.process, at, part, port)
        for projection in (p for p in circuit.synaptic if not p.plasticity):
            for held in in_lavas_formats(projection):
                self._add_synapses(held)

    def _add(self, kind: str, **entries: Any) -> int:
        if len(self.processes) == _MOST_PROCESSES:
            way_out = "use layout='population'" if self.by_core else "use the emulator"
            raise BackendError(f"Lava would need more than {_MOST_PROCESSES} Processes; {way_out}")
        self.processes.append({"class": kind, **entries})
        return len(self.processes) - 1

    def _feed(self, process: int, at: int, part: Part, port: str) -> None:
        """A third factor goes to the synapses that read it, and not to the neurons."""
        neurons = self.circuit.on_chip[at]
        if port not in neurons.third_factors:
            self.wires.append(
                (process, part.process, f"a_in{neurons.step.ports.index(port) or ''}")
            )
        for p, learner in zip(self.circuit.plastic, self.learners, strict=False):
            if p.target == at and port in p.learning.third_factors:
                self.wires.append((process, learner, f"s_in_{port}"))

    def _add_learner(self, projection: Projection) -> int:
        circuit, (source,), (target,) = (
            self.circuit,
            self.parts[projection.source],
            self.parts[projection.target],
        )
        sender, wait = source.process, int(circuit.chip_delay(projection)) - 1
        lag, origin = (
            circuit.populations[projection.target].lag,
            circuit.populations[projection.source],
        )
        if circuit.learns_as_in_lava(projection):
            if wait:
                kind, arguments = delay_line(origin.size, wait)
                self.wires.append((sender, sender := self._add(kind, arguments=arguments), "s_in"))
            kind, arguments = "LearningDense", learning_dense(projection) | _message_bits(origin)
        else:
            kind, arguments = "Plastic", derived_learning(projection, lag, wait)
        learner = self._add(kind, arguments=arguments, lag=lag)
        port = circuit.on_chip[projection.target].step.ports.index(projection.port)
        self.wires += [
            (sender, learner, "s_in"),
            (target.process, learner, "s_in_bap"),
            (learner, target.process, f"a_in{port or ''}"),
        ]
        return learner

    def _order(self, at: int) -> Array:
        """Lava's convolutions want channels innermost."""
        channels = 1
        for p in self.circuit.synaptic if at not in self._learning_ends else ():
            if isinstance(p.weights, Kernel) and at in (p.source, p.target):
                channels = (p.weights.target_shape if at == p.target else p.weights.source_shape)[0]
        return _channels_last(self.circuit.populations[at].size, channels)

    def _slices(self, at: int) -> list[Array]:
        if not self.by_core or at in self._learning_ends:
            return [self._order(at)]
        cores = self.mapping.core[self.circuit.span(at)]
        return [np.flatnonzero(cores == core) for core in np.unique(cores)]

    def _add_source(self, neurons: Array, lag: int) -> Part:
        return Part(self._add("RingBuffer", size=len(neurons), lag=lag), neurons)

    def _add_neurons(self, at: int, own: Array) -> Part:
        neurons, lag = self.circuit.on_chip[at], self.circuit.populations[at].lag
        cycle = math.lcm(self.cycle, neurons.clears.interval if neurons.clears else 1)
        if is_stock(neurons) and (cycle <= _LONGEST_CYCLE or self.cycle == 1):
            self.cycle, (kind, entries) = cycle, _stock(neurons, own, lag)
        else:
            kind, entries = "Derived", _derived(neurons, at, own)
        return Part(self._add(kind, size=len(own), lag=lag, **entries), own)

    def _add_synapses(self, projection: Projection) -> None:
        assert projection.format is not None
        origin, targets = self.circuit.populations[projection.source], self.parts[projection.target]
        sources = [([part.process], part.neurons) for part in self.parts[projection.source]]
        if len(sources) > 1 and projection.format.exponent < 0:
            # The whole sum is floored once, so it cannot be split by source.
            sources = [(self._scattered(projection.source), np.arange(origin.size))]
        for senders, columns in sources:
            for target in targets:
                made = self._conv(projection, target.neurons, columns) or self._matrix(
                    projection, target.neurons, columns
                )
                if made:
                    synapses = self._add(made[0], arguments=made[1] | _message_bits(origin))
                    self.wires += [(sender, synapses, "s_in") for sender in senders]
                    self._feed(synapses, projection.target, target, projection.port)

    def _scattered(self, at: int) -> list[int]:
        if at not in self._scatters:
            size, self._scatters[at] = self.circuit.populations[at].size, []
            for part in self.parts[at]:
                self._scatters[at].append(
                    scatter := self._add(
                        "Scatter", arguments={"places": part.neurons, "size": size}
                    )
                )
                self.wires.append((part.process, scatter, "s_in"))
        return self._scatters[at]

    def _conv(
        self, projection: Projection, rows: Array, columns: Array
    ) -> tuple[str, dict[str, Any]] | None:
        """Lava's Conv has no delay and no exponent, pads evenly, and sums in 24 bits."""
        kernel, stored = projection.weights, projection.format
        if not isinstance(kernel, Kernel) or stored is None or stored.exponent < 0:
            return None
        origin, (channels, *sides) = (
            self.circuit.populations[projection.source],
            kernel.source_shape,
        )
        reach = np.multiply(kernel.dilation, np.subtract(kernel.values.shape[2:], 1))
        made = (sides + 2 * np.array(kernel.padding) - reach - 1) // kernel.stride + 1
        largest = (
            np.abs(row_sums(kernel)).max()
            * 2**stored.exponent
            * min(origin.largest_spike, MAX_SPIKE_COUNT)
        )
        if not (
            self.circuit.chip_delay(projection) == 1
            and tuple(made) == kernel.target_shape[1:]
            and np.array_equal(rows, _channels_last(kernel.shape[0], len(kernel.values)))
            and np.array_equal(columns, _channels_last(kernel.shape[1], channels))
            and max(*kernel.stride, *kernel.padding, *kernel.dilation, *reach + 1, kernel.groups)
            < 128
            and largest < 2**23
            and not origin.graded
        ):
            return None
        flipped = kernel.values.transpose(0, 2, 3, 1)[:, ::-1, ::-1].astype(np.int32)
        shared = {
            name: getattr(kernel, name) for name in ("stride", "padding", "dilation", "groups")
        }
        return "Conv", {
            "weight": flipped << stored.exponent,
            "input_shape": (*sides, channels),
            **shared,
        }

    def _matrix(
        self, projection: Projection, rows: Array, columns: Array
    ) -> tuple[str, dict[str, Any]] | None:
        weights, stored, extra = (
            projection.weights,
            projection.format,
            self.circuit.chip_delay(projection) - 1,
        )
        assert stored is not None
        block: Any
        if isinstance(weights, Dense):
            kind, block = "Dense", weights.values[np.ix_(rows, columns)].astype(np.int32)
        else:
            listed = weights.to_sparse()
            kind, block = "Sparse", listed.matrix().tocsr()[rows][:, columns].astype(np.int32)
        if not abs(block).sum():
            return None
        # Each block keeps the whole matrix's sign mode, which Lava would otherwise infer anew.
        arguments = {"weights": block, "sign_mode": stored.sign_mode.upper()}
        arguments |= {"weight_exp": stored.exponent, "num_weight_bits": stored.bits}
        if not np.any(extra):
            return kind, arguments
        if kind == "Dense":
            return "DelayDense", arguments | {"delays": extra}
        delays = listed.matrix(
            np.broadcast_to(extra, listed.values.shape).astype(np.int64)
        ).tocsr()[rows][:, columns]
        return (
            ("DelaySparse", arguments | {"delays": delays}) if delays.sum() else (kind, arguments)
        )


def _message_bits(origin: Group) -> dict[str, int]:
    return {"num_message_bits": 24 if origin.graded or not origin.neurons else 0}


def _channels_last(size: int, channels: int) -> Array:
    return np.arange(size).reshape(channels, -1).T.ravel()


def _stock(neurons: Neurons, own: Array, lag: int) -> tuple[str, dict[str, Any]]:
    def value(values: Array) -> int | Array:
        """Lava takes Python ints and int32 arrays; other types overflow or crash it."""
        chosen = collapse(values.take(own, mode="clip"))
        return int(chosen[0]) if chosen.size == 1 else chosen.astype(np.int32)

    registers = neurons.registers
    mantissa, exponent = split_bias(registers["bias"])
    arguments = {
        "shape": (len(own),),
        "du": value(DECAY_UNITY - 1 - registers["keep_u"]),
        "dv": value(DECAY_UNITY - registers["keep_v"]),
        "vth": value(registers["threshold"] // INPUT_UNIT)
        if neurons.threshold
        else LARGEST_THRESHOLD + 1,
        "bias_exp": value(exponent),
    }
    start = {"u": value(neurons.initial["u"]), "v": value(neurons.initial["v"])}
    bias = {"bias_mant": value(mantissa)}
    # Without state, bias or input it rests, and so waits for its start.
    start, arguments = (
        (start | bias, arguments) if lag and mantissa.any() else (start, arguments | bias)
    )
    if neurons.clears:
        arguments |= {
            "reset_interval": neurons.clears.interval,
            "reset_offset": neurons.clears.offset + lag,
        }
    entries = {"arguments": arguments, "start": start, "wait": dict.fromkeys(start, 0)}
    return "LIFReset" if neurons.clears else "LIF", entries


def _derived(neurons: Neurons, at: int, own: Array) -> dict[str, Any]:
    step, clears = neurons.step, neurons.clears
    described = {
        "ops": step.ops,
        "ports": len(step.ports) - len(neurons.third_factors),
        "streams": step.streams,
        "updates": step.updates,
        "spike": step.spike,
    }
    arguments = {
        "step": described | {"clears": clears and (clears.interval, clears.first)},
        "initial": np.array([neurons.initial[name].take(own, mode="clip") for name in step.states]),
        "registers": [
            collapse(neurons.registers[name].take(own, mode="clip")) for name in step.registers
        ],
        "tables": [neurons.tables[name] for name in step.tables],
    }
    if step.streams:
        arguments |= {"population": at, "neurons": own}
    return {"arguments": arguments, "start": {"clock": 0}, "wait": {"clock": -1}}


def lower(mapping: Mapping, layout: Layout) -> Lowering:
    """By default by core, unless that takes too many Processes or gives up stock ones."""
    if layout not in ("auto", "core", "population"):
        raise InputError(f"layout is {layout!r}; {choices(layout, ('auto', 'core', 'population'))}")
    if isinstance(mapping.target, OwnCores):
        raise BackendError(
            f"Lava does not run programs for {mapping.chip.name}; use the emulator, or compile "
            "for chip='loihi2'"
        )
    if (
        layout == "auto"
        and mapping.n_cores**2 <= 4 * _COMFORTABLE_PROCESSES
        and "kernel" not in mapping.storage
    ):
        whole = Lowering(mapping, by_core=False)
        most = sum(
            len(np.unique(mapping.core[mapping.circuit.span(at)])) for at in mapping.circuit.on_chip
        )
        if (most / max(len(mapping.circuit.on_chip), 1)) ** 2 * len(
            whole.processes
        ) > _COMFORTABLE_PROCESSES:
            return whole
        split = Lowering(mapping, by_core=True)
        return whole if any(process["class"] == "Scatter" for process in split.processes) else split
    return Lowering(mapping, by_core=layout == "core")
