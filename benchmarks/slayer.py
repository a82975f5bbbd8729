"""Each kind of `.net` layer against SLAYER itself: python -m benchmarks.slayer

It builds small networks in SLAYER, exports them, and compares every spike and value of every layer.

It needs torch and lava-dl 0.6.0, whose own dependencies clash with ours. So install it alone, from
conda-forge, and put the folder that holds `lava` on PYTHONPATH:

    micromamba create -p slayer -c conda-forge --no-deps lava-dl=0.6.0
"""

import importlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import h5py
import numpy as np
import torch

import neurocomp as nc
from benchmarks.common import publish

SAMPLES, STEPS = 4, 60
STATE, SIGMA = 2**12, 2**18  # What 1.0 is in a voltage or a graded spike, and in a sigma.
MEAN_ERROR = 3e-4  # A chip holds no exact sixth.
CUBA = {"threshold": 1.0, "current_decay": 0.3, "voltage_decay": 0.1}
SDNN = {"threshold": 0.1, "activation": torch.relu}
RF = {"threshold": 1.0, "period": 8, "decay": 0.1}
ADAPTIVE = {"threshold_step": 0.1, "threshold_decay": 0.1, "refractory_decay": 0.1}


def import_slayer() -> Any:
    # Its object detection, which is not used here, needs OpenCV and torchvision.
    sys.modules["lava.lib.dl.slayer.object_detection"] = MagicMock()
    try:
        return importlib.import_module("lava.lib.dl.slayer")
    except ImportError as error:
        sys.exit(f"{error}\n\n{__doc__}")


class Concat(torch.nn.Module):
    """SLAYER has no such block; lava-dl only describes the layer."""

    def __init__(self, layers: list[int]) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, sent: list[torch.Tensor]) -> torch.Tensor:
        joined = torch.cat([sent[-1], *(sent[k] for k in self.layers)], dim=1)
        self.shape = joined.shape[1:-1]
        return joined

    def export_hdf5(self, group: h5py.Group) -> None:
        group.update(type="concat", shape=self.shape, layers=self.layers)


