"""Builds a graph from node and edge records, the common form of the formats that store named attributes."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.node_table import attach_columns
from partgcl.data.tabular.table import RawTable, format_names, normalize_column_name
from partgcl.errors import InputError

Node: TypeAlias = tuple[Hashable, Mapping[str, Any]]
"""A node's key and attributes."""
Edge: TypeAlias = tuple[Hashable, Hashable, Mapping[str, Any]]
"""The keys of an edge's source and target, and its attributes."""

_VISUALIZATION_ATTRIBUTES = ("x", "y", "z", "r", "g", "b", "size", "color", "shape")


def build_graph(
    source_name: object,
    nodes: Sequence[Node],
    edges: Sequence[Edge],
    options: ReadOptions,
    *,
    ids: Sequence[Any] | None = None,
    notes: tuple[str, ...] = (),
) -> Graph:
    """Return a graph whose node attributes are read like the columns of a node table.

    Args:
        source_name: Identifies the graph in messages.
        nodes: The nodes, in order.
        edges: The edges. Their weight is ``options.weight_column``, or the attribute ``weight`` in any case.
        options: The read options. ``ignore_columns`` may name node attributes and edge attributes.
        ids: An id for each node. Default: the keys.
        notes: The reader's notes on what it dropped.
    """
    index_by_key = {key: index for index, (key, _) in enumerate(nodes)}
    node_ids = [str(node_id) for node_id in ids or (key for key, _ in nodes)]
    if not nodes or None in index_by_key:
        raise InputError(f"{source_name} has {'a node without an id' if nodes else 'no nodes'}.")
    if min(len(index_by_key), len(set(node_ids))) < len(nodes):
        raise InputError(f"Two nodes of {source_name} have the same id. Ids are compared as strings, so 1 equals '1'.")
    try:
        edge_index = np.array([index_by_key[key] for edge in edges for key in edge[:2]], dtype=np.int64)
    except KeyError as error:
        raise InputError(f"An edge of {source_name} has the endpoint {error}, which is not a declared node.") from None
    graph = Graph(edge_index.reshape(-1, 2).T, len(nodes), ids=np.array(node_ids, dtype=object))
    graph.notes = notes
    edge_names = _list_attribute_names(edges)
    _attach_weights(graph, edges, edge_names, options, source_name)
    return _attach_node_attributes(graph, nodes, edge_names, options, source_name)


def describe_dropped(description: str, names: Iterable[object]) -> tuple[str, ...]:
    """Return a note that lists the distinct ``names``, or no note if there are none. ``description`` is plural."""
    texts = list(dict.fromkeys(map(str, names)))
    return (f"{description} were dropped: {format_names(texts)}",) if texts else ()


def _list_attribute_names(records: Sequence[Node] | Sequence[Edge]) -> dict[str, Any]:
    """Return the attribute keys by their string form, in order of first occurrence."""
    return {str(name): name for record in records for name in record[-1]}


def _attach_weights(
    graph: Graph, edges: Sequence[Edge], names: dict[str, Any], options: ReadOptions, source_name: object
) -> None:
    weight_name = options.weight_column or "weight"
    matches = [name for name in names if name.lower() == weight_name.lower() and name not in options.ignore_columns]
    if options.weight_column in matches:
        matches = [weight_name]
    if len(matches) > 1 or (options.weight_column and not matches):
        raise InputError(
            f"{source_name} has {len(matches)} edge attributes named {weight_name!r}. "
            f"Select one of [{', '.join(names)}] with --weight-column."
        )
    graph.notes += describe_dropped("edge attributes", (name for name in names if name not in matches))
    values = [attributes.get(names[name]) for name in matches for _, _, attributes in edges]
    missing_count = sum(value is None for value in values)
    if missing_count == len(values):
        return
    try:
        with np.errstate(over="ignore"):
            weights = np.array([1 if value is None else float(value) for value in values], dtype=np.float32)
        if not np.isfinite(weights).all():
            raise ValueError("it contains NaN or a value outside the range of float32")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"The edge attribute {matches[0]!r} of {source_name} is not a numeric weight ({error}). "
            f"Correct it, or add --ignore-columns {matches[0]}."
        ) from error
    graph.attributes["edge_weight"] = weights
    if missing_count:
        graph.notes += (f"{missing_count:,} edge(s) have no {matches[0]}, and have the weight 1",)


def _attach_node_attributes(
    graph: Graph, nodes: Sequence[Node], edge_names: Collection[str], options: ReadOptions, source_name: object
) -> Graph:
    keys = _list_attribute_names(nodes)
    columns = {name: _to_arrow_array([attributes.get(key) for _, attributes in nodes]) for name, key in keys.items()}
    has_vectors = "x" in columns and pa.types.is_list(columns["x"].type)  # PyG's names: features x and labels y
    if has_vectors and "y" in columns and not options.label_column:
        options = replace(options, label_column="y")
    has_layout = not has_vectors and "x" in columns and "y" in columns
    requested_names = {
        normalize_column_name(name or "") for name in (options.label_column, *options.categorical_columns)
    }
    unused_names = [name for name, column in columns.items() if column.null_count == len(column)]
    layout_names = [
        name for name in columns if has_layout and name in _VISUALIZATION_ATTRIBUTES and name not in requested_names
    ]
    graph.notes += describe_dropped("node attributes that are dicts or empty", unused_names)
    graph.notes += describe_dropped("visualization attributes", layout_names)
    dropped_names = {*unused_names, *layout_names}
    columns = {name: column for name, column in columns.items() if name not in dropped_names}
    if not columns and options.label_column is None:
        return graph
    dropped_names.update(name for name in edge_names if name not in columns)
    options = replace(options, ignore_columns=tuple(set(options.ignore_columns) - dropped_names))
    table = RawTable.from_arrow(str(source_name), pa.table(columns or {"id": graph.ids}))
    return attach_columns(graph, table, None, options)


def _to_arrow_array(values: list[Any]) -> pa.Array:
    """Return ``values`` as a column, which is all null if a value is a dict."""
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    if any(isinstance(value, dict) for value in values):
        return pa.nulls(len(values))
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # the values have mixed types
        return pa.array([None if value is None else str(value) for value in values])
