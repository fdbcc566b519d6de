"""Tests of k-means with selection by the graph's edges."""

import numpy as np
import pytest
import torch

from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.graph_kmeans import GraphSample, cluster_with_edges
from partgcl.data import Graph


@pytest.mark.parametrize("axis", [0, 1])
def test_edges_break_tie_between_clusterings_of_equal_inertia(axis):
    corners = np.arange(200) % 4
    z = np.stack([corners % 2, corners // 2], axis=1).astype(np.float32)  # the corners of the unit square
    paths = [np.flatnonzero(z[:, axis] == coordinate) for coordinate in (0, 1)]
    graph = Graph(np.concatenate([[path[:-1], path[1:]] for path in paths], axis=1), 200)
    rng = np.random.default_rng(0)
    sample = GraphSample(graph.adjacency, 2, 1, 1, rng)
    metric, centers = cluster_with_edges(torch.from_numpy(z), 2, 1, rng, sample, use_mixture=False)
    labels, _ = assign_to_centers(torch.from_numpy(z), centers, metric)
    assert graph.compute_cut_fraction(labels.numpy()) == 0
