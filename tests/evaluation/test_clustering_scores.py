"""Tests of the scores of a clustering against labels."""

import numpy as np
import pytest

from partgcl.evaluation.clustering import score_clustering


def test_missing_cluster_does_not_inflate_scores():
    y = np.array([0, 0, 1, 1])
    clusters = np.zeros(4, dtype=int)
    assert score_clustering(y, clusters) == pytest.approx({"acc": 0.5, "nmi": 0, "ari": 0, "f1": 1 / 3})
    assert not clusters.any()  # the input is not modified


def test_scores_ignore_cluster_ids_and_unlabeled_nodes():
    scores = score_clustering(np.array([5, 5, -1, 9, 9, -1]), np.array([1, 1, 1, 0, 0, 2]))
    assert scores == pytest.approx(dict.fromkeys(["acc", "nmi", "ari", "f1"], 1))
    assert score_clustering(np.full(3, -1), np.arange(3)) == {}
