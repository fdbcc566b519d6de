"""Metrics of a partition's suitability for training."""

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from partgcl.data.checks import UNLABELED
from partgcl.partitioners import Partition


def compute_label_entropy(y: np.ndarray | None, partition: Partition, q: int, seed: int) -> float | None:
    """Compute the mean label entropy of the batches of one epoch.

    A batch with a lower label entropy than a random batch gives a biased gradient.

    Args:
        y: The true class ids [N], with ``UNLABELED`` for an unknown class.
        partition: The partition that batches are sampled from.
        q: The number of parts per batch.
        seed: The random seed for grouping the parts into batches.

    Returns:
        The entropy in bits; None if ``y`` is None, multi-label or all unlabeled.
    """
    if y is None or y.ndim != 1:
        return None
    is_labeled = y != UNLABELED
    if not is_labeled.any():
        return None

    part_ranks = np.random.default_rng(seed).permutation(partition.num_parts)
    batch_ids = part_ranks[partition.assignment[is_labeled]] // q
    _, class_ids = np.unique(y[is_labeled], return_inverse=True)
    class_counts = sp.csr_array((np.ones(len(batch_ids)), (batch_ids, class_ids)))  # [num_batches, num_classes]
    batch_sizes = class_counts.sum(axis=1)
    class_probabilities = class_counts.data / batch_sizes.repeat(np.diff(class_counts.indptr))
    return float(entr(class_probabilities).sum() / np.count_nonzero(batch_sizes) / np.log(2))
