"""Reads Planetoid's pickled ``ind.NAME.*`` files without executing any code that they reference."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.checks import UNLABELED, build_csr_matrix, check_declared_node_count
from partgcl.data.graph import Graph
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors

FILE_SUFFIXES = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
_MAX_VALIDATION_NODES = 500
_STUBBED_GLOBALS = {"csr_matrix", "csr_array", "_reconstruct", "_frombuffer", "ndarray", "dtype", "list", "encode"}


class _ObjectStub:
    """Replaces a class or function that a pickle references. It only records its arguments and its state."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DefaultDictStub(dict[int, list[int]]):
    """Replaces the ``defaultdict`` of adjacency lists. It ignores the default factory."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__()


class _RestrictedUnpickler(pickle.Unpickler):
    """Resolves each allowed global to a stub, and rejects all others."""

    def find_class(self, module: str, name: str) -> type:
        if name != "defaultdict" and name not in _STUBBED_GLOBALS:
            raise pickle.UnpicklingError(f"it references the disallowed global {module}.{name}")
        stub_class = _DefaultDictStub if name == "defaultdict" else _ObjectStub
        return type(name, (stub_class,), {})  # a new subclass, so that the pickle cannot modify the shared class


def _unpickle_file(path: Path) -> Any:
    with translate_parse_errors(path, "a Planetoid file", pickle.UnpicklingError, MemoryError):
        return _resolve_stub(_RestrictedUnpickler(io.BytesIO(read_bytes(path)), encoding="latin1").load())


def _resolve_stub(value: Any) -> Any:
    """Build the array or the CSR matrix that an ``_ObjectStub`` describes. Return any other value unchanged."""
    if not isinstance(value, _ObjectStub):
        return value
    state = value.state
    if not isinstance(state, dict):
        return _build_array(value)
    values = _resolve_stub(state["data"])
    indices = _resolve_stub(state["indices"])
    indptr = _resolve_stub(state["indptr"])
    return build_csr_matrix("The sparse features", values, indices, indptr, state["_shape"])


def _build_array(stub: _ObjectStub) -> np.ndarray:
    if stub.state is None:  # pickle protocol 5
        buffer, dtype_stub, shape, order = stub.arguments
    else:
        _, shape, dtype_stub, is_fortran, buffer = stub.state
        order = "F" if is_fortran else "C"
    if isinstance(buffer, _ObjectStub):  # protocol 2 stores bytes as a call to codecs.encode
        buffer = buffer.arguments[0]
    if isinstance(buffer, str):
        buffer = buffer.encode("latin1")
    byte_order = dtype_stub.state[1]
    dtype = np.dtype(str(dtype_stub.arguments[0])).newbyteorder(byte_order)
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def read_planetoid(directory: Path, name: str) -> Graph:
    """Read the dataset ``name`` with its public split. Nodes without a row are unlabeled, with zero features."""
    prefix = f"ind.{name}"
    train_y = _unpickle_file(directory / f"{prefix}.y")
    test_x = _unpickle_file(directory / f"{prefix}.tx")
    test_y = _unpickle_file(directory / f"{prefix}.ty")
    non_test_x = _unpickle_file(directory / f"{prefix}.allx")
    non_test_y = _unpickle_file(directory / f"{prefix}.ally")
    adjacency_lists = _unpickle_file(directory / f"{prefix}.graph")
    with translate_parse_errors(directory / f"{prefix}.*", "a Planetoid dataset"):
        test_nodes = np.array(read_bytes(directory / f"{prefix}.test.index").split(), dtype=np.int64)
        edge_index = _build_edge_index(adjacency_lists)
        row_nodes = np.concatenate([np.arange(len(non_test_y)), test_nodes])  # the node of each stacked row
        row_count = len(row_nodes)
        num_nodes = int(max(row_nodes.max(), edge_index.max(initial=0))) + 1
        check_declared_node_count(num_nodes, edge_index.shape[1])
        if len(np.unique(row_nodes)) < row_count:
            raise InputError(f"{prefix}.test.index in {directory} contains a duplicate node or a non-test node.")
        scatter_matrix = sp.csr_array(
            (np.ones(row_count, np.float32), (row_nodes, np.arange(row_count))), shape=(num_nodes, row_count)
        )
        x = scatter_matrix @ sp.vstack([sp.csr_array(non_test_x), sp.csr_array(test_x)])
        one_hot_labels = scatter_matrix @ np.vstack([non_test_y, test_y])
    nodes = np.arange(num_nodes)
    train_stop = len(train_y)
    validation_stop = min(train_stop + _MAX_VALIDATION_NODES, len(non_test_y))
    masks = {
        "train_mask": nodes < train_stop,
        "val_mask": (nodes >= train_stop) & (nodes < validation_stop),
        "test_mask": np.isin(nodes, test_nodes),
    }
    labels = np.where(one_hot_labels.any(axis=1), one_hot_labels.argmax(axis=1), UNLABELED)
    return Graph(edge_index, num_nodes, x=x.sorted_indices(), y=labels, attributes=masks)


def _build_edge_index(adjacency_lists: dict[int, list[int]]) -> np.ndarray:
    """Return the sorted edges [2, E], without duplicates and self-loops, as PyG does."""
    edges = {(node, other) for node, neighbors in adjacency_lists.items() for other in neighbors if other != node}
    return np.array(sorted(edges)).reshape(-1, 2).T
