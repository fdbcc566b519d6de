"""Reads a table that is an adjacency matrix, or the biadjacency matrix of a bipartite graph."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from partgcl.data.feature_matrix import resembles_adjacency
from partgcl.data.graph import Graph, make_sequential_ids
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.header import is_default_header
from partgcl.data.tabular.node_ids import get_distinct_ids
from partgcl.data.tabular.numbers import parse_numbers, try_parse_numbers
from partgcl.data.tabular.table import RawTable, is_numeric, match_cells, to_text
from partgcl.errors import InputError


def read_matrix_table(table: RawTable, options: ReadOptions) -> Graph | None:
    """Return the graph of a matrix, or None if ``table``, after ``extract_header``, is not one.

    A table is a matrix if ``options.format`` says so, if its rows and columns have the same names, or if its values
    pass ``resembles_adjacency``. An empty cell is no edge.

    Raises:
        InputError: If the table is an invalid matrix, or if it could be either a matrix or a feature table.
    """
    has_corner = bool(table.header) and not table.column_names[0] and len(table.columns) > 1
    is_required = options.format == "matrix" or (has_corner and bool(options.bipartite) and len(table.columns) > 3)
    if not is_required and (options.format or options.source_column or options.target_column):
        return None
    first_column = to_text(table.columns[0][: len(table.columns) + 1])
    has_extra_column = len(table.columns) == len(table) + 1
    has_same_names = (
        has_extra_column and set(first_column.to_pylist()) == set(table.column_names[1:]) and bool(table.header)
    )
    has_distinct_first = len(table) > 2 and len(pc.unique(first_column)) == len(table)
    has_row_names = (
        has_corner or has_same_names or not is_numeric(first_column) or (has_extra_column and has_distinct_first)
    )
    has_matrix_shape = has_same_names or (len(table.columns) == len(table) and not has_row_names)
    if not (is_required or has_matrix_shape):
        if has_corner and not options.has_edge_options and not is_numeric(first_column):
            _check_not_incidence_matrix(table)
        return None

    indices = range(has_row_names, len(table.columns))
    if is_required:
        columns = [parse_numbers(table, index, options.decimal, is_required=True) for index in indices]
    else:
        columns = [try_parse_numbers(table, index, options.decimal) for index in indices]
    if not columns or any(column is None for column in columns):
        return None
    matrix = np.nan_to_num(np.array(columns).T, posinf=np.inf, neginf=-np.inf)
    has_node_names = has_same_names and not is_default_header(table.column_names)
    if not (is_required or has_node_names or resembles_adjacency(matrix)):
        return None
    column_ids = np.array(table.header[has_row_names:], object) if table.header else make_sequential_ids(len(columns))
    if len(set(column_ids)) < len(column_ids):
        raise InputError(f"The columns of the matrix {table.source} must have distinct names.")
    row_ids = get_distinct_ids(table, 0) if has_row_names else make_sequential_ids(len(table))
    graph = _build_graph(matrix, row_ids, column_ids, has_row_names and bool(table.header), options)
    graph.reading = (table.describe_reading({"row ids": [0] * has_row_names, "matrix columns": list(indices)}),)
    return graph


def _check_not_incidence_matrix(table: RawTable) -> None:
    """Raise ``InputError`` if every column after the row names is binary."""
    value_columns = table.columns[1:]
    if len(value_columns) > 1 and all(match_cells(to_text(column), r"^[01](\.0)?$").all() for column in value_columns):
        raise InputError(
            f"{table.source} could link its rows to its columns, or list binary features. "
            "Add --format matrix or --format table."
        )


def _build_graph(
    matrix: np.ndarray, row_ids: np.ndarray, column_ids: np.ndarray, has_both_names: bool, options: ReadOptions
) -> Graph:
    if has_both_names and set(row_ids) == set(column_ids) and not options.bipartite:
        return Graph.from_adjacency(matrix[:, pc.index_in(row_ids, pa.array(column_ids)).to_numpy()], ids=row_ids)
    if not has_both_names and len(row_ids) == len(column_ids) and not options.bipartite:
        is_numbered = np.array_equal(row_ids, make_sequential_ids(len(row_ids)))
        return Graph.from_adjacency(matrix, ids=column_ids if is_numbered else row_ids)
    if not set(row_ids).isdisjoint(column_ids):
        if has_both_names and not options.bipartite:
            raise InputError("The matrix's rows and columns share only some names. If they differ, add --bipartite.")
        row_ids = "row:" + row_ids
        column_ids = "column:" + column_ids
    blocks = [[None, sp.coo_array(matrix)], [sp.coo_array(matrix.T.shape), None]]
    return Graph.from_adjacency(sp.block_array(blocks), ids=np.concatenate([row_ids, column_ids]))
