"""k-means on node embeddings, with the graph's edges guiding the choice of clusters and of their number."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl.clustering.agglomeration import ClusterStatistics
from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.kmeans import fit_kmeans, fit_kmeans_plus_plus, get_scoring_sample_size, refine_centers
from partgcl.clustering.lloyd import compute_means
from partgcl.clustering.tied_gaussian import fit_discriminant

MAX_GUIDED_CLUSTERS = 400
MAX_ESTIMATED_CLUSTERS = 200
_MIN_ESTIMATED_CLUSTERS = 2
_MIN_ESTIMATED_CLUSTER_SIZE = 5
_MICROCLUSTERS_PER_CLUSTER = 3
_MIN_MICROCLUSTERS = 64
_MIN_MICROCLUSTER_SIZE = 3
_MAX_MICROCLUSTER_ITERATIONS = 20
_MAX_PLAIN_INITIALIZATIONS = 3
_SAMPLED_EDGE_COUNT = 50_000
_MIN_MODULARITY_RATIO = 0.97
_MIN_RESIDUAL_VARIANCE = 1e-6

ClusterAssigner = tuple[Tensor | None, Tensor]
"""The ``metric`` and ``centers`` that ``assign_to_centers`` takes."""


def compute_relevance(adjacency: sp.csr_array, cluster_count: int) -> np.ndarray:
    """Return the weight [N] of each node's structure in a clustering, from 0 to 1.

    A connected component that is smaller than an average cluster, and than the largest component, is weighted in
    proportion to its size: no clustering cuts its edges, and its structural features are noise.

    Args:
        adjacency: Symmetric [N, N].
        cluster_count: K.
    """
    # The strongly connected components of a symmetric matrix are its connected components.
    _, components = sp.csgraph.connected_components(adjacency > 0, connection="strong")
    component_sizes = np.bincount(components)
    full_weight_size = min(component_sizes.max(), len(components) / cluster_count)
    return (component_sizes / full_weight_size).clip(max=1)[components]


def sample_nodes(probabilities: np.ndarray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample each node independently, and return the sorted indices.

    Args:
        probabilities: The inclusion probability [N] of each node.
        cluster_count: K. If the sample is too small for K clusters, all nodes are returned.
        rng: The source of randomness.
    """
    nodes = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return nodes if len(nodes) >= _MIN_MICROCLUSTER_SIZE * cluster_count else np.arange(len(probabilities))


class GraphSample:
    """The nodes and edges that a clustering is fitted and scored on.

    An edge is sampled in proportion to its weight and to its nodes' ``compute_relevance``. A node is sampled in
    proportion to the maximum of its relevance and ``feature_fraction``.

    Args:
        adjacency: Symmetric [N, N].
        cluster_count: K.
        edge_reliability: The weight of the edges in the objective, from 0 to 1.
        feature_fraction: The fraction of the input's variance that comes from non-structural features.
        rng: Samples the nodes.

    Attributes:
        nodes: The sorted global ids of the sampled nodes.
        endpoints: The sorted global ids of the endpoints of the sampled edges.
        edge_index: The sampled edges [2, E], as indices into ``endpoints``.
    """

    def __init__(
        self,
        adjacency: sp.csr_array,
        cluster_count: int,
        edge_reliability: float,
        feature_fraction: float,
        rng: np.random.Generator,
    ) -> None:
        self.edge_reliability = edge_reliability
        relevance = compute_relevance(adjacency, cluster_count)
        nodes = sample_nodes(np.maximum(relevance, feature_fraction), cluster_count, rng)
        self.nodes = np.sort(rng.permutation(nodes)[: get_scoring_sample_size(cluster_count)])
        self.endpoints, local_ids = np.unique(_sample_edges(adjacency, relevance), return_inverse=True)
        self.edge_index = local_ids.reshape(2, -1)


def _sample_edges(adjacency: sp.csr_array, relevance: np.ndarray) -> np.ndarray:
    """Return the endpoints [2, E] of a systematic sample of the edges, which is empty if all weights are 0."""
    cumulative_weights = np.cumsum(adjacency.data * relevance[adjacency.indices])
    total_weight = cumulative_weights[-1] if adjacency.nnz else 0
    edge_count = _SAMPLED_EDGE_COUNT if total_weight else 0
    entries = cumulative_weights.searchsorted(total_weight * (np.arange(edge_count) + 0.5) / _SAMPLED_EDGE_COUNT)
    sources = adjacency.indptr.searchsorted(entries, "right") - 1
    return np.stack([sources, adjacency.indices[entries]])


