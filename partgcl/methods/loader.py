"""Draws the batches that a method trains on."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data


class BatchLoader:
    """An iterable over one epoch of batches. Each pass groups the parts anew, with torch's global generator.

    A batch is a PyG ``Data`` on the CPU, with ``n_id`` [B] and ``step``, the index of its step in the epoch.

    Args:
        merge: Returns the batch of a list of parts.
        num_parts: The number of parts, P.
        q: The number of parts in a batch.
        min_batch_nodes: A batch with fewer nodes is skipped.
    """

    def __init__(self, merge: Callable[[list[int]], Data], num_parts: int, q: int, min_batch_nodes: int = 1) -> None:
        self._merge = merge
        self.num_parts = int(num_parts)
        self.q = int(q)
        self.min_batch_nodes = min_batch_nodes

    def __len__(self) -> int:
        return math.ceil(self.num_parts / self.q)

    def __iter__(self) -> Iterator[Data]:
        for step, part_ids in enumerate(self.shuffle_parts().split(self.q)):
            batch = self.build_batch(part_ids, step)
            if batch is not None:
                yield batch

    def shuffle_parts(self) -> Tensor:
        """Return an epoch's order [P] of the parts, as ``ClusterLoader`` draws it. Each q of them make a batch."""
        part_ids: Any = range(self.num_parts)
        return torch.cat(list(DataLoader(part_ids, self.q, shuffle=True)))

    def build_batch(self, part_ids: Tensor, step: int) -> Data | None:
        """Return the batch of the parts ``part_ids`` [q], or None if it is too small."""
        batch = self._merge(part_ids.tolist())
        if len(batch.n_id) < self.min_batch_nodes:
            return None
        batch.step = step
        return batch
