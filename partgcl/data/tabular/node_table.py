"""Reads a table with one row per node, whose id, label, split and feature columns are all optional."""

import copy
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from partgcl.data.checks import to_feature_matrix
from partgcl.data.column_types import ColumnType
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.features import FeatureEncoder, get_text_type
from partgcl.data.tabular.label_leakage import find_leaking_columns
from partgcl.data.tabular.labels import attach_labels, attach_split, find_label_column, is_title
from partgcl.data.tabular.node_ids import get_distinct_ids, get_integer_dtype
from partgcl.data.tabular.numbers import try_parse_numbers
from partgcl.data.tabular.table import (
    ID_NAMES,
    INDEX_NAMES,
    LABEL_NAMES,
    RawTable,
    is_number,
    normalize_column_name,
    to_text,
)
from partgcl.errors import InputError

_TOTAL_NAMES = ("total", "totals", "grandtotal", "sum")


def read_node_table(table: RawTable, options: ReadOptions) -> Graph:
    """Read a standalone node table, after ``extract_header``, as a graph without edges.

    Raises:
        InputError: If the table has no header or no feature column.
    """
    if not table.header:
        raise InputError(
            f"{table.source} requires a header with column names, but its first row resembles data. "
            "If it is one, add --header."
        )
    check_no_total_row(table, options)
    id_column = _select_id_column(table, options)
    graph = Graph([], len(table))
    if id_column is not None:
        graph.ids = get_distinct_ids(table, id_column)
        graph.id_dtype = get_integer_dtype(table.columns[id_column])
    graph = attach_columns(graph, table.with_parse_detail(f"{len(table):,} rows"), id_column, options)
    if graph.x is None:
        raise InputError(f"{table.source} has no feature column. If each row is an edge, add --format edges.")
    if id_column is None and graph.y is None and options.format is None:
        graph.notes += (f"each row of {table.source} is read as a node; if it is an edge, add --format edges",)
    return graph


def _select_id_column(table: RawTable, options: ReadOptions) -> int | None:
    """Return the id column of a standalone table. A name or a row label that repeats is not one, and is no error."""
    excluded = {table.get_column_index(name) for name in (*options.ignore_columns, *options.categorical_columns)}
    for index in table.find_columns(["name", *INDEX_NAMES]):
        if pc.count_distinct(to_text(table.columns[index])).as_py() < len(table):
            excluded.add(index)
    id_names = [name for name in ID_NAMES if not excluded.issuperset(table.find_columns([name]))]
    return table.resolve_column("id", options.id_column, id_names[:1])


def check_no_total_row(table: RawTable, options: ReadOptions) -> None:
    """Raise ``InputError`` if the last row is named as a total, and contains the sum of a column."""
    last_row = table.get_row(-1)
    if any(normalize_column_name(cell) in _TOTAL_NAMES for cell in last_row):
        for index, cell in enumerate(last_row):
            values = try_parse_numbers(table, index, options.decimal) if is_number(cell) else None
            if values is not None and values[-1] and np.isclose(np.nansum(values[:-1]), values[-1]):
                raise InputError(f"The last row of {table.source} is the sum of the other rows. Remove it.")


def attach_columns(
    graph: Graph,
    table: RawTable,
    id_column: int | None,
    options: ReadOptions,
    label_names: Collection[str] | None = None,
) -> Graph:
    """Return a shallow copy of ``graph`` with the features, labels and split masks of ``table``.

    Args:
        graph: The graph that the table belongs to.
        table: One row per node of ``graph``, in the same order.
        id_column: The index of the id column, which is not a feature.
        options: Selects the label column and the types of the feature columns.
        label_names: If the labels come from another input, the normalized names of its label columns.
    """
    graph = copy.copy(graph)
    roles = {"id": [] if id_column is None else [id_column], "split": attach_split(graph, table), "label": []}
    label_column = find_label_column(table, options) if label_names is None else None
    if label_column is not None:
        attach_labels(graph, table, [label_column], options)
        roles["label"] = [label_column]
    roles["ignored"] = [table.get_column_index(name) for name in options.ignore_columns]
    assigned = {index for indices in roles.values() for index in indices}
    indices = [index for index in range(len(table.columns)) if index not in assigned]

    types = _get_declared_types(table, options)
    undeclared = [index for index in indices if index not in types]
    titles = [index for index in table.find_columns(LABEL_NAMES) if is_title(table, index)]
    if options.column_types is None:
        exclusions = dict.fromkeys(find_leaking_columns(table, undeclared, graph), "recode the labels")
    else:
        exclusions = dict.fromkeys(undeclared, "are not inputs of the model")
    if table.header and label_names is not None:
        names = {*label_names, *(() if options.label_column else LABEL_NAMES)}
        exclusions |= dict.fromkeys(table.find_columns(names), "duplicate the labels")
    exclusions |= dict.fromkeys(table.find_columns(ID_NAMES) + titles, "name the nodes")
    encoder = FeatureEncoder(table, options)
    for index in indices:
        if index in exclusions and (index not in types or exclusions[index] == "duplicate the labels"):
            encoder.record_note(f"excluded because they {exclusions[index]}", index)
        else:
            encoder.add_column(index, types.get(index))
    x = encoder.build_matrix()
    if x is not None:
        graph.x = to_feature_matrix(x, len(table))
        graph.feature_names = encoder.feature_names
        graph.column_types = encoder.column_types
    graph.reading += (table.describe_reading(roles | encoder.columns_by_kind),)
    for description, noted_columns in encoder.columns_by_note.items():
        can_keep = description.startswith("excluded") and options.column_types is None
        remedy = "; to keep one, list it in --categorical-columns or --text-columns" if can_keep else ""
        graph.notes += (f"columns {description}: {table.format_columns(noted_columns)}{remedy}",)
    return graph


def _get_declared_types(table: RawTable, options: ReadOptions) -> dict[int, ColumnType]:
    """Return the types that the user's flags or a trained model prescribe, by column index."""
    types = {table.get_column_index(name): ColumnType("category") for name in options.categorical_columns}
    types |= {table.get_column_index(name): get_text_type(options) for name in options.text_columns}
    fitted = dict(options.column_types or {})
    normalized = {normalize_column_name(name): column_type for name, column_type in fitted.items()}
    for index, name in enumerate(table.column_names):
        column_type = fitted.get(name) or normalized.get(table.normalized_names[index])
        if column_type:
            types[index] = column_type
    return types


def attach_label_table(
    graph: Graph, table: RawTable, id_column: int | None, options: ReadOptions
) -> tuple[Graph, list[str]]:
    """Return a shallow copy of ``graph`` with the labels and the split of ``table``, and its label columns' names.

    Without a conventional or requested label column, the labels are in the columns that have no other role.
    """
    graph = copy.copy(graph)
    roles = {"id": [] if id_column is None else [id_column], "split": attach_split(graph, table)}
    others = [index for index in range(len(table.columns)) if index not in roles["id"] + roles["split"]]
    label_column = find_label_column(table, options)
    if label_column is None:
        names = table.find_columns(ID_NAMES)
        roles["label"] = [index for index in others if index not in names and not is_title(table, index)]
    else:
        roles["label"] = [label_column]
    attach_labels(graph, table, roles["label"], options)
    graph.reading += (table.describe_reading(roles),)
    unused = [index for index in others if index not in roles["label"]]
    if unused:
        graph.notes += (f"columns of {table.source} that are not used: {table.format_columns(unused)}",)
    return graph, [table.normalized_names[index] for index in roles["label"] if table.header]
