"""Codes, patterns of connection, and analysis."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.coding import Delta, Latency, Phase, Poisson, Population, Rate

values = st.lists(st.floats(-2, 3), min_size=1, max_size=6).map(np.array)
steps = st.integers(8, 70)


@given(values, steps, st.integers(5, 12), st.booleans())
def test_codes_round_trip_within_their_resolution(values, steps, neurons, batched):
    tuned = [Population(neurons, -2, 3).then(code) for code in (Rate(steps), Latency(steps))]
    for code in (
        Rate(steps, -2, 3, peak=0.7),
        Latency(steps, -2, 3),
        Phase(steps, -2, 3, neurons - 4 + 1),
        *tuned,
    ):
        spikes = code.encode(values, batched)
        assert spikes.shape[int(batched)] == steps
        assert np.abs(code.decode(spikes, batched) - values).max() <= code.resolution + 1e-5


@given(values, st.floats(0.01, 1))
def test_delta_tracks_a_signal(signal, threshold):
    code = Delta(threshold)
    assert np.abs(code.decode(code.encode(signal)) - signal).max() <= code.resolution + 1e-9


@given(values, st.integers(5, 12), st.booleans())
def test_the_population_vector_inverts_the_tuning_curves(values, neurons, circular):
    tuning = Population(neurons, -2, 3, circular)
    error = tuning.population_vector(tuning.activities(values)) - values
    assert np.abs((error + 2.5) % 5 - 2.5 if circular else error).max() < 1e-9


def test_poisson_has_its_standard_error_and_follows_its_seed():
    code, half = Poisson(100), np.full(5000, 0.5)
    assert code.decode(code.encode(half)).std() == pytest.approx(code.resolution, rel=0.05)
    assert (code.encode(half, seed=1) == code.encode(half, seed=1)).all()
    assert (code.encode(half, seed=1) != code.encode(half, seed=2)).any()


def test_values_out_of_range_are_refused():
    with pytest.raises(nc.InputError, match="high=255"):
        Rate(10).encode([0, 200])


def test_random_patterns():
    chance = nc.connect.fixed_probability(
        1000, 1000, 0.05, lambda rng, n: rng.uniform(1, 2, n), self_connections=False
    )
    assert chance.nnz == pytest.approx(0.05 * 999_000, rel=0.02)
    assert not chance.diagonal().any()
    assert 1 <= chance.data.min() < chance.data.max() <= 2
    assert nc.connect.fixed_probability(4, 3, 1).toarray().all()
    assert nc.connect.fixed_probability(10**6, 10**6, 1e-8).nnz == pytest.approx(10**4, rel=0.05)
    assert (nc.connect.fixed_in_degree(30, 20, 7).toarray().astype(bool).sum(axis=1) == 7).all()
    assert (nc.connect.one_to_one(3, 2).toarray() == 2 * np.eye(3)).all()


@pytest.mark.parametrize("shape", [(9,), (4, 6)])
@pytest.mark.parametrize("periodic", [False, True])
def test_neighbourhoods_equal_all_pairs_by_distance(shape, periodic):
    places = np.indices(shape).reshape(len(shape), -1).T
    gaps = np.abs(places[:, None] - places)
    distance = np.linalg.norm(np.minimum(gaps, shape - gaps) if periodic else gaps, axis=2)
    ours = nc.connect.neighbourhood(shape, 2.5, lambda d: d, periodic)
    np.testing.assert_allclose(ours.toarray(), distance * (distance <= 2.5))


def test_analysis_of_clocks_and_of_noise():
    clocks = np.tile(np.arange(20_000)[:, None] % 50 == 0, 100)
    noise = np.random.default_rng(0).random(clocks.shape) < 0.02
    assert nc.analysis.firing_rates(clocks, 0.5) == pytest.approx(np.full(100, 40))
    assert set(nc.analysis.intervals(clocks, 0.5)[0]) == {25}
    assert (
        nc.analysis.interval_cv(clocks).max(),
        nc.analysis.synchrony(clocks, 0.5),
    ) == pytest.approx((0, 1))
    assert (
        nc.analysis.interval_cv(noise).mean(),
        nc.analysis.synchrony(noise, 0.5, 5),
    ) == pytest.approx((1, 0.1), rel=0.06)


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.float16])
def test_settings_of_narrow_types_encode_as_plain_numbers_do(kind):
    given = np.array([-100, 20, 100], kind) * kind(1 if kind is np.int8 else 320)

    def codes(steps, low, high):
        windowed = [code(steps, low, high) for code in (Rate, Latency, Phase)]
        return [*windowed, Population(steps, low, high).then(Rate(steps))]

    narrow = codes(np.uint8(200), given.min(), given.max())
    for ours, plain in zip(narrow, codes(200, given[0].item(), given[2].item()), strict=True):
        assert ours.resolution == plain.resolution
        np.testing.assert_array_equal(ours.encode(given), plain.encode(given.tolist()))
        np.testing.assert_allclose(ours.decode(ours.encode(given)), given, atol=plain.resolution)


def test_a_delta_code_follows_unsigned_samples_below_its_start():
    spikes = Delta(10, start=128).encode(np.array([128, 98, 148], np.uint8))
    assert spikes.tolist() == [[0, 0], [0, 3], [5, 0]]


def test_uneven_rows_and_arrays_of_objects_are_named():
    with pytest.raises(nc.InputError, match="rows differ in length"):
        Rate(4).encode([np.zeros(2), np.zeros(3)])
    with pytest.raises(nc.InputError, match="astype"):
        Rate(4).encode(np.array([0.5, 1], object))


@pytest.mark.parametrize("seed", [-1, 0.5, "a"])
def test_a_bad_seed_is_named(seed):
    for connect, sizes in (("one_to_one", [3]), ("fixed_probability", [3, 3, 0.5])):
        with pytest.raises(nc.InputError, match="seed is"):
            getattr(nc.connect, connect)(*sizes, seed=seed)
    with pytest.raises(nc.InputError, match="seed is"):
        nc.connect.fixed_in_degree(3, 3, 1, seed=seed)


def test_other_helpers_take_numbers_of_any_type():
    currents, neuron = [10, 60, 200, 250], {"bias": 100, "v_th": 150, "duration_ms": 100}
    plain = nc.analysis.f_i_curve(currents, **neuron)
    assert (np.diff(plain) > 0).all()
    np.testing.assert_array_equal(nc.analysis.f_i_curve(np.uint8(currents), **neuron), plain)
    assert nc.connect.fixed_probability(100, 100, np.int8(1), np.float16(0.5)).sum() == 5000
    assert nc.connect.one_to_one(12.0).nnz == 12
    assert Phase(16, period=8.0).decode(Phase(16, period=8).encode([1.0])) == [1]
