"""Tests of SUBLIME's graph learners and their candidate pairs."""

import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sublime_inputs import (
    LEARNERS,
    NEIGHBOR_COUNT,
    REFERENCE_SETTINGS,
    SPARSE_GRAPH,
    SPARSE_X,
    SUPPORTED_ENCODERS,
    build_dense_view_graphs,
    build_trainer,
    build_view_graphs,
    fit_sublime,
    get_output_weights,
    normalize_with_self_loops,
    to_dense,
)
from support import dense
from support.encoders import assert_close
from support.helpers import draw_batch, draw_multigraph
from torch_geometric.nn import GCN

from partgcl.methods.sublime.candidates import find_nearest_by_walks


@pytest.mark.parametrize("learner", LEARNERS)
def test_learned_graph_is_normalized_adjacency(learner):
    trainer = build_trainer(learner=learner)
    trainer.train_epoch()
    learned, _ = build_dense_view_graphs(trainer.method, draw_batch(trainer.method))
    assert_close(learned, learned.T)
    assert learned.min() == 0 < learned.diagonal().min()
    assert torch.linalg.eigvalsh(learned).max() == pytest.approx(1, abs=1e-5)
    if learner != "fgp":
        assert (learned > 0).sum() <= len(learned) * (2 * NEIGHBOR_COUNT + 1)


@pytest.mark.parametrize("learner", ["att", "mlp"])
def test_untrained_learner_gives_cosine_knn_graph(learner):
    settings = {"learner": learner, "act": "relu", "epochs": 0, "output_graph": "learned"}
    model = fit_sublime(SPARSE_GRAPH, **settings, **REFERENCE_SETTINGS)
    expected = dense.build_sublime_graph(dense.build_knn_graph(to_dense(SPARSE_X), NEIGHBOR_COUNT))
    assert_close(normalize_with_self_loops(get_output_weights(model)), expected)


@pytest.mark.parametrize("encoder", [*SUPPORTED_ENCODERS, pytest.param(GCN(32, 8, 2), id="custom")])
@pytest.mark.parametrize("learner", LEARNERS)
def test_learner_receives_gradient_through_encoder(learner, encoder):
    trainer = build_trainer(learner=learner, encoder=encoder)
    trainer.train_epoch()
    method = trainer.method
    for parameter in method.model.learner.parameters():
        assert 0 < parameter.grad.to_dense().abs().sum() < math.inf
    _, anchor = build_view_graphs(method, draw_batch(method))
    assert not anchor.values.requires_grad
    assert np.isfinite(method.predict().embeddings).all()


def test_fgp_step_updates_only_pairs_in_batch_and_does_not_modify_input():
    trainer = build_trainer(SPARSE_GRAPH, learner="fgp", rescale=False)
    initial_x = copy.deepcopy(SPARSE_X)
    initial_adjacency = copy.deepcopy(SPARSE_GRAPH.adjacency)
    trainer.train_epoch()
    learner = trainer.method.model.learner
    batch = draw_batch(trainer.method)
    previous_omega = learner.omega.detach().clone()
    trainer.step(batch)
    is_in_batch = np.isin(learner._candidates.to_host_array().tocoo().coords, batch.n_id).all(axis=0)
    is_updated = (learner.omega != previous_omega)[:, 0].numpy()
    assert is_updated[is_in_batch].any()
    assert not is_updated[~is_in_batch].any()
    assert (initial_x != SPARSE_X).nnz == 0
    assert (initial_adjacency != SPARSE_GRAPH.adjacency).nnz == 0


@given(draw_multigraph(), st.integers(1, 40))
def test_walk_candidates_are_at_most_k_nodes_within_four_hops(case, k):
    graph, _ = case
    walk_weights = normalize_with_self_loops(to_dense(graph.adjacency)).matrix_power(4).fill_diagonal_(0)
    is_candidate = to_dense(find_nearest_by_walks(graph.adjacency, k)) > 0
    assert is_candidate.sum(dim=1).max() <= k
    assert (walk_weights[is_candidate] > 0).all()
    if k >= graph.num_nodes:
        assert torch.equal(is_candidate, walk_weights > 0)
