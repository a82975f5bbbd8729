"""Connectomes as other tools and people write them: edge lists and adjacency matrices."""

import csv
import gzip
import re
from ast import literal_eval

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.frontend.graph import to_network

CYCLE = [("A", "B", 2), ("B", "C", -3), ("C", "A", 0.5)]


@pytest.fixture
def load(tmp_path):
    def read(text, name="edges.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return nc.load(tmp_path / name, **options)

    return read


def listed(graph, attribute="weight"):
    return sorted(graph.edges(data=attribute))


@pytest.mark.parametrize(
    "text",
    [
        "pre,post,weight,sign\nA,B,1.5,+\nB,007,2,-\n",
        "\ufeffPre;Post;Weight;Sign\r\nA;B;1,5;exc\r\n\r\nB;007;2;inh\r\n;;;\r\n",
        'Wiring of a worm,,,,\n,,,,\n"source","target","synapses","type",\n'
        "A, B ,1.5,excitatory,\nB,007,2,inhibitory,\n",
        "sep=;\nfrom;to;w\nA;B;1.5\nB;007;\N{MINUS SIGN}2",
        "\tpre\tpost\tweight\n0\tA\tB\t1,5\n1\tB\t007\t-2,0\n",
    ],
)
def test_edge_lists_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "edges.csv").write_bytes(text.encode())
    assert list(nc.load(tmp_path / "edges.csv", scale=2).edges(data="weight")) == [
        ("A", "B", 3),
        ("B", "007", -4),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'pre,post,weight\nA,B,"1,234"\n', "line 2.*decimal or group"),
        (b"pre;post;weight\nA;B;1.234\n", "line 2.*decimal or group"),
        (b"pre,post,weight\nA,B,1,5\n", "line 2 has more cells"),
        (b"pre,post,weight\nA,B,2\nB,A,\nA,C,1\n", "line 3 has nothing under 'weight'"),
        (b"pre,post,weight,synapses\nA,B,1,2\n", "weight='weight' or weight='synapses'"),
        (b"pre,post,area\nA,B,1\n", "weight='area'"),
        (b"a,b\nA,B\n", "source= and target="),
        (b"pre,post,nt_type\nA,B,GLUT\n", "signs="),
        ("pre,post\nA,é\n".encode("cp1252"), "UTF-8"),
        ("pre,post\nA,B\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_edge_lists_are_refused(tmp_path, text, cause):
    (tmp_path / "edges.csv").write_bytes(text)
    with pytest.raises(nc.FileError, match=cause):
        nc.load(tmp_path / "edges.csv")


@pytest.mark.parametrize(
    "top",
    [
        "",
        "pre post synapses\n",
        "# source target weight\n",
        "# source,target,weight\n",
        "# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\tWeight\n",
        "# columns = ['i', 'j', 'weight']\n",
        "# a small worm\n\n",
        "% asym weighted\n% 3 3 3\n",
        "The wiring of a worm\n\npre post weight\n",
    ],
)
@pytest.mark.parametrize("delimiter", [",", "\t", " ", "   ", ";"])
def test_no_edge_is_lost_whatever_is_above_it(load, top, delimiter):
    rows = "".join(delimiter.join(map(str, edge)) + "\n" for edge in CYCLE)
    assert listed(load(top + rows + "# the end\n")) == CYCLE


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# target source weight\nB A 2\nC B -3\nA C 0.5\n", {}),
        ("A B 2\nB C -3\nC A 0,5\n", {}),
        ('"pre" "post" "weight"\n"1" "A" "B" 2\n"2" "B" "C" -3\n"3" "C" "A" 0.5\n', {}),
        (",0,1,2\n0,A,B,2\n1,B,C,-3\n2,C,A,0.5\n", {}),
        ("0,1,2\nA,B,2\nB,C,-3\nC,A,0.5\n", {"header": True}),
        ("2,B,A,e\n3,C,B,i\n0.5,A,C,e\n", {"header": ["weight", "target", "source", "sign"]}),
        (
            "u,v,2019\nA,B,2\nB,C,-3\nC,A,.5\n",
            {"header": True, "source": "u", "target": "v", "weight": "2019"},
        ),
    ],
)
def test_other_layouts(load, text, options):
    assert listed(load(text, **options)) == CYCLE


