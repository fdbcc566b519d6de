"""Clustering metrics against ground-truth classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from partgcl.data.checks import UNLABELED


def score_clustering(y: np.ndarray | None, clusters: np.ndarray) -> dict[str, float]:
    """Score a clustering on the labeled nodes.

    Accuracy and F1 use the one-to-one matching of clusters to classes that maximizes accuracy. A class without a
    matched cluster has an F1 of 0.

    Args:
        y: The true class ids [N], with ``UNLABELED`` for an unknown class.
        clusters: Each node's cluster id [N].

    Returns:
        ``acc``, ``nmi``, ``ari`` and macro ``f1``; an empty dict if ``y`` is None, multi-label or all unlabeled.
    """
    if y is None or y.ndim != 1:
        return {}
    is_labeled = y != UNLABELED
    if not is_labeled.any():
        return {}
    y = y[is_labeled]
    clusters = clusters[is_labeled]

    contingency = contingency_matrix(y, clusters)  # [num_classes, K]
    matched_classes, matched_clusters = linear_sum_assignment(contingency, maximize=True)
    true_positives = contingency[matched_classes, matched_clusters]
    class_sizes = contingency.sum(axis=1)[matched_classes]
    cluster_sizes = contingency.sum(axis=0)[matched_clusters]
    f1_scores = 2 * true_positives / (class_sizes + cluster_sizes)
    return {
        "acc": float(true_positives.sum() / len(y)),
        "nmi": float(normalized_mutual_info_score(y, clusters)),
        "ari": float(adjusted_rand_score(y, clusters)),
        "f1": float(f1_scores.sum() / len(contingency)),
    }
