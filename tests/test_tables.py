"""Inputs and labels from tables: spike lists, a row for each step, and their clocks."""

import gzip

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc

RASTER = [[0, 0], [0, 2], [0, 0], [1, 0]]


def inputs_for(size, kind="spikes", dt=0.5):
    graph = nx.DiGraph(dt=dt)
    graph.add_node("in", model="input", size=size, kind=kind)
    return graph


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "in.csv").write_text(text, "utf-8")
        return tmp_path / "in.csv"

    return write


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("step,neuron\n3,0\n1,1\n1,1\n", {}),
        ("Neuron;time_ms;count\n1;0,5;2\n0;1,5;1", {}),
        ("step,neuron,note\n3,0,late\n1,1,\n1,1,again\n", {}),
        ("index,step,neuron\n0,3,0\n1,1,1\n2,1,1\n", {}),
        ("# NEST version: 3.6\nsender\ttime_ms\n0\t1.500\n1\t0.500\n1\t0.500\n", {}),
        ("unit,Spike time (s)\n0,0.0015\n1,5e-4\n1,0.0005\n", {}),
        ("i,t [µs]\n0,1500\n1,500\n1,500\n", {}),
        ("neuron,time\n0,0.0015\n1,0.0005\n1,0.0005\n", {"time_unit": "s"}),
        ("neuron,time\n0,3\n1,1\n1,1\n", {"time_unit": "steps"}),
        ("0 1.5\n1 0.5\n1 0.5\n", {"header": "neuron,time_ms"}),
        ("neuron,step,mV\n0,3,9\n1,1,8\n1,1,7\n", {"columns": "neuron"}),
        (",0,1\n0,0,0\n1,0,2\n2,0,0\n3,1,0", {}),
        ("a,b\nFALSE,0\nFALSE,2\nFALSE,0\nTRUE,0", {}),
        ("a,place,b\n0,x,0\n0,x,2\n0,y,0\n1,y,0", {}),
        ("0 0\n0 2\n\n0 0\n1 0\n", {}),
        ("time,a,b\n0,0,0\n0.5,0,2\n1,0,0\n1.5,1,0", {}),
        ("time,a,b\n7,0,0\n7.0005,0,2\n7.001,0,0\n7.0015,1,0", {}),
        ("time,a,b\n0,0,0\n1,0,2\n2,0,0\n3,1,0", {"time_unit": "steps"}),
        ("index,time_ms,a,b\n0,0,0,0\n1,0.5,0,2\n2,1,0,0\n3,1.5,1,0", {}),
        ("step,x,y\n0,0,0\n1,0,2\n2,0,0\n3,1,0", {}),
        ("step,b,label,a\n0,0,7,0\n1,2,7,0\n2,0,7,0\n3,0,7,1", {"columns": ["a", "b"]}),
    ],
)
def test_spike_lists_and_sensor_tables(file, text, options):
    assert nc.data.load_inputs(file(text), inputs_for(2), **options).tolist() == RASTER


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,0\n0,0\n,\n0,1\n", "line 4 is blank"),
        ("0,1,2\n0,0,0\n", "values or column numbers"),
        ("0,1\n0.5,0.25\n", "values or column numbers"),
        ("NaN,1\n0,1\n", "line 1 has 'NaN'"),
        ("(1.5),1\n0,1\n", r"line 1 has '\(1.5\)'"),
        ("#DIV/0!,1\n0,1\n", "line 1 has '#DIV/0!'"),
        ("place,440,880\nx,0,1\n", "header=True"),
        ("0,5\n1,12\n0,20\n", "may list spikes"),
        ("ch1,ch0\n0,1\n", "columns='ch0,ch1'"),
        ("time_ms,a,b\n0,1,0\n10,0,1\n", "moves by 10 at line 3.*dt=10 "),
        ("time_s,a,b\n0,1,0\n0.00025,0,1\n0.0005,0,1\n", "dt=0.25 "),
        ("time_ms,a,b\n0,1,0\n0.6,0,1\n1.2,0,1\n1.8,0,1\n", "dt=0.6 "),
        ("time,a,b\n0,1,0\n1,0,1\n", "what unit"),
        ("Time (min),a,b\n0,1,0\n0.5,0,1\n", "what unit"),
        (",a,b\n0.0,1,0\n0.01,0,1\n", "what unit"),
        ("date,a,b\n2024-01-01,1,0\n2024-01-02,0,1\n", "time_unit='steps'"),
        ("neuron,time\n0,0.001\n1,0.015\n0,0.2\n", "may be seconds"),
        ("neuron,time\n0,1.25\n1,17.5\n0,59.9\n", "may be seconds"),
        ("neuron,timestamp\n0,250000\n", "what unit"),
        ("neuron,step,polarity\n0,1,OFF\n", "no use for 'polarity'"),
        ("neuron,step,weight\n0,1,0.5\n", "no use for 'weight'"),
    ],
)
def test_ambiguous_inputs_are_refused(file, text, cause):
    with pytest.raises(nc.FileError, match=cause):
        nc.data.load_inputs(file(text), inputs_for(2))


