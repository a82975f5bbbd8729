"""A model defined outside the package, as a user would."""

import numpy as np

from neurocomp import models


@models.register
class Resonator(models.Equations):
    name = "test_resonator"
    parameters = {"frequency_hz": models.Parameter(40.0, positive=True)}  # noqa: RUF012

    def state(self, p):
        return {"v": models.State(0, 4), "w": models.State(0, 4)}

    def update(self, s, p, x, dt):
        turn = np.exp(dt * (2j * np.pi * p.frequency_hz / 1000 - 1 / 80))
        v, w = turn.real * s.v - turn.imag * s.w + x.input, turn.imag * s.v + turn.real * s.w
        return {"v": v, "w": w}, (s.w < 0.7) & (w >= 0.7)
