"""The report, read in a real browser and held to the result that it was made from."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pypdf import PdfReader

import neurocomp as nc
from neurocomp import demo
from neurocomp.base.units import si
from neurocomp.report.page import activity
from tests.browsing import browse, browser  # noqa: F401
from tests.conftest import HOSTILE
from tests.test_reservoirs import bursting, reservoir

# ruff: noqa: F811
LONG = "a_population_whose_name_goes_on_and_on_without_any_space_in_which_to_break_it_{}"
AWKWARD = ["=1+1", "007", "SEPT2", 'a,"b"', "<b>bold</b>", "</script>", "%{x}", "µ 神経", "@sum"]


def chain(names, size=20):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=size)
    for source, target in zip(["in", *names], names, strict=False):
        graph.add_node(target, size=size)
        graph.add_edge(source, target, weight=1.3, connect="one_to_one")
    return graph


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """A chain of 36 with long names, whose input starts at step 1,500 of 3,000."""
    inputs = np.random.default_rng(0).random((3000, 20)) < 0.03
    inputs[:1500] = 0
    result = nc.compile(chain([LONG.format(at) for at in range(36)])).run(inputs, record="all")
    return result, result.report(tmp_path_factory.mktemp("late") / "r.html")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    spikes, labels = demo.test_set()
    result = nc.compile(demo.classifier()).run(spikes, record="all")
    return result, labels, result.report(tmp_path_factory.mktemp("digits") / "r.html", labels)


def test_the_first_screen_has_the_verdict(browse, digits):
    result, labels, path = digits
    reader = browse(path)
    verdict = reader.text("#verdict")
    assert f"{result.accuracy(labels):.1%}" in verdict
    low, high = (si(end, "J") for end in result.cost.energy_range_j)
    assert f"Expect {low} to {high} (0.37 to 2 times this)" in verdict
    assert "errors on two networks that were measured" in verdict
    box = reader.page.locator("#verdict").bounding_box()
    assert box["y"] + box["height"] <= 800
    devices = {row["device"]: float(row["energy (J)"]) for row in reader.copied("devices")}
    assert devices["Cortex-M4"] == pytest.approx(
        result.cost.mcu.devices["Cortex-M4"].energy_j, rel=1e-5
    )
    assert nc.__version__ in reader.text("#about")


def test_lost_accuracy_stands_beside_floats(browse, tmp_path):
    graph, (spikes, labels) = demo.classifier(), demo.test_set()
    result = nc.compile(graph, weight_bits=2).run(spikes)
    problems = browse(result.report(tmp_path / "r.html", labels)).text("#problems")
    real = nc.simulate(graph, spikes).accuracy(labels)
    assert f"from {real:.1%} in float to {result.accuracy(labels):.1%}" in problems
    assert "weight_bits" in problems


def test_wrong_samples_come_first_and_show_their_own_spikes(browse, digits):
    result, labels, path = digits
    reader, wrong = browse(path), np.flatnonzero(result.answers != labels)
    rows = reader.copied("samples")
    assert len(rows) == 360
    assert [int(row["sample"]) for row in rows[: len(wrong)]] == wrong.tolist()
    reader.page.click(f"#sheet-samples a:text-is('{wrong[1]}')")
    chip = reader.drawn("raster")[0]
    steps, neurons = np.nonzero(result.spikes("hidden")[wrong[1]])
    assert (chip["x"], chip["y"]) == (steps.tolist(), neurons.tolist())
    neuron = int(reader.page.input_value("#neuron")) - 64
    expected = result.trace("hidden", "v")[wrong[1], :, neuron]
    np.testing.assert_allclose(reader.drawn("trace")[0]["y"], expected, atol=1e-3)
    recall = [float(row["recall (%)"]) for row in reader.downloaded("classes")]
    np.testing.assert_allclose(recall, 100 * result.confusion(labels).recall, rtol=1e-5)


def test_late_spikes_are_all_counted_and_can_be_zoomed_into(browse, late):
    result, path = late
    reader, spikes = browse(path), result.spikes(LONG.format(0))
    assert f"{result.counts.spikes:,} on the chip" in reader.text("#overview-note")
    assert len(reader.drawn("raster")[0]["x"]) == spikes.sum()
    reader.zoom("raster", (2000, 2.5), (2500, 12.5))
    start, stop = reader.page.evaluate("byId('trace-chart').layout.xaxis.range")
    assert (start, stop) == pytest.approx((2000, 2500), abs=10)
    in_view = spikes[int(np.ceil(start)) : int(stop) + 1, 3:13].sum()
    assert f"{in_view} spikes in view" in reader.text("#raster-note")
    reader.double_click("raster", 2200, 7.5)
    reader.page.wait_for_selector(f"#raster-note >> text={spikes.sum()} spikes in view")


def test_a_chain_is_a_chain(browse, late):
    reader = browse(late[1])
    edges, _, nodes = reader.drawn("network")
    assert nodes["y"] == [-depth for depth in range(37)]
    assert sorted(zip(edges["y"][::4], edges["y"][2::4], strict=True)) == [
        (depth, depth - 1) for depth in range(-35, 1)
    ]
    reader.click("network", 0, -18)
    assert reader.text("#part-panel h3") == LONG.format(17)
    assert reader.text("#raster-note").startswith(LONG.format(17))


def test_a_phone_shows_everything_legibly(browse, late):
    page = browse(late[1], width=360, color_scheme="dark").page
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    heights = page.locator(".chart text").evaluate_all(
        """all => all.map(e => parseFloat(getComputedStyle(e).fontSize)
            * Math.hypot(e.getScreenCTM().c, e.getScreenCTM().d))"""
    )
    assert len(heights) > 100
    assert min(heights) >= 11
    paper, ink = page.evaluate(
        "[getComputedStyle(document.body).backgroundColor, byId('raster-chart').layout.font.color]"
    )
    assert (paper, ink) == ("rgb(20, 24, 30)", "#e4e8ee")


def test_paper_has_every_row_and_column(browse, late, tmp_path):
    page = browse(late[1], color_scheme="dark").page
    page.pdf(path=tmp_path / "r.pdf", format="A4")
    text = "".join(
        "".join(own.extract_text().split()) for own in PdfReader(tmp_path / "r.pdf").pages
    )
    assert all(LONG.format(at) + "lif20" in text for at in range(36))
    assert text.count("built-in") == 36  # The last column.
    assert "Download" not in text
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("table, .chart svg").evaluate_all(
        "all => all.every(e => e.getBoundingClientRect().width <= 680)"
    )


def test_tables_sort_filter_and_leave_whole(browse, late):
    result, path = late
    reader = browse(path)
    rows = reader.copied("populations")
    assert rows == reader.downloaded("populations")
    assert len(rows) == 37
    for row in rows[1:]:
        assert int(row["spikes"]) == result.spikes(row["name"]).sum()
    joules = sum(float(row["energy (J)"] or 0) for row in rows)
    assert joules == pytest.approx(result.cost.energy_j, rel=1e-5, abs=0)
    for descending in (True, False):
        reader.page.click("#sheet-populations th >> text=spikes")
        counts = [int(row["spikes"]) for row in reader.downloaded("populations")]
        assert counts == sorted(counts, reverse=descending)
    reader.page.fill("#sheet-populations input", "it_3")
    assert reader.page.locator("#sheet-populations tbody tr").count() == 7


def test_names_stay_text(browse, tmp_path):
    graph = nx.cycle_graph([*AWKWARD, HOSTILE], nx.DiGraph)
    nx.set_node_attributes(graph, 1.5, "bias")
    result = nc.compile(graph, tolerance=None).run(steps=50)
    reader = browse(result.report(tmp_path / "r.html", title="<i>mine</i>"))
    assert reader.text("h1") == "<i>mine</i>"
    assert set(AWKWARD) <= set(reader.labels("network")) & set(reader.labels("raster"))
    guarded = ["'" * (name in ("=1+1", "007", "SEPT2", "@sum")) + name for name in AWKWARD]
    for rows in (reader.copied("nodes"), reader.downloaded("nodes")):
        assert [row["name"] for row in rows[:-1]] == guarded


def test_a_core_says_what_it_holds_and_what_to_do(browse, tmp_path):
    inputs = np.random.default_rng(0).random((30, 1500)) < 0.1
    result = nc.compile(chain(["first", "second"], 1500)).run(inputs)
    reader, mapping = browse(result.report(tmp_path / "r.html")), result.program.mapping
    reader.page.click(f"#changes >> text=Show core {result.cost.busiest_core}")
    panel = reader.text("#core-panel")
    assert "objective='latency'" in panel
    for name, neurons in result.cost.on_busiest_core.items():
        assert f"{name} ({neurons:,} neurons)" in panel
    squares, other = reader.drawn("mesh")[-1], (result.cost.busiest_core + 1) % mapping.n_cores
    assert {str(core) for core in range(mapping.n_cores)} <= set(reader.labels("mesh"))
    reader.click("mesh", squares["x"][other], squares["y"][other])
    assert reader.text("#core-panel h3") == f"Core {other}"
    for row in reader.copied("limits"):
        used = result.program.usage[row["limit"].replace(" ", "_")]
        assert used[int(row["on core"])] == int(row["most used"]) == used.max()


def test_what_is_left_out_is_said(browse, tmp_path, monkeypatch):
    monkeypatch.setattr(activity, "MOST_LISTED_SPIKES", 1000)
    graph = nx.DiGraph()
    graph.add_node("cells", size=400, bias=np.linspace(1.5, 3, 400))
    result = nc.compile(graph).run(steps=300)
    reader, stride = browse(result.report(tmp_path / "r.html")), -(-result.counts.spikes // 1000)
    assert np.sum(reader.drawn("overview")[0]["customdata"]) == result.counts.spikes
    note = reader.text("#raster-note")
    assert f"{result.output[:, ::stride].sum():,} spikes in view" in note
    assert f"one neuron in every {stride}" in note


def test_weights_are_shown_as_they_learn(browse, tmp_path):
    rng, graph = np.random.default_rng(0), chain(["out"])
    rule = nc.STDP(a_plus=0.02, a_minus=0.01, tau_plus=20, tau_minus=20, w_min=0, w_max=1)
    graph.add_edge(
        "in", "out", weight=rng.uniform(0.1, 0.3, (20, 20)), learning=rule, connect="all"
    )
    result = nc.compile(graph, tolerance=None).run(rng.random((400, 20)) < 0.05)
    spread, mean = browse(result.report(tmp_path / "r.html")).drawn("weights")
    assert mean["y"][0] == pytest.approx(0.2, abs=0.01)
    assert mean["y"][-1] == pytest.approx(result.weights("in", "out").mean())
    assert (np.nansum(np.array(spread["z"], float), axis=0) == 400).all()
    late = result.program.run(rng.random((2, 50, 20)) < 0.05, lengths=[0, 50])
    (bars,) = browse(late.report(tmp_path / "r.html")).drawn("weights")
    mean = np.average(bars["x"], weights=bars["y"])
    assert mean == pytest.approx(late.weights("in", "out")[1].mean(), abs=0.01)


def test_inputs_that_changed_are_not_run_again(browse, tmp_path):
    inputs = np.random.default_rng(0).random((40, 30, 20)) < 0.1
    result = nc.compile(chain(["out"])).run(inputs)
    inputs[4] = 0  # Not among the samples of which a result keeps a copy.
    reader = browse(result.report(tmp_path / "r.html"))
    assert "inputs have changed" in reader.text("#activity")
    assert len(reader.drawn("raster")[0]["x"]) == result.output[0].sum()


def test_a_sessions_later_part_shows_what_it_recorded(browse, tmp_path):
    inputs = np.random.default_rng(0).random((60, 20)) < 0.1
    session = nc.compile(chain(["out"])).start()
    session.run(inputs[:30])
    result = session.run(inputs[30:])
    reader = browse(result.report(tmp_path / "r.html"))
    assert "session of 60 steps" in reader.text("body")
    assert "recorded in 30 steps" in reader.text("#activity")
    assert reader.drawn("raster")[0]["y"] == np.nonzero(result.output)[1].tolist()


def test_a_read_out_that_is_far_from_float_is_named(browse, tmp_path):
    graph, inputs = chain(["out"]), np.tile(np.arange(20) > 0, (30, 1))
    graph.add_node("out", model="li", size=2)
    graph.add_edge("in", "out", weight=np.tile([1.0] + [0.004] * 19, (2, 1)), connect="all")
    result = nc.compile(graph, weight_bits=4).run(inputs)
    assert not result.output.any()
    problems = browse(result.report(tmp_path / "r.html")).text("#problems")
    assert "'out' that this page holds are 100.0% from float's" in problems
    assert "In a loop" not in problems


def test_each_spike_of_a_burst_counts_against_float(browse, tmp_path):
    graph, inputs = bursting()
    result = nc.compile(graph, "xylo", tolerance=None).run(inputs, record="all")
    fired, wanted = (
        x.spikes("a").sum() for x in (result, nc.simulate(graph, inputs, record="all"))
    )
    assert result.spikes("a").max() > 1
    page = browse(result.report(tmp_path / "r.html")).text("body")
    assert f"fired {fired:,.0f} times on the chip and {wanted:,.0f} in float" in page


def test_a_total_is_judged_by_its_running_total(browse, tmp_path):
    graph, inputs, chip = reservoir(106)
    graph.graph["answer_by"] = "total"
    result = nc.compile(graph, chip, tolerance=None).run(inputs[0])
    wanted, found = (own.output.cumsum(0) for own in (nc.simulate(graph, inputs[0]), result))
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    page = browse(result.report(tmp_path / "r.html")).text("body")
    assert f"running totals of 'out' that this page holds are {error:.1%}" in page


def test_a_gap_after_a_loop_is_explained(browse, tmp_path):
    graph, inputs, chip = reservoir(106)
    with pytest.warns(nc.NeurocompWarning, match="within chance"):
        result = nc.compile(graph, chip).run(inputs[0])
    assert "In a loop" in browse(result.report(tmp_path / "r.html")).text("#problems")


@pytest.mark.parametrize("lengths", [[10] * 4, [0] * 4])
def test_silence_is_a_problem(browse, tmp_path, lengths):
    result = nc.compile(chain(["out"], 4)).run(np.zeros((4, 10, 4)), lengths=lengths)
    verdict = browse(result.report(tmp_path / "r.html", np.arange(4))).text("#verdict")
    assert "'out' never fired" in verdict
    assert "no better than always giving one answer" in verdict
    assert "None" not in verdict


def test_a_chip_that_cannot_be_fed_in_time_says_so(browse, tmp_path):
    graph = chain(["out"], 400)
    graph.add_node("in", model="poisson", rate_hz=10, sources=500)
    result = nc.compile(graph, "loihi2").run(steps=50)
    cost, reader = result.cost, browse(result.report(tmp_path / "r.html"))
    assert "Sending it the input spikes takes" in reader.text("#problems")
    assert "no task for an ANN" in reader.text("#energy")
    assert cost.realtime_j / cost.realtime_power_w == pytest.approx(0.05 * cost.realtime_load)
    assert result.price(realtime=True).energy_j == pytest.approx(cost.realtime_j)


def test_a_missed_limit_is_on_the_first_screen(browse, cli):
    cli("run net.json --input x.npy --max-energy 1e-15 --report r.html", status=1)
    assert "A limit was missed" in browse(Path("r.html")).text("#problems")


def test_a_refusal_replaces_the_page_that_said_it_fits(browse, cli, tmp_path):
    command = f"run {tmp_path}/net.json --input={tmp_path}/x.npy --report r.html"
    cli(command)
    shown = browse(Path("r.html")).text("body")
    assert "Fits" in shown
    assert "neurocomp run net.json --input=x.npy --report r.html" in shown
    assert str(tmp_path) not in Path("r.html").read_text("utf-8")
    cli(f"{command} --labels missing.csv", status=2)
    assert "Fits" in Path("r.html").read_text("utf-8")
    Path("one.toml").write_text('extends = "loihi1"\n[core]\ncompartments = 1')
    cli(f"{command} --chip one.toml --max-cores 1", status=1)
    shown = browse(Path("r.html"), scripted=False).text("body")
    assert "Does not fit" in shown
    assert "compartments" in shown
    assert "Fits" not in shown


def test_the_cnns_saturation_is_named_with_its_remedy(browse, data, tmp_path):
    folder = data / "nir-paper" / "cnn"
    frames = np.load(folder / "nmnist_test.npz")["input"][:10]
    result = nc.compile(nc.load(folder / "cnn_sinabs.nir", dt=1)).run(frames)
    reader = browse(path := result.report(tmp_path / "r.html"))
    assert path.stat().st_size < 10e6
    assert "times in '10'" in reader.text("#problems")
    assert "calibration=" in reader.text("#problems")
    reader.page.click("#problems a:text-is('10')")
    assert reader.text("#raster-note").startswith("10: ")


def test_the_worm_has_its_wiring_and_its_names(browse, data, tmp_path):
    graph = nc.load(data / "connectome" / "celegans_white1986.tsv", weight="synapses")
    for at, name in enumerate(graph):
        graph.nodes[name].update(v_th=30, refractory=4, bias=40 * (at % 3 == 0))
    result = nc.compile(graph, tolerance=None).run(steps=200, record="all")
    reader = browse(result.report(tmp_path / "r.html"))
    assert len(reader.drawn("network")[0]["x"]) == 4 * len(
        {(s, t) for s, t in graph.edges() if s != t}
    )
    reader.page.fill("#find", "rimr")
    reader.page.press("#find", "Enter")
    neighbours = set(reader.page.locator("#part-panel a").all_inner_texts()) & set(graph)
    assert neighbours == {*graph.predecessors("RIMR"), *graph.successors("RIMR")}
    assert "RIMR" in reader.labels("raster")
    assert "RIMR" in reader.labels("network")
    fired = {row["name"]: int(row["spikes"]) for row in reader.copied("nodes")}
    assert fired == {name: result.spikes(name).sum() for name in graph}


@pytest.mark.parametrize("chip", ["loihi2", "lava", "xylo", "truenorth"])
def test_every_chip_has_a_page(browse, chip, tmp_path):
    graph = chain(["hidden", "out"], 8)
    for name in ("hidden", "out"):
        graph.nodes[name].update(model="if", reset="subtract")
    result = nc.compile(graph, chip, tolerance=None).run(
        np.random.default_rng(0).random((30, 8)) < 0.2
    )
    reader = browse(result.report(tmp_path / "r.html"))
    assert f"{result.counts.spikes} on the chip" in reader.text("#overview-note")
