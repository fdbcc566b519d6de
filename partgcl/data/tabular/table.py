"""Defines ``RawTable``, the in-memory form of every tabular input, with its text conversions."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.errors import InputError

NUMBER_PATTERN = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
MISSING_PATTERN = r"(?i)^(|na|n/a|#n/a|nan|null|none|\?|-|\.)$"
# Conventional column names, normalized.
INDEX_NAMES = ("index", "", "unnamed0", "rownames")
ID_NAMES = ("id", "node", "nodeid", "name", *INDEX_NAMES)
LABEL_NAMES = ("label", "class", "target")
ID_SUFFIX_PATTERN = r"(?i:[\s_.-]id)$|[a-z]I[dD]$"

_MAX_EXACT_FLOAT_INTEGER = 2.0**53
_MAX_LISTED_NAMES = 12


def normalize_column_name(name: str) -> str:
    """Return ``name`` in lowercase, without whitespace and punctuation."""
    return re.sub(r"[\s_#%~:.()-]", "", name).lower()


def format_names(names: Iterable[str]) -> str:
    """Return the leading ``names`` as a comma-separated list, and the count of the others."""
    names = [name or "(unnamed)" for name in names]
    remainder = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + remainder


def is_number(cell: str) -> bool:
    """Return whether ``cell`` is a numeric literal, with a decimal point or a decimal comma."""
    return bool(re.fullmatch(NUMBER_PATTERN, cell))


def match_cells(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Return the mask of the strings that contain a match of the RE2 ``pattern``."""
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def is_numeric(text: pa.Array | pa.ChunkedArray) -> bool:
    """Return whether numbers are at least half of the strings that are not missing values."""
    value_count = np.count_nonzero(~match_cells(text, MISSING_PATTERN))
    return bool(2 * match_cells(text, f"^{NUMBER_PATTERN}$").sum() >= value_count > 0)


def to_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a column to strings. Missing values and lists become empty strings."""
    if pa.types.is_nested(column.type):
        column = pa.chunked_array([pa.nulls(len(column))])
    if pa.types.is_floating(column.type):  # pandas stores integers as floats if any value is missing
        column = pc.if_else(pc.is_nan(column.cast(pa.float64())), None, column.cast(pa.float64()))
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), _MAX_EXACT_FLOAT_INTEGER))
        if pc.all(is_integer).as_py():
            column = column.cast(pa.int64())
    try:
        column = column.cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(f"A column of type {column.type} is neither numeric nor text.") from error
    return column.fill_null("") if column.null_count else column


def sample_values(column: pa.ChunkedArray, max_count: int) -> pa.ChunkedArray:
    """Return at most ``max_count`` evenly spaced values as strings, without missing values."""
    text = to_text(column)
    text = text.filter(~match_cells(text, MISSING_PATTERN))
    return text[:: len(text) // max_count + 1]


def normalize_ids(ids: np.ndarray | pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return ``ids`` in Unicode NFD, so that precomposed and decomposed accented letters compare equal.

    An Arrow input that contains only ASCII is returned as the same object.
    """
    text = pa.array(ids, pa.string()) if isinstance(ids, np.ndarray) else ids
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFD")


def normalize_text(text: pa.Array | pa.ChunkedArray, *, keep_case: bool = False) -> pa.Array:
    """Remove typing variations: case, the width of letters and spaces (NFKC), and a trailing ``.`` or ``.0``."""
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), r"(.)\.0*$", r"\1")
    return text if keep_case else pc.utf8_lower(text)


