"""Builds the k-nearest-neighbor graph of a feature matrix."""

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from partgcl.data.checks import Features
from partgcl.ops.row_storage import select_compute_device
from partgcl.preprocessing.ann import find_approximate_nearest
from partgcl.preprocessing.knn import find_nearest, find_nearest_on_device
from partgcl.preprocessing.scaling import to_dense
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, MEMORY_MAPPED, ArrayAllocator

_EXACT_LIMIT_TO_CANDIDATE_RATIO = 8
_MIN_CANDIDATES_PER_NEIGHBOR = 32
_BYTES_PER_NEIGHBOR = 12
"""A float32 similarity and an int64 id."""
_MAX_RECALL_ROWS = 500
_RECALL_TOLERANCE = 1e-5


def build_knn_graph(
    x: Features, k: int, exact_limit: int, budget: MemoryBudget | None = None, allocator: ArrayAllocator = IN_MEMORY
) -> tuple[sp.csr_array, float | None]:
    """Find each row's ``k`` largest cosine similarities with other rows.

    Args:
        x: float32 [N, F].
        k: The number of neighbors per row.
        exact_limit: The largest N for which the search on a CPU is exact. Above it, each row is compared with about
            ``exact_limit / 8`` rows.
        budget: The search runs on its GPU, exactly at any N, if the rows in dense form and the result fit in half of
            ``budget.table_bytes``; a tile uses at most the other half, and ``budget.block_bytes``. Default: search on
            the CPU.
        allocator: Stores the normalized and the reduced copies of ``x``.

    Returns:
        The similarities [N, N], and the recall on a sample of the rows, which is None if the search was exact.
    """
    x = allocator.map_row_chunks(normalize, x)
    row_count, width = x.shape
    byte_count = row_count * (torch.float32.itemsize * width + _BYTES_PER_NEIGHBOR * k)
    device = select_compute_device(2 * byte_count, budget, allocator)
    if budget and not can_use_host_kernels(device):
        tile_bytes = min(budget.table_bytes // 2, budget.block_bytes or budget.table_bytes)
        return find_nearest_on_device(_to_dense_tensor(x, device), k, tile_bytes), None

    candidate_count = max(exact_limit // _EXACT_LIMIT_TO_CANDIDATE_RATIO, _MIN_CANDIDATES_PER_NEIGHBOR * k)
    if row_count <= max(exact_limit, candidate_count):
        return find_nearest(x, k), None
    similarities = find_approximate_nearest(x, k, candidate_count, allocator=allocator)
    return similarities, _estimate_recall(x, k, similarities)


def _to_dense_tensor(x: Features, device: torch.device) -> Tensor:
    """Return ``x`` on ``device``. The host holds the dense form of only one chunk of sparse rows at a time."""
    result = torch.empty(x.shape, dtype=torch.float32, device=device)
    for rows in MEMORY_MAPPED.get_row_slices(x.shape):
        result[rows].copy_(torch.from_numpy(to_dense(x[rows])))
    return result


def _estimate_recall(x: Features, k: int, similarities: sp.csr_array) -> float:
    """Compare with an exact search by similarity instead of by id, so that a tied neighbor counts as correct."""
    row_count = x.shape[0]
    sample = np.random.default_rng(0).choice(row_count, min(row_count, _MAX_RECALL_ROWS), replace=False)
    kth_largest = find_nearest(x, k, sample).data.reshape(-1, k)[:, -1:]
    is_correct = similarities.data.reshape(-1, k)[sample] >= kth_largest - _RECALL_TOLERANCE
    return float(is_correct.mean())
