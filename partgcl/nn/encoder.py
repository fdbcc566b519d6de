"""The interface that built-in networks and custom modules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn

from partgcl.data import Graph
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.nn.perturbation import Perturbation
from partgcl.nn.tables import FeatureTable
from partgcl.runtime.device import CPU

RowFn: TypeAlias = Callable[[Tensor], Tensor]
"""A function that maps each row of a matrix independently."""


def get_module_device(module: nn.Module) -> torch.device:
    """Return the device of the first parameter of ``module``, or the CPU if it has none."""
    return next((parameter.device for parameter in module.parameters()), CPU)


class Encoder(nn.Module, ABC):
    """A network that is bound to its training graph. What it fits on the features is its extra state."""

    reads_edge_weight: bool
    """Whether messages are multiplied by the edge weights."""

    @property
    @abstractmethod
    def x(self) -> FeatureTable:
        """The network's input [N, F] on the training graph."""

    @property
    @abstractmethod
    def adjacency(self) -> AdjacencyTable:
        """The training graph's edges, from which the graphs of ``forward`` must be selected."""

    @abstractmethod
    def forward(self, graph: BatchGraph, perturbation: Perturbation | None = None) -> Tensor:
        """Return the outputs [B, C] of a batch, after applying ``perturbation`` if there is one."""

    def run_clean_and_perturbed(self, graph: BatchGraph, perturbation: Perturbation | None) -> tuple[Tensor, Tensor]:
        """Return the outputs of ``forward`` without and with ``perturbation``."""
        return self(graph), self(graph, perturbation)

    @abstractmethod
    def infer(self, graph: Graph, reduce_outputs: RowFn | None = None) -> tuple[Tensor, Tensor]:
        """Return the embeddings [N, D] and outputs [N, C] on a ``graph`` with the training graph's feature columns.

        If ``reduce_outputs`` is given, the second result is that function of the outputs.
        """

    def infer_outputs(self, graph: Graph, reduce_outputs: RowFn | None = None) -> Tensor:
        """Return the outputs of ``infer`` alone."""
        return self.infer(graph, reduce_outputs)[1]

    def estimate_inference_bytes(self) -> int:
        """Return the memory that ``infer`` needs on the device of the tables, beside those."""
        return 0

    def reset_history(self) -> None:
        """Set the stored activations, if there are any, to the exact ones of the current weights."""

    def update_history(self, graph: BatchGraph) -> None:
        """Refresh the stored activations, if there are any, of a batch that has no loss."""

    def free_history(self) -> None:
        """Free the stored activations, if there are any. Only ``infer`` works afterward."""
