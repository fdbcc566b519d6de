"""Tests the kinds of input that are read as an edge list or a feature table."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tabular_inputs import EDGE_CSV, EXPECTED_EDGES, KARATE_EDGES, get_edge_ids, write_file

from partgcl import InputError
from partgcl.data import read_graph


def test_gzip_parquet_and_data_frame_give_the_same_edges():
    frame = pd.DataFrame(EXPECTED_EDGES, columns=["src", "dst"])
    frame.to_parquet("edges.parquet")
    frame.to_csv("indexed.csv")
    gzip_path = write_file(gzip.compress(EDGE_CSV.encode()), "EDGES.CSV.GZ")
    for source in (gzip_path, "edges.parquet", "indexed.csv", frame):
        assert get_edge_ids(read_graph(source)) == EXPECTED_EDGES


def test_array_is_an_edge_list_with_features_and_gets_a_note_without():
    assert read_graph(KARATE_EDGES.to_numpy(), np.eye(34)).num_edges == 78
    assert "set the format to edges" in read_graph(KARATE_EDGES.to_numpy()).notes[0]


def test_npy_file_is_a_feature_table_and_is_never_unpickled():
    np.save("x.npy", np.eye(3))
    assert read_graph("x.npy").x.tolist() == np.eye(3).tolist()
    np.save("x.npy", np.array([{}]), allow_pickle=True)
    for content in (Path("x.npy").read_bytes(), b"", b"text"):
        with pytest.raises(InputError, match="a numeric array"):
            read_graph(write_file(content, "x.npy"))
