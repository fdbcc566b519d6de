"""The positions of a sparse matrix's entries, and the products that depend on them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.data.pyg import make_csr_tensor
from partgcl.ops.coo_matmul import compute_coo_dots, multiply_coo
from partgcl.ops.indexing import encode_pairs, find_unique
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile


class CompressedRows(NamedTuple):
    """A pattern in CSR form, on the host."""

    indptr: Tensor
    indices: Tensor
    order: Tensor | None
    """The stable permutation [E] that sorts the entries by row, or None if they are sorted."""

    def reorder(self, values: Tensor) -> Tensor:
        """Return the entries' ``values`` [E] in CSR order."""
        return values if self.order is None else values.index_select(0, self.order)


class SparsityPattern:
    """The coordinates ``rows`` [E] and ``columns`` [E] in a matrix of ``shape``. They may be unsorted or repeat.

    On the host, a product uses a CSR form that is built on first use. Other devices process the entries in parallel.
    """

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.rows = rows
        self.columns = columns
        self.shape = shape

    @cached_property
    def compressed(self) -> CompressedRows:
        """The CSR form of a pattern on the host."""
        indptr, indices, order = map(
            torch.from_numpy, _compress_rows(self.rows.numpy(), self.columns.numpy(), self.shape[0])
        )
        return CompressedRows(indptr, indices, order if len(order) else None)

    @cached_property
    def transposed(self) -> "SparsityPattern":
        return SparsityPattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def multiply(self, values: Tensor, x: Tensor) -> Tensor:
        """Return ``M @ x`` without a gradient, where M holds ``values`` [E]."""
        x = x.detach().contiguous()
        values = values.detach().to(x.dtype)
        if not can_use_host_kernels(x.device):
            return multiply_coo(self.rows, self.columns, values, x, self.shape[0])
        csr = self.compressed  # embedding_bag is torch's fastest sparse matrix multiplication on a CPU
        return F.embedding_bag(
            csr.indices, x, csr.indptr, mode="sum", per_sample_weights=csr.reorder(values), include_last_offset=True
        )

    def compute_dots(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the entries [E] of ``a @ b.T`` at this pattern, without a gradient."""
        a = a.detach()
        b = b.detach()
        if not can_use_host_kernels(a.device):
            return compute_coo_dots(self.rows, self.columns, a, b)
        csr = self.compressed
        zeros = make_csr_tensor(csr.indptr, csr.indices, a.new_zeros(len(self.rows)), self.shape)
        dots = torch.sparse.sampled_addmm(zeros, a, b.T, beta=0).values()
        return dots if csr.order is None else torch.zeros_like(dots).index_add_(0, csr.order, dots)

    def remove_duplicates(self) -> tuple["SparsityPattern", Tensor]:
        """Return the pattern of the distinct entries, and each entry's index [E] in it.

        Off the host the result is padded to E entries, to which no index refers.
        """
        if can_use_host_kernels(self.rows.device):
            csr = self.compressed
            order = np.arange(len(self.rows), dtype=np.int32) if csr.order is None else csr.order.numpy()
            arrays = _remove_duplicates(csr.indptr.numpy(), csr.indices.numpy(), order, self.shape[1])
            rows, columns, inverse = map(torch.from_numpy, arrays)
        else:
            _, inverse = find_unique(encode_pairs(self.rows, self.columns), len(self.rows), 0)
            rows = self.rows.scatter(0, inverse, self.rows)
            columns = self.columns.scatter(0, inverse, self.columns)
        return SparsityPattern(rows, columns, self.shape), inverse


class CompressedPattern(SparsityPattern):
    """A pattern on the host that is given in int32 CSR form. Its coordinates are computed only if they are read."""

    def __init__(self, indptr: Tensor, indices: Tensor, shape: tuple[int, int]) -> None:
        self.compressed = CompressedRows(indptr, indices, None)
        self.shape = shape

    @cached_property
    def rows(self) -> Tensor:  # type: ignore[override]
        return self._expand_rows(np.int64)

    @cached_property
    def columns(self) -> Tensor:  # type: ignore[override]
        return self.compressed.indices.long()

    @cached_property
    def transposed(self) -> SparsityPattern:
        return SparsityPattern(self.compressed.indices, self._expand_rows(np.int32), (self.shape[1], self.shape[0]))

    def _expand_rows(self, dtype: type) -> Tensor:
        return torch.from_numpy(np.arange(self.shape[0], dtype=dtype).repeat(np.diff(self.compressed.indptr.numpy())))


@jit_compile
def _compress_rows(rows: np.ndarray, columns: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort. The permutation is empty if ``rows`` is sorted."""
    indptr = np.zeros(row_count + 1, np.int32)
    is_sorted = True
    previous_row = 0
    for row in rows:
        indptr[np.uint64(row + 1)] += 1
        is_sorted &= previous_row <= row
        previous_row = row
    for row in range(row_count):
        indptr[row + 1] += indptr[row]
    if is_sorted:
        return indptr, columns.astype(np.int32), np.empty(0, np.int32)

    indices = np.empty(len(rows), np.int32)
    order = np.empty(len(rows), np.int32)
    next_slots = indptr.astype(np.uint32)
    for entry in range(len(rows)):
        row = np.uint64(rows[entry])
        indices[next_slots[row]] = columns[entry]
        order[next_slots[row]] = entry
        next_slots[row] += 1
    return indptr, indices, order


@jit_compile
def _remove_duplicates(
    indptr: np.ndarray, indices: np.ndarray, order: np.ndarray, column_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.empty(len(indices), np.int64)
    columns = np.empty(len(indices), np.int64)
    inverse = np.empty(len(indices), np.int64)
    latest_slots = np.full(column_count, -1)
    count = 0
    for row in range(len(indptr) - 1):
        row_start = count
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint64(indices[entry])
            if latest_slots[column] < row_start:
                latest_slots[column] = count
                rows[count] = row
                columns[count] = column
                count += 1
            inverse[np.uint64(order[entry])] = latest_slots[column]
    return rows[:count].copy(), columns[:count].copy(), inverse
