"""Estimates, without labels, how noisy the features are relative to the edges, which sets SUBLIME's default eta."""

import math
from itertools import chain, islice

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.data.checks import Features
from partgcl.losses.views import l2_normalize
from partgcl.ops.propagation import estimate_propagation_bytes, iterate_hops
from partgcl.ops.row_storage import select_compute_device
from partgcl.preprocessing.svd import reduce_dimension
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, split_row_chunks

_FILTERS = ((1,), (1, 0.4), (1, 1), (1, 1, 1, 1), (0.2, 1, 1, 1), (0, 0, 1, 1, 1, 1))
"""The coefficients of hops 0, 1, 2, ... of each polynomial graph filter, from no smoothing to the deepest."""
_MAX_HOPS = len(_FILTERS[-1]) - 1
_MIN_SIGNIFICANT_Z_SCORE = 4
_MAX_WIDTH = 64
_COMPONENT_COUNT = 16
_MAX_SAMPLE_ROWS = 20_000


def measure_unsmoothed_signal_fraction(
    features: Features, matrix: sp.csr_array, allocator: ArrayAllocator = IN_MEMORY, budget: MemoryBudget | None = None
) -> float:
    """Measure how well a random half of the columns predicts the other half, with and without smoothing.

    Args:
        features: [N, F].
        matrix: The normalized adjacency [N, N].
        allocator: Stores the two halves and the smoothed features.
        budget: The smoothing runs on its device if it fits. Default: on the CPU.

    Returns:
        The score without smoothing, as a fraction of the best score of any graph filter. It is near 0 if the features
        are noisy and the edges are not, and 1 if no score is significant.
    """
    if not _has_cooccurring_columns(features):  # the two halves of a one-hot encoding have no signal in common
        return 1.0
    rng = np.random.default_rng(0)  # the result is a property of the data, so it does not depend on a run's seed
    columns = rng.permutation(features.shape[1])
    svd_seed = int(rng.integers(2**32))
    inputs = _reduce_columns(features, columns[::2], svd_seed, allocator)
    targets = _reduce_columns(features, columns[1::2], svd_seed, allocator)
    byte_count = estimate_propagation_bytes(matrix, inputs.size(1), other_table_count=1)  # the sampled rows
    device = select_compute_device(byte_count, budget, allocator)
    z_scores = _score_filters(inputs.to(device), targets, matrix, rng, allocator)
    if z_scores.max() > _MIN_SIGNIFICANT_Z_SCORE:
        return float(max(z_scores[0], 0) / z_scores.max())
    return 1.0


def _has_cooccurring_columns(features: Features) -> bool:
    """Return whether any row has more than one non-zero."""
    return any(((chunk != 0).sum(axis=1) > 1).any() for chunk in split_row_chunks(features))


def _reduce_columns(features: Features, columns: np.ndarray, seed: int, allocator: ArrayAllocator) -> Tensor:
    """Return a writable copy of ``features[:, columns]``, reduced by truncated SVD."""
    selected = allocator.map_row_chunks(lambda rows: rows[:, np.sort(columns)], features)
    reduced = reduce_dimension(selected, _MAX_WIDTH, seed, allocator=allocator)
    return torch.from_numpy(allocator.map_row_chunks(np.array, reduced))


def _score_filters(
    x: Tensor, targets: Tensor, matrix: sp.csr_array, rng: np.random.Generator, allocator: ArrayAllocator
) -> np.ndarray:
    """Return, for each of ``_FILTERS``, the variance of ``targets`` that the filtered ``x`` explains.

    The predictors are the leading principal components. Each value is a z-score relative to random predictors.
    """
    sample = np.sort(rng.choice(len(x), min(_MAX_SAMPLE_ROWS, len(x)), replace=False))
    hops = _sample_hops(x, matrix, sample, allocator)
    targets = targets[sample].double()
    targets -= targets.mean(dim=0)
    covariance = targets.T @ targets / len(sample)
    z_scores = []
    for coefficients in _FILTERS:
        filtered = torch.tensordot(hops.new_tensor(coefficients), hops[: len(coefficients)], 1)
        components = l2_normalize(_compute_principal_components(filtered).T)
        null_mean = len(components) * covariance.trace()
        null_std = math.sqrt(2 * len(components)) * covariance.norm()
        explained = (components @ targets).square().sum()
        z_scores.append(float((explained - null_mean) / null_std.clamp_min(1e-30)))
    return np.array(z_scores)


def _sample_hops(x: Tensor, matrix: sp.csr_array, sample: np.ndarray, allocator: ArrayAllocator) -> Tensor:
    """Return the rows ``sample`` [S] of ``matrix ** hop @ x`` for each hop from 0: [hops, S, D], on the CPU."""
    row_ids = torch.from_numpy(sample).to(x.device)
    hops = chain([x], islice(iterate_hops(matrix, x, allocator), _MAX_HOPS))
    return torch.stack([rows[row_ids].cpu() for rows in hops])


def _compute_principal_components(x: Tensor) -> Tensor:
    """Return the leading principal component scores of the L2-normalized rows of ``x``, in float64."""
    x = l2_normalize(x.double())
    x -= x.mean(dim=0)
    return x @ torch.linalg.eigh(x.T @ x).eigenvectors[:, -_COMPONENT_COUNT:]
