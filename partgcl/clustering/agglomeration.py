"""Merges small clusters into fewer groups, by their explained variance and by the edges between them.

The objective is the variance that the groups explain, times a power of their assortativity. The exponent is
proportional to ``edge_reliability``. k-means alone often splits a large community while it merges two small ones, and
only the edges distinguish that result from the correct one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

_ASSORTATIVITY_EXPONENT = 0.7
"""At 1, large neighboring communities merge. At 0.5, the largest one is split."""
_MIN_ASSORTATIVITY = 0.05
"""Below this, the edges do not distinguish two clusterings."""
_MAX_MOVES_PER_CLUSTER = 4
_MIN_RELATIVE_IMPROVEMENT = 1e-9
_MIN_NODE_FRACTION = 1e-12
"""A smaller fraction is the rounding error of an empty cluster."""


@dataclass(frozen=True)
class ClusterStatistics:
    """The sufficient statistics of M clusters for the objective of any grouping of them."""

    gram: np.ndarray
    """[M, M]: the dot products of the clusters' sums of centered rows, each sum divided by the node count."""
    node_fractions: np.ndarray
    """[M]: the fraction of the nodes in each cluster."""
    edge_fractions: np.ndarray
    """[M, M], symmetric: the fraction of the edges between each two clusters."""
    edge_reliability: float
    """The weight of the edges in the objective, from 0 to 1."""

    @classmethod
    def from_sample(
        cls, z: np.ndarray, labels: np.ndarray, edge_labels: np.ndarray, count: int, edge_reliability: float
    ) -> Self:
        """Compute the statistics from a sample of S nodes and E edges.

        Args:
            z: The embeddings [S, D] of the sampled nodes.
            labels: Their clusters [S].
            edge_labels: The clusters [2, E] of the endpoints of the sampled edges.
            count: M, the number of clusters.
            edge_reliability: The weight of the edges in the objective, from 0 to 1.
        """
        node_fractions = np.bincount(labels, minlength=count) / len(labels)
        sums = (_encode_one_hot(labels, count, z.dtype).T @ z).astype(np.float64) / len(labels)
        sums -= np.outer(node_fractions, sums.sum(axis=0))
        edge_counts = np.bincount(edge_labels[0] * count + edge_labels[1], minlength=count**2).reshape(count, count)
        edge_fractions = (edge_counts + edge_counts.T) / max(edge_labels.size, 1)
        return cls(sums @ sums.T, node_fractions, edge_fractions, edge_reliability)

    def merge_clusters(self, groups: np.ndarray) -> Self:
        """Return the statistics of the groups, given the group index of each cluster in ``groups`` [M]."""
        membership = _encode_one_hot(groups, groups.max() + 1, np.float64).T  # [K, M]
        return type(self)(
            gram=membership @ (membership @ self.gram).T,
            node_fractions=membership @ self.node_fractions,
            edge_fractions=membership @ (membership @ self.edge_fractions).T,
            edge_reliability=self.edge_reliability,
        )

    @property
    def modularity(self) -> float:
        """The fraction of intra-cluster edges, minus its expected value in a random graph with the same degrees."""
        return float(np.trace(self.edge_fractions) - np.square(self._volumes).sum())

    @property
    def explained_variance(self) -> float:
        """The between-cluster variance of the embeddings."""
        return float(_compute_explained_variance(np.diag(self.gram), self.node_fractions).sum())

    @property
    def objective(self) -> float:
        """The value that merges and moves maximize. The module docstring defines it."""
        intra_fraction = np.trace(self.edge_fractions)
        expected_intra_fraction = np.square(self._volumes).sum()
        return float(self._compute_objective(self.explained_variance, intra_fraction, expected_intra_fraction))

    @property
    def _volumes(self) -> np.ndarray:
        """[M]: the fraction of the edge endpoints in each cluster."""
        return self.edge_fractions.sum(axis=1)

    def iterate_merges(self, min_count: int) -> Iterator[np.ndarray]:
        """Yield each cluster's group [M]: first singletons, then after each greedy merge, down to ``min_count``."""
        groups = np.arange(len(self.node_fractions))
        current = self
        yield groups
        while len(current.node_fractions) > min_count:
            best_pair = np.unravel_index(current._score_merges().argmax(), current.gram.shape)
            target, source = sorted(best_pair)
            new_indices = np.insert(np.arange(len(current.node_fractions) - 1), source, target)
            groups = new_indices[groups]
            current = current.merge_clusters(new_indices)
            yield groups

    def improve_groups(self, groups: np.ndarray) -> np.ndarray:
        """Return ``groups`` [M] after moving single clusters while that raises the objective. No group is emptied."""
        groups = groups.copy()
        for _ in range(_MAX_MOVES_PER_CLUSTER * len(groups)):
            scores = self._score_moves(groups)
            cluster, target = np.unravel_index(scores.argmax(), scores.shape)
            if scores[cluster, target] <= self.merge_clusters(groups).objective * (1 + _MIN_RELATIVE_IMPROVEMENT):
                break
            groups[cluster] = target
        return groups

    def _score_merges(self) -> np.ndarray:
        """Return the objective [M, M] after merging each pair of clusters."""
        squared_norms = np.diag(self.gram)
        volumes = self._volumes
        separate_variances = _compute_explained_variance(squared_norms, self.node_fractions)
        merged_variances = _compute_explained_variance(
            squared_norms[:, None] + squared_norms + 2 * self.gram, self.node_fractions[:, None] + self.node_fractions
        )
        scores = self._compute_objective(
            separate_variances.sum() - separate_variances[:, None] - separate_variances + merged_variances,
            intra_fraction=np.trace(self.edge_fractions) + 2 * self.edge_fractions,
            expected_intra_fraction=volumes @ volumes + 2 * np.outer(volumes, volumes),
        )
        np.fill_diagonal(scores, -np.inf)
        return scores

    def _score_moves(self, groups: np.ndarray) -> np.ndarray:
        """Return the objective [M, K] after moving each cluster to each other group."""
        grouped = self.merge_clusters(groups)
        clusters = np.arange(len(groups))
        membership = _encode_one_hot(groups, len(grouped.node_fractions), np.float64)  # [M, K]

        dots = self.gram @ membership  # [M, K]
        group_squared_norms = np.diag(grouped.gram)
        cluster_squared_norms = np.diag(self.gram)
        group_variances = _compute_explained_variance(group_squared_norms, grouped.node_fractions)
        source_variances = _compute_explained_variance(
            group_squared_norms[groups] - 2 * dots[clusters, groups] + cluster_squared_norms,
            grouped.node_fractions[groups] - self.node_fractions,
        )
        target_variances = _compute_explained_variance(
            group_squared_norms + 2 * dots + cluster_squared_norms[:, None],
            grouped.node_fractions + self.node_fractions[:, None],
        )
        source_changes = source_variances - group_variances[groups]

        edges_to_groups = self.edge_fractions @ membership  # [M, K]
        edges_to_source = edges_to_groups[clusters, groups] - np.diag(self.edge_fractions)
        group_volumes = grouped._volumes
        cluster_volumes = self._volumes[:, None]
        expected_changes = 2 * cluster_volumes * (group_volumes - group_volumes[groups, None] + cluster_volumes)

        scores = self._compute_objective(
            group_variances.sum() + source_changes[:, None] + target_variances - group_variances,
            intra_fraction=np.trace(grouped.edge_fractions) + 2 * (edges_to_groups - edges_to_source[:, None]),
            expected_intra_fraction=group_volumes @ group_volumes + expected_changes,
        )
        is_only_member = np.bincount(groups)[groups] == 1
        scores[clusters, groups] = -np.inf
        scores[is_only_member] = -np.inf
        return scores

    def _compute_objective(
        self, explained_variance: Any, intra_fraction: Any, expected_intra_fraction: Any
    ) -> np.ndarray:
        """Evaluate the objective elementwise, for scalars or arrays."""
        assortativity = (intra_fraction - expected_intra_fraction) / np.maximum(1 - expected_intra_fraction, 1e-9)
        exponent = _ASSORTATIVITY_EXPONENT * self.edge_reliability
        return explained_variance * np.maximum(assortativity, _MIN_ASSORTATIVITY) ** exponent


def _compute_explained_variance(squared_norms: np.ndarray, node_fractions: np.ndarray) -> np.ndarray:
    """Return each cluster's term of the between-cluster variance, given the squared norm of its sum of rows."""
    is_nonempty = node_fractions > _MIN_NODE_FRACTION
    return np.where(is_nonempty, squared_norms / node_fractions.clip(min=_MIN_NODE_FRACTION), 0)


def _encode_one_hot(labels: np.ndarray, class_count: int, dtype: Any) -> sp.csr_array:
    row_count = len(labels)
    return sp.csr_array((np.ones(row_count, dtype), labels, np.arange(row_count + 1)), (row_count, class_count))
