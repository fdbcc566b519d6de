"""Reads a Pajek network. networkx's reader is not used: it stops at an empty line and reads only one edge section."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np

from partgcl.data.checks import check_declared_node_count
from partgcl.data.formats.records import describe_dropped
from partgcl.data.graph import Graph, make_sequential_ids
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors

_Rows: TypeAlias = list[list[str]]

_TOKEN_PATTERN = re.compile(r'"[^"]*"(?!\S)|\S+', re.ASCII)
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_PARAMETER_PATTERN = re.compile(
    "(?i)ellipse|box|diamond|triangle|cross|empty|house|man|woman|[xy]_fact|s_size|l?phi|[ibl]c|bw|l[arp]|fos|font|url"
    "|[wcpsalrq]|ap|[hak][12]"
)
_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_SECTIONS_WITH_VERTEX_COUNT = ("*partition", "*vector", "*permutation", "*hierarchy")


def read_pajek(path: Path, options: ReadOptions) -> Graph:
    """Read the vertices and every section of arcs or edges. The vertex labels become the ids if they are unique."""
    dropped: list[str] = []
    with translate_parse_errors(path, "a supported Pajek network"):
        (header, vertex_rows), *edge_sections = _split_sections(read_bytes(path, options.encoding), dropped)
        num_nodes = int(header[1])
        first_mode_count = int(header[2]) if len(header) > 2 else 0
        if not 0 <= first_mode_count < num_nodes:
            raise ValueError(f"{' '.join(header)} is not a valid vertex count")
        edges: list[tuple[int, int, float]] = []
        for header, rows in edge_sections:
            dropped += [f"the relation {' '.join(header[1:])}"] * (len(header) > 1)
            edges += _parse_edges(header[0].lower(), rows, num_nodes, first_mode_count, dropped)
        check_declared_node_count(num_nodes, len(edges))
        vertices = [int(row[0]) for row in vertex_rows]
        for vertex in [*vertices, *(vertex for edge in edges for vertex in edge[:2])]:
            if not 1 <= vertex <= num_nodes:
                raise InputError(f"{path} references vertex {vertex}, but its vertices are 1 to {num_nodes:,}.")
        if len(set(vertices)) < len(vertices):
            raise ValueError("a vertex number is listed twice")
        table = np.array(edges).reshape(-1, 3)
        if not np.isfinite(table).all():
            raise ValueError("an edge weight is not finite")
        ids = make_sequential_ids(num_nodes, start=1)
        for vertex, row in zip(vertices, vertex_rows, strict=True):
            dropped += ["vertex coordinates and parameters"] * _check_parameters(row)
            if len(row) > 1 and row[1] != '""':
                ids[vertex - 1] = row[1][1:-1] if row[1].startswith('"') else row[1]
    if len(set(ids)) < num_nodes:
        ids = make_sequential_ids(num_nodes, start=1)
        dropped.append("vertex labels, which are not unique")
    attributes = {"edge_weight": table[:, 2]} if (table[:, 2] != 1).any() else {}
    graph = Graph(table[:, :2].T - 1, num_nodes, attributes=attributes, ids=ids)
    graph.notes = describe_dropped("Pajek data", dropped)
    return graph


def _split_sections(content: bytes, dropped: list[str]) -> list[tuple[list[str], _Rows]]:
    """Return the header and rows of the vertex section and of each edge section. Append the others to ``dropped``."""
    sections: list[tuple[list[str], _Rows]] = []
    keyword = ""
    rows: _Rows | None = None
    for line in content.splitlines():
        if not line.strip() or line.lstrip().startswith(b"%"):
            continue
        tokens = _TOKEN_PATTERN.findall(line.decode())
        if not tokens[0].startswith("*"):
            if rows is None and tokens[0].isdecimal():
                raise ValueError(f"the line {line.decode()[:80]!r} precedes *Vertices")
            if rows is None:
                dropped.append(f"the title {line.decode()[:80]!r}")
            else:
                rows.append(tokens)
            continue
        expects_vertex_count = keyword in _SECTIONS_WITH_VERTEX_COUNT and not rows
        keyword = tokens[0].lower()
        rows = None if keyword == "*network" else []
        if keyword == "*vertices" and expects_vertex_count:
            continue
        if keyword in ("*network", "*vertices") and sections:
            raise ValueError("it contains several networks. Save each in its own file")
        if keyword in (*_SECTIONS_WITH_VERTEX_COUNT, "*cluster"):
            dropped.append(" ".join(tokens))
        elif keyword not in ("*network", "*vertices", *_EDGE_SECTIONS):
            raise ValueError(f"the section {tokens[0]} is unknown")
        elif rows is not None:
            sections.append((tokens, rows))
    if not sections or sections[0][0][0].lower() != "*vertices" or len(sections[0][0]) < 2:
        raise ValueError("it does not start with a vertex count, such as *Vertices 34")
    return sections


def _parse_edges(
    keyword: str, rows: _Rows, num_nodes: int, first_mode_count: int, dropped: list[str]
) -> Iterator[tuple[int, int, float]]:
    """Yield the 1-based source, the 1-based target and the weight of each edge of a section."""
    # The rows of a two-mode matrix are the first mode, and its columns the second.
    row_count, column_count = first_mode_count or num_nodes, num_nodes - first_mode_count
    if keyword == "*matrix" and (len(rows) != row_count or any(len(row) != column_count for row in rows)):
        raise ValueError(f"its *Matrix must have {row_count:,} rows of {column_count:,} values")
    for row_number, row in enumerate(rows, start=1):
        if keyword == "*matrix":
            cells = enumerate(map(float, row), start=first_mode_count + 1)
            yield from ((row_number, column, weight) for column, weight in cells if weight != 0)
        elif keyword.endswith("list"):
            yield from ((int(row[0]), int(token), 1) for token in row[1:])
        elif len(row) < 2:
            raise ValueError(f"the edge {row[0]!r} has no target")
        else:
            has_weight = _check_parameters(row) and bool(_NUMBER_PATTERN.fullmatch(row[2]))
            dropped += ["edge parameters"] * (len(row) > 2 + has_weight)
            yield int(row[0]), int(row[1]), float(row[2]) if has_weight else 1


def _check_parameters(row: list[str]) -> bool:
    """Validate the tokens after a vertex's label or an edge's target, and return whether there are any."""
    if any(re.fullmatch(r"\[[\d*,-]+\]", token) for token in row[2:]):
        raise ValueError("it has time intervals")
    has_stray_quote = any(
        '"' in (token[:1] if index == 1 else token) and not re.fullmatch('"[^"]*"', token)
        for index, token in enumerate(row)
    )
    has_valid_start = len(row) <= 2 or _NUMBER_PATTERN.fullmatch(row[2]) or _PARAMETER_PATTERN.fullmatch(row[2])
    if has_stray_quote or not has_valid_start:
        raise ValueError(f"the line {' '.join(row)[:80]!r} has a badly quoted label or a non-numeric value")
    return len(row) > 2
