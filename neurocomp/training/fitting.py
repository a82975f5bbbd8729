"""`fit`: a training loop for classification, with defaults that need no tuning."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional

from neurocomp.api.compiler import compile
from neurocomp.base.arrays import Array, numbers, positive_number, whole_number
from neurocomp.base.errors import InputError, choices
from neurocomp.chips import DEFAULT_CHIP, ChipLike
from neurocomp.fidelity.excerpts import excerpt, telling_samples
from neurocomp.frontend.graph import Graph
from neurocomp.ir.nodes import SUMMED
from neurocomp.runtime.inputs import Batch, Inputs, read_batch
from neurocomp.targets import target_of
from neurocomp.targets.target import OwnCores
from neurocomp.training.balancing import balance
from neurocomp.training.module import SpikingModule
from neurocomp.training.surrogates import Surrogate, straight_through

Loss = Literal["count", "voltage"]
_BALANCING_SAMPLES = 32
_CALIBRATION_SAMPLES = 128
_REVIVAL = 4
_DEAD_ZONE = 0.5  # Of an edge's RMS weight at the start, when energy is in the loss.


def fit(
    graph: Graph,
    inputs: Inputs,
    labels: ArrayLike,
    chip: ChipLike = DEFAULT_CHIP,
    epochs: int = 20,
    energy_weight: float = 0,
    seed: int = 0,
    *,
    batch_size: int = 32,
    learning_rate: float = 0.05,
    loss: Loss | None = None,
    surrogate: Surrogate | str = "arctan",
    train: Collection[str] = ("weights", "biases"),
    truncate: int | None = None,
    prune: float = 0,
    weight_bits: int | None = None,
    device: str = "cpu",
    on_epoch: Callable[[int, float, float], None] = lambda epoch, loss, accuracy: None,
) -> Graph:
    """Returns a trained copy of the graph, which compiles to exactly the integers it trained on.

    Its nodes carry the ranges that the training data needed, as `trained_ranges`.

    `learning_rate` is relative to the size of each edge's weights. `energy_weight` multiplies
    the energy over that at the start. `truncate` cuts gradients every so many steps. `prune` is
    the share of each edge's weights to make zero.
    """
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"device is {device!r}, but torch finds no CUDA device")
    module = SpikingModule(
        graph, chip, surrogate=surrogate, train=train, weight_bits=weight_bits
    ).to(device)
    data = read_batch(module.network, inputs, None, seed=seed)
    classes = _classes(module, data, labels, loss)
    epochs, batch_size = (
        whole_number(epochs, "epochs", 1),
        whole_number(batch_size, "batch_size", 1),
    )
    window = data.steps if truncate is None else whole_number(truncate, "truncate", 1)
    if not (numbers(energy_weight, "energy_weight") >= 0 and 0 <= numbers(prune, "prune") < 1):
        raise InputError("energy_weight must be at least 0, and prune from 0 to under 1")

    rng = np.random.default_rng(seed)
    probe = _subset(data, rng.permutation(data.samples)[:_BALANCING_SAMPLES], seed)
    telling = excerpt(module.network, data.chosen(telling_samples(data, _CALIBRATION_SAMPLES)))
    if "weights" in train:
        balance(module, probe, torch.Generator().manual_seed(seed))
    if isinstance(
        target_of(module.chip), OwnCores
    ):  # What does not fit is refused before training.
        compile(module.to_graph(), module.chip, tolerance=None)
    objective = _Objective(module, probe, energy_weight)
    sizes = [
        float(synapses.weight.detach().square().mean().sqrt().nan_to_num())
        for synapses in module.synapse_list
    ]
    optimiser = _optimiser(
        module, objective, sizes, positive_number(learning_rate, "learning_rate")
    )
    updates = epochs * math.ceil(data.samples / batch_size)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)
    ) as bar:
        task = bar.add_task("training", total=updates)
        for epoch in range(epochs):
            if epoch.bit_count() <= 1 and epoch <= epochs // 2:  # Later, the integers stay put.
                module.calibrate(telling)
            totals, order = np.zeros(2), rng.permutation(data.samples)
            for chosen in np.array_split(order, updates // epochs):
                ramp = min(2 * (schedule.last_epoch + 1) / updates, 1)
                _set_dead_zones(
                    module, sizes, _DEAD_ZONE * ramp * bool(energy_weight), prune * ramp
                )
                optimiser.zero_grad()
                batch = _subset(data, chosen, int(rng.integers(2**31)))
                totals += len(chosen) * objective.backward(batch, classes[chosen], window, ramp)
                optimiser.step()
                schedule.step()
                bar.advance(task)
            mean_loss, accuracy = totals / data.samples
            bar.update(
                task,
                description=f"epoch {epoch + 1}: loss {mean_loss:.3f}, accuracy {accuracy:.1%}",
            )
            on_epoch(epoch + 1, float(mean_loss), float(accuracy))
    _set_dead_zones(module, sizes, _DEAD_ZONE * bool(energy_weight), prune)
    return module.to_graph()


def _classes(module: SpikingModule, data: Batch, labels: ArrayLike, loss: Loss | None) -> Array:
    network, given = module.network, np.ravel(numbers(labels, "labels"))
    outputs = [network.nodes[name] for name in network.nodes.outputs]
    kinds = {
        "count" if "spikes" in network.populations[node.population].variables else "voltage"
        for node in outputs
    }
    if loss is not None and {loss} != kinds:
        hint = (
            choices(loss, ("count", "voltage"))
            if loss not in ("count", "voltage")
            else "'count' needs an output that fires, 'voltage' an li"
        )
        raise InputError(f"loss is {loss!r}; {hint}")
    if not data.batched or len(given) != data.samples:
        raise InputError(
            "fit needs inputs of shape (samples, steps, *shape) and one label each, not "
            f"{len(given):,} for {data.samples:,}"
        )
    if not np.isin(given, np.arange(size := sum(node.size for node in outputs))).all():
        raise InputError(
            f"labels must be whole numbers from 0 to {size - 1}, one for each output neuron"
        )
    return given.astype(np.int64)


def _subset(data: Batch, chosen: Array, seed: int) -> Batch:
    return replace(data.chosen(chosen), seed=seed)


class _Objective:
    """Cross-entropy of the output's scores, at a learnt temperature, plus energy."""

    def __init__(self, module: SpikingModule, probe: Batch, energy_weight: float) -> None:
        self.module, self.energy_weight = module, energy_weight
        with torch.no_grad():
            scores = self._scores(next(module.windows(probe, probe.steps)), None)
            self.first_energy = float(module.energy()) if energy_weight else 1.0
        spread = max(float(scores.std(correction=0)), 1.0)
        self.log_gain = scores.new_tensor(-math.log(spread)).requires_grad_()

    def _scores(self, output: Tensor, earlier: Tensor | None) -> Tensor:
        """As `Result.answers` takes them, from a window of steps and the scores before it."""
        steps, answer_by = output.flatten(2), self.module.network.nodes.answer_by
        if answer_by == "last":
            return steps[-1]
        steps = steps if earlier is None else torch.cat([earlier[None], steps])
        return steps.sum(dim=0) if answer_by in SUMMED else steps.amax(dim=0)

    def backward(self, batch: Batch, labels: Array, window: int, ramp: float) -> Array:
        """Returns the loss and the accuracy."""
        wanted = torch.tensor(labels, device=self.log_gain.device)
        earlier: Tensor | None = None
        for output in self.module.windows(batch, window):
            scores = _reviving(self._scores(output, earlier), wanted)
            total = loss = functional.cross_entropy(
                scores * self.log_gain.exp(), wanted, label_smoothing=0.02
            )
            if self.energy_weight:
                total = loss + self.energy_weight * ramp * self.module.energy() / (
                    self.first_energy or 1
                )
            torch.autograd.backward(total)
            earlier = scores.detach()
        # As in `Result.answers`, silence is no answer, and nor is a read-out's level row.
        network, level = self.module.network, scores.amax(dim=1) == scores.amin(dim=1)
        outputs = (network.populations[network.nodes[n].population] for n in network.nodes.outputs)
        silent = ~scores.any(dim=1) if any("spikes" in p.variables for p in outputs) else level
        right = (scores.argmax(dim=1) == wanted) & ~silent
        return np.array([loss.item(), right.double().mean().item()])


