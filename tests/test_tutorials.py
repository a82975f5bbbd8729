"""`from_torch` on whole models, against the frameworks that they are written in."""

import numpy as np
import pytest

import neurocomp as nc
from tests.circuits import assert_same_run

torch = pytest.importorskip("torch")

from tests.tutorials import tutorial  # noqa: E402

MODELS = {
    "snntorch": "held_image pooled_currents recurrent regression parallel",
    "spikingjelly": "single_step repeated_image voting residual recurrent",
    "sinabs": "squeezed converted leaky_head recurrent",
    "norse": "sequential_cells encoded_image lsnn lifted",
}


@pytest.mark.parametrize(
    ("framework", "name"), [(own, name) for own in MODELS for name in MODELS[own].split()]
)
def test_a_model_gives_its_frameworks_output_and_compiles(framework, name):
    model = tutorial(framework, name)
    graph = nc.from_torch(model.module, model.inputs(3, seed=0)[0])
    theirs, ours = model.inputs(7, seed=1)
    model.module.eval()
    with torch.no_grad():
        expected = model.run(theirs).numpy()
    assert expected.std(axis=0).any()
    output = nc.simulate(graph, ours).output
    np.testing.assert_allclose(model.summary(output), expected, atol=1e-4, rtol=1e-4)
    program = nc.compile(graph, model.chip, calibration=model.inputs(32, seed=2)[1])
    totals, on_chip = output.sum(axis=1), program.run(ours).output.sum(axis=1)
    assert np.abs(on_chip - totals).sum() < 0.1 * np.abs(totals).sum()


@pytest.mark.lava
@pytest.mark.parametrize(
    ("framework", "name"),
    [("snntorch", "pooled_currents"), ("snntorch", "parallel"), ("norse", "lsnn")],
)
def test_neurons_made_for_imported_models_give_the_same_bits_on_lava(framework, name):
    model = tutorial(framework, name)
    example, inputs = model.inputs(2, seed=0)
    program = nc.compile(nc.from_torch(model.module, example), "loihi2", inputs, tolerance=None)
    ours = program.run(inputs, record="all")
    assert ours.output.any()
    assert_same_run(ours, program.run(inputs, record="all", backend="lava"))
