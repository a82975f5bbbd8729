"""One LIF neuron under sliders, in float and on the chip. Each change compiles and runs anew."""

from __future__ import annotations

import textwrap
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import pyplot
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.widgets import Slider

from neurocomp import plot
from neurocomp.api.compiler import compile
from neurocomp.api.simulation import simulate
from neurocomp.base.errors import NeurocompError
from neurocomp.base.units import counted, run_size, si
from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.report.style import CHIP, FLOAT, MUTED

_STEPS, _SYNAPSES, _QUIET_FROM = 200, 12, 150
# name: label, lowest, highest, first value, step
_SLIDERS = {
    "tau_mem": ("time constant (ms)", 2, 60, 20, 1),
    "v_th": ("threshold", 0.2, 3, 1, 0.05),
    "refractory": ("refractory period (ms)", 0, 20, 4, 1),
    "rate_hz": ("input per synapse (Hz)", 0, 150, 45, 5),
    "weight_bits": ("weight bits", 2, 8, 8, 1),
}


class Explorer:
    """A Matplotlib `figure` with its `sliders`. Keep it in a variable, or they stop responding."""

    def __init__(self, chip: ChipLike = DEFAULT_CHIP) -> None:
        self.chip = load_chip(chip)
        layout = ConstrainedLayoutEngine(rect=(0.01, 0.01, 0.96, 0.98))
        self.figure = pyplot.figure("neurocomp explorer", figsize=(9, 7), layout=layout)
        heights = [3, 12, *[0.8] * len(_SLIDERS)]
        self.inputs, self.trace, *rows = self.figure.subplots(len(heights), height_ratios=heights)
        self.sliders = {
            name: Slider(
                row, label, low, high, valinit=first, valstep=step, color=CHIP, initcolor="none"
            )
            for row, (name, (label, low, high, first, step)) in zip(
                rows, _SLIDERS.items(), strict=True
            )
        }
        for slider in self.sliders.values():
            slider.on_changed(self.redraw)
        rng = np.random.default_rng(0)
        self._weights, self._chances = (
            rng.uniform(0.03, 0.35, (1, _SYNAPSES)),
            rng.random((_STEPS, _SYNAPSES)),
        )
        self._chances[_QUIET_FROM:] = 1  # A silence at the end shows the leak.
        self.redraw()
        # Laid out once: a slider that moved with its label's width would slip from the pointer.
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")

    def redraw(self, _: Any = None) -> None:
        self.inputs.clear()
        self.trace.clear()
        try:
            self._draw()
        except NeurocompError as error:
            self.trace.text(0.02, 0.9, textwrap.fill(str(error), 80), va="top", parse_math=False)
            self.figure.suptitle("The chip cannot run this neuron")
        self.figure.canvas.draw_idle()

    def _draw(self) -> None:
        values = {name: float(slider.val) for name, slider in self.sliders.items()}
        spikes, bits = self._chances < values.pop("rate_hz") / 1000, int(values.pop("weight_bits"))
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_node("input", model="input", size=_SYNAPSES)
        graph.add_node("lif", **values)
        graph.add_edge("input", "lif", weight=self._weights)
        fixed = compile(graph, self.chip, tolerance=None, weight_bits=bits).run(
            spikes, record="all"
        )
        real = simulate(graph, spikes, record="all")

        plot.raster(fixed, "input", ax=self.inputs).set(xlabel="", ylabel="synapse")
        plot.voltage(fixed, "lif", real, ax=self.trace).axhline(
            values["v_th"], color=MUTED, linewidth=1, linestyle=":"
        )
        for run, colour, height in ((fixed, CHIP, 1.06), (real, FLOAT, 1.14)):
            times = run.spike_list("lif").step
            self.trace.plot(times, np.full(len(times), height * values["v_th"]), "v", color=colour)
        self.trace.set(
            xlim=self.inputs.get_xlim(), ylim=(-0.05 * values["v_th"], 1.22 * values["v_th"])
        )
        fired = (
            f"▼ {counted(fixed.counts.spikes, 'spike')} on the chip, {real.counts.spikes} in float"
        )
        self.trace.set_title(fired, loc="left")
        self.figure.suptitle(
            f"estimated energy {si(fixed.cost.energy_j, 'J')} ({run_size(1, _STEPS)})"
        )
