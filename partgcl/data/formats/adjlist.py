"""Reads an adjacency list: on each line a node, then its neighbors."""

import re
from collections.abc import Sequence
from pathlib import Path

from partgcl.data.formats.records import build_graph
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors

_NETWORKX_HEADER_PATTERN = re.compile(rb"\A#.*\n# GMT .*\n#.*")
_COMMENT_PATTERN = re.compile(rb"(?<!\S)#+(?!\S).*")
_COMMENT_LINE_PATTERN = re.compile(rb"(?m)^#+(?!\S).*")


def read_adjlist(path: Path, options: ReadOptions) -> Graph:
    """Read ids separated by whitespace or ``options.delimiter``. A comment starts at a ``#`` that stands alone."""
    content = b"\n".join(read_bytes(path, options.encoding).splitlines())
    content, header_count = _NETWORKX_HEADER_PATTERN.subn(b"", content)
    comment_count = 0
    if not header_count:  # networkx writes no comment after its header
        content, comment_count = (_COMMENT_LINE_PATTERN if options.delimiter else _COMMENT_PATTERN).subn(b"", content)
    delimiter = options.delimiter.encode() if options.delimiter else None
    with translate_parse_errors(path, "an adjacency list"):
        rows = [[key.strip().decode() for key in line.split(delimiter) if key.strip()] for line in content.splitlines()]
        rows = [row for row in rows if row]
        if any(key.startswith(("{}", "{'", '{"')) for row in rows for key in row) or _is_multiline(rows):
            raise ValueError("it has edge attributes or the layout of a multiline adjacency list")
    ambiguous_ids = [key for row in rows for key in row if key.startswith("#")]
    if ambiguous_ids:
        raise InputError(f"{ambiguous_ids[0]!r} in {path} could be an id or a comment. Rename or remove it.")
    if all(len(row) == 1 for row in rows) and re.search(rb"[,;|]", content):
        raise InputError(f"{path} has one field on each line. Name the character between its ids with --delimiter.")
    notes = (f"{comment_count:,} comment(s) were skipped",) if comment_count else ()
    return build_graph_from_rows(path, rows, options, notes)


def _is_multiline(rows: list[list[str]]) -> bool:
    """Return whether ``rows`` are blocks of ``node degree`` and one row per neighbor, and not one row per node."""
    row_index = 0
    while row_index < len(rows) and len(rows[row_index]) == 2 and rows[row_index][1].isdecimal():
        start, row_index = row_index + 1, row_index + 1 + int(rows[row_index][1])
        if any(len(row) > 1 for row in rows[start:row_index]):
            return False
    has_one_row_per_node = len(rows) == len({row[0] for row in rows}) == len({key for row in rows for key in row})
    return row_index == len(rows) and not has_one_row_per_node


def build_graph_from_rows(
    path: Path, rows: Sequence[Sequence[str]], options: ReadOptions, notes: tuple[str, ...]
) -> Graph:
    """Each row is a node and its neighbors. Integer ids are sorted; others are in order of first occurrence."""
    ids = list(dict.fromkeys(key for row in rows for key in row))
    if all(key.isdecimal() for key in ids):
        ids.sort(key=lambda key: (len(key), key))
    attributes: dict[str, str] = {}
    edges = [(row[0], neighbor, attributes) for row in rows for neighbor in row[1:]]
    return build_graph(path, [(key, attributes) for key in ids], edges, options, notes=notes)
