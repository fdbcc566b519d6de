"""Reads a Matrix Market file."""

import io
import re
from pathlib import Path
from typing import Any

import scipy.io

from partgcl.data.graph import Graph, make_sequential_ids
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors


def read_mtx(path: Path, options: ReadOptions) -> Graph:
    """Read an adjacency matrix. The ids are the 1-based row numbers."""
    graph = Graph.from_adjacency(read_mtx_matrix(path, options.encoding))
    graph.ids = make_sequential_ids(graph.num_nodes, start=1)
    return graph


def read_mtx_matrix(path: Path, encoding: str = "utf-8") -> Any:
    """Return the matrix in ``path``, sparse or dense as stored."""
    # Some collections write the banner with a single percent sign.
    content = re.sub(rb"(?i)\A\s*%+MatrixMarket", b"%%MatrixMarket", read_bytes(path, encoding), count=1) + b"\n"
    with translate_parse_errors(path, "a Matrix Market file"):
        _check_safe_to_parse(path, content)
        return scipy.io.mmread(io.BytesIO(content), spmatrix=False)


def _check_safe_to_parse(path: Path, content: bytes) -> None:
    """Raise an error for content on which ``mmread`` would crash the process or allocate entries that do not exist."""
    row_count, column_count, entry_count, layout, _, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if b"\0" in content:
        raise ValueError("it contains a NUL byte")
    if row_count == 0 or column_count == 0:
        raise ValueError("its matrix is empty")
    if symmetry != "general" and row_count != column_count:
        raise ValueError(f"its {symmetry} matrix is not square")
    if symmetry == "skew-symmetric" and layout == "array":
        raise ValueError("a skew-symmetric matrix must use the coordinate layout")
    min_entry_count = row_count * column_count // 2 if layout == "array" else entry_count
    if min_entry_count > len(content):
        raise InputError(
            f"The header of {path} declares at least {min_entry_count:,} entries, "
            f"but the file has only {len(content):,} bytes."
        )
