"""The products of ``partgcl.ops.coo_matmul`` as Triton kernels, in which each program takes a tile of entries.

The work per program is therefore the same for every degree distribution. The kernels share these parameters:

    rows_ptr, columns_ptr: The indices [E] of the entries.
    entry_count: E.
    width: D, the number of columns of the dense operands, which are contiguous.
    BLOCK_ENTRIES: The number of entries per program.
    BLOCK_WIDTH: The number of dense columns per tile.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from partgcl.runtime.device import TRITON_LAUNCH_OPTIONS

_TILE_ELEMENT_COUNT = 2048  # 16 for each thread of 4 warps
_MIN_BLOCK_WIDTH = 4
_MAX_BLOCK_WIDTH = 128


def _select_tile_shape(width: int) -> tuple[int, int]:
    """Return ``BLOCK_ENTRIES`` and ``BLOCK_WIDTH``."""
    block_width = min(max(triton.next_power_of_2(width), _MIN_BLOCK_WIDTH), _MAX_BLOCK_WIDTH)
    return _TILE_ELEMENT_COUNT // block_width, block_width


@torch.library.custom_op("partgcl::multiply_coo", mutates_args=())
def launch_multiply_kernel(rows: Tensor, columns: Tensor, values: Tensor, x: Tensor, row_count: int) -> Tensor:
    """Return ``multiply_coo`` of the same arguments, in float32."""
    out = _allocate_product(rows, columns, values, x, row_count)
    block_entries, block_width = _select_tile_shape(x.size(1))
    with torch.cuda.device_of(x):
        _multiply_kernel[triton.cdiv(len(rows), block_entries), triton.cdiv(x.size(1), block_width)](
            rows_ptr=rows.contiguous(),
            columns_ptr=columns.contiguous(),
            values_ptr=values.float().contiguous(),
            x_ptr=x.contiguous(),
            out_ptr=out,
            entry_count=len(rows),
            width=x.size(1),
            BLOCK_ENTRIES=block_entries,
            BLOCK_WIDTH=block_width,
            **TRITON_LAUNCH_OPTIONS,
        )
    return out


@launch_multiply_kernel.register_fake
def _allocate_product(rows: Tensor, columns: Tensor, values: Tensor, x: Tensor, row_count: int) -> Tensor:
    return x.new_zeros(row_count, x.size(1), dtype=torch.float32)


@torch.library.custom_op("partgcl::compute_coo_dots", mutates_args=())
def launch_dots_kernel(rows: Tensor, columns: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return ``compute_coo_dots`` of the same arguments, in float32."""
    out = _allocate_dots(rows, columns, a, b)
    block_entries, block_width = _select_tile_shape(a.size(1))
    with torch.cuda.device_of(a):
        _dots_kernel[(triton.cdiv(len(rows), block_entries),)](
            rows_ptr=rows.contiguous(),
            columns_ptr=columns.contiguous(),
            a_ptr=a.contiguous(),
            b_ptr=b.contiguous(),
            out_ptr=out,
            entry_count=len(rows),
            width=a.size(1),
            BLOCK_ENTRIES=block_entries,
            BLOCK_WIDTH=block_width,
            **TRITON_LAUNCH_OPTIONS,
        )
    return out


@launch_dots_kernel.register_fake
def _allocate_dots(rows: Tensor, columns: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty(rows.size(0), dtype=torch.float32)


@triton.jit
def _load_row_offsets(indices_ptr: tl.tensor, entries: tl.tensor, is_valid: tl.tensor, width: int) -> tl.tensor:
    """Return the 64-bit offsets [BLOCK_ENTRIES, 1] of the dense rows that ``entries`` refer to."""
    return tl.load(indices_ptr + entries, mask=is_valid, other=0).to(tl.int64)[:, None] * width


@triton.jit(do_not_specialize=["entry_count"])
def _multiply_kernel(
    rows_ptr: tl.tensor,
    columns_ptr: tl.tensor,
    values_ptr: tl.tensor,
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    entry_count: tl.int64,
    width: int,
    BLOCK_ENTRIES: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Add the terms of one tile to ``out_ptr`` atomically. The grid is (entry tiles, column tiles)."""
    entries = tl.program_id(0).to(tl.int64) * BLOCK_ENTRIES + tl.arange(0, BLOCK_ENTRIES)
    dense_columns = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    values = tl.load(values_ptr + entries, mask=entries < entry_count, other=0.0)
    is_valid = values != 0
    mask = is_valid[:, None] & (dense_columns < width)
    x = tl.load(x_ptr + _load_row_offsets(columns_ptr, entries, is_valid, width) + dense_columns, mask=mask, other=0.0)
    out_ptrs = out_ptr + _load_row_offsets(rows_ptr, entries, is_valid, width) + dense_columns
    tl.atomic_add(out_ptrs, values[:, None] * x.to(tl.float32), mask=mask, sem="relaxed")


@triton.jit(do_not_specialize=["entry_count"])
def _dots_kernel(
    rows_ptr: tl.tensor,
    columns_ptr: tl.tensor,
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    out_ptr: tl.tensor,
    entry_count: tl.int64,
    width: int,
    BLOCK_ENTRIES: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """Write the dot products of one tile of entries to ``out_ptr`` [E]. The grid is (entry tiles,)."""
    entries = tl.program_id(0).to(tl.int64) * BLOCK_ENTRIES + tl.arange(0, BLOCK_ENTRIES)
    is_valid = entries < entry_count
    a_row_ptrs = a_ptr + _load_row_offsets(rows_ptr, entries, is_valid, width)
    b_row_ptrs = b_ptr + _load_row_offsets(columns_ptr, entries, is_valid, width)
    partial_sums = tl.zeros([BLOCK_ENTRIES, BLOCK_WIDTH], tl.float32)
    for start in range(0, width, BLOCK_WIDTH):
        dense_columns = start + tl.arange(0, BLOCK_WIDTH)[None, :]
        mask = is_valid[:, None] & (dense_columns < width)
        a = tl.load(a_row_ptrs + dense_columns, mask=mask, other=0.0)
        b = tl.load(b_row_ptrs + dense_columns, mask=mask, other=0.0)
        partial_sums += a.to(tl.float32) * b.to(tl.float32)
    tl.store(out_ptr + entries, tl.sum(partial_sums, axis=1), mask=is_valid)
