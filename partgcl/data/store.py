"""Reads and writes the graph store: a directory with nodes sorted by part, so that a batch is q sequential reads.

The ``.npy`` files are memory-mapped, never loaded: ``x.npy`` contains dense features, ``graph.edge_index.npy`` the
edges as given, and ``graph.indptr.npy`` and ``graph.indices.npy`` their symmetric CSR adjacency. ``graph.npz`` contains
the other arrays, like any ``.npz`` graph, plus ``user_rows`` (each node's row index in the user's order) and
``part_sizes``. ``store.json`` contains the format version and the metadata, including all strings.

In formats 1 and 2, ``graph.npz`` contains ``edge_index``, and the adjacency is computed in memory.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.column_types import decode_column_types, encode_column_types
from partgcl.data.edges import Edges
from partgcl.data.formats.npz import convert_partgcl_layout
from partgcl.data.graph import MASK_NAMES, Graph
from partgcl.data.split import find_split_mask
from partgcl.errors import InputError, check_format_version
from partgcl.runtime.files import read_arrays, read_bytes, translate_parse_errors
from partgcl.runtime.out_of_core import MEMORY_MAPPED
from partgcl.schema import check_keys

FORMAT_VERSION = 3
_METADATA_FILE = "store.json"
_ARRAYS_FILE = "graph.npz"
_FEATURES_FILE = "x.npy"
_EDGE_FILES = ("graph.edge_index.npy", "graph.indptr.npy", "graph.indices.npy")
_METADATA_KEYS = (
    "store_format",
    "class_names",
    "feature_names",
    "synthetic",
    "ids",
    "id_dtype",
    "column_types",
    "has_dense_features",
    "fingerprint",
)
"""The exact keys of ``store.json``. They are part of the file format, independent of ``Graph``'s attribute names."""


def is_store(directory: Path) -> bool:
    """Return whether ``directory`` contains the required files of a store."""
    return (directory / _METADATA_FILE).is_file() and (directory / _ARRAYS_FILE).is_file()


def write_store(directory: Path, graph: Graph, assignment: np.ndarray) -> None:
    """Write ``graph`` as a store. An existing store is replaced only after the new one is complete.

    Args:
        directory: The output directory. Files in it that are not part of a store are preserved.
        graph: The graph to write.
        assignment: Each node's part [N].
    """
    node_order = assignment.argsort(kind="stable")
    arrays = _build_arrays(graph, assignment, node_order)
    edges = Edges(node_order.argsort().astype(np.int32)[graph.edge_index], graph.num_nodes)
    metadata = _build_metadata(graph, node_order, edges.fingerprint)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=f".{directory.name}-") as temporary_directory:
        staging_directory = Path(temporary_directory, "new")
        staging_directory.mkdir()
        np.savez(staging_directory / _ARRAYS_FILE, allow_pickle=False, **arrays)
        for name, array in zip(
            _EDGE_FILES, (edges.index, edges.adjacency.indptr, edges.adjacency.indices), strict=True
        ):
            np.save(staging_directory / name, array)
        if isinstance(graph.x, np.ndarray):
            _write_dense_features(staging_directory / _FEATURES_FILE, graph.x, node_order)
        (staging_directory / _METADATA_FILE).write_text(json.dumps(metadata))
        if directory.exists():
            _copy_user_files(directory, staging_directory)
        _replace_directory(directory, staging_directory, backup_directory=Path(temporary_directory, "old"))


def _build_arrays(graph: Graph, assignment: np.ndarray, node_order: np.ndarray) -> dict[str, np.ndarray]:
    """Return the contents of ``graph.npz``, with nodes in ``node_order`` [N]."""
    arrays = {}
    for mask_name in MASK_NAMES:
        mask = find_split_mask(graph, mask_name.removesuffix("_mask"))
        if mask is not None:
            arrays[mask_name] = mask[node_order]
    if graph.y is not None:
        arrays["y"] = graph.y[node_order]
    arrays["num_nodes"] = np.array(len(node_order))
    arrays["user_rows"] = node_order if graph.user_rows is None else graph.user_rows[node_order]
    arrays["part_sizes"] = np.bincount(assignment)
    if "edge_weight" in graph.attributes:
        arrays["edge_weight"] = graph.attributes["edge_weight"]
    if graph.x is not None and sp.issparse(graph.x):
        x: sp.csr_array = graph.x[node_order]
        arrays["x_data"] = x.data
        arrays["x_indices"] = x.indices
        arrays["x_indptr"] = x.indptr
        arrays["x_shape"] = np.asarray(x.shape)
    return arrays


def _build_metadata(graph: Graph, node_order: np.ndarray, fingerprint: str) -> dict[str, Any]:
    """Return the contents of ``store.json``, with nodes in ``node_order`` [N]."""
    return {
        "store_format": FORMAT_VERSION,
        "class_names": graph.class_names,
        "feature_names": graph.feature_names,
        "synthetic": graph.is_synthetic,
        "ids": None if graph.ids is None else graph.ids[node_order].tolist(),
        "id_dtype": graph.id_dtype,
        "column_types": encode_column_types(graph.column_types),
        "has_dense_features": isinstance(graph.x, np.ndarray),
        "fingerprint": fingerprint,
    }


