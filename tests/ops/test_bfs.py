"""Hop counts by breadth-first search."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra
from support.helpers import draw_multigraph, make_path_edges
from support.pair_inputs import ADJACENCY, ALL_NODES

from partgcl.data import Graph
from partgcl.ops.bfs import UNREACHED, compute_hop_counts
from partgcl.ops.sparse_matrix import SparseMatrix


def count_hops(adjacency, sources, depth=None, device="cpu"):
    matrix = SparseMatrix.from_scipy(adjacency).to(torch.device(device))
    return compute_hop_counts(matrix, torch.tensor(sources, device=device), depth).cpu().numpy()


@given(case=draw_multigraph(150), max_hops=st.integers(1, 200), seed=st.integers(0, 99))
def test_hop_counts_match_scipy(case, max_hops, seed):
    graph, source_count = case
    sources = np.random.default_rng(seed).integers(graph.num_nodes, size=source_count)
    distances = dijkstra(graph.adjacency, unweighted=True, indices=sources, limit=max_hops)
    expected = np.where(np.isinf(distances), UNREACHED, distances)
    np.testing.assert_array_equal(count_hops(graph.adjacency, sources, max_hops), expected)


def test_hop_counts_on_a_long_path_equal_index_differences():
    sources = np.arange(130)
    actual = count_hops(Graph(make_path_edges(400).numpy()).adjacency, sources)
    np.testing.assert_array_equal(actual, abs(sources[:, None] - np.arange(400)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("depth", [1, 4, None])
def test_portable_search_matches_bitset_search(device, depth, use_portable_kernels):
    expected = count_hops(ADJACENCY, ALL_NODES[::3], depth)
    use_portable_kernels()
    np.testing.assert_array_equal(count_hops(ADJACENCY, ALL_NODES[::3], depth, device), expected)
