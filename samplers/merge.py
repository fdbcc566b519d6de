"""Merges q parts into one subgraph. See ``Layout`` for the terms position, major endpoint and minor endpoint."""

import numpy as np
import torch
from torch import Tensor

from partgcl.runtime.jit import jit_compile
from partgcl.samplers.layout import Layout, compute_minor_part_ids, get_major_row

_NOT_IN_BATCH = 1 << 62


class PartMerger:
    """Finds the nodes and edges of any set of parts, in time linear in the number of edges that leave its nodes."""

    def __init__(self, layout: Layout) -> None:
        # Store tensors, not NumPy views: spawning a worker moves tensors to shared memory, which invalidates views.
        self._layout = layout
        self._major_row = get_major_row(layout.sparse_format)
        self._minor_part_ids = compute_minor_part_ids(layout)  # [E]
        # Scratch buffer [P], all _NOT_IN_BATCH between calls. The kernel holds the GIL, so threads can share it.
        self._local_id_offsets = np.full(len(layout.partptr) - 1, _NOT_IN_BATCH)

    def merge(self, part_ids: list[int], restore_edges: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """Select the subgraph induced by ``part_ids``.

        Args:
            part_ids: Distinct part ids in 0..P-1. They are not checked.
            restore_edges: If False, drop the edges between different parts.

        Returns:
            The layout positions of the batch's nodes [B] and edges [E], and ``edge_index`` [2, E] with local ids
            in 0..B-1.
        """
        node_positions, edge_positions, edge_index = _merge_parts(
            np.array(part_ids, dtype=np.int64),
            self._layout.partptr.numpy(),
            self._layout.indptr.numpy(),
            self._layout.index.numpy(),
            self._minor_part_ids,
            self._local_id_offsets,
            self._major_row,
            restore_edges,
        )
        return torch.from_numpy(node_positions), torch.from_numpy(edge_positions), torch.from_numpy(edge_index)


@jit_compile
def _merge_parts(
    part_ids: np.ndarray,
    partptr: np.ndarray,
    indptr: np.ndarray,
    index: np.ndarray,
    minor_part_ids: np.ndarray,
    local_id_offsets: np.ndarray,
    major_row: int,
    restore_edges: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel of ``PartMerger.merge``.

    No loop has a branch that depends on the edges, or iterates over a single node's edges: both would cause branch
    mispredictions. Indices are unsigned so that Numba omits the wraparound of negative indices.
    """
    # Step 1: compute each part's offset. A node's local id is its position plus the offset of its part.
    node_count = 0
    max_edge_count = 0
    for part in part_ids:
        local_id_offsets[part] = node_count - partptr[part]
        node_count += partptr[part + 1] - partptr[part]
        max_edge_count += indptr[partptr[part + 1]] - indptr[partptr[part]]

    # Step 2: select the edges. Every edge is written, but only a selected edge advances edge_count.
    node_positions = np.empty(node_count, np.int64)
    edge_positions = np.empty(max_edge_count, np.int64)
    prefix_counts = np.empty(max_edge_count + 1, np.uint32)  # edge_count before each edge of the current part
    first_batch_edges = np.empty(node_count, np.int64)  # for each local id
    edge_count = np.uint64(0)
    for part in part_ids:
        edge_start = np.uint64(indptr[partptr[part]])
        edge_stop = np.uint64(indptr[partptr[part + 1]])
        for edge in range(edge_start, edge_stop):
            minor_part = minor_part_ids[edge]
            edge_positions[edge_count] = edge
            prefix_counts[edge - edge_start] = edge_count
            is_selected = local_id_offsets[minor_part] != _NOT_IN_BATCH if restore_edges else minor_part == part
            edge_count += np.uint64(is_selected)
        prefix_counts[edge_stop - edge_start] = edge_count
        for node in range(partptr[part], partptr[part + 1]):
            local_id = node + local_id_offsets[part]
            node_positions[local_id] = node
            first_batch_edges[local_id] = prefix_counts[np.uint64(indptr[node]) - edge_start]

    # Step 3: build edge_index. With each local id written at its first edge, the running maximum is the major id.
    edge_index = np.empty((2, np.int64(edge_count)), np.int64)
    major_ids = edge_index[major_row]
    minor_ids = edge_index[1 - major_row]
    major_id_markers = prefix_counts  # reuses the buffer
    major_id_markers[: edge_count + np.uint64(1)] = 0
    for local_id in range(node_count):
        major_id_markers[first_batch_edges[local_id]] = local_id
    major_id = 0
    for i in range(edge_count):
        position = np.uint64(edge_positions[i])
        major_id = max(major_id, major_id_markers[i])
        major_ids[i] = major_id
        minor_ids[i] = index[position] + local_id_offsets[minor_part_ids[position]]

    for part in part_ids:
        local_id_offsets[part] = _NOT_IN_BATCH
    return node_positions, edge_positions[:edge_count], edge_index