def edge_sets(names):
    ends = st.tuples(st.sampled_from(names), st.sampled_from(names))
    return st.dictionaries(ends, st.integers(-99, 99).map(lambda n: n / 8), min_size=4)


@given(
    edges=edge_sets(["AVAL", "DA01", "x", "n_7"])
    | edge_sets(["0", "1", "2", "720575940621280688"]),
    name=st.sampled_from(["g.txt", "g.edgelist", "g.edgelist.gz"]),
    write=st.sampled_from([nx.write_weighted_edgelist, nx.write_edgelist]),
    delimiter=st.sampled_from(" ,\t"),
)
def test_what_networkx_writes(tmp_path, edges, name, write, delimiter):
    graph = nx.DiGraph([(*pair, {"weight": np.float64(own)}) for pair, own in edges.items()])
    write(graph, tmp_path / name, delimiter=delimiter)
    assert listed(nc.load(tmp_path / name)) == listed(graph)


def test_networkx_lists_without_weights_and_with_delays(tmp_path):
    graph = nx.DiGraph([("a", "b"), ("b", "c"), ("c", "a")])
    for data in (False, True):
        nx.write_edgelist(graph, tmp_path / "g.txt", data=data)
        assert listed(nc.load(tmp_path / "g.txt")) == [(*pair, 1) for pair in graph.edges]
    nx.set_edge_attributes(graph, 2.5, "delay")
    nx.write_edgelist(graph, tmp_path / "g.txt")
    assert listed(nc.load(tmp_path / "g.txt"), "delay") == listed(graph, "delay")


def test_numpy_writes_names_as_floats(tmp_path):
    rows = [[0, 1, 0.5], [1, 2, -1], [2, 10, 3], [10, 0, 1]]
    np.savetxt(tmp_path / "g.txt", rows)
    assert listed(nc.load(tmp_path / "g.txt")) == sorted((str(a), str(b), w) for a, b, w in rows)


