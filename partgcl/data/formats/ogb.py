"""Reads the ``raw`` directory of an Open Graph Benchmark node property dataset, in the CSV or the binary layout."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from partgcl.data.checks import to_int64_array
from partgcl.data.graph import Graph
from partgcl.data.split import index_to_mask
from partgcl.errors import InputError
from partgcl.runtime.files import read_arrays, translate_parse_errors

_SPLIT_TABLES_BY_MASK = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
_ARRAY_NAMES_BY_TABLE = {"edge": "edge_index", "num-node-list": "num_nodes_list", "num-edge-list": "num_edges_list"}
_HETEROGENEOUS_MARKER_FILES = ("edge_index_dict.npz", "triplet-type-list.csv.gz", "triplet-type-list.csv")


def is_ogb_directory(directory: Path) -> bool:
    """Return whether ``directory`` is the root of an OGB dataset or its ``raw`` subdirectory."""
    return _is_raw_directory(directory) or _is_raw_directory(directory / "raw")


def _is_raw_directory(directory: Path) -> bool:
    if any((directory / name).is_file() for name in ("edge.csv.gz", "edge.csv", *_HETEROGENEOUS_MARKER_FILES)):
        return True
    archive_path = directory / "data.npz"
    return archive_path.is_file() and bool(read_arrays(archive_path, lambda name: name == "num_nodes_list"))


def read_ogb(directory: Path) -> Graph:
    """Read a directory for which ``is_ogb_directory`` is true. Extra node and edge arrays become attributes."""
    directory = directory if _is_raw_directory(directory) else directory / "raw"
    if any((directory / name).is_file() for name in _HETEROGENEOUS_MARKER_FILES):
        raise InputError(f"{directory} contains a heterogeneous graph, which is not supported.")
    arrays = _read_raw_arrays(directory)
    with translate_parse_errors(directory, "an OGB dataset"):
        num_nodes, num_edges = (_pop_count(arrays, name, directory) for name in ("num_nodes_list", "num_edges_list"))
        edge_index = arrays.pop("edge_index")
        if edge_index.ndim != 2 or len(edge_index) != 2:
            raise ValueError("each edge must be a source and a target")
    if num_edges not in (None, edge_index.shape[1]):
        raise InputError(f"{directory} has {edge_index.shape[1]:,} edges, but num-edge-list declares {num_edges:,}.")
    graph = Graph(edge_index, num_nodes, x=arrays.pop("node_feat", None), y=arrays.pop("node_label", None))
    for name, array in arrays.items():
        graph.attributes["edge_attr" if name == "edge_feat" else name] = (
            array[:, 0] if array.shape[1:] == (1,) else array
        )
    split_directories = sorted(directory.resolve().parent.glob("split/*/"))
    for mask_name, table_name in _SPLIT_TABLES_BY_MASK.items():
        for path in split_directories[0].glob(f"{table_name}.csv*") if len(split_directories) == 1 else ():
            graph.attributes[mask_name] = index_to_mask(_read_table(path), graph.num_nodes, path)
    if split_directories and graph.attributes.keys().isdisjoint(_SPLIT_TABLES_BY_MASK):
        graph.notes = ("the split was dropped: split/ must have exactly one subdirectory, with CSV files",)
    return graph


def _read_raw_arrays(directory: Path) -> dict[str, np.ndarray]:
    """Return the arrays of either layout, by their names in the binary layout."""
    if not any(directory.glob("edge.csv*")):
        label_path = directory / "node-label.npz"
        return read_arrays(directory / "data.npz") | (read_arrays(label_path) if label_path.is_file() else {})
    arrays = {}
    paths = {
        path.name.partition(".")[0]: path for suffix in ("csv", "csv.gz") for path in directory.glob(f"*.{suffix}")
    }
    for name, path in sorted(paths.items()):
        if name in _ARRAY_NAMES_BY_TABLE or name.startswith(("node_", "edge_", "node-feat", "node-label", "edge-feat")):
            table = _read_table(path)
            arrays[_ARRAY_NAMES_BY_TABLE.get(name, name.replace("-", "_"))] = table.T if name == "edge" else table
    return arrays


def _read_table(path: Path) -> np.ndarray:
    """Return a numeric table without a header as a 2-D array."""
    try:
        table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is corrupt or is not a comma-separated table: {error}") from error
    if not all(pa.types.is_integer(dtype) or pa.types.is_floating(dtype) for dtype in table.schema.types):
        raise InputError(f"{path} must contain only numbers, separated by commas, with no header.")
    return np.stack([column.to_numpy() for column in table.columns]).T


def _pop_count(arrays: dict[str, np.ndarray], name: str, directory: Path) -> int | None:
    """Remove an array that has one count per graph, and return its only value, or None if it is absent."""
    counts = arrays.pop(name, None)
    if counts is not None and counts.size != 1:
        raise InputError(f"{directory} contains {counts.size:,} graphs, but only one graph is supported.")
    return None if counts is None else int(to_int64_array(name, counts).item())
