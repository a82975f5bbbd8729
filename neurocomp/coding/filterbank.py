"""Sound to its loudness in bands of frequency, step by step."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, numbers, positive_number, whole_number
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_ARRAY_BYTES
from neurocomp.coding.codes import Code, Delta, widen_numbers

_CELLS_AT_ONCE, _LONGEST_WINDOW, _MOST_CHANNELS = 2**21, 2**16, 512
_WAV_TYPES = {"uint8": (128, 128), "int16": (0, 2**15), "int32": (0, 2**31)}  # Silence, full scale.
_LOUDEST = 4  # Mixed or filtered sound may pass full scale a little.


@dataclass(frozen=True)
class Filterbank:
    """The energy of a sound in `channels` mel bands, every `step_ms`.

    It is on a scale of decibels, from 0 at `range_db` below a full-scale tone to 1 at such a tone.
    A step hears only the `window_ms` before its end, and each call starts from silence.
    `high_hz` is half the sample rate by default.
    """

    sample_rate: float
    channels: int
    step_ms: float
    _: KW_ONLY
    low_hz: float = 100.0
    high_hz: float | None = None
    window_ms: float | None = None
    range_db: float = 80.0

    def __post_init__(self) -> None:
        widen_numbers(self)
        for name in ("sample_rate", "step_ms", "range_db", "low_hz"):
            positive_number(getattr(self, name), name)
        whole_number(self.channels, "channels", 1, _MOST_CHANNELS)
        if not self.low_hz < self._top_hz <= self.sample_rate / 2:
            raise InputError(
                f"the bands span {self.low_hz:g} to {self._top_hz:g} Hz; they must rise, to at "
                f"most half of the sample rate of {self.sample_rate:g} Hz"
            )
        if not 1 <= self._hop <= self._window + 1 or not 4 <= self._window <= _LONGEST_WINDOW:
            raise InputError(
                f"a step has {self._hop:g} samples and a window {self._window:,}; a step needs "
                f"at least 1, and a window 4 to {_LONGEST_WINDOW:,} and no fewer than a step"
            )

    @property
    def _top_hz(self) -> float:
        return (
            self.sample_rate / 2
            if self.high_hz is None
            else positive_number(self.high_hz, "high_hz")
        )

    @property
    def _hop(self) -> float:
        return self.sample_rate * self.step_ms / 1000

    @property
    def _window(self) -> int:
        usual = max(2 * self.step_ms, 25)
        return round(
            self.sample_rate
            * (usual if self.window_ms is None else positive_number(self.window_ms, "window_ms"))
            / 1000
        )

    @property
    def _edges_hz(self) -> Array:
        mels = np.linspace(
            math.log1p(self.low_hz / 700), math.log1p(self._top_hz / 700), int(self.channels) + 2
        )
        return 700 * np.expm1(mels)

    @property
    def centres_hz(self) -> Array:
        """The frequency at which each band is most sensitive."""
        return self._edges_hz[1:-1]

    def encode(self, sound: ArrayLike, batched: bool = False) -> Array:
        """The bands' energies, (steps, channels). A last step that is not full ends in silence.

        The sound has one channel: floats from -1 to 1, or a WAV file's integers.
        """
        given = _within_full_scale(sound, batched)
        steps, window, edges = (
            math.ceil(given.shape[1] / self._hop - 1e-9),
            self._window,
            self._edges_hz,
        )
        if 8 * len(given) * steps * self.channels > MAX_ARRAY_BYTES:
            raise InputError(
                f"{len(given) * steps:,} steps are too many to hold; encode in batches"
            )
        # Long enough that the narrowest band holds some frequencies.
        size = 2 ** math.ceil(
            math.log2(
                max(window, min(2 * self.sample_rate / (edges[1] - edges[0]), _LONGEST_WINDOW))
            )
        )
        hz, taper = np.fft.rfftfreq(size, 1 / self.sample_rate), np.hanning(window + 2)[1:-1]
        bands = np.array(
            [np.interp(hz, edges[at : at + 3], [0, 1, 0]) for at in range(len(edges) - 2)]
        )
        bands *= 4 / (size * np.sum(taper**2))
        ends = np.rint(np.arange(1, steps + 1) * self._hop).astype(np.int64)
        power, at_once = np.empty((len(given), steps, len(bands))), max(_CELLS_AT_ONCE // size, 1)
        for row, own in zip(power, given, strict=True):
            frames = np.lib.stride_tricks.sliding_window_view(
                np.pad(own, (window, window + 1)), window
            )
            for first in range(0, steps, at_once):
                spectrum = np.fft.rfft(frames[ends[first : first + at_once]] * taper, size)
                row[first : first + at_once] = (spectrum.real**2 + spectrum.imag**2) @ bands.T
        levels: Array = (1 + 10 * np.log10(power + 1e-300) / self.range_db).clip(0, 1)
        return levels if batched else np.asarray(levels[0])

    def then(self, code: Code) -> Code:
        """A code that turns sound into energies, and those into spikes. It decodes to energies.

        `Delta` keeps the steps. A code with `steps` of its own makes that many of each.
        """
        if not isinstance(code, Code):
            raise InputError(f"then takes a code, such as nc.coding.Delta(0.05), not {code!r}")
        return _Heard(self, code)


def _within_full_scale(sound: ArrayLike, batched: bool) -> Array:
    given = numbers(sound, "the sound")
    if given.ndim != 1 + batched or not given.size or (batched and given.shape[1] <= 2):
        wanted = (
            "(recordings, samples)" if batched else "(samples,), or pass batched=True for several"
        )
        raise InputError(f"the sound has shape {given.shape}; mix it to one channel, as {wanted}")
    if batched and isinstance(sound, list | tuple):  # Each has the full scale of its own type.
        return np.array([_scaled(numbers(own, "the sound")) for own in sound])
    return _scaled(np.atleast_2d(given))


def _scaled(given: Array) -> Array:
    silence, full = _WAV_TYPES.get(given.dtype.name, (0, 1))
    scaled = (given.astype(np.float64) - silence) / full
    peak = np.abs(scaled).max()
    if peak > _LOUDEST or (given.dtype == np.int32 and 0 < peak <= 2**-16):
        raise InputError(
            f"the sound reaches {peak * full:g} as {given.dtype}, so its full scale is unknown; "
            "divide by that (32768 for 16 bits), to get -1 to 1"
        )
    return scaled


@dataclass(frozen=True)
class _Heard(Code):
    bank: Filterbank
    code: Code

    @property
    def resolution(self) -> float:
        return self.code.resolution

    def encode(self, values: ArrayLike, batched: bool = False, seed: int = 0) -> Array:
        return super().encode(self.bank.encode(values, batched), batched, seed)

    def _encode(self, values: Array, seed: int) -> Array:
        if isinstance(self.code, Delta):
            return self.code.encode(values, True, seed)
        spikes = self.code.encode(values.reshape(-1, values.shape[2]), True, seed)
        return spikes.reshape(len(values), -1, *spikes.shape[2:])

    def _decode(self, spikes: Array) -> Array:
        if isinstance(self.code, Delta):
            return self.code.decode(spikes, True)
        each = len(self.code.encode(np.ones(1) / 2))
        if spikes.shape[1] % each:
            raise InputError(
                f"the spikes have {spikes.shape[1]} steps, no multiple of the code's {each}"
            )
        levels = self.code.decode(spikes.reshape(-1, each, *spikes.shape[2:]), True)
        return levels.reshape(len(spikes), -1, *levels.shape[1:])
