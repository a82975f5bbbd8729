"""One population's memory for some samples, and its step: in machine code, or else in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, aligned
from neurocomp.ir.interpreter import FULL_NOISE, noise_operands
from neurocomp.ir.model import Dynamics, IntegerDynamics, Variables
from neurocomp.ir.neurons import Noise
from neurocomp.models.registry import is_built_in
from neurocomp.runtime.floats.code import LANES, ROW, Store, step_code
from neurocomp.runtime.floats.tracing import Tape, UntraceableError

SPARE = 64  # The values that the engine may read past the end of a row.
_NEUTRAL: dict[np.ufunc, float] = {np.add: 0.0, np.minimum: np.inf, np.maximum: -np.inf}


class Measure(NamedTuple):
    """A value for each neuron, to be joined over steps and samples: by sum, least or most."""

    join: np.ufunc
    value: Any


# From a model, its new state, and the sums of spikes and of currents at its ports.
Watch: TypeAlias = Callable[[Dynamics, Variables, Variables, Variables], Mapping[Hashable, Measure]]


def padded(*parts: Array) -> Array:
    """A copy in float64, side by side along the last axis, and with room after its end."""
    size = sum(own.size for own in parts)
    room = aligned(size + SPARE, np.float64)[:size].reshape(*parts[0].shape[:-1], -1)
    return np.concatenate(parts, axis=-1, out=room)


def row_of(array: Array, start: int = 0, mask: int = -1) -> tuple[int, int, int, int]:
    """The record of a row that is (samples, steps from `start` on, neurons)."""
    per_sample, per_step = array.strides[0], array.strides[1] * (array.shape[1] > 1)
    return address(array) - start * per_step, per_sample, mask, per_step


class Cells:
    """`depths` says for how many steps ahead each port takes spikes. `fed` ports take currents."""

    def __init__(
        self,
        model: Dynamics,
        size: int,
        samples: int,
        depths: Mapping[str, int],
        fed: set[str],
        watch: Watch | None,
    ) -> None:
        self.model, self.size, self.watch = model, size, watch
        self.stride, initial = math.ceil(size / LANES) * LANES, model.initial()
        self.names = list(initial)
        self.initial = np.array([self._wide(np.ravel(value)) for value in initial.values()])
        self.states = self._zeros(samples, len(initial))
        self.sent = self._zeros(samples, 1)
        self.rings = {port: self._zeros(samples, depth) for port, depth in depths.items()}
        self.noise = self._zeros(1, model.streams + 1)  # The draws, and then their level.
        self.currents: dict[str, Array] = {port: np.zeros(0) for port in sorted(fed)}
        self.measured: dict[Hashable, Measure] = {}
        self.code = 0 if isinstance(model, IntegerDynamics) else self._compiled()

    def _zeros(self, samples: int, rows: int) -> Array:
        cells = samples * rows * self.stride
        return aligned(cells + SPARE, np.float64)[:cells].reshape(samples, rows, self.stride)

    def _wide(self, values: Array) -> Array:
        return np.asarray(values.take(np.arange(self.stride), mode="clip"), np.float64)

    def clear(self) -> None:
        """Returns to the initial state, with nothing on its way."""
        self.states[:], self.numpy_state = self.initial, self.model.initial()
        for ring in self.rings.values():
            ring[:] = 0

    def set_noise_level(self, level: int = FULL_NOISE) -> None:
        self.noise[0, -1] = level

    def feed(self, port: str, window: Array, start: int) -> None:
        """Currents as (samples, steps from `start` on, neurons)."""
        self.currents[port], self._start = padded(window) if self.code else window, start
        if self.code:
            self.rows[self._places["current", port]] = row_of(self.currents[port], start)

    def arriving(self, port: str, step: int) -> Array:
        """The sums of spikes that are due, as (samples, neurons)."""
        return self.rings[port][:, step % self.rings[port].shape[1], : self.size]

    def current(self, port: str, step: int) -> Array:
        return self.currents[port][:, step - self._start]

    def _step(
        self, state: Variables, arriving: Variables, currents: Variables, noise: Noise
    ) -> tuple[Variables, Any, Mapping[Hashable, Measure]]:
        after, sent = self.model.advance(state, arriving, currents, noise)
        return after, sent, self.watch(self.model, after, arriving, currents) if self.watch else {}

    def _trace(self) -> tuple[Tape, list[Store], dict[Hashable, np.ufunc]]:
        tape = Tape(self.size)
        state = {name: tape.row(("state", name)) for name in self.names}
        arriving = {port: tape.row(("port", port)) for port in self.rings}
        currents = {port: tape.row(("current", port)) for port in self.currents}
        *draws, level = (tape.row(("noise", at)) for at in range(self.model.streams + 1))
        noise = {"random": draws, "noise_level": [level]}
        after, sent, measures = self._step(dict(state), dict(arriving), currents, noise)
        changed = [(old, after[name]) for name, old in state.items() if after[name] is not old]
        changed += [(old, 0.0) for old in arriving.values()]
        if sent is not None:
            whole = self.model.graded or tape.lift(sent).is_flag
            changed.append((tape.row(("sent", 0)), sent if whole else tape.apply("trunc", sent)))
        for key, (join, value) in measures.items():
            changed.append((old := tape.row(("measure", key)), join(old, value)))
        values = [tape.lift(new).position for _, new in changed]
        rows = [list(tape.ops)[old.position].args[0] for old, _ in changed]
        joins = {key: measure.join for key, measure in measures.items()}
        return tape, list(map(Store, rows, values)), joins

    def _compiled(self) -> int:
        """The address of the step's machine code, or 0 if it has none."""
        try:
            tape, stores, joins = self._trace()
            if not is_built_in(self.model.name):
                self._require_no_memory(tape)
        except (TypeError, AttributeError, ValueError):  # NumPy will raise any that is the model's.
            return 0
        for key, join in joins.items():
            self.measured[key] = Measure(join, np.full(self.stride, _NEUTRAL[join]))
        named: dict[Hashable, tuple[int, int, int, int]] = {
            ("state", name): row_of(self.states[:, at : at + 1])
            for at, name in enumerate(self.names)
        }
        known: dict[Hashable, tuple[int, int, int, int]] = {
            **named,
            **{("port", port): self.ring_of(port) for port in self.rings},
            **{("noise", at): (address(row), 0, 0, 0) for at, row in enumerate(self.noise[0])},
            **{
                ("measure", key): (address(own), 0, 0, 0) for key, (_, own) in self.measured.items()
            },
            ("sent", 0): row_of(self.sent),
        }
        self.rows, self.uniform = np.zeros(len(tape.rows), ROW), np.array([*tape.uniform, 0.0])
        self._places, self._constants = dict[Hashable, int](), []
        for at, source in enumerate(tape.rows):
            if isinstance(source, np.ndarray):
                self._constants.append(self._wide(source))
                self.rows["base"][at] = address(self._constants[-1])
            else:
                self._places[source], self.rows[at] = at, known.get(source, (0, 0, 0, 0))
        return step_code(tuple(tape.ops), tuple(stores))

    def _require_no_memory(self, first: Tape) -> None:
        """A model that keeps anything of its own from step to step must be called in each."""
        before = dict(vars(self.model))
        again = self._trace()[0]
        same = all(before.get(name) is value for name, value in vars(self.model).items())
        if not (same and again.ops == first.ops and again.uniform == first.uniform):
            raise UntraceableError

    def ring_of(self, port: str) -> tuple[int, int, int, int]:
        return row_of(self.rings[port], mask=self.rings[port].shape[1] - 1)

    def step_in_numpy(self, step: int, cleared: int, keys: Array, running: Array) -> None:
        """`running` says of each sample whether it has not yet ended."""
        model, samples = self.model, len(running)
        kind = np.int64 if isinstance(model, IntegerDynamics) else np.float64
        arriving = {port: self.arriving(port, step)[:samples].astype(kind) for port in self.rings}
        currents = {port: self.current(port, step) for port in self.currents}
        for port in self.rings:
            self.arriving(port, step)[:] = 0
        noise, level = {}, int(self.noise[0, -1, 0])
        if model.streams:
            noise = noise_operands(
                keys.T[..., None], step, np.arange(self.size), model.streams, level
            )
        due = model.clears and model.clears.due(step - cleared)
        before = model.initial() if due else self.numpy_state
        self.numpy_state, sent, measures = self._step(before, arriving, currents, noise)
        for at, name in enumerate(self.names):
            self.states[:samples, at, : self.size] = self.numpy_state[name]
        if sent is not None:
            self.sent[:samples, 0, : self.size] = (
                sent if model.graded else np.asarray(sent, np.int64)
            )
        for key, (join, value) in measures.items():
            now = join.reduce(np.broadcast_to(value, (samples, self.size))[running], dtype=float)
            self.measured[key] = Measure(
                join, join(now, self.measured.get(key, (0, _NEUTRAL[join]))[1])
            )
