"""Index operations whose result has a data-dependent size on the host, and a fixed size on any other device."""

import torch
from torch import Tensor

from partgcl.runtime.device import can_use_host_kernels

_NODE_ID_BITS = 31


def encode_pairs(rows: Tensor, columns: Tensor) -> Tensor:
    """Return one int64 key for each pair of indices. The keys sort by row, then by column."""
    return torch.add(columns, rows, alpha=1 << _NODE_ID_BITS)


def encode_undirected_pairs(rows: Tensor, columns: Tensor) -> Tensor:
    """Return keys that are equal for (i, j) and (j, i)."""
    return encode_pairs(torch.minimum(rows, columns), torch.maximum(rows, columns))


def find_unique(keys: Tensor, capacity: int, padding_key: int) -> tuple[Tensor, Tensor]:
    """Return the distinct ``keys`` [E] in ascending order, and the index [E] of each key among them.

    Off the host, they are padded with ``padding_key`` to ``capacity``, which must be at least their number.
    """
    if can_use_host_kernels(keys.device):
        return keys.unique(return_inverse=True)
    sorted_keys, order = keys.sort()
    sorted_inverse = mark_run_starts(sorted_keys).cumsum(0) - 1
    unique_keys = keys.new_full((capacity,), padding_key).scatter_(0, sorted_inverse, sorted_keys)
    return unique_keys, torch.empty_like(order).scatter_(0, order, sorted_inverse)


def mark_run_starts(sorted_keys: Tensor) -> Tensor:
    """Return a mask [E] of the keys that differ from their predecessor."""
    return sorted_keys.diff(prepend=sorted_keys[:1] - 1) != 0


def mark_members(keys: Tensor, members: Tensor) -> Tensor:
    """Return ``torch.isin(keys, members)`` for non-negative ``keys``, without its device synchronization."""
    sorted_members = torch.cat([members.new_full((1,), -1), members.sort().values])
    return sorted_members[torch.searchsorted(sorted_members, keys, right=True) - 1] == keys


def sort_within_rows(rows: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the permutation [E] that sorts by row and then by score, and each sorted entry's rank in its row."""
    order = scores.argsort(stable=True)
    sorted_rows, row_order = rows[order].sort(stable=True)
    ranks = torch.arange(len(rows), device=rows.device) - torch.searchsorted(sorted_rows, sorted_rows)
    return order[row_order], ranks


def compact_on_host(mask: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    """Return the rows of ``tensors`` at which ``mask`` is True on the host, and all rows elsewhere.

    It saves work for a caller whose result does not depend on the other rows.
    """
    if not can_use_host_kernels(mask.device):
        return tensors
    rows = mask.nonzero()[:, 0]
    return tuple(tensor.index_select(0, rows) for tensor in tensors)


def is_false_on_host(condition: Tensor) -> bool:
    """Return True only if the scalar ``condition`` is False and can be read without a synchronization."""
    return can_use_host_kernels(condition.device) and not condition
