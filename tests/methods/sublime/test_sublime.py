"""Tests of SUBLIME's loss and training."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from sublime_inputs import (
    FULL_BATCH,
    GRAPH,
    LEARNERS,
    NEIGHBOR_COUNT,
    NODE_COUNT,
    REFERENCE_SETTINGS,
    SPARSE_GRAPH,
    SUPPORTED_ENCODERS,
    build_dense_view_graphs,
    build_initial_anchor,
    build_trainer,
    fit_sublime,
    to_dense,
)
from support import dense
from support.encoders import assert_close
from support.helpers import draw_batch, draw_multigraph, make_planted_graph, measure_largest_allocation

from partgcl.data import Graph
from partgcl.methods.sublime.candidates import find_nearest_by_walks


def compute_importance_weights(method):
    """Return the reference weight [N, N] of each pair. With q=2 of 4 parts, two share a batch with probability 1/3."""
    assignment = torch.tensor(method.context.partition.assignment)
    return torch.where(assignment[:, None] == assignment, 1, 3.0)


def build_fgp_proposal(method, graph):
    """Return the reference proposal [N, N] of the untrained learner ``fgp``, and assert its initialization."""
    is_feature_neighbor = dense.build_knn_graph(to_dense(graph.x), NEIGHBOR_COUNT) > 0
    if method.config.fgp_pairs == "all":
        is_candidate = ~torch.eye(NODE_COUNT, dtype=torch.bool)
    else:
        is_walk_neighbor = to_dense(find_nearest_by_walks(graph.adjacency, NEIGHBOR_COUNT)) > 0
        is_candidate = is_feature_neighbor | (to_dense(graph.adjacency) > 0) | is_walk_neighbor
    omega = method.model.learner.omega[:, 0] * compute_importance_weights(method)[is_candidate].sqrt()
    assert (omega.round() == torch.where(is_feature_neighbor, 0, -6)[is_candidate]).all()
    return torch.zeros(NODE_COUNT, NODE_COUNT).masked_scatter(is_candidate, F.elu(omega) + 1)


@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize(("learner_name", "fgp_pairs"), [*((name, "sparse") for name in LEARNERS), ("fgp", "all")])
@pytest.mark.parametrize("batch_settings", [{}, FULL_BATCH], ids=["mini_batch", "full_batch"])
def test_view_graphs_loss_and_gradients_match_dense_reference(graph, learner_name, fgp_pairs, batch_settings):
    overrides = {"learner": learner_name, "fgp_pairs": fgp_pairs, "act": "tanh", "tau": 1}
    method = build_trainer(graph, **overrides, **REFERENCE_SETTINGS, **batch_settings).method
    batch = draw_batch(method)
    parameters = list(method.parameters())
    for parameter in parameters:
        parameter.data += 0.02 * torch.randn_like(parameter)

    learner = method.model.learner
    nodes = batch.n_id
    x = to_dense(graph.x)[nodes]
    adjacency = to_dense(graph.adjacency)[nodes][:, nodes]
    if learner_name == "fgp":
        full_proposal = build_fgp_proposal(method, graph)
        assert_close(to_dense(learner.export(None)), full_proposal)
        importance_weights = compute_importance_weights(method)[nodes][:, nodes]
        proposal = full_proposal[nodes][:, nodes] * importance_weights
        adjacency = adjacency * importance_weights
    else:
        embeddings = dense.compute_sublime_embeddings(
            learner_name, x, adjacency, learner.weights, learner.biases, torch.tanh
        )
        proposal = dense.build_knn_graph(embeddings, NEIGHBOR_COUNT)
    learned = dense.build_sublime_graph(proposal)
    anchor = build_initial_anchor(adjacency)
    assert_close(build_dense_view_graphs(method, batch), [learned, anchor])

    hops = method.model.encoder.network.hops
    expected_loss = dense.sublime_loss(x, learned, anchor, hops, method.projector, method.config.temperature)
    actual_loss = method.compute_loss(batch)
    assert_close(actual_loss, expected_loss)
    actual_gradients = torch.autograd.grad(actual_loss, parameters)
    expected_gradients = torch.autograd.grad(expected_loss, parameters)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        torch.testing.assert_close(actual.to_dense(), expected, rtol=0, atol=1e-3 * float(expected.abs().max()))


def test_denominator_without_positive_lowers_loss():
    assert fit_sublime(denominator="without_positive").loss_[0] < fit_sublime().loss_[0]


@settings(max_examples=60)
@given(
    case=draw_multigraph(),
    learner=st.sampled_from(LEARNERS),
    encoder=st.sampled_from(SUPPORTED_ENCODERS),
    data=st.data(),
)
def test_degenerate_graphs_and_batches_give_finite_results(case, learner, encoder, data):
    graph, part_count = case
    node_count = graph.num_nodes
    binary_x = np.random.default_rng(node_count).random((node_count, 30)) < 0.03
    negative_cosine_x = np.eye(node_count) - 1 / node_count
    x = data.draw(st.sampled_from([binary_x, negative_cosine_x, np.zeros((node_count, 2))]))
    if learner == "gnn" and not graph.num_edges:
        learner = "mlp"
    model = fit_sublime(
        Graph(graph.edge_index, x=x),
        partitions=part_count,
        q=data.draw(st.integers(1, part_count)),
        rescale=data.draw(st.booleans()),
        epochs=2,
        learner=learner,
        encoder=encoder,
        drop_edge=0.9,
        tau=0.5,
    )
    assert np.isfinite([*model.loss_, *model.embeddings_.flat, *model.graph_.edge_weight]).all()
    assert (model.graph_.edge_weight > 0).all()


def test_largest_allocation_is_below_batch_size_squared():
    node_count = 6000
    trainer = build_trainer(make_planted_graph(node_count), **FULL_BATCH)
    trainer.train_epoch()
    assert measure_largest_allocation(trainer.train_epoch) < node_count**2


@pytest.mark.gpu
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
def test_loss_decreases_on_gpu(learner, graph):
    losses = fit_sublime(graph, device="cuda", learner=learner, epochs=20).loss_
    assert losses[-1] < losses[0]
