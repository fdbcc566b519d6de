"""Graphs and assertions shared by the partitioner and sampler tests."""

import numpy as np
import torch
from torch_geometric.data import Data

from partgcl import ClusterData
from partgcl.partitioners.api import PARTITIONERS
from partgcl.partitioners.config import is_installed
from support.helpers import make_path_graph

INSTALLED_PARTITIONERS = [name for name in PARTITIONERS if is_installed(name)]
TWO_PART_ASSIGNMENT = [1, 1, 1, 0, 0, 0]


def assert_balanced(assignment, num_parts):
    """Assert that there are ``num_parts`` non-empty parts, each at most twice the mean size."""
    sizes = np.bincount(assignment, minlength=num_parts)
    assert len(sizes) == num_parts
    assert 1 <= sizes.min() <= sizes.max() <= 2 * len(assignment) / num_parts


def make_weighted_cycle(weights):
    """Return the directed cycle 0-1-2-3-0 with the four edge ``weights``."""
    return Data(edge_index=torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]), edge_weight=torch.tensor(weights), num_nodes=4)


def make_star_graph():
    """Return a graph with directed edges from node 0 to the nodes 1 to 5."""
    return Data(edge_index=torch.tensor([[0] * 5, [1, 2, 3, 4, 5]]), num_nodes=6)


def make_two_part_clusters(data=None, **options):
    """Return the ``ClusterData`` of a six-node graph (default: a path graph) with ``TWO_PART_ASSIGNMENT``."""
    if data is None:
        data = make_path_graph(6)
    return ClusterData(data, 2, partitioner=np.array(TWO_PART_ASSIGNMENT), **options)
