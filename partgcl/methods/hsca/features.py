"""The fixed transforms before and after HSCA's encoders."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from partgcl import schema
from partgcl.clustering.blocks import estimate_clustering_bytes
from partgcl.data import Graph
from partgcl.losses.views import l2_normalize
from partgcl.ops.normalization import ROW_STOCHASTIC, SYMMETRIC, normalize_adjacency
from partgcl.ops.propagation import estimate_propagation_bytes, propagate
from partgcl.ops.row_storage import map_rows, select_compute_device
from partgcl.preprocessing.graph_filter import (
    apply_polynomial_filter,
    build_diffusion_matrix,
    compute_mean_hops,
    filter_at_two_depths,
)
from partgcl.preprocessing.projection import Projection, fit_projection
from partgcl.preprocessing.scaling import Scaler, fit_input_scaler
from partgcl.preprocessing.svd import fit_svd_components, project_features
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.state_dict import StateDict, are_states_equal, convert_to_tensors

_CHUNK_ROWS = 8192
_EMBEDDING_TABLE_COUNT = 4
"""The filtered rows and their centered copy, each of which is twice as wide as the encodings."""
_MOMENT_BYTES = 4 * (8 + 8 + 4)
"""Per squared encoding width: the moments of the filtered rows, and one chunk's term in float64 and in float32."""


class PipelineConfig(Protocol):
    """The settings of ``HSCAConfig`` that a pipeline reads."""

    @property
    def rescale(self) -> bool: ...
    @property
    def use_edge_weight(self) -> bool: ...
    @property
    def feature_width(self) -> int: ...
    @property
    def hops(self) -> int | None: ...
    @property
    def output_hops(self) -> int | None: ...


class Pipeline(ABC):
    """The transforms, applied to one graph.

    A subclass is constructed from ``(config, graph, state, seed, budget)``. It applies ``state``, the result of an
    earlier ``get_state`` with NumPy arrays, or fits new transforms with ``seed`` if that is None. The filters run on
    the device of ``budget`` if they fit, and the fitted transforms are stored on the host.
    """

    filters_first: ClassVar[bool]
    """Whether the graph filter precedes the encoders."""
    x: Tensor
    """The encoders' input [N, F], on the host."""
    edge_reliability: float = 1.0
    """From 0, if neighbors are uncorrelated, to 1."""
    feature_fraction: float = 1.0
    """The fraction of the variance of ``x`` that comes from the graph's own features."""
    clusters_inputs: bool = False
    """Whether the cluster centers apply to ``x`` instead of the embeddings, as in some models of format 1."""

    def __init__(self, config: PipelineConfig, graph: Graph, budget: MemoryBudget | None) -> None:
        self.config = config
        self._budget = budget
        self.adjacency = graph.get_adjacency(config.use_edge_weight)
        self.allocator = graph.allocator

    @abstractmethod
    def get_state(self) -> StateDict:
        """Return the fitted transforms in their stored form."""

    def try_load_state(self, state: StateDict) -> bool:
        """Load ``state`` and return True if that leaves ``x`` unchanged. Otherwise a new pipeline is needed."""
        return are_states_equal(state, self.get_state())

    @property
    @abstractmethod
    def mean_hops(self) -> float:
        """The mean hop count of the filter, weighted by its coefficients."""

    @abstractmethod
    def combine_views(self, first: Tensor, second: Tensor) -> Tensor:
        """Return one encoding [B, D] from the two encoders' outputs."""

    def select_embedding_device(self, width: int) -> torch.device:
        """Return the device on which embeddings [N, width] are computed and clustered."""
        filter_bytes = estimate_propagation_bytes(self.adjacency, width, _EMBEDDING_TABLE_COUNT)
        clustering_bytes = estimate_clustering_bytes(self.adjacency.shape[0], width)
        byte_count = max(filter_bytes + _MOMENT_BYTES * width**2, clustering_bytes)
        return select_compute_device(byte_count, self._budget, self.allocator)

    def compute_embeddings(self, encodings: Tensor, *, fit: bool) -> Tensor:
        """Return the embeddings [N, D] of all nodes, on the device of ``select_embedding_device``.

        Args:
            encodings: [N, D], on any device.
            fit: Whether to refit the transforms that follow the encoders.
        """
        encodings = self._transform_encodings(encodings.to(self.select_embedding_device(encodings.size(1))), fit=fit)
        if not self.config.output_hops:
            return encodings
        matrix = normalize_adjacency(self.adjacency, ROW_STOCHASTIC)
        return propagate(matrix, encodings, self.config.output_hops, allocator=self.allocator)

    def _transform_encodings(self, encodings: Tensor, *, fit: bool) -> Tensor:
        """Return the embeddings [N, D] before ``output_hops``, on the device of ``encodings``."""
        return encodings


