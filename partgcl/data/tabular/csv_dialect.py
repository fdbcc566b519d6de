"""Detects the delimiter of a text table, and the comments and titles above its first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from partgcl.data.options import ReadOptions
from partgcl.data.tabular.header import is_conventional_header
from partgcl.data.tabular.table import is_number
from partgcl.errors import InputError

WHITESPACE = " "
"""The delimiter that stands for any run of spaces and tabs."""
UNUSED_CHARACTER = "\x01"
"""A control character that does not occur in text, for parsers that require a one-character delimiter."""
MARKER_PATTERN = r"^\s*(#|%|//)"
COMMENT_PATTERN = MARKER_PATTERN + r"([ #%]|$)"
"""A marker that is followed by other text may instead start a value, such as ``#tag``."""

_DELIMITERS = "\t;|,"
_MIN_SAMPLE_LINES = 10
_MAX_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 18
_NETWORKX_EDGE_PATTERN = r"\S+?([ ,;\t])\S+\1\{('.*)?\}\s*"


@dataclass(frozen=True)
class Dialect:
    """The layout of a text table."""

    delimiter: str
    column_count: int
    start: int
    """The byte offset of the first row."""
    comments: tuple[str, ...] = ()
    """The comment lines before ``start``."""
    titles: tuple[str, ...] = ()
    header: list[str] | None = None
    """The column names, if they are not an ordinary row: NumPy writes them as a comment, and R omits the first."""
    has_attribute_dicts: bool = False
    """Whether each line ends with a dict of edge attributes, as networkx writes."""


@dataclass(frozen=True)
class _Sample:
    """The leading rows under one delimiter."""

    delimiter: str
    rows: dict[int, list[str]]
    """The cells of each non-empty row, by the index of its first line."""
    column_count: int
    ragged_row_count: int
    """The number of rows, other than comments, that do not have ``column_count`` cells."""

    @property
    def is_table(self) -> bool:
        """Whether at least half of the rows have the same number of cells, and that is more than one."""
        return self.column_count > 1 and 2 * self.ragged_row_count <= len(self.rows)

    @property
    def body_cells(self) -> list[str]:
        """The cells of the full rows but the first, which may be a header."""
        return [
            cell for row in [row for row in self.rows.values() if len(row) == self.column_count][1:] for cell in row
        ]


def detect_dialect(source: str, data: bytes, options: ReadOptions) -> Dialect:
    """Return the layout of the UTF-8 text ``data``, or raise ``InputError`` if it is empty or ambiguous."""
    matches = (match for match in re.finditer(rb"[^\r\n]+", data) if match[0].strip())
    comments: list[str] = []
    comment_pattern = {None: COMMENT_PATTERN, True: MARKER_PATTERN, False: "(?!)"}[options.comments]
    for first_match in matches:
        if not re.match(comment_pattern, first_match[0].decode()):
            break
        comments.append(first_match[0].decode())
    else:
        raise InputError(f"{source} has no rows.")
    line_matches = [first_match, *islice(matches, _MAX_SAMPLE_LINES)]
    line_matches[_MIN_SAMPLE_LINES:] = [
        match for match in line_matches[_MIN_SAMPLE_LINES:] if match.end() < _SAMPLE_BYTES
    ]
    lines = [match[0].decode() for match in line_matches]
    networkx_edge = re.fullmatch(_NETWORKX_EDGE_PATTERN, lines[0])
    if networkx_edge:
        return Dialect(networkx_edge[1], 3, first_match.start(), tuple(comments), has_attribute_dicts=True)

    sample = _select_sample(source, lines, options)
    first_line, header = _find_first_row(sample, lines)
    skipped_lines = [line.strip(f"{sample.delimiter} ") for line in lines[: first_line - bool(header)]]
    dialect = Dialect(
        sample.delimiter,
        sample.column_count,
        start=line_matches[first_line].start(),
        comments=(*comments, *(line for line in skipped_lines if re.match(MARKER_PATTERN, line))),
        titles=tuple(line for line in skipped_lines if line and not re.match(MARKER_PATTERN, line)),
        header=header,
    )
    if comments and not first_line and options.header is not False:
        cells = _split_lines([comments[-1].strip("#%/ ")], sample.delimiter, options).rows.get(0, [])
        is_header = is_conventional_header(cells) and not is_conventional_header(sample.rows.get(0, []))
        if is_header and len(cells) == sample.column_count:
            return replace(dialect, comments=dialect.comments[:-1], header=cells)
    return dialect


