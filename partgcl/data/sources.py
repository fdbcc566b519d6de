"""Selects the reader for a path, dataset name or object. A reader's dependencies are imported only when it runs."""

import re
import sys
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.datasets import DATASET_URLS, SKLEARN_DATASET_NAMES, load_named_graph, load_sklearn_dataset
from partgcl.data.demo import demo_graph
from partgcl.data.feature_matrix import convert_array
from partgcl.data.formats.npz import read_npz
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import find_workbook, get_format_suffix, read_matrix
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator
from partgcl.runtime.progress import logger

if TYPE_CHECKING:
    from torch_geometric.data import Data

_DATASET_NAMES = ("demo", *DATASET_URLS, *SKLEARN_DATASET_NAMES)
_SUFFIXES_BY_FORMAT = {
    "mtx": ".mtx .mm",
    "metis": ".graph .metis",
    "gml": ".gml",
    "graphml": ".graphml",
    "gexf": ".gexf",
    "json": ".json .cyjs",
    "sif": ".sif",
    "adjlist": ".adjlist",
    "pajek": ".net .paj .pajek",
    "npz": ".npz",
    "hsan": ".npy",  # any other array is read before the format is inferred
    "torch": ".pt .pth",
    "linqs": ".content",
    "tabular": ".csv .tsv .tab .txt .dat .edges .edge .edgelist .el .cites .links .ncol .parquet .pq",
}
_MODULES_BY_FORMAT = {name: name for name in ("mtx", "metis", "pajek", "sif", "adjlist")} | {
    "gml": "networkx",
    "graphml": "xml_graphs",
    "gexf": "xml_graphs",
    "json": "json_graphs",
}
"""The module of ``partgcl.data.formats`` that defines ``read_FORMAT(path, options)``."""
_PLANETOID_FILE_PATTERN = re.compile(r"ind\.(?P<name>.+?)(\.(t?[xy]|all[xy]|graph|test\.index))?")
_HSAN_ADJACENCY_SUFFIX = "_adj.npy"


def load(
    source: Any,
    *,
    features: Any = None,
    labels: Any = None,
    directed: bool = False,
    sparse: bool = False,
    **options: Any,
) -> "Data":
    """Return a graph as a PyG ``Data``, with the user's ids in ``node_id``. A table is a graph without edges.

    PyG's layers expect an undirected edge in both directions, and most files store it once, so the missing
    reverse edges are added.

    Args:
        source: A file, a directory or a dataset name; or a networkx graph, an adjacency matrix, a pandas or
            Arrow table of edges or of nodes, an array of features, or a ``Data``.
        features: A file, table or array with one row per node. A table is joined by id, and may contain labels.
        labels: A file, table or array with the class of each node. A table is joined by id.
        directed: Keep the edges exactly as stored.
        sparse: Keep sparse features as a CSR tensor, which the estimators and ``ClusterLoader`` accept but most
            of PyG does not.
        **options: The command's flags for reading, such as ``source_column`` and ``label_column``; and
            ``column_types``, a fitted estimator's ``column_types_``, to read a table as its training table was.
    """
    graph = read_graph(source, features, labels, **options)
    for line in graph.reading:
        logger.info(f"partgcl: read {line}.")
    for note in graph.notes:
        logger.warning(f"partgcl: {note}.")
    from partgcl.data.pyg import to_data

    return to_data(graph, directed=directed, sparse=sparse)


def read_graph(
    source: Any, features: Any = None, labels: Any = None, *, allocator: ArrayAllocator = IN_MEMORY, **options: Any
) -> Graph:
    """Read and validate a graph. Among the file formats, only a saved ``Data`` imports torch.

    Args:
        source: A path, dataset name or object; see ``load``.
        features: A file, table or array with one row per node.
        labels: A file, table or array with the class of each node.
        allocator: Allocates the feature matrix, in memory or memory-mapped.
        **options: The fields of ``ReadOptions``.

    Raises:
        InputError: If an input cannot be read or is invalid.
    """
    graph = _read_source(source, features, labels, ReadOptions(**options), allocator)
    if isinstance(source, str | PathLike):  # no caller holds the int64 array, so the conversion frees it
        graph.edges.index = graph.edges.index.astype(np.int32, copy=False)
    return graph


