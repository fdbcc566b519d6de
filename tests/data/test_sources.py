"""Tests load and read_graph, independently of the file format."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support.format_files import DIRECTED_LABELS, save_npz
from support.helpers import SHARED_DATA_DIRECTORY, requires_shared_data
from torch_geometric.utils import is_undirected

import partgcl
from partgcl import InputError
from partgcl.data import read_graph


def test_load_copies_edge_attributes_to_reverse_edges_and_directed_adds_no_edges():
    path = save_npz(edge_index=[[0, 1, 1], [1, 0, 2]], edge_weight=[5.0, 6.0, 7.0], y=DIRECTED_LABELS)
    assert partgcl.load(path).edge_weight.tolist() == [5, 6, 7, 7]
    assert partgcl.load(path, directed=True).edge_index.tolist() == [[0, 1, 1], [1, 0, 2]]


def test_load_returns_dense_features_unless_sparse_is_set_or_they_do_not_fit(monkeypatch):
    matrix = sp.eye_array(3, format="csr")
    assert torch.equal(partgcl.load(matrix, features=matrix).x, torch.eye(3))
    monkeypatch.setattr("partgcl.data.pyg.measure_available_bytes", lambda device: 10)
    assert partgcl.load(matrix, features=matrix, sparse=True).x.layout == torch.sparse_csr
    with pytest.raises(InputError, match="sparse=True"):
        partgcl.load(matrix, features=matrix)


def test_directory_with_an_edge_table_and_node_tables():
    Path("my_edges.csv").write_text("from,to\na,b\n")
    Path("my_nodes.csv").write_text("id,age\na,1\nb,2\n")
    Path("my_target.csv").write_text("id,team\na,x\nb,y\n")
    assert read_graph(".").get_counts() == {"nodes": 2, "edges": 1, "features": 1, "classes": 2}
    Path("other_edges.csv").touch()
    with pytest.raises(InputError, match=r"my_edges\.csv and other_edges\.csv"):
        read_graph(".")


def test_import_opens_no_network_connection():
    hook = "sys.addaudithook(lambda event, _: os._exit(9) if event in ('socket.connect', 'socket.getaddrinfo') else 0)"
    program = f"import os, sys; {hook}; from partgcl import *; assert 'ogb' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@requires_shared_data
@pytest.mark.parametrize(
    ("relative_path", "expected_counts"),
    [
        ("citeseer.npz", (3327, 4552, 3703, 6)),
        ("bat.npz", (131, 1003, 81, 4)),
        ("ogbn_arxiv.npz", (169_343, 1_157_799, 128, 40)),
        ("raw/pubmed_titles", (19_717, 44_324, 5001, 3)),
        ("raw/ogbn_arxiv", (169_343, 1_157_799, 0, 40)),
    ],
)
def test_real_graphs_match_their_published_counts(relative_path, expected_counts):
    graph = read_graph(SHARED_DATA_DIRECTORY / relative_path)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == expected_counts
    assert is_undirected(partgcl.load(SHARED_DATA_DIRECTORY / relative_path, sparse=True).edge_index)


def test_dataset_layout_takes_precedence_over_an_edge_table_in_its_directory():
    np.save("tiny_adj.npy", np.ones((3, 3)))
    Path("edges.csv").write_text("from,to\na,b\n")
    assert read_graph(".").num_nodes == 3
