"""Selects DwGCL's positives and negatives by a sum of three distances, one block of anchors at a time."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from partgcl.losses.distribution import ContrastivePairs
from partgcl.losses.pairwise import row_blocks
from partgcl.methods.dwgcl.config import PAIR_BYTES, DwGCLConfig
from partgcl.ops.bfs import UNREACHED, compute_hop_counts
from partgcl.ops.distance_ranking import DistanceTerms, select_by_distance_
from partgcl.ops.hashing import draw_permutation
from partgcl.ops.matmul import matmul
from partgcl.ops.padding import compute_node_mean, count_real_rows
from partgcl.ops.sparse_dot import make_cosine_distance_fn
from partgcl.ops.sparse_matrix import Rows, SparseMatrix
from partgcl.runtime.memory import limit_block_rows

_DistanceFn = Callable[[Tensor], Tensor]
"""Maps R anchor indices to one term [R, B] of their distance to every node."""

_BLOCK_ENTRIES = 1 << 22
_MIN_BLOCK_ROWS = 64
_GPU_SORT_COPIES = 3
"""Sorting a block on a GPU multiplies its memory by this factor."""
_UNREACHED_EXTRA_HOPS = 10
"""If the search has no hop limit, an unreachable node is this many hops beyond the farthest reachable one."""
_MIN_DIVERGENCE_RANGE = 1e-12
_MIN_COSINE_RANGE = 1e-5
"""A term whose maximum does not exceed its minimum range is rounding error, and is left out."""


class RankRanges(NamedTuple):
    """An anchor's positives have the ranks ``0..pos_end-1``, and its negatives ``neg_beg..neg_end-1``."""

    pos_end: int
    neg_beg: int
    neg_end: int


