"""Reads a PyG ``Data`` that ``torch.save`` wrote, with torch's ``weights_only`` loader, which executes no code."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from partgcl.data.graph import Graph
from partgcl.data.pyg import to_graph
from partgcl.errors import InputError
from partgcl.runtime.files import translate_parse_errors

_NUMPY_RECONSTRUCTOR = np.empty(0).__reduce__()[0]
_NUMPY_GLOBALS = [np.ndarray, np.dtype, _NUMPY_RECONSTRUCTOR, *(getattr(np.dtypes, name) for name in np.dtypes.__all__)]
_SAFE_GLOBALS: list[Any] = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, *_NUMPY_GLOBALS]


def read_torch_file(path: Path) -> Graph:
    """Read a ``Data``, its ``to_dict()``, or the processed file of a PyG dataset with one graph."""
    with translate_parse_errors(path, "a PyG Data that torch.save wrote"):
        content = _load_weights_only(path)
        if isinstance(content, tuple | list):  # a processed dataset: the collated graphs, then their slice offsets
            slices = content[1] if len(content) > 1 else None
            if slices is not None and len(slices["edge_index"]) > 2:
                raise InputError(f"{path} contains several graphs. Save one of them, such as dataset[0].")
            content = content[0]
        return to_graph(Data.from_dict(content) if isinstance(content, dict) else content)


def _load_weights_only(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS), torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # torch's message is replaced because it suggests executing the file's code
        match = re.search(r"GLOBAL (\S+)", str(error))
        object_name = match[1] if match else "an object"
        raise InputError(
            f"{path} contains {object_name} that cannot be loaded without executing code, or it is corrupt. "
            "Save a plain Data, or data.to_dict(), with tensors only."
        ) from error
