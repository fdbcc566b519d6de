"""Reads a table with one row per edge."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.bipartite import get_node_types, is_numbered_separately, separate_sides
from partgcl.data.tabular.edge_columns import WEIGHT_NAMES, EndpointFinder
from partgcl.data.tabular.endpoint_names import ColumnPair
from partgcl.data.tabular.node_ids import build_graph_from_ids
from partgcl.data.tabular.numbers import parse_numbers
from partgcl.data.tabular.table import INDEX_NAMES, RawTable, to_text
from partgcl.errors import InputError

_MAX_ABS_WEIGHT = 1e38  # finite in float32
_MIN_ROWS_FOR_FIRST_ROW_CHECK = 10


def read_edge_list(finder: EndpointFinder, options: ReadOptions) -> Graph:
    """Build a graph whose nodes are the ids that occur in an edge list.

    Args:
        finder: Holds the table, which has one row per edge, and the statistics of its columns.
        options: Overrides for the detection of the endpoint columns, the weight column and the kind of graph.

    Raises:
        InputError: If the endpoints are ambiguous, or if an id or a weight is invalid.
    """
    table = finder.table
    if len(table.columns) < 2:
        raise InputError(
            f"An edge list requires a source column and a target column, but {table.source} has only one column. "
            "If its columns were not recognized, add --delimiter."
        )
    if re.match(r"%\s*(sym|asym|bip)\s+dynamic", table.first_comment):
        raise InputError(
            f"{table.source} is a dynamic KONECT network, whose rows add and remove edges. Save one state."
        )
    if options.bipartite is None and re.match(r"%\s*bip\b", table.first_comment):
        options = replace(options, bipartite=True)
    endpoints = finder.select_endpoints(options)
    table = table.with_parse_detail(f"{len(table):,} edge rows")
    if options.list_separator not in (None, "none"):
        for index in endpoints:
            table = _expand_lists(table, index, options.list_separator)
    graph = build_graph_from_ids(table, endpoints, check_lists=options.list_separator is None)
    if not table.header and options.header is None:
        _check_first_row(graph)
    graph = _resolve_sides(graph, table, endpoints, options.bipartite)
    weight_columns = _attach_weights(graph, table, endpoints, options)
    index_columns = [index for index in table.find_columns(INDEX_NAMES[1:]) if index not in endpoints]
    roles = {"row index": index_columns, "source": [endpoints[0]], "target": [endpoints[1]], "weight": weight_columns}
    graph.reading = (table.describe_reading(roles),)
    unused = set(range(len(table.columns))).difference(*roles.values())
    if unused:
        graph.notes += (f"columns of {table.source} that are not used: {table.format_columns(sorted(unused))}",)
    return graph


def _expand_lists(table: RawTable, column_index: int, separator: str) -> RawTable:
    """Return a table with one row for each id in the cells of a column."""
    lists = pc.split_pattern(to_text(table.columns[column_index]), separator).combine_chunks()
    table = table.take_rows(pc.list_parent_indices(lists))
    table.columns[column_index] = pa.chunked_array([pc.utf8_trim_whitespace(lists.flatten())])
    return table


def _resolve_sides(graph: Graph, table: RawTable, endpoints: ColumnPair, is_bipartite: bool | None) -> Graph:
    """Separate sources from targets if they share ids but are different kinds of nodes."""
    node_types = get_node_types(table, endpoints)
    if is_bipartite is None and not table.header and np.equal(*graph.edge_index).any():
        graph.notes += ("some rows are self-loops; if the two columns are different kinds of nodes, add --bipartite",)
    if is_bipartite is False or not (is_bipartite or node_types) or not np.isin(*graph.edge_index).any():
        return graph
    node_types = node_types or ["source", "target"]
    if is_bipartite or is_numbered_separately(graph, node_types, table.source):
        return separate_sides(graph, node_types)
    graph.notes += (f"equal {' and '.join(node_types)} ids are one node; if they are not, add --bipartite",)
    return graph


def _attach_weights(graph: Graph, table: RawTable, endpoints: ColumnPair, options: ReadOptions) -> list[int]:
    """Set ``edge_weight`` [E] if the table has a numeric weight column, and return that column's index in a list."""
    # Without a header, columns are named by their 1-based number.
    default_names = WEIGHT_NAMES if table.header else ("3",) if max(endpoints) == 1 else ()
    names = [name for name in default_names if name in table.normalized_names]
    column_index = table.resolve_column("weight", options.weight_column, names[:1])
    if column_index is None or column_index in endpoints:
        return []
    weights = parse_numbers(table, column_index, options.decimal, is_required=bool(options.weight_column))
    if weights is None:
        return []
    missing_count = np.isnan(weights).sum()
    if missing_count:
        graph.notes += (f"{missing_count:,} edge(s) have no weight and default to 1",)
    weights = np.where(np.isnan(weights), 1, weights).clip(-_MAX_ABS_WEIGHT, _MAX_ABS_WEIGHT)
    graph.attributes["edge_weight"] = weights.astype(np.float32)
    return [column_index]


def _check_first_row(graph: Graph) -> None:
    """Raise ``InputError`` if the first edge appears to be the graph's size, and add a note if it may be a header."""
    row_count = graph.edge_index.shape[1]
    if row_count < _MIN_ROWS_FOR_FIRST_ROW_CHECK:
        return
    source, target = graph.edge_index[:, 0]
    source_id, target_id = graph.node_names[[source, target]].tolist()
    node_counts = (str(graph.num_nodes - 1), str(graph.num_nodes - 2))  # the row itself adds one or two nodes
    if source_id in node_counts and target_id == str(row_count - 1) and (graph.edge_index == target).sum() == 1:
        raise InputError(
            f"The first row ({source_id} {target_id}) appears to be the node count and the edge count. "
            "Add --header or --no-header."
        )
    if (source_id, target_id) == ("0", "1") and np.count_nonzero(graph.edge_index <= max(source, target)) == 2:
        graph.notes += ("the first row (0, 1) is read as an edge; if it is a header, add --header",)