def _split_lines(lines: list[str], delimiter: str, options: ReadOptions) -> _Sample:
    if delimiter == WHITESPACE:
        lines = [" ".join(line.partition(" # ")[0].split()) for line in lines]
    separator = delimiter if len(delimiter) == 1 else UNUSED_CHARACTER  # the csv module takes one character
    lines = [line.replace(delimiter, separator) for line in lines]
    reader = csv.reader(
        lines, delimiter=separator, quoting=csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL
    )
    rows = {}
    line_index = 0
    try:
        for row in reader:
            if any(cell.strip(" \t,;|") for cell in row):
                rows[line_index] = [cell.strip() for cell in row]
            line_index = reader.line_num
    except csv.Error:  # a cell exceeds the module's size limit, so the rows above it are the sample
        pass
    widths = [len(row) for row in rows.values() if not re.match(MARKER_PATTERN, row[0])]
    width_counts = Counter(len(row) for row in reversed(rows.values()) if len(row) > 1)  # a tie goes to later rows
    column_count = max(width_counts, key=width_counts.__getitem__, default=1)
    return _Sample(delimiter, rows, column_count, sum(width != column_count for width in widths))


def _select_sample(source: str, lines: list[str], options: ReadOptions) -> _Sample:
    """Split ``lines`` at the delimiter that leaves the fewest rows unexplained. Whitespace is the last resort."""
    if options.delimiter:
        return _split_lines(lines, options.delimiter, options)
    samples = {delimiter: _split_lines(lines, delimiter, options) for delimiter in _DELIMITERS + WHITESPACE}
    candidates = [sample for sample in samples.values() if sample.is_table]
    spaced = samples[WHITESPACE]
    delimited = [sample for sample in candidates if sample is not spaced]
    if not delimited:
        return spaced if candidates else samples[","]
    min_ragged_row_count = min(sample.ragged_row_count for sample in delimited)
    best = [sample for sample in delimited if sample.ragged_row_count == min_ragged_row_count]
    if best[0].delimiter == "\t":
        has_spaces = spaced.column_count > best[0].column_count or spaced.ragged_row_count < min_ragged_row_count
        is_mixed = has_spaces and not spaced.ragged_row_count and all(map(is_number, spaced.body_cells))
        return spaced if is_mixed else best[0]
    if best[-1].delimiter == "," and all(is_number(cell) for cell in best[0].body_cells if "," in cell):
        best = best[:-1] or best  # the commas are decimal separators
    if len(best) > 1:
        flags = " or ".join(f"--delimiter '{sample.delimiter}'" for sample in best)
        raise InputError(f"More than one delimiter fits every row of {source}. Add {flags}.")
    return best[0]


def _find_first_row(sample: _Sample, lines: list[str]) -> tuple[int, list[str] | None]:
    """Return the line index of the first row, and the header above it if that lacks one column.

    The lines above the first full row are a title only if they do not resemble data. Otherwise the parser rejects them.
    """
    width = sample.column_count
    full_rows = {index: row for index, row in sample.rows.items() if len(row) == width and any(row[1:] or row)}
    if not full_rows:
        return 0, None
    first_line, first_row = next(iter(full_rows.items()))
    above = {i: row for i, row in sample.rows.items() if i < first_line and not re.match(MARKER_PATTERN, row[0])}
    last_above = above.get(first_line - 1, [])
    if len(last_above) == width - 1 > 1 and not is_conventional_header(first_row):
        if not any(row[-1] for row in full_rows.values()):
            return first_line, [*last_above, ""]
        has_row_names = not is_number(first_row[0]) and all(map(is_number, first_row[1:])) and width > 3
        if lines[first_line - 1].startswith('"') or is_conventional_header(last_above) or has_row_names:
            return first_line, ["", *last_above]
    if is_conventional_header(first_row):
        return first_line, None
    values = {cell for row in full_rows.values() for cell in row[:2]}
    has_header = not any(map(is_number, first_row))
    for index, row in above.items():
        is_prose = not any(map(is_number, row[:2])) and len(row) > width
        if row[0] in values or not (has_header or is_prose or len(row) == 1):
            return index, None
    return first_line, None
