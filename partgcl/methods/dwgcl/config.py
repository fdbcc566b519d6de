"""The settings of DwGCL."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from partgcl.data import Graph
from partgcl.errors import InputError, check_integer, check_number
from partgcl.methods.config import AccuracyBreakdown
from partgcl.methods.memory_estimate import (
    BYTES_PER_EDGE,
    BYTES_PER_FLOAT,
    MemoryEstimate,
    estimate_densified_bytes,
    estimate_feature_bytes,
    estimate_network_memory,
)
from partgcl.methods.supervised.config import SupervisedConfig

PerturbationKind = Literal["tig", "uniform", "none"]
PairKind = Literal["distance", "random", "none"]
NodeWeightKind = Literal["tig", "uniform"]

PAIR_BYTES = 24
"""The three float32 terms of a distance, for the current block and the previous one."""
_FULL_BATCH_EPOCHS = 100
_MIN_EPOCHS = 20


@dataclass(frozen=True, kw_only=True)
class DwGCLConfig(SupervisedConfig):
    """DwGCL: node classification from few labels, with a contrastive loss where little label information arrives."""

    name: ClassVar[str] = "dwgcl"
    default_batch_nodes: ClassVar[int] = 3400  # the default ranks of the pairs suit a graph of about this size
    accuracy_breakdown: ClassVar[AccuracyBreakdown] = AccuracyBreakdown(
        value_key="tig",
        weight_key="node_weights",
        title="Label information",
        caption="Held-out nodes. Nodes with a lower information gain have a larger weight in the contrastive loss.",
        value_label="nodes, from least to most label information",
        weight_label="weight in the contrastive loss",
    )
    # Not a setting here, because each step perturbs the edges and features.
    precompute_ax: ClassVar[bool] = False  # type: ignore[misc]

    learning_rate: float = 0.01
    """Adam's initial learning rate. Cosine annealing lowers it to 0."""
    weight_decay: float | None = None
    """The L2 penalty on the weights. Default: 0.25 / the number of training nodes, and less with over two layers."""
    cl_weight: float = 1.0
    """The weight of the contrastive loss. 0 gives supervised training."""
    warmup: float = 0.2
    """The fraction of training before the contrastive loss starts. Its weight peaks at three times this fraction."""
    mu1: float = 0.3
    """The weight of the positive pairs. The self-consistency term has weight 1."""
    mu2: float = 0.2
    """The weight of the negative pairs. It must be below 1 + mu1."""
    temperature: float = 1.0
    """The divisor of the logits."""

    restart: float = 0.15
    """The restart probability of Group PageRank (the paper's alpha)."""
    prototype: bool = True
    """Scale each class's PageRank by the cosine similarity of a node's features to that class's mean."""
    tig_lambda: float = 0.1
    """The penalty on the other classes' PageRank in a node's topology information gain (TIG)."""
    node_weights: NodeWeightKind = "tig"
    """tig weights nodes from w_max at the lowest TIG to w_min at the highest; uniform uses the mean of the two."""
    w_min: float = 1.0
    """The minimum node weight."""
    w_max: float = 3.0
    """The maximum node weight."""

    pairs: PairKind = "distance"
    """How positives and negatives are selected. none keeps only the self-consistency term."""
    global_weight: float = 1.0
    """The weight of the KL divergence between PageRank profiles in the pair distance (lambda0)."""
    hop_weight: float = 0.5
    """The weight of the hop count in the pair distance (lambda1)."""
    feature_weight: float = 0.75
    """The weight of the features' cosine distance in the pair distance (lambda2)."""
    max_hops: int | None = None
    """Hop counts above this are set to max_hops + 1. Default: 4 in a batch, and no limit on the whole graph."""
    pos_end: int = 50
    """The number of nearest nodes that are positives."""
    neg_beg: int = 150
    """The rank, by distance, of the first negative."""
    neg_end: int = 650
    """The rank after the last negative. In a batch with fewer nodes, all three ranks are scaled down."""
    anchors: int = 512
    """The number of random anchors in a batch of over twice this size. A full batch uses all nodes."""

    perturb: PerturbationKind = "tig"
    """Perturb the graph around nodes of low TIG, around uniformly sampled nodes, or not at all."""
    spread: bool = True
    """Lower the sampling probability of the nodes within three hops of a perturbed node."""
    sharpen: float = 0.25
    """A node's probability of being perturbed is proportional to its TIG weight to this power."""
    sigma: float = 15.0
    """The Frobenius norm of the change in a batch's adjacency: sigma^2 / 2 edges."""
    max_add: int = 10
    """The exclusive upper bound on the edges added to a perturbed node."""
    max_rm: int = 3
    """The exclusive upper bound on the edges removed from a perturbed node."""
    mask_rate: float = 0.15
    """The probability that a feature of a perturbed node is set to zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("cl_weight", "mu1", "mu2", "tig_lambda", "w_min", "sigma"):
            check_number(name, getattr(self, name), 0, 1000)
        for name in ("global_weight", "hop_weight", "feature_weight"):
            check_number(name, getattr(self, name), 0, 1000)
        check_number("w_max", self.w_max, self.w_min, 1000)
        check_number("temperature", self.temperature, 0.001, 1000)
        check_number("restart", self.restart, 0.001, 1)
        check_number("sharpen", self.sharpen, 0, 50)
        check_number("warmup", self.warmup, 0, 0.3)
        check_number("mask_rate", self.mask_rate, 0, 1)
        for name in ("anchors", "max_add", "max_rm", "pos_end"):
            check_integer(name, getattr(self, name), 1, 2**31)
        check_integer("neg_beg", self.neg_beg, self.pos_end)
        check_integer("neg_end", self.neg_end, self.neg_beg)
        if self.max_hops is not None:
            check_integer("max_hops", self.max_hops, 1, 1000)
        if self.mu2 >= 1 + self.mu1:
            raise InputError(f"mu2 must be below 1 + mu1 = {1 + self.mu1:g}, or the loss rewards disagreement.")
        if self.pairs == "distance" and not self.global_weight + self.hop_weight + self.feature_weight:
            raise InputError(
                "global_weight, hop_weight and feature_weight are all 0. Make one positive, or set pairs to random."
            )

    @property
    def logit_temperature(self) -> float:
        return self.temperature

    def resolve(self, graph: Graph) -> Self:
        if graph.y is not None and graph.y.ndim == 2:
            raise InputError(
                f"dwgcl needs one class for each node, and y has {graph.y.shape[1]:,} label columns. "
                "For multi-label data, use the method supervised."
            )
        return super().resolve(graph)

    def get_default_epochs(self, steps_per_epoch: int) -> int:
        return max(_MIN_EPOCHS, round(_FULL_BATCH_EPOCHS / steps_per_epoch ** (2 / 3)))

    def estimate_memory(self, graph: Graph) -> MemoryEstimate:
        pairs_per_node = self.pos_end + self.neg_end - self.neg_beg
        pair_bytes = 2 * BYTES_PER_FLOAT * pairs_per_node + 20 * BYTES_PER_FLOAT * graph.num_classes
        contrast = MemoryEstimate(
            per_node=pair_bytes + 4 * estimate_feature_bytes(graph),
            per_edge=BYTES_PER_EDGE,
            per_pair=PAIR_BYTES,
            gpu_per_node=4 * estimate_densified_bytes(graph),
        )
        return estimate_network_memory(self, graph, graph.num_classes, passes=2) + contrast
