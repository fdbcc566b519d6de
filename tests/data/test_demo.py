"""Tests the synthetic demo graph."""

import numpy as np

from partgcl.data import read_graph
from partgcl.data.demo import demo_graph


def test_demo_has_the_size_and_heavy_tailed_degrees_of_ogbn_arxiv():
    graph = read_graph("demo")
    assert (graph.num_nodes, graph.num_features, graph.num_classes) == (169_343, 128, 40)
    assert graph.is_synthetic is True
    assert 1.1e6 < graph.num_edges < 1.3e6
    degrees = np.diff(graph.adjacency.indptr)
    assert degrees.max() > 100 * degrees.mean()


def test_demo_is_deterministic_for_a_fixed_seed():
    graph = demo_graph(300, 900, seed=0)
    same_seed_graph = demo_graph(300, 900, seed=0)
    other_seed_graph = demo_graph(300, 900, seed=1)
    assert graph.fingerprint == same_seed_graph.fingerprint
    assert graph.fingerprint != other_seed_graph.fingerprint
    assert np.array_equal(graph.x, same_seed_graph.x)
