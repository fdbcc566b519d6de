"""Small methods of every kind, in a state in which all terms of their step are active."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from partgcl import HSCA, SUBLIME, DwGCL, Supervised
from partgcl.data import Graph
from support.helpers import make_planted_graph

_PLANTED = make_planted_graph(300)
_SPARSE_X = sp.random_array((300, 200), density=0.05, rng=0, dtype=np.float32).tocsr()
_EDGE_WEIGHT = np.random.default_rng(0).integers(4, size=_PLANTED.edge_index.shape[1])
GRAPHS = {
    "dense": _PLANTED,
    "sparse": Graph(_PLANTED.edge_index, x=_SPARSE_X, y=_PLANTED.y, attributes={"edge_weight": _EDGE_WEIGHT}),
    "multilabel": Graph(_PLANTED.edge_index, x=_PLANTED.x, y=np.eye(4, dtype=int)[_PLANTED.y]),
}
# Parts of unequal sizes, so that batches of different sizes share a bucket.
_ASSIGNMENT = np.random.default_rng(0).permutation(np.arange(8).repeat([33, 35, 36, 37, 38, 39, 40, 42]))
_RUN = {"partitioner": _ASSIGNMENT, "q": 2, "epochs": 4, "width": 8, "structural_features": False}
# The host's dropout has a generator of its own. All other randomness is active.
_DEFAULTS = {
    HSCA: {"kmeans_starts": 1, "louvain_baseline": False, "feature_width": 8, "refresh_steps": 8},
    Supervised: {"dropout": 0},
    DwGCL: {"dropout": 0, "sigma": 6, "pos_end": 3, "neg_beg": 10, "neg_end": 40, "warmup": 0.1},
    SUBLIME: {"dropout": 0, "hidden_width": 8, "k": 3, "tau": 0.8, "anchor_cap": 4, "task": "none", "eta": 0.5},
}


def make_case(estimator_type, graph_name="dense", **settings):
    """Return a pytest parameter: an estimator and its graph."""
    name = "-".join([estimator_type.__name__, graph_name, *(f"{key}={value}" for key, value in settings.items())])
    return pytest.param(estimator_type(**_RUN | _DEFAULTS[estimator_type] | settings), GRAPHS[graph_name], id=name)


DEFAULT_CASES = [make_case(estimator_type) for estimator_type in _DEFAULTS]
ALL_CASES = [
    *DEFAULT_CASES,
    *(make_case(estimator_type, "sparse") for estimator_type in _DEFAULTS),
    make_case(HSCA, weighting="M", centre=False, warmup_steps=100),
    make_case(Supervised, "multilabel"),
    make_case(Supervised, encoder="concat", layers=3, residual=True, pair_norm=True, norm="diag"),
    make_case(Supervised, encoder="sage", drop_edge=0.3),
    make_case(Supervised, encoder="hypergraph", drop_edge=0.3, renormalise=False),
    make_case(Supervised, encoder="gin", cut_edges="drop", precompute_ax=True),
    make_case(Supervised, "sparse", encoder="gat"),
    make_case(Supervised, encoder="feast", cut_edges="drop"),
    make_case(DwGCL, anchors=10, encoder="gat"),
    make_case(DwGCL, anchors=10, pairs="random", spread=False, cut_edges="drop"),
    make_case(SUBLIME, "sparse", learner="att", encoder="sage"),
    make_case(SUBLIME, learner="gnn", denominator="without_positive"),
    make_case(SUBLIME, mode="infer"),
]


def build_trained_module(estimator, graph):
    """Return the method at the start of its third epoch. Its weights have not changed, but its tables have."""
    module = estimator.build_module(graph)
    torch.manual_seed(0)
    with torch.no_grad():
        module.on_epoch_start(1)
        for batch in module.build_loader():
            module.compute_loss(batch)
        module.on_epoch_start(2)
    return module
