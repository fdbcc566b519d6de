"""The Graclus engine: the coarsening phase of the original algorithm, without its refinement phase."""

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.config import PartitionConfig
from partgcl.runtime.jit import jit_compile

# A star graph shrinks by one node per round, so coarsening stops when a round removes a smaller fraction of the groups.
_MIN_REDUCTION_FRACTION = 0.01
_UNMATCHED = -1


def run_graclus(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's group id [N]. See ``api.Engine`` for the arguments.

    Each round merges pairs of adjacent groups by the normalized cut criterion, until ``num_parts`` groups remain
    or few groups can be merged.
    """
    # A group's internal weight accumulates on the diagonal, so the row sums remain the group volumes.
    coarse_adjacency = adjacency.astype(np.float64)
    groups = np.arange(adjacency.shape[0])
    max_group_size = max(2.0, len(groups) / num_parts)
    group_count = len(groups)
    while group_count > num_parts:
        visit_order = rng.permutation(group_count)
        group_sizes = np.bincount(groups)
        merged_ids = _match_neighbors(
            coarse_adjacency.indptr,
            coarse_adjacency.indices,
            coarse_adjacency.data,
            coarse_adjacency.sum(axis=1),
            visit_order,
            group_sizes,
            max_group_size,
            num_parts,
        )
        groups = merged_ids[groups]
        merged_count = int(merged_ids.max()) + 1
        if merged_count > group_count * (1 - _MIN_REDUCTION_FRACTION):
            break
        edges = coarse_adjacency.tocoo()
        coarse_adjacency = sp.csr_array(
            (edges.data, (merged_ids[edges.row], merged_ids[edges.col])), shape=(merged_count, merged_count)
        )
        group_count = merged_count
    return groups


@jit_compile
def _match_neighbors(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    volumes: np.ndarray,
    visit_order: np.ndarray,
    group_sizes: np.ndarray,
    max_group_size: float,
    min_group_count: int,
) -> np.ndarray:
    """Match each node u with the unmatched neighbor v that maximizes ``weight * (1 / volume_u + 1 / volume_v)``.

    Returns each node's id in the next coarser graph. The two nodes of a matched pair get the same id.
    """
    merged_ids = np.full(len(visit_order), _UNMATCHED)
    next_id = 0
    remaining_merges = len(visit_order) - min_group_count
    for node in visit_order:
        if merged_ids[node] != _UNMATCHED:
            continue
        merged_ids[node] = next_id
        best_neighbor = node
        best_gain = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            gain = weights[edge] * (1 / volumes[node] + 1 / volumes[neighbor])
            if (
                remaining_merges
                and merged_ids[neighbor] == _UNMATCHED
                and gain > best_gain
                and group_sizes[node] + group_sizes[neighbor] <= max_group_size
            ):
                best_neighbor = neighbor
                best_gain = gain
        if best_neighbor != node:
            merged_ids[best_neighbor] = next_id
            remaining_merges -= 1
        next_id += 1
    return merged_ids
