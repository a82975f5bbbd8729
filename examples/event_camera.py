"""An event recording through a convolutional network of orientation detectors.

python examples/event_camera.py [RECORDING]     a 640 × 480 camera file; by default, a made-up one
"""

import sys

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

SHAPE, SHRINK = (2, 60, 80), 8


def moving_square() -> np.ndarray:
    """The outline of a square that drifts down and to the right for 40 ms."""
    rng, count = np.random.default_rng(0), 60_000
    time, along, side = (
        rng.integers(0, 40_000, count),
        rng.integers(0, 200, count),
        rng.integers(0, 4, count),
    )
    across = side // 2 * 200
    x, y = np.where(side % 2, along, across), np.where(side % 2, across, along)
    return np.rec.fromarrays(
        [150 + x + time // 1000, 100 + y + time // 1000, time, side // 2], names="x,y,t,p"
    )


def main(recording: str | None = None) -> None:
    events = nc.data.read_events(recording) if recording else moving_square()
    frames = np.minimum(nc.data.bin_events(events, SHAPE, step_us=1000, downsample=SHRINK), 1)
    upright = np.tile([-0.15, 0.3, -0.15], (2, 3, 1))
    net = nx.DiGraph()
    net.add_node("camera", model="input", size=SHAPE)
    net.add_node("edges", size=SHAPE, tau_mem=3.0)
    net.add_node("pooled", size=(2, 15, 20), tau_mem=5.0)
    net.add_edge("camera", "edges", weight=nc.Conv2d([upright, upright.swapaxes(1, 2)], padding=1))
    net.add_edge(
        "edges", "pooled", weight=nc.Conv2d(np.full((2, 1, 4, 4), 0.3), stride=4, groups=2)
    )
    result = nc.compile(net, calibration=frames).run(
        frames, record={"edges": "spikes", "pooled": "spikes"}
    )

    vertical, horizontal = result.spikes("edges").sum(axis=0)
    if not recording:
        assert vertical[25:35].sum() > 10 * horizontal[25:35].sum(), (
            "mid-way down, only the sides move"
        )
        assert horizontal[:, 30:40].sum() > 10 * vertical[:, 30:40].sum()
    pictures = {
        "events": frames.sum(axis=(0, 1)),
        "vertical edges": vertical,
        "horizontal edges": horizontal,
        "pooled": result.output.sum(axis=(0, 1)),
    }
    _, axes = pyplot.subplots(1, 4, figsize=(13, 2.8), layout="constrained")
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(picture, cmap="magma")
        ax.set(title=title, xticks=[], yticks=[])
    pyplot.savefig("event_camera.png")
    print(result.cost)


if __name__ == "__main__":
    main(*sys.argv[1:])
