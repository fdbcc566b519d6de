"""Copies rows of a CSR matrix in time linear in their entries."""

import numpy as np
import torch
from torch import Tensor

from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.ops.sparsity_pattern import CompressedPattern
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile


def gather_csr_rows(
    indptr: Tensor, indices: Tensor, values: Tensor | None, column_count: int, row_ids: Tensor, capacity: int
) -> SparseMatrix:
    """Return the rows ``row_ids`` [B] of a CSR matrix with N rows. The result's entries are sorted by row.

    Args:
        indptr: [N + 1].
        indices: The column of each entry.
        values: The float32 value of each entry, or None if all are 1.
        column_count: The width of the matrix.
        row_ids: From 0 to N. The row N is empty.
        capacity: At least the number of selected entries. Off the host, the result is padded to it with zero values.
    """
    shape = (len(row_ids), column_count)
    if can_use_host_kernels(indptr.device):
        arrays = _copy_rows(
            indptr.numpy(), indices.numpy(), None if values is None else values.numpy(), row_ids.numpy()
        )
        output_indptr, columns, entry_values = map(torch.from_numpy, arrays)
        return SparseMatrix(CompressedPattern(output_indptr, columns, shape), entry_values)

    stops = indptr[(row_ids + 1).clamp_max_(len(indptr) - 1)]
    output_stops = (stops - indptr[row_ids]).cumsum(0)
    slots = torch.arange(capacity, device=indptr.device)
    rows = torch.searchsorted(output_stops, slots, right=True)
    is_entry = rows < len(row_ids)
    rows.clamp_max_(len(row_ids) - 1)
    entries = (slots + (stops - output_stops)[rows]).clamp_max_(len(indices) - 1)
    entry_values = is_entry.float() if values is None else values[entries] * is_entry
    return SparseMatrix.from_entries(rows, indices[entries].long(), entry_values, shape)


@jit_compile
def _copy_rows(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray | None, row_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    output_indptr = np.zeros(len(row_ids) + 1, np.int32)
    for row, row_id in enumerate(row_ids):
        output_indptr[row + 1] = output_indptr[row] + indptr[min(row_id + 1, len(indptr) - 1)] - indptr[row_id]
    columns = np.empty(output_indptr[-1], np.int32)
    entry_values = np.empty(output_indptr[-1], np.float32)
    for row, row_id in enumerate(row_ids):
        source_start = np.uint64(indptr[row_id])
        output_start = np.uint64(output_indptr[row])
        for offset in range(np.uint64(output_indptr[row + 1] - output_indptr[row])):
            columns[output_start + offset] = indices[source_start + offset]
            entry_values[output_start + offset] = 1 if values is None else values[source_start + offset]
    return output_indptr, columns, entry_values