def _write_dense_features(path: Path, x: np.ndarray, node_order: np.ndarray) -> None:
    """Write ``x[node_order]`` as a float32 ``.npy`` file, one chunk of rows at a time."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": x.shape})
        for row_slice in MEMORY_MAPPED.get_row_slices(x.shape):
            file.write(np.ascontiguousarray(x[node_order[row_slice]], "<f4").data)


def _copy_user_files(source_directory: Path, target_directory: Path) -> None:
    for path in source_directory.iterdir():
        if path.name in (_METADATA_FILE, _ARRAYS_FILE, _FEATURES_FILE, *_EDGE_FILES):
            continue
        if path.is_dir():
            shutil.copytree(path, target_directory / path.name)
        else:
            shutil.copy2(path, target_directory / path.name)


def _replace_directory(directory: Path, staging_directory: Path, backup_directory: Path) -> None:
    """Rename ``staging_directory`` to ``directory``. If that is interrupted, restore the previous ``directory``."""
    try:
        if directory.exists():
            directory.rename(backup_directory)
        staging_directory.rename(directory)
    finally:
        if backup_directory.exists() and not directory.exists():
            backup_directory.rename(directory)


def read_store(directory: Path) -> Graph:
    """Return the graph in ``directory``, with its nodes sorted by part and its edges and dense features memory-mapped.

    Raises:
        InputError: If a file is corrupt, the format version is unsupported, ``store.json`` has a missing or unknown
            key, or the files are inconsistent.
    """
    with translate_parse_errors(directory, "a graph store"):
        metadata = _read_metadata(directory)
        graph = _read_arrays_and_edges(directory, metadata)
        user_rows = graph.attributes.pop("user_rows")
        part_sizes = graph.attributes.pop("part_sizes")
        if (directory / _FEATURES_FILE).exists():
            graph.x = np.asarray(np.lib.format.open_memmap(directory / _FEATURES_FILE, "r"))
        elif metadata["has_dense_features"] or (metadata["feature_names"] and graph.x is None):
            raise InputError(f"The store {directory} lacks its features, {_FEATURES_FILE}. Convert the graph again.")
        ids = metadata["ids"]
        if not _is_consistent(graph, user_rows, part_sizes, ids):
            raise InputError(
                f"The files of the store {directory} are inconsistent: they do not describe the same "
                f"{graph.num_nodes:,} nodes. Convert the graph again."
            )
        graph.allocator = MEMORY_MAPPED
        graph.user_rows = user_rows
        graph.assignment = np.arange(len(part_sizes)).repeat(part_sizes)
        graph.ids = None if ids is None else np.array(ids, dtype=object)
        graph.class_names = metadata["class_names"]
        graph.feature_names = metadata["feature_names"]
        graph.column_types = decode_column_types(metadata["column_types"])
        graph.id_dtype = metadata["id_dtype"]
        graph.is_synthetic = metadata["synthetic"]
    return graph


def _read_arrays_and_edges(directory: Path, metadata: dict[str, Any]) -> Graph:
    """Return the graph of ``graph.npz`` and the edge files. Raises ``ValueError`` if the adjacency is corrupt."""
    path = directory / _ARRAYS_FILE
    arrays = read_arrays(path)
    if metadata["store_format"] in (1, 2):
        return convert_partgcl_layout(arrays, path)
    # Copy-on-write mappings are writable arrays, which torch and Numba accept like those in memory.
    edge_index, indptr, indices = (np.asarray(np.lib.format.open_memmap(directory / name, "c")) for name in _EDGE_FILES)
    graph = convert_partgcl_layout(arrays | {"edge_index": edge_index}, path)
    adjacency = sp.csr_array((np.ones(len(indices), bool), indices, indptr), shape=(graph.num_nodes, graph.num_nodes))
    adjacency.check_format(full_check=True)
    graph.edges.adjacency = adjacency
    if graph.fingerprint != metadata["fingerprint"]:
        raise ValueError(f"its adjacency does not match the fingerprint in {_METADATA_FILE}")
    return graph


def _read_metadata(directory: Path) -> dict[str, Any]:
    """Return the contents of ``store.json`` after checking its format version and its keys."""
    path = directory / _METADATA_FILE
    metadata = json.loads(read_bytes(path))
    if not isinstance(metadata, dict):
        raise InputError(f"{path} must contain a JSON object, not {type(metadata).__name__}. Convert the graph again.")
    if "store_format" in metadata:  # checked first, because a newer format may have other keys
        check_format_version(directory, "store", metadata["store_format"], FORMAT_VERSION)
    if metadata.get("store_format") == 1:
        metadata |= {"id_dtype": None, "column_types": None, "has_dense_features": None}
    if metadata.get("store_format") in (1, 2):
        metadata |= {"fingerprint": None}
    check_keys(f"metadata {path}", metadata, _METADATA_KEYS)
    return metadata


def _is_consistent(graph: Graph, user_rows: np.ndarray, part_sizes: np.ndarray, ids: list[str] | None) -> bool:
    """Return whether all per-node data covers ``graph.num_nodes`` nodes and ``user_rows`` is a permutation."""
    num_nodes = graph.num_nodes
    return (
        part_sizes.sum() == num_nodes
        and (ids is None or len(ids) == num_nodes)
        and (graph.x is None or graph.x.shape[0] == num_nodes)
        and np.array_equal(np.sort(user_rows), np.arange(num_nodes))
    )
