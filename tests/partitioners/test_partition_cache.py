"""Tests of the partition cache."""

import warnings
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support.helpers import make_path_graph
from support.partitions import make_star_graph, make_weighted_cycle
from torch_geometric.data import Data

import partgcl
from partgcl.partitioners import api


@pytest.fixture
def compute_spy(monkeypatch):
    spy = Mock(wraps=api.compute_partition)
    monkeypatch.setattr(api, "compute_partition", spy)
    return spy


def test_cache_key_includes_edges_and_every_setting(tmp_path, compute_spy):
    path_with_isolated_node = Data(edge_index=make_path_graph(6).edge_index, num_nodes=7)
    cases = [
        (make_path_graph(6), {}),
        (make_path_graph(8), {}),
        (make_star_graph(), {}),
        (path_with_isolated_node, {}),
        (make_path_graph(6), {"num_parts": 3}),
        (make_path_graph(6), {"seed": 1}),
        (make_path_graph(6), {"recursive": True}),
        (make_path_graph(6), {"partitioner": "louvain"}),
        (make_path_graph(6), {"partitioner": "louvain", "resolution": 2}),
    ]

    def partition_all_cases():
        defaults = {"num_parts": 2, "cache_dir": tmp_path}
        return [partgcl.partition(graph, **defaults | overrides) for graph, overrides in cases]

    with warnings.catch_warnings(action="error", category=UserWarning):
        computed = partition_all_cases()
        cached = partition_all_cases()
    assert cached == computed
    assert compute_spy.call_count == len(cases)


def test_cache_key_includes_edge_weights_and_train_mask(tmp_path):
    for weights in ([9, 1, 9, 1], [1, 9, 1, 9]):
        expected = partgcl.partition(make_weighted_cycle(weights), 2, weighted_cut=True)
        assert partgcl.partition(make_weighted_cycle(weights), 2, weighted_cut=True, cache_dir=tmp_path) == expected
    for center_node in (0, 4):
        train_mask = (torch.arange(8) - center_node).abs() <= 1
        graph = make_path_graph(8, train_mask=train_mask)
        partition = partgcl.partition(graph, 2, balance_train=True, cache_dir=tmp_path)
        assert np.ptp(np.bincount(partition.assignment, train_mask)) <= 1
    assert len(list(tmp_path.iterdir())) == 4


def test_corrupt_cache_entry_is_recomputed_once(tmp_path, compute_spy):
    expected = partgcl.partition(make_path_graph(30), 3, cache_dir=tmp_path)
    (entry_path,) = tmp_path.iterdir()
    entry_path.write_bytes(entry_path.read_bytes()[:300])
    for _ in range(2):
        assert partgcl.partition(make_path_graph(30), 3, cache_dir=tmp_path) == expected
    assert compute_spy.call_count == 2


def test_unwritable_cache_warns_instead_of_raising(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="not cached"):
        assert partgcl.partition(make_path_graph(6), 2, cache_dir=tmp_path / "file" / "cache").num_parts == 2
