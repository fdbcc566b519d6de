"""Resolves a run's settings for its graph, so that bad input fails before any slow step."""

import copy
import math
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.data.graph import MASK_NAMES
from partgcl.data.split import Split
from partgcl.errors import InputError
from partgcl.methods import MemoryEstimate, MethodConfig
from partgcl.partitioners import Partition, PartitionConfig
from partgcl.partitioners.api import load_or_compute_partition
from partgcl.preprocessing.prepare import prepare_graph
from partgcl.training.batch_sizing import (
    check_one_part_fits,
    compute_max_batch_nodes,
    compute_spare_bytes,
    estimate_step_memory,
    get_budget_bytes,
    get_max_default_batch_nodes,
)
from partgcl.training.config import RunConfig

if TYPE_CHECKING:
    from partgcl.evaluation.tasks import Task

CUSTOM = "own"
"""The stored value of a setting that was a custom module, function or assignment."""


@dataclass(frozen=True)
class Plan:
    """A prepared graph, with all its labels, and settings in which every default is filled in."""

    graph: Graph
    training_graph: Graph
    """The graph that is partitioned. It is ``graph`` unless the method derives another."""
    split: Split | None
    run: RunConfig
    method: MethodConfig
    partitions: int
    q: int
    epochs: int
    budget_bytes: int
    """The memory that a step may use."""

    @classmethod
    def make(
        cls, graph: Graph, run: RunConfig, method: MethodConfig, world_size: int = 1, local_world_size: int = 1
    ) -> Self:
        """Prepare ``graph`` and fill in the settings that depend on it.

        Args:
            graph: The graph as it was read.
            run: The settings that do not depend on the method.
            method: The method's settings.
            world_size: The number of processes that share a step.
            local_world_size: The number of them that share this machine's memory.

        Raises:
            InputError: If the settings do not suit the graph or the memory budget.
        """
        split = method.make_split(graph, run.seed)
        if split:
            masks = dict(zip(MASK_NAMES, (split.train, split.val, split.test), strict=True))
            graph = graph.with_labels(graph.y, masks)
        if graph.preparation is None:
            graph = _prepare_graph(graph, method)
        graph, method = _resolve_method(graph, method)
        training_graph = method.build_training_graph(graph)

        node_count = training_graph.num_nodes
        run = _use_stored_partition(run, training_graph)
        run.resolve_batch_size(node_count)  # raises its errors before the device is queried, which takes seconds
        estimate = estimate_step_memory(method, training_graph, run)
        budget_bytes = get_budget_bytes(run, local_world_size)
        max_batch_nodes = compute_max_batch_nodes(estimate, budget_bytes, training_graph)
        run = run.resolve_batch_size(
            node_count, type(method), max_batch_nodes, get_max_default_batch_nodes(estimate, run)
        )
        assert run.partitions is not None
        assert run.q is not None
        check_one_part_fits(estimate, budget_bytes, training_graph, run.partitions)

        batch_count = math.ceil(run.partitions / run.q)
        if node_count < batch_count * method.min_batch_nodes:
            raise InputError(
                f"With {run.partitions:,} partitions and q={run.q}, a batch has {node_count / batch_count:.1f} "
                f"nodes, and {method.name} needs {method.min_batch_nodes}. Raise q or lower partitions."
            )
        if run.balance_train and not method.reads_labels:
            raise InputError(f"balance_train applies to methods that train on labels, not to {method.name}.")
        epochs = method.get_default_epochs(math.ceil(batch_count / world_size)) if run.epochs is None else run.epochs
        resolved_run = replace(run, epochs=epochs)
        return cls(graph, training_graph, split, resolved_run, method, run.partitions, run.q, epochs, budget_bytes)

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(self.partitions / self.q)

    @property
    def notes(self) -> list[str]:
        """The decisions that reading and planning made for the user."""
        if self.split and self.split.note:
            return [*self.graph.notes, self.split.note]
        return list(self.graph.notes)

    @property
    def task(self) -> "Task":
        """The task by which the run's outputs are scored."""
        from partgcl.evaluation.tasks import ClassificationTask, ClusteringTask

        if self.split:
            return ClassificationTask(np.asarray(self.graph.y), self.split)
        return ClusteringTask(self.graph.y, self.training_graph)

    @property
    def memory_estimate(self) -> MemoryEstimate:
        return estimate_step_memory(self.method, self.training_graph, self.run)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, by its keyword."""
        return vars(self.run) | vars(self.method)

    @property
    def serializable_settings(self) -> dict[str, Any]:
        """``settings`` as JSON values. A custom module or partitioner becomes ``CUSTOM``."""
        return {name: _to_json_value(value) for name, value in self.settings.items()}

    def mask_labels(self, graph: Graph) -> Graph:
        """Return ``graph`` as the method may see it: with the training labels at most."""
        if not self.method.reads_labels or graph.y is None:
            return graph.with_labels(None, {})
        y = graph.y.copy()
        y[~graph.attributes["train_mask"]] = UNLABELED
        return graph.with_labels(y, graph.attributes)

    def compute_spare_bytes(self, partition: Partition) -> int:
        """Return the budget that the most expensive batch leaves unused, or raise ``InputError`` if it does not fit."""
        return compute_spare_bytes(self.memory_estimate, self.budget_bytes, self.training_graph, partition, self.q)

    def compute_partition(self, cache_directory: str | PathLike[str] | None = None) -> Partition:
        """Partition the training graph, or load the partition from ``cache_directory``."""
        return load_or_compute_partition(self.training_graph, self.partitions, self.run, cache_directory)


def _prepare_graph(graph: Graph, method: MethodConfig) -> Graph:
    prepared = prepare_graph(graph, use_edge_weight=method.uses_edge_weight, rescale=method.rescales_edge_weight)
    return prepared if graph.x is None else method.add_structural_features(prepared)


def _resolve_method(graph: Graph, method: MethodConfig) -> tuple[Graph, MethodConfig]:
    """Return ``graph`` with a note for each setting whose value was ``auto``, and the resolved settings."""
    resolved = method.resolve(graph)
    for name, value in vars(method).items():
        if isinstance(value, str) and value == "auto" and getattr(resolved, name) != value:
            graph = copy.copy(graph)
            graph.notes += (f"{name}=auto selected {getattr(resolved, name)}",)
    return graph, resolved


def _use_stored_partition(run: RunConfig, graph: Graph) -> RunConfig:
    """Select the partition of a graph store, unless the settings ask for another."""
    if graph.assignment is None or run.partitions not in (None, graph.assignment[-1] + 1) or run.is_precomputed:
        return run
    names = (field.name for field in fields(PartitionConfig) if field.name != "seed")
    is_default = all(getattr(run, name) == getattr(PartitionConfig, name) for name in names)
    return replace(run, partitioner=graph.assignment) if is_default else run


def _to_json_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, str | int | float | None) else CUSTOM
