"""Fits an affine map of the features that emphasizes the directions in which neighbors correlate."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from partgcl.data import Graph
from partgcl.data.checks import Features
from partgcl.preprocessing.edge_signal import (
    STANDARD_ERRORS,
    STRUCTURE_SIGNAL_SCALE,
    measure_feature_signals,
    measure_structure_correlation,
)
from partgcl.preprocessing.scaling import Scaler, fit_input_scaler, to_dense
from partgcl.preprocessing.structural import POSITION_COLUMNS, STRUCTURAL_FEATURE_COUNT, STRUCTURAL_FEATURE_NAMES
from partgcl.preprocessing.structure_augmentation import remove_appended_structure
from partgcl.preprocessing.svd import fit_svd_components, project_features
from partgcl.runtime.out_of_core import IN_MEMORY, MEMORY_MAPPED, ArrayAllocator, split_row_chunks

_RIDGE = 0.3
"""The regularization of the CCA, as a fraction of the mean variance."""
_TERM_SHRINKAGE = 6
"""The variance of a direction of the terms is divided by this if it is uncorrelated between neighbors."""
_TERM_CONSTANT_SCALE = 2
"""The constant column beside terms is this multiple of their mean row's norm, and at most their standard deviation."""
_MIN_INDICATOR_VARIANCE = 0.01
_MIN_SIGNAL = 1e-4
_FULL_SMOOTHING_AMPLITUDE = 0.5
"""The value of ``correlation * sqrt(mean degree)`` at which the edge reliability reaches 1."""


