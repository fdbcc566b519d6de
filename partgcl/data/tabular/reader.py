"""Dispatches a tabular file, data frame or array to the reader of edge lists, of matrices or of node tables."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from partgcl.data.checks import to_edge_index
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.edge_columns import EndpointFinder
from partgcl.data.tabular.edge_list import read_edge_list
from partgcl.data.tabular.header import extract_header
from partgcl.data.tabular.inputs import PARQUET_SUFFIXES, NodeMatrix, is_data_frame, read_rows
from partgcl.data.tabular.join import join_node_data, read_node_inputs
from partgcl.data.tabular.matrix import read_matrix_table
from partgcl.data.tabular.node_table import read_node_table
from partgcl.data.tabular.table import RawTable, to_text
from partgcl.errors import InputError
from partgcl.runtime.files import find_workbook, get_format_suffix
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)


def read_tabular(
    source: Any, features: Any, labels: Any, options: ReadOptions, allocator: ArrayAllocator = IN_MEMORY
) -> Graph:
    """Read ``source`` as an edge list, a matrix or a node table, and join ``features`` and ``labels`` to it.

    Args:
        source: A path, a data frame, or an array of edges, [2, E] or [E, 2].
        features: A path, a data frame, a mapping from node id to row, an array [N, F], or None.
        labels: Like ``features``, with one label or one row of binary labels per node.
        options: Overrides for the detection of the format, the header and the columns.
        allocator: Allocates the arrays that are read from ``.npy`` files of features or labels.

    Raises:
        InputError: If an input is invalid or ambiguous.
    """
    table = read_rows(source, "edges" if features is not None else "data", options)
    if isinstance(table, NodeMatrix):
        table = RawTable.from_arrow(table.source, pa.table(list(to_edge_index(table.values)), ["source", "target"]))
    node_inputs = read_node_inputs(features, labels, options, allocator)
    has_node_options = labels is None and features is None and bool(options.id_column or options.label_column)
    can_be_node_table = features is None and not options.has_edge_options and _has_table_format(source)
    table, is_certain = extract_header(table, options, _get_probable_ids(node_inputs))

    has_model_columns = bool(options.column_types) and set(options.column_types or ()) <= set(table.column_names)
    is_node_table = options.format == "table" or (can_be_node_table and (has_node_options or has_model_columns))
    matrix_graph = None if is_node_table or has_node_options else read_matrix_table(table, options)
    if matrix_graph:
        return join_node_data(matrix_graph, *node_inputs, options, can_add_nodes=False)
    finder = EndpointFinder(table)
    if is_node_table or (can_be_node_table and not finder.is_edge_list()):
        graph = read_node_table(table, options if labels is None else replace(options, label_column=None))
        return join_node_data(graph, *node_inputs, options, can_add_nodes=False)
    if has_node_options:
        raise InputError(f"id_column and label_column apply to a node table, but {table.source} is an edge list.")
    if not is_certain and len(table.columns) > 1:
        raise InputError(
            f"The first row of {table.source} ({table.format_columns()}) could be a header or an edge. "
            "Add --header or --no-header or, for a table of nodes, --format table."
        )
    return join_node_data(read_edge_list(finder, options), *node_inputs, options, can_add_nodes=True)


def _has_table_format(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return get_format_suffix(Path(source)) in _TABLE_SUFFIXES or bool(find_workbook(Path(source).expanduser()))
    return is_data_frame(source)


def _get_probable_ids(node_inputs: tuple[RawTable | NodeMatrix | None, ...]) -> np.ndarray | None:
    """Return the first column of the first table, without its first row, which may be a header."""
    tables = [rows for rows in node_inputs if isinstance(rows, RawTable)]
    return to_text(tables[0].columns[0])[1:].to_numpy() if tables else None
