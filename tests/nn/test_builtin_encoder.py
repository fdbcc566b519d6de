"""Tests of the built-in encoders on batches, with dropped cut edges or historical embeddings."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support.encoders import (
    ENCODERS,
    GRAPH,
    SPARSE_GRAPH,
    assert_close,
    build_encoder,
    compute_gradients,
    compute_outputs,
    make_batches,
)
from support.helpers import make_path_edges, make_planted_graph, measure_largest_allocation
from support.memory_profile import measure_peak_memory
from torch_geometric.nn import PairNorm

from partgcl.data import Graph
from partgcl.nn import layerwise_inference
from partgcl.samplers.node_batches import NodeBatcher


def compute_full_batch_outputs(encoder):
    return compute_outputs(encoder, 1, 1)


def compute_mini_batch_outputs(encoder):
    return compute_outputs(encoder, 8, 2)


def build_dense_propagation_matrix(adjacency, norm):
    identity = torch.eye(len(adjacency))
    adjacency = adjacency + identity
    row_normalized = adjacency / adjacency.sum(dim=1, keepdim=True)
    return {
        "sym": adjacency / (adjacency.sum(dim=1, keepdim=True) * adjacency.sum(dim=0)).sqrt(),
        "row": row_normalized,
        "diag": row_normalized + row_normalized.diag().diag(),
        "boost": row_normalized + identity,
    }[norm]


def run_dense_concat_network(hops, matrix, x):
    """Return the reference output of the encoder ``concat`` with ``residual`` and ``pair_norm``."""
    pair_norm = PairNorm(scale=8**0.5, eps=0)

    def apply_hop(hop, rows):
        return hop.then(torch.cat([matrix @ rows, rows], dim=1) @ torch.cat([hop.weight, hop.root]))

    first_hop, second_hop, last_hop = hops
    hidden = pair_norm(apply_hop(first_hop, x)).relu()
    hidden = pair_norm(apply_hop(second_hop, hidden)).relu() + hidden
    return apply_hop(last_hop, hidden)


@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize("norm", ["sym", "row", "diag", "boost"])
@pytest.mark.parametrize(("part_count", "q"), [(1, 1), (6, 6), (6, 2)])
def test_batch_matches_dense_network_on_induced_subgraph(graph, norm, part_count, q):
    edge_weight = np.random.default_rng(0).integers(4, size=graph.edge_index.shape[1])
    graph = Graph(graph.edge_index, x=graph.x, attributes={"edge_weight": edge_weight})
    settings = {"layers": 3, "residual": True, "pair_norm": True, "use_edge_weight": True}
    encoder = build_encoder(graph, encoder="concat", norm=norm, cut_edges="drop", **settings)
    adjacency = torch.tensor(graph.weighted_adjacency.toarray()).float()
    x = torch.tensor(sp.csr_array(graph.x).toarray())
    for batch in make_batches(encoder, part_count, q):
        matrix = build_dense_propagation_matrix(adjacency[batch.nodes][:, batch.nodes], norm)
        expected = run_dense_concat_network(encoder.network.hops, matrix, x[batch.nodes])
        actual = encoder(batch)
        assert_close(actual, expected)
        assert_close(compute_gradients(actual, encoder.parameters()), compute_gradients(expected, encoder.parameters()))


@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", ENCODERS)
def test_layerwise_inference_and_initial_history_match_full_batch(graph, name, monkeypatch):
    settings = {"encoder": name, "layers": 3, "residual": True}
    encoder = build_encoder(graph, **settings)
    expected = compute_full_batch_outputs(encoder)
    assert_close(compute_mini_batch_outputs(encoder), expected)
    encoder_without_history = build_encoder(graph, cut_edges="drop", **settings)
    assert not torch.allclose(compute_mini_batch_outputs(encoder_without_history), expected)
    for chunk_edges in (1, 50, 10**6):
        monkeypatch.setattr(layerwise_inference, "CHUNK_EDGES", chunk_edges)
        _, actual = encoder.infer(graph)
        assert_close(actual, expected)


def test_pair_norm_uses_statistics_of_whole_graph_in_chunked_inference(monkeypatch):
    encoder = build_encoder(pair_norm=True, layers=3)
    monkeypatch.setattr(layerwise_inference, "CHUNK_EDGES", 30)
    _, actual = encoder.infer(GRAPH)
    assert_close(actual, compute_full_batch_outputs(encoder))


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "hypergraph"])
def test_weight_change_propagates_through_history_one_hop_per_epoch(name):
    encoder = build_encoder(encoder=name, layers=2)
    compute_mini_batch_outputs(encoder)
    for parameter in encoder.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    expected = compute_full_batch_outputs(encoder)
    assert not torch.allclose(compute_mini_batch_outputs(encoder), expected, atol=1e-3)
    for _ in encoder.network.hops[2:]:
        for batch in make_batches(encoder, 8, 2):
            encoder.update_history(batch)
    assert_close(compute_mini_batch_outputs(encoder), expected)


@pytest.mark.parametrize("cut_edges", ["drop", "history"])
@pytest.mark.parametrize("name", ENCODERS)
def test_batches_without_cut_edges_give_full_batch_gradient(name, cut_edges):
    components = [make_planted_graph(20, seed=index).edge_index + 20 * index for index in range(4)]
    graph = Graph(np.concatenate(components, axis=1), x=GRAPH.x)
    encoder = build_encoder(graph, encoder=name, layers=3, cut_edges=cut_edges)
    actual = compute_outputs(encoder, 4, 2, np.arange(80) // 20)
    expected = compute_full_batch_outputs(encoder)
    assert_close(actual, expected)
    actual_gradients = compute_gradients(actual, encoder.parameters())
    expected_gradients = compute_gradients(expected, encoder.parameters())
    for actual_gradient, expected_gradient in zip(actual_gradients, expected_gradients, strict=True):
        assert (actual_gradient - expected_gradient).abs().max() <= 1e-3 * (1 + expected_gradient.abs().max())


@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
def test_precompute_ax_includes_cut_edges_in_first_layer(graph):
    settings = {"encoder": "concat", "layers": 1, "cut_edges": "drop"}
    expected = compute_full_batch_outputs(build_encoder(graph, precompute_ax=False, **settings))
    encoder = build_encoder(graph, precompute_ax=True, **settings)
    assert_close(compute_full_batch_outputs(encoder), expected)
    assert_close(compute_mini_batch_outputs(encoder), expected)


@pytest.mark.parametrize("name", ["gcn", "gat"])
@pytest.mark.parametrize("cut_edges", ["drop", "history"])
def test_largest_allocation_of_step_does_not_depend_on_graph_size(name, cut_edges):
    part_size = 50

    def measure_step(node_count):
        graph = Graph(make_path_edges(node_count).numpy(), x=np.ones((node_count, 4)))
        encoder = build_encoder(graph, encoder=name, cut_edges=cut_edges)
        assignment = np.arange(node_count) // part_size
        batch = NodeBatcher(assignment, encoder.adjacency.row_lengths).merge([1, 3])
        encoder(encoder.adjacency.select_batch(batch))  # fills the caches, which are allocated once
        return measure_largest_allocation(lambda: encoder(encoder.adjacency.select_batch(batch)).sum().backward())

    assert measure_step(500) == measure_step(20_000)


@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("name", ["gcn", "sage", "hypergraph"])
def test_outputs_alone_equal_those_of_full_inference_on_every_code_path(graph, layers, name, use_portable_kernels):
    encoder = build_encoder(graph, encoder=name, layers=layers).eval()
    _, expected = encoder.infer(graph)
    assert torch.equal(encoder.infer_outputs(graph), expected)
    use_portable_kernels()
    assert_close(encoder.infer_outputs(graph), expected)


def test_outputs_alone_are_inferred_without_storing_the_hidden_layer(monkeypatch):
    graph = make_planted_graph(2000)
    encoder = build_encoder(graph, width=256).eval()
    monkeypatch.setattr(layerwise_inference, "CHUNK_EDGES", 1000)
    hidden_bytes = 2000 * 256 * 4
    assert measure_peak_memory(lambda: encoder.infer_outputs(graph)) < hidden_bytes / 2
    assert measure_peak_memory(lambda: encoder.infer(graph)) > hidden_bytes


def test_chunked_layerwise_inference_allocates_no_row_per_edge(monkeypatch):
    graph = make_planted_graph(2000)
    encoder = build_encoder(graph, encoder="gat", width=32).eval()

    def measure_inference(chunk_edges):
        monkeypatch.setattr(layerwise_inference, "CHUNK_EDGES", chunk_edges)
        return measure_largest_allocation(lambda: encoder.infer(graph))

    node_rows_bytes = 2000 * 32 * 4
    assert measure_inference(500) <= node_rows_bytes < measure_inference(10**6) / 5
