"""Events from cameras, from one-dimensional sensors and from the Heidelberg sets."""

import h5py
import numpy as np
import pytest

import neurocomp as nc
from tests.test_tables import inputs_for

# t, x, y, on; and each one's step, polarity, y and x at 0.5 ms a step.
EVENTS = [(10, 1, 2, True), (20, 3, 1, False), (1200, 0, 0, True)]
PLACES = [[0, 0, 1, 3], [0, 1, 2, 1], [2, 1, 0, 0]]


def write_heidelberg(path, times, units, labels, precision=np.float16):
    with h5py.File(path, "w") as file:
        for name, lists, kind in (("times", times, precision), ("units", units, np.uint16)):
            stored = file.create_dataset(f"spikes/{name}", (len(lists),), h5py.vlen_dtype(kind))
            for sample, own in enumerate(lists):
                stored[sample] = np.array(own, kind)
        file["labels"] = np.array(labels, np.uint16)
        file["extra/keys"] = np.array([b"zero", b"one"])
    return path


def test_binning_with_crop_and_downsampling():
    events = np.rec.fromarrays(
        [[10, 13, 13, 50], [20, 21, 21, 0], [500, 1499, 1500, 600], [0, 1, 1, 1]], names="x,y,t,p"
    )
    frames = nc.data.bin_events(events, (2, 1, 2), crop=(10, 20, 4, 2), downsample=2)
    assert np.argwhere(frames).tolist() == [[0, 0, 0, 0], [0, 1, 0, 1], [1, 1, 0, 1]]
    with pytest.raises(nc.InputError, match="crop= or downsample="):
        nc.data.bin_events(events, (2, 34, 34))


def test_real_recordings(data):
    folder = data / "nir-paper" / "cnn"
    events = nc.data.read_events(folder / "nmnist_test_bin" / "00002_label2.bin")
    np.testing.assert_array_equal(
        nc.data.bin_events(events, (2, 34, 34), steps=300),
        np.load(folder / "nmnist_test.npz")["input"][1],
    )
    pytest.importorskip("faery")
    for name, total, on in (
        ("sparklers_evt2.raw", 521_252, 185_861),
        ("sparklers_100k.aedat4", 100_000, 31_927),
    ):
        frames = nc.data.load_inputs(
            data / "events" / name, inputs_for((2, 120, 160)), downsample=4
        )
        assert (frames.sum(), frames[:, 1].sum()) == (total, on)


@pytest.mark.parametrize("suffix", [".csv", ".dat", ".es", ".raw", ".aedat4"])
def test_what_faery_writes_fills_shaped_and_flat_inputs(tmp_path, suffix):
    faery = pytest.importorskip("faery")
    stream = faery.events_stream_from_array(np.array(EVENTS, faery.EVENTS_DTYPE), (4, 3))
    stream.to_file(path := tmp_path / f"a{suffix}")
    frames = nc.data.load_inputs(path, inputs_for((2, 3, 4)))
    assert np.argwhere(frames).tolist() == PLACES
    np.testing.assert_array_equal(nc.data.load_inputs(path, inputs_for(24)), frames.reshape(3, 24))
    assert nc.data.read_events(path)["x"].tolist() == [1, 3, 0]


def test_the_dat_files_of_n_cars(tmp_path):
    pytest.importorskip("faery")
    words = np.array([(t, x | y << 14 | on << 28) for t, x, y, on in EVENTS], "<u4")
    top = b"% Data file containing Event2D events.\n% Version 2\n"
    (path := tmp_path / "obj_td.dat").write_bytes(top + b"\x00\x08" + words.tobytes())
    assert np.argwhere(nc.data.load_inputs(path, inputs_for((2, 3, 4)))).tolist() == PLACES
    for content, cause in (
        (b"\x00\x08" + words.tobytes()[:-3], "cut short"),
        (b"\x0e\x08" + words.tobytes(), "triggers"),
        (b"\x00\x08", "no events"),
    ):
        path.write_bytes(top + content)
        with pytest.raises(nc.FileError, match=cause):
            nc.data.read_events(path)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,y,polarity,timestamp\n1,2,1,10\n3,1,-1,20\n0,0,1,1200\n", {}),
        ("t_ms,x,y,p\n0.01,1,2,ON\n0.02,3,1,OFF\n1.2,0,0,ON\n", {}),
        ("5.00001 1 2 1\n5.00002 3 1 0\n5.0012 0 0 1\n", {"header": "t,x,y,p", "time_unit": "s"}),
    ],
)
def test_tables_of_events(tmp_path, text, options):
    (path := tmp_path / "events.txt").write_text(text)
    frames = nc.data.load_inputs(path, inputs_for((2, 3, 4)), **options)
    assert np.argwhere(frames).tolist() == PLACES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x,y,p\n0.001,1,2,1\n0.25,3,1,0\n", "may not be in microseconds"),
        ("time,x,y,p\n1,1,2,1\n25,3,1,0\n", "names no unit"),
        ("t,x,y,p\n1,1,2,1\n25,3,1,2\n", "needs a p of 0"),
        ("t,x,y\n1,1,2\n", "needs a p of 0"),
        ("sample,t,x,y,p\n0,1,1,2,1\n1,1,3,1,0\n", "no use for 'sample'"),
    ],
)
def test_doubtful_tables_of_events_are_refused(tmp_path, text, cause):
    (path := tmp_path / "events.csv").write_text(text)
    with pytest.raises(nc.FileError, match=cause):
        nc.data.load_inputs(path, inputs_for((2, 3, 4)))


