"""Neighborhood aggregation: the ways in which a layer reads the neighbors of its target nodes.

``P`` is a normalized adjacency matrix, ``X`` a layer's input for all nodes, and ``W`` its weight. The halo of a batch
is the set of its neighbors outside it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from partgcl.nn.node_table import NodeTable
from partgcl.nn.tables import DenseTable, FeatureTable
from partgcl.ops.indexing import find_unique
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, move_rows


def apply_weight(x: Rows, weight: Tensor | None) -> Tensor:
    """Return ``x @ weight``, or the dense ``x`` if ``weight`` is None."""
    if weight is not None:
        return x @ weight
    assert isinstance(x, Tensor), "a layer with a sparse input has a weight"
    return x


def should_project_first(is_sparse: bool, weight: Tensor | None) -> bool:
    """Return whether ``P @ (X @ weight)`` is cheaper than ``(P @ X) @ weight``."""
    return weight is not None and (is_sparse or weight.size(1) < weight.size(0))


class Aggregation:
    """What a layer needs from the graph. ``x`` [B, F] holds the targets' rows, and ``weight`` is [F, D] or None."""

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        """Return the targets' rows [B, D] of ``P X W``, in a tensor that the caller may overwrite."""
        raise NotImplementedError

    def gather_sources(self, x: Rows, weight: Tensor | None) -> tuple[Tensor, SparseMatrix]:
        """Return ``X W`` [S, D] for the targets followed by the halo, and the part [B, S] of ``P`` between them."""
        raise NotImplementedError


@dataclass(frozen=True)
class SubgraphAggregation(Aggregation):
    """Aggregates with a ``matrix`` [B, B], in which every neighbor is a target."""

    matrix: SparseMatrix

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        if should_project_first(isinstance(x, SparseMatrix), weight):
            return self.matrix @ apply_weight(x, weight)
        return apply_weight(self.matrix @ apply_weight(x, None), weight)

    def gather_sources(self, x: Rows, weight: Tensor | None) -> tuple[Tensor, SparseMatrix]:
        return apply_weight(x, weight), self.matrix


@dataclass(frozen=True, eq=False)
class AdjacencyRows:
    """The targets' rows ``matrix`` [B, N] of the whole graph's ``P``. Columns are global ids."""

    matrix: SparseMatrix
    find_local_columns: Callable[[], Tensor]
    """Returns the index [E] of each entry's column among the targets, or a negative number for the halo."""

    @cached_property
    def inner(self) -> SparseMatrix:
        """The part [B, B] between the targets."""
        return self.matrix.map_columns(self.find_local_columns(), self.matrix.shape[0])

    @cached_property
    def _sources(self) -> tuple[Tensor, SparseMatrix]:
        """The global ids of the halo, and ``matrix`` with columns that index the targets followed by those."""
        matrix = self.matrix
        target_count, node_count = matrix.shape
        local_columns = self.find_local_columns()
        is_target = local_columns >= 0
        capacity = min(len(local_columns), node_count + 1)
        halo, halo_columns = find_unique(matrix.columns.masked_fill(is_target, node_count), capacity, node_count)
        columns = torch.where(is_target, local_columns, halo_columns + target_count)
        shape = (target_count, target_count + len(halo))
        return halo, SparseMatrix.from_entries(matrix.rows, columns, matrix.values, shape)

    def gather_sources(
        self, x: Rows, table: FeatureTable | NodeTable, weight: Tensor | None
    ) -> tuple[Tensor, SparseMatrix]:
        """As ``Aggregation.gather_sources``, reading the targets from ``x`` and the halo from ``table``."""
        halo, matrix = self._sources
        halo_x = move_rows(table.pull(halo), x.device)
        return torch.cat([apply_weight(x, weight), apply_weight(halo_x, weight)]), matrix.to(x.device)


@dataclass(frozen=True)
class TableAggregation(Aggregation):
    """Reads all neighbors from ``table``, through which no gradient flows."""

    rows: AdjacencyRows
    table: FeatureTable | NodeTable

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        assert isinstance(self.table, DenseTable | NodeTable), "sparse features are projected or aggregated beforehand"
        return apply_weight(move_rows(self.rows.matrix @ self.table.values, x.device), weight)

    def gather_sources(self, x: Rows, weight: Tensor | None) -> tuple[Tensor, SparseMatrix]:
        return self.rows.gather_sources(x, self.table, weight)


@dataclass(frozen=True)
class HistoryAggregation(Aggregation):
    """Pushes the rows of the targets ``nodes`` to ``history``, then reads all neighbors from it.

    Gradients flow only along the edges between targets, as in GNNAutoScale (Fey et al. 2021).
    """

    rows: AdjacencyRows
    history: NodeTable
    nodes: Tensor

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        self.history.push(self.nodes, apply_weight(x, None))
        return apply_weight(_HistoryProduct.apply(x, self.rows, self.history.values), weight)

    def gather_sources(self, x: Rows, weight: Tensor | None) -> tuple[Tensor, SparseMatrix]:
        self.history.push(self.nodes, apply_weight(x, None))
        return self.rows.gather_sources(x, self.history, weight)


class _HistoryProduct(torch.autograd.Function):
    """``rows.matrix @ table``, differentiable in the targets' rows ``x``, of which ``table`` holds a copy."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: AdjacencyRows, table: Tensor) -> Tensor:
        ctx.inner = rows.inner.to(x.device)
        return move_rows(rows.matrix @ table, x.device)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.inner.T @ grad_output, None, None


@dataclass(frozen=True)
class HaloAggregation(Aggregation):
    """Aggregates over the ``inner`` edges of a batch, and over its cut edges without writing to their table."""

    inner: SubgraphAggregation
    cut: TableAggregation

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        return apply_weight(self.cut.aggregate(x, None).add_(self.inner.aggregate(x, None)), weight)

    def gather_sources(self, x: Rows, weight: Tensor | None) -> tuple[Tensor, SparseMatrix]:
        sources, cut_matrix = self.cut.gather_sources(x, weight)
        return sources, cut_matrix + self.inner.matrix


@dataclass(frozen=True)
class SparseHaloAggregation(Aggregation):
    """``HaloAggregation`` for sparse features, whose halo would need a product of two sparse matrices.

    The halo's term is the precomputed ``P X`` minus that of the unperturbed inner edges, with its rows rescaled.
    """

    inner: SubgraphAggregation
    unperturbed_inner: SubgraphAggregation
    unperturbed_x: Rows
    precomputed: Aggregation
    halo_scale: Tensor

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        halo = self.precomputed.aggregate(x, weight) - self.unperturbed_inner.aggregate(self.unperturbed_x, weight)
        return self.inner.aggregate(x, weight).addcmul_(halo, self.halo_scale[:, None])


@dataclass(frozen=True)
class PrecomputedAggregation(Aggregation):
    """Uses the targets' rows [B, F] of a ``P X`` that was computed before training."""

    aggregated: Rows

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        return apply_weight(self.aggregated, weight)


class SharedAggregation(Aggregation):
    """Computes ``aggregation`` once, for several passes of one step that call it with the same weight."""

    def __init__(self, aggregation: Aggregation) -> None:
        self._aggregation = aggregation
        self._result: Tensor | None = None

    def aggregate(self, x: Rows, weight: Tensor | None) -> Tensor:
        if self._result is None:
            self._result = self._aggregation.aggregate(x, weight)
        return self._result.clone()
