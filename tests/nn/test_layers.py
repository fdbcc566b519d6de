"""Tests of the built-in layers against their PyG counterparts."""

import numpy as np
import pytest
import torch
from hypothesis import given
from support.encoders import ENCODERS, GRAPH, assert_close, build_encoder, compute_outputs
from support.helpers import draw_multigraph
from torch_geometric import nn as pyg

from partgcl.data.pyg import undirected_edge_index
from partgcl.nn.config import NetworkConfig
from partgcl.nn.layers import get_normalization
from partgcl.ops.normalization import add_self_loops, normalize_adjacency
from partgcl.ops.sparse_matrix import SparseMatrix


def build_pyg_layer(name, hops):
    """Return the PyG counterpart of the layer ``hops``, with the same weights."""
    first_hop = hops[0]
    in_channels = GRAPH.num_features
    if name in ("gat", "feast"):
        layer = pyg.GATConv(in_channels, 3) if name == "gat" else pyg.FeaStConv(in_channels, 3)
        layer.load_state_dict(first_hop.conv.state_dict())
        return layer

    weight = first_hop.weight.T
    root_weight = None if first_hop.root is None else first_hop.root.T
    bias = hops[-1].bias
    match name:
        case "gcn":
            layer = pyg.GCNConv(in_channels, 3)
            state = {"lin.weight": weight, "bias": bias}
        case "sage":
            layer = pyg.SAGEConv(in_channels, 3)
            state = {"lin_l.weight": weight, "lin_l.bias": bias, "lin_r.weight": root_weight}
        case "graphconv":
            layer = pyg.GraphConv(in_channels, 3)
            state = {"lin_rel.weight": weight, "lin_rel.bias": bias, "lin_root.weight": root_weight}
        case "cheb":
            layer = pyg.ChebConv(in_channels, 3, K=2)
            state = {"lins.0.weight": root_weight, "lins.1.weight": weight, "bias": bias}
        case "hypergraph":
            layer = pyg.HypergraphConv(in_channels, 3)
            state = {"lin.weight": weight, "bias": bias}
        case "arma":
            layer = pyg.ARMAConv(in_channels, 3, act=None)
            state = {
                "init_weight": weight.T[None],
                "root_weight": root_weight.T[None, None],
                "bias": bias[None, None, None],
            }
        case "gin":
            layer = pyg.GINConv(torch.nn.Linear(in_channels, 8))
            state = {"nn.weight": weight, "nn.bias": bias}
    layer.load_state_dict(state, strict=False)
    return lambda *inputs: first_hop.then(layer(*inputs))


@pytest.mark.parametrize("name", sorted(set(ENCODERS) - {"concat"}))
def test_layer_matches_pyg(name):
    encoder = build_encoder(encoder=name, layers=1)
    pyg_layer = build_pyg_layer(name, encoder.network.hops)
    assert_close(compute_outputs(encoder, 1, 1), pyg_layer(torch.tensor(GRAPH.x), undirected_edge_index(GRAPH)))


@given(case=draw_multigraph())
def test_normalized_adjacency_has_expected_row_sums_and_equals_batch_normalization(case):
    graph, _ = case
    adjacency = add_self_loops(graph.adjacency)
    degree = adjacency.sum(axis=1)

    def normalize_with(**settings):
        return normalize_adjacency(graph.adjacency, get_normalization(NetworkConfig(**settings)))

    assert np.allclose(normalize_with(norm="row").sum(axis=1), 1)
    assert np.allclose(normalize_with(norm="diag", diag_lambda=3).sum(axis=1), 1 + 3 / degree)
    for name in ENCODERS:
        actual = get_normalization(NetworkConfig(encoder=name)).apply(SparseMatrix.from_scipy(graph.adjacency))
        assert np.allclose(actual.to_dense(), normalize_with(encoder=name).toarray())
