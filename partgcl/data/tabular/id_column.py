"""Finds the column of a node table that contains a graph's ids, and merges several rows per id into one."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.options import ReadOptions
from partgcl.data.tabular.numbers import try_parse_numbers
from partgcl.data.tabular.table import (
    ID_NAMES,
    ID_SUFFIX_PATTERN,
    INDEX_NAMES,
    LABEL_NAMES,
    RawTable,
    is_numeric,
    match_cells,
    normalize_column_name,
    normalize_ids,
    to_text,
)

_MIN_DISTINCT_ID_FRACTION = 0.9
_MIN_LONG_ROWS_PER_NODE = 1.5
"""Fewer repeated ids are taken for duplicate rows."""


def find_id_column(table: RawTable, options: ReadOptions, known_ids: np.ndarray) -> int | None:
    """Return the index of the column of ``table`` that contains ``known_ids`` [N], or None.

    The order of precedence is ``options.id_column``, the first candidate column whose values match ``known_ids``,
    a column with an id-like name, and a first column of distinct strings.
    """
    requested = table.find_columns([normalize_column_name(options.id_column)]) if options.id_column else []
    if requested:
        return requested[0]
    index_columns = table.find_columns(INDEX_NAMES)
    named = [index for name in ("node", "nodeid", *ID_NAMES) for index in table.find_columns([name])]
    named = [index for index in named if index not in index_columns]
    suffixed = [index for index, name in enumerate(table.column_names) if re.search(ID_SUFFIX_PATTERN, name)]
    first = [index for index in range(len(table.columns)) if index not in index_columns][: len(table.columns) > 1]
    known = normalize_ids(known_ids)
    for index in named + suffixed + first + index_columns:
        values = pc.unique(to_text(table.columns[index]))
        match_count = np.count_nonzero(pc.is_in(normalize_ids(values), known))
        is_distinct = index in named + index_columns or len(values) > _MIN_DISTINCT_ID_FRACTION * len(table)
        is_long = len(table.columns) <= 3 and len(table) > len(known_ids) and match_count == len(values)
        if 2 * match_count >= min(len(table), len(known_ids)) and (is_distinct or is_long):
            return index
    texts = {index: to_text(table.columns[index]) for index in first}
    distinct = [index for index, text in texts.items() if not is_numeric(text) and len(pc.unique(text)) == len(text)]
    distinct = [index for index in distinct if texts[index].index("").as_py() < 0]
    return next(iter(named + index_columns + suffixed + distinct), None)


def pivot_long_table(table: RawTable, id_column: int, options: ReadOptions) -> tuple[RawTable, int]:
    """Convert rows of (node, feature) or (node, feature, value) to one row per node, with a map of its features.

    Returns:
        The table and the index of its id column. Any other table is returned unchanged.
    """
    excluded = {id_column, *table.find_columns(INDEX_NAMES)}
    others = [index for index in range(len(table.columns)) if index not in excluded]
    if len(others) not in (1, 2) or table.find_columns(LABEL_NAMES):
        return table, id_column
    nodes = to_text(table.columns[id_column]).combine_chunks().dictionary_encode()
    keys = to_text(table.columns[others[0]])
    fitted_type = (options.column_types or {}).get(table.column_names[others[0]])
    is_long = len(table) >= _MIN_LONG_ROWS_PER_NODE * len(nodes.dictionary) or (
        fitted_type and fitted_type.kind == "map"
    )
    pairs = pa.table([nodes.indices, keys], ["node", "key"])
    if (
        not is_long
        or match_cells(keys, r"^-?\d*\.\d+$").any()
        or len(pairs.group_by(["node", "key"]).aggregate([])) < len(table)
    ):
        return table, id_column
    values = try_parse_numbers(table, others[1], options.decimal) if len(others) == 2 else np.ones(len(table))
    if values is None:
        return table, id_column
    order = nodes.indices.to_numpy().argsort(kind="stable")
    offsets = np.r_[0, np.bincount(nodes.indices).cumsum()]
    maps = pa.MapArray.from_arrays(offsets, keys.take(order).combine_chunks(), values[order])
    columns = [table.columns[id_column].take(order[offsets[:-1]]), pa.chunked_array([maps])]
    parse_details = (*table.parse_details, f"each a (node, feature{', value' * (len(others) - 1)})")
    return replace(
        table,
        columns=columns,
        header=[table.column_names[i] for i in (id_column, others[0])],
        parse_details=parse_details,
    ), 0
