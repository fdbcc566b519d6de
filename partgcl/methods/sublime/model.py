"""The part of SUBLIME that prediction needs."""

from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from partgcl import schema
from partgcl.clustering.assignment import assign_to_centers
from partgcl.data import Graph
from partgcl.data.checks import Features
from partgcl.losses.views import l2_normalize
from partgcl.methods.output import Output
from partgcl.methods.sublime.config import SUBLIMEConfig
from partgcl.methods.sublime.feature_noise import measure_unsmoothed_signal_fraction
from partgcl.methods.sublime.importance_weights import PairImportanceWeights
from partgcl.methods.sublime.learners import FullParameterLearner, Learner, MetricLearner
from partgcl.methods.sublime.view_encoder import BuiltinViewEncoder, ModuleViewEncoder
from partgcl.nn.tables import create_feature_table, place_tables
from partgcl.ops.normalization import SYMMETRIC, normalize_adjacency
from partgcl.ops.row_storage import map_rows
from partgcl.ops.spmm import get_row_indices
from partgcl.preprocessing.knn_graph import build_knn_graph
from partgcl.preprocessing.network_input import scale_features, to_network_input
from partgcl.preprocessing.scaling import Scaler
from partgcl.runtime.available_memory import measure_inference_budget
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.state_dict import (
    StateDict,
    are_states_equal,
    convert_to_arrays,
    convert_to_tensors,
    get_extra_state,
    load_weights,
)

_INFERENCE_ETA = 0.5
# In refinement, the default eta rises linearly with the fraction of the features' signal that needs no smoothing.
_SIGNAL_FRACTION_RANGE = (0.1, 0.25)
_ETA_RANGE = (0.01, 0.25)


