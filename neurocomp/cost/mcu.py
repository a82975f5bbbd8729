"""The same task as an 8-bit ANN on microcontrollers, scaled from MLPerf Tiny's measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from neurocomp.base.units import si, times
from neurocomp.cost.ann import Macs

# MLPerf Tiny v1.2, closed division: the anomaly autoencoder, and the keyword DS-CNN.
_DENSE_MACS, _CONVOLUTION_MACS = 0.264e6, 2.66e6
_JOULES_AND_SECONDS = {
    "Cortex-M4": ((203.4e-6, 5.26e-3), (1820e-6, 43.2e-3)),  # STM32L4R5, 120 MHz
    "Cortex-M33": ((81.9e-6, 3.43e-3), (656e-6, 29.1e-3)),  # STM32U575, 160 MHz
    "Cortex-M7": ((165.7e-6, 1.23e-3), (1376e-6, 11.3e-3)),  # STM32H7A3, 280 MHz
}


@dataclass(frozen=True)
class OnDevice:
    """Per inference. Its sleep between passes is taken to be free."""

    energy_j: float
    latency_s: float
    realtime_power_w: float
    keeps_up: bool


@dataclass(frozen=True)
class McuBaseline:
    """`macs` are those of one inference. `verdict` says in sentences which side wins."""

    macs: int
    devices: Mapping[str, OnDevice]
    verdict: tuple[str, ...]


class Contender(NamedTuple):
    """A figure of the chip, and its range."""

    value: float
    ends: tuple[float, float]


def on_devices(macs: Macs, duration_s: float) -> dict[str, OnDevice]:
    shares = macs.dense / _DENSE_MACS, macs.convolution / _CONVOLUTION_MACS
    devices = {}
    for name, (dense, convolution) in _JOULES_AND_SECONDS.items():
        joules, seconds = (
            shares[0] * own + shares[1] * other
            for own, other in zip(dense, convolution, strict=True)
        )
        power = joules / max(duration_s, seconds) if seconds else 0.0
        devices[name] = OnDevice(joules, seconds, power, seconds <= duration_s)
    return devices


def running_freely(
    devices: Mapping[str, OnDevice], chip: str, joules: Contender, passes: float = 1
) -> str:
    """Against the most frugal device, making one in `passes` of its passes."""
    name = min(devices, key=lambda name: devices[name].energy_j)
    return _winner(chip, joules, f"the {name}", devices[name].energy_j / passes, "J")


def in_real_time(
    devices: Mapping[str, OnDevice], chip: str, watts: Contender, keeps_up: bool
) -> str:
    able = {name: device.realtime_power_w for name, device in devices.items() if device.keeps_up}
    if not able:
        return f"{chip} wins, as no microcontroller keeps up" if keeps_up else "neither keeps up"
    name = min(able, key=able.__getitem__)
    if not keeps_up:
        return f"the {name} wins, as {chip} does not keep up"
    return _winner(chip, watts, f"the {name}", able[name], "W")


def _winner(chip: str, ours: Contender, device: str, theirs: float, unit: str) -> str:
    (less, winner), (more, loser) = sorted([(ours.value, chip), (theirs, device)])
    figures = f"{si(less, unit)} against {si(more, unit)} for {loser}"
    if ours.ends[0] <= theirs <= ours.ends[1]:
        return f"too close to call within our range: {winner} takes {figures}"
    return f"{winner} wins{f' by {times(more / less)}' if less else ''}: {figures}"