def _read_source(
    source: Any, features: Any, labels: Any, read_options: ReadOptions, allocator: ArrayAllocator
) -> Graph:
    if isinstance(source, str | PathLike) and is_path(source):
        if Path(source).expanduser().is_dir():
            from partgcl.data.formats.directory import find_tables

            source, features, labels = find_tables(Path(source).expanduser(), features, labels)
        if get_format_suffix(Path(source)) == ".npy" and not str(source).endswith(_HSAN_ADJACENCY_SUFFIX):
            source = read_matrix(Path(source).expanduser(), memory_mapped=allocator.memory_mapped)
    if features is not None and isinstance(source, np.ndarray) and not read_options.format:
        # The features are given separately, so the array contains edges.
        read_options = replace(read_options, format="edges" if 2 in source.shape else "matrix")
    if isinstance(source, str | PathLike):
        graph = _read_path_or_dataset(source, read_options, allocator)
    else:
        graph = _convert_object(source, read_options, allocator)
    if graph is None:
        from partgcl.data.tabular.reader import read_tabular

        return read_tabular(source, features, labels, read_options, allocator=allocator)
    if features is not None or labels is not None:
        return _join_node_inputs(graph, source, features, labels, read_options, allocator)
    if (read_options.id_column or read_options.label_column) and graph.ids is None:
        raise InputError("id_column and label_column apply to a node table. Pass one with --features or --labels.")
    return graph


def ensure_graph(data: Any, *, edges_only: bool = False) -> Graph:
    """Return a ``Graph`` unchanged, or convert a ``Data`` to one. With ``edges_only``, ``x`` and ``y`` are skipped."""
    if isinstance(data, Graph):
        return data
    from partgcl.data.pyg import to_graph

    return to_graph(data, edges_only=edges_only)


def is_path(source: str | PathLike[str]) -> bool:
    """Return False for a dataset name. An existing directory takes precedence over any name except ``demo``."""
    is_dataset_name = isinstance(source, str) and _normalize_dataset_name(source) in _DATASET_NAMES
    return not is_dataset_name or (source != "demo" and Path(source).is_dir())


def _normalize_dataset_name(source: object) -> str:
    return str(source).lower().replace("_", "-")


def _is_networkx_graph(source: Any) -> bool:
    return "networkx" in sys.modules and isinstance(source, sys.modules["networkx"].Graph)


def _join_node_inputs(
    graph: Graph, source: Any, features: Any, labels: Any, options: ReadOptions, allocator: ArrayAllocator
) -> Graph:
    """Attach ``features`` and ``labels`` to ``graph``, which was read from ``source``."""
    from partgcl.data.tabular.inputs import NodeMatrix
    from partgcl.data.tabular.join import join_node_data, read_node_inputs

    node_inputs = read_node_inputs(features, labels, options, allocator)
    is_file = isinstance(source, str | PathLike)
    has_only_edges = is_file and (options.format or get_format_suffix(Path(source))[1:]) in ("sif", "adjlist")
    graph = join_node_data(graph, *node_inputs, options, can_add_nodes=has_only_edges)
    has_array_input = any(isinstance(node_input, NodeMatrix) for node_input in node_inputs)
    if has_array_input and _is_networkx_graph(source) and list(source) != list(range(len(source))):
        first_names = ", ".join(graph.node_names[:3])
        graph.notes += (f"array rows are matched to nodes in the graph's node order: {first_names}...",)
    return graph


