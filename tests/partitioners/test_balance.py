"""Tests of split-and-pack balancing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import draw_multigraph
from support.partitions import assert_balanced

from partgcl.data import Graph
from partgcl.partitioners.balance import split_and_pack


@given(case=draw_multigraph(), hypothesis_data=st.data())
def test_split_and_pack_balances_arbitrary_groups(case, hypothesis_data):
    graph, num_parts = case
    groups = hypothesis_data.draw(st.lists(st.integers(0, 6), min_size=graph.num_nodes, max_size=graph.num_nodes))
    assignment = split_and_pack(graph.adjacency, np.array(groups), num_parts, np.random.default_rng(0))
    assert_balanced(assignment, num_parts)


def test_split_and_pack_does_not_split_small_groups():
    groups = np.arange(60) // 5
    assignment = split_and_pack(Graph([], 60).adjacency, groups, 4, np.random.default_rng(0))
    assert len(set(zip(groups, assignment, strict=True))) == 12
    assert np.bincount(assignment).tolist() == [15] * 4
