"""`fit` resumes its own training from a checkpoint, and no other."""

import configparser
import itertools
import json
import os
import random
import subprocess
import sys
from functools import partial
from types import FunctionType

import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from tests.test_fit import single_layer, weights
from tests.test_mapping import small_chip
from tests.test_training import classifier, task

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
data, checkpoint = torch.utils.data, pytest.importorskip("torch.utils.checkpoint").checkpoint


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prune": 0.5, "validation": task(30)},
        {"energy_weight": 1, "train": ["weights", "delays"]},
    ],
)
def test_a_resumed_training_ends_as_an_unbroken_one(options, tmp_path):
    def train(stop=None, **more):
        epochs = []

        def on_epoch(epoch, *_):
            epochs.append(epoch)
            if epoch == stop:
                raise KeyboardInterrupt

        graph = nc.training.fit(
            classifier(0), *task(), epochs=5, on_epoch=on_epoch, **options, **more
        )
        return nc.compile(graph, tolerance=None).run(task()[0], record="all").trace(
            "out", "v"
        ), epochs

    with pytest.raises(KeyboardInterrupt):
        train(3, checkpoint=tmp_path / "a.pt")
    resumed, epochs = train(checkpoint=tmp_path / "a.pt")
    assert epochs == [4, 5]
    np.testing.assert_array_equal(resumed, train()[0])


@pytest.mark.parametrize("owner", ["loader", "sampler"])
def test_resuming_goes_on_with_a_loaders_own_generator(owner, tmp_path):
    dataset = data.TensorDataset(*map(torch.tensor, task()))

    def train(stop=0, **more):
        def on_epoch(epoch, *_):
            if epoch == stop:
                raise KeyboardInterrupt

        generator = torch.Generator().manual_seed(1)
        shuffling = {"sampler": data.RandomSampler(dataset, generator=generator)}
        shuffling = {"shuffle": True, "generator": generator} if owner == "loader" else shuffling
        loader = data.DataLoader(dataset, 17, **shuffling)
        return weights(nc.training.fit(classifier(0), loader, epochs=4, on_epoch=on_epoch, **more))

    with pytest.raises(KeyboardInterrupt):
        train(2, checkpoint=tmp_path / "a.pt")
    np.testing.assert_array_equal(train(checkpoint=tmp_path / "a.pt"), train())


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_fit_learns_where_gradients_are_switched_off(context):
    with context():
        trained = nc.training.fit(classifier(0), *task(), epochs=2)
    wanted = nc.training.fit(classifier(0), *task(), epochs=2)
    np.testing.assert_array_equal(weights(trained), weights(wanted))


def test_another_trainings_checkpoint_is_refused_and_left_alone(tmp_path):
    (inputs, labels), path = task(), tmp_path / "a.pt"
    nc.training.fit(classifier(0), inputs, labels, epochs=1, checkpoint=path)
    whole = path.read_bytes()
    with pytest.raises(nc.FileError, match="differs in the data, seed"):
        nc.training.fit(classifier(0), ~inputs, labels, epochs=2, seed=1, checkpoint=path)
    at = whole.index(torch.load(path)["state"]["optimiser"]["moments"][1].numpy().tobytes())
    for content in (b"notes", whole[:-40], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        path.write_bytes(content)
        with pytest.raises(nc.FileError, match="no checkpoint"):
            nc.training.fit(classifier(0), inputs, labels, epochs=2, checkpoint=path)
        assert path.read_bytes() == content


def shifted(graph, by):
    graph.edges["in", "out"]["weight"] = sparse.csr_array(np.eye(3, 12, by))


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph.graph.update(answer_by="last"),
        lambda graph: shifted(graph, 1),
        lambda graph: graph.nodes["out"].update(trained_ranges={"peak": 0, "swing": 9}),
    ],
)
def test_a_checkpoint_is_refused_for_a_graph_with_the_same_weights_read_otherwise(change, tmp_path):
    graph = single_layer(3)
    shifted(graph, 0)
    nc.training.fit(graph, *task(), epochs=1, checkpoint=tmp_path / "a.pt")
    change(graph)
    with pytest.raises(nc.FileError, match="differs in the graph;"):
        nc.training.fit(graph, *task(), epochs=2, checkpoint=tmp_path / "a.pt")


