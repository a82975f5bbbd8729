"""`fit`: a training loop with defaults that need no tuning."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import Progress
from torch.utils.data import DataLoader, Dataset

from neurocomp.api.compiler import compile
from neurocomp.base.arrays import numbers, positive_number, whole_number
from neurocomp.base.errors import InputError, warn
from neurocomp.chips import DEFAULT_CHIP, ChipLike
from neurocomp.fidelity.excerpts import excerpt
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.network import Network
from neurocomp.runtime.inputs import Batch, Inputs
from neurocomp.targets import target_of
from neurocomp.targets.target import OwnCores
from neurocomp.training.balancing import balance, spread_delays
from neurocomp.training.checkpoints import Checkpoint
from neurocomp.training.examples import Examples, read_examples, read_validation
from neurocomp.training.module import SpikingModule
from neurocomp.training.objective import ClassWeight, Loss, Objective
from neurocomp.training.seeding import drawing_from
from neurocomp.training.surrogates import Surrogate
from neurocomp.training.trainer import Trainer

Loaded: TypeAlias = Dataset[object] | DataLoader[object]
_RESCALE_EVERY, _ENOUGH_BATCHES, _LARGEST_OFFSET = 64, 50, 3


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    graph: Graph,
    inputs: Inputs | Loaded,
    labels: ArrayLike | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    epochs: int = 20,
    energy_weight: float = 0,
    seed: int = 0,
    *,
    validation: tuple[Inputs, ArrayLike]
    | tuple[Inputs, ArrayLike, ArrayLike]
    | Loaded
    | None = None,
    lengths: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    batch_size: int = 32,
    learning_rate: float = 0.05,
    loss: Loss | None = None,
    surrogate: Surrogate | str = "arctan",
    train: Collection[str] = ("weights", "biases"),
    longest_delay: float | None = None,
    truncate: int | None = None,
    prune: float = 0,
    keep_zeros: bool = True,
    weight_bits: int | None = None,
    device: str | torch.device = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    trust_checkpoint: bool = False,
    on_epoch: Callable[[int, float, float], None] | None = None,
) -> Graph:
    """Returns a trained copy of the graph, which compiles to exactly the integers it trained on.

    `labels` has a class for each sample, or for each step (-1 for none). A single output learns
    yes or no. With `validation`, the best epoch is kept, and `on_epoch` gets its scores.
    `loss` may be a function of the output and the labels. A `checkpoint` is written after each
    epoch, and resumed from if it exists; with `trust_checkpoint`, even if the data or loss differs.

    `learning_rate` is relative to the size of each edge's weights. `energy_weight` multiplies
    the energy over that at the start. `truncate` cuts gradients every so many steps. `prune` is
    the share of each edge's weights to make zero. `longest_delay` bounds learnt delays, in ms.

    >>> net = nx.DiGraph([("in", "out", {"weight": 0, "connect": "all"})])
    >>> net.add_node("in", model="input", size=2)
    >>> net.add_node("out", size=2)
    >>> labels = np.arange(64) % 2
    >>> spikes = np.eye(2)[labels][:, None].repeat(10, axis=1)
    >>> nc.compile(nc.training.fit(net, spikes, labels)).run(spikes).accuracy(labels)
    1.0
    """
    _require_device(str(device))
    epochs, seed = whole_number(epochs, "epochs", 1), whole_number(seed, "seed", 0)
    batch_size, rate = (
        whole_number(batch_size, "batch_size", 1),
        positive_number(learning_rate, "learning_rate"),
    )
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint is {checkpoint!r}; give the path of a file")
    window = None if truncate is None else whole_number(truncate, "truncate", 1)
    thrift, share = numbers(energy_weight, "energy_weight"), numbers(prune, "prune")
    if thrift.ndim or share.ndim or not (thrift >= 0 and 0 <= share < 1):
        raise InputError(
            "energy_weight must be one number of at least 0, and prune one from 0 to under 1"
        )
    if not (on_epoch is None or callable(on_epoch)):
        raise InputError(
            f"on_epoch is {on_epoch!r}; give a function of the epoch, the loss and the accuracy"
        )
    module = SpikingModule(
        graph if callable(loss) else _yes_or_no_if_single(graph),
        chip,
        surrogate=surrogate,
        train=train,
        weight_bits=weight_bits,
        keep_zeros=keep_zeros,
        longest_delay=longest_delay,
        rescale_every=_RESCALE_EVERY,
    ).to(device)
    if not any(own.requires_grad for own in module.parameters()):
        raise InputError("train is empty, so there is nothing to learn")
    for synapses in module.synapse_list:
        synapses.lie_by_source()
    objective = Objective(module, loss, float(energy_weight))
    examples = read_examples(module.network, inputs, labels, lengths, batch_size, seed)
    held_out = (
        None
        if validation is None
        else read_validation(module.network, validation, 4 * batch_size, seed)
    )
    held_counts = objective.count_classes(held_out) if held_out else None
    counts = objective.count_classes(examples)
    objective.require_two_classes(counts)
    if class_weight is not None:
        objective.weigh_classes(class_weight, counts, held_counts)

    _prepare(objective, examples, seed, "weights" in train)
    trainer, saved = Trainer(objective, rate, float(prune), window), None
    if checkpoint is not None:
        settings = {
            "the graph": _identity(module.network),
            "the data": examples.checksum(),
            "validation": held_out and held_out.checksum(),
            "chip": module.chip.model_dump_json(),
            "class_weight": (objective.class_weight.tolist(), objective.held_out_weight.tolist()),
            "loss": callable(loss),
            "train": [own.requires_grad for own in module.parameters()],
            "longest_delay": [own.delays for own in module.synapse_list],
            "surrogate": module.surrogate,
            "weight_bits": module.graph.graph.get("weight_bits"),
            "seed": seed,
            "batch_size": batch_size,
            "learning_rate": rate,
            "truncate": window,
            "prune": trainer.prune,
            "energy_weight": objective.energy_weight,
            "keep_zeros": keep_zeros,
        }
        saved = Checkpoint(Path(checkpoint), settings, trainer, examples, held_out)
        saved.resume(epochs, trust_checkpoint)
    learnt = _run_epochs(trainer, examples, held_out, epochs, seed, saved, on_epoch)
    guess = objective.best_guess(counts)
    if len(learnt) * examples.count >= _ENOUGH_BATCHES and 1 - max(learnt) > 0.9 * (1 - guess):
        _require_centred_currents(module.network, examples.telling)
        _require_rest_at_zero(module.network)
        warn(
            f"training learnt next to nothing: it reached {max(learnt):.1%}, and always giving one "
            f"answer reaches {guess:.1%}. Give rare classes a class_weight, "
            "use a read-out for labels per step, and check that the inputs tell the classes apart"
        )
    if trainer.best:
        trainer.return_to(trainer.best)
    return module.to_graph()


def _identity(network: Network) -> tuple[object, ...]:
    """All that a training takes from its graph."""
    nodes, ranges = network.nodes, (population.ranges for population in network.populations)
    reading = [nodes[name] for name in nodes.outputs], nodes.answer_by
    return network.fingerprint(), reading, [own and own.to_attribute() for own in ranges]


def _require_rest_at_zero(network: Network) -> None:
    """A single read-out answers by its sign, which it may never change if it rests far from 0."""
    for name in network.nodes.outputs * network.nodes.binary:
        population = network.populations[network.nodes[name].population]
        rest = float(np.mean(getattr(population.model.p, "v_rest", 0)))
        if rest and "spikes" not in population.variables:
            raise InputError(
                f"training learnt nothing, as {name!r} answers 1 above 0 but rests at {rest:g}; "
                "give it v_rest=0"
            )


def _require_centred_currents(network: Network, batch: Batch) -> None:
    """On a large offset, each small change of the weights silences a neuron or saturates it."""
    for at, given in batch.window(network, 0, batch.steps).items():
        if (population := network.populations[at]).role != "current":
            continue
        values = given[batch.running].astype(float)
        offset, spread = np.sqrt([np.mean(values.mean(axis=0) ** 2), values.var(axis=0).mean()])
        if offset > _LARGEST_OFFSET * spread:
            raise InputError(
                f"training learnt nothing, as the currents of {population.name!r} vary by "
                f"{spread:.2g} on an offset of {offset:.2g}; subtract each channel's mean from them"
            )


def _require_device(device: str) -> None:
    if not re.fullmatch(r"(cpu|cuda)(:\d+)?", device):
        raise InputError(f"device is {device!r}; training runs on 'cpu' or 'cuda'")
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"device is {device!r}, but torch finds no CUDA device")


def _yes_or_no_if_single(graph: Graph) -> Graph:
    nodes = to_network(graph).nodes
    if sum(nodes[name].size for name in nodes.outputs) == 1:
        graph = copy.deepcopy(graph)
        graph.graph["binary"] = True
    return graph


def _prepare(objective: Objective, examples: Examples, seed: int, weights_learn: bool) -> None:
    module, generator = objective.module, torch.Generator().manual_seed(seed)
    spread_delays(module, generator)
    if weights_learn:
        balance(module, examples.probe, generator)
    if isinstance(target_of(module.chip), OwnCores):  # What does not fit is refused beforehand.
        compile(module.to_graph(), module.chip, tolerance=None)
    objective.start_from(examples.probe)


def _run_epochs(
    trainer: Trainer,
    examples: Examples,
    held_out: Examples | None,
    epochs: int,
    seed: int,
    saved: Checkpoint | None,
    on_epoch: Callable[[int, float, float], None] | None,
) -> list[float]:
    """Gives each epoch's accuracy on the training data."""
    module, console, learnt = trainer.module, Console(stderr=True), []
    telling, thins = (
        excerpt(module.network, examples.telling),
        trainer.prune or trainer.objective.energy_weight,
    )
    with Progress(
        console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)
    ) as bar:
        task = bar.add_task(
            "training",
            total=epochs * examples.count,
            completed=trainer.epochs_done * examples.count,
        )
        for epoch in range(trainer.epochs_done, epochs):
            if epoch.bit_count() <= 1 and epoch <= epochs // 2:  # Later, the integers stay put.
                module.calibrate(telling)
            rng = np.random.default_rng([seed, epoch])
            with drawing_from(int(rng.spawn(1)[0].integers(2**31))):
                score = trainer.learn(examples, rng, epochs, lambda: bar.advance(task))
                learnt.append(score.accuracy)
                if held_out:  # Weights are still being removed through the first half.
                    score = trainer.validate(held_out, not thins or 2 * (epoch + 1) >= epochs)
            if saved:
                saved.write()
            accuracy = "" if np.isnan(score.accuracy) else f", accuracy {score.accuracy:.1%}"
            loss = f"{'validation ' * bool(held_out)}loss {score.loss:.3f}"
            bar.update(task, description=f"epoch {epoch + 1}: {loss}{accuracy}")
            try:
                if on_epoch:
                    on_epoch(epoch + 1, *score)
            finally:  # It may have set the loss up for the next epoch.
                if on_epoch and saved and saved.loss and saved.loss.has_changed():
                    saved.write()
    return learnt
