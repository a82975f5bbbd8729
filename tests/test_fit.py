"""`fit` on data as it really comes: padded, unbalanced, labelled by step, or from a loader."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from tests.test_training import classifier, task

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
data = torch.utils.data


def weights(graph):
    return np.concatenate([np.ravel(weight) for *_, weight in graph.edges(data="weight")])


def single_layer(outputs, model="li", **attributes):
    graph = nx.DiGraph(**attributes)
    graph.add_node("in", model="input", size=12)
    graph.add_node("out", model=model, size=outputs, tau_mem=3.0)
    graph.add_edge("in", "out", weight=0, delay=0)
    return graph


@pytest.mark.parametrize("answer_by", ["sum", "max", "last"])
@pytest.mark.parametrize("truncate", [None, 4])
def test_the_best_epoch_is_kept_and_scores_as_on_the_chip(answer_by, truncate):
    (inputs, labels), seen = task(), []
    lengths, wrong = np.arange(96) % 12 + 4, np.where(np.arange(96) % 4, (labels + 1) % 3, labels)
    trained = nc.training.fit(
        single_layer(3, answer_by=answer_by),
        inputs,
        labels,
        epochs=8,
        truncate=truncate,
        validation=(inputs, wrong, lengths),
        on_epoch=lambda *own: seen.append(own[2]),
    )
    assert nc.compile(trained).run(inputs, lengths=lengths).accuracy(wrong) == pytest.approx(
        max(seen)
    )
    assert len(set(seen)) > 1


def test_what_lies_past_a_length_teaches_nothing():
    (inputs, labels), lengths = task(), np.arange(96) % 10 + 5
    junk = inputs | (np.arange(15)[:, None] >= lengths[:, None, None])
    a, b = (
        nc.training.fit(classifier(0), own, labels, epochs=2, lengths=lengths)
        for own in (inputs, junk)
    )
    np.testing.assert_array_equal(weights(a), weights(b))


@pytest.mark.parametrize("weight", ["balanced", [1, 9], {1: 9}])
def test_class_weights_find_the_rare_class(weight):
    rng, labels = np.random.default_rng(0), (np.arange(600) % 10 == 0).astype(int)
    inputs = (
        rng.random((600, 10, 12)) < 0.2 + 0.06 * labels[:, None, None] * np.resize([1, -1], 12) / 2
    )
    plain, weighted = (
        nc.compile(nc.training.fit(single_layer(2), inputs, labels, epochs=8, class_weight=own))
        .run(inputs)
        .confusion(labels)
        .recall[1]
        for own in (None, weight)
    )
    assert weighted > plain + 0.3


@pytest.mark.parametrize("model", ["li", "lif"])
def test_one_output_learns_yes_or_no_and_still_does_once_saved(model, tmp_path):
    inputs, labels = task()
    labels = labels == 1
    trained = nc.training.fit(single_layer(1, model), inputs, labels, epochs=30)
    nc.compile(trained).save(tmp_path / "a.ncp")
    result = nc.Program.load(tmp_path / "a.ncp").run(inputs)
    np.testing.assert_array_equal(result.answers, result.output.sum(axis=(1, 2)) > 0)
    assert result.accuracy(labels) > 0.95
    assert result.confusion(labels).f1[1] > 0.9


@pytest.mark.parametrize("truncate", [None, 7])
def test_labels_can_change_from_step_to_step(truncate):
    (inputs, labels), seen = task(), []
    inputs, labels = inputs.reshape(48, 30, 12), labels.repeat(15).reshape(48, 30)
    labels[:, [0, 1, 2, 15, 16, 17]] = -1
    trained = nc.training.fit(
        single_layer(3),
        inputs,
        labels,
        epochs=30,
        truncate=truncate,
        validation=(inputs, labels),
        on_epoch=lambda *own: seen.append(own[2]),
    )
    result = nc.compile(trained).run(inputs)
    assert result.accuracy(labels) == np.mean((result.output.argmax(axis=2) == labels)[labels >= 0])
    assert result.accuracy(labels) == pytest.approx(max(seen))
    assert max(seen) > 0.9


def test_a_loss_of_ones_own_can_regress():
    inputs = task()[0]
    wanted = inputs[:, :, :4].sum(axis=(1, 2)) / 10

    def loss(output, labels):
        return (output.sum(dim=(1, 2)) - labels).square().mean()

    trained = nc.training.fit(
        single_layer(1), inputs, wanted, epochs=60, loss=loss, batch_size=8, learning_rate=0.2
    )
    found = nc.compile(trained).run(inputs).output.sum(axis=(1, 2))
    assert np.std(found - wanted) < 0.25 * np.std(wanted)


class Ragged(data.Dataset):
    def __init__(self):
        self.inputs, self.labels = task()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, at):
        return self.inputs[at, : 8 + at % 8], self.labels[at]


def loader():
    return data.DataLoader(data.TensorDataset(*map(torch.tensor, task())), 16, shuffle=True)


@pytest.mark.parametrize("source", [Ragged, loader])
def test_torchs_own_sources_train_and_are_seeded(source):
    state = torch.get_rng_state()
    a, b = (
        nc.training.fit(single_layer(3), source(), epochs=20, validation=source()) for _ in range(2)
    )
    np.testing.assert_array_equal(weights(a), weights(b))
    assert nc.compile(a).run(task()[0]).accuracy(task()[1]) > 0.9
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("of_the_last_class", [0, 2])
def test_balanced_validation_scores_the_mean_recall(of_the_last_class):
    (inputs, labels), seen = task(), []
    learnt = [*np.flatnonzero(labels < 2), *np.flatnonzero(labels == 2)[:of_the_last_class]]
    held_out = np.flatnonzero((labels > 0) | (np.arange(len(labels)) < 20))
    trained = nc.training.fit(
        single_layer(3),
        inputs[learnt],
        labels[learnt],
        epochs=6,
        class_weight="balanced",
        validation=(inputs[held_out], labels[held_out]),
        on_epoch=lambda *own: seen.append(own[2]),
    )
    recall = nc.compile(trained).run(inputs[held_out]).confusion(labels[held_out]).recall
    assert np.ptp(recall) > 0.1
    assert max(seen) == pytest.approx(recall.mean())


def test_delays_that_start_past_the_longest_asked_for_are_refused():
    graph = single_layer(3)
    graph.edges["in", "out"]["delay"] = 10
    with pytest.raises(nc.InputError, match=r"in → out starts with a delay of 10 ms, past .*4 ms"):
        nc.training.fit(graph, *task(), train=("weights", "delays"), longest_delay=4)


def test_a_single_read_out_that_rests_far_from_zero_is_told_so():
    (inputs, labels), graph = task(), single_layer(1)
    graph.nodes["out"]["v_rest"] = -65
    with pytest.raises(nc.InputError, match="rests at -65"):
        nc.training.fit(graph, inputs, labels == 1)


def test_a_graph_that_misfits_the_default_chip_names_the_one_that_it_was_trained_for():
    trained = nc.training.fit(classifier(0), *task(), "xylo", epochs=1)
    with pytest.raises(nc.FitError, match="trained for xylo, not loihi1"):
        nc.compile(trained)


def test_fine_tuning_keeps_pruned_weights_at_zero():
    pruned = nc.training.fit(classifier(0), *task(), epochs=4, prune=0.8)
    zeros = weights(pruned) == 0
    kept, regrown = (
        weights(nc.training.fit(pruned, *task(), epochs=2, keep_zeros=own)) for own in (True, False)
    )
    assert zeros.mean() >= 0.79
    assert not kept[zeros].any()
    assert (kept != weights(pruned)).any()
    assert regrown[zeros].any()


@pytest.mark.parametrize("size", [1.0, 0.03, 0.001])
def test_currents_of_any_size_train(size):
    graph, (inputs, labels) = classifier(0, "li"), task()
    graph.nodes["in"]["kind"] = "current"
    trained = nc.training.fit(graph, torch.tensor(inputs * size, requires_grad=True), labels)
    assert nc.compile(trained).run(inputs * size).accuracy(labels) > 0.9


@pytest.mark.parametrize("offset", [100, -1000])
def test_currents_that_an_offset_hides_are_refused(offset):
    graph, (inputs, labels) = classifier(0, "li"), task()
    graph.nodes["in"]["kind"] = "current"
    with pytest.raises(nc.InputError, match="subtract each channel's mean"):
        nc.training.fit(graph, inputs + float(offset), labels)


@pytest.mark.parametrize("option", ["train", "surrogate"])
def test_none_is_no_choice(option):
    with pytest.raises(nc.InputError, match=option):
        nc.training.fit(classifier(0), *task(), **{option: None})


def test_a_training_that_learns_nothing_says_so():
    with pytest.warns(nc.NeurocompWarning, match="next to nothing"):
        nc.training.fit(classifier(0), task()[0] * 0, task()[1])


@pytest.mark.parametrize("attributes", [{"binary": True}, {"answer_by": "max"}])
def test_nir_refuses_to_lose_how_to_answer(attributes, tmp_path):
    with pytest.raises(nc.GraphError, match=f"cannot say {next(iter(attributes))}="):
        nc.save(single_layer(1, **attributes), tmp_path / "a.nir")
    assert not (tmp_path / "a.nir").exists()


class Once(data.IterableDataset):
    def __init__(self):
        self.samples = zip(*task(), strict=True)

    def __iter__(self):
        return self.samples


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "needs labels"),
        ({"labels": np.tile([[1], [-1]], (48, 15))}, "-1 means no label"),
        ({"inputs": Once(), "labels": None}, "anew for each epoch"),
        (
            {
                "inputs": data.StackDataset(
                    task()[0], [[0] * (3 + 12 * (n % 2)) for n in range(96)]
                ),
                "labels": None,
            },
            "not one for each step",
        ),
        ({"validation": (task()[0], [0] * 96), "class_weight": [0, 1, 1]}, "class_weight is 0"),
        ({"device": "gpu"}, "'cpu' or 'cuda'"),
        ({"checkpoint": True}, "path of a file"),
        ({"labels": np.eye(3)[task()[1]]}, "not one-hot"),
        ({"labels": np.full((96, 15), -1)}, "no step has a label"),
        ({"labels": task()[1] - 1}, "from 0 to 2"),
        ({"inputs": Ragged()}, "its own labels"),
        ({"class_weight": [1, 2]}, "each of 3 classes"),
        ({"class_weight": {5: 2}}, "each of 3 classes"),
        ({"validation": task()[0]}, "must be \\(inputs, labels\\)"),
        ({"validation": (task()[0], task()[1] + 1)}, "from 0 to 2"),
        ({"loss": lambda output, labels: output.sum(dim=1)}, "one number"),
        ({"loss": lambda output, labels: output.sum() * np.nan}, "NaN"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(nc.InputError, match=message):
        nc.training.fit(
            classifier(0), **{"inputs": task()[0], "labels": task()[1], "epochs": 1} | options
        )
