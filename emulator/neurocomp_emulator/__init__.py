"""The event-driven emulator: neurocomp's default backend."""

from neurocomp_emulator.runner import Stepper, run

__all__ = ["Stepper", "run"]
