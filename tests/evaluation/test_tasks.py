"""Tests the scoring of a trained classifier on a new graph."""

import numpy as np

from partgcl.data import Graph
from partgcl.evaluation.tasks import TransferTask
from partgcl.methods import Output


def test_classes_are_matched_by_exact_name_and_then_without_case():
    graph = Graph([], y=["aa", "AA", "Aa", "BB"])
    output = Output.without_embeddings(np.array([2, 0, 1, 3]))
    assert TransferTask(graph, ["AA", "Aa", "aa", "bb"]).score(output)["acc"] == 1
