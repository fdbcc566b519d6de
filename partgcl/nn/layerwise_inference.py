"""Exact inference of a built-in network on a full graph, one hop at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from partgcl.nn.aggregation import (
    AdjacencyRows,
    Aggregation,
    PrecomputedAggregation,
    TableAggregation,
    apply_weight,
    should_project_first,
)
from partgcl.nn.config import ATTENTION_ENCODERS
from partgcl.nn.encoder import RowFn
from partgcl.nn.layers import LinearGraphConv
from partgcl.nn.network import Network
from partgcl.nn.propagation_matrix import Chunk, PropagationMatrix
from partgcl.nn.tables import DenseTable, FeatureTable, SparseTable
from partgcl.ops.sparse_matrix import Rows, move_rows
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

CHUNK_EDGES = 1 << 16
_GPU_CHUNK_FACTOR = 16
_STORED_TABLES = 8
"""An upper bound on the arrays [N, D] of one pass: inputs, projections, outputs and the temporaries of a chunk."""
_BYTES_PER_CHUNK_EDGE = 150

_ChunkFn = Callable[[Chunk], Tensor]


class ChunkedGraph:
    """Computes per-node arrays one chunk of rows at a time, and stores them on the device of ``matrix``.

    Args:
        matrix: The graph's normalized adjacency.
        allocator: Stores the arrays if that device is the CPU.
        has_row_per_edge: Whether a chunk's temporaries have a row for each edge, so that chunks must be small.
        max_rows: The maximum number of rows in a chunk. Default: only its edges limit it.
    """

    def __init__(
        self,
        matrix: PropagationMatrix,
        allocator: ArrayAllocator,
        *,
        has_row_per_edge: bool = False,
        max_rows: int | None = None,
    ) -> None:
        self._matrix = matrix
        self._allocator = allocator
        self._device = matrix.adjacency.device
        is_large = self._device.type != "cpu" and not has_row_per_edge
        self._chunks = matrix.split_into_chunks(CHUNK_EDGES * _GPU_CHUNK_FACTOR if is_large else CHUNK_EDGES, max_rows)

    def concatenate(self, compute_chunk: _ChunkFn, out: Tensor | None = None) -> Tensor:
        """Return the results [N, D] of ``compute_chunk`` for all chunks, in ``out`` if that is given."""
        for chunk in self._chunks:
            result = compute_chunk(chunk)
            if out is None and len(self._chunks) == 1 and not self._allocator.memory_mapped:
                return result.to(self._device)
            if out is None:
                out = self._allocate(result)
            out[chunk.rows] = result
        assert out is not None, "a graph has at least one node"
        return out

    def select_rows(self, chunk: Chunk) -> AdjacencyRows:
        """Return the matrix's rows of ``chunk``. Those of the only chunk are built once."""
        return self._all_rows if len(self._chunks) == 1 else self._matrix.select_chunk(chunk)

    @cached_property
    def _all_rows(self) -> AdjacencyRows:
        return self._matrix.select_chunk(self._chunks[0])

    def _allocate(self, chunk: Tensor) -> Tensor:
        shape = (self._matrix.adjacency.shape[0], chunk.size(1))
        if self._device.type == "cpu":
            return torch.from_numpy(self._allocator.zeros(shape, chunk[:0].cpu().numpy().dtype))
        return torch.empty(shape, dtype=chunk.dtype, device=self._device)


def estimate_layerwise_bytes(network: Network, node_count: int, edge_count: int) -> int:
    """Return an upper bound on the memory of ``LayerwiseInference`` on a GPU, beside its inputs."""
    row_bytes = torch.float32.itemsize * max(network.config.width, network.out_channels)
    chunk_edges = min(node_count + edge_count, CHUNK_EDGES * _GPU_CHUNK_FACTOR)
    return _STORED_TABLES * node_count * row_bytes + _BYTES_PER_CHUNK_EDGE * chunk_edges


