"""DwGCL (Chen et al. 2020, arXiv:2012.07437): contrastive regularization where little label information arrives."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from partgcl import schema
from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.losses.distribution import ContrastivePairs, distribution_loss
from partgcl.methods.dwgcl.augmentation import sample_perturbation
from partgcl.methods.dwgcl.config import DwGCLConfig
from partgcl.methods.dwgcl.information_gain import (
    build_class_distributions,
    compute_group_pagerank,
    compute_information_gain,
    compute_node_weights,
    compute_prototype_similarity,
    scale_columns_by_max,
)
from partgcl.methods.dwgcl.pair_sampling import (
    RankRanges,
    get_rank_ranges,
    sample_random_pairs,
    select_pairs_by_distance,
)
from partgcl.methods.fixed_shape import StepSettings
from partgcl.methods.output import Output
from partgcl.methods.supervised.method import SupervisedMethod
from partgcl.nn.batch_graph import BatchGraph
from partgcl.nn.perturbation import Perturbation
from partgcl.nn.tables import DenseTable
from partgcl.ops.hashing import draw_permutation
from partgcl.ops.indexing import compact_on_host, is_false_on_host
from partgcl.ops.padding import count_real_rows
from partgcl.ops.sparse_matrix import SparseMatrix, move_rows
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.state_dict import StateDict

_DEFAULT_BATCH_HOPS = 4
_MAX_COUNTED_NEGATIVES = 1_000_000


class DwGCLMethod(SupervisedMethod):
    """Cross-entropy on the clean batch, plus KL terms from the predictions on a perturbed batch to the clean ones.

    Attributes:
        tig: The topology information gain [N].
        node_weights: Each node's weight [N] in the contrastive loss.
    """

    config_type = DwGCLConfig
    config: DwGCLConfig
    _perturbs_batches = True
    _negative_counts: Tensor

    def _create_tables(self) -> None:
        config = self.config
        pagerank = self._compute_class_pagerank()  # [N, C]
        self.tig = compute_information_gain(pagerank, config.tig_lambda)
        self._profiles = DenseTable(scale_columns_by_max(pagerank, self.graph.allocator))

        tig_weights = compute_node_weights(self.tig, config.w_min, config.w_max)
        uniform_weights = np.full_like(tig_weights, (config.w_min + config.w_max) / 2)
        self.node_weights = tig_weights if config.node_weights == "tig" else uniform_weights
        exponent = config.sharpen if config.perturb == "tig" else 0
        self._perturbation_weights = DenseTable(tig_weights.astype(np.float64) ** exponent)
        self._loss_weights = DenseTable(self.node_weights)

        self._full_batch_pairs: ContrastivePairs | None = None
        # The numbers of negatives between two training nodes, and of those within one class.
        self.register_buffer(
            "_negative_counts", torch.zeros(2, dtype=torch.int64, device=self.device), persistent=False
        )

    def _compute_class_pagerank(self) -> np.ndarray:
        config = self.config
        graph = self.context.training_graph
        train_nodes = np.flatnonzero(graph.attributes["train_mask"])
        shape = (graph.num_nodes, len(self.model.classes))
        distributions = build_class_distributions(train_nodes, self.targets.values.numpy()[train_nodes], shape)
        adjacency = graph.get_adjacency(config.use_edge_weight)
        pagerank = compute_group_pagerank(
            adjacency, distributions, config.restart, graph.allocator, self.context.budget
        )
        if config.prototype:
            pagerank *= compute_prototype_similarity(
                self.model.encoder.x.to_host_array(), distributions, graph.allocator
            )
        return pagerank

    def get_extra_state(self) -> StateDict:
        negative_count, same_class_count = self._negative_counts.tolist()
        return schema.DWGCL_TRAINING.pack(negative_count=negative_count, same_class_negative_count=same_class_count)

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.DWGCL_TRAINING.decode(state)
        self._negative_counts.copy_(torch.tensor([stored["negative_count"], stored["same_class_negative_count"]]))

    def get_metrics(self) -> dict[str, float]:
        negative_count, same_class_count = self._negative_counts.tolist()
        return {"same_class_negatives": same_class_count / negative_count} if negative_count else {}

    def compute_output(self, graph: Graph, *, fit: bool) -> Output:
        output = super().compute_output(graph, fit=fit)
        return replace(output, node_values={"tig": self.tig, "node_weights": self.node_weights}) if fit else output

    def get_contrastive_weight(self, step: int) -> float:
        """Return the weight of the contrastive loss at ``step`` of the current epoch.

        It starts after a warm-up, so that validation can select an earlier epoch if the contrast lowers accuracy.
        """
        config = self.config
        if not config.warmup:
            return config.cl_weight
        progress = self.context.compute_progress(int(self.current_epoch), step)
        ramp = (progress / config.warmup - 1) / 2
        return config.cl_weight * min(max(ramp, 0), 1)

    def begin_step(self, batch: Data) -> StepSettings:
        contrastive_weight = float(self.get_contrastive_weight(batch.step))
        if not contrastive_weight:
            return super().begin_step(batch)
        batch.loss_weight = torch.tensor(batch.node_count)
        return {
            "contrastive_weight": contrastive_weight,
            "ranks": get_rank_ranges(self.config, batch.node_count),
            "samples_anchors": 2 * self.config.anchors < batch.node_count < len(self.tig),
        }

    def compute_step_loss(self, graph: BatchGraph, **settings: Any) -> Tensor:
        if "contrastive_weight" not in settings:
            return super().compute_step_loss(graph, **settings)
        config = self.config
        device = self.device
        targets = self._pull_targets(graph)
        outputs = self.model.encoder.run_clean_and_perturbed(graph, self._sample_perturbation(graph))
        clean_logits, perturbed_logits = map(self._apply_temperature, outputs)
        cross_entropy = self._compute_cross_entropy(clean_logits, targets)

        # With the nodes sorted by global id, ties between them are broken the same way in every batch. Padding stays
        # last, because it has the largest id.
        nodes, order = graph.nodes.sort(stable=True)
        pairs = self._select_pairs(graph, nodes, order, settings["ranks"], settings["samples_anchors"])
        order = copy_to_device(order, device)
        if pairs is not None:
            self._count_negatives(targets[order], pairs)
        contrastive_loss = distribution_loss(
            perturbed_logits.index_select(0, order),
            clean_logits.detach()[order],
            copy_to_device(self._loss_weights.pull(nodes), device),
            pairs,
            config.mu1,
            config.mu2,
            graph.node_mask,
        )
        return cross_entropy + settings["contrastive_weight"] * contrastive_loss

    def _sample_perturbation(self, graph: BatchGraph) -> Perturbation | None:
        config = self.config
        if config.perturb == "none":
            return None
        return sample_perturbation(
            graph.inner,
            self._perturbation_weights.pull(graph.nodes),
            graph.node_mask,
            sigma=config.sigma,
            max_add=config.max_add,
            max_rm=config.max_rm,
            mask_rate=config.mask_rate,
            spread=config.spread,
        )

    def _select_pairs(
        self, graph: BatchGraph, nodes: Tensor, order: Tensor, ranks: RankRanges, samples_anchors: bool
    ) -> ContrastivePairs | None:
        """Return pairs of indices into ``nodes`` [B], which are the rows ``order`` [B] of ``graph``."""
        config = self.config
        device = self.device
        node_mask = graph.node_mask
        if config.pairs == "none":
            return None
        if graph.is_whole_graph and self._full_batch_pairs and self._full_batch_pairs.anchors.device == device:
            return self._full_batch_pairs

        if samples_anchors:
            anchors = draw_permutation(len(nodes), device, node_mask)[: config.anchors].sort().values
        else:
            anchors = torch.arange(len(nodes), device=device)
            anchors = anchors.minimum(count_real_rows(anchors, node_mask) - 1)  # padding repeats the last node
        if config.pairs == "random":
            pairs = sample_random_pairs(ranks, len(nodes), anchors, node_mask)
        else:
            inner = graph.inner
            new_ids = order.argsort()
            adjacency = SparseMatrix.from_entries(
                new_ids[inner.rows], new_ids[inner.columns], inner.values, inner.shape
            )
            pairs = select_pairs_by_distance(
                config,
                ranks,
                adjacency.to(device),
                copy_to_device(self._profiles.pull(nodes), device),
                move_rows(self.model.encoder.x.pull(nodes), device),
                anchors,
                max_hops=config.max_hops or (None if graph.is_whole_graph else _DEFAULT_BATCH_HOPS),
                node_mask=node_mask,
                max_block_bytes=self.context.budget.block_bytes,
            )
            if graph.is_whole_graph:
                self._full_batch_pairs = pairs
        return pairs if samples_anchors else replace(pairs, anchor_mask=node_mask)

    def _count_negatives(self, classes: Tensor, pairs: ContrastivePairs) -> None:
        is_counting = self._negative_counts[0] < _MAX_COUNTED_NEGATIVES
        if is_false_on_host(is_counting):
            return
        classes = classes.short()
        anchor_classes = classes[pairs.anchors]
        is_counted = (anchor_classes != UNLABELED) & is_counting
        if pairs.anchor_mask is not None:
            is_counted &= pairs.anchor_mask
        is_counted, anchor_classes, negatives = compact_on_host(is_counted, is_counted, anchor_classes, pairs.negatives)
        negative_classes = classes.index_select(0, negatives.flatten()).view(negatives.shape)
        is_labeled = (negative_classes != UNLABELED) & is_counted[:, None]
        is_same_class = is_labeled & (negative_classes == anchor_classes[:, None])
        self._negative_counts += torch.stack([is_labeled.count_nonzero(), is_same_class.count_nonzero()])
