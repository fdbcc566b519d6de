"""A moving average of sparse rows that keeps a fixed number of entries in each."""

import numpy as np
import torch
from torch import Tensor

from partgcl.ops.indexing import sort_within_rows
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile


def gather_fixed_width_rows(ids: Tensor, weights: Tensor, nodes: Tensor) -> SparseMatrix:
    """Return the rows ``nodes`` [B] of the square matrix with the columns ``ids`` [M, W] and ``weights`` [M, W]."""
    row_count, width = ids.shape
    rows = torch.arange(len(nodes) * width, device=ids.device) // width
    columns = ids.index_select(0, nodes).flatten().long()
    return SparseMatrix.from_entries(rows, columns, weights.index_select(0, nodes).flatten(), (len(nodes), row_count))


def blend_rows_(
    ids: Tensor, weights: Tensor, nodes: Tensor, update: SparseMatrix, decay: Tensor | float, slots: Tensor
) -> None:
    """Set the rows ``nodes`` to ``decay * row + (1 - decay) * update``, and keep their largest entries.

    Args:
        ids: The int32 columns [M, W] of each row. Column 0 is the diagonal, which is always kept.
        weights: Their values [M, W]. An unused entry is 0.
        nodes: The rows [B] to change.
        update: Non-negative and coalesced [B, B], with indices into ``nodes``.
        decay: From 0 to 1.
        slots: Scratch memory [M], all -1 before and after.
    """
    if can_use_host_kernels(ids.device):
        csr = update.to_scipy()
        node_ids = nodes.numpy()
        arrays = csr.indptr, node_ids[csr.indices], csr.data
        _blend_rows(ids.numpy(), weights.numpy(), node_ids, *arrays, float(decay), slots.numpy())
        return

    width = ids.size(1)
    previous = gather_fixed_width_rows(ids, weights, nodes)
    added = SparseMatrix.from_entries(update.rows, nodes[update.columns], update.values * (1 - decay), previous.shape)
    merged = (previous.with_values(previous.values * decay) + added).coalesce()
    is_diagonal = merged.columns == nodes[merged.rows]
    other_values = merged.values * ~is_diagonal
    order, ranks = sort_within_rows(merged.rows, -other_values)

    positions = merged.rows[order] * (width + 1) + (ranks + 1).clamp_max_(width)  # the column ``width`` is discarded
    new_ids = positions.new_zeros(len(nodes) * (width + 1)).scatter_(0, positions, merged.columns[order])
    new_weights = weights.new_zeros(len(new_ids)).scatter_(0, positions, other_values[order])
    new_ids = new_ids.view(-1, width + 1)[:, :width]
    new_weights = new_weights.view(-1, width + 1)[:, :width]
    new_ids[:, 0] = nodes
    new_weights[:, 0] = merged.select_entries(is_diagonal).sum_rows()
    ids.index_copy_(0, nodes, new_ids.int())
    weights.index_copy_(0, nodes, new_weights)


@jit_compile
def _blend_rows(
    ids: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    update_indptr: np.ndarray,
    update_ids: np.ndarray,
    update_weights: np.ndarray,
    decay: float,
    slots: np.ndarray,
) -> None:
    """Update ``ids`` and ``weights`` [M, W] in place."""
    width = ids.shape[1]
    merged_ids = np.empty(width + len(nodes), np.int32)
    merged_weights = np.empty(width + len(nodes), np.float32)
    for row, node in enumerate(nodes):
        # Merge the decayed row with its update. ``slots`` maps a neighbor to its index in the merged row.
        count = 0
        for column in range(width):
            if column == 0 or weights[node, column] > 0:
                slots[ids[node, column]] = count
                merged_ids[count] = ids[node, column]
                merged_weights[count] = decay * weights[node, column]
                count += 1
        for entry in range(update_indptr[row], update_indptr[row + 1]):
            slot = slots[update_ids[entry]]
            if slot >= 0:
                merged_weights[slot] += (1 - decay) * update_weights[entry]
            elif update_weights[entry] > 0:
                merged_ids[count] = update_ids[entry]
                merged_weights[count] = (1 - decay) * update_weights[entry]
                count += 1

        # Keep the diagonal and the W - 1 largest other entries. Earlier entries win ties.
        threshold = np.partition(merged_weights[1:count], count - width)[count - width] if count > width else 0
        remaining_ties = width - 1 - (merged_weights[1:count] > threshold).sum()
        kept_count = 0
        for index in range(count):
            slots[merged_ids[index]] = -1
            is_kept_tie = index > 0 and merged_weights[index] == threshold and remaining_ties > 0
            if is_kept_tie:
                remaining_ties -= 1
            if index == 0 or merged_weights[index] > threshold or is_kept_tie:
                ids[node, kept_count] = merged_ids[index]
                weights[node, kept_count] = merged_weights[index]
                kept_count += 1
        weights[node, kept_count:] = 0
