"""Tests the mapping from node ids to node indices."""

import pandas as pd
import pytest
from tabular_inputs import get_edge_ids, write_file

import partgcl
from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("2,1\n1,3\n", ["1", "2", "3"]),
        ("5,1000000000000\n5,9\n", ["5", "9", "1000000000000"]),
        ("7,07\n+7,7.0\n", ["7", "07", "+7", "7.0"]),
        ("-1,0\n0,99999999999999999999\n", ["-1", "0", "99999999999999999999"]),
        ("#a,#b\n#b,#c\n", ["#a", "#b", "#c"]),
    ],
)
def test_ids_are_preserved_verbatim_and_only_occurring_ids_are_nodes(text, expected_ids):
    graph = read_graph(write_file(text))
    assert graph.ids.tolist() == expected_ids
    assert get_edge_ids(graph) == [tuple(line.split(",")) for line in text.split()]


@pytest.mark.parametrize(
    ("rows", "expected_num_nodes", "expected_note"),
    [
        ("Ann,bob\nbob,ann\n", 3, "'Ann' and 'ann'"),
        ("1,2\n2,#REF!\n3,1\n", 4, "such as '#REF!'"),
    ],
)
def test_suspicious_ids_produce_a_note(rows, expected_num_nodes, expected_note):
    graph = read_graph(write_file(f"from,to\n{rows}"))
    assert graph.num_nodes == expected_num_nodes
    assert len(graph.notes) == 1
    assert expected_note in graph.notes[0]


def test_unicode_equivalent_ids_are_one_node():
    graph = read_graph(write_file("from,to\nJos\u00e9,b\nb,Jose\u0301\n"))
    assert graph.num_nodes == 2
    assert not graph.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\na,b\nc,\n", "Edge 2 .* has a missing endpoint"),
        ("source,target\n1,2\n2,3\n3,NA\n", "Edge 3 .* has a missing endpoint: 3, NA"),
    ],
)
def test_missing_endpoint_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text))


@pytest.mark.parametrize("dtype", ["int32", "int64", "str"])
def test_ids_keep_their_pandas_dtype_through_fit_and_save(dtype):
    edges = pd.DataFrame({"source": [10, 20, 30], "target": [20, 30, 40]}).astype(dtype)
    nodes = pd.DataFrame({"id": [40, 30, 20, 10], "size": [1.5, 2, 3, 4]}).astype({"id": dtype})
    model = partgcl.HSCA(clusters=2, epochs=1, width=4).fit(partgcl.load(edges, features=nodes))
    model.save("model.npz")
    for node_ids in (model.node_ids_, partgcl.load_model("model.npz").node_ids_):
        pd.testing.assert_series_equal(pd.Series(node_ids, name="id"), nodes.id)


def test_integer_ids_become_strings_if_a_node_table_adds_other_ids():
    edges = pd.DataFrame({"source": [1], "target": [2]})
    data = partgcl.load(edges, features=write_file("id,size\n1,5\n2,6\n007,8\n"))
    assert data.node_id.tolist() == ["1", "2", "007"]
