"""Tests the detection of a node table's header and of the role of each column."""

import numpy as np
import pandas as pd
import pytest
from tabular_inputs import NODE_CSV, write_file

import partgcl
from partgcl import InputError
from partgcl.data import read_graph


def test_column_options_override_default_names_in_load():
    path = write_file("code\tid\tsize\tkind\nx\t1\t5\t3\ny\t2\t6\tNA\n", "nodes.tsv")
    data = partgcl.load(path, id_column="Code", label_column="kind")
    assert data.x.tolist() == [[5], [6]]
    assert data.y.tolist() == [3, -1]
    assert data.node_id.tolist() == ["x", "y"]


def test_id_and_label_columns_are_optional():
    graph = read_graph(write_file("0,1,2,3\n3,4,5,6\n"))  # the header that pandas writes for unnamed columns
    assert graph.x.tolist() == [[3, 4, 5, 6]]
    assert graph.ids is None
    assert graph.y is None


@pytest.mark.parametrize("node_text", ["0,1\n0.5,1\n1.5,1\n2.5,1\n", '"p" "q"\n"2" 2.5 1\n"1" 1.5 1\n"0" 0.5 1\n'])
def test_pandas_and_r_headers_do_not_shift_rows(node_text):
    graph = read_graph(write_file("0,1\n1,2\n"), write_file(node_text, "nodes.csv"))
    assert dict(zip(graph.ids, graph.x.tolist(), strict=True)) == {"0": [0.5, 1], "1": [1.5, 1], "2": [2.5, 1]}


def test_id_label_split_and_free_text_columns_are_not_features():
    classes = ["a", "b"] * 3
    splits = ["train", "valid", "Test"] * 2
    node_text = "user_id,bio,kind,zip,split,pay\n" + "".join(
        f'{node},likes {node},{classes[node]},{1000 + node % 2},{splits[node]},"$1,00{node}.50"\n' for node in range(6)
    )
    label_text = "user_id;kind\n" + "".join(f"{node};{classes[node]}\n" for node in reversed(range(5)))
    edge_path = write_file("0 1\n2 3\n4 5\n", "edges.txt")
    feature_path = write_file(node_text, "nodes.csv")
    label_path = write_file(label_text, "labels.csv")

    data = partgcl.load(edge_path, features=feature_path, labels=label_path, categorical_columns="zip")
    assert data.feature_names == ["zip=1000", "zip=1001", "pay"]
    assert data.x[3].tolist() == [0, 1, 1003.5]
    assert data.y.tolist() == [0, 1, 0, 1, 0, -1]
    assert data.val_mask.tolist() == [False, True, False] * 2
    assert read_graph(edge_path, feature_path, label_path, ignore_columns=["ZIP"]).feature_names == ["pay"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n", {}, "no rows"),
        ("1.5,2\n3,4\n", {}, "requires a header"),
        ("id,a\nx,1\nx,2\n", {}, "'x' occurs in 2 rows"),
        ("id,a\nx,1\ny,2\nTotal,3\n", {}, "sum of the other rows"),
        ("id,label\nx,1\n", {}, "no feature column"),
        ("a,label,class\n1,2,3\n", {}, "--label-column"),
        (NODE_CSV, {"label_column": "kind"}, "no column 'kind'"),
    ],
)
def test_invalid_node_table_raises_input_error(text, options, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text), **options)


def test_text_column_that_starts_with_null_is_read_as_categories():
    features = pd.DataFrame({"town": [None, "a", "b"], "size": [1.5, 2, 3]})
    graph = read_graph(np.array([[0, 1], [1, 2]]), features)
    assert graph.feature_names == ["town=a", "town=b", "size"]
