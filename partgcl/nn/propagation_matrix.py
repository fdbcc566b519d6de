"""The normalized adjacency ``P`` of a whole graph, which is stored as its edges and three factors per node."""

from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.nn.aggregation import AdjacencyRows
from partgcl.nn.batch_graph import NOT_IN_BATCH, AdjacencyTable, BatchGraph
from partgcl.nn.tables import DenseTable, Table
from partgcl.ops.normalization import AdjacencyNormalization, NodeScales
from partgcl.ops.sparse_matrix import SparseMatrix


class Chunk(NamedTuple):
    """A range of rows, and the sum of their neighbor counts."""

    rows: slice
    edge_count: int


class PropagationMatrix(Table):
    """Applies ``normalization`` to the rows of a symmetric ``adjacency`` [N, N] as they are read.

    With ``normalize_rows``, each row is then divided by its sum.
    """

    column_scale: Tensor

    def __init__(
        self, adjacency: sp.csr_array, normalization: AdjacencyNormalization, *, normalize_rows: bool = False
    ) -> None:
        super().__init__()
        self.adjacency = AdjacencyTable(adjacency)
        self.normalization = normalization
        scales = normalization.compute_scales(self.adjacency.degree)
        if normalize_rows:
            row_sums = scales.row * torch.from_numpy(adjacency @ scales.column.numpy()).float() + scales.diagonal
            scales = NodeScales(scales.row / row_sums, scales.column, scales.diagonal / row_sums)
        self._node_scales = DenseTable(torch.stack(scales, dim=1))
        self.register_constant("column_scale", scales.column)

    def get_scales(self, nodes: Tensor) -> NodeScales:
        """Return the factors [B] of ``nodes`` [B]."""
        return NodeScales(*self._node_scales.pull(nodes).T.contiguous())

    def select_rows(self, graph: BatchGraph) -> AdjacencyRows:
        """Return the rows [B, N] of a batch."""
        nodes = graph.nodes
        scales = self.get_scales(nodes)
        outgoing = graph.outgoing.scale(scales.row, self.column_scale)
        local_ids = torch.arange(len(nodes), device=nodes.device)
        global_ids = nodes.clamp_max(outgoing.shape[1] - 1)
        matrix = outgoing + SparseMatrix.from_entries(local_ids, global_ids, scales.diagonal, outgoing.shape)
        return AdjacencyRows(matrix, lambda: torch.cat([graph.local_columns, local_ids]))

    def select_cut_rows(self, graph: BatchGraph, row_scale: Tensor) -> AdjacencyRows:
        """Return the entries of a batch's rows [B, N] that leave it, with ``row_scale`` [B] as the rows' factors."""
        matrix = graph.cut.scale(row_scale, self.column_scale)
        return AdjacencyRows(matrix, partial(torch.full_like, matrix.columns, NOT_IN_BATCH))

    def split_into_chunks(self, chunk_edges: int, max_rows: int | None = None) -> list[Chunk]:
        """Return ranges of rows with about ``chunk_edges`` entries each, and at most ``max_rows`` rows."""
        row_lengths = self.adjacency.row_lengths
        offsets = np.concatenate([[0], np.cumsum(row_lengths + 1)])
        boundaries = np.union1d(offsets.searchsorted(np.arange(0, offsets[-1], chunk_edges)), len(row_lengths))
        if max_rows:
            boundaries = np.union1d(boundaries, np.arange(0, len(row_lengths), max_rows))
        ranges = starmap(slice, pairwise(boundaries.tolist()))
        return [Chunk(rows, int(row_lengths[rows].sum())) for rows in ranges]

    def select_chunk(self, chunk: Chunk) -> AdjacencyRows:
        """Return the rows of ``chunk``."""
        nodes = torch.arange(chunk.rows.start, chunk.rows.stop, device=self.adjacency.device)
        return self.select_rows(BatchGraph(self.adjacency, nodes, None, chunk.edge_count))
