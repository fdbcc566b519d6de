"""Tests of the multilevel partitioner, which the default engine uses on large graphs."""

import os
import threading
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from support.helpers import draw_multigraph
from support.partitions import assert_balanced

import partgcl
from partgcl.data import Graph
from partgcl.data.demo import demo_graph
from partgcl.partitioners import metis_engine, multilevel
from partgcl.partitioners.level import Level
from partgcl.partitioners.multilevel import partition_multilevel
from partgcl.runtime import threads

COMMUNITY_GRAPH = demo_graph(6000, 60_000, 1, 8)
GRID_GRAPH = Graph(np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(70, 70)).edges))
LEAF_IDS = np.arange(10, 4000)
STAR_FOREST = Graph([LEAF_IDS % 10, LEAF_IDS], 5000)  # the last 1,000 nodes are isolated


@pytest.fixture
def select_multilevel(monkeypatch):
    monkeypatch.setattr(metis_engine, "_MIN_MULTILEVEL_EDGES", 1)


@pytest.mark.parametrize("graph", [COMMUNITY_GRAPH, GRID_GRAPH, STAR_FOREST], ids=["communities", "grid", "stars"])
def test_parts_are_balanced_and_the_cut_is_near_that_of_metis(graph):
    parts = partition_multilevel(graph.adjacency, 50, np.random.default_rng(0))
    assert np.bincount(parts).max() <= 1.03 * graph.num_nodes / 50
    assert graph.compute_cut_fraction(parts) < 1.03 * partgcl.partition(graph, 50).edge_cut


@settings(max_examples=40)
@given(draw_multigraph())
def test_size_limit_holds_on_degenerate_graphs(case):
    graph, num_parts = case
    num_parts = max(2, num_parts // 4)
    parts = partition_multilevel(graph.adjacency, num_parts, np.random.default_rng(0))
    assert 0 <= parts.min() <= parts.max() < num_parts
    assert np.bincount(parts).max() == pytest.approx(graph.num_nodes / num_parts, abs=0.99)


@pytest.mark.usefixtures("select_multilevel")
def test_parts_depend_on_the_seed_and_not_on_the_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "_MIN_EDGES_PER_TASK", 500)
    running_threads = set(threading.enumerate())
    partitions = []
    for thread_count, seed in (1, 0), (3, 0), (1, 1):
        monkeypatch.setattr(threads, "get_thread_limit", Mock(return_value=thread_count))
        partitions.append(partgcl.partition(COMMUNITY_GRAPH, 50, seed=seed))
        threads.get_thread_limit.assert_called()
    assert_balanced(partitions[0].assignment, 50)
    assert partitions[0] == partitions[1] != partitions[2]
    assert set(threading.enumerate()) <= running_threads


@pytest.mark.usefixtures("select_multilevel")
def test_weighted_cut_avoids_heavy_edges():
    source, target = GRID_GRAPH.edge_index
    is_heavy = np.abs(source - target) == 1
    graph = Graph(GRID_GRAPH.edge_index, attributes={"edge_weight": np.where(is_heavy, 100.0, 1.0)})
    parts = partgcl.partition(graph, 35, weighted_cut=True).assignment
    assert (parts[source] != parts[target])[is_heavy].mean() < 0.02  # it is about 0.08 without the weights


@pytest.mark.usefixtures("select_multilevel")
@pytest.mark.parametrize(
    ("num_parts", "recursive", "is_expected"), [(50, False, True), (50, True, False), (4, False, False)]
)
def test_recursive_and_large_parts_of_a_mesh_use_metis_alone(num_parts, recursive, is_expected, monkeypatch):
    spy = Mock(wraps=partition_multilevel)
    monkeypatch.setattr(multilevel, "partition_multilevel", spy)
    partgcl.partition(GRID_GRAPH, num_parts, recursive=recursive)
    assert spy.called is is_expected


def test_parts_do_not_depend_on_the_block_size(monkeypatch):
    expected = partition_multilevel(COMMUNITY_GRAPH.adjacency, 50, np.random.default_rng(0))
    monkeypatch.setattr("partgcl.data.edges.BLOCK_ENTRIES", 10_000)
    actual = partition_multilevel(COMMUNITY_GRAPH.adjacency, 50, np.random.default_rng(0))
    np.testing.assert_array_equal(actual, expected)


def test_contraction_equals_the_matrix_product_without_its_diagonal():
    adjacency = COMMUNITY_GRAPH.adjacency
    clusters = np.arange(6000, dtype=np.int32) % 70
    membership = np.eye(70)[clusters]
    expected = membership.T @ (adjacency @ membership) * (1 - np.eye(70))
    with threads.RangePool() as pool:
        level = Level.from_adjacency(adjacency, pool).contract(clusters)
    np.testing.assert_array_equal(sp.csr_array((level.weights, level.indices, level.indptr)).toarray(), expected)
    np.testing.assert_array_equal(level.node_sizes, np.bincount(clusters))


@pytest.mark.parametrize(
    ("cpu_count", "omp_value", "torch_count", "expected"),
    [(3, "8", 8, 3), (8, "2,4", 8, 2), (8, "8", 5, 5), (4, "", 8, 4), (4, "0", 8, 4)],
)
def test_thread_limit_is_the_lowest_of_the_user_limits(cpu_count, omp_value, torch_count, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpu_count)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_value)
    monkeypatch.setattr(torch, "get_num_threads", lambda: torch_count)
    assert threads.get_thread_limit() == expected