@dataclass(frozen=True, kw_only=True)
class Projection:
    """Maps a graph's features to ``[scaler(x) @ matrix + offset, position_weight * positions]``."""

    scaler: Scaler
    matrix: np.ndarray
    """float32 [scaled columns, D]. It has no rows if all features are structural."""
    offset: np.ndarray
    """float32 [D]. It centers the output, whose last column is a constant."""
    position_weight: float | None
    """The scale factor of the structural positions, or None if the graph has no structural features."""

    def __call__(self, x: Features, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
        """Project the unscaled features ``x`` [N, F]. ``allocator`` stores the dense result."""
        return allocator.map_row_chunks(self._transform_rows, x)

    def _transform_rows(self, x: Features) -> np.ndarray:
        if self.position_weight is None:
            return self.scaler(x) @ self.matrix + self.offset
        input_features = x[:, :-STRUCTURAL_FEATURE_COUNT]
        positions = to_dense(x[:, -STRUCTURAL_FEATURE_COUNT:])[:, :POSITION_COLUMNS]
        projected = self.scaler(input_features) @ self.matrix + self.offset
        return np.hstack([projected, np.float32(self.position_weight) * positions])


@dataclass(frozen=True)
class _ProjectionBlock:
    """The affine map of one group of columns. Its output is centered, with total variance 1."""

    matrix: np.ndarray
    offset: np.ndarray
    constant: float
    """The block's contribution to the magnitude of the constant column."""
    correlations: np.ndarray
    """Lower confidence bounds on the correlations of its directions across edges."""


def fit_projection(
    graph: Graph, adjacency: sp.csr_array, *, rescale: bool, max_width: int, seed: int
) -> tuple[Projection, float]:
    """Fit the projection of a graph's features, and estimate the reliability of its edges.

    Terms are reduced by SVD and keep their TF-IDF metric. Amounts and indicators have no common metric, so one is
    learned from the edges. These two blocks and the structural positions are weighted by their edge signals.

    Args:
        graph: A prepared graph. Its ``allocator`` stores the per-node intermediates.
        adjacency: Symmetric [N, N].
        rescale: Whether to scale the columns by type first. If False, all columns are treated as terms.
        max_width: The number of SVD components to which a wider block is reduced.
        seed: Seeds the randomized SVD.

    Returns:
        The projection, and the edge reliability from 0 to 1. The reliability is proportional to
        ``correlation * sqrt(mean degree)``, the amplitude of a signal in a neighborhood's mean relative to that of
        independent noise. It is 0 if neighbors correlate in neither features nor communities.
    """
    if graph.feature_names == STRUCTURAL_FEATURE_NAMES:
        positions_only = Projection(
            scaler=Scaler(), matrix=np.zeros((0, 1), np.float32), offset=np.zeros(1, np.float32), position_weight=1.0
        )
        return positions_only, 1.0
    has_structure = bool(graph.preparation and graph.preparation.appended_structure)
    graph = remove_appended_structure(graph)
    scaler = fit_input_scaler(graph, rescale, center_terms=False)
    blocks, signals = _fit_blocks(graph, adjacency, scaler, rescale=rescale, max_width=max_width, seed=seed)

    mean_degree = np.count_nonzero(adjacency.data) / graph.num_nodes
    reliability_scale = math.sqrt(mean_degree) / _FULL_SMOOTHING_AMPLITUDE
    feature_reliability = reliability_scale * max(block.correlations.max() for block in blocks)
    structure_correlation = 0.0
    if has_structure or feature_reliability < 1:
        structure_correlation = measure_structure_correlation(adjacency, allocator=graph.allocator)
    reliability = min(1.0, float(max(feature_reliability, reliability_scale * structure_correlation)))

    structure_signal = STRUCTURE_SIGNAL_SCALE * structure_correlation if has_structure else 0.0
    total_signal = np.sum(signals) + structure_signal
    matrix, offset = _combine_blocks(blocks, np.sqrt(np.array(signals) / total_signal))
    position_weight = math.sqrt(structure_signal / total_signal) if has_structure else None
    return Projection(scaler=scaler, matrix=matrix, offset=offset, position_weight=position_weight), reliability


def _fit_blocks(
    graph: Graph, adjacency: sp.csr_array, scaler: Scaler, *, rescale: bool, max_width: int, seed: int
) -> tuple[list[_ProjectionBlock], list[float]]:
    """Return the tabular block and the term block, each only if it has columns, and their edge signals."""
    allocator = graph.allocator
    signal_by_type = measure_feature_signals(graph.require_features(), scaler, adjacency)
    x = scaler(graph.require_features(), allocator=allocator)
    neighbor_weights = _compute_neighbor_weights(adjacency)
    column_count = x.shape[1]
    term_columns = scaler.get_output_slices().get("terms", slice(column_count, None))
    term_start = term_columns.start if rescale else 0

    blocks = []
    signals = []
    if term_start:
        block = _fit_tabular_block(
            _get_columns(x, slice(term_start)), scaler, neighbor_weights, max_width, seed, allocator
        )
        tabular_signal = signal_by_type.get("amounts", 0) + signal_by_type.get("indicators", 0)
        blocks.append(block)
        signals.append(max(tabular_signal, block.correlations.sum(), _MIN_SIGNAL))
    if term_start < column_count:
        block = _fit_term_block(_get_columns(x, slice(term_start, None)), neighbor_weights, max_width, seed, allocator)
        blocks.append(block)
        signals.append(max(signal_by_type["terms"], _MIN_SIGNAL))
    return blocks, signals


def _combine_blocks(blocks: list[_ProjectionBlock], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the block-diagonal matrix and the offset of the weighted blocks, followed by the constant column."""
    weighted_blocks = list(zip(weights, blocks, strict=True))
    matrix = sp.block_diag([weight * block.matrix for weight, block in weighted_blocks]).toarray()
    offsets = [weight * block.offset for weight, block in weighted_blocks]
    constant = math.hypot(*(weight * block.constant for weight, block in weighted_blocks))
    return np.pad(matrix, ((0, 0), (0, 1))).astype(np.float32), np.hstack([*offsets, constant], dtype=np.float32)


def _fit_term_block(
    x: Features, neighbor_weights: sp.csr_array, max_width: int, seed: int, allocator: ArrayAllocator
) -> _ProjectionBlock:
    """Fit a latent semantic analysis.

    The mean row becomes the constant column, so that rows with little signal stay small after L2 normalization.
    """
    components = fit_svd_components(x, max_width, seed, allocator=allocator)
    mean, covariance, cross_covariance = _compute_moments(
        project_features(x, components, allocator=allocator), neighbor_weights, allocator
    )
    variances = np.diag(covariance).clip(min=1e-30)
    noise_level = STANDARD_ERRORS * _compute_standard_error(neighbor_weights)
    correlations = (np.diag(cross_covariance) / variances - noise_level).clip(min=0)
    weights = np.sqrt((correlations + noise_level) / (correlations + _TERM_SHRINKAGE * noise_level))
    weights /= np.sqrt(variances @ weights**2)
    return _ProjectionBlock(
        matrix=np.diag(weights) if components is None else components * weights,
        offset=-mean * weights,
        constant=min(_TERM_CONSTANT_SCALE * math.sqrt(mean @ mean / variances.sum()), 1),
        correlations=correlations,
    )


def _fit_tabular_block(
    x: Features, scaler: Scaler, neighbor_weights: sp.csr_array, max_width: int, seed: int, allocator: ArrayAllocator
) -> _ProjectionBlock:
    """Fit a canonical correlation analysis (CCA) between the standardized columns of a node and of its neighbors.

    The metric weights each canonical direction by its correlation above the noise level, and adds the Euclidean metric
    at that level. So it is the CCA metric on a large graph, and the Euclidean one if the edges are uninformative.
    """
    column_scales = _compute_standardizing_scales(x, scaler)
    standardized = allocator.map_row_chunks(lambda rows: rows * column_scales, x)
    if sp.issparse(standardized):
        standardized = standardized.tocsr()
    components = fit_svd_components(standardized, max_width + 1, seed, allocator=allocator)
    mean, covariance, cross_covariance = _compute_moments(
        project_features(standardized, components, allocator=allocator), neighbor_weights, allocator
    )

    varying_column_count = max(int(np.count_nonzero(np.diag(covariance) > 1e-12)), 1)
    mean_variance = max(np.trace(covariance) / varying_column_count, 1e-12)
    identity = np.eye(len(covariance))
    eigenvalues, directions = eigh(cross_covariance, covariance + _RIDGE * mean_variance * identity)
    variances = np.einsum("ij,ij->j", directions, covariance @ directions).clip(min=1e-6)
    # The largest eigenvalue of a random symmetric matrix grows with the square root of its size.
    noise_level = min((math.sqrt(2 * varying_column_count) + 1) * _compute_standard_error(neighbor_weights), 1)
    correlations = (eigenvalues / variances - noise_level).clip(min=0)
    metric = (directions * correlations) @ directions.T + noise_level / mean_variance * identity
    cholesky_factor = np.linalg.cholesky(metric)
    cholesky_factor /= math.sqrt(max(np.trace(cholesky_factor.T @ covariance @ cholesky_factor), 1e-30))
    standardized_map = cholesky_factor if components is None else components @ cholesky_factor
    return _ProjectionBlock(
        matrix=column_scales[:, None] * standardized_map,
        offset=-mean @ cholesky_factor,
        constant=1 / varying_column_count,
        correlations=correlations,
    )


def _compute_standardizing_scales(x: Features, scaler: Scaler) -> np.ndarray:
    """Return the factors that give unit variance to the amounts and indicators in ``x``, the output of ``scaler``."""
    scales = np.ones(x.shape[1], np.float32)
    slices = scaler.get_output_slices()
    if "amounts" in slices:
        scales[slices["amounts"]] = scaler.amount_divisor
        scales[slices["amounts"].stop] = 0  # the column of ones
    if "indicators" in slices:
        indicators = slices["indicators"]
        frequencies = sum(chunk[:, indicators].sum(axis=0) for chunk in split_row_chunks(x)) / x.shape[0]
        scales[indicators] = np.maximum(frequencies * (1 - frequencies), _MIN_INDICATOR_VARIANCE) ** -0.5
    return scales


def _get_columns(x: Features, columns: slice) -> Features:
    """Return ``x[:, columns]``, without a copy if that is all of ``x``."""
    start, stop, _ = columns.indices(x.shape[1])
    return x if start == 0 and stop == x.shape[1] else x[:, columns]


def _compute_neighbor_weights(adjacency: sp.csr_array) -> sp.csr_array:
    """Return symmetric weights that sum to 1, in which each node with edges counts equally, so hubs do not dominate."""
    matrix = adjacency.astype(np.float32)
    degree = matrix.sum(axis=1)
    inverse_degree = 1 / np.where(degree > 0, degree, np.inf)
    matrix.data *= inverse_degree.repeat(np.diff(matrix.indptr)) + inverse_degree[matrix.indices]
    matrix.data /= max(2 * np.count_nonzero(degree), 1)
    return matrix


def _compute_standard_error(neighbor_weights: sp.csr_array) -> float:
    """Return the standard deviation of a correlation across these edges, for a column of independent noise."""
    return math.sqrt(2 * np.square(neighbor_weights.data, dtype=np.float64).sum()) or 1.0


def _compute_moments(
    x: np.ndarray, neighbor_weights: sp.csr_array, allocator: ArrayAllocator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean [D], the covariance [D, D], and the symmetric covariance across edges [D, D]."""
    row_count, width = x.shape
    mean = np.asarray(sum(chunk.sum(axis=0, dtype=np.float64) for chunk in split_row_chunks(x)) / row_count)
    centered = allocator.concatenate_chunks(x.shape, lambda rows: x[rows] - mean.astype(np.float32))
    covariance = np.zeros((width, width))
    cross_covariance = np.zeros((width, width))
    for rows in MEMORY_MAPPED.get_row_slices(x.shape):  # chunks bound the temporaries with either allocator
        covariance += centered[rows].T @ centered[rows] / row_count
        cross_covariance += centered[rows].T @ (neighbor_weights[rows] @ centered)
    return mean, covariance, (cross_covariance + cross_covariance.T) / 2