def networks(slayer: Any) -> Iterator[tuple[str, tuple[int, ...], list[Any]]]:
    """A name, the input's shape, and the blocks."""
    c, s, norm = slayer.block.cuba, slayer.block.sigma_delta, slayer.neuron.norm
    flat, image = (24,), (2, 8, 6)

    def block(kind: Any, *sizes: Any, neuron: Any = (), **options: Any) -> Any:
        return kind(CUBA | dict(neuron), *sizes, **{"weight_scale": 2, **options})

    def dense(**options: Any) -> Any:
        return block(c.Dense, 24, 24, **options)

    def conv(**options: Any) -> Any:
        return block(c.Conv, 2, 4, 3, padding=1, **options)

    def sdnn(kind: Any, *sizes: int, neuron: Any = (), **options: Any) -> Any:
        return kind(SDNN | dict(neuron), *sizes, delay_shift=True, **options)

    mean, scale = {"norm": norm.MeanOnlyBatchNorm}, {"norm": norm.WgtScaleBatchNorm}
    yield "dense, with delays", flat, [dense(delay=True), dense(delay=True)]
    yield "decays per neuron", flat, [dense(neuron={"shared_param": False})]
    ties = {"threshold": 0.25, "current_decay": 1, "voltage_decay": 0}
    yield "voltages at the threshold", flat, [dense(neuron=ties, weight_scale=0.5)]
    yield "scale=1024", flat, [dense(neuron={"scale": 1024, "threshold": 0.2}, weight_scale=0.5)]
    yield "input with neurons", flat, [c.Input(dict(CUBA), weight=0.5, bias=0.125), dense()]
    yield "input without", image, [c.Input(delay_shift=False), conv()]
    strided = block(c.Conv, 4, 6, (3, 2), stride=(2, 1), dilation=(1, 2), groups=2)
    yield "conv, flatten", image, [conv(delay=True), strided, c.Flatten(), block(c.Dense, 72, 9)]
    yield "pool", image, [conv(), block(c.Pool, 2, weight_scale=0.25)]
    yield "pool, uneven", (2, 7, 5), [conv(), block(c.Pool, 2, weight_scale=0.25)]
    overlapping = block(c.Pool, 3, stride=1, padding=1, weight_scale=0.125)
    yield "pool, overlapping", (2, 6, 6), [conv(), overlapping]
    yield "unpool", image, [conv(), block(c.Unpool, 2, weight_scale=0.5)]
    yield "convT", image, [conv(), block(c.ConvT, 4, 2, 3, stride=2, padding=1, groups=2)]
    yield "dense_rec", flat, [block(c.Recurrent, 24, 24, delay=True), dense()]
    yield "concat", flat, [dense(delay=True), dense(), Concat([0]), block(c.Dense, 48, 9)]
    yield "average", flat, [dense(), c.Average(4)]
    yield "Affine", flat, [dense(), block(c.Affine, 24, 5)]
    yield "Affine, no dynamics", flat, [dense(), block(c.Affine, 24, 5, dynamics=False)]
    yield "MeanOnlyBatchNorm", image, [conv(neuron=mean)]
    sizes = (0.3, 3, 30)
    yield "WgtScaleBatchNorm", flat, [dense(neuron=scale, weight_scale=size) for size in sizes]
    slow = scale | {"current_decay": 0.02}
    yield "the same, past its limit", flat, [dense(neuron=slow, weight_scale=30)]
    plain = scale | {"current_decay": 1, "voltage_decay": 0}
    yield "the same, stock neurons", flat, [dense(neuron=plain, weight_scale=k) for k in sizes]
    alif, each = slayer.block.alif, {"shared_param": False}
    yield "ALIF", flat, [block(alif.Dense, 24, 24, neuron=ADAPTIVE | own) for own in ({}, each)]
    yield "ALIF, conv", image, [block(alif.Conv, 2, 4, 3, neuron=ADAPTIVE)]
    for name, kind in {"RF": slayer.block.rf, "RF, Izhikevich": slayer.block.rf_iz}.items():
        periods = RF | each | {"period": [5, 20]}
        yield (
            name,
            flat,
            [kind.Dense(own, 24, 24, weight_scale=3, delay=True) for own in (RF, periods)],
        )
    yield (
        "SDNN input, conv, output",
        image,
        [s.Input(dict(SDNN)), sdnn(s.Conv, 2, 3, 3), s.Flatten(), s.Output(dict(SDNN), 72, 5)],
    )
    yield "SDNN, signed input", flat, [sdnn(s.Dense, 24, 24), sdnn(s.Dense, 24, 9, delay=True)]
    normed = [sdnn(s.Dense, 24, 24, neuron=scale, weight_scale=size) for size in (0.5, 6)]
    yield "SDNN, batch norm", flat, [*normed, sdnn(s.Dense, 24, 9, neuron=mean)]
    yield "SDNN, pool", image, [sdnn(s.Conv, 2, 3, 3), sdnn(s.Pool, 2, weight_scale=0.25)]
    yield "SDNN, Affine", flat, [sdnn(s.Dense, 24, 24), block(c.Affine, 24, 5, dynamics=False)]


def unreadable(slayer: Any) -> Iterator[tuple[list[Any], str]]:
    """Blocks that take 8 inputs, and the cause that their refusal must name."""
    b = slayer.block
    normed = {"norm": slayer.neuron.norm.MeanOnlyBatchNorm}
    yield [b.alif.Dense(CUBA | ADAPTIVE | normed, 8, 8)], "batch norm"
    yield [b.rf.Dense(RF | {"graded_spike": True}, 8, 8)], "graded spikes"
    yield [b.adrf.Dense(RF | ADAPTIVE, 8, 8)], "ADRF_PHASE"
    yield [b.cuba.KWTA(dict(CUBA), 8, 8, 2)], "KWTA"
    yield [b.cuba.Dense(CUBA | {"graded_spike": True}, 8, 8)], "graded spikes"
    yield [b.sigma_delta.Dense(SDNN | {"activation": torch.tanh}, 8, 8)], "tanh"
    yield [b.cuba.Dense(CUBA, 8, 8), b.sigma_delta.Dense(SDNN, 8, 8)], "after spikes of 1"
    yield [b.sigma_delta.Dense(SDNN, 8, 8), b.cuba.Dense(CUBA, 8, 8)], "after graded spikes"


def require_refusal(blocks: list[Any], cause: str, path: Path) -> None:
    torch.nn.Sequential(*blocks)(torch.ones(1, 8, 4))  # A block learns its shape by running.
    export(blocks, path)
    try:
        nc.load(path)
    except nc.FileError as error:
        if cause not in str(error):
            raise
    else:
        sys.exit(f"{cause} was read, and not refused")


