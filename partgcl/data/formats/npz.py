"""Reads a graph from a NumPy ``.npz`` archive: partgcl's own arrays, a SciPy matrix, or gnn-benchmark's layout."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.checks import build_csr_matrix, to_int64_array
from partgcl.data.graph import Graph
from partgcl.errors import InputError
from partgcl.runtime.files import open_archive, read_arrays, translate_parse_errors

_CSR_FIELDS = ("data", "indices", "indptr", "shape")
_CASE_INSENSITIVE_KEYS = ("edge_index", "x", "y", "num_nodes", "edge_weight", *(f"x_{field}" for field in _CSR_FIELDS))


def read_npz(path: Path) -> Graph:
    """Read an archive in any of the three layouts, or OGB's ``data.npz``.

    partgcl's layout has ``edge_index`` and, optionally, ``x`` (or its four CSR arrays), ``y`` and ``num_nodes``. Its
    other non-scalar arrays become attributes.
    """
    with open_archive(path) as archive:
        keys = list(archive)
    if "adj_indptr" in keys or "adj_matrix.indptr" in keys:
        return _read_gnn_benchmark_layout(path)
    if "num_nodes_list" in keys and path.name == "data.npz":
        from partgcl.data.formats.ogb import read_ogb

        return read_ogb(path.parent)
    if "format" in keys and "shape" in keys:
        return Graph.from_adjacency(read_scipy_matrix(path))
    return convert_partgcl_layout(read_arrays(path), path)


def read_scipy_matrix(path: Path) -> sp.sparray:
    """Read a ``scipy.sparse.save_npz`` file as a COO array, and validate its indices, which SciPy does not."""
    with translate_parse_errors(path, "a SciPy sparse matrix", MemoryError):
        matrix = sp.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return sp.coo_array(matrix)


def convert_partgcl_layout(arrays: dict[str, np.ndarray], path: Path) -> Graph:
    """Return the graph of ``arrays``, which were read from ``path``. The dictionary is consumed."""
    for key in list(arrays):  # X and Y are as common as x and y
        if key.lower() in _CASE_INSENSITIVE_KEYS and key.lower() not in arrays:
            arrays[key.lower()] = arrays.pop(key)
    if "edge_index" not in arrays:
        raise InputError(f"{path} has no array named edge_index; it contains {', '.join(arrays) or 'no arrays'}.")
    x = _pop_matrix(arrays, "x", "features")
    edge_index = arrays.pop("edge_index")
    y = arrays.pop("y", None)
    num_nodes = _pop_node_count(arrays)
    attributes = {key: array for key, array in arrays.items() if array.ndim > 0}
    graph = Graph(edge_index, num_nodes, x=x, y=y, attributes=attributes)
    scalar_keys = [key for key in arrays if key not in attributes]
    if scalar_keys:
        graph.notes = (f"scalar arrays were dropped: {', '.join(scalar_keys)}",)
    return graph


def _read_gnn_benchmark_layout(path: Path) -> Graph:
    arrays = read_arrays(path, _is_gnn_benchmark_array)
    arrays = {key.replace("_matrix.", "_").removesuffix("_matrix"): array for key, array in arrays.items()}
    y = _pop_matrix(arrays, "labels", "labels")
    return Graph.from_adjacency(
        _pop_matrix(arrays, "adj", "edges"),
        x=_pop_matrix(arrays, "attr", "features"),
        y=y.toarray() if sp.issparse(y) else y,
    )


def _is_gnn_benchmark_array(key: str) -> bool:
    """Select the numeric arrays. These archives also contain pickled metadata, which must not be read."""
    return key.startswith(("adj_", "attr_", "labels")) and "names" not in key


def _pop_node_count(arrays: dict[str, np.ndarray]) -> int | None:
    num_nodes = arrays.pop("num_nodes", None)
    if num_nodes is None:
        return None
    if num_nodes.size != 1:
        raise InputError(f"num_nodes must be a scalar, not an array of shape {list(num_nodes.shape)}.")
    return to_int64_array("num_nodes", num_nodes).item()


def _pop_matrix(arrays: dict[str, np.ndarray], name: str, description: str) -> Any:
    """Remove and return the matrix ``name``, stored dense or as four CSR arrays. Return None if it is absent."""
    csr_keys = [f"{name}_{field}" for field in _CSR_FIELDS]
    if arrays.keys().isdisjoint(csr_keys):
        return arrays.pop(name, None)
    missing_keys = [key for key in csr_keys if key not in arrays]
    if missing_keys:
        raise InputError(f"The sparse {description} are missing the array(s) {', '.join(missing_keys)}.")
    csr_arrays = [arrays.pop(key) for key in csr_keys]
    return build_csr_matrix(f"The sparse {description} ({', '.join(csr_keys)})", *csr_arrays)
