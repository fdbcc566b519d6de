"""Tests the detection of delimiters, comments and title lines in delimited text."""

import csv
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from tabular_inputs import EDGE_CSV, EDGE_ROWS, EXPECTED_EDGES, NODE_CSV, get_edge_ids, write_file

from partgcl import InputError
from partgcl.data import read_graph

EDGE_CELLS = [row.split(",") for row in EDGE_ROWS.split()]
R_STYLE_ROWS = "".join(f'"{index}" {" ".join(cells)}\n' for index, cells in enumerate(EDGE_CELLS))
NODE_IDS = st.one_of(
    st.integers(0, 30).map(str),
    st.text("ab0,;é\"' =", min_size=1, max_size=4).filter(lambda text: text == text.strip()),
)


@pytest.mark.parametrize(
    "text",
    [
        EDGE_CSV,
        EDGE_ROWS,
        "a friend,their friend,Weight\n" + EDGE_ROWS,
        "\ufeff" + EDGE_CSV.replace("source,target", "From Node ID,To Node ID"),
        EDGE_CSV.replace("source,target", "user_1,user_2"),
        EDGE_CSV.replace(",", "\t"),
        EDGE_CSV.replace(",", " "),
        EDGE_CSV.replace(",", "  \t ").replace("\n", " \n  "),
        EDGE_CSV.replace(",", ";").replace(".", ","),
        EDGE_CSV.replace(",", " , "),
        EDGE_CSV.replace("\n", "\r"),
        EDGE_CSV.replace("\n", "\n\n,,\n"),
        EDGE_CSV.rstrip(),
        "# friends, 2024, by hand\n% more\n" + EDGE_CSV.replace("7,NA", "# a remark, with, commas\n#another\n7,NA"),
        "# " + EDGE_CSV,
        "Friends, old, and new\n\n" + EDGE_CSV,
        "sep=,\n" + EDGE_CSV,
        '"from" "to" "weight"\n' + R_STYLE_ROWS,
        EDGE_CSV.replace("source,target", ":START_ID(Person),:END_ID(Person)"),
        "".join(f"{source},{target},{{'weight': {weight}}}\n" for source, target, weight in EDGE_CELLS),
        EDGE_CSV.replace("7,NA", "source,target,weight\n7,NA"),
        "ann bob {'weight': 1.5}\nbob 007 {'weight': 2}\n7 NA {'kind': 'x', 'weight': 3}\nann 7 {'weight': 4}\n",
    ],
    ids=repr,
)
def test_edge_list_dialects_parse_to_the_same_graph(text):
    graph = read_graph(write_file(text, "edges.txt"))
    assert get_edge_ids(graph) == EXPECTED_EDGES
    assert graph.ids.tolist() == ["ann", "bob", "007", "7", "NA"]
    assert graph.attributes["edge_weight"].tolist() == [1.5, 2, 3, 4]


@pytest.mark.parametrize(
    "text",
    [
        NODE_CSV,
        NODE_CSV.replace(",", "\t"),
        NODE_CSV.replace(",", ";").replace(".", ","),
        NODE_CSV.replace(",", " , "),
        NODE_CSV.replace("\n", "\r\n"),
        NODE_CSV.replace("\n", ",\n"),
        NODE_CSV.replace("\n", "\n\n  \n,,,\n"),
        NODE_CSV.replace("id", "ID").replace("label", "Label").replace("cat", "Cat"),
        NODE_CSV.replace("id", ""),
        NODE_CSV.replace("id", ",id").replace("\n", "\n1,", 3),
        "\ufeff" + NODE_CSV,
        "My animals\n\n" + NODE_CSV,
        "My animals,,,\n" + NODE_CSV,
    ],
    ids=repr,
)
def test_node_table_dialects_parse_to_the_same_graph(text):
    graph = read_graph(write_file(text))
    assert graph.x.tolist() == [[1.5, 2], [-3, 400], [0.25, 6]]
    assert graph.ids.tolist() == ["007", "7", "NA"]
    assert graph.y.tolist() == [0, 1, -1]
    assert graph.num_edges == 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edges=st.lists(st.tuples(NODE_IDS, NODE_IDS), min_size=1, max_size=20), delimiter=st.sampled_from(",;\t|"))
@example(edges=[("0", ";"), ("1", ";")], delimiter="|")
def test_arbitrary_ids_round_trip(edges, delimiter):
    with Path("edges.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("source", "target"), *edges])
    assert get_edge_ids(read_graph("edges.csv")) == edges


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (" \n,\n", "no rows"),
        ("1,2\n3,4\n5\n6,7\n", "same columns"),
        ("a,b\n1,2\n3,4\n5\n", "same columns"),
        ('from,"to\na,b\nb,c\n', "not closed"),
        ("a b\nb e\nb c 2\nc d 3\nd a 1\na c 2\n", "same columns"),
        ("a  b 1\nb e\nb c 2\n", "same columns.*'b e'"),
        ("% sym dynamic\n1 2 1\n1 2 -1\n", "dynamic KONECT"),
        (NODE_CSV.encode("utf-16"), "--encoding"),
        (("source,target\n" + "a,b\n" * 500 + "é,b\n").encode("cp1252"), "--encoding"),
    ],
)
def test_invalid_file_raises_input_error(content, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(content))


