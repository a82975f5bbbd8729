"""`from_torch`: each operation and neuron against PyTorch's own run, and what is refused."""

import copy

import numpy as np
import pytest

import neurocomp as nc

torch = pytest.importorskip("torch")
snn = pytest.importorskip("snntorch")

from torch import nn  # noqa: E402

from tests.tutorials import framework, lively, tutorial  # noqa: E402

STEPS = 12


def spikes(*shape, seed=0):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < 0.35).float()


def leaky(**options):
    return snn.Leaky(0.8, init_hidden=True, **options)


class Loop(nn.Module):
    """Calls `step(self, x[t])` for (steps, samples, ...), and `end` on the stacked results."""

    def __init__(self, step, end=lambda y: y, **parts):
        super().__init__()
        self.step, self.end = step, end
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        for part in self.modules():
            if isinstance(part, snn.SpikingNeuron):
                part.reset_mem()
        self.memory = {}
        return self.end(torch.stack([self.step(self, own) for own in x]))


def agree(module, shape, summary=lambda y: y, samples=3):
    graph = nc.from_torch(module, spikes(STEPS, samples, *shape))
    fresh = spikes(STEPS + 5, 4, *shape, seed=1)
    with torch.no_grad():
        expected = module.eval()(fresh).numpy()
    assert expected.std() > 0
    output = summary(nc.simulate(graph, fresh, time_major=True).output)
    np.testing.assert_allclose(output.reshape(expected.shape), expected, atol=2e-3, rtol=1e-4)
    return graph


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


OPERATIONS = {
    "grouped": lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
    "even kernel": lambda: nn.Conv2d(4, 2, 4, padding="same"),
    "reflected": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
    "circular": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
    "padded with 2": lambda: nn.Sequential(nn.ConstantPad2d(1, 2.0), nn.Conv2d(4, 1, 3)),
    "conv1d": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, 2, 1), nn.AvgPool1d(3)),
    "mean": lambda: nn.AvgPool2d(3, 2, 1),
    "mean of inside": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "mean past the edge": lambda: nn.AvgPool2d((2, 4), (2, 3), (0, 1), ceil_mode=True),
    "divisor": lambda: nn.AvgPool2d(2, divisor_override=3),
    "sum": lambda: nn.LPPool2d(1, 2),
    "uneven mean": lambda: nn.AdaptiveAvgPool2d((3, 4)),
    "global mean": lambda: nn.AdaptiveAvgPool2d(1),
    "max": lambda: nn.MaxPool2d(2),
    "padded max": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "dilated max": lambda: nn.MaxPool2d(2, 1, 1, dilation=2),
    "wide max": lambda: nn.MaxPool2d(4, 2),
    "uneven max": lambda: nn.AdaptiveMaxPool2d(3),
    "global max": lambda: nn.AdaptiveMaxPool2d(1),
    "norm": lambda: lively(nn.BatchNorm2d(4), 1),
    "last axis": lambda: nn.Linear(8, 3),
    "upsampled": lambda: nn.Upsample(scale_factor=2),
    "relu6": lambda: nn.Sequential(lively(nn.Conv2d(4, 2, 3), 20), nn.ReLU6(inplace=True)),
    "arithmetic": lambda: lambda x: 1 - (x * torch.arange(8.0) - x.flip(1) / 4).roll(1, -1) - -x,
    "joined": lambda: lambda x: torch.cat([x[:, [3, 0]], 2 * x], 1).permute(0, 2, 3, 1),
    "reduced": lambda: lambda x: x.sum((1, 3)) + x.mean(1).amax(2) + x[:, 0].max(-1).values,
    "larger": lambda: lambda x: torch.maximum(x[:, 0], x[:, 1]).clamp(max=0.5),
    "einsum": lambda: lambda x: torch.einsum("bchw,kc->bkhw", x, torch.arange(8.0).view(2, 4)),
    "from the left": lambda: lambda x: (torch.arange(448.0).view(2, -1) @ x.flatten(1).T).T / 99,
}


@pytest.mark.parametrize("of_spikes", [True, False])
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_each_operation_on_spikes_and_on_currents(name, of_spikes):
    def step(net, x):
        x = net.conv(net.first(2 * x))
        return net.last(operation(net.lif(x) if of_spikes else x))[1]

    operation = OPERATIONS[name]()
    parts = {"operation": operation.eval()} if isinstance(operation, nn.Module) else {}
    net = Loop(
        step,
        first=leaky(),
        conv=lively(nn.Conv2d(2, 4, 3, padding=1), 3),
        lif=leaky(),
        last=leaky(reset_mechanism="none", output=True),
        **parts,
    )
    graph = agree(net, (2, 7, 8))
    if "max" in name:
        assert ("max" in dict(graph.nodes(data="model")).values()) != of_spikes


