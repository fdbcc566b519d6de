"""The arrays with a row per node that a training step reads. They are built on the host and then placed together."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from partgcl.ops.csr_gather import gather_csr_rows
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.memory import MemoryBudget


class Table(nn.Module):
    """A module whose buffers ``Module.to`` neither moves nor casts. ``move_tables`` moves them."""

    def register_constant(self, name: str, values: Tensor | np.ndarray | None) -> None:
        """Add a buffer that shares the memory of ``values`` and is not part of ``state_dict``."""
        self.register_buffer(name, None if values is None else torch.as_tensor(values), persistent=False)

    def _apply(self, fn: Callable[..., Any], recurse: bool = True) -> Self:
        return self


class DenseTable(Table):
    """A constant array ``values`` [N, ...]."""

    values: Tensor

    def __init__(self, values: Tensor | np.ndarray) -> None:
        super().__init__()
        self.register_constant("values", values)
        self.shape = self.values.shape

    @property
    def device(self) -> torch.device:
        return self.values.device

    def pull(self, n_id: Tensor) -> Tensor:
        """Return a copy of the rows ``n_id`` [B]. The padding id N gets the last row."""
        return self.values.index_select(0, n_id.clamp_max(self.shape[0] - 1))

    def slice_rows(self, rows: slice) -> Tensor:
        return self.values[rows]

    def to_host_array(self) -> np.ndarray:
        return self.values.numpy(force=True)


class SparseTable(Table):
    """A constant CSR matrix [N, F]. On the host it shares the indices of ``matrix``, and a bool one has no values."""

    indptr: Tensor
    indices: Tensor
    values: Tensor | None

    def __init__(self, matrix: sp.csr_array) -> None:
        super().__init__()
        self.shape = matrix.shape
        self.row_lengths = np.diff(matrix.indptr)
        self.register_constant("indptr", matrix.indptr)
        self.register_constant("indices", matrix.indices)
        self.register_constant("values", None if matrix.dtype == bool else matrix.data.astype(np.float32, copy=False))

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    def pull(self, n_id: Tensor, capacity: int | None = None) -> SparseMatrix:
        """Return the rows [B, F] of the distinct nodes ``n_id`` [B]. The padding id N gets an empty row.

        ``capacity`` is an upper bound on their number of entries. Default: that of the B longest rows.
        """
        if capacity is None:
            capacity = int(self._max_entry_counts[min(len(n_id), self.shape[0])])
        return gather_csr_rows(self.indptr, self.indices, self.values, self.shape[1], n_id, capacity)

    def slice_rows(self, rows: slice) -> SparseMatrix:
        n_id = torch.arange(*rows.indices(self.shape[0]), device=self.device)
        return self.pull(n_id, int(self.row_lengths[rows].sum()))

    def to_host_array(self) -> sp.csr_array:
        values = np.ones(len(self.indices), bool) if self.values is None else self.values.numpy(force=True)
        return sp.csr_array((values, self.indices.numpy(force=True), self.indptr.numpy(force=True)), self.shape)

    @cached_property
    def _max_entry_counts(self) -> np.ndarray:
        return np.concatenate([[0], np.sort(self.row_lengths)[::-1].cumsum()])


FeatureTable: TypeAlias = DenseTable | SparseTable


def create_feature_table(x: np.ndarray | sp.csr_array) -> FeatureTable:
    """Wrap features [N, F] without copying them."""
    return DenseTable(x) if isinstance(x, np.ndarray) else SparseTable(x)


def count_table_bytes(module: nn.Module) -> int:
    """Return the size of all tables among the submodules of ``module``."""
    return sum(buffer.nbytes for table in _find_tables(module) for buffer in table.buffers(recurse=False))


def move_tables(module: nn.Module, device: torch.device) -> None:
    """Move all tables among the submodules of ``module`` to ``device``."""
    for table in _find_tables(module):
        for name, buffer in list(table.named_buffers(recurse=False)):
            setattr(table, name, buffer.to(device))


def _find_tables(module: nn.Module) -> list[Table]:
    return [child for child in module.modules() if isinstance(child, Table)]


def place_tables(module: nn.Module, budget: MemoryBudget, estimate_other_bytes: Callable[[], int]) -> None:
    """Move all tables to the device of ``budget`` if they fit together with the other bytes, or else to the host."""
    if budget.device != "cpu":
        move_tables(module, torch.device(budget.select_device(count_table_bytes(module) + estimate_other_bytes())))