def later(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(x, (1, 0))[..., :-1]


def is_sdnn(block: Any) -> bool:
    return hasattr(getattr(block, "neuron", None), "sigma")


def is_input(block: Any) -> bool:
    return type(block).__name__ == "Input"


def stimulus(first: Any, shape: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
    """The input in SLAYER's units, and in ours."""
    size = (SAMPLES, *shape, STEPS)
    if is_input(first) and first.neuron is not None:
        x = torch.randint(0, 16, size) / 16
        return x, 64 * (x if first.weight is None else x * first.weight + first.bias)
    if is_sdnn(first):
        changes = torch.randint(-1000, 1000, size)
        return changes / STATE, changes
    spikes = (torch.rand(size) < 0.3).float()
    return spikes, spikes


def forward(blocks: list[Any], x: torch.Tensor) -> list[torch.Tensor]:
    """What each block sends. As in Lava, every connection takes a step, the first one too."""
    sent: list[torch.Tensor] = []
    x = x if is_input(blocks[0]) and blocks[0].neuron is not None else later(x)
    for block in blocks:
        for name, state in block.named_buffers():
            if name.endswith("_state") and "threshold" not in name:
                state.zero_()
        x = block(sent if isinstance(block, Concat) else x)
        x = later(x) if is_input(block) and is_sdnn(block) else x
        sent.append(x)
    return sent


def export(blocks: list[Any], path: Path) -> None:
    with h5py.File(path, "w") as file:
        for k, block in enumerate(blocks):
            group = file.create_group(f"layer/{k}")
            if type(block).__name__ == "Average":  # Its own export raises AttributeError.
                group.update(type="average", shape=block.shape)
            else:
                block.export_hdf5(group)


def compare(shape: tuple[int, ...], blocks: list[Any], path: Path) -> tuple[int, int, int]:
    """The values compared, those that are not 0, and those that differ."""
    x, inputs = stimulus(blocks[0], shape)
    for _ in range(30):  # Settles the running means and variances of batch norm.
        forward(blocks, x)
    for block in blocks:
        block.eval()
        if getattr(block, "delay", None) is not None:
            block.delay.delay.uniform_(0, 5)
    export(blocks, path)
    graph = nc.load(path, input_shape=shape)
    result = nc.compile(graph, "loihi2").run(inputs.movedim(-1, 1).numpy(), record="all")

    pairs, nodes = [], (node for node in graph if node.startswith("layer"))
    for block, sent in zip(blocks, forward(blocks, x), strict=True):
        kind, theirs = type(block).__name__, sent.movedim(-1, 1).flatten(2).double().numpy()
        if kind == "Average":  # It follows the last block's own shift by a step.
            mean, wanted = result.output[:, :-1], theirs[:, 1:]
            pairs.append((np.where(abs(mean - wanted) < MEAN_ERROR, wanted, mean), wanted))
        elif kind in ("Affine", "Output"):
            pairs.append((result.output, theirs * (SIGMA if is_sdnn(blocks[0]) else STATE)))
        elif getattr(block, "neuron", None) is not None:
            ours = np.array(result.spikes(next(nodes)))
            if block.delay is not None and block is blocks[-1]:
                ours = result.output
            elif block.delay is not None:
                for channel, steps in enumerate(block.delay.delay.int().tolist()):
                    ours[:, :, channel] = np.roll(ours[:, :, channel], steps, axis=1)
                    ours[:, :steps, channel] = 0
            pairs.append((ours[:, :-1], theirs[:, 1:] * (STATE if is_sdnn(block) else 1)))
    assert all(theirs.any() for _, theirs in pairs), "a silent layer shows nothing"
    ours, theirs = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    return theirs.size, np.count_nonzero(theirs), np.count_nonzero(ours != theirs)


def main() -> None:
    slayer = import_slayer()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = Path(folder, "model.net")
        counts = {name: compare(shape, blocks, path) for name, shape, blocks in networks(slayer)}
        for blocks, cause in unreadable(slayer):
            require_refusal(blocks, cause, path)
    rows = [(name, *(f"{n:,}" for n in found)) for name, found in counts.items()]
    publish("lava.md", "slayer", ("Layers", "Values", "Not 0", "Differing"), rows)
    sys.exit(any(differing for *_, differing in counts.values()))


if __name__ == "__main__":
    main()
