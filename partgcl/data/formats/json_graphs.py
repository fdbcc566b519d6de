"""Reads node-link JSON, as networkx and D3 use, and Cytoscape JSON."""

import json
from pathlib import Path
from typing import Any

from partgcl.data.formats.records import build_graph, describe_dropped
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors

_STRUCTURAL_KEYS = ("nodes", "links", "edges", "elements", "directed", "multigraph")
_CYTOSCAPE_METADATA = ("SUID", "shared_name", "selected", "parent", "label")


def read_json(path: Path, options: ReadOptions) -> Graph:
    """Read an object with ``nodes`` and either ``links`` or ``edges``, or Cytoscape's ``elements``."""
    with translate_parse_errors(path, "node-link JSON or Cytoscape JSON"):
        document = json.loads(read_bytes(path, options.encoding).decode())
        if isinstance(document, list) and all("data" in element for element in document):
            document = {"elements": document}
        if ("elements" in document) == ("nodes" in document) or ("links" in document and "edges" in document):
            raise ValueError("it must have either the key elements, or the key nodes and one of links and edges")
        notes = describe_dropped(
            "JSON keys", (key for key in document if key not in _STRUCTURAL_KEYS and document[key])
        )
        if "elements" in document:
            return _read_cytoscape(path, document["elements"], options, notes)
        nodes, links = document["nodes"], document.get("links", document.get("edges"))
        if not isinstance(nodes, list) or not isinstance(links, list):
            raise ValueError("it must have a list of nodes, and a list of links or edges")
        if nodes and all("data" in node and "id" not in node for node in nodes):  # the value of elements alone
            return _read_cytoscape(path, {"nodes": nodes, "edges": links}, options, notes)
        return _read_node_link(path, nodes, links, options, notes)


def _read_node_link(
    path: Path, nodes: list[Any], links: list[Any], options: ReadOptions, notes: tuple[str, ...]
) -> Graph:
    """Endpoints are ids, or indices into ``nodes`` if they are integers that cannot be the id of another node."""
    edges = [(_pop_key(link, "source"), _pop_key(link, "target"), link) for link in links]
    has_ids = any("id" in node for node in nodes)
    has_unique_names = len({str(node["name"]) for node in nodes if "name" in node}) == len(nodes)
    if has_ids or has_unique_names:
        ids = [_pop_key(node, "id" if has_ids else "name") for node in nodes]
    else:
        ids = list(range(len(nodes)))
    has_text_ids = all(isinstance(key, str) and (not key.isdigit() or key == str(i)) for i, key in enumerate(ids))
    is_indexed = (has_text_ids or not has_ids) and all(type(key) is int for edge in edges for key in edge[:2])
    if is_indexed and edges:
        notes += ("source and target are read as 0-based indices into nodes",)
    keys = range(len(nodes)) if is_indexed else ids
    return build_graph(path, list(zip(keys, nodes, strict=True)), edges, options, ids=ids, notes=notes)


def _pop_key(record: dict[str, Any], field: str) -> Any:
    """Remove and return a node key. networkx writes a tuple as a list."""
    key = record.pop(field, None)
    if key is None or isinstance(key, dict):
        raise ValueError(
            f"the {field} of each {'node' if field in ('id', 'name') else 'edge'} must be a string or number"
        )
    return str(tuple(key)) if isinstance(key, list) else key


def _read_cytoscape(path: Path, elements: Any, options: ReadOptions, notes: tuple[str, ...]) -> Graph:
    """Read elements that are grouped in a dict, or are in one list, where an edge is an element with endpoints."""
    if isinstance(elements, dict):
        elements = [element | {"group": group} for group in elements for element in elements[group]]
    nodes, edges = [], []
    dropped_names = [key for element in elements for key in element if key not in ("data", "group")]
    for element in elements:
        data = element["data"]
        group = element.get("group", "edges" if "source" in data and "target" in data else "nodes")
        if group == "edges":
            edges.append((str(_pop_key(data, "source")), str(_pop_key(data, "target")), data))
        elif group == "nodes":
            nodes.append((str(_pop_key(data, "id")), data))
        else:
            raise InputError(f"{path} has the element group {group!r}, but only nodes and edges are supported.")
    has_ids_in_value = all(str(data.get("value")) == key for key, data in nodes)  # as networkx writes
    for name in [*_CYTOSCAPE_METADATA, "value"] if has_ids_in_value else _CYTOSCAPE_METADATA:
        if name != options.label_column:
            dropped_names += [name for _, data in nodes if data.pop(name, None) is not None]
    return build_graph(path, nodes, edges, options, notes=notes + describe_dropped("Cytoscape fields", dropped_names))
