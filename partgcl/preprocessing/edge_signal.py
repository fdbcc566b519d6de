"""Measures, without labels, how strongly features and structural positions correlate between neighbors.

Each measure is a correlation across edges minus ``STANDARD_ERRORS`` standard errors, so it is 0 for noise.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from partgcl.data.checks import Features
from partgcl.data.edges import iterate_row_blocks
from partgcl.preprocessing.scaling import Scaler
from partgcl.preprocessing.structural import POSITION_COLUMNS, build_random_walk, compute_positions
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

STANDARD_ERRORS = 3
"""The distance from an estimate to its lower confidence bound, in standard errors."""
STRUCTURE_SIGNAL_SCALE = 0.3
"""The signal of structural features whose correlation is 1, in units of one perfectly correlated feature column."""
_MAX_SAMPLED_EDGES = 20_000
_CHUNK_ENTRIES = 1 << 18
_FOLD_COUNT = 10
_MIN_HELD_OUT_EDGES = 2000
_PROBE_COLUMNS = 32
_MIN_RELATIVE_VARIANCE = 1e-9
"""A variance below this fraction of the squared norm of the mean is rounding error."""


def measure_feature_signals(x: Features, scaler: Scaler, adjacency: sp.csr_array) -> dict[str, float]:
    """Return, for each column type in ``scaler``, the sum of its columns' correlations across edges.

    The sum is multiplied by the square root of the column count: after smoothing, many columns also act as random
    projections of the graph, which makes structural features redundant.

    Args:
        x: The unscaled features [N, F].
        scaler: The transform that is applied to ``x``. If it is the identity, all columns count as ``"terms"``.
        adjacency: Symmetric [N, N].
    """
    edge_index, weights = _sample_edges(_extract_upper_triangle(adjacency), _MAX_SAMPLED_EDGES)
    entries_per_row = x.shape[1] if isinstance(x, np.ndarray) else x.nnz / x.shape[0]
    output_slices = scaler.get_output_slices() or {"terms": slice(0, x.shape[1])}
    signals = {}
    for column_type, columns in output_slices.items():

        def read_rows(nodes: np.ndarray, columns: slice = columns) -> Features:
            return scaler(x[nodes])[:, columns]

        dots, variance = _compute_centered_edge_dots(read_rows, edge_index, weights, entries_per_row)
        mean_correlation = _compute_mean_lower_bound(dots, weights) / variance
        column_count = min(columns.stop - columns.start, POSITION_COLUMNS)
        signals[column_type] = mean_correlation * column_count**1.5
    return signals


def measure_structure_correlation(adjacency: sp.csr_array, allocator: ArrayAllocator = IN_MEMORY) -> float:
    """Return the correlation of structural positions across edges that were held out when computing them.

    It is 0 for a random graph of any degree, and near 1 for well-separated communities.

    Args:
        adjacency: Symmetric [N, N].
        allocator: Stores the positions.
    """
    upper = _extract_upper_triangle(adjacency)
    rng = np.random.default_rng(0)
    edge_folds = rng.integers(_FOLD_COUNT, size=upper.nnz)
    required_fold_count = math.ceil(_MIN_HELD_OUT_EDGES * _FOLD_COUNT / max(upper.nnz, 1))
    dots = []
    weights = []
    for fold in range(min(_FOLD_COUNT, required_fold_count)):
        held_out = _select_entries(upper, edge_folds == fold)
        training = _select_entries(upper, edge_folds != fold)
        signs = rng.integers(2, size=(upper.shape[0], _PROBE_COLUMNS), dtype=np.int8) * 2 - 1
        positions = compute_positions(signs, build_random_walk((training + training.T).tocsr()), allocator=allocator)
        edge_index, fold_weights = _sample_edges(held_out, _MAX_SAMPLED_EDGES)
        fold_dots, _ = _compute_centered_edge_dots(positions.__getitem__, edge_index, fold_weights, _PROBE_COLUMNS)
        dots.append(fold_dots)
        weights.append(fold_weights)
    return _compute_mean_lower_bound(np.concatenate(dots), np.concatenate(weights))


def _extract_upper_triangle(adjacency: sp.csr_array) -> sp.coo_array:
    """Return ``sp.triu(adjacency)``, without its temporary coordinates of all entries."""
    blocks = [sp.triu(block, rows.start) for rows, block in iterate_row_blocks(adjacency)]
    return blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="coo")


def _select_entries(matrix: sp.coo_array, mask: np.ndarray) -> sp.coo_array:
    return sp.coo_array((matrix.data[mask], (matrix.row[mask], matrix.col[mask])), matrix.shape)


def _sample_edges(upper: sp.coo_array, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the endpoints [2, M] and weights [M] of distinct edges of positive weight."""
    entries = np.flatnonzero(upper.data)
    if len(entries) > max_count:
        entries = np.sort(np.random.default_rng(0).choice(entries, max_count, replace=False))
    return np.stack([upper.row[entries], upper.col[entries]]), upper.data[entries].astype(np.float64)


def _compute_centered_edge_dots(
    read_rows: Callable[[np.ndarray], Features], edge_index: np.ndarray, weights: np.ndarray, entries_per_row: float
) -> tuple[np.ndarray, float]:
    """Return the dot product [M] of each edge's two centered rows, and the total variance of those rows.

    The variance of constant rows is returned as infinity, so that their correlation is 0.
    """
    edge_count = len(weights)
    if not edge_count:
        return np.empty(0), 1.0
    chunk_count = min(edge_count, math.ceil(edge_count * max(entries_per_row, 1) / _CHUNK_ENTRIES))
    chunks = np.array_split(np.arange(edge_count), chunk_count)
    endpoint_weights = weights / (2 * weights.sum())
    mean = sum(endpoint_weights[chunk] @ read_rows(nodes) for chunk in chunks for nodes in edge_index[:, chunk])
    squared_mean_norm = float(np.square(mean).sum())
    dots = []
    variance = -squared_mean_norm
    for chunk in chunks:
        sources = read_rows(edge_index[0, chunk]).astype(np.float64)
        targets = read_rows(edge_index[1, chunk]).astype(np.float64)
        dots.append((sources * targets).sum(axis=1) - (sources + targets) @ mean + squared_mean_norm)
        variance += endpoint_weights[chunk] @ (sources * sources + targets * targets).sum(axis=1)
    has_variance = variance > _MIN_RELATIVE_VARIANCE * squared_mean_norm
    return np.concatenate(dots), variance if has_variance else math.inf


def _compute_mean_lower_bound(values: np.ndarray, weights: np.ndarray) -> float:
    """Return a lower confidence bound on the weighted mean, or 0 if that is negative."""
    if len(values) < 2:
        return 0.0
    normalized_weights = weights / weights.sum()
    mean = normalized_weights @ values
    standard_error = np.linalg.norm(normalized_weights * (values - mean))
    return max(float(mean - STANDARD_ERRORS * standard_error), 0.0)
