"""Repeated multiplication of per-node rows by a sparse matrix of the whole graph."""

from collections.abc import Iterator
from itertools import cycle, islice

import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.ops.spmm import slice_rows, spmm, to_sparse_tensor
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_CHUNK_BYTES = 1 << 22
_BYTES_PER_ENTRY = 24
"""A value, a column index before and after its conversion to int64, and the row index that ``spmm`` allocates."""


def estimate_propagation_bytes(adjacency: sp.csr_array, width: int, other_table_count: int) -> int:
    """Return an upper bound on the device memory of ``iterate_hops``, with its input.

    Args:
        adjacency: The matrix [N, N], with or without its self-loops.
        width: F, the number of columns that are propagated.
        other_table_count: The number of further float32 tensors [N, F] that the caller holds.
    """
    node_count = adjacency.shape[0]
    table_count = 3 + other_table_count  # the input, and two consecutive hops
    table_bytes = torch.float32.itemsize * node_count * width
    return _BYTES_PER_ENTRY * (adjacency.nnz + 2 * node_count) + table_count * table_bytes


def iterate_hops(matrix: sp.csr_array, x: Tensor, allocator: ArrayAllocator = IN_MEMORY) -> Iterator[Tensor]:
    """Yield ``matrix ** k @ x`` for k = 1, 2, ..., on the device of ``x``, to which ``matrix`` is copied once.

    Each result is the operand of the next hop, so a change in place is propagated. It may be overwritten two
    iterations later.

    Args:
        matrix: [N, N].
        x: [N, F]. It is not modified.
        allocator: Allocates the results on a CPU.
    """
    if can_use_host_kernels(x.device):
        return _iterate_hops_in_chunks(matrix, x, allocator)
    return _iterate_hops_portably(to_sparse_tensor(matrix, x.device), x)


def _iterate_hops_portably(matrix: Tensor, x: Tensor) -> Iterator[Tensor]:
    while True:
        x = spmm(matrix, x.contiguous())
        yield x


def _iterate_hops_in_chunks(matrix: sp.csr_array, x: Tensor, allocator: ArrayAllocator) -> Iterator[Tensor]:
    """Two output buffers alternate and torch computes small row chunks, so later hops allocate no large array."""
    num_nodes = matrix.shape[0]
    chunk_rows = max(1, _CHUNK_BYTES // (torch.float32.itemsize * x.size(1)))
    row_slices = [slice(start, start + chunk_rows) for start in range(0, num_nodes, chunk_rows)]
    chunks = [to_sparse_tensor(slice_rows(matrix, rows)) for rows in row_slices]
    shape = (num_nodes, x.size(1))
    dtype = x.numpy().dtype
    x = x.contiguous()
    buffers = (torch.from_numpy(allocator.zeros(shape, dtype)) for _ in range(2))  # lazy: one hop needs only one
    for result in cycle(buffers):
        for rows, chunk in zip(row_slices, chunks, strict=True):
            result[rows] = spmm(chunk, x)
        x = result
        yield result


def propagate(matrix: sp.csr_array, x: Tensor, hops: int, allocator: ArrayAllocator = IN_MEMORY) -> Tensor:
    """Return ``matrix ** hops @ x``, on the device of ``x``.

    Args:
        matrix: [N, N].
        x: [N, F].
        hops: The number of multiplications. If 0, ``x`` itself is returned.
        allocator: Allocates the result on a CPU.
    """
    return next(islice(iterate_hops(matrix, x, allocator), hops - 1, None)) if hops else x