class SUBLIMEModel(nn.Module):
    """The encoder, the graph learner and the cluster centers, bound to one graph.

    Args:
        config: The resolved settings.
        graph: The graph that training starts from: the given one, or in inference the k-nearest-neighbor graph.
        scaler: The transform that made ``features``.
        features: The scaled features [N, F].
        device: Where the weights are stored.
        budget: Bounds the memory of the neighbor search.
        components: Stored SVD components of the learner. Default: fit them.
        importance_weights: The weights of pairs in a batch. Only the learner ``fgp`` needs them.

    Attributes:
        x: The encoder's input [N, F]. A custom module gets the unscaled features.
        baseline_adjacency: The weighted edges [N, N] of ``graph``.
        given_adjacency: The edges [N, N] of the initial anchor. In inference there are none.
        initial_recall: The recall of the initial neighbor search, if that was approximate.
        eta: The weight of the learned graph in the output ``mix``.
        centers: The cluster centers [K, D], or None.
    """

    def __init__(
        self,
        config: SUBLIMEConfig,
        graph: Graph,
        scaler: Scaler,
        features: Features,
        device: torch.device,
        budget: MemoryBudget,
        *,
        components: np.ndarray | None = None,
        importance_weights: PairImportanceWeights | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self._graph = graph
        self._set_features(scaler, features)
        self.baseline_adjacency = graph.get_adjacency(config.use_edge_weight)
        given = self.baseline_adjacency if config.mode == "refine" else sp.csr_array(self.baseline_adjacency.shape)
        self.given_adjacency = given
        self.initial_recall = graph.recall
        self.eta = self._resolve_eta(features, given, budget)
        self.centers: Tensor | None = None

        self.encoder: BuiltinViewEncoder | ModuleViewEncoder
        if isinstance(config.encoder, nn.Module):
            self.encoder = ModuleViewEncoder(config.encoder, self.x.shape[1], device)
        else:
            self.encoder = BuiltinViewEncoder(config.network, features, config.width)
        self.learner: Learner
        if config.learner == "fgp":
            assert importance_weights is not None
            neighbors = self._find_feature_neighbors(features, budget)
            self.learner = FullParameterLearner(config, neighbors, given, importance_weights)
        else:
            self.learner = MetricLearner(config, features, components, budget, graph.allocator)
        self.to(device)

    @classmethod
    def from_state_dict(cls, config: SUBLIMEConfig, state: StateDict, graph: Graph, device: torch.device) -> Self:
        """Return a stored model, bound to ``graph``."""
        stored = schema.SUBLIME_MODEL.decode(get_extra_state(state))
        scaler = Scaler(**schema.SCALER.decode(stored["scaler"]))
        features = scale_features(graph, scaler, stored["is_sparse"])
        budget = measure_inference_budget(device)
        if config.mode == "infer":
            graph = config.build_neighbor_graph(graph, features, budget)
        model = cls(config, graph, scaler, features, device, budget, components=stored["components"])
        load_weights(model, state)
        place_tables(model, budget, model.estimate_inference_bytes)
        return model

    def estimate_inference_bytes(self) -> int:
        """Return the memory that ``embed`` needs on the device of the tables, beside those."""
        edge_count = self.baseline_adjacency.nnz + (2 * self.config.k + 1) * self._graph.num_nodes
        return self.encoder.estimate_embedding_bytes(self.x, edge_count)

    def _set_features(self, scaler: Scaler, features: Features) -> None:
        self._scaler = scaler
        self._is_sparse = sp.issparse(features)
        if self.config.network.has_module:
            x = self._graph.require_features()
            features = to_network_input(x, sp.issparse(x), self._graph.allocator)
        self.x = create_feature_table(features)

    def _resolve_eta(self, features: Features, given: sp.csr_array, budget: MemoryBudget) -> float | None:
        config = self.config
        if config.eta is not None or config.output_graph != "mix":
            return config.eta
        if config.mode == "infer":
            return _INFERENCE_ETA
        # The nearest nodes by noisy features are mostly unrelated, and their edges would degrade a good graph.
        fraction = measure_unsmoothed_signal_fraction(features, _normalize(given), self._graph.allocator, budget)
        return round(float(np.interp(fraction, _SIGNAL_FRACTION_RANGE, _ETA_RANGE)), 2)

    def _find_feature_neighbors(self, features: Features, budget: MemoryBudget) -> sp.csr_array:
        config = self.config
        graph = self._graph
        if config.mode == "infer":
            ones = np.ones(graph.edge_index.shape[1])
            return sp.csr_array((ones, tuple(graph.edge_index)), self.baseline_adjacency.shape)
        neighbors, self.initial_recall = build_knn_graph(
            features, config.k, config.exact_limit, budget, graph.allocator
        )
        return neighbors

    def get_extra_state(self) -> StateDict:
        state = schema.SUBLIME_MODEL.pack(
            scaler=schema.SCALER.encode(self._scaler),
            is_sparse=self._is_sparse,
            components=self.learner.components,
            centers=self.centers,
        )
        return convert_to_tensors(state)

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.SUBLIME_MODEL.decode(convert_to_arrays(state))
        self.centers = convert_to_tensors(stored["centers"])
        if are_states_equal(state, self.get_extra_state()):
            return
        scaler = Scaler(**schema.SCALER.decode(stored["scaler"]))
        features = scale_features(self._graph, scaler, stored["is_sparse"])
        self._set_features(scaler, features)
        if isinstance(self.learner, MetricLearner):
            self.learner.set_inputs(features, stored["components"])

    def compute_learned_graph(self) -> sp.csr_array:
        """Return the learner's graph, mixed with the baseline if ``output_graph`` is mix. See ``to_edge_weights``."""
        proposal = self.learner.export(self.given_adjacency)
        matrix = _normalize((proposal + proposal.T) / 2)
        if self.config.output_graph == "mix":
            assert self.eta is not None
            matrix = (1 - self.eta) * _normalize(self.baseline_adjacency) + self.eta * matrix
        return to_edge_weights(matrix)

    def embed(self, edge_weights: sp.csr_array) -> np.ndarray:
        """Return the embeddings [N, D] on the graph ``edge_weights`` [N, N]."""
        return self.encoder.embed(self.x, edge_weights, self._graph.allocator)

    def normalize_embeddings(self, embeddings: np.ndarray) -> Tensor:
        """Return the L2-normalized rows [N, D] that are clustered."""
        return map_rows(l2_normalize, torch.from_numpy(embeddings), self._graph.allocator)

    def predict(self) -> Output:
        """Return the learned graph, the embeddings on it, and the clusters if there are stored centers."""
        edge_weights = self.compute_learned_graph()
        embeddings = self.embed(edge_weights)
        if self.centers is None:
            return Output(embeddings, graph=edge_weights)
        labels, margins = assign_to_centers(self.normalize_embeddings(embeddings), self.centers)
        return Output(embeddings, labels.numpy(), margins.numpy(), edge_weights)


def to_edge_weights(normalized: sp.csr_array) -> sp.csr_array:
    """Rescale a symmetric ``normalized`` adjacency [N, N] so that its diagonal is 1, and remove the diagonal."""
    scale = normalized.diagonal() ** -0.5
    upper = sp.triu(normalized, 1, format="csr")
    upper.data *= scale[get_row_indices(upper)] * scale[upper.indices]
    return upper + upper.T


def _normalize(edge_weights: sp.csr_array) -> sp.csr_array:
    return normalize_adjacency(edge_weights, SYMMETRIC)