RING_EDGES = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")]


@pytest.mark.parametrize(
    "text",
    [
        'source,target,text\na,b,ok\nb,c,"see\n# todo"\nc,d,ok\nd,a,ok\n',
        'source\ttarget\ttext\na\tb\tok\nb\tc\t"Hello he said\nc\td\tok\nd\ta\tok\n',
        'source\ttarget\ttext\na\tb\tok\nb\tc\t"two\nlines"\nc\td\tok\nd\ta\tok\n',
        "source,target,tags\na,b,x|y\nb,c,x|x\nc,d,y|z\nd,a,z|y\n",
        "source,target\na,b,\nb,c,\nc,d,\nd,a,\n",
        'source, target\n"a", "b"\n"b", "c"\n"c", "d"\n"d", "a"\n',
        "a b # first\n# comment\nb c\n#note\nc d\nd a\n",
    ],
    ids=repr,
)
def test_special_characters_in_cells_lose_no_row(text):
    assert get_edge_ids(read_graph(write_file(text))) == RING_EDGES


def test_konect_file_needs_no_options_and_may_declare_two_sides():
    rows = "1 2\t1\t1095000000\n2 3\t2\t1095000600\n3 1\t3\t1095001200\n"
    graph = read_graph(write_file("% sym positive\n" + rows, "out.friends"))
    assert get_edge_ids(graph) == [("1", "2"), ("2", "3"), ("3", "1")]
    assert graph.attributes["edge_weight"].tolist() == [1, 2, 3]
    assert read_graph(write_file("% bip positive\n% 3 3 3\n" + rows, "out.ratings")).num_nodes == 6


@pytest.mark.parametrize(
    ("text", "flag", "options", "expected_edges"),
    [
        ("a,b,x|y\nb,a,x|z\n", "--delimiter ','", {"delimiter": ","}, ["ab", "ba"]),
        ('from,to,text\na,b,"x\nb,c,y\n', "--no-quotes", {"quotes": False}, ["ab", "bc"]),
        ('from\tto\ttext\na\tb\t"x\nb\tc\ty"\n', "--no-quotes", {"quotes": False}, ["ab", "bc"]),
        ('from\tto\ttext\na\tb\t"x\nb\tc\ty"\n', "--quotes", {"quotes": True}, ["ab"]),
        ("from,to\n1,2\n#4,2\n3,1\n", "--comments", {"comments": True}, ["12", "31"]),
        ("from,to\n1,2\n#REF!,2\n3,1\n", "--no-comments", {"comments": False}, ["12", ("#REF!", "2"), "31"]),
        ("from,to\nx,a;b\ny,a\nz,b\n", "--list-separator ';'", {"list_separator": ";"}, ["xa", "xb", "ya", "zb"]),
        ("from,to\nx,a;b\nb,a\n", "--list-separator none", {"list_separator": "none"}, [("x", "a;b"), "ba"]),
        ("Bait,Prey,Score\nv,h,0.5\nv,i,0.7\nw,i,0.6\n", "--format edges", {"format": "edges"}, ["vh", "vi", "wi"]),
        ("from,to\n0704.01,0704.10\n", "--format edges", {"format": "edges"}, [("0704.01", "0704.10")]),
        (",U,V,W\ns,1,1,0\nt,0,1,1\n", "--format matrix", {"format": "matrix"}, ["sU", "sV", "tV", "tW"]),
    ],
)
def test_ambiguous_file_is_rejected_with_a_flag_that_resolves_it(text, flag, options, expected_edges):
    path = write_file(text)
    with pytest.raises(InputError, match=flag):
        read_graph(path)
    assert get_edge_ids(read_graph(path, **options)) == list(map(tuple, expected_edges))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_and_delimiter_options_are_applied(encoding):
    edge_path = write_file("from::to\nJosé::b\n".encode(encoding))
    label_path = write_file("id,label\nJosé,é\nb,x\n".encode(encoding), "labels.csv")
    graph = read_graph(edge_path, labels=label_path, encoding=encoding, delimiter="::")
    assert get_edge_ids(graph) == [("José", "b")]
    assert graph.class_names == ["x", "é"]


def test_reading_accounts_for_every_row_and_column():
    text = (
        "# exported\nMy friends\nfrom;to;since;weight\na;b;2020;1\n# removed\n;;;\nfrom;to;since;weight\nb;c;2021;2\n"
    )
    graph = read_graph(write_file(text))
    assert graph.reading == (
        "data.csv: delimiter ';', title 'My friends' skipped, 2 comment line(s) skipped, 1 empty row(s) skipped, "
        "1 repeated header(s) skipped, 2 edge rows; source: from; target: to; weight: weight",
    )
    assert graph.notes == ("columns of data.csv that are not used: since",)
