"""A small graph, and one fast estimator for each variant of the built-in methods."""

import numpy as np
import scipy.sparse as sp

from partgcl import HSCA, SUBLIME, DwGCL, Supervised
from support.helpers import make_planted_graph

BASE_GRAPH = make_planted_graph(200)
# Sparse bag-of-words counts [200, 320] for the nodes of BASE.
WORD_COUNTS = sp.csr_array(np.tile(BASE_GRAPH.x > 1.8, 10) * np.random.default_rng(0).integers(1, 3, (200, 320)))
RUN_SETTINGS = {"partitions": 4, "q": 2, "epochs": 3}
# The SUBLIME settings that both of its modes use.
SUBLIME_SETTINGS = {"hidden_width": 16, "width": 8, "k": 4, "classifier_epochs": 10, "baselines": False}
ESTIMATORS = {
    "hsca": HSCA(**RUN_SETTINGS, width=8, kmeans_starts=2, feature_width=40),
    "supervised": Supervised(**RUN_SETTINGS, width=16, encoder="sage"),
    "attention": Supervised(**RUN_SETTINGS, width=16, encoder="gat"),
    "dwgcl": DwGCL(**RUN_SETTINGS, width=16),
    "refine": SUBLIME(**RUN_SETTINGS, **SUBLIME_SETTINGS),
    "infer": SUBLIME(**RUN_SETTINGS, **SUBLIME_SETTINGS, mode="infer", clusters=4),
}
