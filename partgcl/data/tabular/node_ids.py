"""Maps the node ids of an edge list to the indices 0..N-1."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.graph import Graph
from partgcl.data.tabular.endpoint_names import ColumnPair
from partgcl.data.tabular.table import MISSING_PATTERN, RawTable, normalize_ids, normalize_text, to_text
from partgcl.errors import InputError

_SAVETXT_PATTERN = r"^\d\.\d{18}e\+\d\d$"  # the default format of numpy.savetxt, even for integers
_FLOAT_PATTERN = r"^-?\d+(\.\d+([eE][-+]?\d+)?|[eE][-+]?\d+)$"
_MAX_LOOKUP_ENTRIES_PER_ENDPOINT = 4  # sparser ids are remapped with a hash table


def build_graph_from_ids(table: RawTable, endpoints: ColumnPair, *, check_lists: bool) -> Graph:
    """Build the graph whose edges are the id pairs in the columns ``endpoints``.

    Integer ids are indexed in ascending order, and other ids in order of first occurrence.

    Raises:
        InputError: If an edge has a missing endpoint or, with ``check_lists``, if cells appear to list several ids.
    """
    endpoint_columns = [table.columns[index] for index in endpoints]
    integer_ids = np.empty((2, len(table)), np.int64)  # [2, E]
    with ThreadPoolExecutor(2) as pool:  # pyarrow processes each column on a single thread
        is_integer = list(pool.map(_try_parse_integers, endpoint_columns, integer_ids))
    if is_integer[0] != is_integer[1]:  # if the other column has integers, "2.0" is the id 2 formatted as a float
        unparsed_index = is_integer.index(False)
        text = to_text(endpoint_columns[unparsed_index])
        if pc.all(pc.match_substring_regex(text, _FLOAT_PATTERN)).as_py():
            is_integer[unparsed_index] = _try_parse_integers(text.cast(pa.float64()), integer_ids[unparsed_index])
    if all(is_integer):
        edge_index, ids = _remap_integer_ids(integer_ids)
        graph = Graph(edge_index, len(ids), ids=ids.cast(pa.string()).to_numpy(zero_copy_only=False))
        graph.id_dtype = get_integer_dtype(endpoint_columns[0])
        return graph
    edge_index, ids = _remap_string_ids(table, endpoints)
    if check_lists:
        _check_no_lists(ids, table.source)
    graph = Graph(edge_index, len(ids), ids=ids.to_numpy(zero_copy_only=False))
    graph.notes = _describe_suspicious_ids(ids)
    return graph


def get_integer_dtype(column: pa.ChunkedArray) -> str | None:
    """Return the NumPy name of an integer column's type, for ``Graph.id_dtype``."""
    return str(column.type) if pa.types.is_integer(column.type) else None


def get_distinct_ids(table: RawTable, column_index: int) -> np.ndarray:
    """Return an id column as strings [N]. Raise ``InputError`` if an id is duplicated or empty."""
    ids = to_text(table.columns[column_index])
    values, counts = pc.value_counts(ids).flatten()
    index = int(counts.to_numpy().argmax())
    if len(values) == len(ids) and ids.index("").as_py() < 0:
        return ids.to_numpy()
    cause = f"{values[index].as_py()!r} occurs in {counts[index]} rows" if len(values) < len(ids) else "one is empty"
    raise InputError(
        f"The ids in {table.describe_column(column_index)} must be distinct and non-empty, but {cause}. "
        "Correct that, or see --id-column and --ignore-columns."
    )


def _check_no_lists(ids: pa.Array, source: str) -> None:
    """Raise ``InputError`` if most parts of the ids that contain a separator are ids themselves."""
    characters = bytes(ids.buffers()[2])
    for separator in (separator for separator in ";|," if separator.encode() in characters):
        lists = ids.filter(pc.match_substring(ids, separator))
        parts = pc.utf8_trim_whitespace(pc.split_pattern(lists, separator).flatten())
        if 2 * np.count_nonzero(pc.is_in(parts, ids)) > len(parts):
            raise InputError(
                f"In {source}, {lists[0].as_py()!r} could be one id or a list of ids. "
                f"Add --list-separator '{separator}' or --list-separator none."
            )


def _describe_suspicious_ids(ids: pa.Array) -> tuple[str, ...]:
    """Return notes on ids that may be typos. The ids are not merged, since ``aB`` and ``Ab`` can be distinct keys."""
    notes = []
    normalized = normalize_text(ids)
    first_occurrence = pc.index_in(normalized, normalized).to_numpy()
    duplicates = np.flatnonzero(first_occurrence != np.arange(len(ids)))
    if len(duplicates):
        first_id = ids[int(first_occurrence[duplicates[0]])].as_py()
        second_id = ids[int(duplicates[0])].as_py()
        notes.append(
            f"{len(duplicates):,} pair(s) of ids are nearly identical, such as {first_id!r} and {second_id!r}; "
            "they are read as separate nodes"
        )
    outliers = _find_non_integer_outliers(ids)
    if len(outliers):
        notes.append(f"most ids are integers, but {len(outliers):,} are not, such as {outliers[0].as_py()!r}")
    return tuple(notes)