class FilterAfterEncoders(Pipeline):
    """The default: project the features, encode each node, filter at two depths, and reduce by PCA.

    Training sees no smoothed features, so it learns what neighbors share and cannot memorize the edges.
    """

    filters_first = False

    def __init__(
        self,
        config: PipelineConfig,
        graph: Graph,
        state: StateDict | None,
        seed: int = 0,
        budget: MemoryBudget | None = None,
    ) -> None:
        super().__init__(config, graph, budget)
        self._embedding_mean: Tensor | None = None
        self._embedding_axes: Tensor | None = None
        if state is None:
            self._projection, self.edge_reliability = fit_projection(
                graph, self.adjacency, rescale=config.rescale, max_width=config.feature_width, seed=seed
            )
        else:
            self._load_state(state)
        self.x = torch.from_numpy(self._projection(graph.require_features(), self.allocator))
        self.feature_fraction = 1 - (self._projection.position_weight or 0) ** 2

    def get_state(self) -> StateDict:
        scaler = schema.SCALER.encode(self._projection.scaler)
        return schema.HSCA_FILTER_AFTER.pack(
            projection=schema.PROJECTION.encode(self._projection, scaler=scaler),
            edge_reliability=self.edge_reliability,
            embedding_mean=self._embedding_mean,
            embedding_axes=self._embedding_axes,
        )

    def try_load_state(self, state: StateDict) -> bool:
        decode = schema.HSCA_FILTER_AFTER.decode
        is_same_input = are_states_equal(decode(state)["projection"], decode(self.get_state())["projection"])
        if is_same_input:
            self._load_state(state)
        return is_same_input

    def _load_state(self, state: StateDict) -> None:
        stored = schema.HSCA_FILTER_AFTER.decode(state)
        projection = schema.PROJECTION.decode(stored["projection"])
        projection["scaler"] = Scaler(**schema.SCALER.decode(projection["scaler"]))
        self._projection = Projection(**projection)
        self.edge_reliability = stored["edge_reliability"]
        self._embedding_mean = convert_to_tensors(stored["embedding_mean"])
        self._embedding_axes = convert_to_tensors(stored["embedding_axes"])

    @cached_property
    def _diffusion_matrix(self) -> sp.csr_array:
        return build_diffusion_matrix(self.adjacency)

    @property
    def mean_hops(self) -> float:
        return compute_mean_hops(self.edge_reliability)

    def combine_views(self, first: Tensor, second: Tensor) -> Tensor:
        return (first + second) / 2

    def _transform_encodings(self, encodings: Tensor, *, fit: bool) -> Tensor:
        filtered = filter_at_two_depths(self._diffusion_matrix, encodings, self.edge_reliability, self.allocator)
        if fit:
            self._embedding_mean = filtered.mean(dim=0).cpu()
            self._embedding_axes = compute_principal_axes(filtered, encodings.size(1), self._embedding_mean).flip(1)
        assert self._embedding_mean is not None
        assert self._embedding_axes is not None
        axes = self._embedding_axes.to(filtered.device)
        bias = -self._embedding_mean.to(filtered.device) @ axes
        return map_rows(lambda rows: torch.addmm(bias, rows, axes), filtered, self.allocator)


