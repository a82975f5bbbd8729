"""The three figures of a run, from the few quantities that they share."""

from __future__ import annotations

from typing import NamedTuple


class Quantities(NamedTuple):
    """Per inference. Each is linear in every coefficient of the chip, which fitting relies on.

    The cores take `busy_w` while they work and `idle_w` while they wait. The processor takes
    `processor_w` throughout, and `feeding_w` more while it injects and clears.
    """

    events_j: float
    busy_w: float
    idle_w: float
    busy_s: float
    input_s: float
    clearing_s: float
    processor_w: float
    feeding_w: float
    duration_s: float

    @property
    def dynamic_j(self) -> float:
        return self.events_j + max(self.busy_w - self.idle_w, 0) * self.busy_s

    @property
    def latency_s(self) -> float:
        return self.busy_s

    @property
    def energy_j(self) -> float:
        return self.cores_j(self.busy_s)

    @property
    def system_latency_s(self) -> float:
        """The cores wait while the processor works."""
        return self.busy_s + self.input_s + self.clearing_s

    @property
    def system_j(self) -> float:
        return self.with_processor_j(self.system_latency_s)

    @property
    def realtime_s(self) -> float:
        """A chip that cannot keep up runs as fast as it can be fed."""
        return max(self.duration_s, self.busy_s + self.input_s)

    @property
    def realtime_j(self) -> float:
        return self.cores_j(self.realtime_s)

    @property
    def realtime_system_s(self) -> float:
        return max(self.duration_s, self.system_latency_s)

    @property
    def realtime_load(self) -> float:
        """The share of `dt` that a mean step takes. A live stream is never cleared."""
        return (self.busy_s + self.input_s) / self.duration_s if self.duration_s else 0.0

    def cores_j(self, seconds: float) -> float:
        return self.dynamic_j + self.idle_w * seconds

    def processor_j(self, seconds: float) -> float:
        return self.processor_w * seconds + self.feeding_w * (self.input_s + self.clearing_s)

    def with_processor_j(self, seconds: float) -> float:
        return self.cores_j(seconds) + self.processor_j(seconds)
