"""The inputs that the CPU and GPU tests of DwGCL's pair sampling share."""

import numpy as np
import scipy.sparse as sp
import torch

from partgcl.data import Graph
from partgcl.methods import DwGCLConfig
from partgcl.methods.dwgcl.pair_sampling import get_rank_ranges, select_pairs_by_distance
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import CPU
from support.helpers import make_planted_graph

NODE_COUNT = 150
CONFIG = DwGCLConfig(pos_end=5, neg_beg=15, neg_end=65)
PLANTED_GRAPH = make_planted_graph(NODE_COUNT)
ADJACENCY = Graph(PLANTED_GRAPH.edge_index[:, ::6], NODE_COUNT).adjacency  # has long paths and several components
PROFILES = np.random.default_rng(0).random((NODE_COUNT, 4), dtype=np.float32) ** 8
SPARSE_X = sp.random_array((NODE_COUNT, 60), density=0.05, rng=0, dtype=np.float32).tocsr()  # has some zero rows
ALL_NODES = np.arange(NODE_COUNT)


def select_pairs(config, adjacency, profiles, x, anchors, device=CPU, **options):
    """Call ``select_pairs_by_distance`` with NumPy and SciPy inputs."""
    rows = SparseMatrix.from_scipy(x) if sp.issparse(x) else torch.from_numpy(x)
    inputs = SparseMatrix.from_scipy(adjacency), torch.from_numpy(profiles), rows, torch.from_numpy(anchors)
    ranks = get_rank_ranges(config, len(profiles))
    return select_pairs_by_distance(config, ranks, *(value.to(device) for value in inputs), **options)
