"""DwGCL's augmentation: perturbs the edges and features around sampled nodes."""

import math

import torch
from torch import Tensor

from partgcl.nn.perturbation import Perturbation
from partgcl.ops.hashing import draw_uniform
from partgcl.ops.indexing import (
    encode_pairs,
    encode_undirected_pairs,
    mark_members,
    mark_run_starts,
    sort_within_rows,
)
from partgcl.ops.padding import count_real_rows
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.ops.spread_sampling import sample_spread_nodes

_DAMPING_BY_HOPS = (0, 0.1, 0.3, 0.5)
"""The factor on a node's sampling weight, indexed by its hop count from a center."""
# The candidates exceed the expected number of centers by these margins: at the defaults, by 3.5 standard deviations.
_CANDIDATE_FACTOR = 1.25
_EXTRA_CANDIDATES = 8
_NO_EDGE = -1


def sample_perturbation(
    adjacency: SparseMatrix,
    sampling_weights: Tensor,
    node_mask: Tensor | None = None,
    *,
    sigma: float,
    max_add: int,
    max_rm: int,
    mask_rate: float,
    spread: bool,
) -> Perturbation:
    """Sample centers without replacement, and add and remove edges at each.

    A fixed number of candidates is drawn, each with its changes. They become centers in order until the change
    reaches ``sigma``. A new edge gets the mean weight of the batch's edges; one that already exists is skipped.

    Args:
        adjacency: The batch's symmetric adjacency [B, B], without self-loops.
        sampling_weights: The unnormalized probability [B] that a node is the next center.
        node_mask: bool [B]: False for padding.
        sigma: The Frobenius norm of the change to the unweighted adjacency.
        max_add: The exclusive upper bound on the number of edges added per center.
        max_rm: The exclusive upper bound on the number of edges removed per center.
        mask_rate: The probability that a feature of a center is set to zero.
        spread: Whether to lower the probability of the nodes within three hops of each center.
    """
    row_count = adjacency.shape[0]
    edge_budget = sigma**2 / 2
    mean_changes = (max(max_add, max_rm) - 1) / 2
    expected_count = edge_budget / mean_changes if mean_changes else row_count
    candidate_count = min(math.ceil(_CANDIDATE_FACTOR * expected_count) + _EXTRA_CANDIDATES, row_count)
    ranks = torch.arange(candidate_count, device=adjacency.device)
    add_counts = (draw_uniform(ranks) * max_add).long()
    remove_counts = (draw_uniform(ranks) * max_rm).long()

    weights = sampling_weights.double() if node_mask is None else sampling_weights.double() * node_mask
    remaining_fractions = 1 - (add_counts + remove_counts).double() / (max_add + max_rm)
    damping = torch.stack([remaining_fractions * factor for factor in _DAMPING_BY_HOPS[: None if spread else 1]], dim=1)
    candidates, is_drawn = sample_spread_nodes(adjacency, weights, 1 - draw_uniform(ranks).double(), damping)

    edge_keys = encode_undirected_pairs(adjacency.rows, adjacency.columns)
    candidate_ranks = torch.full((row_count,), candidate_count, device=ranks.device)
    candidate_ranks.scatter_reduce_(0, candidates, ranks, "amin")
    incident = adjacency.select_entries(candidate_ranks[adjacency.rows] < candidate_count)
    incident_keys = encode_undirected_pairs(incident.rows, incident.columns).masked_fill(incident.values == 0, _NO_EDGE)
    incident_ranks = candidate_ranks[incident.rows].masked_fill(incident.values == 0, candidate_count)
    removed_keys = _sample_removed_edges(incident_ranks, incident_keys, remove_counts, min(max_rm - 1, row_count))

    slots = torch.arange(min(max_add - 1, row_count), device=ranks.device)
    sources = candidates[:, None].expand(-1, len(slots))
    targets = (draw_uniform(encode_pairs(ranks[:, None], slots)).double() * count_real_rows(weights, node_mask)).long()
    added_keys = encode_undirected_pairs(sources, targets)
    is_new = (slots < add_counts[:, None]) & (sources != targets) & ~mark_members(added_keys, incident_keys)

    keys = torch.cat([added_keys.masked_fill(~is_new, _NO_EDGE), removed_keys], dim=1)  # [C, slots]
    is_change = (keys != _NO_EDGE) & _mark_first_occurrences(keys) & is_drawn[:, None]
    change_counts = is_change.sum(dim=1)
    is_active = (change_counts.cumsum(0) - change_counts < edge_budget) & is_drawn
    is_added, is_removed = (is_change & is_active[:, None]).split([len(slots), removed_keys.size(1)], dim=1)

    kept = adjacency.select_entries(~mark_members(edge_keys, removed_keys.masked_fill(~is_removed, _NO_EDGE).flatten()))
    mean_weight = (adjacency.values.sum() / adjacency.values.count_nonzero()).nan_to_num(1)
    added = SparseMatrix.from_entries(
        sources.flatten(), targets.flatten(), mean_weight.expand(targets.numel()), adjacency.shape
    ).select_entries(is_added.flatten())
    is_center = torch.zeros(row_count, dtype=torch.int64, device=ranks.device).index_add_(
        0, candidates, is_active.long()
    )
    return Perturbation(kept + added + added.T, candidates, is_center > 0, mask_rate)


def _sample_removed_edges(ranks: Tensor, keys: Tensor, remove_counts: Tensor, slot_count: int) -> Tensor:
    """Return the keys [C, slot_count] of ``remove_counts`` [C] random edges at each candidate, or ``_NO_EDGE``.

    ``keys`` [E] are the edges, and ``ranks`` [E] their candidates, with C for none.
    """
    candidate_count = len(remove_counts)
    order, slots = sort_within_rows(ranks, draw_uniform(keys))
    table = keys.new_full((candidate_count + 1, slot_count + 1), _NO_EDGE)  # its last row and column are discarded
    table.view(-1).scatter_(0, ranks[order] * (slot_count + 1) + slots.clamp_max_(slot_count), keys[order])
    is_unused = torch.arange(slot_count, device=keys.device) >= remove_counts[:, None]
    return table[:-1, :-1].masked_fill(is_unused, _NO_EDGE)


def _mark_first_occurrences(keys: Tensor) -> Tensor:
    sorted_keys, order = keys.flatten().sort(stable=True)
    is_first = mark_run_starts(sorted_keys)
    return torch.empty_like(is_first).scatter_(0, order, is_first).view(keys.shape)
