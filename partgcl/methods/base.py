"""``Method``, the interface between a method and a training loop, and the lookup of its subclasses."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch_geometric.data import Data

from partgcl.data import Graph, read_graph
from partgcl.errors import InputError
from partgcl.methods.config import MethodConfig
from partgcl.methods.context import TrainingContext
from partgcl.methods.loader import BatchLoader
from partgcl.methods.output import Output
from partgcl.nn.encoder import get_module_device
from partgcl.nn.model_checks import evaluation_mode
from partgcl.nn.module_encoder import build_input_data
from partgcl.nn.node_table import NodeTable, find_node_tables
from partgcl.preprocessing.input_schema import InputSchema
from partgcl.runtime.state_dict import StateDict, load_weights
from partgcl.samplers import ClusterData

__all__ = ["Method", "NodeTable", "Output", "TrainingContext", "build_input_data"]

_METHOD_CLASSES: dict[type, type["Method"]] = {}


class Method(nn.Module, ABC):
    """A training method as a plain module. It is complete when constructed, and ``state_dict`` holds all its state.

    A subclass sets ``config_type``, creates its weights on ``context.device`` in ``__init__``, and implements
    ``compute_loss`` and ``compute_output``. The other hooks are optional. Per-node state belongs in ``NodeTable``
    submodules, and state that is not a tensor in torch's ``get_extra_state``.

    Args:
        config: The method's settings, resolved for ``graph``.
        graph: The prepared graph. It has no labels unless ``config.reads_labels``, and then only the training nodes'.
        context: The partition, q, the planned epochs, the device and the memory budget.

    Attributes:
        notes: Decisions that the user should know of. A run prints them and stores them with its metrics.
    """

    config_type: ClassVar[type[MethodConfig]]
    current_epoch: Tensor
    is_output_fitted: Tensor

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "config_type" not in vars(cls):
            return
        if cls.config_type.__module__.startswith("partgcl.") and not cls.__module__.startswith("partgcl."):
            raise InputError(f"{cls.config_type.__name__} is built in. Give {cls.__name__} a subclass of it.")
        _METHOD_CLASSES[cls.config_type] = cls

    def __init__(self, config: Any, graph: Graph, context: TrainingContext) -> None:
        super().__init__()
        self.config = config
        self.graph = graph
        self.context = context
        self.notes: tuple[str, ...] = ()
        self.register_buffer("current_epoch", torch.tensor(0))
        self.register_buffer("is_output_fitted", torch.tensor(False))

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return get_module_device(self)

    def configure_optimizers(self) -> tuple[list[Optimizer], list[LRScheduler]]:
        """Return new optimizers and learning-rate schedulers. Step each of them after every batch."""
        return [torch.optim.Adam(self.parameters())], []

    def on_epoch_start(self, epoch: int) -> None:
        """Prepare the epoch of index ``epoch``, counted from 0. An override must call this method too.

        The built-in trainer calls it without gradients and in evaluation mode.
        """
        self.current_epoch.fill_(epoch)
        self.is_output_fitted.fill_(False)

    @abstractmethod
    def compute_loss(self, batch: Data) -> Tensor:
        """Return the scalar loss of a ``batch`` from ``build_loader``, which may be on any device.

        It may set ``batch.loss_weight`` to an integer tensor: the batch's weight in the epoch's mean loss, and among
        the batches of one distributed step. The default is 1.
        """

    @abstractmethod
    def compute_output(self, graph: Graph, *, fit: bool) -> Output:
        """Return the output on a prepared ``graph``. The caller disables gradients and sets evaluation mode.

        ``fit`` is True only for ``self.graph``. Whatever follows the network, such as cluster centers, is then
        fitted and stored; otherwise the stored values are applied.
        """

    def compute_labels(self, graph: Graph) -> np.ndarray:
        """Return the labels of ``compute_output``, for validation. Override it if they alone cost less."""
        labels = self.compute_output(graph, fit=graph is self.graph).labels
        assert labels is not None, "a classifier predicts labels"
        return labels

    def on_train_end(self) -> None:
        """Free what only training needs. The built-in trainer calls it before the final prediction."""

    def get_metrics(self) -> dict[str, float]:
        """Return the method's own measurements of its training, by name."""
        return {}

    def compute_baselines(self) -> dict[str, Output]:
        """Return the outputs of simpler methods on ``self.graph``, by name, to compare the result with."""
        return {}

    def build_batch_source(self) -> Data:
        """Return the ``Data`` that batches are cut from. Default: the training graph's features, edges and labels."""
        graph = self.context.training_graph
        data = build_input_data(graph, self.config.uses_edge_weight)
        if graph.y is not None:
            data.y = torch.from_numpy(graph.y)
            data.train_mask = torch.from_numpy(graph.attributes["train_mask"])
        return data

    def build_loader(self) -> BatchLoader:
        """Return an iterable over the batches of one epoch, which can be reused for every epoch."""
        partition = self.context.partition
        cluster_data = ClusterData(self.build_batch_source(), partition.num_parts, partitioner=partition)
        return BatchLoader(cluster_data.merge, partition.num_parts, self.context.q, self.config.min_batch_nodes)

    def predict(self, data: Any = None) -> Output:
        """Return the output with the current weights, in the user's node order.

        ``data`` is a graph with the same feature columns, in any form that ``partgcl.load`` accepts. Without it, the
        output is that of the module's own graph, and any cluster centers are fitted again. With it, the centers of
        the last such call are applied, unless an epoch has started since.
        """
        graph = self.graph
        with torch.no_grad(), evaluation_mode(self):
            if data is None or not self.is_output_fitted:
                output = self.compute_output(graph, fit=True)
                self.is_output_fitted.fill_(True)
            if data is not None:
                input_schema = InputSchema.from_graph(graph)
                graph = read_graph(data, column_types=input_schema.column_types)
                graph = input_schema.prepare_graph(graph).with_labels(None, {})
                output = self.compute_output(graph, fit=False)
        output.check_finite()
        return output.to_user_order(graph)

    @classmethod
    def predict_from_state(cls, config: Any, state: StateDict, graph: Graph, device: torch.device) -> Output:
        """Apply a saved model to a prepared ``graph`` without labels.

        The default constructs the method on ``graph`` and loads ``state``, the ``state_dict`` without node tables.
        Override it if the constructor needs labels or does slow work that only training needs.
        """
        method = cls(config, graph, TrainingContext.for_inference(graph, device))
        load_weights(method, state, find_node_tables(method))
        return method.eval().compute_output(graph, fit=False)


def get_method_class(config: MethodConfig) -> type[Method]:
    """Return the ``Method`` whose ``config_type`` is the class of ``config``, or its nearest base class."""
    for config_type in type(config).__mro__:
        package, _, _ = config_type.__module__.rpartition(".")
        if package.startswith("partgcl.methods."):
            import_module(f"{package}.method")  # on demand, because it imports torch
        if config_type in _METHOD_CLASSES:
            return _METHOD_CLASSES[config_type]
    raise InputError(f"No Method subclass has config_type = {type(config).__name__}. Define one, or import it.")
