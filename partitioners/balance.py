"""Split-and-pack: converts groups of any count and size into exactly P balanced parts."""

import heapq

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.metis import call_metis

# A group larger than this multiple of the mean part size is split.
_MAX_GROUP_SIZE_RATIO = 1.5

# (-size, first node id, node ids). The largest group sorts first, and the first node id breaks ties.
_HeapEntry = tuple[int, int, np.ndarray]


def split_and_pack(adjacency: sp.csr_array, groups: np.ndarray, num_parts: int, rng: np.random.Generator) -> np.ndarray:
    """Convert groups into ``num_parts`` non-empty parts of at most ``2 N / num_parts`` nodes each.

    METIS splits each group above 1.5 times the mean part size into subgroups of about the mean size, and bisects
    the largest group while there are fewer than ``num_parts``. Then each group, largest first, is added to the
    smallest part.

    Args:
        adjacency: The symmetric adjacency matrix [N, N].
        groups: Each node's group id [N].
        num_parts: The number of parts, at most N.
        rng: The source of METIS's seeds.

    Returns:
        Each node's part id, int64 [N].
    """
    mean_size = len(groups) / num_parts
    group_heap = [_make_heap_entry(nodes) for nodes in _list_group_members(groups)]
    heapq.heapify(group_heap)
    while -group_heap[0][0] > _MAX_GROUP_SIZE_RATIO * mean_size or len(group_heap) < num_parts:
        _, _, nodes = heapq.heappop(group_heap)
        subgroup_count = max(2, round(len(nodes) / mean_size))
        for subgroup in _split_group(adjacency, nodes, subgroup_count, rng):
            heapq.heappush(group_heap, _make_heap_entry(subgroup))

    assignment = np.empty(len(groups), dtype=np.int64)
    part_heap = [(0, part_id) for part_id in range(num_parts)]
    for _, _, nodes in sorted(group_heap):
        part_size, part_id = part_heap[0]
        assignment[nodes] = part_id
        heapq.heapreplace(part_heap, (part_size + len(nodes), part_id))
    return assignment


def _make_heap_entry(nodes: np.ndarray) -> _HeapEntry:
    return -len(nodes), int(nodes[0]), nodes


def _list_group_members(groups: np.ndarray) -> list[np.ndarray]:
    """Return the sorted indices of each distinct value in ``groups``."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _split_group(
    adjacency: sp.csr_array, nodes: np.ndarray, subgroup_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Split the sorted ``nodes`` into 2 to ``subgroup_count`` subgroups, in time independent of N."""
    if subgroup_count < len(nodes):
        subgroup_ids = call_metis(_extract_submatrix(adjacency, nodes), subgroup_count, use_recursive=True, rng=rng)
        subgroups = _list_group_members(subgroup_ids)
        if len(subgroups) > 1:
            return [nodes[local_ids] for local_ids in subgroups]
    return np.array_split(nodes, min(subgroup_count, len(nodes)))


def _extract_submatrix(matrix: sp.csr_array, nodes: np.ndarray) -> sp.csr_array:
    """Return the rows and columns of the sorted ``nodes``. SciPy's column indexing would cost O(N)."""
    rows = matrix[nodes]
    local_columns = np.searchsorted(nodes, rows.indices)
    is_selected = nodes.take(local_columns, mode="clip") == rows.indices
    indptr = np.concatenate([[0], np.cumsum(is_selected)])[rows.indptr]
    return sp.csr_array((rows.data[is_selected], local_columns[is_selected], indptr), shape=(len(nodes), len(nodes)))
