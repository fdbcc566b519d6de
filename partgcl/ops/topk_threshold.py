"""Finds the threshold that separates the k largest or smallest entries of each row from the others."""

import numpy as np
import torch
from torch import Tensor

from partgcl.runtime.jit import jit_compile

MAX_BISECTIONS = 26


def find_topk_threshold(block: Tensor, diagonal_offset: int, k: int, bound: float, *, largest: bool) -> Tensor:
    """Return a threshold [R, 1] that the ``k`` largest entries of each row strictly exceed.

    Entries that tie across the cutoff do not exceed the threshold, so fewer than ``k`` may be selected.

    Args:
        block: Values [R, B] on the CPU, with ``B > k + 1``.
        diagonal_offset: Column ``diagonal_offset + r`` of row r is ignored.
        k: The number of entries to select per row.
        bound: An approximate upper bound on the absolute values in ``block``.
        largest: If False, the ``k`` smallest entries are strictly below the threshold instead.
    """
    sign = 1 if largest else -1
    # Numba would compile a column slice for arbitrary strides, without SIMD, so it gets the flat storage instead.
    row_count, column_count = block.shape
    row_stride = block.stride(0)
    flat_block = block.as_strided([(row_count - 1) * row_stride + column_count], [1]).numpy()
    thresholds = block.new_empty(row_count, 1)
    scalar_type = flat_block.dtype.type
    out = thresholds.numpy()[:, 0]
    _bisect_threshold(
        flat_block, row_stride, column_count, diagonal_offset, k, scalar_type(bound), scalar_type(sign), out
    )
    return thresholds


def find_padded_topk_thresholds(
    block: Tensor, diagonal_offset: int, k: Tensor, column_count: Tensor
) -> tuple[Tensor, Tensor]:
    """Return ``find_topk_threshold`` for the largest and for the smallest entries, with fixed shapes on any device.

    Args:
        block: Values [R, B].
        diagonal_offset: Column ``diagonal_offset + r`` of row r is ignored.
        k: An int64 scalar from 0 to ``column_count - 1``: the number of entries to select per row.
        column_count: An int64 scalar. The columns from this index on are ignored.
    """
    is_padding = torch.arange(block.size(1), device=block.device) >= column_count
    candidates = block.masked_fill(is_padding, torch.inf)
    candidates.diagonal(diagonal_offset).fill_(torch.inf)
    ranks = torch.stack([(column_count - 2 - k).clamp_min(0), k])
    thresholds = candidates.sort(dim=1).values.index_select(1, ranks)
    return thresholds[:, :1], thresholds[:, 1:]


@jit_compile
def _bisect_threshold(
    flat_block: np.ndarray,
    row_stride: int,
    column_count: int,
    diagonal_offset: int,
    k: int,
    bound: float,
    sign: float,
    out: np.ndarray,
) -> None:
    """Write the threshold of each row to ``out`` [R].

    Counting is vectorized, so a dozen bisection steps cost less than one ``np.partition``, which only ties need.
    """
    for row in range(len(out)):
        values = flat_block[row * row_stride : row * row_stride + column_count]
        low = -bound
        high = bound
        for _ in range(MAX_BISECTIONS):
            out[row] = (low + high) / 2
            middle = out[row]  # rounded to the dtype of the block
            count = np.int32(0)
            for column in range(column_count):
                count = np.int32(count + (sign * values[np.uint64(column)] > middle))
            count -= sign * values[diagonal_offset + row] > middle
            if count == k:
                break
            if count > k:
                low = middle
            else:
                high = middle
        else:
            signed_values = sign * values
            signed_values[diagonal_offset + row] = -np.inf
            cutoff_index = column_count - 1 - k
            out[row] = np.partition(signed_values, cutoff_index)[cutoff_index]
        out[row] *= sign
