"""Degree normalization of adjacency matrices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.jit import jit_compile

_MIN_DEGREE = 1e-30


class NodeScales(NamedTuple):
    """The factors [N] of a normalized adjacency: ``diag(row) @ A @ diag(column) + diag(diagonal)``."""

    row: Tensor
    column: Tensor
    diagonal: Tensor


@dataclass(frozen=True)
class AdjacencyNormalization:
    """The matrix ``scale * D^-left_exponent @ B @ D^-right_exponent``.

    Here ``B = A + self_loop_weight * I``, and D holds its row sums.
    """

    left_exponent: float
    """The exponent of the inverse degree that scales each row."""
    right_exponent: float
    """The exponent of the inverse degree that scales each column."""
    self_loop_weight: float = 1.0
    """The weight of the self-loops."""
    scale: float = 1.0
    """A scalar factor of the whole matrix."""
    diagonal_enhancement: float = 0.0
    """The normalized diagonal is multiplied by ``1 + diagonal_enhancement``."""
    diagonal_offset: float = 0.0
    """Added to the diagonal after ``diagonal_enhancement`` is applied."""

    def compute_scales(self, neighbor_degree: Tensor) -> NodeScales:
        """Return the float32 factors for the row sums [N] of A. A node of degree 0 gets a zero row."""
        degree = neighbor_degree + self.self_loop_weight
        degree = degree.masked_fill(degree <= _MIN_DEGREE, torch.inf)
        row = (self.scale * degree**-self.left_exponent).float()
        column = (degree**-self.right_exponent).float()
        diagonal = row * column * (self.self_loop_weight * (1 + self.diagonal_enhancement)) + self.diagonal_offset
        return NodeScales(row, column, diagonal)

    def apply(self, adjacency: SparseMatrix, scales: NodeScales | None = None) -> SparseMatrix:
        """Normalize a batch's ``adjacency`` [B, B] without self-loops. Default ``scales``: from its own degrees."""
        scales = scales or self.compute_scales(adjacency.sum_rows())
        return adjacency.scale(scales.row, scales.column) + SparseMatrix.from_diagonal(scales.diagonal)


SYMMETRIC = AdjacencyNormalization(left_exponent=0.5, right_exponent=0.5)
ROW_STOCHASTIC = AdjacencyNormalization(left_exponent=1, right_exponent=0)


def add_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    """Return ``adjacency + I`` in float32. Entries with weight 0 are removed."""
    return adjacency.astype(np.float32) + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")


def normalize_adjacency(adjacency: sp.csr_array, normalization: AdjacencyNormalization) -> sp.csr_array:
    """Return the float32 normalization of a whole graph's symmetric ``adjacency`` [N, N], whose diagonal is ignored."""
    adjacency = add_self_loops(adjacency)
    arrays = adjacency.indptr, adjacency.indices, adjacency.data
    scales = normalization.compute_scales(torch.from_numpy(_sum_neighbor_weights(*arrays)))
    values = _scale_entries(*arrays, *(scale.numpy() for scale in scales))
    return sp.csr_array((values, adjacency.indices, adjacency.indptr), shape=adjacency.shape)


@jit_compile
def _sum_neighbor_weights(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    degree = np.zeros(len(indptr) - 1)
    for row in range(len(degree)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            degree[row] += 0 if indices[entry] == row else weights[entry]
    return degree


@jit_compile
def _scale_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    row_scale: np.ndarray,
    column_scale: np.ndarray,
    diagonal: np.ndarray,
) -> np.ndarray:
    values = np.empty(len(indices), np.float32)
    for row in range(len(row_scale)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            scale = row_scale[row] * column_scale[np.uint64(indices[entry])]
            values[entry] = diagonal[row] if indices[entry] == row else scale * weights[entry]
    return values
