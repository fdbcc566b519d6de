"""Detects the header row of a text table."""

import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.options import ReadOptions
from partgcl.data.tabular.endpoint_names import find_conventional_pair, find_numbered_pair
from partgcl.data.tabular.table import (
    ID_NAMES,
    LABEL_NAMES,
    MISSING_PATTERN,
    NUMBER_PATTERN,
    RawTable,
    is_number,
    match_cells,
    normalize_column_name,
    normalize_ids,
)

_MAX_TITLE_ROWS = 10
_MAX_SAMPLE_ROWS = 10_000
_MAX_SAMPLE_COLUMNS = 20
_MIN_MAJORITY = 0.9
_YEAR_PATTERN = r"(19|20)\d\d"
_CONVENTIONAL_NAMES = {*ID_NAMES, *LABEL_NAMES, "weight"} - {""}


def is_conventional_header(row: list[str]) -> bool:
    """Return whether ``row`` has a conventional column name, or a conventional pair of endpoint names."""
    has_name = any(normalize_column_name(cell) in _CONVENTIONAL_NAMES or cell.lower().endswith("_id") for cell in row)
    return has_name or bool(find_conventional_pair(row))


def extract_header(
    table: RawTable, options: ReadOptions, known_ids: np.ndarray | None, *, is_node_table: bool = False
) -> tuple[RawTable, bool]:
    """Return ``table`` with its header row, if it has one, moved to ``header``, and whether the evidence is conclusive.

    Args:
        table: Any table. Without evidence, its first row is taken for the header.
        options: ``header`` takes precedence, and so does a row with the name of a requested column.
        known_ids: The node ids that another input contains, if there is one.
        is_node_table: Whether ``table`` should have one row for each of ``known_ids``.
    """
    if table.header or options.header is False:
        return table, True
    requested = (options.source_column, options.target_column, options.id_column, options.label_column)
    requested_names = {normalize_column_name(name) for name in requested if name and not name.isdigit()}
    sample = RawTable(table.source, [column[:_MAX_SAMPLE_ROWS] for column in table.columns[:_MAX_SAMPLE_COLUMNS]])
    for index in range(min(_MAX_TITLE_ROWS, len(table))):
        row = sample.get_row(index) if index else table.get_row(0)
        is_named = is_conventional_header(row) and not (index and any(map(is_number, row)))
        if requested_names.intersection(map(normalize_column_name, row)) or (
            is_named and not _has_recurring_values(sample, index)
        ):
            return table.promote_header(index), True
        if all(map(is_number, row[:2])) or _has_recurring_values(sample, index):  # data, not a title
            break
    first_row = table.get_row(0)
    if is_node_table and known_ids is not None and len(table) == len(known_ids) + 1:
        is_name = len(first_row) == 1 and not is_number(first_row[0]) and not _has_recurring_values(table, 0)
        if is_name or first_row == [str(index) for index in range(len(first_row))]:
            return table.promote_header(0), True
    has_header = options.header or _is_first_row_a_header(table, sample, known_ids)
    return table if has_header is False else table.promote_header(0), has_header is not None


def is_default_header(row: list[str]) -> bool:
    """Return whether the numeric cells of ``row`` are 0, 1, 2..., the names that pandas gives to unnamed columns."""
    numbers = [cell for cell in row if is_number(cell)]
    return len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]


def _is_first_row_a_header(table: RawTable, sample: RawTable, known_ids: np.ndarray | None) -> bool | None:
    """Compare the first row with the others. Return None if there is no evidence either way."""
    row = table.get_row(0)
    bodies = [column[1:] for column in sample.columns]
    is_numeric = [_is_mostly(body.filter(~match_cells(body, MISSING_PATTERN)), NUMBER_PATTERN) for body in bodies]
    number_count = sum(map(is_number, row[:_MAX_SAMPLE_COLUMNS]))
    name_count = sum(
        numeric and not is_number(cell) and not re.match(MISSING_PATTERN, cell)
        for cell, numeric in zip(row, is_numeric, strict=False)
    )
    if name_count > number_count:
        return True
    if is_default_header(row) and len(table) > 1:
        # A narrow row of 0, 1, 2 is also an edge, unless it is above values that are not integers.
        has_integers = all(_is_mostly(body, r"\d+") for body in bodies[:2])
        if len(row) > 3 or not row[0] or (row[0] == "0" and not has_integers):
            return True
    year_bodies = [body for cell, body in zip(row, bodies, strict=False) if re.fullmatch(_YEAR_PATTERN, cell)]
    if len(year_bodies) == number_count > 1 and not is_number(row[0]) and not _is_mostly(year_bodies[0], _YEAR_PATTERN):
        return True
    if known_ids is not None and len(row) > 1:
        is_known = pc.is_in(normalize_ids(sample.columns[0]), normalize_ids(known_ids)).to_numpy()
        if is_known[0] or (
            len(table) > 1 and is_known[1:].all() and not is_number(row[0]) and not _has_recurring_values(table, 0)
        ):
            return not is_known[0]
    if 2 * number_count >= len(is_numeric) or (len(row) == 1 and known_ids is not None):
        return False
    if _has_recurring_values(table, 0):
        return None if find_conventional_pair(row) else False
    if find_numbered_pair(row) and not _has_same_template(sample):
        return True
    if number_count:
        return False
    same_template = _has_same_template(sample)
    return None if same_template is None else not same_template


def _is_mostly(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(match_cells(text, f"^{pattern}$").sum() > _MIN_MAJORITY * len(text))


def _has_same_template(sample: RawTable) -> bool | None:
    """If a leading column has one form of id, such as ``user12``, return whether its first cell has it too."""
    for column in sample.columns[:2]:
        templates = pc.replace_substring_regex(column, r"\d+", "0")
        distinct = pc.unique(templates[1:]).to_pylist()
        if len(distinct) == 1 and "0" in distinct[0]:
            return bool(templates[0].as_py() == distinct[0])
    return None


def _has_recurring_values(table: RawTable, row_index: int) -> bool:
    """Return whether at least half of a row's non-numeric values occur in later rows that are not copies of it."""
    columns = [column[row_index + 1 :] for column in table.columns[:_MAX_SAMPLE_COLUMNS]]
    row = table.get_row(row_index)[:_MAX_SAMPLE_COLUMNS]
    values = pa.array({cell for cell in row if cell and not is_number(cell)}, pa.string())
    is_copy = reduce(pc.and_, map(pc.equal, columns, row))
    later_values = [column.filter(pc.and_not(pc.is_in(column, values), is_copy)) for column in columns]
    recurring_values = {value for column in later_values for value in pc.unique(column).to_pylist()}
    return 2 * len(recurring_values) >= len(values) > 0