class LayerwiseInference:
    """A full-graph forward pass of ``network``, with one chunk of rows on its device at a time.

    Args:
        network: The network in evaluation mode, on the device that computes.
        x: The features [N, F].
        matrix: The normalized adjacency [N, N], on the device of ``x``. Each hop's output is stored there too.
        aggregated_x: ``matrix @ x``, if it has been computed.
        allocator: Stores the outputs on a CPU.
    """

    def __init__(
        self,
        network: Network,
        x: FeatureTable,
        matrix: PropagationMatrix,
        aggregated_x: FeatureTable | None = None,
        allocator: ArrayAllocator = IN_MEMORY,
    ) -> None:
        self._network = network
        self._hops: Sequence[Any] = list(network.hops)
        self._x = x
        self._aggregated_x = aggregated_x
        self._device = next(network.parameters()).device
        self._graph = ChunkedGraph(matrix, allocator, has_row_per_edge=network.config.encoder in ATTENTION_ENCODERS)

    @torch.no_grad()
    def run(self, reduce_outputs: RowFn | None = None) -> tuple[Tensor, Tensor]:
        """Return the last hidden representation and the output, as ``Network.forward`` does. Each has N rows.

        ``reduce_outputs`` is applied to each chunk of the output, so that only its result is stored.
        """
        is_output_hidden = self._network.config.layers == 1

        def run_hop(index: int, x: Any) -> Tensor:
            is_reduced = index == len(self._hops) - 1 and not is_output_hidden
            return self._graph.concatenate(
                _compose(self._make_hop_fn(index, x), reduce_outputs if is_reduced else None)
            )

        hidden, outputs = self._network(self._x, run_hop)
        return hidden, reduce_outputs(outputs) if reduce_outputs and is_output_hidden else outputs

    @torch.no_grad()
    def write_hop_inputs(self, outputs: Sequence[Tensor]) -> None:
        """Write the input [N, D] of each hop after the first to ``outputs``."""

        def run_hop(index: int, x: Any) -> Tensor:
            if index == len(outputs):
                return x
            # The operations between two hops are in place, so they turn this output into the next input.
            return self._graph.concatenate(self._make_hop_fn(index, x), outputs[index])

        self._network(self._x, run_hop)

    @torch.no_grad()
    def compute_outputs(self, reduce_outputs: RowFn | None = None) -> Tensor:
        """Return the output of ``run``. Where possible, only a projection of the last hidden layer is stored."""
        config = self._network.config
        *hidden_hops, last_hop = self._hops
        is_projected = _should_project_first(last_hop, is_sparse=False) and last_hop.root is None
        if not (hidden_hops and is_projected) or config.pair_norm or config.residual:
            return self.run(reduce_outputs)[1]
        x: FeatureTable | Tensor = self._x
        for index in range(len(hidden_hops) - 1):
            x = self._graph.concatenate(self._make_hop_fn(index, x)).relu_()
        compute_hidden = self._make_hop_fn(len(hidden_hops) - 1, x)
        projected = DenseTable(self._graph.concatenate(lambda chunk: compute_hidden(chunk).relu_() @ last_hop.weight))
        return self._graph.concatenate(
            _compose(self._make_projected_hop_fn(last_hop, projected, projected), reduce_outputs)
        )

    def _make_hop_fn(self, index: int, x: FeatureTable | Tensor) -> _ChunkFn:
        hop = self._hops[index]
        table = DenseTable(x) if isinstance(x, Tensor) else x
        if _should_project_first(hop, is_sparse=isinstance(table, SparseTable)):
            projected = self._graph.concatenate(lambda chunk: apply_weight(self._read_rows(table, chunk), hop.weight))
            return self._make_projected_hop_fn(hop, table, DenseTable(projected))

        def compute_chunk(chunk: Chunk) -> Tensor:
            aggregation: Aggregation
            if index == 0 and self._aggregated_x is not None:
                aggregation = PrecomputedAggregation(self._read_rows(self._aggregated_x, chunk))
            else:
                aggregation = TableAggregation(self._graph.select_rows(chunk), table)
            return hop(self._read_rows(table, chunk), aggregation)

        return compute_chunk

    def _make_projected_hop_fn(self, hop: LinearGraphConv, table: FeatureTable, projected: DenseTable) -> _ChunkFn:
        def compute_chunk(chunk: Chunk) -> Tensor:
            aggregated = move_rows(self._graph.select_rows(chunk).matrix @ projected.values, self._device)
            return hop.update_targets(None if hop.root is None else self._read_rows(table, chunk), aggregated)

        return compute_chunk

    def _read_rows(self, table: FeatureTable, chunk: Chunk) -> Rows:
        return move_rows(table.slice_rows(chunk.rows), self._device)


def _compose(compute_chunk: _ChunkFn, transform: RowFn | None) -> _ChunkFn:
    return compute_chunk if transform is None else lambda chunk: transform(compute_chunk(chunk))


def _should_project_first(hop: Any, *, is_sparse: bool) -> bool:
    return isinstance(hop, LinearGraphConv) and should_project_first(is_sparse, hop.weight)
