"""Converts networkx graphs, including those parsed from GML files."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx

from partgcl.data.formats.records import build_graph, describe_dropped
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.table import LABEL_NAMES, normalize_column_name
from partgcl.runtime.files import read_bytes, translate_parse_errors

_GML_TOKEN_PATTERN = re.compile(
    r'(?P<string>"[^"]*")|(?P<comment>#.*)|(?P<graph>\bgraph\s*\[)|(?P<mantissa>(?<![\w.])\d+(?=[eE][-+]?\d))'
)


def from_networkx(nx_graph: Any, options: ReadOptions) -> Graph:
    """Convert a networkx graph of any class. Its node attributes are read like the columns of a node table."""
    return build_graph("the networkx graph", list(nx_graph.nodes(data=True)), list(nx_graph.edges(data=True)), options)


def read_gml(path: Path, options: ReadOptions) -> Graph:
    """Read a GML file. Unique ``label`` values are the ids; ``value`` is a node's class and an edge's weight."""
    with translate_parse_errors(path, "a GML file", nx.NetworkXError):
        text = b"\n".join(read_bytes(path, options.encoding).splitlines()).decode()
        nx_graph = nx.parse_gml(_GML_TOKEN_PATTERN.sub(_rewrite_token, text).split("\n"), label=None)
    nodes, edges = list(nx_graph.nodes(data=True)), list(nx_graph.edges(data=True))
    notes = describe_dropped("graph attributes", nx_graph.graph)
    labels = {str(attributes["label"]) for _, attributes in nodes if "label" in attributes}
    has_label_ids = len(labels) == len(nodes) and options.label_column != "label"
    ids = [attributes.pop("label") for _, attributes in nodes] if has_label_ids else None
    values = _get_values(nodes, LABEL_NAMES, int | str)
    if options.label_column is None and values and len(set(values)) <= max(2, len(values) / 2):
        options = replace(options, label_column="value")
    if not options.weight_column and "value" not in options.ignore_columns and _get_values(edges, ["weight"]):
        options = replace(options, weight_column="value")
        notes += ("the edge attribute value is read as the weight",)
    return build_graph(path, nodes, edges, options, ids=ids, notes=notes)


def _rewrite_token(match: re.Match[str]) -> str:
    """Rewrite a token that networkx would misread or reject."""
    if match.lastgroup == "string":  # it tokenizes line by line
        return match[0].replace("\n", "&#10;")
    if match.lastgroup == "graph":  # it rejects a duplicate edge unless the file declares a multigraph
        return f"{match[0]} multigraph 1 "
    # It splits 1e-05 into 1 and an attribute e, and a quote in a comment starts a string.
    return f"{match[0]}.0" if match.lastgroup == "mantissa" else ""


def _get_values(records: list[Any], preferred_names: Collection[str], value_type: Any = int | float) -> list[Any]:
    """Return each ``value`` attribute, or none if one is not a ``value_type`` or one of ``preferred_names`` occurs."""
    names = {name for record in records for name in record[-1]}
    values = [record[-1]["value"] for record in records if "value" in record[-1]]
    has_preferred_name = any(normalize_column_name(name) in preferred_names for name in names)
    return values if not has_preferred_name and all(isinstance(value, value_type) for value in values) else []
