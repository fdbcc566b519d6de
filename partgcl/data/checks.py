"""Converts user arrays to the validated dtypes and shapes that ``Graph`` stores."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from partgcl.errors import InputError
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, split_row_chunks

Features: TypeAlias = np.ndarray | sp.csr_array

MAX_NODES = 2**31 - 1
MAX_FEATURES = 2**24
UNLABELED = -1
NUMERIC_DTYPE_KINDS = "biuf"
"""The values of ``np.dtype.kind`` for bool, signed integer, unsigned integer and float."""

# A node count that comes only from a header or the largest id may reach the larger of these two limits.
_MAX_DECLARED_NODES = 10_000_000
_MAX_DECLARED_NODES_PER_EDGE = 100

_MAX_INTEGER_MAGNITUDE = 2.0**62
_MAX_EDGE_WEIGHT = 1e30
_MISSING_LABEL_STRINGS = ("None", "nan", "<NA>")


def to_int64_array(name: str, values: Any) -> np.ndarray:
    """Return ``values`` as int64. Floats must be integer-valued; ``name`` identifies the array in errors."""
    array = np.asarray(values)
    if array.dtype.kind not in NUMERIC_DTYPE_KINDS:
        raise InputError(f"{name} must contain integers, but it has dtype {array.dtype}.")
    if array.dtype.kind == "f":
        is_invalid = ~(np.abs(array) < _MAX_INTEGER_MAGNITUDE) | (array != np.round(array))
        if is_invalid.any():
            raise InputError(f"{name} must contain integers, but it contains {array[is_invalid][0]}.")
    return array.astype(np.int64, copy=False)


def to_edge_index(values: Any) -> np.ndarray:
    """Return ``values`` as an edge index [2, E], int64 unless it is int32. An array [E, 2] has one edge per row."""
    edges = np.asarray(values)
    if edges.dtype != np.int32:
        edges = to_int64_array("edge_index", edges)
    if edges.size == 0:
        return edges.reshape(2, 0)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise InputError(f"edge_index must have shape [2, num_edges], not {list(edges.shape)}.")
    return edges if len(edges) == 2 else edges.T


def check_declared_node_count(num_nodes: int, num_edges: int) -> None:
    """Raise ``InputError`` if ``num_nodes`` is implausible for ``num_edges``. Call it before allocating [N] arrays."""
    if num_nodes > max(_MAX_DECLARED_NODES, _MAX_DECLARED_NODES_PER_EDGE * num_edges):
        raise InputError(
            f"num_nodes={num_nodes:,} exceeds max({_MAX_DECLARED_NODES:,}, {_MAX_DECLARED_NODES_PER_EDGE} * "
            f"num_edges), with num_edges={num_edges:,}, for a graph without features or labels. Correct the header "
            "or the largest node id, or use a CSV edge list, whose ids are remapped to 0..N-1."
        )


def check_edges(edge_index: np.ndarray, num_nodes: int) -> None:
    """Raise ``InputError`` unless ``num_nodes`` is in 1..MAX_NODES and ``edge_index`` [2, E] is in 0..N-1."""
    if not 1 <= num_nodes <= MAX_NODES:
        raise InputError(f"num_nodes must be from 1 to {MAX_NODES:,}, not {num_nodes:,}.")
    # In the unsigned view, a negative id also exceeds num_nodes.
    if edge_index.size and edge_index.view(f"u{edge_index.itemsize}").max() >= num_nodes:
        edge_id, endpoint = np.argwhere((edge_index.T < 0) | (num_nodes <= edge_index.T))[0]
        source, target = edge_index[:, edge_id]
        raise InputError(
            f"Edge {edge_id} of edge_index, {source} -> {target}, references node {edge_index[endpoint, edge_id]}, "
            f"which does not exist: the graph has {num_nodes:,} nodes, with ids from 0 to {num_nodes - 1}."
        )


def to_edge_weights(values: Any, num_edges: int) -> np.ndarray:
    """Return ``values``, of shape [E] or [E, 1], as finite, non-negative float64 weights [E]."""
    if values is None:
        raise InputError("Edge weights were requested, but the graph has no edge_weight.")
    weights = np.asarray(values)
    if weights.dtype.kind not in NUMERIC_DTYPE_KINDS or weights.shape not in ((num_edges,), (num_edges, 1)):
        raise InputError(
            f"edge_weight must contain one number for each of the {num_edges:,} edges, "
            f"but it has shape {list(weights.shape)} and dtype {weights.dtype}."
        )
    weights = weights.ravel().astype(np.float64)
    invalid_edges = np.flatnonzero(~((weights >= 0) & (weights < _MAX_EDGE_WEIGHT)))
    if len(invalid_edges):
        edge_id = invalid_edges[0]
        raise InputError(
            f"edge_weight must be in [0, {_MAX_EDGE_WEIGHT:g}), but edge {edge_id} has weight {weights[edge_id]}."
        )
    return weights


def to_feature_matrix(values: Any, num_nodes: int, allocator: ArrayAllocator = IN_MEMORY) -> Features:
    """Validate node features and convert them to float32.

    Args:
        values: A dense or sparse matrix [N, F], or a vector [N].
        num_nodes: The expected row count N.
        allocator: Allocates the result if a dense matrix must be converted.

    Returns:
        Finite float32 features [N, F]: CSR if ``values`` is sparse, otherwise dense.

    Raises:
        InputError: If the dtype or shape is invalid, or a value is NaN or infinite in float32.
    """
    x = values if sp.issparse(values) else np.asarray(values)
    if x.ndim == 1:
        x = x.reshape(-1, 1)
    if x.dtype.kind not in NUMERIC_DTYPE_KINDS:
        raise InputError(f"The features x must be numeric, but they have dtype {x.dtype}.")
    if x.ndim != 2 or x.shape[0] != num_nodes or x.shape[1] == 0:
        raise InputError(
            f"The features x must have shape [{num_nodes}, num_features], one row per node, not {list(x.shape)}."
        )
    if x.shape[1] > MAX_FEATURES:
        raise InputError(f"The features x have {x.shape[1]:,} columns, but the maximum is {MAX_FEATURES:,}.")
    with np.errstate(over="ignore"):
        x = sp.csr_array(x, dtype=np.float32) if sp.issparse(x) else _to_contiguous_float32(x, allocator)
    stored_values = x.data if sp.issparse(x) else x
    if not all(np.isfinite(chunk).all() for chunk in split_row_chunks(stored_values)):
        rows, columns = _find_nonfinite_entries(x)
        raise InputError(
            f"The features x contain {len(rows):,} NaN or infinite value(s); the first is at node {rows[0]}, "
            f"column {columns[0]}. Replace them, for example with 0 or the column mean."
        )
    return x


def _to_contiguous_float32(x: np.ndarray, allocator: ArrayAllocator) -> np.ndarray:
    if x.dtype == np.float32 and x.flags.c_contiguous:
        return x
    return allocator.map_row_chunks(lambda rows: np.ascontiguousarray(rows, dtype=np.float32), x)


def _find_nonfinite_entries(x: Features) -> tuple[np.ndarray, ...]:
    """Return the row indices and the column indices of the NaN and infinite entries."""
    if isinstance(x, np.ndarray):
        return np.nonzero(~np.isfinite(x))
    entries = x.tocoo()
    return tuple(indices[~np.isfinite(entries.data)] for indices in entries.coords)


def build_csr_matrix(name: str, values: Any, indices: Any, indptr: Any, shape: Any) -> sp.csr_array:
    """Build a float32 CSR matrix from stored arrays, with the full format check that SciPy's kernels rely on.

    Args:
        name: A plural noun phrase that starts the error message, such as "The sparse features".
        values: The stored values [nnz].
        indices: The column index of each value [nnz].
        indptr: The row offsets [rows + 1].
        shape: The row count and the column count.

    Raises:
        InputError: If the arrays are not a valid CSR matrix.
    """
    indices = to_int64_array(name, indices)
    indptr = to_int64_array(name, indptr)
    shape = to_int64_array(name, shape)
    try:
        matrix = sp.csr_array((np.asarray(values, np.float32), indices, indptr), shape=tuple(shape))
        matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} are corrupt: {error}.") from error
    return matrix


def encode_labels(values: Any, num_nodes: int) -> tuple[np.ndarray, list[str] | None]:
    """Encode labels as integers. Negative numbers, NaN and empty strings become ``UNLABELED``.

    Args:
        values: Numbers or strings of shape [N] or [N, 1], or [N, C] for C label columns.
        num_nodes: The expected row count N.

    Returns:
        int64 labels [N] or [N, C], and the name of each class, or None if ``values`` is numeric.

    Raises:
        InputError: If the shape is invalid or a number is not an integer.
    """
    y = np.asarray(values)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim not in (1, 2) or len(y) != num_nodes:
        raise InputError(
            f"The labels y must have one entry for each of the {num_nodes:,} nodes, not shape {list(y.shape)}."
        )
    if y.dtype == object:  # pandas stores strings as objects, with None or NaN for missing values
        y = np.array(["" if str(value) in _MISSING_LABEL_STRINGS else value for value in y.flat]).reshape(y.shape)
    if y.dtype.kind in "US":
        unique_names, y = np.unique(y, return_inverse=True)
        if (
            len(unique_names) and len(unique_names[0]) == 0
        ):  # the empty string sorts first, so the shift maps it to UNLABELED
            y = y - 1
        return y, [name for name in unique_names.astype(str).tolist() if name]
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), UNLABELED, y)
    return np.maximum(to_int64_array("y", y), UNLABELED), None
