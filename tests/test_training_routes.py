"""Training's quick ways against its plain ones and the emulator, for every kind of model."""

import copy

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.runtime.inputs import read_batch
from tests.test_training import classifier, random_network, task

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
ALL = ("weights", "biases", "time_constants", "thresholds")


def as_on_a_gpu(monkeypatch):
    for module in ("adam", "devices", "events", "gains", "unrolling", "module"):
        monkeypatch.setattr(f"neurocomp.training.{module}.has_machine_code", lambda like: False)


def gradients(module, inputs):
    module.zero_grad()
    output = module(inputs)
    (output - 1).square().mean().backward()
    return output.detach(), [p.grad.clone() for p in module.parameters() if p.grad is not None]


def assert_both_routes_agree(module, inputs, monkeypatch):
    output, fused = gradients(module, inputs)
    as_on_a_gpu(monkeypatch)
    same, plain = gradients(module, inputs)
    assert torch.equal(output, same)
    assert any(own.any() for own in fused)
    for a, b in zip(fused, plain, strict=True):
        assert (a - b).norm() <= 1e-3 * b.norm() + 1e-12
    return output


def with_hidden(**attributes):
    graph, rng = classifier(0, "li"), np.random.default_rng(0)
    graph.nodes["hidden"].update(attributes)
    graph.edges["in", "hidden"]["weight"] = rng.normal(0.2, 0.5, (16, 12))
    graph.edges["hidden", "out"]["weight"] = rng.normal(size=(3, 16))
    return graph


@pytest.mark.parametrize("seed", range(6))
def test_machine_code_has_the_gradients_of_autograd(seed, monkeypatch):
    graph, inputs = random_network(seed)
    assert_both_routes_agree(
        nc.training.SpikingModule(graph, "loihi2", train=ALL), inputs, monkeypatch
    )


@pytest.mark.parametrize("chip", ["loihi1", "loihi2", "xylo"])
def test_a_loop_has_them_too_and_the_chips_output(chip, monkeypatch):
    graph, inputs = with_hidden(tau_syn=3.0), task(7)[0]
    graph.edges["in", "hidden"]["delay"] = 0
    graph.add_edge("hidden", "hidden", weight=np.random.default_rng(1).normal(0, 0.2, (16, 16)))
    module = nc.training.SpikingModule(graph, chip)
    output = assert_both_routes_agree(module, inputs, monkeypatch)
    np.testing.assert_array_equal(
        output, nc.compile(module.to_graph(), chip, tolerance=None).run(inputs).output
    )