def regress(loss, epochs, **options):
    inputs = task()[0]
    wanted = 1.0 * inputs[..., :3]
    return weights(
        nc.training.fit(single_layer(3), inputs, wanted, epochs=epochs, loss=loss, **options)
    )


def weighted_by(share):
    past = []

    def loss(output, labels):
        past.append((torch.as_tensor(share) * (output - labels).abs()).mean())
        return past[-1]

    return loss


def reading_a_global(share):
    return FunctionType((lambda a, b: SHARE * (a - b).abs().mean()).__code__, {"SHARE": share})


def written(source, *values):
    for value in values:
        exec(source.replace("@", value).replace("CACHED", "@functools.cache"), names := {})
        yield names["loss"]


SHARE, ERROR = 1, "(a - b).abs().mean()"
WRITTEN = [
    f"K = @\ndef loss(a, b): return sum(K * {ERROR} for _ in range(2))",
    f"import functools\nCACHED\ndef k(): return @\ndef loss(a, b): return k() * {ERROR}",
    "W = slice(@)\ndef loss(a, b): return (a - b)[W].abs().mean()",
    f"class A:\n def _k(s): return @\n def __call__(s, a, b): return s._k() * {ERROR}\nloss = A()",
    f"class A:\n def f(s, a, b): return s._k * {ERROR}\nx = A(); x._k = @; loss = x.f",
    f"K = dict(w=@)\ndef loss(a, b): return K['w'] * {ERROR}",
    f"K = [[0, @]]\ndef loss(a, b): return K[0][1] * {ERROR}",
    f"class K: w = @\ndef loss(a, b): return K.w * {ERROR}",
    # These do not show in the value of any batch.
    f"K = {{0: 1, 7: @}}\ndef loss(a, b): return K[0] * {ERROR}",
    "import argparse\nK = argparse.Namespace(most=@e9)\ndef cut(a, k): return a.clamp(max=k.most)\n"
    "def loss(a, b): return cut(a - b, K).abs().mean()",
    "import dataclasses\nK = dataclasses.make_dataclass('K', ['most'], slots=True)(@e9)\n"
    "def loss(a, b): return (a - b).clamp(max=K.most).abs().mean()",
    "import enum\nK = enum.Enum('K', dict(A=@e9))\n"
    "def loss(a, b): return (a - b).clamp(max=K.A.value).abs().mean()",
    "import pandas\nK = pandas.Series([@e9])\n"
    "def loss(a, b): return (a - b).clamp(max=K[0]).abs().mean()",
    "import torch\nclass F(torch.autograd.Function):\n forward = staticmethod(lambda _, x: x + 0)\n"
    " backward = staticmethod(lambda _, g: g * @)\n"
    "def loss(a, b): return F.apply(a - b).abs().mean()",
    # These show in nothing else.
    f"import decimal\nK = decimal.Decimal(@)\ndef loss(a, b): return float(K) * {ERROR}",
    f"import collections\nK = collections.UserList([@])\ndef loss(a, b): return K[0] * {ERROR}",
]


@pytest.mark.parametrize(
    "losses",
    [
        [weighted_by(share) for share in (1.0, 2.0)],
        [weighted_by(torch.tensor([1, 1, share])) for share in (1.0, 2.0)],
        [reading_a_global(share) for share in (1, 2)],
        *([*written(source, "1", "2")] for source in WRITTEN),
        [torch.nn.HuberLoss(delta=delta) for delta in (1, 2)],
        [torch.nn.BCEWithLogitsLoss(pos_weight=torch.full((3,), x)) for x in (1.0, 2.0)],
        (torch.nn.MSELoss(), torch.nn.L1Loss()),
        [partial(torch.nn.functional.huber_loss, delta=delta) for delta in (1, 2)],
        (lambda a, b: (a - b).abs().mean(), lambda a, b: (a - b).square().mean()),
    ],
)
def test_a_checkpoint_tells_losses_apart_that_have_the_same_name_or_none(losses, tmp_path):
    for epochs in (1, 2):
        regress(losses[0], epochs, checkpoint=tmp_path / "a.pt")
    with pytest.raises(nc.FileError, match=r"differs in loss \("):
        regress(losses[1], 3, checkpoint=tmp_path / "a.pt")


