"""Weighted sampling of nodes, in which each draw lowers the weights of the nodes near it."""

import numpy as np
import torch
from torch import Tensor

from partgcl.ops.bfs import compute_hop_counts
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile

_MIN_TOTAL = float(np.finfo(np.float64).tiny)


def sample_spread_nodes(
    adjacency: SparseMatrix, weights: Tensor, quantiles: Tensor, damping: Tensor
) -> tuple[Tensor, Tensor]:
    """Draw C nodes one after another, each by inverting the cumulative weights.

    Args:
        adjacency: A symmetric graph [B, B].
        weights: The initial float64 weights [B].
        quantiles: float64 [C], in (0, 1].
        damping: float64 [C, H]. Draw c multiplies the weight of a node at h < H hops from it by ``damping[c, h]``.

    Returns:
        The nodes [C], and a mask [C] that is False for the draws at which no weight remained.
    """
    if can_use_host_kernels(weights.device):
        csr = adjacency.pattern.compressed
        arrays = csr.indptr, csr.indices, weights.clone(), quantiles, damping
        nodes, totals = map(torch.from_numpy, _sample_nodes(*(array.numpy() for array in arrays)))
        return nodes, totals > 0

    factors = torch.cat([damping, torch.ones_like(damping[:, :1])], dim=1)  # UNREACHED indexes the last column
    drawn_nodes = []
    drawn_totals = []
    for quantile, hop_factors in zip(quantiles[:, None], factors, strict=True):
        cumulative_weights = weights.cumsum(0)
        total = cumulative_weights[-1:]
        node = torch.searchsorted(cumulative_weights, total * quantile).clamp_max_(len(weights) - 1)
        drawn_nodes.append(node)
        drawn_totals.append(total)
        hops = compute_hop_counts(adjacency, node, damping.size(1) - 1)[0]
        weights = weights / total.clamp_min(_MIN_TOTAL) * hop_factors.take(hops.long())  # dividing prevents underflow
    return torch.cat(drawn_nodes), torch.cat(drawn_totals) > 0


@jit_compile
def _sample_nodes(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, quantiles: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.zeros(len(quantiles), np.int64)
    totals = np.zeros(len(quantiles))
    visiting_draw = np.full(len(weights), -1)
    queue = np.empty(len(weights), np.int64)
    for draw, quantile in enumerate(quantiles):
        cumulative_weights = np.cumsum(weights)
        totals[draw] = cumulative_weights[-1]
        nodes[draw] = min(np.searchsorted(cumulative_weights, totals[draw] * quantile), len(weights) - 1)
        weights /= max(totals[draw], _MIN_TOTAL)

        queue[0] = nodes[draw]
        visiting_draw[nodes[draw]] = draw
        level_start = 0
        queue_size = 1
        for hops, factor in enumerate(damping[draw]):
            level = queue[level_start:queue_size]
            level_start = queue_size
            for node in level:
                weights[node] *= factor
                if hops + 1 < damping.shape[1]:
                    for neighbor in indices[indptr[node] : indptr[node + 1]]:
                        if visiting_draw[neighbor] != draw:
                            visiting_draw[neighbor] = draw
                            queue[queue_size] = neighbor
                            queue_size += 1
    return nodes, totals
