"""SUBLIME's anchor graph: an exponential moving average from the initial graph toward the learned one."""

import torch
from torch import Tensor, nn

from partgcl import schema
from partgcl.nn.batch_graph import BatchGraph
from partgcl.nn.node_table import NodeTable
from partgcl.ops.row_blending import blend_rows_, gather_fixed_width_rows
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.state_dict import StateDict

_MIN_ROW_SUM = 1e-30


class Anchor(nn.Module):
    """The matrix ``initial_weight * initial + residual``, where ``residual`` accumulates the learned graphs.

    An epoch updates each row once. The decay of ``initial_weight`` is pending until ``apply_pending_decay``, so that
    all batches of the epoch see the same value.

    Args:
        num_nodes: N.
        max_row_entries: A row of the residual keeps its diagonal and this many of its largest other entries.

    Attributes:
        neighbor_ids: The columns [N, W] of the residual's entries. Column 0 is the diagonal.
        neighbor_weights: Their values [N, W]. An unused entry is 0.
    """

    def __init__(self, num_nodes: int, max_row_entries: int) -> None:
        super().__init__()
        width = min(max_row_entries, num_nodes - 1) + 1
        self.neighbor_ids = NodeTable(num_nodes, (width,), torch.int32, affects_output=True)
        self.neighbor_ids.push_all(torch.arange(num_nodes, dtype=torch.int32)[:, None])
        self.neighbor_weights = NodeTable(num_nodes, (width,), affects_output=True)
        self.initial_weight = 1.0
        self.pending_decay = 1.0

    def get_extra_state(self) -> StateDict:
        return schema.SUBLIME_ANCHOR.pack(
            initial_weight=float(self.initial_weight), pending_decay=float(self.pending_decay)
        )

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.SUBLIME_ANCHOR.decode(state)
        self.initial_weight = stored["initial_weight"]
        self.pending_decay = stored["pending_decay"]

    def apply_pending_decay(self) -> None:
        """Complete an epoch's updates."""
        self.initial_weight *= self.pending_decay
        self.pending_decay = 1.0

    def get_residual_rows(self, nodes: Tensor) -> SparseMatrix:
        """Return the residual's rows [B, N + 1] for the global ids ``nodes`` [B]."""
        return gather_fixed_width_rows(self.neighbor_ids.storage, self.neighbor_weights.storage, nodes)

    def forward(self, graph: BatchGraph, initial: SparseMatrix, initial_weight: Tensor | float) -> SparseMatrix:
        """Return the symmetric, coalesced anchor [B, B] of a batch, given its ``initial`` graph [B, B].

        The residual is scaled up to compensate for its entries outside the batch.
        """
        rows = self.get_residual_rows(graph.nodes)
        is_entry = rows.values > 0
        rows = rows.select_entries(is_entry if graph.node_mask is None else is_entry & graph.node_mask[rows.rows])
        residual = graph.restrict_columns(rows)
        scale = (rows.sum_rows() / residual.sum_rows().clamp_min(_MIN_ROW_SUM)).sqrt()
        residual = residual.scale(scale / 2, scale)
        return (initial.with_values(initial.values * initial_weight) + residual + residual.T).coalesce()

    def update(self, graph: BatchGraph, learned: SparseMatrix, decay: Tensor | float) -> None:
        """Set a batch's rows to ``decay * row + (1 - decay) * learned``, for its graph ``learned`` [B, B]."""
        nodes = graph.nodes
        update = learned.with_values(learned.values.detach()).to(nodes.device)
        blend_rows_(self.neighbor_ids.storage, self.neighbor_weights.storage, nodes, update, decay, graph.table.scratch)
        self.neighbor_ids.mark_written(nodes)
        self.neighbor_weights.mark_written(nodes)