SCRIPT = """
import collections, logging, sys, time
from types import SimpleNamespace
from tests.test_checkpoints import regress

config = SimpleNamespace(epochs=int(sys.argv[1]), started=time.time(), terms={"l1": sys.argv[2]})
log, past, by_term = logging.getLogger("run"), [], collections.defaultdict(list)

def loss(output, labels):
    value = float(config.terms["l1"]) * (output - labels).abs().mean()
    log.debug("loss %s at %s", value, time.time())
    past.append(value), by_term["total"].append(value.item())
    return value

regress(loss, config.epochs, checkpoint=sys.argv[3], on_epoch=lambda epoch, *_: print(epoch))
"""


def test_a_new_process_resumes_unless_what_the_loss_reads_has_changed(tmp_path):
    command = [sys.executable, "-c", SCRIPT]
    first, more, changed = (
        subprocess.run([*command, *given, tmp_path / "a.pt"], capture_output=True, text=True)
        for given in (("2", "1"), ("3", "1"), ("4", "2"))
    )
    assert (first.stdout.split(), more.stdout.split()) == (["1", "2"], ["3"])
    assert "loss.config.terms['l1'] has changed" in changed.stderr


class WarmedUp:
    calls = 0

    def __call__(self, output, labels):
        self.calls += 1
        return (output - labels).abs().mean() + output.square().mean() * (self.calls > 8)


def test_a_loss_with_a_schedule_resumes_only_where_it_stood(tmp_path):
    loss, path = WarmedUp(), tmp_path / "a.pt"
    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=path, on_epoch=stop_at_2)
    with pytest.raises(nc.FileError, match=r"\(loss.calls was 6\)"):
        regress(WarmedUp(), 4, checkpoint=path)
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=path), regress(WarmedUp(), 4))


def test_a_list_that_the_loss_reads_is_no_log(tmp_path):
    def warmed_up():
        past = []

        def loss(a, b):
            past.append(0)
            return (a - b).abs().mean() + a.square().mean() * (len(past) > 8)

        return loss

    loss, path = warmed_up(), tmp_path / "a.pt"
    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=path, on_epoch=stop_at_2)
    with pytest.raises(nc.FileError, match="past's length was 6"):
        regress(warmed_up(), 4, checkpoint=path)
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=path), regress(warmed_up(), 4))


def test_a_weight_that_on_epoch_sets_resumes_only_where_it_stood(tmp_path):
    def train(share, stop=None, **options):
        def on_epoch(epoch, *_):
            config["share"] = epoch
            if epoch == stop:
                raise KeyboardInterrupt

        def loss(a, b):
            return (a - b).abs().mean() + config["share"] * a.square().mean()

        config = {"share": share}
        return regress(loss, 4, on_epoch=on_epoch, **options)

    with pytest.raises(KeyboardInterrupt):
        train(0, stop=2, checkpoint=tmp_path / "a.pt")
    for share in (0, 1):
        with pytest.raises(nc.FileError, match=r"\[.share.\] was 2"):
            train(share, checkpoint=tmp_path / "a.pt")
    np.testing.assert_array_equal(train(2, checkpoint=tmp_path / "a.pt"), train(0))


def stop_at_2(epoch, *_):
    if epoch == 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize("draw", [lambda: torch.rand(()), np.random.rand, random.random])
def test_a_loss_that_draws_random_numbers_follows_the_seed(draw, tmp_path):
    def loss(a, b):
        return (a - b + draw()).square().mean()

    before = torch.get_rng_state(), random.getstate()
    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=tmp_path / "a.pt", on_epoch=stop_at_2)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == random.getstate()
    draw()
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=tmp_path / "a.pt"), regress(loss, 4))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(0).random,
        lambda: random.Random(0).random,
        lambda: partial(torch.rand, (), generator=torch.Generator().manual_seed(0)),
        lambda: partial(next, itertools.count()),
    ],
)
def test_a_loss_with_a_generator_of_its_own_resumes_only_where_that_stood(make, tmp_path):
    def noisy(draw):
        return lambda a, b: (a - b + draw()).square().mean()

    loss, path = noisy(make()), tmp_path / "a.pt"
    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=path, on_epoch=stop_at_2)
    with pytest.raises(nc.FileError, match="has changed"):
        regress(noisy(make()), 4, checkpoint=path)
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=path), regress(noisy(make()), 4))