def _reviving(scores: Tensor, wanted: Tensor) -> Tensor:
    """The same scores, with gradients that keep outputs from falling silent for good.

    A silent output that is wrong is pushed no further. One that is right is pulled harder, since
    the surrogate's slope is slight so far below the threshold.
    """
    right = functional.one_hot(wanted, scores.shape[1])
    slope = torch.where(scores == 0, _REVIVAL * right, 1)
    return straight_through(scores * slope, scores.detach())


def _optimiser(
    module: SpikingModule, objective: _Objective, sizes: list[float], rate: float
) -> torch.optim.Optimizer:
    groups = [(objective.log_gain, 0.2)]
    groups += [
        (synapses.weight, size) for synapses, size in zip(module.synapse_list, sizes, strict=True)
    ]
    for neurons in module.neuron_map.values():
        groups += [
            (neurons.bias, 0.2 * float(neurons.model.unit.mean())),
            (neurons.log_stretch, 0.2),
        ]
    return torch.optim.Adam(
        [{"params": [tensor], "lr": rate * size} for tensor, size in groups if tensor.requires_grad]
    )


def _set_dead_zones(
    module: SpikingModule, sizes: list[float], relative: float, share: float
) -> None:
    for synapses, size in zip(module.synapse_list, sizes, strict=True):
        magnitudes = synapses.weight.detach().abs().flatten()
        pruned = (
            float(magnitudes.kthvalue(count).values)
            if (count := int(share * len(magnitudes)))
            else 0.0
        )
        synapses.dead_zone = max(relative * size, pruned) * (
            synapses.projection.target not in module.fixed
        )