@pytest.mark.parametrize(
    "text",
    [
        "A\tB\t2\t1\nB\tC\t3\t1\nC\tA\t4\t1\n",
        "A,B\nC,D\nE,F\n",
        "A,B,chemical\nB,C,chemical\nC,A,gap\n",
        "1 2 5\n2 3 6\n3 1 7\n",
        "pre,post,1\npost,out,2\nout,pre,3\n",
    ],
)
def test_the_advice_on_a_missing_header_keeps_the_first_edge(load, text):
    with pytest.raises(nc.FileError) as refusal:
        load(text)
    header = literal_eval(re.search(r"header=('.*?')", str(refusal.value))[1])
    weight = {} if "weight" in header else {"weight": False}
    assert load(text, header=header, **weight).number_of_edges() == 3


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("A,B,2\nB,C,3\n", {"source": "A", "target": "B"}, "first row holds values"),
        ("A,B\nB,C\n", {"source": "A", "target": "B"}, "looks like an edge"),
        ("pre,post\nA,B\n", {"header": "source,target"}, "a header already"),
        ("A,B,2\n", {"header": "source,target"}, "3 columns, but header= names 2"),
        ("A,,\nB,C,1\nC,A,2\n", {}, "line 1 is no title"),
        ("0,1,2\nA,B,2\n", {}, "values or column numbers"),
        ("pre post weight\nA B\t2\nB C\t3\n", {}, "one delimiter"),
        ("pre post weight\nA B 2\nB 3\nC A 1\n", {}, "line 3 has 2 cells"),
        ("pre,post\nA,B\npre,post\nB,C\n", {}, "line 3 repeats the header"),
        ("pre,post,w\nA,B,1\n#B,C,2\n", {}, "line 3.*comment"),
        ("pre,post,w\nA,B,1\nB,C,2\nTotal,all,3\n", {}, "line 4 is a total"),
        ("pre,post,,w\nA,B,inh,1\n", {}, "column 3, which has no name"),
        ("pre,post\n7.20576E+17,7.20576E+17\n", {}, "lost digits"),
        ("pre,post,w,layer\nA,B,1,I\nB,A,1,E\n", {}, "sign='layer'"),
        ("pre,post,w,type\nA,B,1,GABA\n", {}, "sign='type'"),
        ("pre,post,w,type\nA,B,1,IE\n", {}, "sign='type'"),
        ("pre,post,w,top_nt\nA,B,1,glut\n", {}, "sign='top_nt'"),
        ("pre,post,w,sign,inhibitory\nA,B,1,+,1\n", {}, "sign='sign' or sign='inhibitory'"),
        ("pre,post,w\nA,B,1\n", {"signs": {"GABA": -1}}, "sign="),
        ("pre,post,w,receptor\nA,B,1,2\n", {}, "port='receptor'"),
        ("pre,post,w,axonDelay\nA,B,1,2\n", {}, "delay='axonDelay'"),
        ("pre,post,w,delay_steps\nA,B,1,2\n", {}, "counts steps"),
        ("pre,post,w,delay_ms\nA,B,1,2\n", {"time_unit": "s"}, "is in ms"),
        ("pre,post,w,delay (min)\nA,B,1,2\n", {"delay": "delay (min)"}, "what unit"),
        ("pre,post,w,dealy\nA,B,1,2\n", {}, "ignore='dealy'"),
        ("pre,post,w,mask\nA,B,1,0\n", {}, "ignore='mask'"),
        (",A,B\nA,0,1\nB,2,0\n", {}, "rows='source'"),
        (",a,b\nA,0,1\nB,2,0\n", {"rows": "source"}, "spell them alike"),
        (",X1,X2\n1,0,1\n2,2,0\n", {"rows": "source"}, "spell them alike"),
        (",A,B\nA,0,\nB,2,0\n", {"rows": "source"}, "line 2 has nothing"),
        (",A,B\nA,0,1\nA,2,0\n", {"rows": "source"}, "name of its own"),
        (",A,B\nA,0,1\nB,2,0\nTotal,2,1\n", {"rows": "source"}, "total"),
        ("0,1,5\n2,0,0\n", {"rows": "source"}, "not square"),
    ],
)
def test_what_could_be_misread_is_refused(load, text, options, cause):
    with pytest.raises(nc.FileError, match=cause):
        load(text, **options)


@pytest.mark.parametrize(
    ("title", "cells", "options", "weights"),
    [
        ("inhibitory", "True False", {}, [-2, 2]),
        ("is_inh", "1 0", {}, [-2, 2]),
        ("Excitatory", "-1 1", {}, [-2, 2]),
        ("excitatory", "no yes", {}, [-2, 2]),
        ("E/I", "I E", {}, [-2, 2]),
        ("pre_type", "I E", {}, [-2, 2]),
        ("receptor_type", "inhibitory excitatory", {"sign": "receptor_type"}, [-2, 2]),
        ("nt_type", "GABA ", {"signs": {"gaba": -1, "": 1}}, [-2, 2]),
        ("post_type", "inhibitory excitatory", {}, [2, 2]),
        ("port", "inh exc", {}, [2, 2]),
        ("port", "inh exc", {"port": False}, [2, 2]),
        ("inhibitory", "True False", {"sign": False}, [2, 2]),
        ("mask", "0 1", {"ignore": "mask"}, [2, 2]),
    ],
)
def test_signs(load, title, cells, options, weights):
    first, second = cells.split(" ")
    graph = load(f"pre,post,weight,{title}\na,b,2,{first}\nb,c,2,{second}\n", **options)
    assert [weight for *_, weight in listed(graph)] == weights