@dataclass(frozen=True)
class RawTable:
    """Unparsed columns of equal length.

    The columns of a text file are strings, and include the header row until ``promote_header`` removes it.
    """

    source: str
    """The table's name in messages."""
    columns: list[pa.ChunkedArray]
    header: list[str] | None = None
    parse_details: tuple[str, ...] = ()
    """How the rows were obtained: the delimiter, and every kind of row that was skipped."""
    first_comment: str = ""
    """In a KONECT file, this line declares the kind of graph."""
    is_vector: bool = False
    """Whether the input was a series or a mapping, in which a negative label is unlabeled, as in an array."""

    @classmethod
    def from_arrow(cls, source: str, table: pa.Table) -> Self:
        """Wrap an Arrow table, keeping its column names and types. ``source`` is its name in messages."""
        if not table.num_rows or not table.num_columns:
            raise InputError(f"{source} has no rows.")
        header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
        return cls(source, [_to_plain_type(column) for column in table.columns], header)

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def column_names(self) -> list[str]:
        """The column names: the header or, if there is none, the 1-based column numbers."""
        return self.header or [str(index + 1) for index in range(len(self.columns))]

    @cached_property
    def normalized_names(self) -> list[str]:
        """The column names after ``normalize_column_name``."""
        return [normalize_column_name(name) for name in self.column_names]

    def get_row(self, row_index: int) -> list[str]:
        """Return one row as strings."""
        return [str(column[row_index].as_py()) for column in self.columns]

    def promote_header(self, row_index: int) -> Self:
        """Return a table with row ``row_index`` as its header.

        The rows above it are dropped, and so are its duplicates, which concatenated files contain.
        """
        header = self.get_row(row_index)
        columns = [column[row_index + 1 :] for column in self.columns]
        parse_details = (*self.parse_details, f"{row_index} title row(s) skipped") if row_index else self.parse_details
        is_duplicate = pc.equal(columns[0], header[0])
        if pc.any(is_duplicate).as_py():
            for column, name in zip(columns[1:], header[1:], strict=True):
                is_duplicate = pc.and_(is_duplicate, pc.equal(column, name))
            columns = [column.filter(pc.invert(is_duplicate)) for column in columns]
            if pc.any(is_duplicate).as_py():
                parse_details += (f"{pc.sum(is_duplicate).as_py():,} repeated header(s) skipped",)
        if not len(columns[0]):
            raise InputError(f"{self.source} has no rows below its header. If it has none, add --no-header.")
        return replace(self, columns=columns, header=header, parse_details=parse_details)

    def with_parse_detail(self, detail: str) -> Self:
        """Return a table whose ``parse_details`` end with ``detail``."""
        return replace(self, parse_details=(*self.parse_details, detail))

    def take_rows(self, row_indices: pa.Array | np.ndarray) -> Self:
        """Return the rows at ``row_indices``. A null index yields a row of missing values."""
        return replace(self, columns=[column.take(row_indices) for column in self.columns])

    def get_column_index(self, name: str) -> int:
        """Return the index of the column with a user-supplied ``name``; an exact match precedes a normalized one.

        Raises:
            InputError: If no column or more than one column matches.
        """
        matches = [index for index, column_name in enumerate(self.column_names) if column_name == name]
        matches = matches or self.find_columns([normalize_column_name(name)])
        if len(matches) != 1:
            problem = "multiple columns named" if matches else "no column"
            raise InputError(f"{self.source} has {problem} {name!r}; its columns are {self.format_columns()}.")
        return matches[0]

    def find_columns(self, normalized_names: Collection[str]) -> list[int]:
        """Return the indices of the columns whose normalized name is in ``normalized_names``."""
        return [index for index, name in enumerate(self.normalized_names) if name in normalized_names]

    def resolve_column(self, role: str, requested_name: str | None, default_names: Collection[str]) -> int | None:
        """Return the index of the column ``requested_name``, else of the one among ``default_names``, else None.

        Raises:
            InputError: If the match is ambiguous. The message names the flag ``--ROLE-column``.
        """
        if requested_name is not None:
            return self.get_column_index(requested_name)
        matches = self.find_columns(default_names)
        if len(matches) > 1:
            raise InputError(
                f"{self.source} has multiple candidates for the {role} column: {self.format_columns(matches)}. "
                f"Select one with --{role}-column."
            )
        return matches[0] if matches else None

    def describe_column(self, column_index: int) -> str:
        """Return the column's name and source, for a message."""
        return f"column {self.column_names[column_index]!r} of {self.source}"

    def format_columns(self, column_indices: Iterable[int] | None = None) -> str:
        """Return the names of the given columns, or of all, for a message."""
        return format_names(
            self.column_names if column_indices is None else (self.column_names[i] for i in column_indices)
        )

    def describe_reading(self, roles: dict[str, list[int]]) -> str:
        """Return a line of ``Graph.reading``, given the indices of the columns that have each role."""
        parse_details = ", ".join(self.parse_details if self.header else (*self.parse_details, "no header"))
        parts = [
            parse_details,
            *(f"{role}: {self.format_columns(indices)}" for role, indices in roles.items() if indices),
        ]
        return f"{self.source}: {'; '.join(filter(None, parts))}"


def _to_plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast the dictionary and string view types, which few of Arrow's kernels accept."""
    if pa.types.is_dictionary(column.type):
        dictionary_type = pa.string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        return column.cast(pa.dictionary(column.type.index_type, dictionary_type)).cast(dictionary_type)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    return column
