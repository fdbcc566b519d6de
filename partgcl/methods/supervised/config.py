"""The settings of supervised Cluster-GCN."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from partgcl.data import Graph
from partgcl.data.split import Split, make_few_label_split, make_split
from partgcl.errors import InputError, check_integer, check_number
from partgcl.methods.config import MethodConfig
from partgcl.methods.memory_estimate import MemoryEstimate, estimate_network_memory
from partgcl.nn.config import NetworkConfig
from partgcl.preprocessing.structure_augmentation import append_structure_if_probe_improves

MAX_CLASSES = 10_000
_FULL_BATCH_EPOCHS = 250
_MIN_EPOCHS = 20
# The loss is a mean, so a fixed prior on the weights is a weight decay of this value over the number of labels. It
# suits two layers: the first gradients of a deeper network are so small that its weights would decay to zero.
_WEIGHT_PRIOR = 0.25


@dataclass(frozen=True, kw_only=True)
class SupervisedConfig(NetworkConfig, MethodConfig):
    """Cluster-GCN: single-label or multi-label node classification."""

    name: ClassVar[str] = "supervised"
    reads_labels: ClassVar[bool] = True

    labels_per_class: int | None = None
    """Sample this many training nodes and 30 validation nodes per class. Default: the graph's own split."""
    learning_rate: float = 0.005
    """Adam's initial learning rate. Cosine annealing lowers it to 0."""
    weight_decay: float | None = 0.0
    """The L2 penalty on the weights."""
    inductive: bool = False
    """Remove the validation and test nodes from the training graph, and the test nodes from the validation graph."""
    structural_features: bool = True
    """Append structural features if they predict the training labels better than the graph's features alone. Ignored
    with inductive or a custom module."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("learning_rate", self.learning_rate, 0, 1000, exclusive=True)
        if self.weight_decay is not None:
            check_number("weight_decay", self.weight_decay, 0, 1000)
        if self.labels_per_class is not None:
            check_integer("labels_per_class", self.labels_per_class, 1)

    @property
    def logit_temperature(self) -> float:
        """The divisor of the logits."""
        return 1.0

    @property
    def uses_history(self) -> bool:
        return self.resolved_cut_edges == "history"

    def make_split(self, graph: Graph, seed: int) -> Split:
        if self.labels_per_class:
            return make_few_label_split(graph, self.labels_per_class, seed)
        return make_split(graph, seed)

    def add_structural_features(self, graph: Graph) -> Graph:
        is_enabled = self.structural_features and not self.inductive and not self.has_module
        return append_structure_if_probe_improves(graph) if is_enabled else graph

    def resolve(self, graph: Graph) -> Self:
        assert graph.y is not None, "the graph has a split"
        y = graph.y[graph.attributes["train_mask"]]
        _check_training_labels(y)
        self.check_module()
        weight_decay = self.weight_decay
        if weight_decay is None:
            weight_decay = _WEIGHT_PRIOR / len(y) * (2 / max(self.depth, 2)) ** 4
        rescale = self.rescale and not self.has_module  # a custom module is called on the user's own features
        return replace(self, cut_edges=self.resolved_cut_edges, weight_decay=weight_decay, rescale=rescale)

    def estimate_memory(self, graph: Graph) -> MemoryEstimate:
        return estimate_network_memory(self, graph, graph.num_classes)

    def build_training_graph(self, graph: Graph) -> Graph:
        if not self.inductive:
            return graph
        return graph.subgraph(~(graph.attributes["val_mask"] | graph.attributes["test_mask"]))

    def build_validation_graph(self, graph: Graph) -> Graph:
        return graph.subgraph(~graph.attributes["test_mask"]) if self.inductive else graph

    def describe_baseline(self, name: str) -> str:
        return "majority vote of the training neighbors"

    def get_default_epochs(self, steps_per_epoch: int) -> int:
        return max(_MIN_EPOCHS, round(_FULL_BATCH_EPOCHS / steps_per_epoch**0.5))


def _check_training_labels(y: np.ndarray) -> None:
    if y.ndim == 2:
        if y.max() > 1:
            raise InputError(f"Multi-label y must hold 0, 1, or -1 for unknown; it has {y.max()}.")
        return
    class_count = len(np.unique(y))
    if not 2 <= class_count <= MAX_CLASSES:
        raise InputError(f"The training nodes have {class_count:,} class(es), and they need from 2 to {MAX_CLASSES:,}.")
