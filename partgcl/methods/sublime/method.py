"""SUBLIME (Liu et al., WWW 2022): learns a graph by contrast with a slowly updated anchor graph."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch_geometric.data import Data

from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.blocks import estimate_clustering_bytes
from partgcl.clustering.graph_kmeans import compute_relevance, sample_nodes
from partgcl.clustering.kmeans import fit_kmeans
from partgcl.data import Graph
from partgcl.errors import InputError
from partgcl.losses import nt_xent
from partgcl.methods.context import TrainingContext
from partgcl.methods.fixed_shape import FixedShapeMethod, StepSettings
from partgcl.methods.louvain import compute_louvain_baseline
from partgcl.methods.output import Output
from partgcl.methods.sublime.anchor import Anchor
from partgcl.methods.sublime.config import SUBLIMEConfig
from partgcl.methods.sublime.importance_weights import PairImportanceWeights
from partgcl.methods.sublime.model import SUBLIMEModel, to_edge_weights
from partgcl.methods.sublime.view_encoder import mask_columns
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.ops.dropout import drop_entries
from partgcl.ops.normalization import SYMMETRIC, AdjacencyNormalization
from partgcl.ops.row_storage import select_compute_device
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, move_rows
from partgcl.preprocessing.network_input import scale_features
from partgcl.preprocessing.scaling import fit_input_scaler
from partgcl.preprocessing.structure_augmentation import has_structure
from partgcl.runtime.device import CPU
from partgcl.runtime.seeding import create_numpy_generator
from partgcl.runtime.state_dict import StateDict, select_submodule_state

_KMEANS_INITIALIZATIONS = 10
_SYMMETRIC_WITHOUT_SELF_LOOPS = AdjacencyNormalization(0.5, 0.5, self_loop_weight=0)
# Caching blocks between the two passes of the loss is worth its memory only if their matmuls are expensive.
_CACHED_BLOCKS = 16
_MAX_UNCACHED_WIDTH = 64


class SUBLIMEMethod(FixedShapeMethod):
    """One encoder embeds each batch on the learner's graph and on the anchor, and NT-Xent aligns the two views.

    Attributes:
        model: The encoder, the learner and the cluster centers.
        projector: The projection head of the contrastive loss.
        anchor: The anchor graph.
    """

    config_type = SUBLIMEConfig
    config: SUBLIMEConfig

    def __init__(self, config: SUBLIMEConfig, graph: Graph, context: TrainingContext) -> None:
        super().__init__(config, graph, context)
        assert config.anchor_cap is not None, "the config must be resolved"
        partition = context.partition
        self._importance_weights = PairImportanceWeights(partition.assignment, partition.chance_together(context.q))
        scaler = fit_input_scaler(graph, config.rescale)
        self.model = SUBLIMEModel(
            config,
            context.training_graph,
            scaler,
            scale_features(graph, scaler),
            context.device,
            context.budget,
            importance_weights=self._importance_weights,
        )
        self.projector = nn.Sequential(
            nn.Linear(self.model.encoder.out_channels, config.width), nn.ReLU(), nn.Linear(config.width, config.width)
        ).to(context.device)
        self.anchor = Anchor(graph.num_nodes, config.anchor_cap)
        self._adjacency = AdjacencyTable(self.model.given_adjacency)
        self.place_tables()
        self._untrained_graph = self.compute_learned_graph() if config.baselines and config.task != "none" else None

    @property
    def adjacency(self) -> AdjacencyTable:
        return self._adjacency

    @property
    def supports_padding(self) -> bool:
        return not self.config.network.has_module and not self.model.learner.get_sparse_parameters()

    def estimate_inference_bytes(self) -> int:
        return self.model.estimate_inference_bytes()

    def configure_optimizers(self) -> tuple[list[Optimizer], list[LRScheduler]]:
        """Return Adam, and for the sparse gradients of the learner ``fgp`` also SparseAdam."""
        learner = self.model.learner
        learning_rate = self.config.learning_rate
        sparse_parameters = learner.get_sparse_parameters()
        # Checkpoints store the optimizer's state by index, so this order is part of their format.
        dense_parameters = [*self.model.encoder.parameters(), *self.projector.parameters()]
        if not sparse_parameters:
            dense_parameters += learner.parameters()
        optimizers: list[Optimizer] = [torch.optim.Adam(dense_parameters, learning_rate, fused=True)]
        if sparse_parameters:
            optimizers.append(torch.optim.SparseAdam(sparse_parameters, learning_rate))
        return optimizers, []

    def on_epoch_start(self, epoch: int) -> None:
        super().on_epoch_start(epoch)
        self.anchor.apply_pending_decay()

    def begin_step(self, batch: Data) -> StepSettings:
        decay = self._get_anchor_decay() if self.training else None
        if decay is not None:
            self.anchor.pending_decay = decay
        initial_weight = float(self.anchor.initial_weight)
        return {"initial_weight": None if initial_weight == 1 else initial_weight, "decay": decay}

    def compute_step_loss(
        self, graph: BatchGraph, initial_weight: Tensor | float | None, decay: Tensor | float | None
    ) -> Tensor:
        config = self.config
        x = move_rows(self.model.x.pull(graph.nodes), self.device)
        learned, anchor = self.build_view_graphs(graph, initial_weight)
        learner_view = self._encode_view(graph, x, learned, config.mask_l)
        anchor_view = self._encode_view(graph, x, anchor, config.mask_a)
        if decay is not None:
            self.anchor.update(graph, learned, decay)
        return nt_xent(
            learner_view,
            anchor_view,
            config.temperature,
            node_mask=graph.node_mask,
            kept_blocks=_CACHED_BLOCKS if config.width > _MAX_UNCACHED_WIDTH else 0,
            with_positive=config.denominator == "with_positive",
            max_block_bytes=self.context.budget.block_bytes,
        )

    def build_view_graphs(
        self, graph: BatchGraph, initial_weight: Tensor | float | None
    ) -> tuple[SparseMatrix, SparseMatrix]:
        """Return a batch's normalized learned graph and anchor [B, B]. Without a weight, the anchor is the initial."""
        proposal = self.model.learner(graph)
        proposal = proposal.with_values(proposal.values / 2)
        learned = SYMMETRIC.apply((proposal + proposal.T).coalesce())

        given = graph.inner
        given = given.with_values(given.values * self._get_importance(graph, given))
        degree = given.sum_rows()
        scales = _SYMMETRIC_WITHOUT_SELF_LOOPS.compute_scales(degree)._replace(diagonal=(degree == 0).float())
        anchor = _SYMMETRIC_WITHOUT_SELF_LOOPS.apply(given, scales)  # only an isolated node has a self-loop
        if initial_weight is not None:
            anchor = self.anchor(graph, anchor, initial_weight)
        return learned, anchor.to(learned.device)

    def _get_importance(self, graph: BatchGraph, matrix: SparseMatrix) -> Tensor | float:
        """With ``fgp`` both views estimate the whole graph. The other learners select among the batch's own nodes."""
        return self._importance_weights(graph.nodes, matrix) if self.config.learner == "fgp" else 1.0

    def _encode_view(self, graph: BatchGraph, x: Rows, adjacency: SparseMatrix, mask_fraction: float) -> Tensor:
        # Sampling the batch has already dropped most cross-part pairs, so they are dropped less often here.
        keep_probability = (1 - self.config.drop_edge) * self._get_importance(graph, adjacency)
        if isinstance(keep_probability, Tensor):
            keep_probability.clamp_max_(1)
        adjacency = drop_entries(adjacency, keep_probability)
        return self.projector(self.model.encoder(mask_columns(x, mask_fraction), adjacency))

    def _get_anchor_decay(self) -> float | None:
        """Return this epoch's decay, or None if the anchor is not updated in it.

        An epoch visits each node once, so ``tau`` is compounded over the steps between two updates of a node.
        """
        config = self.config
        batch_count = self.context.batches_per_epoch
        interval_epochs = max(1, round(config.bootstrap_steps / batch_count))
        if config.tau == 1 or (int(self.current_epoch) + 1) % interval_epochs:
            return None
        return float(config.tau ** (interval_epochs * batch_count / config.bootstrap_steps))

    def compute_learned_graph(self) -> sp.csr_array:
        """Return the symmetric weights [N, N] of ``output_graph``, on a scale where a self-loop would weigh 1."""
        if self.config.output_graph != "anchor":
            return self.model.compute_learned_graph()
        graph = self.adjacency.select_all()
        initial_weight = self.anchor.initial_weight * self.anchor.pending_decay
        anchor = self.anchor(graph, SYMMETRIC.apply(graph.inner), initial_weight)
        return to_edge_weights(anchor.remove_zeros().to(CPU).to_scipy().sorted_indices())

    def compute_output(self, graph: Graph, *, fit: bool) -> Output:
        if not fit:
            return self.predict_from_state(self.config, self.state_dict(), graph, self.device)
        output, self.model.centers = self._embed_and_cluster(self.compute_learned_graph())
        recalls = [recall for recall in (self.model.initial_recall, self.model.learner.recall) if recall is not None]
        if recalls:
            limit = self.config.exact_limit
            self.notes = (
                f"the neighbor search is approximate above {limit:,} nodes; its recall is {min(recalls):.1%}",
            )
        return output

    @classmethod
    def predict_from_state(cls, config: SUBLIMEConfig, state: StateDict, graph: Graph, device: torch.device) -> Output:
        if config.learner == "fgp" or config.output_graph == "anchor":
            raise InputError(
                "learner=fgp and output_graph=anchor hold weights for pairs of the training nodes, so they cannot "
                "predict on a graph. Train with another learner and output_graph."
            )
        return SUBLIMEModel.from_state_dict(config, select_submodule_state(state, "model"), graph, device).predict()

    def _embed_and_cluster(self, edge_weights: sp.csr_array) -> tuple[Output, Tensor | None]:
        """Return the output on the graph ``edge_weights``, and the fitted centers if the task is clustering."""
        cluster_count = self.config.clusters
        embeddings = self.model.embed(edge_weights)
        if cluster_count is None or not np.isfinite(embeddings.sum(dtype=np.float64)):
            return Output(embeddings, graph=edge_weights), None
        allocator = self.graph.allocator
        points = self.model.normalize_embeddings(embeddings)
        rows = points.numpy()
        rng = create_numpy_generator()
        if has_structure(self.graph):
            relevance = compute_relevance(self.model.baseline_adjacency, cluster_count)
            rows = allocator.take_rows(rows, sample_nodes(relevance, cluster_count, rng))
        device = select_compute_device(estimate_clustering_bytes(*rows.shape), self.context.budget, allocator)
        centers = fit_kmeans(torch.from_numpy(rows).to(device), cluster_count, _KMEANS_INITIALIZATIONS, rng).centers
        labels, margins = assign_to_centers(points, centers)
        return Output(embeddings, labels.numpy(), margins.numpy(), edge_weights), centers

    def get_metrics(self) -> dict[str, float]:
        metrics = {
            "anchor_drift": 1 - self.anchor.initial_weight * self.anchor.pending_decay,
            "start_recall": self.model.initial_recall,
            "export_recall": self.model.learner.recall,
            "eta": self.model.eta,
        }
        return {name: value for name, value in metrics.items() if value is not None}

    @torch.no_grad()
    def compute_baselines(self) -> dict[str, Output]:
        if self._untrained_graph is None:
            return {}
        graphs = {"baseline": self.model.baseline_adjacency, "untrained": self._untrained_graph}
        if self.config.clusters is None:  # the downstream classifier reads only the graph
            return {name: Output.without_embeddings(graph=matrix) for name, matrix in graphs.items()}
        baselines = {name: self._embed_and_cluster(matrix)[0] for name, matrix in graphs.items()}
        return baselines | compute_louvain_baseline(self.model.baseline_adjacency, create_numpy_generator())
