"""Options that several commands share. Commands hand them on as one dict, by these names."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Model = Annotated[
    Path, typer.Argument(help="A graph file, .nir, .net or saved program.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Labels = Annotated[Path | None, typer.Option(help="One class per sample, to print the accuracy.")]
Classes = Annotated[
    int | None, typer.Option(min=2, help="Sum the outputs in this many equal groups, one a class.")
]
Steps = Annotated[int | None, typer.Option(help="Steps per sample; by default, as the input has.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Spread the samples over this many processes.")
]
Shared = dict[str, Any]

# name: type, help
READING: dict[str, tuple[Any, str]] = {
    "exporter": (str, "NIR: snntorch, norse, sinabs, rockpool or spikingjelly."),
    "dt": (float, "NIR: the step, in the file's unit of time."),
    "reset": (str, "NIR: value or subtract."),
    "step_ms": (float, "NIR, .net: the real time of a step."),
    "load_option": (list[str], "NAME=VALUE for nc.load, as in weight=synapses or rows=source."),
}
COMPILING: dict[str, tuple[Any, str]] = {
    "chip": (str, "A name from `neurocomp chips`, or a TOML file.  [default: loihi1]"),
    "objective": (str, "energy, latency, cores or in_order.  [default: energy]"),
    "tolerance": (str, "How far a population may be from float, or none.  [default: 0.1]"),
    "weight_bits": (int, "Bits per weight, from 2 to 8."),
    "max_cores": (int, "Refuse a mapping with more cores."),
    "max_chips": (int, "Refuse a mapping with more chips."),
}
FEEDING: dict[str, tuple[Any, str]] = {
    "calibration": (Path, "Sample inputs, for scales and traffic.  [default: part of --input]"),
    "key": (str, "The array to take from an .npz."),
    "encode": (
        str,
        "Encode values: rate, poisson, latency, phase, delta or population+ONE of them.",
    ),
    "value_range": (str, "LOW,HIGH of the values to encode.  [default: 0,1; 0,255 for 8-bit]"),
    "threshold": (float, "The change that makes a spike, for --encode delta."),
    "crop": (str, "X,Y,WIDTH,HEIGHT of camera events to keep."),
    "downsample": (int, "Merge this many camera pixels each way."),
    "sensor": (str, "WIDTH,HEIGHT of the camera, for a flat input."),
    "time_unit": (str, "Of the input's times: s, ms, us, ns or steps."),
    "header": (str, "Whether the input table has one: true, false, or the NAME,NAME it lacks."),
    "columns": (str, "NAME,NAME of the input table's columns to take, in order."),
    "first_neuron": (int, "The number that a spike list gives the first input neuron."),
    "first_sample": (int, "The number that a spike list gives the first sample."),
    "samples": (
        str,
        "START:STOP, as in 0:500, of the samples to take from a Heidelberg set and the labels.",
    ),
    "seed": (int, "For Poisson trains and the mapper.  [default: 0]"),
}
INPUT: dict[str, tuple[Any, str]] = {
    "input": (Path, "Inputs: .npy, .npz, a table, a camera recording or a Heidelberg .h5.")
}


def sharing(
    *groups: dict[str, tuple[Any, str]],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds these options to a command, whose parameter `shared` gets the ones that were given."""
    options = {name: option for group in groups for name, option in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def call(**given: Any) -> None:
            shared = {name: given.pop(name) for name in options}
            command(
                **given,
                shared={name: value for name, value in shared.items() if value not in (None, [])},
            )

        own = [
            p
            for p in inspect.signature(command, eval_str=True).parameters.values()
            if p.name != "shared"
        ]
        own += [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, typer.Option(help=text)],
            )
            for name, (kind, text) in options.items()
        ]
        vars(call)["__signature__"] = inspect.Signature(own)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return call

    return decorate
