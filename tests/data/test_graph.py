"""Tests the statistics and the copies of a Graph."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from support.format_files import DIRECTED_EDGE_INDEX, DIRECTED_FEATURES, DIRECTED_LABELS
from support.helpers import draw_multigraph

from partgcl.data import Graph


@given(draw_multigraph())
def test_edge_count_and_modularity_match_networkx(case):
    graph, num_clusters = case
    nx_graph = nx.empty_graph(graph.num_nodes)
    nx_graph.add_edges_from((source, target) for source, target in graph.edge_index.T.tolist() if source != target)
    assert graph.num_edges == nx_graph.number_of_edges()
    labels = np.arange(graph.num_nodes) % num_clusters
    if graph.num_edges:
        clusters = [set(np.flatnonzero(labels == cluster).tolist()) for cluster in range(num_clusters)]
        expected = nx.community.modularity(nx_graph, clusters)
        assert graph.compute_modularity(labels) == pytest.approx(expected)


def test_with_labels_none_removes_labels_and_masks_from_the_copy_only():
    masks = {"train_mask": DIRECTED_LABELS == 1}
    graph = Graph(DIRECTED_EDGE_INDEX, x=DIRECTED_FEATURES, y=DIRECTED_LABELS, attributes=masks)
    unlabeled_graph = graph.with_labels(None, {})
    assert unlabeled_graph.y is None
    assert unlabeled_graph.attributes == {}
    assert graph.num_classes == 2
