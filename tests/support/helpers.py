"""Small graphs, inputs and assertions that many tests share."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch_geometric.data import Data

from partgcl.data import Graph
from partgcl.data.demo import demo_graph

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA_DIRECTORY = ROOT.parent / "shared" / "data"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DATA_DIRECTORY.is_dir(), reason="the dataset directory ../shared/data does not exist"
)


def make_views(row_count, width=5, dtype=torch.float64, seed=0):
    """Return two standard normal tensors [size, width] that require gradients."""
    views = torch.randn(2, row_count, width, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    return [view.clone().requires_grad_() for view in views]


def assert_same_loss(actual, expected, inputs):
    """Assert that two losses are close in value, and in their gradients with respect to ``inputs``."""
    torch.testing.assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual, inputs, retain_graph=True)
    expected_gradients = torch.autograd.grad(expected, inputs, retain_graph=True)
    # Dividing by the largest entry makes the absolute tolerance a relative one.
    scale = max(float(gradient.abs().max()) for gradient in expected_gradients) + 1e-9
    torch.testing.assert_close(
        [gradient / scale for gradient in actual_gradients], [gradient / scale for gradient in expected_gradients]
    )


def measure_largest_allocation(function):
    """Return the maximum number of bytes that a single torch operation in ``function`` allocates."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        function()
    return max(event.self_cpu_memory_usage for event in profile.events() if not event.cpu_children)


def draw_batch(method):
    """Return the first batch of a newly shuffled epoch of ``method``."""
    return next(iter(method.build_loader()))


def make_path_edges(node_count):
    """Return the sorted ``edge_index`` [2, E] of the undirected path 0-1-...-(n-1)."""
    return torch.tensor(
        [(i, j) for i in range(node_count) for j in (i - 1, i + 1) if 0 <= j < node_count]
    ).T.contiguous()


def make_path_graph(node_count, **attributes):
    """Return a path of ``node_count`` nodes as a ``Data`` whose only feature is the node index."""
    return Data(
        x=torch.arange(node_count, dtype=torch.float32)[:, None], edge_index=make_path_edges(node_count), **attributes
    )


def make_planted_graph(num_nodes=600, num_classes=4, seed=0):
    """Return a planted-partition graph with well-separated communities and noisy features."""
    graph = demo_graph(num_nodes, 10 * num_nodes, 32, num_classes, seed)
    source, target = graph.edge_index
    edge_mask = (graph.y[source] == graph.y[target]) | (np.arange(len(source)) % 4 == 0)
    return Graph(graph.edge_index[:, edge_mask], x=graph.x, y=graph.y)


@st.composite
def draw_multigraph(draw, max_nodes=40):
    """Draw a directed graph with self-loops, duplicate edges and isolated nodes, and a part count in 1..N."""
    node_count = draw(st.integers(1, max_nodes))
    node_ids = st.integers(0, node_count - 1)
    edges = draw(st.lists(st.tuples(node_ids, node_ids), max_size=4 * node_count))
    edge_index = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    part_count = draw(st.integers(1, node_count))
    return Graph(edge_index, node_count), part_count