def test_one_dimensional_sensors():
    events = np.array([(0, 5, 1), (1500, 2, 0)], [(name, int) for name in "txp"])
    for shape, options, places in (
        ((6,), {}, [[0, 5], [1, 2]]),
        ((1, 6), {}, [[0, 0, 5], [1, 0, 2]]),
        ((2, 6), {}, [[0, 1, 5], [1, 0, 2]]),
        ((2, 1, 3), {"downsample": 2}, [[0, 1, 0, 2], [1, 0, 0, 1]]),
        ((12,), {"sensor": (6, 1)}, [[0, 11], [1, 2]]),
    ):
        assert np.argwhere(nc.data.bin_events(events, shape, **options)).tolist() == places
    with pytest.raises(nc.InputError, match=r"sensor=\(6, 1\)"):
        nc.data.bin_events(events, (12,))


def test_a_flat_input_needs_the_size_of_the_sensor():
    events = np.rec.fromrecords(EVENTS, names="t,x,y,on")
    with pytest.raises(nc.InputError, match="sensor="):
        nc.data.bin_events(events, (24,))
    with pytest.raises(nc.InputError, match="not one of 25"):
        nc.data.bin_events(events, (25,), sensor=(4, 3))
    merged = nc.data.bin_events(events, (4,), sensor=(4, 3), downsample=2)
    assert merged.tolist() == [[0, 1, 1, 0], [1, 0, 0, 0]]


def test_n_mnist_into_a_flat_input(data):
    folder = data / "nir-paper" / "cnn"
    path, flat = folder / "nmnist_test_bin" / "00002_label2.bin", inputs_for(2312, dt=1)
    expected = np.load(folder / "nmnist_test.npz")["input"][1].reshape(300, -1)
    np.testing.assert_array_equal(nc.data.load_inputs(path, flat, 300), expected)


@pytest.mark.parametrize("precision", [np.float16, np.float32])
def test_heidelberg_sets(tmp_path, precision):
    rng = np.random.default_rng(0)
    times = [np.sort(rng.integers(20, 1024, n)) / 1024 for n in [0, *rng.integers(1, 300, 69)]]
    units = [rng.integers(0, 700, len(own)) for own in times]
    path = write_heidelberg(tmp_path / "shd.h5", times, units, range(70), precision)
    edges = np.arange(101) / 100, np.arange(0, 701, 5)
    expected = [np.histogram2d(*sample, edges)[0] for sample in zip(times, units, strict=True)]
    graph = inputs_for(140, dt=10)
    np.testing.assert_array_equal(nc.data.load_inputs(path, graph, downsample=5), expected)
    part = nc.data.load_inputs(path, graph, 30, samples=slice(65, 68), downsample=5)
    np.testing.assert_array_equal(part, np.array(expected)[65:68, :30])
    assert nc.data.load_labels(path, slice(65, 68)).tolist() == [65, 66, 67]


def test_heidelberg_sets_that_do_not_suit(tmp_path):
    path = write_heidelberg(tmp_path / "shd.h5", [[0.5], [1]], [[3], [699]], [0, 1])
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["events"] = [1, 2]
    for name, graph, options, cause in (
        (path, inputs_for(140), {}, "downsample="),
        (path, inputs_for(700, dt=1e-4), {}, "too many to hold at once.*samples="),
        (path, inputs_for(700), {"samples": slice(5, 9)}, "it has 2 samples"),
        (tmp_path / "other.h5", inputs_for(700), {}, "no spikes/times"),
    ):
        with pytest.raises(nc.FileError, match=cause):
            nc.data.load_inputs(name, graph, **options)