def test_a_hidden_weight_of_a_rare_class_is_compared(tmp_path, monkeypatch):
    def loss(output, labels):
        weights = torch.tensor([1, 1, float(os.environ["RARE"])]).double()
        return torch.nn.functional.cross_entropy(output.sum(dim=1), labels, weights)

    inputs, labels = task()[0], np.r_[2, np.arange(95) % 2]
    fit = partial(nc.training.fit, single_layer(3), inputs, labels, loss=loss, batch_size=4)
    monkeypatch.setenv("RARE", "2")
    for epochs in (1, 2):
        fit(epochs=epochs, checkpoint=tmp_path / "a.pt")
    monkeypatch.setenv("RARE", "20")
    with pytest.raises(nc.FileError, match="other numbers for a batch"):
        fit(epochs=3, checkpoint=tmp_path / "a.pt")


@pytest.mark.parametrize(
    "term",
    [
        lambda a, x: x * (a - 1e6).relu().mean(),
        lambda a, x: (a - 1e6 * x).relu().mean(),
        lambda a, x: a.clamp(max=1e6 * x).mean(),
        lambda a, x: (torch.tensor([1, x, 1]) * (a - 1e6).relu()).mean(),
    ],
)
def test_a_setting_from_a_file_is_compared_though_it_has_not_mattered_yet(term, tmp_path):
    def loss(a, b):
        return (a - b).abs().mean() + term(a, float((tmp_path / "setting").read_text()))

    (tmp_path / "setting").write_text("2")
    for epochs in (1, 2):
        regress(loss, epochs, checkpoint=tmp_path / "a.pt")
    (tmp_path / "setting").write_text("3")
    with pytest.raises(nc.FileError, match="works with other numbers for a batch"):
        regress(loss, 3, checkpoint=tmp_path / "a.pt")


def excess(a, x):
    return (a - x).relu().mean()


@pytest.mark.parametrize(
    "term",
    [
        lambda a, x: (a * (a > x)).mean(),
        lambda a, x: (a * a.ge(x)).mean(),
        lambda a, x: (a * (a.detach() - x).relu()).mean(),
        lambda a, x: a.mean() if a.max().item() > x else 0,
        lambda a, x: a.mean() * min(a.max().item(), x),
        torch.compile(excess, backend="aot_eager"),
    ],
)
def test_a_setting_from_a_file_that_may_only_be_a_limit_is_refused(term, tmp_path):
    def loss(a, b):
        return (a - b).abs().mean() + term(a, float((tmp_path / "setting").read_text()))

    (tmp_path / "setting").write_text("1e6")
    regress(loss, 1, checkpoint=tmp_path / "a.pt")
    with pytest.raises(nc.FileError, match=r"from read_text may set a limit.*trust_checkpoint"):
        regress(loss, 2, checkpoint=tmp_path / "a.pt")


def test_a_loss_with_a_mask_may_use_a_library(tmp_path):
    def loss(a, b):
        shown.append(json.dumps((error := (a - b).abs()[b >= 0].mean()).item()))
        return error

    shown = []
    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=tmp_path / "a.pt", on_epoch=stop_at_2)
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=tmp_path / "a.pt"), regress(loss, 4))


def test_a_setting_that_matters_only_in_later_epochs_is_compared(tmp_path, monkeypatch):
    def loss(a, b):
        errors.append(float(error := (a - b).abs().mean().detach()))
        return (a - b).abs().mean() * (float(os.environ["LATE"]) if error < first * 0.99 else 1)

    errors, first = [], 0
    regress(loss, 1)
    first = min(errors)
    monkeypatch.setenv("LATE", "2")
    regress(loss, 8, checkpoint=tmp_path / "a.pt")
    monkeypatch.setenv("LATE", "3")
    with pytest.raises(nc.FileError, match="another value for a batch"):
        regress(loss, 9, checkpoint=tmp_path / "a.pt")


