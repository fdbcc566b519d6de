"""Merges q parts into one subgraph on a device. See ``Layout`` for the terms position, major and minor endpoint."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.runtime.device import copy_to_device
from partgcl.runtime.jit import jit_compile
from partgcl.samplers.layout import Layout, compute_minor_part_ids, get_major_row

_NOT_IN_BATCH = -(1 << 62)
"""An offset that makes any position negative."""


class DevicePartMerger:
    """Gives the results of ``PartMerger`` on ``device``, in plain torch operations.

    The host keeps the number of edges between each pair of parts, so it knows every shape and never waits for the
    device. A merge copies O(q) integers to the device, which keeps 8 bytes for each edge.
    """

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self._device = device
        self._minor_row = 1 - get_major_row(layout.sparse_format)
        endpoints = torch.empty(2, len(layout.index), dtype=torch.int32)
        endpoints[1 - self._minor_row] = torch.repeat_interleave(layout.indptr.diff())
        endpoints[self._minor_row] = layout.index
        self._endpoints = endpoints.to(device)  # [2, E] positions of the sources and the targets

        # Part i has the nodes pointers[0, i]:pointers[0, i + 1], and is the major part of the same range in row 1.
        self._pointers = torch.stack([layout.partptr, layout.indptr[layout.partptr]]).numpy().copy()  # [2, P + 1]
        num_parts = len(layout.partptr) - 1
        entries = (np.ones(len(layout.index), np.int64), compute_minor_part_ids(layout), self._pointers[1].copy())
        self._edge_counts = sp.csr_array(entries, shape=(num_parts, num_parts))  # by major and minor part
        self._edge_counts.sum_duplicates()
        # Scratch buffer [P], all False between calls. The kernel holds the GIL, so threads can share it.
        self._is_in_batch = np.zeros(num_parts, bool)

    def merge(self, part_ids: list[int], restore_edges: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """See ``PartMerger.merge``."""
        parts = np.array(part_ids, dtype=np.int64)
        starts = self._pointers[:, parts]  # [2, q]
        stops = self._pointers[:, parts + 1]
        counts = self._edge_counts
        edge_count = _count_edges(parts, counts.indptr, counts.indices, counts.data, self._is_in_batch, restore_edges)

        # Concatenate the parts' q ranges of nodes, then their q ranges of edges, which are the candidates.
        lengths = stops - starts
        node_count, candidate_count = lengths.sum(1).tolist()
        range_ends = lengths.cumsum()  # [2q]
        range_shifts = stops.ravel() - range_ends  # position - index in the concatenation

        # The parts' bounds cut the node positions into 2q + 1 intervals. The odd ones are the batch's parts.
        order = parts.argsort()
        bounds = np.stack([starts[0, order], stops[0, order]], axis=1).ravel()
        local_id_offsets = np.full(len(bounds) + 1, _NOT_IN_BATCH)
        local_id_offsets[1::2] = -range_shifts[order]

        tables = [range_ends, range_shifts, bounds, local_id_offsets]
        packed_tables = copy_to_device(torch.from_numpy(np.concatenate(tables)), self._device)
        device_ends, device_shifts, device_bounds, device_offsets = packed_tables.split([*map(len, tables)])

        counter = torch.arange(node_count + candidate_count, device=self._device)
        positions = counter + device_shifts[torch.searchsorted(device_ends, counter, right=True)]
        node_positions, candidates = positions.split([node_count, candidate_count])
        endpoints = self._endpoints.index_select(1, candidates).long()  # [2, candidate_count]
        intervals = torch.searchsorted(device_bounds, endpoints, right=True)
        local_ids = endpoints + device_offsets[intervals]
        is_selected = local_ids[self._minor_row] >= 0 if restore_edges else intervals[0] == intervals[1]
        # Equals is_selected.nonzero(), which would wait for the device.
        selected = torch.searchsorted(is_selected.cumsum(0), counter[:edge_count], right=True)
        return node_positions, candidates.index_select(0, selected), local_ids.index_select(1, selected)


@jit_compile
def _count_edges(
    part_ids: np.ndarray,
    indptr: np.ndarray,
    minor_part_ids: np.ndarray,
    edge_counts: np.ndarray,
    is_in_batch: np.ndarray,
    restore_edges: bool,
) -> int:
    """Return the sum of the CSR matrix [P, P] over the rows and columns ``part_ids``, or over their diagonal."""
    for part in part_ids:
        is_in_batch[part] = True
    total = 0
    for part in part_ids:
        for entry in range(indptr[part], indptr[part + 1]):
            minor_part = minor_part_ids[entry]
            is_selected = is_in_batch[minor_part] if restore_edges else minor_part == part
            total += edge_counts[entry] * np.int64(is_selected)
    for part in part_ids:
        is_in_batch[part] = False
    return total
