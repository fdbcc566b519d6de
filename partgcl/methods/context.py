"""The facts about a training run that a method is built with."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from partgcl.data import Graph
from partgcl.partitioners import Partition
from partgcl.runtime.memory import MemoryBudget


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """How and where a method is trained."""

    training_graph: Graph
    """The graph that batches are drawn from. It is the method's own graph unless its config derives another."""
    partition: Partition
    """The partition of ``training_graph``."""
    q: int
    """The number of parts in a batch."""
    epochs: int
    """The planned number of epochs. Schedules are relative to it."""
    device: torch.device
    """Where the weights are created."""
    budget: MemoryBudget
    """The memory for the blocks of B x B terms, and for per-node tables on a GPU."""
    world_size: int = 1
    """The number of processes. A step takes one batch from each."""

    @classmethod
    def for_inference(cls, graph: Graph, device: torch.device) -> Self:
        """Return the context of a method that will only predict on ``graph``."""
        partition = Partition.of(graph, np.zeros(graph.num_nodes), 1)
        return cls(training_graph=graph, partition=partition, q=1, epochs=0, device=device, budget=MemoryBudget())

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(self.partition.num_parts / self.q)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.batches_per_epoch / self.world_size)

    def compute_progress(self, epoch: int, step: int) -> float:
        """Return the fraction of the planned training that precedes ``step`` of ``epoch``. Both count from 0."""
        completed_epochs = epoch + step * self.world_size / self.batches_per_epoch
        return min(completed_epochs / max(self.epochs, 1), 1.0)
