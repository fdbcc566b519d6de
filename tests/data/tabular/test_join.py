"""Tests the join of features and labels to a graph's nodes."""

import numpy as np
import pandas as pd
import pytest
from tabular_inputs import EDGE_CSV, EXPECTED_EDGES, get_edge_ids, write_file

from partgcl import InputError
from partgcl.data import read_graph

FEATURE_CSV = (
    "id,age,town,label\nNA,10,Oslo,cat\n7,20,oslo,dog\n007,,Rome,Cat\nbob,30,Rome,\nann,60,Rome,dog\neve,30,,cat\n"
)


@pytest.mark.parametrize("input_format", ["csv", "parquet", "frame"])
def test_node_table_is_joined_by_id_and_determines_the_node_order(input_format):
    csv_path = write_file(FEATURE_CSV, "nodes.csv")
    frame = pd.read_csv(csv_path, dtype={"id": str}, keep_default_na=False, na_values=[""]).set_index("id")
    frame.to_parquet("nodes.parquet")
    features = {"csv": csv_path, "parquet": "nodes.parquet", "frame": frame}[input_format]

    graph = read_graph(write_file(EDGE_CSV), features)
    assert graph.ids.tolist() == ["NA", "7", "007", "bob", "ann", "eve"]
    assert get_edge_ids(graph) == EXPECTED_EDGES
    assert graph.feature_names == ["age", "town=Oslo", "town=Rome"]
    assert graph.x.tolist() == [[10, 1, 0], [20, 1, 0], [30, 0, 1], [30, 0, 1], [60, 0, 1], [30, 0, 0]]
    assert graph.y.tolist() == [0, 1, 0, -1, 1, 0]
    assert graph.class_names == ["cat", "dog"]
    assert any("imputed with the mean: age" in note for note in graph.notes)


@pytest.mark.parametrize(
    "labels", ["3,b\n1,a\n2,a\n", "paper,topic\n3,b\n1,a\n2,a\n", "a\na\nb\n", "topic\na\na\nb\n", np.array([0, 0, 1])]
)
def test_label_header_and_id_column_are_optional(labels):
    label_source = write_file(labels, "labels.csv") if isinstance(labels, str) else labels
    graph = read_graph(write_file("1,2\n2,3\n"), labels=label_source)
    assert dict(zip(graph.ids, graph.y, strict=True)) == {"1": 0, "2": 0, "3": 1}


def test_feature_matrix_adds_isolated_nodes_and_binary_columns_are_multilabel():
    np.save("x.npy", np.eye(4))
    graph = read_graph(write_file("2,0\n"), "x.npy", write_file("id,p,q\n0,1,0\n2,1,1\n", "labels.csv"))
    assert graph.num_nodes == 4
    assert get_edge_ids(graph) == [("2", "0")]
    assert graph.x.tolist() == np.eye(4).tolist()
    assert graph.y.tolist() == [[1, 0], [-1, -1], [1, 1], [-1, -1]]


def test_node_without_a_row_is_imputed_with_the_mean_and_noted():
    graph = read_graph(write_file("a,b\nb,c\n"), write_file("id,f\nc,1\nb,3\n", "nodes.csv"))
    assert dict(zip(graph.ids, graph.x[:, 0], strict=True)) == {"a": 2, "b": 3, "c": 1}
    assert "such as 'a', have no row" in graph.notes[0]


@pytest.mark.parametrize(
    ("edge_text", "node_text", "message"),
    [
        ("7,1\n1,2\n", "id,f\n007,1\n1,2\n2,3\n", "node '7', but nodes.csv has '007'"),
        ("Ann,b\nb,c\n", "id,f\nann,1\nb,2\nc,3\n", "node 'Ann', but nodes.csv has 'ann'"),
        ("0,1\n1,2\n", "id,f\n1,1\n2,2\n3,3\n", "0-based ids and the other 1-based"),
        ("a,b\nb,c\n", "id,f\nx,1\ny,2\n", "no row for 3 of the graph's 3 nodes"),
        ("a,b\nb,c\n", "id,f\na,1\na,2\nb,1\nc,1\n", "'a' occurs in 2 rows"),
        ("a,b\nb,c\n", "f,g\n1.5,2\n3,4\n5,6\n", "no column with the graph's ids"),
    ],
)
def test_mismatched_ids_raise_input_error(edge_text, node_text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(edge_text), write_file(node_text, "nodes.csv"))
