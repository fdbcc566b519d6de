"""Joins separate feature and label inputs to a graph's nodes."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.checks import encode_labels, to_feature_matrix
from partgcl.data.graph import Graph, make_sequential_ids
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.header import extract_header
from partgcl.data.tabular.id_column import find_id_column, pivot_long_table
from partgcl.data.tabular.inputs import NodeMatrix, read_rows
from partgcl.data.tabular.node_ids import get_distinct_ids, get_integer_dtype
from partgcl.data.tabular.node_table import attach_columns, attach_label_table, check_no_total_row
from partgcl.data.tabular.table import RawTable, normalize_column_name, normalize_ids
from partgcl.errors import InputError
from partgcl.runtime.out_of_core import ArrayAllocator


@dataclass(frozen=True)
class _JoinInput:
    """Features or labels, with the node id of each row."""

    rows: RawTable | NodeMatrix
    ids: np.ndarray
    id_column: int | None = None
    """The index of the column that ``ids`` was read from, or None if rows are matched by position."""

    def align_rows(self, graph: Graph) -> Any:
        """Return the rows in the node order of ``graph``. A node that a table lacks gets a row of missing values."""
        row_indices = pc.index_in(normalize_ids(graph.node_names), normalize_ids(self.ids))
        if isinstance(self.rows, RawTable):
            return self.rows.take_rows(row_indices)
        if row_indices.null_count:
            missing_id = graph.node_names[row_indices.is_null().index(True).as_py()]
            raise InputError(f"{self.rows.source} has no row for the node {missing_id}.")
        return self.rows.allocator.take_rows(self.rows.values, row_indices.to_numpy())


def read_node_inputs(
    features: Any, labels: Any, options: ReadOptions, allocator: ArrayAllocator
) -> tuple[RawTable | NodeMatrix | None, RawTable | NodeMatrix | None]:
    """Read ``features`` and ``labels``. An input that is None stays None."""

    def read(source: Any, role: str) -> RawTable | NodeMatrix | None:
        rows = None if source is None else read_rows(source, role, options, allocator)
        if options.delimiter and isinstance(rows, RawTable) and len(rows.columns) == 1:  # it is the data file's
            return read_rows(source, role, replace(options, delimiter=None), allocator)
        return rows

    return read(features, "features"), read(labels, "labels")


def join_node_data(
    graph: Graph,
    features: RawTable | NodeMatrix | None,
    labels: RawTable | NodeMatrix | None,
    options: ReadOptions,
    *,
    can_add_nodes: bool,
) -> Graph:
    """Return ``graph`` with its features and labels replaced by the given ones.

    Args:
        graph: The graph to join to. It is not modified.
        features: One row per node, or None to keep the graph's features. A table may also contain the labels.
        labels: One row per node, or None.
        options: Selects the id, label, categorical and ignored columns.
        can_add_nodes: Whether rows with unknown ids become isolated nodes, as they do for a graph from an edge list.

    Raises:
        InputError: If ``graph`` is a store, or if the rows cannot be matched to its nodes.
    """
    if graph.is_stored:
        raise InputError("A store contains its features and labels. To change them, convert the graph again.")
    inputs: dict[str, _JoinInput] = {}
    for role, rows in (("features", features), ("labels", labels)):
        if rows is None:
            continue
        join_input = _resolve_row_ids(rows, role, graph, options, can_add_nodes=can_add_nodes)
        is_first_input = not inputs
        graph = _merge_nodes(
            graph, join_input, can_add_nodes=can_add_nodes, can_reorder=is_first_input, is_features=role == "features"
        )
        inputs[role] = join_input
        if join_input.id_column is None:  # rows that are matched by position fix the node set
            can_add_nodes = False
    tables = [join_input.rows for join_input in inputs.values() if isinstance(join_input.rows, RawTable)]
    id_name = options.id_column
    if id_name and tables and not any(normalize_column_name(id_name) in table.normalized_names for table in tables):
        tables[0].get_column_index(id_name)  # raises an InputError that lists the columns
    label_names: list[str] | None = None
    if "labels" in inputs:
        rows = inputs["labels"].align_rows(graph)
        label_names = [normalize_column_name(options.label_column)] if options.label_column else []
        if isinstance(rows, RawTable):
            graph, label_names = attach_label_table(graph, rows, inputs["labels"].id_column, options)
        else:
            graph.y, graph.class_names = encode_labels(rows, graph.num_nodes)
    if "features" in inputs:
        rows = inputs["features"].align_rows(graph)
        if not isinstance(features, NodeMatrix):
            return attach_columns(graph, rows, inputs["features"].id_column, options, label_names)
        graph.x = to_feature_matrix(rows, graph.num_nodes, features.allocator)
        graph.feature_names = graph.column_types = None
    return graph


def _resolve_row_ids(
    rows: RawTable | NodeMatrix, role: str, graph: Graph, options: ReadOptions, *, can_add_nodes: bool
) -> _JoinInput:
    """Determine each row's node id: from an id column, from the graph's node order, or as the row number."""
    if isinstance(rows, RawTable):
        rows, _ = extract_header(rows, replace(options, header=None), graph.node_names, is_node_table=True)
        rows = rows.with_parse_detail(f"{len(rows):,} rows")
        check_no_total_row(rows, options)
        id_column = find_id_column(rows, options, graph.node_names)
        if id_column is not None:
            if role == "features":
                rows, id_column = pivot_long_table(rows, id_column, options)
            return _JoinInput(rows, get_distinct_ids(rows, id_column), id_column)
    if not can_add_nodes and len(rows) == graph.num_nodes:
        return _JoinInput(rows, graph.node_names)
    if can_add_nodes and all(node_id.isdecimal() for node_id in graph.node_names):
        min_id = min(map(int, graph.node_names))
        max_id = max(map(int, graph.node_names))
        if max_id < len(rows):
            return _JoinInput(rows, make_sequential_ids(len(rows), start=0))
        if min_id > 0 and max_id == len(rows):
            return _JoinInput(rows, make_sequential_ids(len(rows), start=1))
    raise InputError(
        f"{rows.source} has {len(rows):,} rows and no column with the graph's ids, and the graph's {graph.num_nodes:,} "
        f"node ids, such as {graph.node_names[-1]!r}, are not its row numbers. Add an id column, or use --id-column."
    )


def _merge_nodes(
    graph: Graph, join_input: _JoinInput, *, can_add_nodes: bool, can_reorder: bool, is_features: bool
) -> Graph:
    """Validate the ids of ``join_input``, and return a new graph that includes its nodes.

    Args:
        graph: The graph to join to.
        join_input: The rows to join.
        can_add_nodes: Whether ids that the graph lacks become isolated nodes. If False, they are an error.
        can_reorder: Whether the nodes take the row order if every node has a row and ``can_add_nodes`` is set.
        is_features: Whether the rows are features, which every node is expected to have.
    """
    source = join_input.rows.source
    graph_ids = normalize_ids(graph.node_names)
    input_ids = normalize_ids(join_input.ids)
    row_indices = pc.index_in(graph_ids, input_ids)
    missing_ids = pa.array(graph.node_names[row_indices.is_null().to_numpy(zero_copy_only=False)], pa.string())
    extra_ids = pa.array(join_input.ids[~pc.is_in(input_ids, graph_ids).to_numpy(zero_copy_only=False)], pa.string())
    _check_id_spelling(source, missing_ids, extra_ids)
    _check_id_coverage(source, len(graph_ids), missing_ids, is_features=is_features)
    _check_id_base(source, len(graph_ids), missing_ids, extra_ids)
    if len(extra_ids) and not can_add_nodes:
        raise InputError(
            f"{source} has {len(extra_ids):,} node id(s) that are not in the graph, such as {extra_ids[0].as_py()!r}."
        )

    graph = copy.copy(graph)
    if is_features and len(missing_ids):
        graph.notes += (f"{len(missing_ids):,} node(s), such as {missing_ids[0].as_py()!r}, have no row in {source}",)
    if not can_add_nodes:
        return graph
    if len(extra_ids):
        graph.notes += (f"{len(extra_ids):,} node(s) of {source}, such as {extra_ids[0].as_py()!r}, have no edge",)
    if can_reorder and not len(missing_ids):
        edge_index = row_indices.to_numpy()[graph.edge_index]
        ids = join_input.ids
    else:
        edge_index = graph.edge_index
        ids = np.concatenate([graph.node_names, extra_ids.to_numpy(zero_copy_only=False)])
    merged = Graph(edge_index, len(ids), attributes=graph.attributes, ids=ids)
    merged.notes = graph.notes
    merged.reading = graph.reading
    merged.id_dtype = graph.id_dtype
    if isinstance(join_input.rows, RawTable) and join_input.id_column is not None:
        merged.id_dtype = get_integer_dtype(join_input.rows.columns[join_input.id_column]) or graph.id_dtype
    return merged


def _check_id_spelling(source: str, missing_ids: pa.Array, extra_ids: pa.Array) -> None:
    """Raise ``InputError`` if an unmatched node id and an unmatched row id differ only in formatting."""
    if not len(missing_ids) or not len(extra_ids):
        return
    extra_id_by_key = {_canonicalize_id(extra_id): extra_id for extra_id in extra_ids.to_pylist()}
    for missing_id in missing_ids.to_pylist():
        similar_id = extra_id_by_key.get(_canonicalize_id(missing_id))
        if similar_id:
            raise InputError(
                f"The graph has the node {missing_id!r}, but {source} has {similar_id!r}. Use the same id in both."
            )


def _check_id_coverage(source: str, num_nodes: int, missing_ids: pa.Array, *, is_features: bool) -> None:
    """Raise ``InputError`` if no node has a row or, for features, if most nodes have none."""
    if len(missing_ids) == num_nodes or (is_features and 2 * len(missing_ids) > num_nodes):
        raise InputError(
            f"{source} has no row for {len(missing_ids):,} of the graph's {num_nodes:,} nodes, such as "
            f"{missing_ids[0].as_py()!r}. Check that both use the same ids, or specify the column with --id-column."
        )


def _check_id_base(source: str, num_nodes: int, missing_ids: pa.Array, extra_ids: pa.Array) -> None:
    """Raise ``InputError`` if the only unmatched ids are 0 and ``num_nodes``, which indicates an off-by-one error."""
    if len(missing_ids) != 1 or len(extra_ids) != 1:
        return
    if {missing_ids[0].as_py(), extra_ids[0].as_py()} == {"0", str(num_nodes)}:
        raise InputError(f"One of the graph and {source} has 0-based ids and the other 1-based ids. Use the same base.")


def _canonicalize_id(node_id: str) -> str:
    """Remove leading zeros, a fractional part of zero, and case."""
    return re.sub(r"^0+(?=\d)|[.,]0*$", "", node_id).casefold()
