"""Exact k-nearest-neighbor search by dot product, one tile of similarities at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from partgcl.data.checks import Features
from partgcl.ops.matmul import matmul
from partgcl.ops.sparse_dot import compute_all_dots
from partgcl.ops.topk import TopKAccumulator
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.memory import limit_block_rows

_TILE_ROWS = 512
_TILE_COLUMNS = 1024
_PORTABLE_TILE_ENTRIES = 1 << 27
_BYTES_PER_TILE_ENTRY = 8
_PADDING_PENALTY = -1e30
"""Ranks a padding row below every other row, but above the query itself, whose similarity is -inf."""


def find_nearest_ids(x: Tensor, k: int, node_mask: Tensor | None = None, max_block_bytes: int | None = None) -> Tensor:
    """Return the ids, int64 [B, min(k, B - 1)], of each row's nearest other rows by dot product, the nearest first.

    On a CPU, ties go to the lower index. Elsewhere ``torch.topk`` breaks them, and no value is read on the host.

    Args:
        x: Dense L2-normalized rows [B, D].
        k: The number of neighbors per row.
        node_mask: bool [B]: False for the padding rows, which must be last. They are neighbors only of a row that has
            fewer than ``k`` other candidates. Default: no padding.
        max_block_bytes: The memory limit for a tile. Default: no limit.
    """
    return find_nearest_dots(x, k, node_mask, max_block_bytes)[1]


def find_nearest_dots(
    x: Tensor, k: int, node_mask: Tensor | None = None, max_block_bytes: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the float32 dot products, without a gradient, and the ids of the neighbors of ``find_nearest_ids``."""
    x = x.detach().float()
    row_count = len(x)
    k = max(0, min(k, row_count - 1))
    dots = x.new_empty((row_count, k))
    ids = x.new_empty((row_count, k), dtype=torch.int64)
    host_row_count = 0
    if can_use_host_kernels(x.device):
        unpadded_count = row_count if node_mask is None else int(node_mask.sum())
        if unpadded_count > k:
            host_row_count = unpadded_count
            top_k = search_on_host(x[:host_row_count].numpy(), k, max_block_bytes=max_block_bytes)
            dots.numpy()[:host_row_count] = top_k.values
            ids.numpy()[:host_row_count] = top_k.ids
    if k and host_row_count < row_count:
        _search_portably(x, host_row_count, node_mask, max_block_bytes, dots, ids)
    return dots, ids


def _search_portably(
    x: Tensor, first_row: int, node_mask: Tensor | None, max_block_bytes: int | None, dots: Tensor, ids: Tensor
) -> None:
    """Fill the rows of ``dots`` and ``ids`` [B, k] from ``first_row`` on."""
    row_count, k = ids.shape
    requested_rows = min(max(1, _PORTABLE_TILE_ENTRIES // row_count), row_count - first_row)
    block_rows = limit_block_rows(_BYTES_PER_TILE_ENTRY * row_count, requested_rows, max_block_bytes)
    buffer = x.new_empty(block_rows * row_count)
    penalties = None if node_mask is None else ~node_mask * _PADDING_PENALTY
    for start in range(first_row, row_count, block_rows):
        rows = slice(start, start + block_rows)
        tile = matmul(x[rows], x.T, buffer)
        if penalties is not None:
            tile += penalties
        tile.diagonal(start).fill_(-torch.inf)
        torch.topk(tile, k, out=(dots[rows], ids[rows]))


def iter_similarity_tiles(
    left: Features, rows: np.ndarray, right: Features, block_rows: int | None = None, max_block_bytes: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Compute ``left[rows] @ right.T`` in row blocks.

    Args:
        left: float32 [N, F].
        rows: Row indices into ``left``.
        right: float32 [M, F], in the storage format of ``left``.
        block_rows: R, the number of rows per tile. Default: up to 512, as ``max_block_bytes`` allows.
        max_block_bytes: The memory limit for a tile if ``block_rows`` is None. Default: no limit.

    Yields:
        A slice of ``rows``, and its dense tile [R, M]. The next iteration may overwrite the tile.
    """
    column_count = right.shape[0]
    block_rows = block_rows or limit_block_rows(
        _BYTES_PER_TILE_ENTRY * column_count, _TILE_ROWS, max_block_bytes=max_block_bytes
    )
    buffer = torch.empty(min(block_rows, len(rows)) * column_count)
    columns = torch.from_numpy(right).T if isinstance(right, np.ndarray) else right.tocsc()
    for start in range(0, len(rows), block_rows):
        block = slice(start, start + block_rows)
        if isinstance(columns, Tensor):
            yield block, matmul(torch.from_numpy(left[rows[block]]), columns, buffer).numpy()
        else:
            yield block, compute_all_dots(left[rows[block]], columns)


def search_on_host(
    x: Features,
    k: int,
    rows: np.ndarray | None = None,
    *,
    block_rows: int | None = None,
    max_block_bytes: int | None = None,
) -> TopKAccumulator:
    """Find the ``k`` largest dot products of each query row with the other rows of ``x``. Ties go to the lower index.

    Args:
        x: float32 [N, F].
        k: The number of neighbors per query. It is capped at N - 1.
        rows: The indices [Q] of the query rows. Default: all rows, in which case each dot product is computed once and
            used for both of its rows.
        block_rows: The number of rows per tile. Default: up to 512, as ``max_block_bytes`` allows.
        max_block_bytes: The memory limit for a tile if ``block_rows`` is None. Default: no limit.
    """
    row_count = x.shape[0]
    is_symmetric = rows is None
    queries = np.arange(row_count) if rows is None else rows
    result_rows = np.arange(len(queries))
    top_k = TopKAccumulator(len(queries), min(k, row_count - 1))
    if row_count <= 1:
        return top_k

    for column_start in range(0, row_count, _TILE_COLUMNS):
        right = x[column_start : column_start + _TILE_COLUMNS]
        column_ids = np.arange(column_start, column_start + right.shape[0])
        if is_symmetric:  # the tiles above the diagonal also supply their transposes
            above_diagonal = result_rows[:column_start]
            for block, tile in iter_similarity_tiles(x, above_diagonal, right, block_rows, max_block_bytes):
                top_k.update(tile, above_diagonal[block], above_diagonal[block], column_ids)
                top_k.update_columns(tile, column_start, above_diagonal[block])
        remaining_rows = column_ids if is_symmetric else result_rows
        query_ids = queries[remaining_rows]
        for block, tile in iter_similarity_tiles(x, query_ids, right, block_rows, max_block_bytes):
            top_k.update(tile, remaining_rows[block], query_ids[block], column_ids)
    return top_k
