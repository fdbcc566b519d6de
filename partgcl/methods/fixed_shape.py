"""The base of the built-in methods, whose step reads nothing on the host and can therefore be captured."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeAlias

from torch import Tensor
from torch_geometric.data import Data

from partgcl.data import Graph
from partgcl.methods.base import Method
from partgcl.methods.context import TrainingContext
from partgcl.methods.loader import BatchLoader
from partgcl.nn.batch_graph import AdjacencyTable
from partgcl.nn.tables import place_tables
from partgcl.samplers.node_batches import NodeBatcher

StepSettings: TypeAlias = dict[str, Any]
"""The host values that a step depends on. A float may reach the step as a scalar tensor; every other value is
hashable, and selects a captured graph."""


class FixedShapeMethod(Method):
    """A method whose batches hold only node ids, and whose loss has a host part and a device part.

    ``begin_step`` computes on the host all that depends on the batch's exact size or on the progress of training.
    ``compute_step_loss`` then has shapes that depend only on the batch's capacities. A subclass keeps its per-node
    arrays in ``Table`` submodules, and calls ``place_tables`` once it has built them.
    """

    def __init__(self, config: Any, graph: Graph, context: TrainingContext) -> None:
        super().__init__(config, graph, context)
        self.register_load_state_dict_post_hook(_place_tables_after_loading)

    @property
    @abstractmethod
    def adjacency(self) -> AdjacencyTable:
        """The edges that a batch reads."""

    @property
    def supports_padding(self) -> bool:
        """Whether the step, with these settings, accepts a padded batch and reads nothing on the host."""
        return True

    @abstractmethod
    def begin_step(self, batch: Data) -> StepSettings:
        """Return the keyword arguments of ``compute_step_loss`` for ``batch``. It may set ``batch.loss_weight``."""

    compute_step_loss: Callable[..., Tensor]
    """``compute_step_loss(graph, **settings)`` returns the loss of a ``BatchGraph``."""

    def compute_loss(self, batch: Data) -> Tensor:
        return self.compute_step_loss(self.adjacency.select_batch(batch), **self.begin_step(batch))

    def estimate_inference_bytes(self) -> int:
        """Return the memory that inference needs on the device of the tables, beside those."""
        return 0

    def place_tables(self) -> None:
        """Move all tables to the training device if they fit its budget together, and otherwise to the host."""
        place_tables(self, self.context.budget, self.estimate_inference_bytes)

    @cached_property
    def batcher(self) -> NodeBatcher:
        partition = self.context.partition
        return NodeBatcher(partition.assignment, self.adjacency.row_lengths, partition.num_parts)

    def build_loader(self) -> BatchLoader:
        context = self.context
        return BatchLoader(self.batcher.merge, context.partition.num_parts, context.q, self.config.min_batch_nodes)

    def _apply(self, fn: Callable[..., Any], recurse: bool = True) -> Self:
        current_epoch = self.current_epoch  # begin_step reads it, so it stays on the host
        super()._apply(fn, recurse)
        self.current_epoch = current_epoch
        return self


def _place_tables_after_loading(method: FixedShapeMethod, incompatible_keys: object) -> None:
    """Loading other preprocessing rebuilds the feature tables on the host."""
    method.place_tables()
