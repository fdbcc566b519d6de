"""The base class of every method's settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from partgcl.data import Graph
from partgcl.data.split import Split
from partgcl.methods.memory_estimate import MemoryEstimate

DEFAULT_Q = 20


@dataclass(frozen=True)
class DownstreamClassifier:
    """A classifier that is trained on a learned graph in order to evaluate it."""

    config: "MethodConfig"
    epochs: int
    interval_epochs: int | None
    """It also validates the graph after every so many epochs of the method. None: it is trained only at the end."""
    is_full_batch: bool
    """Whether it trains on the whole graph in one batch instead of the run's batches."""


@dataclass(frozen=True)
class AccuracyBreakdown:
    """Selects the per-node value by which the report bins a classifier's accuracy, in place of confidence."""

    value_key: str
    """The key in ``Output.node_values`` of the values that are binned."""
    weight_key: str
    """The key of the values whose mean in each bin is drawn as a bar."""
    title: str
    caption: str
    value_label: str
    weight_label: str


@dataclass(frozen=True, kw_only=True)
class MethodConfig(ABC):
    """A method's settings. Its fields become flags, keys of a config file and keywords of its estimator.

    A subclass sets ``name`` and implements ``estimate_memory`` and ``get_default_epochs``. It must not import torch
    at module level if it is built in, so that ``--help`` stays fast.
    """

    name: ClassVar[str]
    reads_labels: ClassVar[bool] = False
    """If True, the method gets the split's masks and the training labels, and is validated after each epoch."""
    min_batch_nodes: ClassVar[int] = 1
    """The loader skips a batch with fewer nodes."""
    default_batch_nodes: ClassVar[int] = 600
    """The smallest batch size that the default number of partitions aims for."""
    default_q: ClassVar[int] = DEFAULT_Q
    """The largest q that is chosen if neither q nor the number of partitions is set."""
    accuracy_breakdown: ClassVar[AccuracyBreakdown | None] = None

    @abstractmethod
    def estimate_memory(self, graph: Graph) -> MemoryEstimate:
        """Return an upper bound on the memory of a step on the training ``graph``. The settings are resolved."""

    @abstractmethod
    def get_default_epochs(self, steps_per_epoch: int) -> int:
        """Return the number of epochs if the user sets none."""

    def resolve(self, graph: Graph) -> Self:
        """Return the settings with those that depend on ``graph`` filled in, or raise ``InputError``."""
        return self

    def make_split(self, graph: Graph, seed: int) -> Split | None:
        """Return the training, validation and test nodes if the task is classification."""
        return None

    def add_structural_features(self, graph: Graph) -> Graph:
        """Return ``graph``, which has features and the split, with structural features appended if they are needed."""
        return graph

    def build_training_graph(self, graph: Graph) -> Graph:
        """Return the graph that is partitioned and trained on."""
        return graph

    def build_validation_graph(self, graph: Graph) -> Graph:
        """Return the graph on which a classifier predicts its validation nodes."""
        return graph

    def get_downstream_classifier(self, batches_per_epoch: int) -> DownstreamClassifier | None:
        """Return the classifier that evaluates the learned graph, if there is one."""
        return None

    @property
    def uses_edge_weight(self) -> bool:
        """Whether the graph's edge weights are prepared. Default: the setting ``use_edge_weight``, if there is one."""
        return getattr(self, "use_edge_weight", False)

    @property
    def rescales_edge_weight(self) -> bool:
        """Whether edge weights are scaled to a mean of 1. Default: the setting ``rescale``, without a custom module."""
        return getattr(self, "rescale", False) and isinstance(getattr(self, "encoder", ""), str)

    @property
    def uses_history(self) -> bool:
        """Whether a batch reads its cut edges from historical embeddings. It is used in the command's output."""
        return False

    def describe_baseline(self, name: str) -> str:
        """Return a short description of the baseline ``name``."""
        return name

    def describe_learned_graph(self) -> str:
        """Return a short description of ``Output.graph``."""
        return self.name