class FilterBeforeEncoders(Pipeline):
    """The paper's order, which ``hops`` selects: filter the features once, then encode each node."""

    filters_first = True

    def __init__(
        self,
        config: PipelineConfig,
        graph: Graph,
        state: StateDict | None,
        seed: int = 0,
        budget: MemoryBudget | None = None,
    ) -> None:
        super().__init__(config, graph, budget)
        self._mean: Tensor | None = None
        self._rms_norm: Tensor | None = None
        if state is None:
            self._scaler = fit_input_scaler(graph, config.rescale, center_terms=False)
            self._coefficients = _get_resumed_coefficients(graph) or [0] * (config.hops or 0) + [1]
        else:
            self._load_state(state)

        features = self._scaler(graph.require_features(), self.allocator)
        if state is None:
            self._components = fit_svd_components(features, config.feature_width, seed, self.allocator)
        features = project_features(features, self._components, self.allocator)
        x = torch.from_numpy(self.allocator.map_row_chunks(np.array, features))
        del features
        matrix = normalize_adjacency(self.adjacency, SYMMETRIC)
        device = select_compute_device(estimate_propagation_bytes(matrix, x.size(1), 0), budget, self.allocator)
        x = apply_polynomial_filter(matrix, x.to(device), self._coefficients, self.allocator).cpu()
        if config.rescale:
            x = map_rows(l2_normalize, x, self.allocator)  # before centering, or the degree would dominate each row
            self._standardize_(x)
        self.x = x

    def _standardize_(self, x: Tensor) -> None:
        if self._mean is None:
            self._mean = x.mean(dim=0)
        x -= self._mean
        if self._rms_norm is None:
            self._rms_norm = torch.linalg.vector_norm(x, dim=1).square().mean().sqrt().clamp_min(1e-12)
        x /= self._rms_norm

    def get_state(self) -> StateDict:
        return schema.HSCA_FILTER_BEFORE.pack(
            scaler=schema.SCALER.encode(self._scaler),
            components=self._components,
            coefficients=self._coefficients,
            mean=self._mean,
            rms_norm=self._rms_norm,
            clusters_inputs=self.clusters_inputs,
        )

    def _load_state(self, state: StateDict) -> None:
        stored = schema.HSCA_FILTER_BEFORE.decode(state)
        self._scaler = Scaler(**schema.SCALER.decode(stored["scaler"]))
        self._components = stored["components"]
        self._coefficients = stored["coefficients"]
        self._mean = convert_to_tensors(stored["mean"])
        self._rms_norm = convert_to_tensors(stored["rms_norm"])
        self.clusters_inputs = stored["clusters_inputs"]

    @property
    def mean_hops(self) -> float:
        return float(np.average(range(len(self._coefficients)), weights=self._coefficients))

    def combine_views(self, first: Tensor, second: Tensor) -> Tensor:
        return (l2_normalize(first) + l2_normalize(second)) / 2


def fit_pipeline(config: PipelineConfig, graph: Graph, seed: int, budget: MemoryBudget | None = None) -> Pipeline:
    """Fit the pipeline that ``config`` selects on ``graph``. Without a ``budget`` it runs on the CPU."""
    if config.hops is not None or _get_resumed_coefficients(graph):
        return FilterBeforeEncoders(config, graph, None, seed, budget)
    return FilterAfterEncoders(config, graph, None, seed, budget)


def _get_resumed_coefficients(graph: Graph) -> list[float] | None:
    """Return the filter coefficients with which an unfinished run of format 1 continues."""
    if graph.preparation is None or graph.preparation.fitted is None:
        return None
    return graph.preparation.fitted["coefficients"]


def compute_principal_axes(x: Tensor, count: int, mean: Tensor | float = 0.0) -> Tensor:
    """Return the ``count`` leading eigenvectors [F, <=count] of the second moments about ``mean``, the largest last.

    The moments are computed on the device of ``x``. The result is on the CPU, so its signs do not depend on the device.
    """
    mean = torch.as_tensor(mean).to(x.device)
    moments = x.new_zeros((x.size(1), x.size(1)), dtype=torch.float64)
    for rows in x.split(_CHUNK_ROWS):
        centered = rows - mean
        moments += centered.T @ centered
    return torch.linalg.eigh(moments.cpu()).eigenvectors[:, -count:].float()
