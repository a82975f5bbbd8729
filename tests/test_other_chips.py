"""What Xylo, TrueNorth and Akida have in common: training, commands, reports and old programs."""

import json
from pathlib import Path

import numpy as np
import pytest

import neurocomp as nc
from tests.circuits import two_layers
from tests.truenorth_by_hand import outputs_by_hand
from tests.xylo_by_vendor import by_vendor

FIXTURES = Path(__file__).parent / "fixtures"


def task(samples=96):
    labels = np.arange(samples) % 4
    chance = 0.1 + 0.4 * (np.arange(16) // 4 == labels[:, None, None])
    return np.random.default_rng(0).random((samples, 15, 16)) < chance, labels


def assert_trained_exactly(graph, chip, inputs, labels, **options):
    torch = pytest.importorskip("torch")
    module = nc.training.SpikingModule(graph, chip)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(3):
        optimiser.zero_grad()
        output = module(inputs)
        result = nc.compile(module.to_graph(), chip, tolerance=None).run(inputs)
        np.testing.assert_array_equal(output.detach(), result.output)
        torch.nn.functional.cross_entropy(output.sum(1), torch.tensor(labels)).backward()
        optimiser.step()
    trained = nc.training.fit(graph, inputs, labels, chip, **options)
    program = nc.compile(trained, chip)
    assert program.run(inputs).accuracy(labels) > 0.9
    assert nc.simulate(trained, inputs).accuracy(labels) > 0.9
    return program


@pytest.mark.parametrize(
    "options", [{}, {"loop": 1, "delays": (0, 0)}, {"tau_syn": 4.0, "tau_mem": 9.0}]
)
@pytest.mark.parametrize("chip", ["xylo", "truenorth"])
def test_training_runs_the_chips_integers(chip, options):
    (inputs, labels), graph = task(), two_layers(hidden=24, outputs=4, **options)[0]
    program = assert_trained_exactly(graph, chip, inputs, labels, epochs=20)
    if chip == "xylo":
        late = (spec := nc.export_xylo(program))["output_delay"][0]
        theirs = by_vendor(spec, np.pad(inputs[0], ((0, late), (0, 0))))["spikes_out"][late:]
    else:
        theirs = outputs_by_hand(nc.export_truenorth(program, inputs[0]), 15)
    np.testing.assert_array_equal(theirs, program.run(inputs[0]).output)


def test_training_runs_akidas_integers_through_pooling():
    nn = pytest.importorskip("torch").nn
    pytest.importorskip("torch").manual_seed(0)
    spikes, labels = task()
    images = spikes[:, :8, ::2].reshape(96, 1, 8, 8) * 1.0
    layers = nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    graph = nc.training.from_ann(nn.Sequential(*layers, nn.Linear(96, 4)), images, chip="akida")
    assert_trained_exactly(graph, "akida", images[:, None], labels, epochs=20, learning_rate=0.2)


def test_training_for_xylo_makes_room_before_the_order_of_sources_matters():
    pytest.importorskip("torch")
    graph = two_layers(hidden=8, outputs=4, delays=(0, 1))[0]
    graph.edges["in", "hidden"]["weight"] = np.tile(np.repeat([0.5, -0.49], 8), (8, 1))
    module, inputs = nc.training.SpikingModule(graph, "xylo"), np.full((2, 20, 16), 15)
    assert nc.compile(module.to_graph(), "xylo").run(inputs, overflow="count").counts.saturations
    module(inputs)
    result = nc.compile(module.to_graph(), "xylo", tolerance=None).run(inputs, record="all")
    assert result.spikes("hidden").any()
    np.testing.assert_array_equal(module.spikes("hidden").detach(), result.spikes("hidden"))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, inputs = two_layers(model="if", reset="subtract")
    nc.save(graph, "if.json")
    np.save("spikes.npy", inputs)
    return graph, inputs


def test_one_table_says_which_chip_fits_and_why_not(cli, files):
    rows = {
        row["chip"]: row for row in cli("check if.json --chips all --calibration spikes.npy --json")
    }
    assert {chip for chip in rows if not rows[chip]["fits"]} == {"loihi1", "akida"}
    assert "subtractive reset" in rows["loihi1"]["problems"][0]
    assert rows["truenorth"]["measured"]
    points = cli("sweep if.json --input spikes.npy --chips all --json")
    assert [bool(point["refused"]) for point in points] == [
        not row["fits"] for row in rows.values()
    ]


def test_the_commands_export_for_xylo_and_for_ranc(cli, files):
    graph, inputs = files
    cli("export if.json --to xylo -o xylo.npz")
    again = nc.compile(nc.from_xylo(np.load("xylo.npz")), "xylo").run(inputs)
    np.testing.assert_array_equal(again.output, nc.compile(graph, "xylo").run(inputs).output)
    cli("export if.json --to xylo -o xylo.json")
    assert np.shape(json.loads(Path("xylo.json").read_text())["weights_in"]) == (16, 56, 1)
    cli("export if.json --to ranc --input spikes.npy -o ranc")
    assert len(json.loads(Path("ranc/input.json").read_text())["packets"]) == 301
    assert json.loads(Path("ranc/config.json").read_text())["num_axons"] == 256


@pytest.mark.parametrize("chip", ["xylo", "truenorth"])
def test_they_are_reported_and_compared_but_not_run_on_lava(chip, tmp_path):
    graph, inputs = two_layers(model="if", reset="subtract")
    program = nc.compile(graph, chip)
    assert f"On {chip}" in program.run(inputs).report(tmp_path / "report.html").read_text("utf-8")
    assert nc.compare(graph, inputs, chip=chip).deviation < 0.15
    with pytest.raises(nc.BackendError, match="Lava does not run"):
        nc.export_lava(program, tmp_path / "lava")


@pytest.mark.parametrize("chip", ["truenorth", "akida"])
def test_what_the_first_release_stored_under_these_names_runs_as_it_did(chip):
    program = nc.Program.load(FIXTURES / f"program_v1_{chip}.ncp")
    stored = np.load(FIXTURES / "program_v1_other_chips_run.npz")
    result = program.run(stored["inputs"])
    np.testing.assert_array_equal(result.output, stored[chip])
    assert result.cost.energy_j is None
    assert "not bit-accurate" in str(program)
    with pytest.raises(nc.InputError, match="arithmetic of loihi"):
        nc.export_truenorth(program, stored["inputs"])


@pytest.mark.parametrize("chip", ["truenorth", "xylo"])
def test_version_3_programs_still_run(chip):
    stored = np.load(FIXTURES / "program_v3_run.npz")
    result = nc.Program.load(FIXTURES / f"program_v3_{chip}.ncp").run(stored[f"{chip}_inputs"])
    np.testing.assert_array_equal(result.output, stored[chip])


def test_a_chip_file_may_change_limits_but_not_invent_them(tmp_path):
    (path := tmp_path / "small.toml").write_text('extends = "xylo"\n[limits]\noutputs = 4')
    with pytest.raises(nc.FitError, match="8 outputs, but small has 4"):
        nc.compile(two_layers()[0], path, tolerance=None)
    path.write_text('extends = "xylo"\n[limits]\noutput = 4')
    with pytest.raises(nc.FitError, match="no key 'output'"):
        nc.compile(two_layers()[0], path)


@pytest.mark.parametrize("chip", ["xylo", "truenorth"])
def test_fewer_weight_bits_lose_more(chip):
    graph, _ = two_layers(model="if", reset="subtract_late")
    programs = (nc.compile(graph, chip, weight_bits=bits, tolerance=None) for bits in (2, 3, 8))
    errors = [program.summary()["projections"][0]["rms_error"] for program in programs]
    assert errors[0] > errors[1] > errors[2]


def test_what_will_not_fit_is_refused_before_training():
    pytest.importorskip("torch")
    with pytest.raises(nc.FitError, match="outputs read"):
        nc.training.fit(two_layers(hidden=300, outputs=4)[0], *task(), "xylo", epochs=10**6)


def test_an_error_that_all_neurons_of_a_loop_share_is_no_chance():
    graph, inputs = two_layers(hidden=128, delays=(0, 1), loop=1)
    real = nc.simulate(graph, inputs).output.sum()
    program = nc.compile(graph, "xylo")
    assert program.run(inputs, overflow="count").output.sum() < 0.87 * real
    with pytest.raises(nc.RangeError, match="'out'"):
        program.run(inputs)
