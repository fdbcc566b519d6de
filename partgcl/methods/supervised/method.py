"""Cluster-GCN (Chiang et al., KDD 2019): any message-passing network, trained on the labeled nodes of each batch."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch_geometric.data import Data

from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.methods.context import TrainingContext
from partgcl.methods.fixed_shape import FixedShapeMethod, StepSettings
from partgcl.methods.output import Output
from partgcl.methods.supervised.classifier import Classifier
from partgcl.methods.supervised.config import SupervisedConfig
from partgcl.methods.supervised.neighbor_vote import predict_by_neighbor_vote
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.nn.builtin_encoder import BuiltinEncoder
from partgcl.nn.encoder import Encoder
from partgcl.nn.module_encoder import ModuleEncoder
from partgcl.nn.tables import DenseTable
from partgcl.ops.indexing import compact_on_host
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.state_dict import StateDict, select_submodule_state


class SupervisedMethod(FixedShapeMethod):
    """Cross-entropy on each batch's training nodes: softmax for single-label data, sigmoid for multi-label data.

    Attributes:
        model: The encoder with its classes.
        targets: Each node's output column [N], or its 0/1 labels [N, C]. It is -1 outside the training nodes.
    """

    config_type: ClassVar[type[SupervisedConfig]] = SupervisedConfig
    config: SupervisedConfig
    _perturbs_batches: ClassVar[bool] = False

    def __init__(self, config: SupervisedConfig, graph: Graph, context: TrainingContext) -> None:
        super().__init__(config, graph, context)
        y = context.training_graph.y
        assert y is not None, "a classifier's graph has labels"
        train_mask = context.training_graph.attributes["train_mask"]
        is_multilabel = y.ndim == 2
        classes = np.arange(y.shape[1]) if is_multilabel else np.unique(y[train_mask])
        columns = y.astype(np.int8) if is_multilabel else np.where(train_mask, np.searchsorted(classes, y), UNLABELED)
        self.targets = DenseTable(columns)
        partition = context.partition
        self._train_counts = np.bincount(partition.assignment, train_mask, partition.num_parts).astype(np.int64)
        self.model = Classifier(self._create_encoder(len(classes)), classes, is_multilabel, config.logit_temperature)
        if config.use_edge_weight and "edge_weight" in graph.attributes and not self.model.encoder.reads_edge_weight:
            self.notes = ("the encoder does not read edge weights, so it treats all edges of positive weight alike",)
        self._create_tables()
        self.place_tables()
        self.model.encoder.reset_history()

    def _create_tables(self) -> None:
        """Add a subclass's tables, before all are placed."""

    def _create_encoder(self, class_count: int) -> Encoder:
        context = self.context
        if self.config.has_module:
            return ModuleEncoder(self.config, context.training_graph, class_count, context.device)
        return BuiltinEncoder(
            self.config,
            context.training_graph,
            class_count,
            context.device,
            is_full_batch=context.batches_per_epoch == 1,
            is_perturbed=self._perturbs_batches,
        )

    @property
    def adjacency(self) -> AdjacencyTable:
        return self.model.encoder.adjacency

    @property
    def supports_padding(self) -> bool:
        return not self.config.has_module

    def estimate_inference_bytes(self) -> int:
        return self.model.encoder.estimate_inference_bytes()

    def on_train_end(self) -> None:
        self.model.encoder.free_history()

    def configure_optimizers(self) -> tuple[list[Optimizer], list[LRScheduler]]:
        """Return Adam with cosine annealing over the planned epochs."""
        config = self.config
        assert config.weight_decay is not None, "the config must be resolved"
        optimizer = torch.optim.Adam(
            self.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        return [optimizer], [LambdaLR(optimizer, partial(_compute_cosine_factor, self.context))]

    def begin_step(self, batch: Data) -> StepSettings:
        """The batch's weight is its number of training nodes."""
        train_count = int(self._train_counts[batch.part_ids].sum())
        batch.loss_weight = torch.tensor(train_count)
        return {"has_labels": train_count > 0}

    def compute_step_loss(self, graph: BatchGraph, **settings: Any) -> Tensor:
        """Return the mean cross-entropy of the batch's training nodes."""
        if not settings["has_labels"]:
            self.model.encoder.update_history(graph)  # its neighbors will read these rows
            return torch.zeros((), device=self.device, requires_grad=True)
        return self._compute_cross_entropy(
            self._apply_temperature(self.model.encoder(graph)), self._pull_targets(graph)
        )

    def _apply_temperature(self, logits: Tensor) -> Tensor:
        return logits if self.model.temperature == 1 else logits / self.model.temperature

    def _pull_targets(self, graph: BatchGraph) -> Tensor:
        """Return the batch's targets on the device of the weights, with -1 for padding."""
        targets = self.targets.pull(graph.nodes)
        if graph.node_mask is not None:
            targets.masked_fill_(~graph.node_mask.view(-1, *[1] * (targets.dim() - 1)), UNLABELED)
        return copy_to_device(targets, self.device)

    def _compute_cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        is_labeled = (targets != UNLABELED).view(len(targets), -1).any(dim=1)
        logits, targets = compact_on_host(is_labeled, logits, targets)
        if not self.model.is_multilabel:
            total = F.cross_entropy(logits, targets, ignore_index=UNLABELED, reduction="sum")
            return total / is_labeled.sum().clamp_min(1)
        is_known = (targets != UNLABELED).to(logits.dtype)
        binary_targets = targets.clamp_min(0).to(logits.dtype)
        total = F.binary_cross_entropy_with_logits(logits, binary_targets, is_known, reduction="sum")
        return total / is_known.sum().clamp_min(1)

    def compute_output(self, graph: Graph, *, fit: bool) -> Output:
        return self.model.predict(graph)

    def compute_labels(self, graph: Graph) -> np.ndarray:
        return self.model.predict_labels(graph)

    def compute_baselines(self) -> dict[str, Output]:
        if self.model.is_multilabel:
            return {}
        graph = self.graph
        adjacency = graph.get_adjacency(self.config.use_edge_weight)
        labels = predict_by_neighbor_vote(adjacency, np.asarray(graph.y), graph.attributes["train_mask"])
        return {"baseline": Output.without_embeddings(labels)}

    @classmethod
    def predict_from_state(
        cls, config: SupervisedConfig, state: StateDict, graph: Graph, device: torch.device
    ) -> Output:
        model_state = select_submodule_state(state, "model")
        return Classifier.from_state_dict(config, model_state, graph, device, config.logit_temperature).predict(graph)


def _compute_cosine_factor(context: TrainingContext, total_steps: int) -> float:
    epoch, step = divmod(total_steps, context.steps_per_epoch)
    return (1 + math.cos(math.pi * context.compute_progress(epoch, step))) / 2