class _ClusterSearch:
    """Fits and scores candidate clusterings on the embeddings of a ``GraphSample``.

    Distances are computed on the device of the embeddings, and the statistics of the clusters on the host.
    """

    def __init__(self, z: Tensor, sample: GraphSample, rng: np.random.Generator) -> None:
        self.node_rows = z[sample.nodes]
        self.host_node_rows = self.node_rows.cpu().numpy()
        self._endpoint_rows = z[sample.endpoints]
        self._sample = sample
        self._rng = rng

    def evaluate_assigner(self, assigner: ClusterAssigner) -> tuple[np.ndarray, ClusterStatistics]:
        """Return the labels of the sampled nodes, and the statistics of these clusters."""
        metric, centers = assigner
        labels = assign_to_centers(self.node_rows, centers, metric)[0].cpu().numpy()
        endpoint_labels = assign_to_centers(self._endpoint_rows, centers, metric)[0].cpu().numpy()
        edge_labels = endpoint_labels[self._sample.edge_index]
        statistics = ClusterStatistics.from_sample(
            self.host_node_rows, labels, edge_labels, len(centers), self._sample.edge_reliability
        )
        return labels, statistics

    def compute_objective(self, assigner: ClusterAssigner) -> float:
        _, statistics = self.evaluate_assigner(assigner)
        return statistics.objective

    def find_microclusters(self, microcluster_count: int) -> tuple[np.ndarray, ClusterStatistics]:
        centers = fit_kmeans_plus_plus(self.node_rows, microcluster_count, self._rng, _MAX_MICROCLUSTER_ITERATIONS)
        return self.evaluate_assigner((None, centers))

    def find_clusters(self, cluster_count: int) -> np.ndarray:
        """Return labels of the sampled nodes, from k-means with more than ``cluster_count`` clusters, then merged."""
        requested_count = max(_MICROCLUSTERS_PER_CLUSTER * cluster_count, _MIN_MICROCLUSTERS)
        max_count = min(MAX_GUIDED_CLUSTERS, len(self.node_rows) // _MIN_MICROCLUSTER_SIZE)
        labels, statistics = self.find_microclusters(max(cluster_count, min(requested_count, max_count)))
        groups = list(statistics.iterate_merges(cluster_count))[-1]
        return statistics.improve_groups(groups)[labels]


def cluster_with_edges(
    z: Tensor,
    cluster_count: int,
    n_init: int,
    rng: np.random.Generator,
    sample: GraphSample,
    previous_labels: Sequence[np.ndarray] = (),
    *,
    use_mixture: bool,
) -> ClusterAssigner:
    """Return the candidate clustering with the best ``ClusterStatistics.objective``, on the CPU.

    The candidates are the ``previous_labels`` labels, ``n_init`` runs of merged microclusters, and plain k-means.

    Args:
        z: The embeddings [N, D].
        cluster_count: K.
        n_init: The number of random initializations.
        rng: The source of randomness.
        sample: The nodes and edges on which the candidates are fitted and scored.
        previous_labels: The labels [N] of previous clusterings.
        use_mixture: Whether a Gaussian mixture fits the decision boundaries of each candidate. Otherwise k-means does,
            which tends to split a large cluster again.
    """
    search = _ClusterSearch(z, sample, rng)
    rows = search.node_rows
    candidates = [labels[sample.nodes] for labels in previous_labels]
    candidates += [search.find_clusters(cluster_count) for _ in range(n_init)]
    plain_initialization_count = min(n_init, _MAX_PLAIN_INITIALIZATIONS)
    candidates.append(fit_kmeans(rows, cluster_count, plain_initialization_count, rng).labels)

    def fit_assigner(labels: np.ndarray) -> ClusterAssigner:
        if use_mixture:
            return fit_discriminant(rows, labels, cluster_count)
        means = compute_means(rows, torch.from_numpy(labels), cluster_count)
        return None, refine_centers(rows, means).cpu()

    return max(map(fit_assigner, candidates), key=search.compute_objective)


def estimate_cluster_count(z: Tensor, sample: GraphSample, rng: np.random.Generator) -> int:
    """Merge microclusters one by one, and return the cluster count with the best Calinski-Harabasz index.

    If the edges are reliable, only counts with nearly the best modularity are candidates. The index peaks at the
    number of well-separated clusters. Otherwise it decreases with the count, which selects the smallest candidate.

    Args:
        z: The embeddings [N, D].
        sample: The nodes and edges on which the counts are scored.
        rng: The source of randomness.
    """
    search = _ClusterSearch(z, sample, rng)
    row_count = len(search.node_rows)
    max_count = min(MAX_ESTIMATED_CLUSTERS, row_count // _MIN_ESTIMATED_CLUSTER_SIZE)
    _, statistics = search.find_microclusters(max(_MIN_ESTIMATED_CLUSTERS, max_count))
    candidates = [statistics.merge_clusters(groups) for groups in statistics.iterate_merges(_MIN_ESTIMATED_CLUSTERS)]
    candidates.reverse()
    counts = np.arange(len(candidates)) + _MIN_ESTIMATED_CLUSTERS

    modularity = np.array([candidate.modularity for candidate in candidates]).clip(min=0)
    is_eligible = modularity >= _MIN_MODULARITY_RATIO * sample.edge_reliability * modularity.max()
    total_variance = search.host_node_rows.var(axis=0, dtype=np.float64).sum()
    explained_variance = np.array([candidate.explained_variance for candidate in candidates])
    residual_variance = (total_variance - explained_variance).clip(min=_MIN_RESIDUAL_VARIANCE)
    calinski_harabasz = explained_variance / (counts - 1) / residual_variance * (row_count - counts)
    return int(counts[np.where(is_eligible, calinski_harabasz, -1).argmax()])
