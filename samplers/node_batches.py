"""Batches that hold only node ids, for a consumer that reads features and edges from its own tables."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data

# A capacity has this many significant bits. Nodes are rounded more finely, because a B x B term pays for them twice.
_NODE_CAPACITY_BITS = 4
_EDGE_CAPACITY_BITS = 2


class NodeBatcher:
    """Merges parts, and knows each batch's size on the host.

    A batch is a ``Data`` with:
        n_id: The global ids [B], in the order of the parts.
        part_ids: The parts [q], as a NumPy array.
        node_count: The number of nodes without padding.
        edge_capacity: An upper bound on the sum of the nodes' neighbor counts.
        is_padded: Whether ``n_id`` may end with the padding id N.

    Args:
        assignment: Each node's part [N].
        neighbor_counts: Each node's number of neighbors [N].
        num_parts: P, which exceeds the largest part id by more than 1 if the last parts are empty.
    """

    def __init__(self, assignment: np.ndarray, neighbor_counts: np.ndarray, num_parts: int = 0) -> None:
        self._num_nodes = len(assignment)
        self._node_counts = np.bincount(assignment, minlength=num_parts)
        self._edge_counts = np.bincount(assignment, neighbor_counts, num_parts).astype(np.int64)
        self._part_nodes = np.split(assignment.argsort(kind="stable"), self._node_counts.cumsum()[:-1])
        self._max_node_counts = np.sort(self._node_counts)[::-1].cumsum()
        self._max_edge_counts = np.sort(self._edge_counts)[::-1].cumsum()

    def merge(self, part_ids: Sequence[int]) -> Data:
        """Return the batch of the distinct parts ``part_ids``, without padding."""
        parts = np.array(part_ids)
        n_id = torch.from_numpy(np.concatenate([self._part_nodes[part] for part in part_ids]))
        edge_count = int(self._edge_counts[parts].sum())
        count = len(n_id)
        return Data(
            n_id=n_id, num_nodes=count, part_ids=parts, node_count=count, edge_capacity=edge_count, is_padded=False
        )

    def get_max_counts(self, part_count: int) -> tuple[int, int]:
        """Return the largest node count and the largest edge capacity that ``part_count`` parts can have."""
        return int(self._max_node_counts[part_count - 1]), int(self._max_edge_counts[part_count - 1])

    def pad(self, batch: Data) -> Data:
        """Return ``batch`` with one of a few sizes, none above that of the largest batch of as many parts."""
        if batch.node_count == self._num_nodes:
            return batch
        max_node_count, max_edge_count = self.get_max_counts(len(batch.part_ids))
        node_capacity = min(_round_up(batch.node_count, _NODE_CAPACITY_BITS), max_node_count)
        edge_capacity = min(_round_up(batch.edge_capacity, _EDGE_CAPACITY_BITS), max_edge_count)
        n_id = F.pad(batch.n_id, (0, node_capacity - batch.node_count), value=self._num_nodes)
        changes = {"n_id": n_id, "num_nodes": node_capacity, "edge_capacity": edge_capacity, "is_padded": True}
        return Data(**batch.to_dict() | changes)


def _round_up(count: int, significant_bits: int) -> int:
    step = 1 << max(count.bit_length() - significant_bits, 0)
    return -(-count // step) * step
