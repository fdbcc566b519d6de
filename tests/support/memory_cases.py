"""The graphs and method configs whose peak memory the CPU and GPU tests measure."""

from functools import cache

import scipy.sparse as sp

import partgcl
from partgcl.data import Graph
from partgcl.methods import DwGCLConfig, HSCAConfig, SUBLIMEConfig, SupervisedConfig
from support.helpers import make_planted_graph

DENSE_GRAPH = make_planted_graph(3000)
SPARSE_GRAPH = Graph(
    DENSE_GRAPH.edge_index, x=sp.random_array((3000, 2000), density=0.01, rng=0).tocsr(), y=DENSE_GRAPH.y
)
METHOD_CONFIGS = [
    HSCAConfig(kmeans_starts=1),
    HSCAConfig(kmeans_starts=1, width=8),
    SupervisedConfig(),
    SupervisedConfig(encoder="gin", layers=4, residual=True, pair_norm=True, cut_edges="drop"),
    SupervisedConfig(encoder="gat"),
    DwGCLConfig(),
    DwGCLConfig(width=8, anchors=9999),
    SUBLIMEConfig(task="none"),
    SUBLIMEConfig(task="none", learner="att", width=128, hidden_width=8, structural_features=False),
    SUBLIMEConfig(task="none", learner="fgp", encoder="sage"),
]


@cache
def make_partition():
    """Return a partition of ``DENSE_GRAPH`` into 20 parts. ``SPARSE_GRAPH`` has the same edges."""
    return partgcl.partition(DENSE_GRAPH, 20)
