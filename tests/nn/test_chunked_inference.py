"""Tests of ``partgcl.infer``, which runs a custom module on one chunk of edges at a time."""

from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from support.helpers import draw_multigraph, make_planted_graph, measure_largest_allocation
from support.memory_profile import measure_gpu_peak, measure_torch_peak
from torch_geometric import nn as pyg

import partgcl
from partgcl.data.pyg import to_data
from partgcl.nn import chunked_inference
from partgcl.nn.inference_memory import estimate_inference_bytes


class OutDegreeNormalizedConv(pyg.MessagePassing):
    """A layer whose messages depend on all edges of ``edge_index``, and not only on their own."""

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j, edge_index):
        return x_j / edge_index[0].bincount()[edge_index[0], None]


@pytest.mark.parametrize(
    "build_module",
    [
        pytest.param(lambda: pyg.GCN(3, 8, 3, dropout=0.5, norm="batch_norm", jk="cat"), id="GCN"),
        pytest.param(lambda: pyg.GAT(3, 8, 2, heads=2), id="GAT"),
        pytest.param(lambda: pyg.GAT(3, 8, 2, v2=True), id="GATv2"),
        pytest.param(lambda: pyg.GraphSAGE(3, 8, 2, aggr="max", flow="target_to_source"), id="GraphSAGE"),
        pytest.param(lambda: pyg.GIN(3, 8, 2), id="GIN"),
        pytest.param(lambda: pyg.EdgeCNN(3, 8, 2), id="EdgeCNN"),
        pytest.param(lambda: pyg.TransformerConv(3, 4, heads=2), id="TransformerConv"),
        pytest.param(lambda: pyg.ARMAConv(3, 4, num_stacks=2), id="ARMAConv"),
        pytest.param(lambda: pyg.ChebConv(3, 4, K=3), id="ChebConv"),
        pytest.param(lambda: pyg.APPNP(3, 0.1), id="APPNP"),
        pytest.param(lambda: pyg.HypergraphConv(3, 4), id="HypergraphConv"),
        OutDegreeNormalizedConv,
    ],
)
@settings(max_examples=15)
@given(case=draw_multigraph())
def test_chunked_inference_matches_forward_pass_and_restores_module(build_module, case):
    graph, _ = case
    torch.manual_seed(0)
    module = build_module()
    x = torch.randn(graph.num_nodes, 3)
    edge_index = torch.tensor(graph.edge_index).repeat(1, 4)
    with mock.patch.object(chunked_inference, "_MIN_CHUNK_EDGES", 1):
        actual = partgcl.infer(module, x, edge_index)
    assert module.training
    assert not any("propagate" in vars(layer) for layer in module.modules())
    torch.testing.assert_close(actual, module.eval()(x, edge_index), atol=1e-3, rtol=1e-3)


def test_chunked_inference_allocates_no_row_per_edge(monkeypatch):
    monkeypatch.setattr(chunked_inference, "_MIN_CHUNK_EDGES", 1)
    data = to_data(make_planted_graph(3000), directed=False)
    module = pyg.GCN(32, 64, 2)
    edge_weight = torch.rand(data.num_edges)

    def run_chunked():
        return partgcl.infer(module, data.x, data.edge_index, edge_weight=edge_weight)

    def run_forward():
        return module(data.x, data.edge_index, edge_weight=edge_weight)

    node_rows_bytes = 3000 * 64 * 4
    torch.testing.assert_close(run_chunked(), run_forward())
    assert measure_largest_allocation(run_chunked) < 2 * node_rows_bytes
    assert measure_largest_allocation(run_forward) > 10 * node_rows_bytes


def test_layers_share_one_split_until_the_edges_change(monkeypatch):
    monkeypatch.setattr(chunked_inference, "_MIN_CHUNK_EDGES", 1)
    x = torch.randn(20, 3)
    edge_index = torch.randint(20, (2, 200))
    module = pyg.GraphSAGE(3, 8, 3)

    def reverse_edges(layer, inputs):
        inputs[1].copy_(inputs[1].flip(0))

    module.convs[2].register_forward_pre_hook(reverse_edges)
    split_edges = mock.Mock(wraps=chunked_inference._split_edges_by_target)
    monkeypatch.setattr(chunked_inference, "_split_edges_by_target", split_edges)
    torch.testing.assert_close(partgcl.infer(module, x, edge_index.clone()), module(x, edge_index))
    assert split_edges.call_count == 2


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "build_module",
    [lambda: pyg.GCN(256, 16, 3, jk="cat"), lambda: pyg.GAT(256, 64, 2, v2=True, heads=8), OutDegreeNormalizedConv],
    ids=["GCN", "GATv2", "unchunked"],
)
def test_estimate_bounds_the_peak_memory_of_inference(build_module, device, monkeypatch):
    monkeypatch.setattr(chunked_inference, "_MIN_CHUNK_EDGES", 1)
    module = build_module().to(device)
    x = torch.randn(1000, 256)
    edge_index = torch.randint(1000, (2, 12_000))

    def run_inference():
        partgcl.infer(module, x.clone(), edge_index.clone(), device=device)

    run_inference()  # allocates cuBLAS's workspace
    peak_bytes = (measure_torch_peak if device == "cpu" else measure_gpu_peak)(run_inference)
    assert peak_bytes <= estimate_inference_bytes(module, 1000, 12_000, 256) <= 6 * peak_bytes
