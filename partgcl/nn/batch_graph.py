"""Extracts a batch's edges from the whole graph's adjacency, on the device that stores it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data

from partgcl.nn.tables import SparseTable
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import copy_to_device

NOT_IN_BATCH = -1


class AdjacencyTable(SparseTable):
    """A symmetric adjacency [N, N] without self-loops. Edges of weight 0 are left out.

    Attributes:
        degree: float64 [N]: the row sums, on the host.
        scratch: [N + 1], all ``NOT_IN_BATCH`` between calls, so that a batch takes time linear in its own edges.
    """

    scratch: Tensor

    def __init__(self, adjacency: sp.csr_array) -> None:
        if not adjacency.data.all():
            adjacency = adjacency.copy()
            adjacency.eliminate_zeros()
        super().__init__(adjacency)
        degree = self.row_lengths if self.values is None else adjacency.sum(axis=1)
        self.degree = torch.from_numpy(degree.astype(np.float64))
        self.register_constant("scratch", torch.full((self.shape[0] + 1,), NOT_IN_BATCH))

    def select_batch(self, batch: Data) -> "BatchGraph":
        """Return the graph of a ``batch`` from a ``NodeBatcher``."""
        nodes = copy_to_device(batch.n_id, self.device)
        return BatchGraph(self, nodes, nodes < self.shape[0] if batch.is_padded else None, batch.edge_capacity)

    def select_all(self) -> "BatchGraph":
        """Return the whole graph as one batch, in node order."""
        return BatchGraph(self, torch.arange(self.shape[0], device=self.device), None, len(self.indices))

    def find_local_ids(self, nodes: Tensor, global_ids: Tensor) -> Tensor:
        """Return the index in ``nodes`` [B] of each of ``global_ids`` [E], or ``NOT_IN_BATCH``."""
        self.scratch.index_copy_(0, nodes, torch.arange(len(nodes), device=nodes.device))
        local_ids = self.scratch.index_select(0, global_ids)
        self.scratch.index_fill_(0, nodes, NOT_IN_BATCH)
        return local_ids


@dataclass(frozen=True, eq=False)
class BatchGraph:
    """The nodes of a batch, and its edges, which are extracted on first use. All are on the device of ``table``."""

    table: AdjacencyTable
    nodes: Tensor
    """The global ids [B]. Padding comes last and has the id N."""
    node_mask: Tensor | None
    """bool [B]: False for padding. None if the batch is not padded."""
    edge_capacity: int
    """An upper bound on the sum of the nodes' neighbor counts."""

    @property
    def is_whole_graph(self) -> bool:
        return self.node_mask is None and len(self.nodes) == self.table.shape[0]

    @cached_property
    def outgoing(self) -> SparseMatrix:
        """The nodes' rows [B, N] of the adjacency."""
        return self.table.pull(self.nodes, self.edge_capacity)

    @cached_property
    def local_columns(self) -> Tensor:
        """For each entry of ``outgoing``, the index of its column in ``nodes``, or ``NOT_IN_BATCH``."""
        return self.table.find_local_ids(self.nodes, self.outgoing.columns)

    @cached_property
    def inner(self) -> SparseMatrix:
        """The induced subgraph [B, B]."""
        return self.outgoing.map_columns(self.local_columns, len(self.nodes))

    @cached_property
    def cut(self) -> SparseMatrix:
        """The entries of ``outgoing`` [B, N] that leave the batch."""
        return self.outgoing.select_entries(self.local_columns == NOT_IN_BATCH)

    def restrict_columns(self, rows: SparseMatrix) -> SparseMatrix:
        """Return ``rows[:, nodes]`` [B, B] for the nodes' ``rows`` [B, N] of another matrix."""
        return rows.map_columns(self.table.find_local_ids(self.nodes, rows.columns), len(self.nodes))