def two_layers(step=None, end=lambda y: y, **parts):
    layers = {"fc1": nn.Linear(6, 8), "lif1": leaky(), "fc2": nn.Linear(8, 4), "lif2": leaky()}
    step = step or (lambda net, x: net.lif2(net.fc2(net.lif1(net.fc1(x)))))
    return lively(Loop(step, end, **(layers | parts)), 3)


def linear_head(net, x):
    return net.fc2(net.lif1(net.fc1(x)))


def leaky_head(net, x):
    net.memory["v"] = torch.tensor([0.9, 0.5, 1, 0.2]) * net.memory.get("v", 0) + linear_head(
        net, x
    )
    return net.memory["v"]


def same(y):
    return y


@pytest.mark.parametrize("samples", [1, 3, STEPS])
@pytest.mark.parametrize(
    ("step", "end", "summary", "answer_by"),
    [
        (None, lambda y: y.sum(0), lambda y: y.sum(0), "total"),
        (None, lambda y: sum(y) / len(y), lambda y: y.mean(0), "total"),
        (linear_head, same, same, "sum"),
        (linear_head, lambda y: y.mean(0), lambda y: y.mean(0), "total"),
        (linear_head, lambda y: y[-1], lambda y: y[-1], "last"),
        (linear_head, lambda y: y.amax(0), lambda y: y.max(0), "max"),
        (leaky_head, same, same, "sum"),
        (leaky_head, lambda y: y.mean(0), lambda y: y.mean(0), "total"),
        (linear_head, lambda y: y.sum(0) + 3, lambda y: y.sum(0), "total"),
        (linear_head, lambda y: 3 * y.mean(0) + 1, lambda y: y.mean(0), "total"),
        (linear_head, lambda y: y[-3:].sum(0), lambda y: y[-1], "last"),
        (leaky_head, lambda y: y[-1], lambda y: y[-1], "last"),
    ],
)
def test_each_way_to_sum_up_the_steps(step, end, summary, answer_by, samples):
    graph = agree(two_layers(step, end), (6,), summary, samples)
    assert graph.graph["answer_by"] == answer_by


@pytest.mark.parametrize("end", [lambda y: y.amax(0), lambda y: y[-1], lambda y: y.sum(0)])
def test_answers_are_the_modules_on_the_chip_and_from_a_file(end, tmp_path):
    net = two_layers(linear_head, lambda y: end(y).softmax(1))
    x = spikes(STEPS, 40, 6)
    nc.save(nc.from_torch(net, x), tmp_path / "net.json")
    graph, expected = nc.load(tmp_path / "net.json"), net(x).argmax(1).numpy()
    assert "softmax" in graph.graph["note"]
    np.testing.assert_array_equal(nc.simulate(graph, x, time_major=True).answers, expected)
    nc.compile(graph, "loihi2", x.transpose(0, 1)).save(tmp_path / "net.ncp")
    assert nc.Program.load(tmp_path / "net.ncp").run(x, time_major=True).accuracy(expected) >= 0.95


def test_a_linear_layer_after_the_mean_over_time():
    net = two_layers(lambda net, x: net.lif1(net.fc1(x)), lambda y: net.fc2(y.mean(0)))
    agree(net, (6,), lambda y: y.mean(0))


def test_loops_and_delays_written_by_hand():
    def step(net, x):
        memory = net.memory
        hidden = net.lif1(net.fc1(x) + memory.get("back", 0))
        out = net.lif2(net.fc2(memory.get("hidden", torch.zeros(len(x), 8))))
        memory.update(hidden=hidden, back=net.back(torch.cat([hidden, out], 1)))
        return out

    agree(two_layers(step, back=nn.Linear(12, 8)), (6,), same)


def test_one_module_for_two_layers_and_one_layer_for_two_heads():
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.lif, self.fc = snn.Leaky(0.7), lively(nn.Linear(6, 6), 3)
            self.left, self.right = nn.Linear(6, 2), nn.Linear(6, 3)

        def forward(self, x, scale):
            first, second, record = torch.zeros(0), torch.zeros(0), []
            for own in x:
                hidden, first = self.lif(scale * own, first)
                out, second = self.lif(self.fc(hidden), second)
                record.append(out)
            out = torch.stack(record)
            return {
                "left": self.left(out),
                "right": self.right(out),
                "all": record,
                "rate": out.mean(),
            }

    net, x = Shared(), spikes(STEPS, 3, 6)
    result = nc.simulate(nc.from_torch(net, (spikes(STEPS, 2, 6, seed=1), 1.3)), x, time_major=True)
    for node, key in zip(result.output_names, ["left", "right"], strict=True):
        np.testing.assert_allclose(result.trace(node, "v"), net(x, 1.3)[key].detach(), atol=1e-5)


