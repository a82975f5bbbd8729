"""Builds networks in Lava itself and checks `from_lava` on them. Run as a child of test_lava.py,
because importing Lava changes how the whole interpreter starts processes.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
import neurocomp_lava
from tests import recorded

neurocomp_lava.enable()
warnings.simplefilter("ignore", nc.NeurocompWarning)

from lava.magma.core.run_conditions import RunSteps  # noqa: E402
from lava.magma.core.run_configs import Loihi2SimCfg  # noqa: E402
from lava.proc.conv.process import Conv  # noqa: E402
from lava.proc.dense.process import DelayDense, Dense  # noqa: E402
from lava.proc.io import sink, source  # noqa: E402
from lava.proc.lif.process import LIF, LIFRefractory, LIFReset  # noqa: E402
from lava.proc.sparse.process import DelaySparse  # noqa: E402


def recorded_cases(data):
    for name in recorded.LAVA_CASES:
        case = np.load(Path(data) / "lava-traces" / f"{name}.npz")
        spec = json.loads(str(case["spec"]))
        made = {node: source.RingBuffer(data=case[f"input/{node}"].T) for node in spec["inputs"]}
        for node, settings in spec["populations"].items():
            bias = {key: case[f"{key}/{node}"] for key in ("bias_mant", "bias_exp")}
            made[node] = LIF(shape=(settings.pop("size"),), name=node, **settings, **bias)
        for k, edge in enumerate(spec["projections"]):
            before, after = made[edge.pop("source")], made[edge.pop("target")]
            if f"delays/{k}" in case:
                edge["delays"] = case[f"delays/{k}"].astype(np.int64)
            synapses = (DelayDense if "delays" in edge else Dense)(
                weights=case[f"weights/{k}"], **edge
            )
            before.s_out.connect(synapses.s_in)
            synapses.a_out.connect(after.a_in)
        graph = nc.from_lava(after)
        recorded.assert_matches_lava(
            nc.compile(graph, "lava").run(graph.graph["inputs"], record="all"), case
        )


def convolutions_and_ports():
    rng = np.random.default_rng(0)
    spikes = source.RingBuffer(data=rng.integers(0, 3, (7, 6, 2, 30)))
    conv = Conv(
        weight=rng.integers(-99, 300, (3, 3, 2, 2)), input_shape=(7, 6, 2), stride=(2, 1), padding=1
    )
    bias = rng.integers(0, 900, conv.output_shape)
    hidden = LIFReset(
        shape=conv.output_shape, du=900, dv=500, vth=2000, bias_mant=bias, reset_interval=7
    )
    weights = rng.integers(-60, 90, (5, bias.size)) * (rng.random((5, bias.size)) < 0.4)
    delays = sparse.csr_matrix(rng.integers(0, 4, weights.shape) * (weights != 0))
    synapses = DelaySparse(weights=sparse.csr_matrix(weights), delays=delays, weight_exp=-1)
    current = source.RingBuffer(data=rng.integers(-20, 20, (5, 30)))
    out, seen = (
        LIF(shape=(5,), du=2000, dv=300, vth=150, v=3000),
        sink.RingBuffer(shape=(5,), buffer=30),
    )
    spikes.s_out.connect(conv.s_in)
    conv.a_out.connect(hidden.a_in)
    hidden.s_out.transpose((1, 2, 0)).flatten().connect(synapses.s_in)
    out.a_in.connect_from([synapses.a_out, current.s_out])
    out.s_out.connect(seen.a_in)

    graph = nc.from_lava(out)
    ours = nc.compile(graph).run(graph.graph["inputs"]).output
    with out:
        out.run(RunSteps(30), Loihi2SimCfg(select_tag="fixed_pt"))
        theirs = seen.data.get().T
    assert 0 < theirs.mean() < 1
    np.testing.assert_array_equal(ours, theirs)


def refusals():
    with pytest.raises(nc.GraphError, match="slow is a LIFRefractory"):
        nc.from_lava(LIFRefractory(shape=(2,), name="slow"))
    with pytest.raises(nc.GraphError, match=r"du is 0\.1; it must be a whole number"):
        nc.from_lava(LIF(shape=(2,), du=0.1))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
