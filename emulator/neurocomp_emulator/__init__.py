"""The event-driven emulator: neurocomp's default backend."""

from neurocomp_emulator.runner import run
from neurocomp_emulator.stepper import start

__all__ = ["run", "start"]
