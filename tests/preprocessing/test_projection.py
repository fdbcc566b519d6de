"""The feature projection and the edge reliability."""

import numpy as np
import pytest
from support.preprocessing_inputs import NODE_COUNT, PLANTED_GRAPH, RANDOM_EDGE_INDEX, sample_normal

from partgcl.data import Graph
from partgcl.preprocessing.projection import fit_projection

FEATURE_COUNT = 6


def fit_column_weights(edge_index):
    """Return the weight of each input column, of which only column 0 follows the communities, and the reliability."""
    x = sample_normal(NODE_COUNT, FEATURE_COUNT)
    x[:, 0] += 3 * (PLANTED_GRAPH.y % 2)
    graph = Graph(edge_index, x=x)
    projection, reliability = fit_projection(graph, graph.adjacency, rescale=True, max_width=128, seed=0)
    return np.linalg.norm(projection.matrix[:FEATURE_COUNT], axis=1), reliability


def test_columns_that_are_uncorrelated_across_edges_get_lower_weights():
    weights, reliability = fit_column_weights(PLANTED_GRAPH.edge_index)
    assert weights[0] > 2.5 * weights[1:].max()
    assert reliability == 1


def test_random_edges_give_equal_weights_and_zero_reliability():
    weights, reliability = fit_column_weights(RANDOM_EDGE_INDEX)
    assert weights.max() == pytest.approx(weights.min(), rel=0.05)
    assert reliability == 0