def test_a_bare_time_in_whole_numbers_is_in_ms(file):
    spikes = nc.data.load_inputs(file("neuron,time\n0,5\n1,12\n"), inputs_for(2))
    assert np.argwhere(spikes).tolist() == [[10, 0], [24, 1]]


@given(
    spacing=st.sampled_from([0.1, 0.25, 0.45, 0.5, 0.55, 1, 1000 / 360]),
    clock=st.sampled_from([("time_ms", 1), ("time_s", 1e-3), ("t_us", 1e3), ("time", 1e-3)]),
)
def test_a_table_is_read_only_at_its_own_rate(tmp_path, spacing, clock):
    values, (title, factor) = np.arange(50) / 8, clock
    table = np.c_[np.arange(50) * spacing * factor, values]
    np.savetxt(path := tmp_path / "in.txt", table, header=f"{title} I")
    read = nc.data.load_inputs(path, inputs_for(1, "current", spacing))
    assert read.ravel().tolist() == values.tolist()
    with pytest.raises(nc.FileError, match="one step"):
        nc.data.load_inputs(path, inputs_for(1, "current", spacing * 1.1))


def test_columns_and_spikes_go_to_the_nodes_that_they_name(file):
    graph = nx.DiGraph()
    graph.add_nodes_from(["left", "right"], model="input")
    for text in ("Right,Left\n0,0\n2,0\n0,0\n0,1\n", "neuron,step\nright,1\nleft,3\nright,1\n"):
        assert nc.data.load_inputs(file(text), graph).tolist() == RASTER
    with pytest.raises(nc.FileError, match="only some"):
        nc.data.load_inputs(file("right,lfet\n0,1\n"), graph)


def test_single_columns(file):
    current = inputs_for(1, "current")
    for text in ("I\n0,5\n1,25\n", "0.5\n1.25\n\n", "I\n\n0.5\n\n1.25\n", "step,T\n0,.5\n1,1.25"):
        assert nc.data.load_inputs(file(text), current).ravel().tolist() == [0.5, 1.25]
    for text in ("I\n1\n\n2\n3\n", "I\n\n1\n2\n", 'I\n1\n2\n""\n'):
        with pytest.raises(nc.FileError, match="is blank"):
            nc.data.load_inputs(file(text), current)


def test_wide_gzipped_and_parquet_tables(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 6000))
    np.savetxt(tmp_path / "in.txt.gz", values)
    read = nc.data.load_inputs(tmp_path / "in.txt.gz", inputs_for(6000, "current"))
    np.testing.assert_array_equal(read, values)
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    spikes = arrow.table({"neuron": [0, 1, 1], "time_s": [0.0015, 0.0005, 0.0005]})
    parquet.write_table(spikes, tmp_path / "in.parquet")
    assert nc.data.load_inputs(tmp_path / "in.parquet", inputs_for(2)).tolist() == RASTER


def test_an_option_that_cannot_apply_is_refused(tmp_path, file):
    np.save(tmp_path / "in.npy", RASTER)
    for path, options in (
        (tmp_path / "in.npy", {"time_unit": "s"}),
        (tmp_path / "in.npy", {"columns": "a"}),
        (file("a,b\n0,1\n"), {"time_unit": "s"}),
        (file("a,b\n0,1\n"), {"downsampel": 2}),
    ):
        with pytest.raises(nc.FileError, match=next(iter(options))):
            nc.data.load_inputs(path, inputs_for(2), **options)


@pytest.mark.parametrize(
    "text",
    [
        "1\n0\n2\n",
        "# label\n1\n0\n2\n",
        "Test set\n\nlabel\n1\n0\n2\n",
        "name,label\n,1\n,0\n,2\n",
        ",0\n7,1\n3,0\n5,2\n",
        "sample label\n0 1\n1 0\n2 2\n",
    ],
)
def test_labels(tmp_path, file, text):
    assert nc.data.load_labels(file(text)).tolist() == [1, 0, 2]
    (tmp_path / "y.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert nc.data.load_labels(tmp_path / "y.csv.gz", slice(1, None)).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\n1,\n2,\n", "line 2 has nothing under 'label'"),
        ("n/a\n1\n0\n", "line 1 has 'n/a'"),
        ("about 1\n1\n0\n", "a label or a title"),
        ("label\n1\n\n0\n2\n", "line 3 is blank"),
        ("name,label\na,1\nb,2\nTotal,3\n", "line 4 is a total"),
        ("sample,label\n1,0\n0,1\n", "out of order"),
    ],
)
def test_doubtful_labels_are_refused(file, text, cause):
    with pytest.raises(nc.FileError, match=cause):
        nc.data.load_labels(file(text))


