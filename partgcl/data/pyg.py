"""Converts between ``Graph`` and PyTorch Geometric's ``Data``."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data

from partgcl.data.checks import NUMERIC_DTYPE_KINDS, to_int64_array
from partgcl.data.column_types import decode_column_types, encode_column_types
from partgcl.data.graph import Graph
from partgcl.data.split import SPLIT_KEYS
from partgcl.errors import InputError
from partgcl.runtime.available_memory import measure_available_bytes


def make_csr_tensor(indptr: Tensor, indices: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """Wrap valid CSR arrays as a tensor, suppressing torch's warnings about beta support and unchecked invariants."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.sparse_csr_tensor(indptr, indices, values, shape, check_invariants=False)


def to_tensor(array: Any) -> Tensor:
    """Return a NumPy array or a SciPy CSR array as a tensor of the same layout."""
    if sp.issparse(array):
        array.sum_duplicates()
        return make_csr_tensor(
            to_tensor(array.indptr).long(), to_tensor(array.indices).long(), to_tensor(array.data), array.shape
        )
    native_dtype = array.dtype.newbyteorder("=")
    return torch.from_numpy(np.require(array, native_dtype, ["C_CONTIGUOUS", "WRITEABLE"]))


def to_array(value: Any) -> Any:
    """Return a dense tensor as a NumPy array, a sparse tensor as a SciPy COO array, and any other value unchanged."""
    if not isinstance(value, Tensor):
        return value
    value = value.detach().cpu()
    if value.dtype in (torch.float16, torch.bfloat16):
        value = value.float()
    if value.layout == torch.strided:
        return value.numpy()
    entries = value.to_sparse_coo().coalesce()
    return sp.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=entries.shape)


def undirected_edge_index(graph: Graph) -> Tensor:
    """Return an edge index [2, E] with each edge in both directions, without self-loops or duplicates."""
    return torch.from_numpy(np.stack(graph.adjacency.nonzero(), dtype=np.int64))


def to_data(graph: Graph, *, directed: bool, sparse: bool = True) -> Data:
    """Return ``graph`` as a ``Data``. Unless ``directed``, the missing reverse edges are appended to its edges.

    Unless ``sparse``, sparse features become dense, or raise ``InputError`` if they would not fit in memory.
    """
    x = graph.x if sparse or not sp.issparse(graph.x) else _densify(graph.x)
    edge_index = graph.edge_index
    attributes = graph.attributes
    if not directed:
        edge_index, attributes = _append_reverse_edges(graph)
    data = Data(num_nodes=graph.num_nodes)
    for name, array in {
        **attributes,
        "x": x,
        "y": graph.y,
        "edge_index": edge_index.astype(np.int64, copy=False),
    }.items():
        if array is not None:
            data[name] = to_tensor(array) if array.dtype.kind in NUMERIC_DTYPE_KINDS else array
    data.node_id = graph.node_names if graph.is_stored and graph.ids is None else graph.typed_ids
    data.class_names = graph.class_names
    data.feature_names = graph.feature_names
    data._column_types = encode_column_types(graph.column_types)  # the underscore keeps it out of PyG's keys
    return data


def _densify(x: Any) -> np.ndarray:
    byte_count = x.shape[0] * x.shape[1] * x.dtype.itemsize
    if byte_count > measure_available_bytes(torch.device("cpu")) / 2:
        raise InputError(
            f"Dense features of shape {list(x.shape)} need {byte_count / 1e9:,.1f} GB, more than half of the available "
            "memory. Pass sparse=True to keep them as a CSR tensor."
        )
    return x.toarray()


def _append_reverse_edges(graph: Graph) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the edge index and the attributes. Each appended edge copies the attributes of the edge it reverses."""
    source, target = graph.edge_index.astype(np.int64, copy=False)
    edge_keys = np.sort(source * graph.num_nodes + target)
    reverse_keys = target * graph.num_nodes + source
    has_no_reverse = edge_keys.take(np.searchsorted(edge_keys, reverse_keys), mode="clip") != reverse_keys
    attributes = dict(graph.attributes)
    for name, values in graph.attributes.items():
        # If E == N, the length is ambiguous and the name decides.
        is_edge_attribute = len(values) == len(source) and (len(values) != graph.num_nodes or "edge" in name)
        if is_edge_attribute:
            attributes[name] = np.concatenate([values, values[has_no_reverse]])
    edge_index = np.concatenate([graph.edge_index, graph.edge_index[::-1, has_no_reverse]], axis=1, dtype=np.int64)
    return edge_index, attributes


def to_graph(data: Data, *, edges_only: bool = False) -> Graph:
    """Validate ``data`` and return it as a ``Graph``, whose ``edge_index`` is int64.

    With ``edges_only``, ``x`` and ``y`` are not converted.
    """
    if not isinstance(data, Data):
        raise InputError(
            f"Expected a torch_geometric.data.Data, not {type(data).__name__}. Read a file with partgcl.load(path), "
            "select one graph of a dataset with dataset[0], or convert a HeteroData with to_homogeneous()."
        )
    if data.edge_index is None:
        raise InputError(
            "The Data has no edge_index. If it has adj_t, set "
            "data.edge_index = torch_geometric.utils.to_edge_index(data.adj_t)[0].flip(0)."
        )
    edge_index = to_array(data.edge_index)
    if np.ndim(edge_index) != 2 or len(edge_index) != 2:
        raise InputError(f"edge_index must have shape [2, num_edges], not {list(np.shape(edge_index))}.")
    attributes = {key: to_array(value) for key, value in data if key.lower() in ("edge_weight", *SPLIT_KEYS)}
    x = None if edges_only else to_array(data.x)
    y = None if edges_only else to_array(data.y)
    graph = Graph(to_int64_array("edge_index", edge_index), _count_nodes(data), x=x, y=y, attributes=attributes)
    _copy_names(data, graph)
    return graph


def _copy_names(data: Data, graph: Graph) -> None:
    """Copy ``node_id``, ``class_names`` and ``feature_names`` to ``graph``, each only if its length is consistent."""
    node_ids = to_array(data.get("node_id"))
    if np.shape(node_ids) == (graph.num_nodes,):
        if isinstance(node_ids, np.ndarray):
            graph.id_dtype = node_ids.dtype.name if node_ids.dtype.kind in "iu" else None
            node_ids = node_ids.tolist()
        graph.ids = np.array([str(node_id) for node_id in node_ids], dtype=object)
    class_names = data.get("class_names", ())
    if graph.y is not None and len(class_names) > 0 and graph.y.max() < len(class_names):
        graph.class_names = [str(name) for name in class_names]
    feature_names = data.get("feature_names", ())
    if len(feature_names) > 0 and len(feature_names) == graph.num_features:
        graph.feature_names = [str(name) for name in feature_names]
        graph.column_types = decode_column_types(getattr(data, "_column_types", None))


def _count_nodes(data: Data) -> int:
    """Return ``data.num_nodes``. If PyG infers it from the edges alone (and warns), a longer ``y`` overrides it."""
    num_nodes = int(data.num_nodes or 0)
    if "num_nodes" in data or data.x is not None or np.ndim(data.y) == 0 or len(data.y) == data.num_edges:
        return num_nodes
    return max(num_nodes, len(data.y))
