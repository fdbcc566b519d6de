"""The sparse matrices of a training step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from partgcl.ops.sparsity_pattern import SparsityPattern
from partgcl.ops.spmm import get_row_indices
from partgcl.runtime.device import can_use_host_kernels, copy_to_device

# Above this density, as with one parameter per node pair, dense matrix multiplication is faster than sparse.
_MAX_SPARSE_DENSITY = 0.4


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix in coordinate form, differentiable in its values. Duplicate entries add up.

    An entry of value 0 counts as absent. Off the host, operations remove an entry by setting its value to 0, so that
    every shape is known without reading a tensor.
    """

    pattern: SparsityPattern
    values: Tensor

    @classmethod
    def from_entries(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Self:
        return cls(SparsityPattern(rows, columns, shape), values)

    @classmethod
    def from_diagonal(cls, values: Tensor) -> Self:
        indices = torch.arange(len(values), device=values.device)
        return cls.from_entries(indices, indices, values, (len(values), len(values)))

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array) -> Self:
        """Return a float32 copy on the host, with the same order of entries."""
        arrays = get_row_indices(matrix), matrix.indices.astype(np.int64), matrix.data.astype(np.float32)
        rows, columns, values = map(torch.from_numpy, arrays)
        return cls.from_entries(rows, columns, values, matrix.shape)

    def to_scipy(self) -> sp.csr_array:
        """Return a matrix on the host as CSR, without a gradient. Entries that are sorted by row keep their order."""
        csr = self.pattern.compressed
        values = csr.reorder(self.values.detach())
        return sp.csr_array((values.numpy(), csr.indices.numpy(), csr.indptr.numpy()), shape=self.shape)

    @property
    def rows(self) -> Tensor:
        return self.pattern.rows

    @property
    def columns(self) -> Tensor:
        return self.pattern.columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def T(self) -> "SparseMatrix":
        return SparseMatrix(self.pattern.transposed, self.values)

    def to(self, device: torch.device) -> "SparseMatrix":
        if self.device == device:
            return self
        rows, columns, values = (copy_to_device(tensor, device) for tensor in (self.rows, self.columns, self.values))
        return SparseMatrix.from_entries(rows, columns, values, self.shape)

    def to_dense(self) -> Tensor:
        row_count, column_count = self.shape
        flat_indices = torch.add(self.columns, self.rows, alpha=column_count)
        return self.values.new_zeros(row_count * column_count).index_add(0, flat_indices, self.values).view(self.shape)

    def with_values(self, values: Tensor) -> "SparseMatrix":
        return SparseMatrix(self.pattern, values)

    def scale(self, row_scale: Tensor, column_scale: Tensor) -> "SparseMatrix":
        """Return ``diag(row_scale) @ M @ diag(column_scale)``."""
        factors = row_scale.index_select(0, self.rows) * column_scale.index_select(0, self.columns)
        return self.with_values(self.values * factors)

    def sum_rows(self) -> Tensor:
        return self.values.new_zeros(self.shape[0]).index_add(0, self.rows, self.values)

    def select_entries(self, mask: Tensor) -> "SparseMatrix":
        """Return the matrix of the entries at which ``mask`` [E] is True."""
        if can_use_host_kernels(self.device):
            return self._take_entries(mask)
        return self.with_values(self.values * mask)

    def remove_zeros(self) -> "SparseMatrix":
        """Return the matrix without its entries of value 0. This synchronizes with the device."""
        return self._take_entries(self.values != 0)

    def _take_entries(self, mask: Tensor) -> "SparseMatrix":
        entries = torch.from_numpy(np.flatnonzero(mask.numpy())) if mask.is_cpu else mask.nonzero()[:, 0]
        rows, columns, values = (tensor.index_select(0, entries) for tensor in (self.rows, self.columns, self.values))
        return SparseMatrix.from_entries(rows, columns, values, self.shape)

    def map_columns(self, columns: Tensor, column_count: int) -> "SparseMatrix":
        """Return the matrix whose entries have the new ``columns`` [E]. Those with a negative column are removed."""
        mapped = SparseMatrix.from_entries(self.rows, columns.clamp_min(0), self.values, (self.shape[0], column_count))
        return mapped.select_entries(columns >= 0)

    def coalesce(self) -> "SparseMatrix":
        """Return the same matrix with at most one non-zero entry at each position."""
        pattern, inverse = self.pattern.remove_duplicates()
        return SparseMatrix(pattern, self.values.new_zeros(len(pattern.rows)).index_add(0, inverse, self.values))

    def __add__(self, other: "SparseMatrix") -> "SparseMatrix":
        """Return the sum, whose entries are those of both matrices."""
        rows = torch.cat([self.rows, other.rows])
        columns = torch.cat([self.columns, other.columns])
        return SparseMatrix.from_entries(rows, columns, torch.cat([self.values, other.values]), self.shape)

    def __matmul__(self, x: Tensor) -> Tensor:
        if self.values.requires_grad and len(self.values) > _MAX_SPARSE_DENSITY * self.shape[0] * self.shape[1]:
            return self._dense @ x
        return _SparseProduct.apply(self.values, x, self.pattern)

    @cached_property
    def _dense(self) -> Tensor:
        return self.to_dense()


Rows: TypeAlias = Tensor | SparseMatrix
"""A dense or sparse matrix [B, F] with a row for each node of a batch."""


def move_rows(x: Rows, device: torch.device) -> Any:
    """Return ``x`` on ``device``."""
    return copy_to_device(x, device) if isinstance(x, Tensor) else x.to(device)


def to_dense_rows(x: Rows) -> Tensor:
    return x if isinstance(x, Tensor) else x.to_dense()


def densify_off_host(x: Rows) -> Rows:
    """Return ``x`` as it is on the host, which has kernels for products of sparse rows, and dense elsewhere."""
    return x if can_use_host_kernels(x.device) else to_dense_rows(x)


def compute_edge_dots(pattern: SparsityPattern, x: Tensor) -> Tensor:
    """Return the dot product [E] of ``x[i]`` and ``x[j]`` for each entry (i, j), differentiable in ``x``."""
    return _EdgeDots.apply(x, pattern)


class _EdgeDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pattern: SparsityPattern) -> Tensor:
        ctx.save_for_backward(x)
        ctx.pattern = pattern
        return pattern.compute_dots(x, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        grad_output = grad_output.contiguous()
        return ctx.pattern.multiply(grad_output, x) + ctx.pattern.transposed.multiply(grad_output, x), None


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, pattern: SparsityPattern) -> Tensor:
        ctx.save_for_backward(values, x if ctx.needs_input_grad[0] else None)
        ctx.pattern = pattern
        return pattern.multiply(values, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        values, x = ctx.saved_tensors
        grad_output = grad_output.contiguous()
        grad_values = ctx.pattern.compute_dots(grad_output, x) if ctx.needs_input_grad[0] else None
        grad_x = ctx.pattern.transposed.multiply(values, grad_output) if ctx.needs_input_grad[1] else None
        return grad_values, grad_x, None
