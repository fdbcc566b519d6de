"""Dot products between the rows of sparse matrices."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.ops.matmul import matmul
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, densify_off_host
from partgcl.runtime.jit import jit_compile

_MIN_SQUARED_NORM = 1e-24


def normalize_rows(x: SparseMatrix) -> SparseMatrix:
    """Scale the rows of a coalesced ``x`` to unit L2 norm. A zero row stays zero and has a bounded gradient."""
    squared_norms = x.with_values(x.values.square()).sum_rows()
    inverse_norms = torch.where(squared_norms > _MIN_SQUARED_NORM, squared_norms, 1.0).rsqrt()
    return x.with_values(x.values * inverse_norms.index_select(0, x.rows))


def make_cosine_distance_fn(x: Rows) -> Callable[[Tensor], Tensor]:
    """Return a function that maps R row indices to their cosine distances [R, B] from all rows of ``x`` [B, F]."""
    x = densify_off_host(x)
    if isinstance(x, SparseMatrix):
        csr_rows = normalize_rows(x).to_scipy()
        csc_rows = csr_rows.tocsc()
        return lambda rows: torch.from_numpy(compute_all_dots(-csr_rows[rows.numpy()], csc_rows, initial_value=1))
    unit_rows = F.normalize(x)
    ones = x.new_ones(len(x), 1)  # adds the 1 of 1 - cosine within the matrix multiplication
    right = torch.hstack([unit_rows, ones])
    return lambda rows: matmul(torch.hstack([-unit_rows[rows], ones[rows]]), right.T)


def compute_all_dots(left: sp.csr_array, right: sp.csc_array, initial_value: float = 0.0) -> np.ndarray:
    """Return ``initial_value + left @ right.T`` as a dense float32 array [R, N].

    This is faster than SciPy's matrix multiplication, which builds a sparse result.

    Args:
        left: [R, F], in CSR format.
        right: [N, F], in CSC format.
        initial_value: The initial value of every sum.
    """
    out = np.full((left.shape[0], right.shape[0]), initial_value, np.float32)
    _accumulate_all_dots(left.indptr, left.indices, left.data, right.indptr, right.indices, right.data, out)
    return out


@jit_compile
def _accumulate_all_dots(
    left_indptr: np.ndarray,
    left_columns: np.ndarray,
    left_values: np.ndarray,
    right_indptr: np.ndarray,
    right_rows: np.ndarray,
    right_values: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            left_value = left_values[left_entry]
            column = left_columns[left_entry]
            for right_entry in range(np.uint64(right_indptr[column]), np.uint64(right_indptr[column + 1])):
                out[row, np.uint64(right_rows[right_entry])] += left_value * right_values[right_entry]


def compute_pair_dots(x: sp.csr_array, pairs: sp.csr_array, grad_output: np.ndarray | None = None) -> np.ndarray:
    """Compute the dot product of ``x[i]`` and ``x[j]`` for each stored entry (i, j) of ``pairs``, or its gradient.

    Args:
        x: Sparse rows [B, F].
        pairs: A matrix [B, B] with E stored entries. Its values are ignored.
        grad_output: The gradient [E] of the dot products. If given, the backward pass is computed.

    Returns:
        The dot products [E] if ``grad_output`` is None, otherwise the gradient [x.nnz] of ``x.data``.
    """
    out = np.zeros(pairs.nnz if grad_output is None else x.nnz, x.dtype)
    _accumulate_pair_dots(x.indptr, x.indices, x.data, x.shape[1], pairs.indptr, pairs.indices, grad_output, out)
    return out


@jit_compile
def _accumulate_pair_dots(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    num_features: int,
    pair_indptr: np.ndarray,
    pair_targets: np.ndarray,
    grad_output: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Scatter each source row into a dense vector, and multiply it with the sparse rows of its targets."""
    source_row = np.zeros(num_features, values.dtype)
    source_grad = np.zeros(num_features, values.dtype)
    for source in range(len(indptr) - 1):
        for source_entry in range(indptr[source], indptr[source + 1]):
            source_row[columns[source_entry]] = values[source_entry]
            source_grad[columns[source_entry]] = 0
        for pair in range(pair_indptr[source], pair_indptr[source + 1]):
            target = pair_targets[pair]
            dot = 0.0
            for target_entry in range(np.uint64(indptr[target]), np.uint64(indptr[target + 1])):
                column = np.uint64(columns[target_entry])
                if grad_output is None:
                    dot += source_row[column] * values[target_entry]
                else:
                    out[target_entry] += grad_output[pair] * source_row[column]
                    source_grad[column] += grad_output[pair] * values[target_entry]
            if grad_output is None:
                out[pair] = dot
        for source_entry in range(indptr[source], indptr[source + 1]):
            source_row[columns[source_entry]] = 0
            if grad_output is not None:
                out[source_entry] += source_grad[columns[source_entry]]
