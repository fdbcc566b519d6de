"""Encodes nodes on a differentiable weighted graph that changes at each step."""

import copy

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from partgcl.data.checks import Features
from partgcl.nn.aggregation import SubgraphAggregation
from partgcl.nn.chunked_inference import infer
from partgcl.nn.config import NetworkConfig
from partgcl.nn.inference_memory import estimate_inference_bytes
from partgcl.nn.layerwise_inference import LayerwiseInference, estimate_layerwise_bytes
from partgcl.nn.model_checks import evaluation_mode, infer_output_dim, run_on_batch
from partgcl.nn.network import Network
from partgcl.nn.propagation_matrix import PropagationMatrix
from partgcl.nn.tables import DenseTable, FeatureTable, move_tables
from partgcl.ops.hashing import draw_permutation
from partgcl.ops.normalization import SYMMETRIC, normalize_adjacency
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, to_dense_rows
from partgcl.preprocessing.scaling import to_dense
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_MIN_ROW_SUM = 1e-6
_BYTES_PER_STORED_EDGE = 8


class BuiltinViewEncoder(nn.Module):
    """A built-in network in which the view's matrix replaces the normalized adjacency. ``sage`` row-normalizes it.

    Args:
        config: The network's settings.
        x: The features [N, F], of which only the width and the format are read.
        out_channels: The embedding dimension D.
    """

    def __init__(self, config: NetworkConfig, x: Features, out_channels: int) -> None:
        super().__init__()
        self._normalizes_rows = config.encoder == "sage"
        self.network = Network(config, x.shape[1], out_channels, has_sparse_input=sp.issparse(x))
        self.out_channels = out_channels

    def forward(self, x: Rows, adjacency: SparseMatrix) -> Tensor:
        """Return the embeddings [B, D] of a batch with features ``x`` [B, F] and ``adjacency`` [B, B]."""
        if self._normalizes_rows:
            row_sums = adjacency.sum_rows().clamp_min(_MIN_ROW_SUM)
            adjacency = adjacency.with_values(adjacency.values / row_sums[adjacency.rows])
        aggregation = SubgraphAggregation(adjacency)
        _, embeddings = self.network(x, lambda hop, hidden: self.network.hops[hop](hidden, aggregation))
        return embeddings

    def embed(self, x: FeatureTable, edge_weights: sp.csr_array, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
        """Return the embeddings [N, D] on the normalized ``edge_weights`` [N, N], computed on the device of ``x``."""
        matrix = PropagationMatrix(edge_weights, SYMMETRIC, normalize_rows=self._normalizes_rows)
        move_tables(matrix, x.device)
        with evaluation_mode(self.network):
            embeddings = LayerwiseInference(self.network, x, matrix, allocator=allocator).compute_outputs()
        return embeddings.numpy(force=True)

    def estimate_embedding_bytes(self, x: FeatureTable, edge_count: int) -> int:
        """Return the memory of ``embed`` on the device of ``x``."""
        return estimate_layerwise_bytes(self.network, x.shape[0], edge_count) + _BYTES_PER_STORED_EDGE * edge_count


class ModuleViewEncoder(nn.Module):
    """A copy of a custom module, which gets the view's matrix as ``edge_weight``. See ``BuiltinViewEncoder``."""

    def __init__(self, module: nn.Module, in_channels: int, device: torch.device) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).to(device)
        self.out_channels = infer_output_dim(self.module, in_channels, device, use_edge_weight=True)

    def forward(self, x: Rows, adjacency: SparseMatrix) -> Tensor:
        edges = adjacency.remove_zeros()
        return run_on_batch(self.module, to_dense_rows(x), _get_edge_index(edges), edge_weight=edges.values)

    def embed(self, x: FeatureTable, edge_weights: sp.csr_array, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
        edges = SparseMatrix.from_scipy(normalize_adjacency(edge_weights, SYMMETRIC))
        rows = x.values if isinstance(x, DenseTable) else torch.from_numpy(to_dense(x.to_host_array(), allocator))
        embeddings = infer(self.module, rows, _get_edge_index(edges), edge_weight=edges.values, device=x.device)
        return embeddings.float().numpy(force=True)

    def estimate_embedding_bytes(self, x: FeatureTable, edge_count: int) -> int:
        return estimate_inference_bytes(self.module, x.shape[0], edge_count, x.shape[1], use_edge_weight=True)


def _get_edge_index(adjacency: SparseMatrix) -> Tensor:
    return torch.stack([adjacency.columns, adjacency.rows])


def mask_columns(x: Rows, mask_fraction: float) -> Rows:
    """Return ``x`` [B, F] with a random ``mask_fraction`` of its columns set to zero."""
    is_kept = draw_permutation(x.shape[1], x.device) >= int(mask_fraction * x.shape[1])
    return x * is_kept if isinstance(x, Tensor) else x.select_entries(is_kept.index_select(0, x.columns))
