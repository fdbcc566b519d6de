"""Tests structural features on a graph that is read without features."""

import networkx as nx
import numpy as np

import partgcl
from partgcl.data import Graph, read_graph
from partgcl.preprocessing.structural import replace_with_structural_features


def test_structural_features_are_permutation_equivariant_and_separate_communities():
    nx_graph = nx.planted_partition_graph(3, 40, 0.3, 0.02, seed=0)
    graph = read_graph(nx.to_scipy_sparse_array(nx_graph))
    permutation = np.random.default_rng(0).permutation(120)
    permuted_graph = Graph(permutation.argsort()[graph.edge_index], ids=graph.node_names[permutation])
    expected = replace_with_structural_features(graph, use_edge_weight=False).x[permutation]
    actual = replace_with_structural_features(permuted_graph, use_edge_weight=False).x
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    communities = np.arange(120) // 40
    assert partgcl.HSCA(epochs=5).fit(graph, communities).scores_["acc"] > 0.95