def neurons_of_each_kind():
    for reset in ("subtract", "zero", "none"):
        for late in (True, False):
            own = f"reset_mechanism='{reset}', reset_delay={late}, init_hidden=True"
            yield "snntorch", f"Leaky(torch.linspace(-0.2, 1.2, 8), 0.7, {own})"
            yield "snntorch", f"Synaptic(torch.linspace(0, 1, 8), 0.6, {own})"
            yield "snntorch", f"RLeaky(0.8, V=0.4, all_to_all=False, {own})"
            if late:  # snnTorch itself fails otherwise.
                yield "snntorch", f"RSynaptic(0.5, 0.7, linear_features=8, {own})"
        yield "snntorch", f"Lapicque(R=5.0, C=0.8, reset_mechanism='{reset}', init_hidden=True)"
    for reset in (None, 0.0, -0.3):
        for kind in ("IFNode(", "LIFNode(3.0, False, ", "ParametricLIFNode(1.5, ", "CUBALIFNode("):
            yield "spikingjelly", f"{kind}v_threshold=0.6, v_reset={reset})"
    for fire in ("SingleSpike", "MultiSpike", "MaxSpike(2)"):
        for reset in ("MembraneReset()", "MembraneSubtract()"):
            own = f"spike_fn=act.{fire}, reset_fn=act.{reset}, spike_threshold=0.3"
            yield "sinabs", f"IAF({own}, min_v_mem=-0.2)"
            yield "sinabs", f"LIF(3.0, 2.0, {own}, train_alphas=True)"
    yield "sinabs", "IAF(spike_fn=act.SingleSpike, reset_fn=act.MembraneSubtract(0.6))"
    yield "sinabs", "IAFRecurrent(nn.Linear(8, 8), tau_syn=2.0)"
    yield "sinabs", "ALIF(2.0, 9.0, 3.0, spike_threshold=0.3)"
    yield "sinabs", "ALIFRecurrent(4.0, 9.0, nn.Linear(8, 8), norm_input=False)"
    for form in ("Cell(", "RecurrentCell(8, 8, "):
        yield "norse", f"LIF{form}p=LIFParameters(v_leak=t(0.2), v_reset=t(-0.1)), dt=0.002)"
        yield "norse", f"LSNN{form}p=LSNNParameters(v_th=t(0.4)))"
        yield "norse", f"LIFRefrac{form}p=LIFRefracParameters(rho_reset=t(2.0)))"
    yield "norse", "IAFCell(IAFParameters(v_reset=t(0.2)))"
    yield "norse", "LIFBoxCell(LIFBoxParameters(v_th=t(0.2), reset_method=reset_subtract))"
    yield "norse", "LIBoxCell()"


@pytest.mark.parametrize(("name", "source"), list(neurons_of_each_kind()))
def test_each_neuron_with_each_reset(name, source):
    tool = framework(name)
    scope = {**vars(tool), "torch": torch, "nn": nn, "t": torch.tensor}
    if name == "sinabs":
        scope["act"] = pytest.importorskip("sinabs.activation")
    if name == "norse":
        scope |= vars(pytest.importorskip("norse.torch.functional.reset"))
    chain = tool.SequentialState if name == "norse" else nn.Sequential
    net, x = chain(lively(nn.Linear(6, 8), 3), eval(source, scope)), spikes(4, 40, 6, seed=1)
    graph = nc.from_torch(net, spikes(2, 9, 6) if name == "sinabs" else spikes(2, 6))
    expected, state = [], None
    with torch.no_grad():
        for step in range(0 if name == "sinabs" else 40):
            y, state = net(x[:, step], state) if name == "norse" else (net(x[:, step]), None)
            expected.append(y)
        expected = net(x) if name == "sinabs" else torch.stack(expected, 1)
    assert expected.std() > 0.05
    np.testing.assert_allclose(nc.simulate(graph, x).output, expected, atol=1e-5)


def test_the_module_its_state_and_other_models_are_left_as_they_were():
    model, other = tutorial("snntorch", "pooled_currents"), leaky()
    net, x = model.module, model.inputs(3, seed=0)[0]
    net(x)[1].sum().backward()
    other(torch.ones(2))
    held = [dict(vars(part)) for part in net.modules()]
    values = copy.deepcopy([own.detach() for own in (*net.parameters(), *net.buffers(), x)])
    chance = torch.get_rng_state()

    class Resetting(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, x):
            snn.utils.reset(self.net)
            x.mul_(2)
            return torch.stack([self.net(x)[0] for _ in range(5)])

    nc.from_torch(Resetting(), x)
    for part, before in zip(net.modules(), held, strict=True):
        assert vars(part).keys() == before.keys()
        assert all(vars(part)[key] is before[key] for key in before)
    assert all(map(torch.equal, (*net.parameters(), *net.buffers(), x), values))
    assert net[2].mem.requires_grad
    assert other.mem.all()
    assert torch.equal(torch.get_rng_state(), chance)


