"""Small graphs, and functions that write them in the supported file formats."""

import os
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp

# The weighted path 0-1-2 and the isolated node 3.
ADJACENCY = sp.csr_array(np.array([[0, 2, 0, 0], [2, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0]]))
FEATURES = np.arange(8.0).reshape(4, 2)
LABELS = np.array([0, 1, 1, 0])

# The directed path 0->1->2->3 and the isolated node 4. Node 2 is unlabeled.
DIRECTED_EDGE_INDEX = np.array([[0, 1, 2], [1, 2, 3]], dtype=np.int32)
DIRECTED_FEATURES = np.array([[1, 0], [0, 2], [0, 0], [3, 0], [0, 4]], dtype=np.float32)
DIRECTED_LABELS = np.array([0, 1, -1, 1, 0])


class CodeExecutingPickle:
    """Creates the directory ``ran`` in the working directory when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


def save_npz(**arrays):
    """Write ``arrays`` to ``g.npz`` and return its path."""
    np.savez("g.npz", **arrays)
    return "g.npz"


def to_csr_arrays(name, matrix):
    """Return the four arrays under which an archive stores ``matrix`` as the CSR matrix ``name``."""
    matrix = sp.csr_array(matrix)
    return {f"{name}_{field}": getattr(matrix, field) for field in ("data", "indices", "indptr", "shape")}


def save_planetoid(directory, name="toy", protocol=2, **overrides):
    """Write a Planetoid dataset in which node 3 is padding and the test nodes are listed out of order."""
    x = sp.csr_matrix(np.float32([*FEATURES, [8, 9]]))
    y = np.eye(2, dtype=np.int32)[[0, 1, 1, 0, 1]]
    contents_by_suffix = {
        "x": x[:1],
        "y": y[:1],
        "allx": x[:3],
        "ally": y[:3],
        "tx": x[3:],
        "ty": y[3:],
        "graph": defaultdict(list, {0: [1], 1: [0, 2], 2: [1], 3: [], 4: [], 5: []}),
    }
    for suffix, content in (contents_by_suffix | overrides).items():
        Path(directory, f"ind.{name}.{suffix}").write_bytes(pickle.dumps(content, protocol))
    Path(directory, f"ind.{name}.test.index").write_text("5\n4\n")


def save_gnn_benchmark(path):
    """Write an archive in gnn-benchmark's layout, with pickled metadata that a reader must not load."""
    np.savez(
        path,
        **to_csr_arrays("adj", ADJACENCY),
        **to_csr_arrays("attr", FEATURES),
        labels=LABELS,
        idx_to_node=np.array(CodeExecutingPickle()),
    )
