"""The ANN and the microcontrollers that a network is compared with."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.cost import frames


def layer(dt=10.0, chip="loihi1", **edge):
    graph = nx.DiGraph(dt=dt)
    graph.add_node("in", model="input", size=6)
    graph.add_node("out", size=5, tau_mem=10 * dt)
    graph.add_edge("in", "out", weight=0.25, **edge)
    return nc.compile(graph, chip)


@pytest.mark.parametrize("at_once", [1, 40, 2**22])
def test_a_pass_is_charged_for_each_new_frame(at_once, monkeypatch):
    monkeypatch.setattr(frames, "_CELLS_AT_ONCE", at_once)
    rng, program = np.random.default_rng(0), layer()
    inputs, lengths = rng.random((30, 12, 6)) < 0.07, rng.integers(0, 16, 30)
    padded = np.pad(inputs, ((0, 0), (0, 3), (0, 0))).tolist()
    by_hand = sum(
        step == 0 or sample[step] != sample[step - 1]
        for sample, length in zip(padded, lengths, strict=True)
        for step in range(length)
    )
    assert program.run(inputs, 15, lengths=lengths).cost.ann.macs == by_hand
    assert program.run(np.ones((50, 6))).cost.ann.macs == 30


def test_one_changed_pixel_makes_a_new_frame():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=(2, 4, 3))
    graph.add_node("out", size=5)
    graph.add_edge("in", "out", weight=0.01)
    inputs = np.tril(np.ones((24, 24), bool)).repeat(2, axis=0).reshape(48, 2, 4, 3)
    for given in (inputs, np.asfortranarray(inputs), inputs.astype(float)):
        assert nc.compile(graph).run(given).cost.ann.passes == 24


def test_a_session_counts_the_frames_of_one_run():
    inputs, program = np.random.default_rng(1).random((40, 6)) < 0.07, layer()
    session = program.start()
    for frame in inputs[:20]:
        session.step(frame)
    session.run(inputs[20:], steps=25)
    assert session.cost == program.run(inputs, 45).cost


def test_changing_the_inputs_later_changes_no_cost():
    result = layer().run(inputs := np.eye(6))
    inputs[:] = 0
    assert result.cost.ann.passes == 6


def test_mlperfs_own_models_cost_what_was_measured():
    result = layer().run(np.ones((100, 6)))
    m4 = result.price(ann=264_000).mcu.devices["Cortex-M4"]
    assert (m4.energy_j, m4.latency_s, m4.realtime_power_w) == pytest.approx(
        (203.4e-6, 5.26e-3, 203.4e-6)
    )
    torch = pytest.importorskip("torch")
    macs = nc.count_macs(torch.nn.Conv1d(1, 266, 100), torch.ones(1, 1, 199))
    assert result.price(ann=macs).mcu.devices["Cortex-M33"].energy_j == pytest.approx(656e-6)


def test_the_verdict_names_the_winner():
    result = layer().run(np.eye(6))
    assert all("the Cortex-M33 wins" in line for line in result.cost.mcu.verdict)
    live, stored = result.price(ann=10**9).mcu.verdict
    assert "no microcontroller keeps up" in live
    assert "loihi1 with its processor wins" in stored
    level = round(result.cost.system_j / 81.9e-6 * 264_000)
    assert "too close to call" in result.price(ann=level).mcu.verdict[1]
    with pytest.raises(nc.InputError, match="multiply-adds"):
        result.price(ann=0)


def test_multiply_adds_of_torch_modules_by_hand():
    torch = pytest.importorskip("torch")
    nn, steps = torch.nn, torch.ones(1, 7, 8)
    attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    for module, example, dense in (
        (nn.Linear(8, 3), torch.ones(8), 24),
        (nn.LSTM(8, 5, batch_first=True), steps, 7 * 4 * 5 * 13),
        (nn.GRU(8, 5, batch_first=True), steps, 7 * 3 * 5 * 13),
        (attention, steps, 7 * (4 * 64 + 2 * 128 + 2 * 7 * 8)),
    ):
        assert nc.count_macs(module, example).dense == dense
    cnn = nn.Sequential(
        nn.Conv2d(2, 4, 3, groups=2), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 3)
    )
    macs = nc.count_macs(cnn, torch.ones(1, 2, 4, 4))
    assert (macs.dense, macs.convolution) == (48, 16 * 9)
    assert cnn.training
    assert not cnn[1].running_mean.any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_would_be_miscounted_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(nc.InputError, match="batch of one"):
        nc.count_macs(linear := torch.nn.Linear(4, 2), torch.ones(8, 4))
    with pytest.raises(nc.InputError, match="cannot be counted"):
        nc.count_macs(torch.jit.script(linear), torch.ones(1, 4))
    linear.pruned = torch.eye(4).to_sparse()
    with pytest.raises(nc.InputError, match="cannot be counted"):
        nc.count_macs(linear, torch.ones(1, 4))


def test_a_pruned_module_and_one_that_takes_its_steps_first():
    torch = pytest.importorskip("torch")
    from torch.nn.utils import prune

    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.gru = torch.nn.Conv1d(1, 2, 1), torch.nn.GRU(2, 3)

        def forward(self, x):
            return self.gru(self.conv(x).permute(2, 0, 1))

    prune.identity((module := Mixed()).conv, "weight")
    assert nc.count_macs(module, torch.ones(1, 1, 10)).total == 10 * (2 + 3 * 3 * 5)
    with pytest.raises(nc.InputError, match="32 inferences"):
        nc.count_macs(module, torch.ones(32, 1, 10))
