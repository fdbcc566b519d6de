"""Tests of the METIS engine."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pymetis
import pytest
from support.helpers import make_path_graph
from support.partitions import assert_balanced

import partgcl
from partgcl.data import Graph


@pytest.fixture
def part_graph_spy(monkeypatch):
    spy = Mock(wraps=pymetis.part_graph)
    monkeypatch.setattr(pymetis, "part_graph", spy)
    return spy


def assert_succeeds_without_output(program):
    """Run ``program`` in a subprocess, where a crash or output of the native library can be detected."""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("recursive", [False, True])
@pytest.mark.parametrize(("num_nodes", "num_parts"), [(2, 2), (19, 19), (100, 90), (100, 25), (34, 10)])
def test_no_part_is_empty(num_nodes, num_parts, recursive):
    partition = partgcl.partition(make_path_graph(num_nodes), num_parts, recursive=recursive)
    assert_balanced(partition.assignment, num_parts)


@pytest.mark.parametrize("recursive", [False, True])
def test_recursive_is_passed_to_metis(recursive, part_graph_spy):
    partgcl.partition(make_path_graph(200), 8, recursive=recursive)
    assert part_graph_spy.call_args_list[0].kwargs["recursive"] is recursive


def test_degenerate_graphs_cause_no_crash_or_output():
    assert_succeeds_without_output("""
import numpy as np
import partgcl
from partgcl.data import Graph

num_nodes = 300
path_edges = np.stack([np.arange(num_nodes - 1), np.arange(1, num_nodes)])
star_edges = np.stack([np.zeros(num_nodes, int), np.arange(num_nodes)])
for edges in path_edges, star_edges, path_edges[:, :3]:
    for num_parts in 10, 75, 150, 299:
        for recursive in False, True:
            assert partgcl.partition(Graph(edges, num_nodes), num_parts, recursive=recursive).sizes.min() > 0
""")


def test_zero_fractional_and_overflowing_weights_give_valid_partitions():
    assert_succeeds_without_output("""
import networkx as nx
import numpy as np
import partgcl
from partgcl.data import Graph

cases = [(nx.grid_2d_graph(20, 20), 0), (nx.path_graph(1000), np.float32(0.5)), (nx.path_graph(99), 1e29)]
for nx_graph, weight in cases:
    edges = np.array(nx.convert_node_labels_to_integers(nx_graph).edges)
    graph = Graph(edges, attributes={"edge_weight": np.full(len(edges), weight)})
    partition = partgcl.partition(graph, 4, weighted_cut=True)
    assert partition.sizes.min() > 0
    assert partition.edge_cut < 0.1
""")


def test_quantized_weight_sum_fits_32_bit_metis(monkeypatch, part_graph_spy):
    monkeypatch.setattr(pymetis, "zero_copy_dtype", lambda: np.dtype(np.int32))
    sources = np.arange(120_000)
    graph = Graph([sources, sources + 1], attributes={"edge_weight": np.ones(len(sources))})
    partgcl.partition(graph, 2, weighted_cut=True)
    weight_sum = part_graph_spy.call_args_list[0].kwargs["eweights"].sum(dtype=np.int64)
    assert 2**30 < weight_sum < 2**31
