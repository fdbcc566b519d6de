"""Parses delimited text into a ``RawTable``. Every line becomes a row, is counted as skipped, or raises an error."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partgcl.data.options import ReadOptions
from partgcl.data.tabular.csv_dialect import (
    COMMENT_PATTERN,
    MARKER_PATTERN,
    UNUSED_CHARACTER,
    WHITESPACE,
    Dialect,
    detect_dialect,
)
from partgcl.data.tabular.table import MISSING_PATTERN, NUMBER_PATTERN, RawTable, is_numeric, match_cells
from partgcl.errors import InputError
from partgcl.runtime.files import translate_parse_errors

_MIN_BLOCK_BYTES = 1 << 22
_BLOCK_BYTES_PER_COLUMN = 1000
_MAX_CHECKED_COLUMNS = 10
_MAX_CHECKED_ROWS = 1000
_DICT_WEIGHT_PATTERN = r"\{.*'weight': (?:np\.\w+\()?([^,})]+).*\}$"

_Rows = tuple[list[pa.ChunkedArray], int]
"""The columns, and the number of comment lines that were skipped."""


def parse_csv_table(source: str, data: bytes, options: ReadOptions) -> RawTable:
    """Parse UTF-8 text as trimmed strings, without comments, titles, empty rows and empty columns.

    Raises:
        InputError: If the text is not a table, or has more than one plausible reading. ``source`` names it.
    """
    with translate_parse_errors(
        source, "a table with the same columns in every row (see --delimiter)", pa.ArrowException
    ):
        is_ascii = data.isascii()
        if not is_ascii:
            data.decode()  # validates it
        dialect = detect_dialect(source, data, options)
        # A search for one byte is much faster than the steps that it rules out.
        characters = {character for character in ' \t"#%/' if data.find(character.encode(), dialect.start) >= 0}
        buffer = pa.py_buffer(data if data.endswith((b"\n", b"\r")) else data + b"\n").slice(dialect.start)
        columns, comment_count = _parse_rows(source, buffer, dialect, options, characters)
    if not is_ascii or characters & ({" ", "\t"} - {dialect.delimiter}):
        if options.quotes is not False and '"' in characters and f"{dialect.delimiter} ".encode() in data:
            columns = [pc.replace_substring_regex(column, r'^ +"(.*)"\s*$', r"\1") for column in columns]
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    if options.comments is not False and characters & set("#%/"):
        is_comment = _find_full_width_comments(source, columns, dialect, options)
        columns = [column.filter(~is_comment) for column in columns]
        comment_count += int(is_comment.sum())
    table = RawTable(source, columns, dialect.header, first_comment="".join(dialect.comments[:1]))
    trimmed = _drop_empty_rows_and_columns(table)
    skipped = {"comment line(s)": comment_count + len(dialect.comments), "empty row(s)": len(table) - len(trimmed)}
    parse_details = (
        f"delimiter {'whitespace' if dialect.delimiter == WHITESPACE else repr(dialect.delimiter)}",
        *(f"title {title!r} skipped" for title in dialect.titles),
        *(f"{count:,} {kind} skipped" for kind, count in skipped.items() if count),
    )
    return replace(trimmed, parse_details=parse_details)


def _has_empty_cell(columns: list[pa.ChunkedArray]) -> bool:
    return any(column.index("").as_py() >= 0 for column in columns)


def _drop_empty_rows_and_columns(table: RawTable) -> RawTable:
    if len(table) and not _has_empty_cell(table.columns):
        return table
    has_value = np.array([pc.not_equal(column, "").to_numpy() for column in table.columns], bool)  # [columns, rows]
    if not has_value.any():
        raise InputError(f"{table.source} has no rows.")
    header = table.header
    indices = [index for index, mask in enumerate(has_value) if mask.any() or (header and header[index])]
    row_mask = pa.array(has_value.any(axis=0))
    columns = [table.columns[index].filter(row_mask) for index in indices]
    return replace(table, columns=columns, header=header and [header[index] for index in indices])


def _parse_rows(source: str, buffer: pa.Buffer, dialect: Dialect, options: ReadOptions, characters: set[str]) -> _Rows:
    """Select the parser. ``characters`` are the special ones that occur in ``buffer``."""

    def parse_cells() -> _Rows:
        if options.quotes is not False and '"' in characters:
            return _parse_quoted(source, buffer, dialect, options)
        return _parse_with_arrow(buffer, dialect, options, has_quotes=False)

    if len(dialect.delimiter) == 1 and not dialect.has_attribute_dicts:
        if dialect.delimiter != WHITESPACE:
            return parse_cells()
        if "\t" not in characters and ('"' in characters or "#" not in characters):
            with suppress(pa.ArrowInvalid):  # a run of spaces gives an invalid row or an empty cell
                columns, comment_count = parse_cells()
                if not _has_empty_cell(columns):
                    return columns, comment_count
    return _split_lines(buffer, dialect, options)


def _parse_with_arrow(
    buffer: pa.Buffer, dialect: Dialect, options: ReadOptions, *, has_quotes: bool, has_multiline_cells: bool = False
) -> _Rows:
    comments = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if options.comments is not False and re.fullmatch(MARKER_PATTERN + r"[^\r\n]*", row.text):
            comments.append(row.text)
            return "skip"
        return "error" if row.text.strip(" \t,;|") else "skip"

    names = [str(index) for index in range(dialect.column_count)]
    block_size = max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * dialect.column_count)
    parse_options = pyarrow.csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=has_quotes and '"',
        newlines_in_values=has_multiline_cells,
        invalid_row_handler=handle_invalid_row,
    )
    read_options = pyarrow.csv.ReadOptions(column_names=names, block_size=block_size)
    convert_options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    return pyarrow.csv.read_csv(buffer, read_options, parse_options, convert_options).columns, len(comments)


def _parse_quoted(source: str, buffer: pa.Buffer, dialect: Dialect, options: ReadOptions) -> _Rows:
    """Arrow lets a stray quote consume the following lines. So quotes enclose cells only if all follow RFC 4180."""
    delimiter = f"\\x{ord(dialect.delimiter):02x}"
    cell = rf'"([^"]|"")*" *|[^"{delimiter}\r\n][^{delimiter}\r\n]*'
    comment = "" if options.comments is False else r"[#%][^\r\n]*[\r\n]|"
    # Many writers quote only the header. The other lines then need neither this check nor the slower multiline parser.
    first_line = re.match(rb"[^\r\n]*[\r\n]", buffer)
    assert first_line, "the buffer ends with a line terminator"
    has_quoted_body = re.compile(b'"').search(buffer, first_line.end()) is not None
    checked_size = buffer.size if has_quoted_body else first_line.end()
    text = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, checked_size], np.int64)), buffer]
    )
    if not match_cells(text, rf"\A({comment}({cell})?({delimiter}({cell})?)*[\r\n])*\z")[0]:
        if options.quotes is None and dialect.delimiter == "\t":  # the TSV format has no quoting
            return _parse_with_arrow(buffer, dialect, options, has_quotes=False)
        raise InputError(
            f'{source} has a quote (") that is not closed, or is not doubled inside a cell. '
            "Correct it or, if quotes are ordinary characters, add --no-quotes."
        )
    rows = _parse_with_arrow(buffer, dialect, options, has_quotes=True, has_multiline_cells=has_quoted_body)
    if (
        options.quotes is None
        and dialect.delimiter == "\t"
        and any(match_cells(column, "[\r\n]").any() for column in rows[0])
    ):
        with suppress(pa.ArrowInvalid):
            _parse_with_arrow(buffer, dialect, replace(options, comments=False), has_quotes=False)
            raise InputError(f"A quoted cell of {source} spans lines that are valid rows. Add --quotes or --no-quotes.")
    return rows


def _split_lines(buffer: pa.Buffer, dialect: Dialect, options: ReadOptions) -> _Rows:
    """Parse what Arrow's CSV reader cannot: whitespace runs, long delimiters, trailing comments, networkx dicts."""
    (lines,), _ = _parse_with_arrow(buffer, Dialect(UNUSED_CHARACTER, 1, 0), options, has_quotes=False)
    lines = pc.ascii_trim_whitespace(lines)
    if dialect.has_attribute_dicts:
        lines = pc.replace_substring_regex(lines, _DICT_WEIGHT_PATTERN, r"\1")
        lines = pc.replace_substring_regex(lines, r"\{('.*)?\}$", "1")
    elif options.comments is not False:
        lines = pc.replace_substring_regex(lines, r"\s+# .*", "")
    is_spaced = dialect.delimiter == WHITESPACE
    cells = pc.ascii_split_whitespace(lines) if is_spaced else pc.split_pattern(lines, dialect.delimiter)
    is_full = pc.equal(pc.list_value_length(cells), dialect.column_count)
    others = lines.filter(pc.and_(pc.invert(is_full), pc.match_substring_regex(lines, "[^ \t,;|]")))
    invalid = others if options.comments is False else others.filter(~match_cells(others, MARKER_PATTERN))
    if len(invalid):
        raise ValueError(f"expected {dialect.column_count} columns in the line {invalid[0].as_py()!r}")
    cells = cells.filter(is_full)
    columns = [pc.list_element(cells, index) for index in range(dialect.column_count)]
    if options.quotes is not False and pc.any(pc.match_substring(lines, '"')).as_py():
        columns = [pc.replace_substring_regex(column, '^"(.*)"$', r"\1") for column in columns]
    return columns, len(others)