def _read_path_or_dataset(source: str | PathLike[str], options: ReadOptions, allocator: ArrayAllocator) -> Graph | None:
    """Return the graph, or None if ``source`` is an input for ``read_tabular``."""
    path = Path(source).expanduser()
    if not is_path(source):
        return _load_dataset(_normalize_dataset_name(source))
    if find_workbook(path):
        return None
    if path.is_dir() and get_format_suffix(path) != ".parquet":
        from partgcl.data.formats.directory import read_directory

        return read_directory(path)
    planetoid_name = _find_planetoid_name(path)
    if planetoid_name is not None:
        from partgcl.data.formats.planetoid import read_planetoid

        return read_planetoid(path.parent, planetoid_name)
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Pass a file, a directory, or one of the dataset names {', '.join(_DATASET_NAMES)}."
        )
    return _read_file(path, options.format or _infer_file_format(path), options, allocator)


def _load_dataset(name: str) -> Graph:
    if name == "demo":
        return demo_graph()
    if name in SKLEARN_DATASET_NAMES:
        return load_sklearn_dataset(name)
    return load_named_graph(name)


def _find_planetoid_name(path: Path) -> str | None:
    """Return NAME if ``path`` is ``NAME``, ``ind.NAME`` or a Planetoid file, and ``ind.NAME.graph`` exists."""
    file_name = path.name if path.name.startswith("ind.") else f"ind.{path.name}"
    match = _PLANETOID_FILE_PATTERN.fullmatch(file_name)
    if match and path.with_name(f"ind.{match['name']}.graph").exists():
        return match["name"]
    return None


def _infer_file_format(path: Path) -> str:
    suffix = get_format_suffix(path)
    if suffix == ".cites" and path.with_suffix(".content").exists():
        return "linqs"
    for file_format, suffixes in _SUFFIXES_BY_FORMAT.items():
        if suffix in suffixes.split():
            return file_format
    if path.name.startswith("out."):  # KONECT
        return "edges"
    raise InputError(
        f"Cannot infer the format of {path} from its suffix. For an edge list, add --format edges. "
        f"The recognized suffixes are {' '.join(_SUFFIXES_BY_FORMAT.values())}."
    )


def _read_file(path: Path, file_format: str, options: ReadOptions, allocator: ArrayAllocator) -> Graph | None:
    """Return the graph, or None if ``file_format`` is tabular."""
    if file_format in _MODULES_BY_FORMAT:
        module = import_module(f"partgcl.data.formats.{_MODULES_BY_FORMAT[file_format]}")
        return getattr(module, f"read_{file_format}")(path, options)
    match file_format:
        case "npz" if path.name == "adj_full.npz":
            from partgcl.data.formats.graphsaint import read_graphsaint

            return read_graphsaint(path.parent)
        case "npz":
            return read_npz(path)
        case "hsan":
            from partgcl.data.formats.hsan import read_hsan

            return read_hsan(path)
        case "linqs":
            from partgcl.data.formats.linqs import read_linqs

            return read_linqs(path, options)
        case "torch":
            from partgcl.data.formats.torch_file import read_torch_file

            return read_torch_file(path)
    return None


def _convert_object(source: Any, options: ReadOptions, allocator: ArrayAllocator) -> Graph | None:
    """Return the graph, or None if ``source`` is an input for ``read_tabular``: a data frame or an array of edges."""
    if isinstance(source, Graph):
        return source
    if sp.issparse(source) and source.shape[0] == source.shape[-1]:
        return Graph.from_adjacency(source)
    if sp.issparse(source) or isinstance(source, np.ndarray):
        return None if options.format == "edges" else convert_array(source, options.format, allocator)
    if _is_networkx_graph(source):
        from partgcl.data.formats.networkx import from_networkx

        return from_networkx(source, options)
    from partgcl.data.tabular.inputs import is_data_frame

    if is_data_frame(source):
        return None
    if isinstance(source, list | tuple | dict):
        raise InputError(
            f"A {type(source).__name__} is ambiguous: it could contain edges or features. Pass a data frame, a "
            "networkx graph, a SciPy adjacency matrix, a NumPy array of features, or a torch_geometric.data.Data."
        )
    from partgcl.data.pyg import to_graph

    return to_graph(source)
