"""Finds candidate neighbors: the nodes that short random walks reach with the highest probability."""

import numpy as np
import scipy.sparse as sp

from partgcl.ops.normalization import SYMMETRIC, normalize_adjacency
from partgcl.ops.spmm import get_row_indices

_CHUNK_ENTRIES = 1 << 23
_SQUARING_COUNT = 2


def find_nearest_by_walks(adjacency: sp.csr_array, k: int) -> sp.csr_array:
    """Return a bool matrix [N, N] that marks, in each row, the other nodes with the largest four-step walk weights.

    The normalized adjacency is squared twice. Each row is pruned to its largest entries first, so the time is O(N k^2).

    Args:
        adjacency: Symmetric [N, N].
        k: The maximum number of nodes per row.
    """
    entries_per_row = k + 1  # includes the diagonal
    chunk_rows = _CHUNK_ENTRIES // entries_per_row**2 + 1
    walk_weights = _keep_top_k(normalize_adjacency(adjacency, SYMMETRIC), entries_per_row)
    for _ in range(_SQUARING_COUNT):
        chunks = [
            _keep_top_k(walk_weights[start : start + chunk_rows] @ walk_weights, entries_per_row)
            for start in range(0, walk_weights.shape[0], chunk_rows)
        ]
        walk_weights = sp.vstack(chunks, format="csr")
    walk_weights.data[walk_weights.indices == get_row_indices(walk_weights)] = 0
    return _keep_top_k(walk_weights, k) > 0


def _keep_top_k(matrix: sp.csr_array, k: int) -> sp.csr_array:
    """Return ``matrix`` with only the ``k`` largest entries of each row."""
    rows = get_row_indices(matrix)
    is_top_k_rank = np.arange(matrix.nnz) - matrix.indptr[rows] < k
    entries = np.lexsort((-matrix.data, rows))[is_top_k_rank]
    return sp.csr_array((matrix.data[entries], (rows[entries], matrix.indices[entries])), shape=matrix.shape)