@pytest.mark.parametrize(
    ("title", "cell", "options"),
    [
        ("latency", "5", {}),
        ("Delay (s)", "0.005", {}),
        ("delay_µs", "5000", {}),
        ("delay", "0.005", {"time_unit": "s"}),
        ("axonal_delay", "5", {"delay": "axonal_delay"}),
    ],
)
def test_delays_come_in_ms(load, title, cell, options):
    graph = load(f"pre,post,weight,{title}\na,b,2,{cell}\n", **options)
    assert dict(graph.edges["a", "b"]) == {"weight": 2, "delay": pytest.approx(5)}


def test_a_delay_in_seconds_does_not_pass_for_ms(load):
    with pytest.raises(nc.GraphError, match="delay"):
        to_network(load("pre,post,weight,delay\na,b,2,0.005\n"))


def test_ports_and_weight_formats_reach_the_network(load):
    graph = load("pre,post,weight,port\na,b,2,inh\nb,a,2,\n")
    nx.set_node_attributes(graph, "conductance_lif", "model")
    assert sorted(own.port for own in to_network(graph).projections) == ["exc", "inh"]
    assert listed(load("pre,post,w,weight_exp\na,b,2,3\n"), "weight_exp") == [("a", "b", 3)]


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,0,2,0\nB,0,0,-3\nC,0.5,0,0\n",
        "neuron;C;A;B\nA;;;2\nB;-3;;\nC;;0,5;\n",
        "A,B,C\n0,2,0\n0,0,-3\n0.5,0,0\n",
        "A,0,2,0\nB,0,0,-3\nC,0.5,0,0\n",
        '"A" "B" "C"\n"A" 0 2 0\n"B" 0 0 -3\n"C" 0.5 0 0\n',
    ],
)
def test_matrices(load, text):
    assert listed(load(text, rows="source")) == CYCLE
    assert listed(load(text, rows="target", scale=2)) == sorted((b, a, 2 * w) for a, b, w in CYCLE)
    with pytest.raises(nc.FileError, match="rows='source'"):
        load(text)


def test_matrices_of_numbered_neurons(load):
    for corner in ("", "id"):
        graph = load(f"{corner},7,8,9\n7,0,2,0\n8,1,0,0\n9,0,0,0\n", rows="source")
        assert (list(graph), listed(graph)) == (["7", "8", "9"], [("7", "8", 2), ("8", "7", 1)])


def test_a_real_connectome_in_every_form(data, tmp_path):
    worm = data / "connectome" / "celegans_white1986.tsv"
    with worm.open() as file:
        rows = [(a, b, int(count)) for a, b, _, count in list(csv.reader(file, "excel-tab"))[1:]]
    (tmp_path / "w.tsv.gz").write_bytes(gzip.compress(worm.read_bytes()))
    (tmp_path / "w.txt").write_text("".join(f"{a} {b} {count}\n" for a, b, count in rows))
    for path in (worm, tmp_path / "w.tsv.gz", tmp_path / "w.txt"):
        assert listed(nc.load(path)) == sorted(rows)
    fly = nx.read_graphml(data / "connectome" / "drosophila_mushroom_body_left.graphml")
    np.savetxt(tmp_path / "fly.txt", matrix := nx.to_numpy_array(fly))
    read = nc.load(tmp_path / "fly.txt", rows="source")
    np.testing.assert_array_equal(nx.to_numpy_array(read), matrix)


def test_parquet(tmp_path):
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    big = 720575940621280688  # Neighbours that a float could not tell apart.
    columns = {
        "pre_root_id": [big, big + 1, big],
        "post_root_id": [big + 1, big, big + 2],
        "syn_count": arrow.array([5, 6, 0.5], arrow.float32()),
        "nt_type": ["ACH", "GABA", None],
        "__index_level_0__": [4, 9, 2],
    }
    parquet.write_table(arrow.table(columns), path := tmp_path / "e.parquet", row_group_size=2)
    assert listed(nc.load(path, signs={"ACH": 1, "GABA": -1, "": 1})) == [
        (str(big), str(big + 1), 5),
        (str(big), str(big + 2), 0.5),
        (str(big + 1), str(big), -6),
    ]
    parquet.write_table(arrow.table(columns | {"syn_count": [1, None, 2]}), path)
    with pytest.raises(nc.FileError, match="2 has nothing under 'syn_count'"):
        nc.load(path, sign=False)


