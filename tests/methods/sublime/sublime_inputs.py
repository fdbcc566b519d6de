"""The graphs, settings and conversions that the tests of SUBLIME share."""

import numpy as np
import scipy.sparse as sp
import torch
from support import dense
from support.encoders import ENCODERS
from support.helpers import make_planted_graph

from partgcl import SUBLIME
from partgcl.data import Graph
from partgcl.methods import SUBLIMEConfig
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.training.config import RunConfig, build_configs
from partgcl.training.fit import build_method
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

NODE_COUNT = 120
NEIGHBOR_COUNT = 4
_PLANTED_GRAPH = make_planted_graph(NODE_COUNT)
_EDGE_INDEX = _PLANTED_GRAPH.edge_index[:, (_PLANTED_GRAPH.edge_index != 5).all(axis=0)]  # node 5 is isolated
GRAPH = Graph(_EDGE_INDEX, x=_PLANTED_GRAPH.x, y=_PLANTED_GRAPH.y)
SPARSE_X = sp.random_array((NODE_COUNT, 300), density=0.08, rng=0, dtype=np.float32).tocsr()
SPARSE_GRAPH = Graph(GRAPH.edge_index, x=SPARSE_X, y=GRAPH.y)

LEARNERS = ("att", "mlp", "gnn", "fgp")
SUPPORTED_ENCODERS = sorted(set(ENCODERS) - {"gat", "feast"})
FULL_BATCH = {"partitions": 1, "q": 1}
# Without augmentation, dropout or any transform of the features, so that a dense reference applies.
REFERENCE_SETTINGS = {
    "mask_l": 0,
    "mask_a": 0,
    "drop_edge": 0,
    "dropout": 0,
    "rescale": False,
    "learner_width": SPARSE_X.shape[1],
    "structural_features": False,
}
_FAST_SETTINGS = {
    "partitions": 4,
    "q": 2,
    "epochs": 3,
    "k": NEIGHBOR_COUNT,
    "hidden_width": 16,
    "width": 8,
    "task": "none",
    "classifier_epochs": 20,
}


def build_trainer(graph=GRAPH, **overrides):
    """Return a trainer of an untrained method, and leave torch's global generator seeded."""
    plan = Plan.make(graph, *build_configs(_FAST_SETTINGS | overrides, RunConfig, SUBLIMEConfig))
    torch.manual_seed(0)
    return Trainer(build_method(plan, plan.compute_partition()))


def fit_sublime(data=GRAPH, **overrides):
    """Return a fitted estimator."""
    return SUBLIME(**_FAST_SETTINGS | overrides).fit(data)


def to_dense(matrix):
    """Convert a NumPy array, a SciPy sparse array or a ``SparseMatrix`` to a float32 tensor."""
    if isinstance(matrix, SparseMatrix):
        return matrix.to_dense().detach()
    return torch.tensor(sp.csr_array(matrix).toarray()).float()


def build_view_graphs(method, batch):
    return method.build_view_graphs(method.adjacency.select_batch(batch), method.anchor.initial_weight)


def build_dense_view_graphs(method, batch):
    """Return the learned graph [B, B] and the anchor [B, B] of ``batch``."""
    return [to_dense(adjacency) for adjacency in build_view_graphs(method, batch)]


def get_output_weights(model):
    """Return the edge weights [N, N] of a fitted estimator's ``graph_``."""
    graph = model.graph_
    return torch.zeros(graph.num_nodes, graph.num_nodes).index_put_(tuple(graph.edge_index), graph.edge_weight)


def normalize_with_self_loops(adjacency):
    """Return the symmetric normalization of the dense ``adjacency`` [N, N] plus the identity."""
    return dense.normalize_symmetric(adjacency + torch.eye(len(adjacency)))


def build_initial_anchor(adjacency):
    """Return the reference anchor [B, B] before any update. Only isolated nodes get a self-loop."""
    return dense.normalize_symmetric(adjacency + (adjacency.sum(dim=1) == 0).diag())