def _find_full_width_comments(
    source: str, columns: list[pa.ChunkedArray], dialect: Dialect, options: ReadOptions
) -> np.ndarray:
    """Return the mask of the rows that are comments, although they have as many cells as the others."""
    first = columns[0]
    is_marked = match_cells(first, MARKER_PATTERN)
    if options.comments or not is_marked.any():
        return is_marked
    is_comment = match_cells(first, COMMENT_PATTERN)
    is_marked[0] &= is_comment[0] and first[0].as_py() != "#"  # a header, as in "#id" or "#,name"
    is_comment &= is_marked
    # A comment does not fit the table: it has text in every numeric column, or disables a numbered row.
    marked_first = pc.utf8_ltrim(first.filter(is_marked), "#%/ ")
    is_numeric_column = [
        is_numeric(column.filter(~is_marked)[:_MAX_CHECKED_ROWS]) for column in columns[:_MAX_CHECKED_COLUMNS]
    ]
    number_masks = [
        match_cells(column.filter(is_marked), f"^{NUMBER_PATTERN}$|{MISSING_PATTERN}")
        for column in compress(columns, is_numeric_column)
    ]
    is_mismatched = np.zeros(len(first), bool)
    is_mismatched[is_marked] = ~np.any(number_masks, axis=0) & bool(number_masks)
    is_mismatched[is_marked] |= is_numeric_column[0] & match_cells(marked_first, f"^{NUMBER_PATTERN}$")
    is_bare_marker = match_cells(first, f"{MARKER_PATTERN}$")
    is_mismatched = np.where(is_bare_marker, dialect.delimiter == WHITESPACE, is_mismatched)
    ids = pa.chunked_array([chunk for column in columns[:2] for chunk in column.chunks])
    is_ambiguous = is_comment | is_mismatched | is_numeric_column[0]
    is_ambiguous[is_marked] |= pc.is_in(marked_first, ids).to_numpy()
    is_comment &= is_mismatched
    is_ambiguous &= is_marked & ~is_comment
    if is_ambiguous.any():
        row = dialect.delimiter.join(column[int(is_ambiguous.argmax())].as_py() for column in columns)
        raise InputError(f"The row {row!r} of {source} could be a comment or data. Add --comments or --no-comments.")
    return is_comment