def get_rank_ranges(config: DwGCLConfig, node_count: int) -> RankRanges:
    """Return the ranks of ``config``, scaled down if a batch of ``node_count`` nodes is too small."""
    neg_end = min(node_count - 1, config.neg_end)
    pos_end = min(max(config.pos_end * neg_end // config.neg_end, 1), neg_end)
    neg_beg = max(config.neg_beg * neg_end // config.neg_end, pos_end)
    return RankRanges(pos_end, neg_beg, neg_end)


def sample_random_pairs(
    ranks: RankRanges, row_count: int, anchors: Tensor, node_mask: Tensor | None = None
) -> ContrastivePairs:
    """Return disjoint positives and negatives for each anchor, each uniform over the other nodes.

    Args:
        ranks: Sets the number of positives and of negatives.
        row_count: B, the number of nodes with their padding.
        anchors: Node indices from 0 to B - 1.
        node_mask: bool [B]: False for padding.
    """
    # All anchors share one set of distinct, non-zero offsets along a random cyclic order of the nodes.
    device = anchors.device
    permutation = draw_permutation(row_count, device, node_mask)
    offsets = 1 + draw_permutation(row_count - 1, device, None if node_mask is None else node_mask[1:])[: ranks.neg_end]
    positions = (permutation.argsort()[anchors, None] + offsets) % count_real_rows(permutation, node_mask)
    nodes = permutation.int()[positions]
    return ContrastivePairs(anchors, nodes[:, : ranks.pos_end].contiguous(), nodes[:, ranks.neg_beg :].contiguous())


def select_pairs_by_distance(
    config: DwGCLConfig,
    ranks: RankRanges,
    adjacency: SparseMatrix,
    profiles: Tensor,
    x: Rows,
    anchors: Tensor,
    *,
    max_hops: int | None,
    node_mask: Tensor | None = None,
    block_rows: int | None = None,
    max_block_bytes: int | None = None,
) -> ContrastivePairs:
    """Return each anchor's nearest nodes as positives, and those at intermediate ranks as negatives.

    The distance is a weighted sum of the KL divergence, the hop count and the cosine distance, each divided by its
    maximum over all anchors. A first pass over the blocks finds these maxima, and a second pass ranks the nodes. The
    last block is cached between the passes, so a single block is computed once. Ties go to the lower node index.

    Args:
        config: Sets the weights of the three terms.
        ranks: The ranks to select.
        adjacency: Symmetric [B, B]. All other tensors are on its device.
        profiles: [B, K]. The KL divergence is that between the softmaxes of two rows.
        x: The features [B, F], for the cosine distance.
        anchors: Node indices from 0 to B - 1, none of them padding.
        max_hops: The depth limit of the breadth-first search; farther nodes count as ``max_hops + 1``. None means no
            limit.
        node_mask: bool [B]: False for padding.
        block_rows: R, the maximum number of anchors per block. Default: derived from B and ``max_block_bytes``.
        max_block_bytes: The memory limit for a block if ``block_rows`` is None. Default: no limit.
    """
    positives = anchors.new_empty(len(anchors), ranks.pos_end, dtype=torch.int32)
    negatives = anchors.new_empty(len(anchors), ranks.neg_end - ranks.neg_beg, dtype=torch.int32)
    block_rows = block_rows or _get_default_block_rows(len(profiles), anchors.device, max_block_bytes)
    blocks = row_blocks([0, len(anchors)], profiles, block_rows)
    compute_divergence = _make_divergence_fn(profiles, node_mask)
    compute_cosine = make_cosine_distance_fn(x)

    @lru_cache(maxsize=1)
    def compute_terms(block_index: int) -> DistanceTerms:
        rows = anchors[blocks[block_index]]
        terms = DistanceTerms(
            compute_divergence(rows), compute_hop_counts(adjacency, rows, max_hops), compute_cosine(rows)
        )
        if node_mask is not None:
            for term in terms:
                term.masked_fill_(~node_mask, 0)
        return terms

    block_maxima = [_compute_maxima(compute_terms(index)) for index in range(len(blocks))]
    scales = _compute_term_scales(config, torch.stack(block_maxima).amax(dim=0), max_hops)
    for index in reversed(range(len(blocks))):  # starts with the cached block
        rows = blocks[index]
        outputs = positives[rows], negatives[rows]
        select_by_distance_(compute_terms(index), scales, anchors[rows], node_mask, ranks.neg_beg, outputs)
    return ContrastivePairs(anchors, positives, negatives)


def _get_default_block_rows(node_count: int, device: torch.device, max_block_bytes: int | None) -> int:
    copy_count = 1 if device.type == "cpu" else _GPU_SORT_COPIES
    requested_rows = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES * copy_count**2 // node_count)
    return limit_block_rows(PAIR_BYTES * copy_count * node_count, requested_rows, max_block_bytes=max_block_bytes)


def _compute_maxima(terms: DistanceTerms) -> Tensor:
    """Return [4]: the maximum of each term, and whether any node is unreached."""
    has_unreached = terms.hops.amin() == UNREACHED
    return torch.stack([terms.divergence.amax(), terms.hops.amax(), terms.cosine.amax(), has_unreached])


def _compute_term_scales(config: DwGCLConfig, maxima: Tensor, max_hops: int | None) -> Tensor:
    """Return the ``scales`` of ``select_by_distance_``."""
    largest_divergence, largest_hops, largest_cosine, has_unreached = maxima
    unreached_hops = torch.full_like(largest_hops, max_hops + 1) if max_hops else largest_hops + _UNREACHED_EXTRA_HOPS

    def compute_scale(weight: float, largest: Tensor, min_range: float) -> Tensor:
        return (weight / largest).masked_fill(largest <= min_range, 0)

    return torch.stack(
        [
            compute_scale(config.global_weight, largest_divergence, _MIN_DIVERGENCE_RANGE),
            compute_scale(config.hop_weight, torch.where(has_unreached > 0, unreached_hops, largest_hops), 0),
            compute_scale(config.feature_weight, largest_cosine, _MIN_COSINE_RANGE),
            unreached_hops,
        ]
    )


def _make_divergence_fn(profiles: Tensor, node_mask: Tensor | None) -> _DistanceFn:
    """Express KL(p_i || p_j) as one matrix multiplication.

    Its factors are centered in float64, because the divergences are small differences of large terms.
    """
    log_probabilities = profiles.double().log_softmax(dim=1)
    probabilities = log_probabilities.exp()
    mean_probabilities = compute_node_mean(probabilities, node_mask)
    centered_logs = log_probabilities - compute_node_mean(log_probabilities, node_mask)
    ones = centered_logs.new_ones(len(profiles))
    self_terms = (probabilities * centered_logs).sum(dim=1)
    left = torch.column_stack([probabilities - mean_probabilities, ones, self_terms]).float()
    right = torch.column_stack([-centered_logs, -centered_logs @ mean_probabilities, ones]).float()
    return lambda anchors: matmul(left[anchors], right.T)
