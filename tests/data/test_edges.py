"""Tests the memory use of a graph's edges, and the passes over them in row blocks."""

import numpy as np
import pytest
import torch
from support.helpers import make_planted_graph
from torch_geometric.data import Data

import partgcl
from partgcl.data import Graph, edges, read_graph
from partgcl.data.pyg import to_graph
from partgcl.methods.supervised.neighbor_vote import predict_by_neighbor_vote
from partgcl.preprocessing.edge_signal import measure_feature_signals
from partgcl.preprocessing.prepare import prepare_graph
from partgcl.preprocessing.scaling import Scaler


def test_file_has_int32_edges_and_loads_as_int64():
    last_node = 2**17  # a key ``source * N + target`` overflows int32
    edge_index = np.array([[last_node, 0, 2**15], [0, last_node, 1]])
    np.savez("graph.npz", edge_index=edge_index, num_nodes=2**17 + 2**15)
    graph = read_graph("graph.npz")
    assert graph.edge_index.dtype == graph.adjacency.indices.dtype == np.int32
    assert partgcl.load("graph.npz", directed=True).edge_index.dtype == torch.int64
    assert partgcl.load("graph.npz").edge_index.tolist() == [[last_node, 0, 2**15, 1], [0, last_node, 1, 2**15]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_edge_index_is_validated_and_not_copied(dtype):
    edge_index = np.array([[0, 1, 2], [1, 2, 0]], dtype)
    assert np.shares_memory(Graph(edge_index).edge_index, edge_index)
    with pytest.raises(partgcl.InputError, match="references node -1"):
        Graph(edge_index - 1, 3)


def test_int32_tensor_becomes_int64():
    data = Data(edge_index=torch.tensor([[0], [1]], dtype=torch.int32), num_nodes=2)
    assert to_graph(data).edge_index.dtype == np.int64


def test_copies_share_an_adjacency_that_is_computed_later():
    graph = make_planted_graph(60)
    prepared = prepare_graph(graph.with_labels(None, {}), use_edge_weight=False, rescale=False)
    assert prepared.adjacency is graph.adjacency


@pytest.mark.parametrize("block_entries", [1, 100])
def test_results_do_not_depend_on_the_block_size(block_entries, monkeypatch):
    planted = make_planted_graph(200)
    graph = Graph(planted.edge_index + 1, 202)  # the first and last rows are empty
    labels = np.pad(planted.y, 1)
    x = np.eye(4)[labels]
    train_mask = np.arange(202) % 3 == 0

    def compute_results():
        signals = measure_feature_signals(x, Scaler(), graph.adjacency)
        votes = predict_by_neighbor_vote(graph.adjacency, labels, train_mask)
        return graph.compute_cut_fraction(labels), graph.compute_modularity(labels), votes, signals

    expected = compute_results()
    assert expected[-1]["terms"] > 0
    monkeypatch.setattr(edges, "BLOCK_ENTRIES", block_entries)
    assert len(list(edges.iterate_row_blocks(graph.adjacency))) > 10
    np.testing.assert_equal(compute_results(), expected)
