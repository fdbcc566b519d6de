"""``ClusterLoader``: iterates over batches of merged parts."""

import warnings
from functools import partial
from typing import Any

import torch

from partgcl.samplers.cluster_data import ClusterData


class ClusterLoader(torch.utils.data.DataLoader[Any]):
    """A ``DataLoader`` over parts, with the signature of PyG's ``ClusterLoader``.

    ``batch_size`` is the number of parts per batch, and ``shuffle=True`` regroups the parts in each epoch. A batch
    is the subgraph induced by its parts, including the edges between them. Its ``n_id`` and ``e_id`` are indices
    into the original graph.

    Args:
        cluster_data: The partitioned graph.
        restore_edges: If False, drop the edges between different parts.
        **kwargs: Any argument of ``DataLoader`` except ``collate_fn``.
    """

    def __init__(self, cluster_data: ClusterData, *, restore_edges: bool = True, **kwargs: Any) -> None:
        if not isinstance(cluster_data, ClusterData):
            actual_type = type(cluster_data)
            raise TypeError(
                f"cluster_data must be a partgcl.ClusterData, not {actual_type.__module__}.{actual_type.__name__}."
            )
        self.cluster_data = cluster_data
        self.restore_edges = restore_edges
        part_ids: Any = range(len(cluster_data))
        super().__init__(part_ids, collate_fn=partial(cluster_data.merge, restore_edges=bool(restore_edges)), **kwargs)
        if self.drop_last and (self.batch_size or 1) > len(part_ids):
            warnings.warn(
                f"The loader yields no batches: drop_last=True, and batch_size={self.batch_size} exceeds "
                f"num_parts={len(part_ids)}.",
                stacklevel=2,
            )