@pytest.fixture(params=[1, 3, "as before PyTorch 2.10"])
def threads(request, monkeypatch):
    """However little work there is."""
    if isinstance(request.param, str):
        monkeypatch.setattr("neurocomp.training.threads._PARALLEL_FOR", None)
    monkeypatch.setattr("neurocomp.training.threads._LEAST_CELLS", 1)
    before = torch.get_num_threads()
    torch.set_num_threads(1 if request.param == 1 else 3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("kind", ["float32", "uint8"])
@pytest.mark.parametrize(
    "shape",
    [
        (3, 5, 1700, 171),
        (70, 11, 70, 32),
        (9, 130, 129, 439),
        (2, 7, 63, 10),
        (1, 2, 270_000, 3),
        (1, 1, 1, 1),
    ],
)
def test_events_give_the_product_and_its_gradient(shape, kind, threads):
    from neurocomp.training.events import _ByEvents

    (samples, steps, sources, targets), rng = shape, np.random.default_rng(0)
    sent = torch.tensor(rng.poisson(0.2, (samples, steps + 1, sources)).astype(kind))[:, 1:]
    sent[-1, -1] = -2 if kind == "float32" else 200
    matrix = torch.tensor(rng.integers(-9, 9, (sources, targets))).float().requires_grad_()
    asked = [matrix, sent.requires_grad_()] if kind == "float32" else [matrix]
    given = torch.tensor(rng.integers(-9, 9, (samples, steps, targets))).float()
    found, wanted = _ByEvents.apply(sent, matrix), sent.float() @ matrix
    assert torch.equal(found, wanted)
    for a, b in zip(
        *(torch.autograd.grad(own, asked, given) for own in (found, wanted)), strict=True
    ):
        assert torch.equal(a, b)


@pytest.mark.parametrize("route", ["machine code", "torch"])
@pytest.mark.parametrize(
    "grids", [[(2, -256, 254)], [(1, -255, 0), (4, 0, 1020), (8, -2048, 2032)]]
)
@pytest.mark.parametrize(
    ("shape", "factors"),
    [
        ((7, 90), (1,)),
        ((7, 90), (7, 1)),
        ((7, 90), (7, 90)),
        ((1, 9), (1, 9)),
        ((9, 1), (9, 1)),
        ((4, 3, 2, 2), (4, 1, 1, 1)),
        ((50,), (50,)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_each_weight_goes_to_the_nearest_value_of_any_grid(
    shape, factors, order, grids, route, threads, monkeypatch
):
    from neurocomp.training.gains import Gain

    if route == "torch":
        as_on_a_gpu(monkeypatch)
    rng = np.random.default_rng(0)
    values, factor = rng.normal(size=shape), rng.uniform(1, 900, factors)
    weights = torch.tensor(np.asarray(values, order=order if len(shape) == 2 else "C"))
    gain = Gain(torch.tensor(factor), weights)
    held = np.concatenate([np.arange(low, high + 1, step) for step, low, high in grids])
    nearest = held[np.abs((values * factor)[..., None] - held).argmin(axis=-1)]
    for apart in (False, True):
        np.testing.assert_array_equal(
            sum(gain.rounded(weights, grids, torch.float32, apart)), nearest
        )
    for gradient in (weights.float(), weights.float().contiguous()):
        np.testing.assert_array_equal(gain.times(gradient), gradient.numpy() * factor)


@pytest.mark.parametrize("route", ["numpy", "torch"])
@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize("fires", [False, True])
def test_the_loss_and_its_gradients_are_torchs(fires, outputs, route, monkeypatch):
    from neurocomp.training.cross_entropy import REVIVAL, SMOOTHING, Reading, cross_entropy

    if route == "torch":
        as_on_a_gpu(monkeypatch)
    rng, classes = np.random.default_rng(0), max(outputs, 2)
    counts, wanted = rng.poisson(0.7, (60, outputs)), rng.integers(-1, classes, 60)
    counts[0] *= 10_000
    scores, log_gain = (torch.tensor(x, dtype=float, requires_grad=True) for x in (counts, -0.3))
    by_class, labelled = torch.tensor(rng.uniform(0.1, 2, classes)), wanted >= 0
    loss, sums = cross_entropy(scores, log_gain, wanted, by_class, Reading(fires, fires, fires))
    logits = scores if outputs > 1 else torch.hstack([scores * 0, scores - fires / 2])
    each = torch.nn.functional.cross_entropy(
        logits * log_gain.exp(),
        torch.tensor(wanted.clip(0)),
        reduction="none",
        label_smoothing=SMOOTHING,
    )
    weights = by_class[wanted] * torch.tensor(labelled)
    plain = each @ weights / labelled.sum()
    found, expected = (torch.autograd.grad(3 * own, [scores, log_gain]) for own in (loss, plain))
    is_wanted = np.arange(classes)[-outputs:] == wanted[:, None]
    pull = torch.tensor(np.where(fires & (counts == 0), REVIVAL * is_wanted, 1))
    torch.testing.assert_close([loss, *found], [plain, expected[0] * pull, expected[1]])
    answered = counts.any(axis=1) if fires else np.ptp(counts, axis=1) > 0
    answers = np.where(answered, counts.argmax(axis=1), -2) if outputs > 1 else counts[:, 0] > 0
    totals = each @ weights, weights[answers == wanted].sum(), weights.sum()
    torch.testing.assert_close(sums, torch.stack(totals))


@pytest.mark.parametrize("samples", [1, 2, 14])
def test_threads_share_a_noisy_loop(samples, threads, monkeypatch):
    graph, inputs = with_hidden(tau_syn=3.0, noise=0.05), task(samples)[0]
    graph.add_edge("hidden", "hidden", weight=np.random.default_rng(1).normal(0, 0.2, (16, 16)))
    module = nc.training.SpikingModule(graph, "loihi2", train=ALL)
    output = assert_both_routes_agree(module, inputs, monkeypatch)
    program = nc.compile(module.to_graph(), "loihi2", tolerance=None)
    np.testing.assert_array_equal(output, program.run(inputs).output)


def test_an_overflow_in_the_last_threads_sample_is_seen(threads):
    graph, inputs = with_hidden(), np.zeros((6, 15, 12), np.int64)
    inputs[-1] = 40
    module = nc.training.SpikingModule(graph)
    module(inputs * 0)
    narrow = module.ranges
    output = module(inputs).detach()
    assert module.ranges is not narrow
    program = nc.compile(module.to_graph(), tolerance=None)
    np.testing.assert_array_equal(output, program.run(inputs).output)


def test_windows_of_bytes_and_of_larger_counts_join_up():
    graph, inputs = with_hidden(), task(3)[0].astype(np.int64)
    graph.edges["in", "hidden"]["delay"] = 4
    inputs[:, 5, :3] = 256
    module = nc.training.SpikingModule(graph, "loihi2")
    whole = module(inputs).detach()
    windows = module.windows(read_batch(module.network, inputs, None), 3)
    assert torch.equal(torch.cat([own.detach() for own in windows], dim=1), whole)
    program = nc.compile(module.to_graph(), "loihi2", tolerance=None)
    np.testing.assert_array_equal(whole, program.run(inputs).output)


@pytest.mark.parametrize("route", ["machine code", "torch"])
def test_an_overflow_in_the_padding_changes_nothing(route, monkeypatch):
    if route == "torch":
        as_on_a_gpu(monkeypatch)
    graph, inputs = with_hidden(bias=4.0), task(4)[0]
    graph.nodes["out"]["model"] = "integrator"
    graph.edges["hidden", "out"]["weight"] = np.abs(graph.edges["hidden", "out"]["weight"])
    module, lengths = nc.training.SpikingModule(graph).eval(), np.array([15, 9, 0, 15])
    module.calibrate(read_batch(module.network, inputs, None))
    wanted, ranges = module(inputs, lengths=lengths), module.ranges
    padded = np.pad(inputs, ((0, 0), (0, 600), (0, 0)))
    assert torch.equal(module(padded, lengths=lengths)[:, :15], wanted)
    assert module.ranges is ranges
    module(padded)
    assert module.ranges is not ranges


def keeping_its_scales():
    module, inputs = nc.training.SpikingModule(with_hidden(), rescale_every=64), task(4)[0]
    module(inputs), module(inputs)
    assert module._scales.moved
    return module, inputs


def test_kept_scales_do_not_hide_parameters_of_another_type():
    module, inputs = keeping_its_scales()
    with pytest.raises(nc.InputError, match="float64"):
        module.float()(inputs)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["synapses.0.weight", "neurons.0.bias"])
def test_kept_scales_do_not_hide_a_parameter_that_is_not_finite(name, value):
    module, inputs = keeping_its_scales()
    module.get_parameter(name).detach()[0] = value
    with pytest.raises(nc.InputError, match="NaN or infinite"):
        module(inputs)


def test_a_loaded_state_gets_scales_of_its_own():
    (module, inputs), other = keeping_its_scales(), nc.training.SpikingModule(with_hidden())
    other.synapse_list[1].weight.detach().mul_(9)
    module.load_state_dict(other.state_dict())
    assert torch.equal(module(inputs), other(inputs))


def test_a_saved_state_holds_the_ranges_that_were_widened(tmp_path):
    graph, inputs = with_hidden(), np.tile(task(4)[0], (1, 200, 1))
    graph.nodes["out"]["model"] = "integrator"
    saved, loaded = (nc.training.SpikingModule(graph) for _ in range(2))
    saved(inputs)
    torch.save({name: own.clone() for name, own in saved.state_dict().items()}, tmp_path / "a.pt")
    loaded.load_state_dict(torch.load(tmp_path / "a.pt"))
    assert loaded.to_graph().nodes["out"]["trained_ranges"]
    ours = nc.compile(loaded.to_graph()).run(inputs).output
    np.testing.assert_array_equal(ours, saved(inputs).detach())


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_state_of_other_synapses_is_refused_and_loads_nothing(form):
    graphs = with_hidden(), with_hidden()
    for at, graph in enumerate(graphs):
        graph.edges["hidden", "out"]["weight"] = form((at + 1) * np.eye(3, 16, at))
    saved, module = map(nc.training.SpikingModule, graphs)
    with pytest.raises(nc.InputError, match="other synapses on edge hidden → out"):
        module.load_state_dict(saved.state_dict())
    assert module.synapse_list[1].weight.max() == 2


@pytest.mark.parametrize("name", ["log_threshold", "log_stretch"])
def test_learnt_factors_are_not_applied_twice(name):
    saved = nc.training.SpikingModule(with_hidden(), train=ALL)
    saved.get_parameter(f"neurons.0.{name}").detach().fill_(0.3)
    again = nc.training.SpikingModule(saved.to_graph(), train=ALL, keep_zeros=False)
    with pytest.raises(nc.InputError, match="other thresholds or time constants"):
        again.load_state_dict(saved.state_dict())


def test_a_state_with_its_nodes_in_another_order_is_refused():
    def branches(order):
        graph = nx.DiGraph()
        graph.add_node("in", model="input", size=2)
        graph.add_nodes_from([*order, "out"], size=2)
        for name in "ab":
            graph.add_edges_from([("in", name), (name, "out")], connect="all")
        return nc.training.SpikingModule(graph)

    with pytest.raises(nc.InputError, match="another order"):
        branches("ba").load_state_dict(branches("ab").state_dict())


@pytest.mark.parametrize("count", [3, 7])
def test_states_can_be_averaged_whether_or_not_their_ranges_were_widened(count):
    module = nc.training.SpikingModule(with_hidden())
    plain = copy.deepcopy(module.state_dict())
    module.calibrate(read_batch(module.network, task(4)[0], None))
    widened, ranges = module.state_dict(), module.to_graph().nodes["out"]["trained_ranges"]
    other = nc.training.SpikingModule(with_hidden())
    other.load_state_dict({k: plain[k] / count + widened[k] * (1 - 1 / count) for k in plain})
    found = other.to_graph().nodes["out"]["trained_ranges"]
    assert found == {name: pytest.approx(own) for name, own in ranges.items()}


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_an_average_over_buffers_keeps_the_synapses_in_place(form):
    graph, inputs = with_hidden(), task(4)[0]
    weight = graph.edges["in", "hidden"]["weight"]
    graph.edges["in", "hidden"]["weight"] = form(weight * (weight > 0))
    module, swa = nc.training.SpikingModule(graph), torch.optim.swa_utils
    for mean in (None, swa.get_ema_multi_avg_fn(0.9)):
        averaged = swa.AveragedModel(module, multi_avg_fn=mean, use_buffers=True)
        for _ in range(5):
            averaged.update_parameters(module)
        assert torch.equal(averaged(inputs), module(inputs))
    moved = module.to("meta").synapses[0]
    assert (moved.kept if form is np.array else moved.places).is_meta


def test_a_weight_that_a_hook_would_derive_is_refused():
    from torch.nn.utils import prune

    module, inputs = keeping_its_scales()
    prune.l1_unstructured(module.synapses[0], "weight", 0.5)
    for use in (lambda: module(inputs), module.to_graph):
        with pytest.raises(nc.InputError, match="hook"):
            use()


def test_a_weight_of_another_shape_is_refused():
    module = nc.training.SpikingModule(with_hidden())
    module.synapses[0].weight.data = module.synapses[0].weight.data.T
    with pytest.raises(nc.InputError, match=r"must stay \(16, 12\)"):
        module.to_graph()


def test_a_module_with_delays_of_single_synapses_survives_torch_save(tmp_path):
    graph, rng = with_hidden(size=40), np.random.default_rng(0)
    weight = rng.normal(0.2, 0.5, (40, 12))
    graph.edges["in", "hidden"].update(weight=weight, delay=rng.integers(1, 5, weight.shape))
    graph.edges["hidden", "out"]["weight"] = rng.normal(size=(3, 40))
    module, inputs = nc.training.SpikingModule(graph), torch.tensor(rng.random((2, 20, 12)) < 0.5)
    output = module(inputs)
    torch.save(module, tmp_path / "module.pt")
    assert output.any()
    assert torch.equal(torch.load(tmp_path / "module.pt", weights_only=False)(inputs), output)


def test_an_optimiser_that_flattens_its_parameters_can_train():
    module, inputs = keeping_its_scales()
    optimiser, losses = torch.optim.LBFGS(module.parameters(), 0.1, max_iter=10), []

    def closure():
        optimiser.zero_grad()
        losses.append((module(inputs) - 1).square().mean())
        losses[-1].backward()
        return losses[-1]

    optimiser.step(closure)
    assert min(losses) < 0.8 * losses[0]


@pytest.mark.parametrize(
    "given", [{"energy_weight": [1, 2]}, {"prune": [0.1, 0.2]}, {"on_epoch": 3}]
)
def test_an_option_of_the_wrong_kind_is_named(given):
    with pytest.raises(nc.InputError, match=next(iter(given))):
        nc.training.fit(classifier(0), *task(), **given)


def test_autocast_changes_no_output_and_hardly_a_gradient():
    module, inputs = nc.training.SpikingModule(with_hidden()), np.ones((5, 15, 12))
    wanted, plain = gradients(module, inputs)
    with torch.autocast("cpu"):
        found, cast = gradients(module, inputs)
    assert torch.equal(found, wanted)
    for a, b in zip(cast, plain, strict=True):
        assert (a - b).norm() <= 0.01 * b.norm()


@pytest.mark.parametrize("kind", ["spikes", "current"])
@pytest.mark.parametrize(
    "convert",
    [lambda x: (x * np.uint8(255)).view(bool), lambda x: x.astype(np.longdouble)],
    ids=["booleans as Pillow stores them", "long doubles"],
)
def test_equal_inputs_give_equal_outputs(kind, convert):
    graph, inputs = with_hidden(), task(4)[0]
    graph.nodes["in"]["kind"] = kind
    module = nc.training.SpikingModule(graph, mode="float")
    assert torch.equal(module(convert(inputs)), module(inputs))


def test_learning_delays_does_not_change_how_an_untrained_graph_is_rehearsed():
    from neurocomp.fidelity.excerpts import affordable_cells
    from neurocomp.frontend.graph import to_network

    module = nc.training.SpikingModule(with_hidden(), train=("weights", "delays"))
    compiled = to_network(module.to_graph())
    assert affordable_cells(module._present_network()) == affordable_cells(compiled)


@pytest.mark.parametrize("route", ["machine code", "torch"])
def test_adam_takes_the_steps_of_torchs(route, threads, monkeypatch):
    from neurocomp.training.adam import Adam

    if route == "torch":
        as_on_a_gpu(monkeypatch)
    rng, sizes = np.random.default_rng(0), (1.0, 0.3, 2.0)
    starts = [rng.normal(size=(37, 5)).T, rng.normal(size=(2, 3, 2, 2)), np.array(0.5)]
    ours, theirs = ([torch.tensor(own, requires_grad=True) for own in starts] for _ in range(2))
    adam = Adam(list(zip(ours, sizes, strict=True)))
    groups = [{"params": [own], "lr": 0.01 * x} for own, x in zip(theirs, sizes, strict=True)]
    reference = torch.optim.Adam(groups)
    for step in range(30):
        pulls = [torch.tensor(rng.normal(size=own.shape) * 10.0 ** -(step % 9)) for own in starts]
        reference.zero_grad()
        for own in (ours, theirs):
            pairs = list(zip(own, pulls, strict=True))[: 2 + step % 2]
            sum((value * pull).sum() for value, pull in pairs).backward()
        adam.step(0.01)
        reference.step()
    for found, wanted in zip(ours, theirs, strict=True):
        torch.testing.assert_close(found, wanted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("chip", ["loihi1", "loihi2", "xylo"])
def test_rounding_to_kept_scales_gives_the_chips_output(chip):
    """The weights change places, so that compiling finds the same scales again."""
    inputs, labels = task()
    graph = classifier(0)
    graph.edges["in", "hidden"]["delay"] = 0
    module = nc.training.SpikingModule(
        nc.training.fit(graph, inputs, labels, chip, 2), chip, rescale_every=5
    )
    before = module(inputs).detach()
    with torch.no_grad():
        module.synapse_list[0].weight.copy_(module.synapse_list[0].weight.roll(1, 1))
    after = module(inputs).detach()
    assert module._scales.moved
    assert not torch.equal(before, after)
    np.testing.assert_array_equal(
        after, nc.compile(module.to_graph(), chip, tolerance=None).run(inputs).output
    )


@nc.models.register
class Squaring(nc.models.Equations):
    name = "squaring"

    def state(self, p):
        return {"v": nc.models.State(initial=0, limit=16)}

    def update(self, s, p, x, dt):
        v = nc.models.maximum(0.8 * s.v + 0.1 * s.v * s.v + x.input, -2)
        return {"v": nc.models.where(v >= 1, 0, v)}, v >= 1


MODELS = {
    "rf": {"model": "rf", "period": 12.0},
    "sigma_delta": {"model": "sigma_delta"},
    "izhikevich": {"model": "izhikevich"},
    "conductance_lif": {"model": "conductance_lif"},
    "own equations": {"model": "squaring"},
    "noise": {"noise": 0.05},
}


@pytest.mark.parametrize("name", MODELS)
def test_any_model_learns_and_is_the_chips(name, monkeypatch):
    (inputs, labels), graph = task(), classifier(0, "li")
    graph.nodes["hidden"].update(MODELS[name])
    if name == "rf":  # It hears a rhythm, and no steady rate.
        beat = np.sin(2 * np.pi * np.arange(40) / 12)[:, None] * (
            np.arange(12) // 4 == labels[:, None, None]
        )
        inputs = np.random.default_rng(0).random(beat.shape) < 0.3 * (1 + beat)
    trained = nc.training.fit(graph, inputs, labels, "loihi2", 15)
    result = nc.compile(trained, "loihi2", tolerance=None).run(inputs)
    assert result.accuracy(labels) > 0.85
    module = nc.training.SpikingModule(trained, "loihi2")
    output = assert_both_routes_agree(module, inputs, monkeypatch)
    np.testing.assert_array_equal(output, result.output)
    assert module.synapse_list[0].weight.grad.any()


def test_thresholds_alone_can_be_learnt():
    inputs, labels = task()
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=12)
    graph.add_node("out", model="if", size=3, v_th=[0.5, 1, 4])
    graph.add_edge("in", "out", weight=np.kron(np.eye(3), np.full(4, 0.15)) + 0.05)
    trained = nc.training.fit(
        graph, inputs, labels, epochs=40, train=["thresholds"], learning_rate=0.2
    )
    before, after = (nc.compile(own).run(inputs).accuracy(labels) for own in (graph, trained))
    assert before < 0.6
    assert after > 0.9
    assert np.ptp(trained.nodes["out"]["v_th"]) < 1


@pytest.mark.parametrize("weight", [0, np.zeros((3, 12)), np.eye(3, 12)])
def test_weights_that_grow_from_zero_keep_their_delays(weight):
    inputs, graph = task()[0], nx.DiGraph()
    delay = np.where(np.eye(3, 12), 1, np.random.default_rng(0).integers(1, 12, (3, 12)))
    graph.add_node("in", model="input", size=12)
    graph.add_node("out", model="li", size=3)
    graph.add_edge(
        "in", "out", weight=weight, delay=delay, **({} if np.ndim(weight) else {"connect": "all"})
    )
    module = nc.training.SpikingModule(graph, keep_zeros=False)
    optimiser = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(2):
        gradients(module, inputs)
        optimiser.step()
    trained = module.to_graph()
    assert trained.edges["in", "out"]["weight"].count_nonzero() > 30
    np.testing.assert_array_equal(module(inputs).detach(), nc.compile(trained).run(inputs).output)


def test_delays_learn_an_order_that_weights_cannot():
    labels, inputs = np.arange(64) % 2, np.zeros((64, 25, 2), bool)
    inputs[np.arange(64), 2, labels] = inputs[np.arange(64), 7, 1 - labels] = True
    graph = nx.DiGraph(dt=0.5)
    graph.add_node("in", model="input", size=2)
    graph.add_node("out", size=2, tau_mem=2.0)
    graph.add_edge(
        "in",
        "out",
        weight=np.full((2, 2), 0.6) + np.eye(2) / 100,
        delay=np.array([[2, 2.5], [2.5, 2]]),
    )
    seen = []
    trained = nc.training.fit(
        graph,
        inputs,
        labels,
        epochs=40,
        train=["delays"],
        longest_delay=5,
        validation=(inputs, labels),
        on_epoch=lambda *own: seen.append(own[2]),
    )
    assert nc.compile(trained).run(inputs).accuracy(labels) == max(seen) == 1
    delay = trained.edges["in", "out"]["delay"]
    assert 0.5 <= delay.min() <= delay.max() <= 5
    np.testing.assert_allclose(delay[:, 0] - delay[:, 1], [2.5, -2.5], atol=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": ["delays"], "chip": "xylo"}, "no delay of its own"),
        ({"train": ["delays"], "longest_delay": 500}, "holds 2 to"),
        ({"train": ["thresholds"], "chip": "xylo"}, "thresholds cannot"),
        ({"longest_delay": 5}, "add 'delays'"),
    ],
)
def test_what_the_chip_cannot_learn_is_refused(options, message):
    graph = classifier(0)
    graph.edges["in", "hidden"]["delay"] = int("chip" not in options)
    with pytest.raises(nc.InputError, match=message):
        nc.training.fit(graph, *task(), **options)


def test_off_the_cpu_a_batch_reads_nothing_back(monkeypatch):
    """On the device "meta" any read raises, as does a tensor that was left on the host."""
    from torch.utils._pytree import tree_map_only

    from neurocomp.training.examples import read_examples
    from neurocomp.training.objective import Objective

    graph = with_hidden(tau_syn=3.0)
    graph.add_edge("hidden", "hidden", weight=np.eye(16) / 10)
    module = nc.training.SpikingModule(graph, rescale_every=2, train=(*ALL, "delays"))
    inputs, labels = task(4)
    module(inputs)
    scales = module._scales
    edges = [
        edge
        for own in scales.populations.values()
        for feeds in own.edges.values()
        for edge in feeds
    ]
    gains = [gain for edge in edges for gain in (edge.gain, edge.slope)]
    for owner in (*scales.populations.values(), *edges, *gains):
        for name, value in vars(owner).items():
            if isinstance(value, torch.Tensor | list | dict):
                setattr(owner, name, tree_map_only(torch.Tensor, lambda own: own.to("meta"), value))
    module.to("meta")
    batch = next(read_examples(module.network, inputs, labels, [15, 9, 15, 3], 4, 0).batches())
    assert Objective(module, None, 0).measure(batch, window=8).is_meta
    assert module.synapse_list[0].weight.grad.is_meta
