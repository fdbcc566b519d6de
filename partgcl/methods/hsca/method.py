"""HSCA: hard-sample-aware contrastive graph clustering, reconstructed from the paper's prose (see docs/hsca.md)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch_geometric.data import Data

from partgcl import schema
from partgcl.clustering.assignment import assign_to_centers, select_confident_nodes
from partgcl.clustering.graph_kmeans import MAX_GUIDED_CLUSTERS, GraphSample, cluster_with_edges
from partgcl.clustering.kmeans import fit_kmeans, get_scoring_sample_size
from partgcl.clustering.lloyd import compute_means
from partgcl.clustering.tied_gaussian import fit_discriminant
from partgcl.data import Graph
from partgcl.losses import cluster_loss, hard_sample_loss
from partgcl.losses.views import l2_normalize
from partgcl.methods.context import TrainingContext
from partgcl.methods.fixed_shape import FixedShapeMethod, StepSettings
from partgcl.methods.hsca.config import HSCAConfig
from partgcl.methods.hsca.features import compute_principal_axes, fit_pipeline
from partgcl.methods.hsca.model import HSCAModel
from partgcl.methods.hsca.optimizer import GradientSummingAdam
from partgcl.methods.louvain import compute_louvain_baseline
from partgcl.methods.output import Output
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.nn.node_table import NodeTable
from partgcl.ops.padding import compute_node_mean
from partgcl.ops.row_storage import map_rows
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.seeding import create_numpy_generator
from partgcl.runtime.state_dict import StateDict, select_submodule_state

_MAX_DEFAULT_EDGE_LOSS_WEIGHT = 2.0
_INITIAL_WEIGHT_SCALE = 0.5
_INITIAL_NOISE_SCALE = 0.1
# Without pseudo-labels to filter them, the top-k lists must be shorter than a cluster.
_WARMUP_TOP_K_SCALE = 0.4


class HSCAMethod(FixedShapeMethod):
    """Two linear encoders and a graph filter, trained against the pseudo-labels of their own clustering.

    Attributes:
        model: The encoders, the fixed transforms and the cluster centers.
        cluster_head: Maps a view to the cluster logits of the cluster loss.
        pseudo_labels: Each node's cluster. During the warm-up all nodes are in cluster 0.
        is_confident: Whether each node's pseudo-label is used for weighting. During the warm-up none is.
    """

    config_type = HSCAConfig
    config: HSCAConfig

    def __init__(self, config: HSCAConfig, graph: Graph, context: TrainingContext) -> None:
        super().__init__(config, graph, context)
        assert isinstance(config.clusters, int), "the config must be resolved"
        self.cluster_count = config.clusters
        self._rng = create_numpy_generator()
        pipeline = fit_pipeline(config, graph, int(self._rng.integers(2**32)), context.budget)
        if graph.num_edges and pipeline.edge_reliability < 1:
            self.notes = (
                f"neighbors are weakly correlated, so the edge reliability is {pipeline.edge_reliability:.2f}",
            )

        self.model = HSCAModel(config, graph, pipeline, context.budget)
        if config.start == "pca":
            self._initialize_near_principal_axes()
        self.cluster_head = nn.Linear(config.width, self.cluster_count)
        self.gradient_sums = nn.Module()
        if config.sum_gradients:
            for index, parameter in enumerate(self.parameters()):
                self.gradient_sums.register_buffer(str(index), torch.zeros_like(parameter))
        self.to(context.device)

        self.pseudo_labels = NodeTable(graph.num_nodes, dtype=torch.int64)
        self.is_confident = NodeTable(graph.num_nodes, dtype=torch.bool)
        self._next_refresh_step = config.warmup_steps
        self._top_k_scale = _WARMUP_TOP_K_SCALE
        self._has_refreshed = False
        self._adjacency = AdjacencyTable(pipeline.adjacency)
        self._cluster_baseline()
        self.place_tables()

    @cached_property
    def _principal_axes(self) -> Tensor:
        return compute_principal_axes(self.model.pipeline.x, self.config.width)  # [F, <=D]

    @torch.no_grad()
    def _initialize_near_principal_axes(self) -> None:
        """The two encoders differ by opposite noise, so their mean is the baseline's encoding."""
        width = self.config.width
        axes = self._principal_axes
        rotation = nn.init.orthogonal_(torch.empty(width, axes.size(1)))  # so that Adam treats all axes alike
        noise = torch.randn(width, len(axes)) * _INITIAL_NOISE_SCALE / width**0.5
        encoder: Any
        for encoder, sign in zip(self.model.encoders, (1, -1), strict=True):
            encoder.weight.copy_(_INITIAL_WEIGHT_SCALE * (rotation @ axes.T + sign * noise))
            if encoder.bias is not None:
                encoder.bias.zero_()

    def _cluster_baseline(self) -> None:
        """Cluster the filtered features. If the untrained model computes the same, they give the first labels."""
        config = self.config
        pipeline = self.model.pipeline
        encodings = pipeline.x
        if not pipeline.filters_first:
            encodings = map_rows(lambda rows: rows @ self._principal_axes, pipeline.x, self.graph.allocator)
        embeddings = pipeline.compute_embeddings(encodings, fit=True)
        self._baseline_labels = self._assign_labels(embeddings, [])
        equals_untrained_model = (
            not pipeline.filters_first and config.start == "pca" and config.activation == "identity"
        )
        if equals_untrained_model and not config.warmup_steps:
            self._set_pseudo_labels(embeddings, self._baseline_labels, 0)

    @property
    def edge_loss_weight(self) -> float:
        """The weight of the edge term, with its default filled in."""
        if self.config.edge_loss_weight is not None:
            return self.config.edge_loss_weight
        return _MAX_DEFAULT_EDGE_LOSS_WEIGHT * self.model.pipeline.edge_reliability

    def get_extra_state(self) -> StateDict:
        return schema.HSCA_TRAINING.pack(
            next_refresh_step=int(self._next_refresh_step),
            top_k_scale=self._top_k_scale,
            has_refreshed=self._has_refreshed,
            rng_state=self._rng.bit_generator.state,
        )

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.HSCA_TRAINING.decode(state)
        self._next_refresh_step = stored["next_refresh_step"]
        self._top_k_scale = stored["top_k_scale"]
        self._has_refreshed = stored["has_refreshed"]
        self._rng.bit_generator.state = stored["rng_state"]

    @property
    def adjacency(self) -> AdjacencyTable:
        return self._adjacency

    def configure_optimizers(self) -> tuple[list[Optimizer], list[LRScheduler]]:
        """Return Adam. With ``sum_gradients`` it steps on the sum of all gradients so far."""
        learning_rate = self.config.learning_rate
        if self.config.sum_gradients:
            return [GradientSummingAdam(self.parameters(), self.gradient_sums, learning_rate)], []
        return [torch.optim.Adam(self.parameters(), learning_rate, fused=True)], []

    @torch.no_grad()
    def on_epoch_start(self, epoch: int) -> None:
        """Refresh the pseudo-labels if ``refresh_steps`` batches have passed since the last time."""
        super().on_epoch_start(epoch)
        step = epoch * self.context.batches_per_epoch
        if step >= self._next_refresh_step:
            embeddings = self.model.compute_embeddings(fit=True)
            self._set_pseudo_labels(embeddings, self._assign_labels(embeddings, self._get_previous_labels()), step)
            self._has_refreshed = True

    def _set_pseudo_labels(self, embeddings: Tensor, labels: np.ndarray, step: int) -> None:
        centers = compute_means(embeddings, torch.from_numpy(labels), self.cluster_count)
        self.pseudo_labels.push_all(torch.from_numpy(labels))
        self.is_confident.push_all(select_confident_nodes(embeddings, centers, self.config.confident_share))
        self._next_refresh_step = step + self.config.refresh_steps
        self._top_k_scale = 1.0

    def compute_views(self, n_id: Tensor) -> list[Tensor]:
        """Return the two L2-normalized views [B, D] of the nodes ``n_id`` [B]."""
        return [l2_normalize(encoding) for encoding in self.model(self.model.inputs.pull(n_id))]

    def begin_step(self, batch: Data) -> StepSettings:
        assert self.config.top_k_share is not None, "the config must be resolved"
        return {"top_k": float(max(1, round(self.config.top_k_share * self._top_k_scale * batch.node_count)))}

    def compute_step_loss(self, graph: BatchGraph, top_k: Tensor | float) -> Tensor:
        config = self.config
        assert config.temperature is not None, "the config must be resolved"
        node_mask = graph.node_mask
        z1, z2 = self.compute_views(graph.nodes)
        edges = graph.inner.to(z1.device)
        loss = hard_sample_loss(
            z1 - compute_node_mean(z1, node_mask) if config.centre else z1,
            z2 - compute_node_mean(z2, node_mask) if config.centre else z2,
            copy_to_device(self.pseudo_labels.pull(graph.nodes), z1.device),
            copy_to_device(self.is_confident.pull(graph.nodes), z1.device),
            node_mask=node_mask,
            temperature=config.temperature,
            top_k=top_k if isinstance(top_k, Tensor) else int(top_k),
            beta=config.beta,
            deviation_weight=config.deviation_weight,
            weighting=config.weighting,
            topk_positives=config.topk_positives,
            edge_index=torch.stack([edges.rows, edges.columns]),
            edge_weight=edges.values,
            edge_loss_weight=self.edge_loss_weight,
            max_block_bytes=self.context.budget.block_bytes,
        )
        return loss + cluster_loss(z1, z2, self.cluster_head, node_mask=node_mask) if config.cluster_loss else loss

    def compute_output(self, graph: Graph, *, fit: bool) -> Output:
        if not fit:
            return self.predict_from_state(self.config, self.state_dict(), graph, self.device)
        embeddings = self.model.compute_embeddings(fit=True)
        self.model.metric, self.model.centers = self._fit_clusters(embeddings, self._get_previous_labels())
        return self.model.assign_clusters(embeddings)

    @classmethod
    def predict_from_state(cls, config: HSCAConfig, state: StateDict, graph: Graph, device: torch.device) -> Output:
        model = HSCAModel.from_state_dict(config, select_submodule_state(state, "model"), graph, device)
        return model.assign_clusters(model.compute_embeddings(fit=False))

    def get_metrics(self) -> dict[str, float]:
        return {
            "mean_hops": self.model.pipeline.mean_hops,
            "edge_reliability": self.model.pipeline.edge_reliability,
            "edge_loss_weight": self.edge_loss_weight,
        }

    def compute_baselines(self) -> dict[str, Output]:
        baselines = {"baseline": Output.without_embeddings(self._baseline_labels)}
        if self.config.louvain_baseline:
            baselines |= compute_louvain_baseline(self.model.pipeline.adjacency, self._rng)
        return baselines

    def _get_previous_labels(self) -> list[np.ndarray]:
        if self._has_refreshed:
            return [self._baseline_labels, self.pseudo_labels.values.numpy(force=True)]
        return [self._baseline_labels]

    def _assign_labels(self, embeddings: Tensor, previous_labels: list[np.ndarray]) -> np.ndarray:
        metric, centers = self._fit_clusters(embeddings, previous_labels)
        labels, _ = assign_to_centers(embeddings, centers, metric)
        return labels.cpu().numpy()

    def _fit_clusters(self, embeddings: Tensor, previous_labels: list[np.ndarray]) -> tuple[Tensor | None, Tensor]:
        """Return a metric and cluster centers. ``previous_labels`` compete with new k-means initializations."""
        config = self.config
        pipeline = self.model.pipeline
        count = self.cluster_count
        rng = self._rng
        if config.kmeans_by_edges and count < MAX_GUIDED_CLUSTERS:
            sample = GraphSample(pipeline.adjacency, count, pipeline.edge_reliability, pipeline.feature_fraction, rng)
            return cluster_with_edges(
                embeddings, count, config.kmeans_starts, rng, sample, previous_labels, use_mixture=config.mixture
            )
        clustering = fit_kmeans(embeddings, count, config.kmeans_starts, rng, previous_labels)
        if not config.mixture:
            return None, clustering.centers
        nodes = np.sort(rng.permutation(len(embeddings))[: get_scoring_sample_size(count)])
        return fit_discriminant(embeddings[nodes], clustering.labels[nodes], count)
