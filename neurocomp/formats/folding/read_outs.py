"""Linear layers after a read-out. A chip sends no voltages, so they move in front of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import collapse
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Affine
from neurocomp.formats.folding.cells import Cells


def read_out_of(
    level: Affine, read_outs: Mapping[str, tuple[Cells, Affine]]
) -> tuple[Cells, Affine]:
    """One read-out whose voltage is `level`, and its drive.

    `read_outs` holds those of the level's sources that have a voltage in place of spikes.
    """
    if not read_outs:
        return Cells(keep_v=0.0), level
    first = next(iter(read_outs.values()))[0]
    mixes = any(path.weights for path in level.paths)
    alike = all(
        np.array_equal(ours := collapse(getattr(cells, name)), collapse(getattr(first, name)))
        and not (mixes and ours.size > 1)
        for cells, _ in read_outs.values()
        for name in ("keep_v", "keep_i")
    )
    if not alike or level.longest_delay or level.sources - read_outs.keys():
        raise GraphError(
            f"it takes {', '.join(map(repr, read_outs))}, but a chip sends only spikes. Read-outs "
            "can be summed and weighted only within a step, among themselves, and with equal decays"
        )
    drives = []
    for path in level.paths:
        cells, drive = read_outs[path.source]
        drive = drive.times(cells.gain)
        drives.append((drive.through(path.weights) if path.weights else drive).times(path.gain))
    rest, start = (
        level.steady_value(
            {n: np.full((1, x.size), getattr(c, field)) for n, (c, x) in read_outs.items()}
        )[0]
        for field in ("v_rest", "v_init")
    )
    return replace(first, gain=1.0, v_rest=rest, v_init=start), Affine.total(drives)
