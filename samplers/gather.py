"""Gathers the entries of a node or edge attribute by index, for each supported container type."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from partgcl.data.pyg import make_csr_tensor
from partgcl.runtime.host_buffers import HUGE_PAGE_MIN_BYTES, allocate_huge_pages

GatherFn = Callable[[Tensor], Any]


def make_gather_fn(value: Any, dim: int, *, use_dense_output: bool) -> GatherFn:
    """Return a function that maps an index tensor to a copy of the selected entries of ``value``.

    Args:
        value: A list, tuple, NumPy array or tensor. A sparse COO matrix stays COO, as in PyG.
        dim: The dimension to index.
        use_dense_output: Return the rows of a sparse CSR matrix as a dense tensor instead of CSR.
    """
    if isinstance(value, list | tuple):
        return partial(_gather_sequence, value)
    if isinstance(value, np.ndarray):
        return partial(_gather_array, value, dim)
    if type(value) is Tensor and value.layout == torch.strided and value.is_cpu:
        huge_page_threshold = HUGE_PAGE_MIN_BYTES * value.size(dim) / max(value.nbytes, 1)
        return partial(_gather_dense_cpu_tensor, value, dim, huge_page_threshold)
    if value.layout == torch.strided or value.dim() != 2 or value.dense_dim() or dim != 0:
        return partial(_gather_tensor, value, dim)

    if value.is_sparse:
        output_layout = torch.sparse_coo
    elif use_dense_output:
        output_layout = torch.strided
    else:
        output_layout = torch.sparse_csr
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch warns that CSR support is in beta
        matrix = value.to_sparse_csr()
    return partial(
        _gather_csr_rows,
        matrix.crow_indices().long(),
        matrix.col_indices().long(),
        matrix.values(),
        matrix.size(1),
        output_layout,
    )


def _gather_sequence(items: Any, index: Tensor) -> list[Any]:
    return [items[i] for i in index.tolist()]


def _gather_array(array: np.ndarray, dim: int, index: Tensor) -> np.ndarray:
    return array.take(index.cpu().numpy(), axis=dim)


def _gather_dense_cpu_tensor(tensor: Tensor, dim: int, huge_page_threshold: float, index: Tensor) -> Tensor:
    """Allocate the output in huge pages if ``index`` has more than ``huge_page_threshold`` entries."""
    if not index.is_cpu:
        index = index.cpu()
    index_count = index.numel()
    if index_count <= huge_page_threshold or tensor.requires_grad:
        return tensor.index_select(dim, index)
    shape = list(tensor.shape)
    shape[dim] = index_count
    return torch.index_select(tensor, dim, index, out=allocate_huge_pages(shape, tensor.dtype))


def _gather_tensor(tensor: Tensor, dim: int, index: Tensor) -> Tensor:
    return tensor.index_select(dim, index.to(tensor.device))


def _gather_csr_rows(
    indptr: Tensor, columns: Tensor, values: Tensor, column_count: int, output_layout: torch.layout, rows: Tensor
) -> Tensor:
    """Copy ``rows`` of a CSR matrix in time linear in their entries; torch's row selection scans the whole matrix."""
    rows = rows.to(values.device)
    row_lengths = indptr[rows + 1] - indptr[rows]
    output_indptr = torch.cat([row_lengths.new_zeros(1), row_lengths.cumsum(0)])
    output_rows = torch.repeat_interleave(row_lengths, output_size=int(output_indptr[-1]))  # the only host read
    entry_index = (
        torch.arange(len(output_rows), device=output_rows.device) + (indptr[rows] - output_indptr[:-1])[output_rows]
    )
    output_columns = columns[entry_index]
    output_values = values[entry_index]
    shape = (len(rows), column_count)
    if output_layout == torch.strided:
        return output_values.new_zeros(shape).index_put_((output_rows, output_columns), output_values)
    if output_layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(
            torch.stack([output_rows, output_columns]), output_values, shape, is_coalesced=True, check_invariants=False
        )
    return make_csr_tensor(output_indptr, output_columns, output_values, shape)