def _find_non_integer_outliers(ids: pa.Array) -> pa.Array:
    """Return the non-integer ids if most ids are integers, otherwise an empty array."""
    non_integers = ids.filter(pc.invert(pc.match_substring_regex(ids, r"^-?[0-9]+$")))
    return non_integers if len(non_integers) < len(ids) / 2 else non_integers[:0]


def _find_missing_id(ids: pa.Array) -> int:
    """Return the index of an id that denotes a missing value, or -1. ``NA`` does so only among integer ids."""
    outliers = _find_non_integer_outliers(ids)
    if len(outliers) and pc.all(pc.match_substring_regex(outliers, MISSING_PATTERN)).as_py():
        return ids.index(outliers[0]).as_py()
    return ids.index("").as_py()


def _try_parse_integers(column: pa.ChunkedArray, out: np.ndarray) -> bool:
    """Parse ``column`` into ``out`` [E], and return whether that succeeded.

    It fails unless every value round-trips through int64, which ``007`` and ``+7`` do not.
    """
    if not pa.types.is_integer(column.type) or column.null_count:
        column = to_text(column)
        if _has_savetxt_format(column):
            column = to_text(column.cast(pa.float64()))
        if not pc.all(pc.ascii_is_decimal(column)).as_py():
            return False
        has_leading_zero = pc.any(pc.not_equal(column.filter(pc.starts_with(column, "0")), "0")).as_py()
        if has_leading_zero:
            return False
    try:
        np.concatenate(column.cast(pa.int64()).chunks, out=out)
    except pa.ArrowInvalid:  # int64 overflow
        return False
    return True


def _has_savetxt_format(text: pa.ChunkedArray) -> bool:
    if not re.fullmatch(_SAVETXT_PATTERN, text[0].as_py()):  # avoids scanning most columns
        return False
    return pc.all(pc.match_substring_regex(text, _SAVETXT_PATTERN)).as_py()


def _remap_integer_ids(integer_ids: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Return ``edge_index`` [2, E] and the distinct ids [N] in ascending order, given ``integer_ids`` [2, E]."""
    max_id = int(integer_ids.max())
    if integer_ids.min() >= 0 and max_id < _MAX_LOOKUP_ENTRIES_PER_ENDPOINT * integer_ids.size:
        is_used = np.zeros(max_id + 1, dtype=bool)
        is_used[integer_ids] = True
        edge_index = integer_ids if is_used.all() else (np.cumsum(is_used) - 1)[integer_ids]
        return edge_index, pa.array(np.flatnonzero(is_used))
    encoded = pa.array(integer_ids.ravel()).dictionary_encode()
    edge_index = encoded.indices.to_numpy().reshape(2, -1)
    return _sort_nodes(edge_index, encoded.dictionary, sort_keys=encoded.dictionary.to_numpy())


def _remap_string_ids(table: RawTable, endpoints: ColumnPair) -> tuple[np.ndarray, pa.Array]:
    """Return ``edge_index`` [2, E] and the distinct ids [N] in order of first occurrence in the file."""
    chunks = [chunk for index in endpoints for chunk in to_text(table.columns[index]).chunks]
    encoded_chunks = pa.chunked_array(chunks).dictionary_encode().chunks
    edge_index = np.concatenate([chunk.indices for chunk in encoded_chunks]).reshape(2, -1)
    ids = encoded_chunks[-1].dictionary
    missing_index = _find_missing_id(ids)
    if missing_index >= 0:
        row_index = int((edge_index == missing_index).any(axis=0).argmax())
        row_text = ", ".join(table.get_row(row_index))
        raise InputError(f"Edge {row_index + 1:,} of {table.source} has a missing endpoint: {row_text}.")
    normalized = normalize_ids(ids)
    if normalized is not ids:  # merge ids that differ only in their Unicode representation
        representatives, merged_index = np.unique(pc.index_in(normalized, normalized), return_inverse=True)
        edge_index = merged_index[edge_index]
        ids = ids.take(representatives)
    first_occurrence = np.full(len(ids), edge_index.size)
    np.minimum.at(first_occurrence, edge_index.T.ravel(), np.arange(edge_index.size))
    return _sort_nodes(edge_index, ids, sort_keys=first_occurrence)


def _sort_nodes(edge_index: np.ndarray, ids: pa.Array, sort_keys: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Reindex the nodes in ascending order of ``sort_keys`` [N]."""
    order = sort_keys.argsort()
    return order.argsort()[edge_index], ids.take(order)