class Forwarding:
    def __init__(self, values):
        self._values = values

    def __getattr__(self, name):
        return self._values[name]


@pytest.mark.parametrize(
    ("share", "source"),
    [
        (lambda: os.environ["SHARE"], "environ"),
        (lambda get=os.getenv: get("SHARE"), "getenv"),
        (lambda config=Forwarding({"share": 2}): config.share, "the class Forwarding"),  # noqa: B008
        (lambda: np.loadtxt(["2"]), "loadtxt"),
        (lambda: os.cpu_count(), "os"),
    ],
)
def test_a_loss_that_counts_is_refused_if_a_setting_may_hide(share, source, tmp_path, monkeypatch):
    def loss(a, b):
        return warmed_up(a, b) * float(share())

    warmed_up = WarmedUp()
    monkeypatch.setenv("SHARE", "2")
    regress(loss, 1, checkpoint=tmp_path / "a.pt")
    with pytest.raises(nc.FileError, match=f"what it gets from {source} cannot be compared"):
        regress(loss, 2, checkpoint=tmp_path / "a.pt")


def test_a_setting_in_a_branch_that_is_seldom_taken_is_compared(tmp_path, monkeypatch):
    def loss(a, b):
        taken.append(rare := random.random() < 0.1)
        return (a - b).abs().mean() + (float(os.environ["RARE"]) * a.mean() if rare else 0)

    taken = []
    monkeypatch.setenv("RARE", "2")
    regress(loss, 8, checkpoint=tmp_path / "a.pt")
    assert any(taken)
    assert not taken[0]
    assert not taken[-3]  # The first of the last epoch.
    with pytest.raises(nc.FileError, match="may set a limit"):
        regress(loss, 8, checkpoint=tmp_path / "a.pt")
    monkeypatch.setenv("RARE", "3")
    with pytest.raises(nc.FileError, match="another value for a batch"):
        regress(loss, 9, checkpoint=tmp_path / "a.pt")


class UsedUp(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        context.factors = torch.ones_like(values)
        return values.clone()

    @staticmethod
    def backward(context, slopes):
        return context.factors.mul_(slopes)


def with_noisy_gradients(values):
    values.register_hook(lambda slopes: slopes + 0.01 * torch.randn_like(slopes))
    return values


@pytest.mark.parametrize(
    "first",
    [UsedUp.apply, with_noisy_gradients, partial(checkpoint, torch.square, use_reentrant=True)],
)
def test_a_checkpoint_leaves_the_backward_pass_as_it_is(first, tmp_path):
    def loss(a, b):
        return (first(a) - b).abs().mean()

    with pytest.raises(KeyboardInterrupt):
        regress(loss, 4, checkpoint=tmp_path / "a.pt", on_epoch=stop_at_2)
    np.testing.assert_array_equal(regress(loss, 4, checkpoint=tmp_path / "a.pt"), regress(loss, 4))


def test_a_config_parser_is_compared_by_what_the_loss_names(tmp_path):
    def loss(a, b):
        return warmed_up(a, b) * config.getfloat("loss", "share")

    warmed_up, config = WarmedUp(), configparser.ConfigParser()
    for epochs in (1, 2):
        config["loss"] = {"share": "2", "epochs": str(epochs)}
        regress(loss, epochs, checkpoint=tmp_path / "a.pt")
    config["loss"]["share"] = "3"
    with pytest.raises(nc.FileError, match=r"\['loss'\]\['share'\] has changed"):
        regress(loss, 3, checkpoint=tmp_path / "a.pt")


def test_a_trusted_checkpoint_goes_on_with_other_data_or_another_loss_alone(tmp_path):
    seen, inputs = [], task()[0]
    options = {"checkpoint": tmp_path / "a.pt", "on_epoch": lambda epoch, *_: seen.append(epoch)}
    nc.training.fit(single_layer(3), ~inputs, inputs[..., :3], epochs=1, loss=WarmedUp(), **options)
    with pytest.raises(nc.FileError, match=r"the data, loss .*trust_checkpoint=True"):
        regress(torch.nn.L1Loss(), 2, **options)
    with pytest.raises(nc.FileError, match="the data, seed; give"):
        regress(torch.nn.L1Loss(), 2, seed=1, trust_checkpoint=True, **options)
    regress(torch.nn.L1Loss(), 2, trust_checkpoint=True, **options)
    regress(torch.nn.L1Loss(), 3, **options)
    assert seen == [1, 2, 3]


def test_a_checkpoint_is_refused_for_a_changed_chip_of_the_same_name(tmp_path):
    nc.training.fit(single_layer(3), *task(), epochs=1, checkpoint=tmp_path / "a.pt")
    with pytest.raises(nc.FileError, match="differs in chip;"):
        nc.training.fit(
            single_layer(3), *task(), small_chip(compartments=9), checkpoint=tmp_path / "a.pt"
        )


def test_a_checkpoint_knows_a_datasets_labels(tmp_path):
    inputs, labels = task()
    options = {"epochs": 1, "checkpoint": tmp_path / "a.pt"}
    for _ in range(2):
        nc.training.fit(classifier(0), data.StackDataset(inputs, labels), **options)
    with pytest.raises(nc.FileError, match="differs in the data"):
        nc.training.fit(classifier(0), data.StackDataset(inputs, (labels + 1) % 3), **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda inputs: inputs[:, ::-1],
        lambda inputs: inputs[:, :, ::-1],
        lambda inputs: inputs[::-1],
        lambda inputs: np.pad(inputs, [(0, 0), (0, 4), (0, 0)]),
        lambda inputs: inputs ^ (np.arange(inputs.size) == 77).reshape(inputs.shape),
    ],
)
@pytest.mark.parametrize("which", ["the data", "validation"])
def test_a_checkpoint_knows_a_datasets_inputs(change, which, tmp_path):
    inputs, labels = task()
    same, other = (data.StackDataset(own, labels) for own in (inputs, change(inputs)))
    fit = partial(nc.training.fit, classifier(0), epochs=1, checkpoint=tmp_path / "a.pt")
    fit(same, validation=same)
    with pytest.raises(nc.FileError, match=f"differs in {which};"):
        fit(other, validation=same) if which == "the data" else fit(same, validation=other)


