"""Tests adjacency matrices in tables and arrays."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from tabular_inputs import get_edge_ids, write_file

import partgcl
from partgcl import InputError
from partgcl.data import read_graph

NAMES = ["MYC", "APOL1", "APOL2", "KRAS", "EGFR"]
RING = nx.to_numpy_array(nx.cycle_graph(5)) / 2
FRAME = pd.DataFrame(RING, NAMES, NAMES)


def save_array():
    np.save("matrix.npy", RING)
    return "matrix.npy"


@pytest.mark.parametrize(
    ("make_source", "ids"),
    [
        (lambda: FRAME, NAMES),
        (lambda: write_file(FRAME.to_csv()), NAMES),
        (lambda: write_file(FRAME.iloc[:, ::-1].to_csv(index_label="gene")), NAMES),
        (lambda: write_file(FRAME.replace(0, np.nan).to_csv(sep=";", decimal=",")), NAMES),
        (lambda: write_file(FRAME.to_csv(sep="\t", index=False), "matrix.txt"), NAMES),
        (lambda: write_file(FRAME.to_csv(sep=" ", index_label=False), "matrix.txt"), NAMES),
        (lambda: write_file(FRAME.to_csv(header=False, index=False)), "01234"),
        (lambda: write_file(pd.DataFrame(RING).to_csv()), "01234"),
        (lambda: RING, "01234"),
        (save_array, "01234"),
    ],
)
def test_matrix_is_detected(make_source, ids):
    graph = read_graph(make_source())
    assert get_edge_ids(graph) == [(ids[row], ids[column]) for row, column in np.argwhere(RING)]
    assert graph.attributes["edge_weight"].tolist() == [0.5] * 10


def test_square_features_are_not_a_matrix_unless_features_are_given_separately():
    square = np.arange(25.0).reshape(5, 5)
    assert read_graph(square).num_features == read_graph(pd.DataFrame(square / 7)).num_features == 5
    assert read_graph(RING, format="table").num_edges == 0
    assert partgcl.load(square, features=np.eye(5)).num_edges == 24


def test_matrix_may_have_numeric_row_ids_without_a_header():
    graph = read_graph(write_file("51 0 1 1\n52 1 0 0\n53 0 0 0\n"), format="matrix")
    assert get_edge_ids(graph) == [("51", "52"), ("51", "53"), ("52", "51")]


def test_rectangular_matrix_is_bipartite():
    graph = read_graph(write_file("1,0,2\n0,3,0\n"), format="matrix")
    assert get_edge_ids(graph) == [("row:0", "column:0"), ("row:0", "column:2"), ("row:1", "column:1")]


@pytest.mark.parametrize(
    ("text", "message"),
    [(",a,b\na,0,x\nb,1,0\n", "one row has 'x'"), (",a,b\na,0,1\nc,1,0\n", "share only some names")],
)
def test_invalid_matrix_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text), format="matrix")
