"""A program for another tool: a Lava project, or the configuration of a Xylo or a TrueNorth."""

from __future__ import annotations

from pathlib import Path
from typing import TypeAlias

import numpy as np

from neurocomp.api.program import Program
from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.files import PathLike
from neurocomp.formats.xylo import rockpools_arguments
from neurocomp.runtime.host import Sources
from neurocomp.runtime.inputs import Inputs, read_batch
from neurocomp.targets.truenorth.crossbars import Crossbars
from neurocomp.targets.xylo.configuration import configuration
from neurocomp_lava.export import write_export
from neurocomp_lava.lowering import Layout

Configuration: TypeAlias = dict[str, Array | int | list[list[int]]]


def export_lava(
    program: Program,
    folder: PathLike,
    inputs: Inputs | None = None,
    steps: int | None = None,
    *,
    layout: Layout = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Writes a project that runs the program with lava-nc alone, and returns its folder.

    By default its script runs `inputs` for `steps`; without them, 100 silent steps.
    """
    if inputs is not None and program.findings.populations:
        program.run(inputs, steps, {}, seed=seed)  # Nothing checks the script's own run.
    return write_export(program.mapping, Path(folder), inputs, steps, layout, seed, overwrite)


def export_xylo(program: Program, *, for_rockpool: bool = False) -> Configuration:
    """The arrays that configure a Xylo, as `from_xylo` reads them. No board has run one.

    Inputs and outputs keep their order. Each output comes `output_delay` steps after the graph's.
    `for_rockpool` gives the arguments of Rockpool's `config_from_specification` instead.
    """
    _require_target(program, "xylo")
    circuit, limits = program.circuit, program.chip.limits
    spec = configuration(circuit, limits["inputs"])
    if not spec["threshold"].size:
        raise InputError(
            "the network has no hidden neurons, without which no input reaches an output"
        )
    wired = limits["neurons_that_input_reaches"], limits["neurons_that_outputs_read"]
    arguments = rockpools_arguments(spec, *wired)
    # Rockpool passes over names that it does not know, so without its own it would lose the bias.
    return (
        arguments if for_rockpool else arguments | spec | {"output_delay": _output_delay(program)}
    )


def export_truenorth(
    program: Program, inputs: Inputs | None = None, steps: int | None = None, *, seed: int = 0
) -> Configuration:
    """The arrays that configure a TrueNorth, as `from_truenorth` reads them, and one sample.

    `inputs` holds the packets to send in a run of `ticks`. `outputs` holds the core and neuron
    of each output, which fires `output_delay` ticks after the graph's.
    """
    _require_target(program, "truenorth")
    circuit, chip = program.circuit, program.chip
    batch = read_batch(circuit, inputs, steps, seed=seed)
    if batch.samples > 1:
        raise InputError("an export holds one sample: pass inputs of shape (steps, *shape)")
    if program.findings.populations:
        program.execute(batch, {})  # Nothing checks the export's own run.
    sent = Sources(circuit, range(1), batch.seed).window(
        batch.window(circuit, 0, batch.steps), batch.steps
    )
    crossbars, ticks = Crossbars(circuit, program.mapping.core), batch.steps + circuit.lag
    packets = crossbars.packets({at: own[0] for at, own in sent.items()})
    nodes = [circuit.nodes[name] for name in circuit.nodes.outputs]
    outputs = [circuit.starts[n.population] + n.start + at for n in nodes for at in range(n.size)]
    if not circuit.is_neuron[outputs].all():
        raise InputError("an output is an input node, which no neuron of the chip stands for")
    side = max(chip.core.compartments or 256, chip.core.input_axons or 256)
    return {
        **crossbars.configuration(side),
        "inputs": packets[packets[:, 0] < ticks],
        "ticks": ticks,
        "outputs": np.column_stack([crossbars.core[outputs], crossbars.place[outputs]]),
        "output_delay": _output_delay(program),
    }


def _require_target(program: Program, target: str) -> None:
    if not isinstance(program, Program):
        raise InputError(f"expected a program; first call nc.compile(graph, {target!r})")
    if program.chip.target != target:
        raise InputError(
            f"this program has the arithmetic of {program.chip.target}; compile its graph with "
            f"chip={target!r}"
        )


def _output_delay(program: Program) -> Array:
    """For each output."""
    circuit = program.circuit
    nodes = [circuit.nodes[name] for name in circuit.nodes.outputs]
    return np.repeat(
        [circuit.populations[n.population].lag for n in nodes], [n.size for n in nodes]
    )
