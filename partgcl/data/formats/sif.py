"""Reads Cytoscape's simple interaction format: on each line a source, a relation and targets, or only a node."""

from pathlib import Path

from partgcl.data.formats.adjlist import build_graph_from_rows
from partgcl.data.formats.records import describe_dropped
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors


def read_sif(path: Path, options: ReadOptions) -> Graph:
    """Tabs delimit the fields if the file contains any, otherwise spaces. A repeated interaction is one edge."""
    content = read_bytes(path, options.encoding)
    delimiter = b"\t" if b"\t" in content else None
    rows: dict[tuple[str, ...], None] = {}  # each is a node, or a source, a relation and a target
    for line_number, line in enumerate(content.splitlines(), start=1):
        with translate_parse_errors(path, "a SIF file"):
            fields = [field.strip().decode() for field in line.rstrip().split(delimiter)]
        if not any(fields):
            continue
        if len(fields) == 2 or "" in fields:
            raise InputError(
                f"Line {line_number:,} of {path} must be a node, or a source, a relation and targets, not {fields}. "
                "Tabs are the only delimiter if the file contains one. For an edge list, add --format edges."
            )
        rows.update(dict.fromkeys([(*fields[:2], target) for target in fields[2:]] or [(fields[0],)]))
    notes = describe_dropped("relation types", (row[1] for row in rows if len(row) > 1))
    names = [row[0] for row in rows if len(row) == 1 and " " in row[0]]
    if names:
        notes += (f"tabs are the delimiter, so {len(names):,} line(s) such as {names[0]!r} are each one node",)
    return build_graph_from_rows(path, [row[::2] for row in rows], options, notes)