class Thinned(data.StackDataset):
    def __getitems__(self, places):
        items = super().__getitems__(places)
        return [(x * (np.random.rand(*x.shape) < 0.9), y) for x, y in items]  # noqa: NPY002


def test_a_loader_that_samples_and_augments_at_random_resumes_in_the_same_process(tmp_path):
    def loader():
        sampler = data.WeightedRandomSampler(
            np.ones(96), 70, generator=torch.Generator().manual_seed(1)
        )
        return data.DataLoader(Thinned(*task()), 16, sampler=sampler, drop_last=True)

    fit, used = partial(nc.training.fit, classifier(0), epochs=4), loader()
    with pytest.raises(KeyboardInterrupt):
        fit(used, checkpoint=tmp_path / "a.pt", on_epoch=stop_at_2)
    np.testing.assert_array_equal(
        weights(fit(used, checkpoint=tmp_path / "a.pt")), weights(fit(loader()))
    )


class OwnDraws(data.StackDataset):
    def __init__(self):
        super().__init__(*task())
        self.rng = np.random.default_rng(0)

    def __getitems__(self, places):
        return [(x * (self.rng.random(x.shape) < 0.9), y) for x, y in super().__getitems__(places)]


def test_a_data_set_with_a_generator_of_its_own_resumes_only_on_trust(tmp_path):
    seen = []
    fit = partial(nc.training.fit, classifier(0), checkpoint=tmp_path / "a.pt")
    fit(OwnDraws(), epochs=1)
    with pytest.raises(nc.FileError, match="a generator of its own"):
        fit(OwnDraws(), epochs=2)
    fit(OwnDraws(), epochs=2, trust_checkpoint=True, on_epoch=lambda epoch, *_: seen.append(epoch))
    assert seen == [2]


def test_a_validation_set_with_a_generator_of_its_own_is_refused_too(tmp_path):
    fit = partial(nc.training.fit, classifier(0), *task(), checkpoint=tmp_path / "a.pt")
    fit(epochs=1, validation=OwnDraws())
    with pytest.raises(nc.FileError, match=r"validation \(it draws from a generator of its own"):
        fit(epochs=2, validation=OwnDraws())