class Stubborn(snn.Leaky):
    def forward(self, x):
        return super().forward(x - 0.3)


def between(change):
    return two_layers(lambda net, x: net.lif2(change(net.fc2(net.lif1(net.fc1(x))))))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: two_layers(fc2=nn.Sequential(nn.LayerNorm(8))), r"'fc2.0' \(LayerNorm\)"),
        (lambda: two_layers(fc1=nn.Tanh(), fc2=nn.GELU()), r"'fc1' \(Tanh\) computes tanh"),
        (
            lambda: two_layers(fc2=nn.BatchNorm1d(8, affine=False, track_running_stats=False)),
            "statistics",
        ),
        (lambda: two_layers(lif2=Stubborn(0.8, init_hidden=True)), "'lif2'.*differs.*step"),
        (lambda: two_layers(lif2=Stubborn(0.8, 1e3, init_hidden=True)), "'lif2'.*never fired"),
        (lambda: two_layers(lif1=snn.Alpha(0.9, 0.8, init_hidden=True)), r"'lif1' \(Alpha\)"),
        (lambda: two_layers(lif1=leaky(state_quant=torch.round)), "'lif1'.*state_quant"),
        (lambda: between(lambda x: x * x), "multiplies two values"),
        (lambda: between(lambda x: x - x.mean(0)), "mixes the samples"),
        (lambda: between(lambda x: x + torch.randn_like(x)), "'lif2'.*anew in each step"),
        (lambda: between(lambda x: torch.tensor(x.detach().numpy())), "'lif2'"),
        (lambda: between(lambda x: (x > 0).float()), "computes gt"),
        (lambda: two_layers(end=lambda y: y.sum(0).tanh()), "tanh.*return what comes before"),
        (lambda: two_layers(end=lambda y: -y.sum(0).softmax(1)), "softmax"),
        (lambda: two_layers(end=lambda y: y.argmax(0)), "argmax over steps"),
        (lambda: two_layers(end=lambda y: y[2:].sum(0)), "depends on the number of steps"),
        (lambda: two_layers(linear_head, lambda y: y.mean(0).relu()), "number of steps"),
        (lambda: two_layers(end=lambda y: y[3]), "step 4 of 12"),
        (lambda: two_layers(end=lambda y: None), "returns nothing"),
        (lambda: two_layers(lambda n, x: n.lif1(x)[1], lif1=leaky(output=True)), "voltage of"),
        (lambda: two_layers(lambda n, x: n.lif2(n.lif1(x)[1]), lif1=leaky(output=True)), "takes"),
        (lambda: two_layers(fc1=nn.Linear(5, 8)), "fails on the example"),
        (lambda: nn.Sequential(nn.Linear(6, 2), nn.ReLU()), "from_ann"),
        (lambda: nn.Linear(6, 2).state_dict(), "expected a torch.nn.Module"),
    ],
)
def test_what_cannot_be_expressed_is_refused_with_its_cause(make, cause):
    with pytest.raises(nc.GraphError, match=cause):
        nc.from_torch(make(), spikes(STEPS, 3, 6))


@pytest.mark.parametrize("end", [lambda y: y[2:].sum(0), lambda y: y.mean(0).relu()])
def test_a_result_that_one_fixed_length_leaves_in_doubt_is_refused(end):
    net = two_layers(linear_head, end)
    net.register_forward_pre_hook(lambda _, given: given[0].expand(STEPS, -1, -1))
    with pytest.raises(nc.GraphError, match="depends on the number of steps"):
        nc.from_torch(net, spikes(3, 6))


def test_what_holds_for_the_example_alone_is_refused():
    net = two_layers(lambda net, x: net.lif1(net.fc1(x) / max(x.max().item(), 1)))
    with pytest.raises(nc.GraphError, match="'lif1'"):
        nc.from_torch(net, torch.rand(STEPS, 3, 6))


def test_a_voltage_that_is_changed_between_steps_is_refused():
    def step(net, x):
        spk, mem = net.lif1(x, net.memory.get("mem"))
        net.memory["mem"] = mem.clamp(min=0)
        return spk

    with pytest.raises(nc.GraphError, match=r"'lif1'.*another voltage"):
        nc.from_torch(two_layers(step, lif1=snn.Leaky(0.9)), spikes(STEPS, 3, 6))


@pytest.mark.parametrize("example", [None, [1, 2], torch.zeros(0, 6), torch.full((2, 6), np.nan)])
def test_a_bad_example_is_refused(example):
    with pytest.raises(nc.InputError, match="example"):
        nc.from_torch(two_layers(), example)
