"""SUBLIME's graph learners. Each proposes weighted neighbors for the nodes of a batch, or of the whole graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from partgcl.data.checks import Features
from partgcl.losses.views import l2_normalize
from partgcl.methods.sublime.candidates import find_nearest_by_walks
from partgcl.methods.sublime.config import SUBLIMEConfig
from partgcl.methods.sublime.importance_weights import PairImportanceWeights
from partgcl.nn.aggregation import SubgraphAggregation
from partgcl.nn.batch_graph import BatchGraph
from partgcl.nn.tables import SparseTable, create_feature_table
from partgcl.ops.nearest import find_nearest_ids
from partgcl.ops.normalization import SYMMETRIC
from partgcl.ops.sparse_dot import compute_pair_dots, normalize_rows
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, compute_edge_dots, densify_off_host, move_rows
from partgcl.ops.sparsity_pattern import SparsityPattern
from partgcl.preprocessing.knn import find_nearest
from partgcl.preprocessing.knn_graph import build_knn_graph
from partgcl.preprocessing.network_input import to_network_input
from partgcl.preprocessing.svd import fit_svd_components, project_features
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_LAYER_COUNT = 2
_INITIAL_NON_NEIGHBOR_PARAMETER = -6.0


class Learner(nn.Module, ABC):
    """Proposes a graph. ``adjacency`` is the given graph. Neither it nor a proposal has a diagonal."""

    recall: float | None = None
    """The recall of the last search among all nodes, if that was approximate."""
    components: np.ndarray | None = None
    """The SVD components [F, D] on which wide features are projected."""

    @abstractmethod
    def forward(self, graph: BatchGraph) -> SparseMatrix:
        """Return the non-negative, asymmetric proposal [B, B] for a batch of the given graph."""

    @abstractmethod
    def export(self, adjacency: sp.csr_array) -> sp.csr_array:
        """Return the proposal [N, N] among all nodes, without a gradient."""

    def get_sparse_parameters(self) -> list[nn.Parameter]:
        """Return the parameters whose gradients are sparse."""
        return []


class MetricLearner(Learner):
    """``att``, ``mlp`` or ``gnn``: embeds the nodes, and links each to its k nearest by cosine similarity.

    Args:
        config: The resolved settings.
        x: The features [N, F].
        components: Stored SVD components. Default: fit them if ``x`` is wider than ``learner_width``.
        budget: Bounds the memory of the neighbor search. Default: no limit, on the host.
        allocator: Allocates per-node arrays.
    """

    def __init__(
        self,
        config: SUBLIMEConfig,
        x: Features,
        components: np.ndarray | None = None,
        budget: MemoryBudget | None = None,
        allocator: ArrayAllocator = IN_MEMORY,
    ) -> None:
        super().__init__()
        self.config = config
        self._activation = torch.relu if config.act == "relu" else torch.tanh
        self._budget = budget or MemoryBudget()
        self._allocator = allocator
        if components is None and config.learner != "att":
            components = fit_svd_components(x, config.learner_width, 0, allocator)
        self.set_inputs(x, components)

        width = self._x.shape[1]
        create_weight = torch.ones if config.learner == "att" else torch.eye
        bias_count = _LAYER_COUNT if config.learner == "mlp" else 0
        self.weights = nn.ParameterList(create_weight(width) for _ in range(_LAYER_COUNT))
        self.biases = nn.ParameterList(torch.zeros(width) for _ in range(bias_count))

    def set_inputs(self, x: Features, components: np.ndarray | None) -> None:
        """Read the features ``x`` [N, F] from now on, projected on ``components`` if there are any."""
        self.components = components
        inputs = x if self.config.learner == "att" else project_features(x, components, self._allocator)
        self._x = create_feature_table(to_network_input(inputs, sp.issparse(inputs), self._allocator))

    def forward(self, graph: BatchGraph) -> SparseMatrix:
        device = self.weights[0].device
        x = densify_off_host(move_rows(self._x.pull(graph.nodes), device))
        adjacency = graph.inner.to(device) if self.config.learner == "gnn" else None
        embeddings = self._embed(x, adjacency, list(self.weights), list(self.biases))
        max_block_bytes = self._budget.block_bytes
        if isinstance(embeddings, SparseMatrix):
            rows = embeddings.to_scipy()
            neighbors = find_nearest(rows, self.config.k, max_block_bytes=max_block_bytes)
            cosines = _SparseDots.apply(embeddings.values, rows, neighbors)
            return SparseMatrix.from_scipy(neighbors).with_values(cosines.relu())

        node_mask = graph.node_mask
        ids = find_nearest_ids(embeddings.detach(), self.config.k, node_mask, max_block_bytes)
        sources = torch.arange(len(ids), device=device)[:, None].expand_as(ids).flatten()
        pattern = SparsityPattern(sources, ids.flatten(), (len(ids), len(ids)))
        proposal = SparseMatrix(pattern, compute_edge_dots(pattern, embeddings).relu())
        return proposal if node_mask is None else proposal.scale(node_mask, node_mask)

    @torch.no_grad()
    def export(self, adjacency: sp.csr_array) -> sp.csr_array:
        config = self.config
        weights = [weight.cpu() for weight in self.weights]
        biases = [bias.cpu() for bias in self.biases]
        edges = SparseMatrix.from_scipy(adjacency) if config.learner == "gnn" else None

        def embed_on_host(x: Features) -> Features:
            rows = torch.from_numpy(x) if isinstance(x, np.ndarray) else SparseMatrix.from_scipy(x)
            embeddings = self._embed(rows, edges, weights, biases)
            return embeddings.numpy() if isinstance(embeddings, Tensor) else embeddings.to_scipy()

        x = self._x.to_host_array()
        # gnn aggregates across rows, so it cannot run in chunks.
        embeddings = embed_on_host(x) if edges else self._allocator.map_row_chunks(embed_on_host, x)
        proposal, self.recall = build_knn_graph(embeddings, config.k, config.exact_limit, self._budget, self._allocator)
        proposal.data = proposal.data.clip(min=0)
        return proposal

    def _embed(
        self, x: Rows, adjacency: SparseMatrix | None, weights: Sequence[Tensor], biases: Sequence[Tensor]
    ) -> Rows:
        """Return L2-normalized rows [B, D] in the format of ``x``. Only ``gnn`` has an ``adjacency``."""
        first, second = weights
        if isinstance(x, SparseMatrix):  # att maps zeros to zeros, so only the stored entries are computed
            hidden = self._activation(x.values * first.index_select(0, x.columns))
            return normalize_rows(x.with_values(hidden * second.index_select(0, x.columns)))
        if adjacency:
            aggregation = SubgraphAggregation(SYMMETRIC.apply(adjacency))
            return l2_normalize(aggregation.aggregate(self._activation(aggregation.aggregate(x, first)), second))
        if self.config.learner == "att":
            return l2_normalize(self._activation(x * first) * second)
        hidden = self._activation(torch.addmm(biases[0], x, first))
        return l2_normalize(torch.addmm(biases[1], hidden, second))


class _SparseDots(torch.autograd.Function):
    """The dot products of ``pairs`` of the sparse ``rows`` on the host, differentiable in their entries ``values``."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, rows: sp.csr_array, pairs: sp.csr_array) -> Tensor:
        ctx.rows = rows
        ctx.pairs = pairs
        return torch.from_numpy(compute_pair_dots(rows, pairs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        return torch.from_numpy(compute_pair_dots(ctx.rows, ctx.pairs, grad_output.contiguous().numpy())), None, None


class FullParameterLearner(Learner):
    """``fgp``: one parameter for each candidate pair. Feature neighbors start at weight 1, and the others near 0.

    In a batch, a pair from two parts also represents those that are absent: it has a larger weight and step size.

    Args:
        config: The resolved settings.
        feature_neighbors: The k-nearest-neighbor graph [N, N] of the features.
        given: The given graph [N, N], without self-loops.
        importance_weights: The weight of each pair in a batch.
    """

    def __init__(
        self,
        config: SUBLIMEConfig,
        feature_neighbors: sp.csr_array,
        given: sp.csr_array,
        importance_weights: PairImportanceWeights,
    ) -> None:
        super().__init__()
        if config.fgp_pairs == "all":
            other_pairs = sp.csr_array(~np.eye(given.shape[0], dtype=bool))
        else:  # with a parameter for every pair, these are the ones that grow
            other_pairs = (given > 0) + find_nearest_by_walks(given, config.k)
        # An entry is 2 or 3 for a feature neighbor, and 1 for any other candidate.
        kinds = 2 * (feature_neighbors > 0).astype(np.int8) + (other_pairs > 0).astype(np.int8)
        self._candidates = SparseTable(
            sp.csr_array((np.ones(kinds.nnz, bool), kinds.indices, kinds.indptr), kinds.shape)
        )
        self._importance_weights = importance_weights
        self._has_sparse_gradient = importance_weights.cooccurrence_probability < 1
        initial = torch.from_numpy(np.where(kinds.data > 1, 0, _INITIAL_NON_NEIGHBOR_PARAMETER))
        self.omega = nn.Parameter((initial / self._compute_step_scales()).float()[:, None])

    def _compute_step_scales(self) -> Tensor:
        """A parameter is stored divided by its scale, since Adam's step does not depend on the gradient's size."""
        candidates = self._candidates.slice_rows(slice(None))
        return self._importance_weights(torch.arange(candidates.shape[0]), candidates).sqrt().cpu()

    def forward(self, graph: BatchGraph) -> SparseMatrix:
        rows = self._candidates.pull(graph.nodes)
        # The entries of a row are consecutive in both matrices, so their indices differ by one offset per row.
        row_starts = torch.searchsorted(rows.rows, torch.arange(len(graph.nodes), device=rows.device))
        offsets = self._candidates.indptr[graph.nodes] - row_starts
        entry_numbers = torch.arange(1, len(rows.rows) + 1, device=rows.device) + offsets[rows.rows]
        # With the numbers from 1 as values, 0 still marks an absent entry.
        candidates = graph.restrict_columns(rows.with_values(entry_numbers * (rows.values != 0))).to(self.omega.device)
        if self._has_sparse_gradient:
            candidates = candidates.remove_zeros()
            omega = F.embedding(candidates.values - 1, self.omega, sparse=True)
        else:
            omega = self.omega.index_select(0, (candidates.values - 1).clamp_min_(0))
        importance = self._importance_weights(graph.nodes, candidates)
        values = (F.elu(omega[:, 0] * importance.sqrt()) + 1) * importance
        return candidates.with_values(values * (candidates.values != 0))

    def export(self, adjacency: sp.csr_array) -> sp.csr_array:
        proposal = self._candidates.to_host_array()
        proposal.data = (F.elu(self.omega[:, 0].detach().cpu() * self._compute_step_scales()) + 1).numpy()
        return proposal

    def get_sparse_parameters(self) -> list[nn.Parameter]:
        # Dense Adam would keep updating the pairs outside a batch.
        return [self.omega] if self._has_sparse_gradient else []
