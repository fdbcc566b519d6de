"""Tests of ``balance_train``."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import draw_multigraph, make_path_graph, make_planted_graph
from support.partitions import INSTALLED_PARTITIONERS

import partgcl
from partgcl import InputError


@pytest.mark.parametrize("partitioner", INSTALLED_PARTITIONERS)
@given(case=draw_multigraph(), seed=st.integers(0, 99))
def test_part_sizes_and_training_node_counts_differ_by_at_most_one(partitioner, case, seed):
    graph, num_parts = case
    rng = np.random.default_rng(seed)
    train_mask = rng.random(graph.num_nodes) < seed / 99
    graph.attributes = {"train_mask": train_mask, "edge_weight": rng.integers(3, size=graph.edge_index.shape[1])}
    partition = partgcl.partition(graph, num_parts, partitioner, weighted_cut=True, balance_train=True)
    assert np.ptp(partition.sizes) <= 1
    assert np.ptp(np.bincount(partition.assignment, train_mask, num_parts)) <= 1


def test_balance_train_increases_edge_cut_only_slightly():
    graph = make_planted_graph(2000)
    train_probability = np.where(graph.y == 0, 0.3, 0.1)
    graph.attributes["train_mask"] = np.random.default_rng(0).random(2000) < train_probability
    unbalanced = partgcl.partition(graph, 10, balance_train=False)
    balanced = partgcl.partition(graph, 10, balance_train=True)
    assert np.ptp(np.bincount(unbalanced.assignment, graph.attributes["train_mask"])) > 10
    assert balanced.edge_cut < unbalanced.edge_cut + 0.08


def test_balance_train_without_train_mask_raises():
    with pytest.raises(InputError, match="no train_mask"):
        partgcl.partition(make_path_graph(9), 2, balance_train=True)
