"""Tests of the graph that SUBLIME outputs."""

import numpy as np
import pytest
import torch
from sublime_inputs import (
    FULL_BATCH,
    GRAPH,
    NEIGHBOR_COUNT,
    NODE_COUNT,
    REFERENCE_SETTINGS,
    SPARSE_X,
    build_trainer,
    fit_sublime,
    get_output_weights,
    normalize_with_self_loops,
    to_dense,
)
from support import dense
from support.encoders import assert_close

from partgcl import InputError
from partgcl.data import Graph
from partgcl.data.demo import demo_graph


def fit_output_weights(data=GRAPH, **overrides):
    return get_output_weights(fit_sublime(data, **overrides))


def test_mix_interpolates_between_given_and_learned_graph():
    given = fit_output_weights(eta=0)
    learned = fit_output_weights(eta=1)
    assert_close(given, to_dense(GRAPH.adjacency))
    assert_close(learned, fit_output_weights(output_graph="learned"))
    mix = 0.6 * normalize_with_self_loops(given) + 0.4 * normalize_with_self_loops(learned)
    expected = mix / (mix.diagonal() * mix.diagonal()[:, None]).sqrt()
    assert_close(fit_output_weights(eta=0.4) + torch.eye(NODE_COUNT), expected)


def test_anchor_output_has_new_edges_only_with_bootstrapping():
    given = to_dense(GRAPH.adjacency)
    assert_close(fit_output_weights(output_graph="anchor", tau=1), given)
    assert (fit_output_weights(output_graph="anchor", tau=0.9)[given == 0] > 0).any()


def test_default_eta_is_reduced_by_noisy_features_but_not_by_noisy_edges():
    graph = demo_graph(3000, 25_000, num_classes=10)
    noisy_x = graph.x
    clean_x = noisy_x + np.random.default_rng(0).standard_normal((10, 128), dtype=np.float32)[graph.y]
    shuffled_edge_index = np.random.default_rng(0).permutation(3000)[graph.edge_index]

    def resolve_eta(edge_index, x, **overrides):
        return build_trainer(Graph(edge_index, x=x), **overrides).method.get_metrics()["eta"]

    assert resolve_eta(graph.edge_index, noisy_x) < 0.1
    assert resolve_eta(graph.edge_index, clean_x) == 0.25
    assert resolve_eta(shuffled_edge_index, clean_x) == 0.25
    assert resolve_eta(shuffled_edge_index, noisy_x) == 0.25
    assert resolve_eta(graph.edge_index, noisy_x, eta=0.4) == 0.4


def test_mix_in_infer_mode_starts_from_unweighted_knn_graph():
    is_neighbor = dense.build_knn_graph(to_dense(SPARSE_X), NEIGHBOR_COUNT) > 0
    assert_close(fit_output_weights(SPARSE_X, eta=0, **REFERENCE_SETTINGS), (is_neighbor | is_neighbor.T).float())


@pytest.mark.parametrize("learner", ["att", "mlp", "fgp"])
def test_infer_mode_ignores_given_edges(learner):
    table_model = fit_sublime(GRAPH.x, learner=learner)
    assert torch.equal(fit_output_weights(mode="infer", learner=learner), get_output_weights(table_model))
    assert table_model.graph_.is_undirected()
    with pytest.raises(InputError, match="Only a graph"):
        table_model.predict()


@pytest.mark.parametrize(
    ("task", "score_name", "expected_baselines"),
    [("classify", "test_acc", ["baseline", "untrained"]), ("cluster", "acc", ["baseline", "untrained", "louvain"])],
)
def test_labels_affect_scores_but_not_graph(task, score_name, expected_baselines):
    model = fit_sublime(task=task)
    mislabeled_model = fit_sublime(Graph(GRAPH.edge_index, x=GRAPH.x, y=np.roll(GRAPH.y, 1)), task=task)
    assert torch.equal(get_output_weights(model), get_output_weights(mislabeled_model))
    assert torch.equal(get_output_weights(model), fit_output_weights(task="none"))
    assert model.scores_[score_name] > mislabeled_model.scores_[score_name]
    assert list(model.baseline_scores_) == expected_baselines


def test_validation_selects_graph_of_evaluated_epoch_independently_of_test_labels():
    split_index = np.arange(NODE_COUNT) % 3
    masks = {"train_mask": split_index == 0, "val_mask": split_index == 1, "test_mask": split_index == 2}
    settings = {"task": "classify", "evaluate_every": 2, "baselines": False, "epochs": 5} | FULL_BATCH

    def fit_with_labels(y):
        return fit_output_weights(Graph(GRAPH.edge_index, x=GRAPH.x, y=y, attributes=masks), **settings)

    selected = fit_with_labels(GRAPH.y)
    assert torch.equal(selected, fit_with_labels(np.where(masks["test_mask"], 0, GRAPH.y)))
    assert any(torch.equal(selected, fit_output_weights(epochs=epochs, **FULL_BATCH)) for epochs in (2, 4, 5))
