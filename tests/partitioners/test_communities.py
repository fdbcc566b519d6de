"""Tests of the community detection engines."""

import random

import networkx as nx
import numpy as np
import pytest
import torch
from support.helpers import make_path_edges, make_planted_graph
from torch_geometric.data import Data

import partgcl
from partgcl.partitioners import PartitionConfig
from partgcl.partitioners.communities import run_louvain, run_python_louvain


def detect_communities(engine, graph, **settings):
    config = PartitionConfig(partitioner="louvain", **settings)
    return engine(graph.adjacency, 4, config, np.random.default_rng(0))


def test_louvain_is_deterministic_and_preserves_thread_counts_and_global_rng_state():
    import networkit

    def get_global_state():
        return (
            networkit.getMaxNumberOfThreads(),
            torch.get_num_threads(),
            random.getstate(),
            torch.get_rng_state().tolist(),
        )

    expected_state = get_global_state()
    assignments = {partgcl.partition(make_planted_graph(2000), 10, "louvain").assignment.tobytes() for _ in range(3)}
    assert len(assignments) == 1
    assert get_global_state() == expected_state


def test_louvain_modularity_matches_python_louvain_and_networkx():
    graph = make_planted_graph(800)
    community_ids = detect_communities(run_louvain, graph)
    actual = graph.compute_modularity(community_ids)

    reference_ids = detect_communities(run_python_louvain, graph)
    assert actual == pytest.approx(graph.compute_modularity(reference_ids), abs=0.02)

    communities = [np.flatnonzero(community_ids == community_id).tolist() for community_id in set(community_ids)]
    assert actual == pytest.approx(nx.community.modularity(nx.Graph(graph.adjacency), communities, weight=None))


def test_louvain_community_count_increases_with_resolution():
    graph = make_planted_graph(800)
    counts = [len(set(detect_communities(run_louvain, graph, resolution=resolution))) for resolution in (0.1, 1, 10)]
    assert counts[0] < counts[1] < counts[2]


def test_components_smaller_than_a_part_are_not_split():
    data = Data(edge_index=torch.cat([make_path_edges(5) + 5 * i for i in range(12)], dim=1), num_nodes=60)
    assert partgcl.partition(data, 4, "components").edge_cut == 0
