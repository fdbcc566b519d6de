"""Tests of ``partgcl.partition`` across all partitioners."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import (
    SHARED_DATA_DIRECTORY,
    draw_multigraph,
    make_path_graph,
    make_planted_graph,
    requires_shared_data,
)
from support.partitions import INSTALLED_PARTITIONERS, assert_balanced, make_weighted_cycle
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

import partgcl
from partgcl import ClusterData, InputError
from partgcl.data import Graph, read_graph

NON_RANDOM_PARTITIONERS = [name for name in INSTALLED_PARTITIONERS if name != "random"]


@pytest.mark.parametrize("partitioner", INSTALLED_PARTITIONERS)
@given(case=draw_multigraph(), seed=st.integers(0, 2**40))
def test_partition_is_balanced_and_deterministic_with_correct_edge_cut(partitioner, case, seed):
    graph, num_parts = case
    partition = partgcl.partition(graph, num_parts, partitioner, seed)
    assert_balanced(partition.assignment, num_parts)
    assert partition == partgcl.partition(graph, num_parts, partitioner, seed)
    edges = {frozenset(edge) for edge in graph.edge_index.T.tolist() if edge[0] != edge[1]}
    cut_edge_count = sum(len({partition.assignment[node] for node in edge}) == 2 for edge in edges)
    assert partition.edge_cut == pytest.approx(cut_edge_count / max(len(edges), 1))


@pytest.mark.parametrize("partitioner", INSTALLED_PARTITIONERS)
def test_edge_direction_duplicates_and_self_loops_are_ignored(partitioner):
    graph = make_planted_graph(300)
    reversed_edges = graph.edge_index[::-1]
    duplicate_edges = graph.edge_index[:, :50]
    self_loops = np.stack([np.arange(300)] * 2)
    multigraph = Graph(np.concatenate([reversed_edges, duplicate_edges, self_loops], axis=1), 300)
    assert partgcl.partition(multigraph, 7, partitioner) == partgcl.partition(graph, 7, partitioner)


@pytest.mark.parametrize("partitioner", INSTALLED_PARTITIONERS)
def test_seeds_zero_and_one_give_different_partitions(partitioner):
    graph = Graph(np.random.default_rng(0).integers(500, size=(2, 2000)), 500)
    assert partgcl.partition(graph, 16, partitioner, seed=0) != partgcl.partition(graph, 16, partitioner, seed=1)


def test_edge_cut_is_below_random_baseline_on_planted_communities():
    graph = make_planted_graph(800)
    edge_cuts = {name: partgcl.partition(graph, 8, name).edge_cut for name in INSTALLED_PARTITIONERS}
    assert edge_cuts.pop("random") == pytest.approx(1 - 1 / 8, abs=0.02)
    assert edge_cuts.pop("graclus") < 0.65  # graclus has no refinement phase
    assert max(edge_cuts.values()) < 0.5


@pytest.mark.parametrize("partitioner", NON_RANDOM_PARTITIONERS)
def test_ring_of_cliques_has_low_edge_cut(partitioner):
    assert partgcl.partition(from_networkx(nx.ring_of_cliques(16, 8)), 16, partitioner).edge_cut < 0.25


@requires_shared_data
@pytest.mark.parametrize("partitioner", ["metis", "louvain"])
def test_cora_is_balanced_with_1000_parts_and_has_low_edge_cut_with_10(partitioner):
    cora = read_graph(SHARED_DATA_DIRECTORY / "cora.npz")
    assert_balanced(partgcl.partition(cora, 1000, partitioner).assignment, 1000)
    assert partgcl.partition(cora, 10, partitioner).edge_cut < 0.2


@pytest.mark.parametrize("target", [-1, 7])
def test_out_of_range_node_id_raises_before_native_code_runs(target):
    with pytest.raises(InputError, match=f"references node {target}"):
        partgcl.partition(Data(edge_index=torch.tensor([[0], [target]]), num_nodes=3), 2, "louvain")


@pytest.mark.parametrize("partitioner", NON_RANDOM_PARTITIONERS)
@pytest.mark.parametrize(("weights", "expected_neighbor"), [([9, 1, 9, 1], 1), ([0.001, 0.009, 0.001, 0.009], 3)])
def test_weighted_cut_cuts_the_lowest_weight_edges(partitioner, weights, expected_neighbor):
    assignment = partgcl.partition(make_weighted_cycle(weights), 2, partitioner, weighted_cut=True).assignment
    assert np.flatnonzero(assignment == assignment[0]).tolist() == [0, expected_neighbor]


def test_edge_weights_are_ignored_by_default():
    first = partgcl.partition(make_weighted_cycle([9, 1, 9, 1]), 2)
    second = partgcl.partition(make_weighted_cycle([1, 9, 1, 9]), 2)
    assert first == second


@pytest.mark.parametrize("weights", [None, torch.ones(5), -torch.ones(198), torch.full((198,), torch.nan)])
def test_invalid_edge_weights_raise(weights):
    with pytest.raises(ValueError, match="edge_weight"):
        ClusterData(make_path_graph(100, edge_weight=weights), 4, weighted_cut=True)


def test_weighted_adjacency_is_equal_for_directed_and_symmetric_input():
    directed = Graph([[0, 1, 1, 2, 3], [1, 2, 2, 2, 0]], attributes={"edge_weight": np.array([2, 1, 3, 7, 0])})
    symmetric = Graph(
        [[0, 1, 1, 2, 3, 0], [1, 0, 2, 1, 0, 3]], attributes={"edge_weight": np.array([2, 2, 4, 4, 0, 0])}
    )
    expected = [2, 0, 2, 4, 4, 0]
    assert directed.weighted_adjacency.data.tolist() == expected
    assert symmetric.weighted_adjacency.data.tolist() == expected


def test_custom_partitioner_is_balanced_and_not_cached(tmp_path):
    def make_unbalanced_groups(adjacency, num_parts, rng):
        adjacency.data[:] = 0  # must not affect the graph
        return np.arange(adjacency.shape[0]) < 3

    partition = partgcl.partition(make_path_graph(60), 6, make_unbalanced_groups, cache_dir=tmp_path)
    assert_balanced(partition.assignment, 6)
    assert 0 < partition.edge_cut < 0.2
    assert not list(tmp_path.iterdir())
    clusters = ClusterData(make_path_graph(60), 6, partitioner=make_unbalanced_groups)
    assert np.array_equal(clusters.assignment, partition.assignment)


def test_custom_partitioner_result_with_wrong_shape_raises():
    with pytest.raises(InputError, match="each of 60 nodes"):
        partgcl.partition(make_path_graph(60), 6, lambda *_: [0, 1])


def test_precomputed_assignment_is_used_unchanged():
    assert partgcl.partition(make_path_graph(4), 2, torch.tensor([1, 0, 0, 0])).assignment.tolist() == [1, 0, 0, 0]
