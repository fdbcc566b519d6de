"""Multiplies a CSR matrix of the whole graph by a dense matrix, without a gradient."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.data.pyg import make_csr_tensor
from partgcl.runtime.device import CPU


def get_row_indices(matrix: sp.csr_array) -> np.ndarray:
    """Return the row index [E] of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def to_sparse_tensor(matrix: sp.csr_array, device: torch.device = CPU) -> Tensor:
    """Return ``matrix`` as a CSR tensor on ``device`` for ``spmm``, which does not require sorted column indices."""
    indptr = torch.from_numpy(matrix.indptr).to(device)
    indices = torch.from_numpy(matrix.indices).to(device)
    values = torch.from_numpy(matrix.data).to(device)
    return make_csr_tensor(indptr, indices.to(indptr.dtype), values, matrix.shape)


def spmm(matrix: Tensor, x: Tensor) -> Tensor:
    """Return ``matrix @ x`` for a CSR ``matrix``. On a CPU, embedding_bag is torch's fastest kernel for it."""
    indices, indptr, values = matrix.col_indices(), matrix.crow_indices(), matrix.values()
    return F.embedding_bag(indices, x, indptr, mode="sum", per_sample_weights=values, include_last_offset=True)


def slice_rows(matrix: sp.csr_array, rows: slice) -> sp.csr_array:
    """Return ``matrix[rows]`` as a view of the same data and indices. SciPy's slicing would copy them."""
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    view = sp.csr_array((len(indptr) - 1, matrix.shape[1]))
    view.data = matrix.data[entries]
    view.indices = matrix.indices[entries]
    view.indptr = indptr - indptr[0]
    return view