def test_sizes_past_a_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("neurocomp.formats.table_files.MAX_TEXT_BYTES", 1000)
    monkeypatch.setattr("neurocomp.formats.table_files.MAX_ROWS", 50)
    for rows, cause in ((500, "unpacks to more"), (100, "100 rows; the limit is 50")):
        (tmp_path / "e.csv.gz").write_bytes(gzip.compress(b"a,b,1\n" * rows))
        with pytest.raises(nc.FileError, match=cause):
            nc.load(tmp_path / "e.csv.gz")
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    parquet.write_table(arrow.table({"pre": [1] * 99, "post": [2] * 99}), tmp_path / "e.parquet")
    with pytest.raises(nc.FileError, match="99 rows; the limit is 50"):
        nc.load(tmp_path / "e.parquet")


@pytest.mark.parametrize(
    ("text", "options", "attribute", "expected"),
    [
        ('"","V1","V2"\n"1",0,2\n"2",3,0\n', {"rows": "source"}, "weight", ["122", "213"]),
        ("# source target delay\n# made on Monday\n3 1 5\n", {}, "delay", ["315"]),
        ("# post pre w\n0,1,2\n1,2,3\n", {}, "weight", ["102", "213"]),
        ("pre,post,w,psp\n1,2,3,EPSP\n2,1,4,IPSP\n", {}, "weight", ["123", "21-4"]),
        (
            "0,1,2\n1,2,2\n2,3,2\n3,0,2\n".replace(",", " "),
            {},
            "weight",
            ["012", "122", "232", "302"],
        ),
        (
            "0,0,1\n1,1,2\n2,2,0\n3,2,1\n",
            {"header": ",source,target"},
            "weight",
            ["011", "121", "201", "211"],
        ),
    ],
)
def test_defaults_of_other_tools_are_read_as_they_are_meant(
    load, text, options, attribute, expected
):
    edges = listed(load(text, **options), attribute)
    assert [f"{source}{target}{value:g}" for source, target, value in edges] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0,1\n1,1,2\n2,2,0\n3,2,1\n", "counts the rows"),
        ("0.12 0.5 0.3\n1.5 0.1 0.2\n", "no header"),
        ("pre,post\n1,2\nNA,3\n", "lost value"),
        ("Source,Target,Type\na,b,Undirected\n", "undirected"),
    ],
)
def test_what_only_looks_like_directed_edges_is_refused(load, text, cause):
    with pytest.raises(nc.FileError, match=cause):
        load(text)


@pytest.mark.parametrize("comment", ["% sym unweighted", "# Undirected graph: roads.txt"])
def test_an_undirected_list_is_not_read_one_way(tmp_path, comment):
    (path := tmp_path / "net.txt").write_text(f"{comment}\n1 2\n2 3\n3 3\n")
    with pytest.raises(nc.FileError, match="undirected=True"):
        nc.load(path)
    assert sorted(map("".join, nc.load(path, undirected=True).edges())) == [
        "12",
        "21",
        "23",
        "32",
        "33",
    ]
    assert len(nc.load(path, undirected=False).edges) == 3


def test_an_adjacency_list_and_repeated_column_numbers_are_not_read_as_edges(tmp_path):
    nx.write_adjlist(nx.complete_graph(3, nx.DiGraph), path := tmp_path / "net.txt")
    with pytest.raises(nc.FileError, match="adjacency list"):
        nc.load(path)
    path.write_text("0,1\n0,1\n1,2\n2,3\n")
    with pytest.raises(nc.FileError, match="header=True"):
        nc.load(path)
    assert len(nc.load(path, header=True).edges) == 3
