"""From a sound to spikes, and from outputs to precision, recall and alarms."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.analysis import detections
from neurocomp.coding import Delta, Filterbank, Rate

BANK = Filterbank(8000, 16, 10)


def tone(hz, rate=8000):
    return np.sin(2 * np.pi * hz * np.arange(rate // 2) / rate)


@pytest.mark.parametrize("rate", [8000, 22050])
def test_a_tone_is_loudest_in_its_band_and_20_db_are_a_quarter(rate):
    bank = Filterbank(rate, 16, 10)
    for band, hz in enumerate(bank.centres_hz):
        loud, soft = bank.encode([tone(hz, rate), tone(hz, rate) / 10], batched=True)
        assert loud.shape == (50, 16)
        assert loud[25].argmax() == band
        assert loud[25, band] == pytest.approx(1, abs=0.02)
        assert loud[25, band] - soft[25, band] == pytest.approx(0.25)


def test_no_step_hears_the_future():
    sound = np.random.default_rng(0).normal(0, 0.1, 4000)
    np.testing.assert_allclose(BANK.encode(sound[:800]), BANK.encode(sound)[:10])
    assert not BANK.encode(np.pad(sound, (800, 0)))[:10].any()


def test_a_wav_files_integers_are_the_same_sound():
    whole = np.rint(tone(440) * 100)
    for stored in (
        (whole + 128).astype("u1"),
        (whole * 2**8).astype(">i2"),
        (whole * 2**24).astype("i4"),
    ):
        np.testing.assert_allclose(BANK.encode(stored), BANK.encode(whole / 128))


@pytest.mark.parametrize(("code", "shape"), [(Delta(0.05), (50, 16, 2)), (Rate(4), (200, 16))])
def test_energies_come_back_from_their_spikes(code, shape):
    heard, sound = BANK.then(code), tone(900) * np.linspace(0, 1, 4000)
    assert (spikes := heard.encode(sound)).shape == shape
    assert np.abs(heard.decode(spikes) - BANK.encode(sound)).max() <= heard.resolution


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: BANK.encode(np.zeros((800, 2))), "one channel"),
        (lambda: BANK.encode(np.zeros((800, 2)), batched=True), "one channel"),
        (lambda: BANK.encode(tone(440) * 30000), "full scale is unknown"),
        (lambda: BANK.encode([0, np.nan]), "NaN"),
        (lambda: Filterbank(8000, 16, 10, high_hz=5000), "half of the sample rate"),
        (lambda: Filterbank(8000, 16, 0.01), "a step needs"),
        (lambda: detections(np.zeros((9, 2)), [], 1), "one output"),
        (lambda: detections(np.zeros(9), [[5, 12]], 1), "within the 9 steps"),
        (lambda: detections(np.zeros(9), [1, 2], 1), "rows of two"),
    ],
)
def test_what_is_ambiguous_is_refused(wrong, message):
    with pytest.raises(nc.InputError, match=message):
        wrong()


def relay(size, **attributes):
    graph = nx.DiGraph(**attributes)
    graph.add_node("in", model="input", size=size)
    graph.add_node("out", model="if", size=size)
    graph.add_edge("in", "out", weight=2 * np.eye(size), delay=0)
    return nc.compile(graph)


def test_confusion_is_scikit_learns():
    metrics, rng = pytest.importorskip("sklearn.metrics"), np.random.default_rng(0)
    labels, shown = rng.integers(4, size=200), rng.integers(-1, 4, size=200)
    found = relay(4).run((shown[:, None] == np.arange(4))[:, None]).confusion(labels)
    np.testing.assert_array_equal(found, metrics.confusion_matrix(labels, shown, labels=range(4)))
    wanted = metrics.precision_recall_fscore_support(labels, shown, labels=range(4))
    np.testing.assert_allclose([found.precision, found.recall, found.f1, found.support], wanted)
    assert found.unanswered.sum() == np.sum(shown == -1)
    assert f"{found.recall[3]:.3f}" in str(found).splitlines()[4]


def test_steps_are_scored_in_the_axes_of_the_inputs_and_within_the_lengths():
    spikes, labels = np.array([[1, 0, 1, 1], [0, 0, 1, 1]]), np.array([[1, 1, -1, 0], [0, 0, 1, 0]])
    program = relay(1, binary=True)
    for turn in (False, True):
        inputs, own = (x.T if turn else x for x in (spikes, labels))
        result = program.run(inputs[..., None], lengths=[4, 3], time_major=turn)
        assert result.confusion(own).counts.tolist() == [[2, 1], [1, 2]]
    assert program.run(spikes[0, :, None]).accuracy(labels[0]) == pytest.approx(1 / 3)


def test_binary_is_for_one_output():
    with pytest.raises(nc.NeurocompError, match="one output neuron"):
        relay(2, binary=True)


def test_alarms_are_hits_repeats_or_false():
    alarm = np.zeros(3600)
    alarm[[50, 51, 115, 124, 330, 900]] = 1
    found = detections(
        alarm, [[300, 320], [100, 120], [600, 610]], dt=10, within_ms=100, hold_ms=50
    )
    np.testing.assert_array_equal(found.delays_ms, [np.nan, 160, np.nan])
    assert found.false_alarm_steps.tolist() == [50, 330, 900]
    assert (found.misses, found.false_alarms_per_hour, found.median_delay_ms) == (2, 300, 160)


def test_an_alarm_that_never_stops_is_false_again_and_again():
    assert detections(np.ones(1000), [], dt=10, hold_ms=500).false_alarms == 20


def test_each_recording_of_a_list_has_the_full_scale_of_its_own_type():
    tone, bank = 0.3 * np.sin(np.arange(4000) / 3), Filterbank(8000, 16, 16)
    stored = (tone * 2**15).astype(np.int16), (tone * 2**31).astype(np.int32), tone
    stored += ((tone * 128 + 128.5).astype(np.uint8),)
    peaks = bank.encode(stored, batched=True).max(axis=(1, 2))
    np.testing.assert_allclose(peaks, bank.encode(tone).max(), atol=0.002)


def test_a_sample_rate_of_a_narrow_type_gives_as_many_steps():
    assert len(Filterbank(np.uint16(44100), 16, 10).encode(np.zeros(44100))) == 100


def single_read_out(**attributes):
    graph = nx.DiGraph(**attributes)
    graph.add_node("in", model="input", size=3)
    graph.add_node("out", model="li", tau_mem=1.0)
    graph.add_edge("in", "out", weight=np.array([[1.0, 1e-4, -1.0]]), delay=0)
    return graph, np.eye(3)[:, None]


def test_a_single_output_has_answers_only_if_it_is_binary():
    graph, inputs = single_read_out()
    with pytest.raises(nc.InputError, match="binary=True"):
        _ = nc.simulate(graph, inputs).answers
    compared = nc.compare(graph, inputs)
    assert (compared.agreement, compared.chip_answers) == (1, None)


def test_a_binary_output_agrees_by_its_answers_and_not_by_close_totals():
    """Rounding loses the second weight, and with it a yes."""
    compared = nc.compare(*single_read_out(binary=True))
    assert compared.float_answers.tolist() == [1, 1, 0]
    assert compared.chip_answers.tolist() == [1, 0, 0]
    assert compared.agreement == pytest.approx(2 / 3)
