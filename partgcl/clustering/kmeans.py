"""k-means on node embeddings, initialized on samples so that only its last iterations read every row.

Each function runs on the device of the embeddings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from partgcl.clustering.lloyd import compute_labels, compute_means, compute_squared_errors, run_lloyd
from partgcl.clustering.seeding import select_initial_centers

_MIN_SAMPLE_SIZE = 10_000
_SAMPLE_ROWS_PER_CLUSTER = 16
_SCORING_TO_FITTING_SAMPLE_RATIO = 4
_MAX_COLD_START_ITERATIONS = 50
_MAX_WARM_START_ITERATIONS = 20
_MAX_REFINEMENT_ITERATIONS = 10


@dataclass(frozen=True)
class Clustering:
    """The result of k-means."""

    labels: np.ndarray
    """int64 [N]: the cluster of each node."""
    centers: Tensor
    """[K, D], on the CPU."""


def get_sample_size(cluster_count: int) -> int:
    """Return the number of rows that one initialization is fitted on."""
    return max(_MIN_SAMPLE_SIZE, _SAMPLE_ROWS_PER_CLUSTER * cluster_count)


def get_scoring_sample_size(cluster_count: int) -> int:
    """Return the number of rows on which the initializations are compared."""
    return _SCORING_TO_FITTING_SAMPLE_RATIO * get_sample_size(cluster_count)


def fit_kmeans_plus_plus(
    z: Tensor, cluster_count: int, rng: np.random.Generator, max_iterations: int = _MAX_COLD_START_ITERATIONS
) -> Tensor:
    """Return the centers [K, D] from one k-means++ initialization, fitted on a sample of the rows of ``z`` [N, D]."""
    seed = int(rng.integers(2**32))
    rows = _sample_rows(z, get_sample_size(cluster_count), rng)
    return run_lloyd(rows, select_initial_centers(rows, cluster_count, seed), max_iterations)


def fit_kmeans(
    z: Tensor, cluster_count: int, n_init: int, rng: np.random.Generator, previous_labels: Sequence[np.ndarray] = ()
) -> Clustering:
    """Fit several initializations on samples, and refine the one with the lowest inertia on all rows.

    Args:
        z: The embeddings [N, D].
        cluster_count: K.
        n_init: The number of k-means++ initializations.
        rng: Samples the rows and seeds the initializations.
        previous_labels: The labels [N] of previous clusterings. The means of each are one more initialization.
    """
    scoring_rows = _sample_rows(z, get_scoring_sample_size(cluster_count), rng)
    candidates = [_fit_from_labels(z, labels, cluster_count, rng) for labels in previous_labels]
    candidates += [fit_kmeans_plus_plus(z, cluster_count, rng) for _ in range(n_init)]
    inertias = torch.stack([compute_squared_errors(scoring_rows, centers).sum() for centers in candidates])
    centers = refine_centers(z, candidates[int(inertias.argmin())])
    return Clustering(compute_labels(z, centers).cpu().numpy(), centers.cpu())


def refine_centers(z: Tensor, centers: Tensor) -> Tensor:
    """Return ``centers`` [K, D] after up to 10 iterations of k-means on all rows of ``z`` [N, D]."""
    return run_lloyd(z, centers, _MAX_REFINEMENT_ITERATIONS)


def _fit_from_labels(z: Tensor, labels: np.ndarray, cluster_count: int, rng: np.random.Generator) -> Tensor:
    means = compute_means(z, torch.from_numpy(labels), cluster_count)
    return run_lloyd(_sample_rows(z, get_sample_size(cluster_count), rng), means, _MAX_WARM_START_ITERATIONS)


def _sample_rows(z: Tensor, max_row_count: int, rng: np.random.Generator) -> Tensor:
    if len(z) <= max_row_count:
        return z
    return z.index_select(0, torch.from_numpy(rng.choice(len(z), max_row_count, replace=False)).to(z.device))