@pytest.mark.parametrize("titles", ["c (mV),a (mV),b (mV)", "c_mV,a_mV,b_mV", "c [m/s],a,b [1/s]"])
def test_a_unit_does_not_hide_the_name_of_a_column(file, titles):
    graph = nx.DiGraph()
    graph.add_nodes_from("abc", model="input", kind="current")
    assert nc.data.load_inputs(file(f"{titles}\n3,1,2\n"), graph).tolist() == [[1, 2, 3]]


def test_a_spike_late_in_the_last_step_is_kept(tmp_path):
    (tmp_path / "spikes.dat").write_text("# NEST version: 3.6\nsender\ttime_ms\n0\t9.7\n0\t10.0\n")
    spikes = nc.data.load_inputs(tmp_path / "spikes.dat", inputs_for(1, dt=1), steps=10)
    assert spikes.ravel().tolist() == [0] * 9 + [1]


def test_a_row_index_without_a_header_is_no_input(file):
    path = file("".join(f"{row},1\n" for row in range(6)))
    with pytest.raises(nc.FileError, match="counts the rows"):
        nc.data.load_inputs(path, inputs_for(2, "current"))
    assert nc.data.load_inputs(path, inputs_for(2, "current"), header=False)[-1].tolist() == [5, 1]
    assert nc.data.load_labels(file("0\n2\n1\n"), header=True).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "asked", "options"),
    [
        (
            "# times in seconds\nneuron,time\n0,3\n1,1\n1,1\n",
            "comment says",
            {"time_unit": "steps"},
        ),
        ("sender,step\n8,1\n7,3\n8,1\n", "first_neuron", {"first_neuron": 7}),
        ("neuron,step\n2,1\n1,3\n2,1\n", "first_neuron", {"first_neuron": 1}),
        ("trial,neuron,step\n1,1,1\n1,0,3\n1,1,1\n", "first_sample=1", {"first_sample": 1}),
    ],
)
def test_a_unit_or_a_first_number_in_doubt_is_asked_for(file, text, asked, options):
    with pytest.raises(nc.FileError, match=asked):
        nc.data.load_inputs(file(text), inputs_for(2))
    assert nc.data.load_inputs(file(text), inputs_for(2), **options).squeeze().tolist() == RASTER


def test_pandas_number_over_one_column_of_fractions_is_no_step(file):
    path, graph = file("0\n0.25\n1.0\n"), inputs_for(1, "current")
    with pytest.raises(nc.FileError, match="header=True"):
        nc.data.load_inputs(path, graph)
    assert nc.data.load_inputs(path, graph, header=True).tolist() == [[0.25], [1.0]]


def test_events_in_whole_milliseconds_are_not_taken_for_microseconds(file):
    rows = "".join(f"{t},{t % 4},{t % 3},1\n" for t in range(300))
    path, graph = file(f"t,x,y,p\n{rows}"), inputs_for((2, 4, 4), dt=1.0)
    with pytest.raises(nc.FileError, match="too short"):
        nc.data.load_inputs(path, graph)
    assert len(nc.data.load_inputs(path, graph, time_unit="ms")) == 300


@pytest.mark.parametrize(
    "comment", ["time: s", "time / us", "time in units of 0.1 ms", "times are in samples at 30 kHz"]
)
@pytest.mark.parametrize("layout", ["# {}\nneuron,time\n1,10\n", "neuron,time\n1,10\n# {}\n"])
def test_a_comment_on_the_unit_of_time_is_never_passed_over(file, comment, layout):
    with pytest.raises(nc.FileError, match="comment says"):
        nc.data.load_inputs(file(layout.format(comment)), inputs_for(2))
    assert len(nc.data.load_inputs(file(layout.format("time in ms")), inputs_for(2))) == 21


@pytest.mark.parametrize("title", ["id", "trial_id", ""])
def test_labels_whose_ids_are_out_of_order_are_refused(file, title):
    with pytest.raises(nc.FileError, match="out of order"):
        nc.data.load_labels(file(f"{title},label\n2,1\n0,2\n1,0\n"))


def test_a_column_of_labels_is_no_input_unless_it_is_picked(file):
    path, graph = file("a,label\n0.5,1\n"), inputs_for(2, "current")
    with pytest.raises(nc.FileError, match="columns="):
        nc.data.load_inputs(path, graph)
    assert nc.data.load_inputs(path, graph, columns="a,label").tolist() == [[0.5, 1]]
