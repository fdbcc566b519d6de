"""Tests of Group PageRank, the topology information gain and the node weights of DwGCL."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from support.code_paths import DEVICE_CODE_PATHS, make_budget, select_code_path
from support.helpers import draw_multigraph, make_planted_graph

from partgcl.methods.dwgcl.information_gain import (
    build_class_distributions,
    compute_group_pagerank,
    compute_information_gain,
    compute_node_weights,
    compute_prototype_similarity,
    scale_columns_by_max,
)

COS_45_DEGREES = 0.5**0.5


@given(case=draw_multigraph(), restart_probability=st.sampled_from([0.1, 0.15, 0.6, 1]))
def test_group_pagerank_matches_dense_solution(case, restart_probability):
    graph, labeled_count = case
    labeled_nodes = np.arange(labeled_count)
    empty_class = 3
    distributions = build_class_distributions(labeled_nodes, labeled_nodes % 3, (graph.num_nodes, 4))
    actual = compute_group_pagerank(graph.adjacency, distributions, restart_probability)

    adjacency = graph.adjacency.toarray().astype(float)
    degree = adjacency.sum(axis=0)
    system_matrix = np.eye(graph.num_nodes) - (1 - restart_probability) * adjacency / degree.clip(min=1)
    expected = restart_probability * np.linalg.solve(system_matrix, distributions.toarray())
    np.testing.assert_allclose(actual, expected, atol=2e-6)
    assert (actual >= 0).all()
    assert (actual[:, empty_class] == 0).all()
    assert (scale_columns_by_max(actual)[:, empty_class] == 0).all()
    if degree[labeled_nodes].all():
        np.testing.assert_allclose(actual.sum(axis=0), distributions.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("make_matrix", [np.array, sp.csr_array])
def test_prototype_similarity_matches_closed_form(make_matrix):
    x = make_matrix(np.float32([[2, 0], [0, 2], [-1, -1], [0, 0]]))
    distributions = build_class_distributions(np.arange(3), np.array([0, 0, 1]), (4, 2))
    high = (1 + COS_45_DEGREES) / 2
    low = (1 - COS_45_DEGREES) / 2
    expected = [[high, low], [high, low], [0, 1], [0.5, 0.5]]
    np.testing.assert_allclose(compute_prototype_similarity(x, distributions), expected, atol=1e-6)


def test_information_gain_and_node_weights_match_closed_form():
    pagerank = np.array([[0.6, 0.3, 0.1], [0, 0, 0], [0, 0.2, 0], [0, 0, 0]])
    np.testing.assert_allclose(compute_information_gain(pagerank, conflict_weight=0), pagerank.max(axis=1))
    information_gain = compute_information_gain(pagerank, conflict_weight=0.5)
    np.testing.assert_allclose(information_gain, [0.5, 0, 0.2, 0])
    weights = compute_node_weights(information_gain, min_weight=1, max_weight=3)
    np.testing.assert_allclose(weights, [2 - COS_45_DEGREES, 3, 2, 2 + COS_45_DEGREES], rtol=1e-6)


@pytest.mark.parametrize("code_path", DEVICE_CODE_PATHS)
def test_portable_pagerank_matches_host(code_path, use_portable_kernels):
    adjacency = make_planted_graph().adjacency
    distributions = build_class_distributions(np.arange(9), np.arange(9) % 3, (adjacency.shape[0], 3))
    expected = compute_group_pagerank(adjacency, distributions, 0.15)
    budget = make_budget(select_code_path(code_path, use_portable_kernels))
    np.testing.assert_allclose(
        compute_group_pagerank(adjacency, distributions, 0.15, budget=budget), expected, atol=1e-6
    )
