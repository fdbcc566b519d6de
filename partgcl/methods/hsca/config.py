"""The settings of HSCA."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from partgcl.data import Graph
from partgcl.errors import InputError, check_field_choices, check_integer, check_number
from partgcl.methods.cluster_count import MAX_CLUSTERS, resolve_cluster_count
from partgcl.methods.config import MethodConfig
from partgcl.methods.memory_estimate import BYTES_PER_EDGE, BYTES_PER_FLOAT, BYTES_PER_PARAMETER, MemoryEstimate
from partgcl.nn.config import MAX_WIDTH
from partgcl.preprocessing.structural import POSITION_COLUMNS
from partgcl.preprocessing.structure_augmentation import append_structure_if_features_are_weak

Activation = Literal["identity", "sigmoid"]
Initialization = Literal["pca", "random"]
Weighting = Literal["none", "M", "W"]

_DEFAULT_STEPS = 75
_INITIAL_CLUSTER_ESTIMATE = 10


@dataclass(frozen=True, kw_only=True)
class HSCAConfig(MethodConfig):
    """Hard-sample-aware contrastive clustering. It reads no labels."""

    name: ClassVar[str] = "hsca"
    min_batch_nodes: ClassVar[int] = 3
    default_q: ClassVar[int] = 160  # a few large parts are a poor sample of the clusters

    clusters: int | Literal["auto"] | None = None
    """The number of clusters, or auto to estimate it. Default: the number of classes in the labels."""
    rescale: bool = True
    """Scale each feature column by its type: TF-IDF for a bag of words, robust z-scores for numeric columns."""
    use_edge_weight: bool = True
    """Use the graph's edge_weight, if it has one. A negative weight counts as 0."""
    structural_features: bool = True
    """Append structural features if the graph's features are weakly correlated across edges. Ignored with hops."""
    feature_width: int = 128
    """Wider features are reduced to this many columns by truncated SVD."""
    hops: int | None = None
    """Use the paper's filter: this power of the normalized adjacency (its t), before the encoders. Default: a shallow
    and a deep polynomial filter, after the encoders."""
    output_hops: int | None = None
    """The number of further propagation steps applied to the embeddings before clustering. Default: 0."""
    width: int = 128
    """The embedding dimension (the paper's d)."""
    activation: Activation = "identity"
    """The activation function after each of the two linear encoders."""
    start: Initialization = "pca"
    """The encoders' initialization: near the features' principal axes, or random as in the paper."""
    learning_rate: float = 5e-4
    """Adam's learning rate."""
    sum_gradients: bool = False
    """Never zero the gradients between steps, as in HSAN's code. Its published results depend on this."""
    centre: bool = True
    """Subtract each view's mean before computing cosines (the paper's adjusted cosine). HSAN does not."""
    temperature: float | None = None
    """The temperature of the node loss (the paper's T). Default: 8 / clusters, clipped to [0.15, 0.6]."""
    confident_share: float = 0.5
    """The fraction of nodes whose pseudo-labels count as confident (the paper's tau)."""
    beta: float = 2.0
    """The focusing exponent that down-weights easy pairs of confident nodes."""
    deviation_weight: float = 2.0
    """The weight of a pair of unconfident nodes whose similarity and pseudo-labels disagree."""
    top_k_share: float | None = None
    """The length of each node's lists of nearest and farthest nodes, as a fraction of the batch (the paper's K / n).
    Default: min(1.5 / clusters, 0.4)."""
    weighting: Weighting = "W"
    """Ablation: W is HSCA's pair weighting, M is HSAN's, and none is uniform."""
    topk_positives: bool = True
    """Ablation: use a node's nearest nodes with the same pseudo-label as positives."""
    cluster_loss: bool = True
    """Ablation: add the cluster-level contrastive loss."""
    edge_loss_weight: float | None = None
    """The weight of the loss term that treats a batch's edges as positive pairs, which the paper lacks. Default: 2
    times the measured edge reliability."""
    warmup_steps: int = 0
    """The minimum number of steps before the first pseudo-labels. They are computed between epochs."""
    refresh_steps: int = 100
    """The minimum number of steps between two updates of the pseudo-labels."""
    kmeans_starts: int = 8
    """The number of k-means initializations, for each update of the pseudo-labels and for the final clustering."""
    kmeans_by_edges: bool = True
    """Build and score those initializations by modularity as well as by explained variance."""
    mixture: bool = True
    """Refine the k-means clusters with a tied-covariance Gaussian mixture. The paper uses k-means alone."""
    louvain_baseline: bool = True
    """Also score Louvain's communities. That runs on one thread and copies the edges."""

    def __post_init__(self) -> None:
        if self.clusters not in (None, "auto"):
            check_integer("clusters", self.clusters, 2, MAX_CLUSTERS)
        for name in ("width", "feature_width"):
            check_integer(name, getattr(self, name), 2, MAX_WIDTH)
        for name in ("hops", "output_hops"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 0, 1000)
        check_integer("warmup_steps", self.warmup_steps, 0)
        for name in ("refresh_steps", "kmeans_starts"):
            check_integer(name, getattr(self, name), 1)
        check_field_choices(self)
        check_number("beta", self.beta, 0, 1000)
        if self.edge_loss_weight is not None:
            check_number("edge_loss_weight", self.edge_loss_weight, 0, 1000)
        check_number("confident_share", self.confident_share, 0, 1, exclusive=True)
        if self.top_k_share is not None:
            check_number("top_k_share", self.top_k_share, 0, 1, exclusive=True)
        check_number("learning_rate", self.learning_rate, 0, 1000, exclusive=True)
        if self.temperature is not None:
            check_number("temperature", self.temperature, 0.01)
        check_number("deviation_weight", self.deviation_weight, 0, 6)  # with the temperature, it bounds the logits

    def add_structural_features(self, graph: Graph) -> Graph:
        is_enabled = self.structural_features and self.hops is None
        return append_structure_if_features_are_weak(graph) if is_enabled else graph

    def resolve(self, graph: Graph) -> Self:
        x = graph.require_features()
        if not (x.max(axis=0) != x.min(axis=0)).sum():
            raise InputError("Every node has the same features, so HSCA cannot distinguish them.")
        requested = self._estimate_cluster_count(graph) if self.clusters == "auto" else self.clusters
        clusters = resolve_cluster_count(requested, graph)
        # A high temperature keeps only a few directions of the embedding, too few to separate many clusters.
        temperature = self.temperature or min(max(8 / clusters, 0.15), 0.6)
        # Top-k lists that are shorter than a cluster leave most of it as negatives, which splits it.
        top_k_share = self.top_k_share or min(1.5 / clusters, 0.4)
        return replace(self, clusters=clusters, temperature=temperature, top_k_share=top_k_share)

    def _estimate_cluster_count(self, graph: Graph) -> int:
        """It depends only on the graph and the settings, so every seed and process gets the same count."""
        from partgcl.clustering.graph_kmeans import GraphSample, estimate_cluster_count
        from partgcl.methods.hsca.features import fit_pipeline

        if graph.num_nodes <= _INITIAL_CLUSTER_ESTIMATE:
            return 2
        rng = np.random.default_rng(0)
        pipeline = fit_pipeline(self, graph, seed=0)
        sample = GraphSample(
            pipeline.adjacency, _INITIAL_CLUSTER_ESTIMATE, pipeline.edge_reliability, pipeline.feature_fraction, rng
        )
        embeddings = pipeline.compute_embeddings(pipeline.x, fit=True)
        return estimate_cluster_count(embeddings, sample, rng)

    def estimate_memory(self, graph: Graph) -> MemoryEstimate:
        # Terms and other columns are reduced separately, and structural positions are not reduced.
        max_columns = self.feature_width if self.hops is not None else 2 * self.feature_width + POSITION_COLUMNS
        in_channels = min(graph.num_features, max_columns) + 2
        width = self.width
        clusters = int(self.clusters or 0)
        parameter_count = width * (2 * in_channels + clusters)
        return MemoryEstimate(
            fixed=BYTES_PER_PARAMETER * parameter_count + BYTES_PER_FLOAT * width * (8 * width + 20 * clusters),
            per_node=BYTES_PER_FLOAT * (in_channels + 30 * width),
            per_edge=2 * BYTES_PER_EDGE,
            per_pair=6 * BYTES_PER_FLOAT,  # one entry for each of the two views, and four of scratch memory
        )

    def describe_baseline(self, name: str) -> str:
        return "Louvain, on the edges alone" if name == "louvain" else "k-means on smoothed features"

    def get_default_epochs(self, steps_per_epoch: int) -> int:
        return max(2, math.ceil(_DEFAULT_STEPS / steps_per_epoch))
