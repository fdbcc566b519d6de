"""Reads GraphML and GEXF.

networkx's readers are not used: they skip nested graphs, merge edges that share an id, add undeclared nodes and
reject mixed edge directions. ElementTree does not resolve external entities.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from partgcl.data.formats.records import build_graph, describe_dropped
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PARSERS_BY_TYPE: dict[str | None, Callable[[str], Any]] = {
    **dict.fromkeys(("byte", "short", "int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    "boolean": lambda text: _BOOLEANS[text.strip().lower()],
}
_GEXF_TIME_ATTRIBUTES = {"start", "end", "startopen", "endopen", "timestamp", "timestamps", "intervals"}


class _Schema:
    """The attributes that a file declares for its nodes, or for its edges."""

    def __init__(self, declarations: Iterable[Element], name_field: str, type_field: str) -> None:
        self.fields: dict[str | None, tuple[str, Callable[[str], Any]]] = {}
        self.defaults: dict[str, Any] = {}
        for element in declarations:
            key = element.attrib["id"]
            name = element.get(name_field) or element.get("yfiles.type") or key
            self.fields[key] = name, _PARSERS_BY_TYPE.get(element.get(type_field), str)
            default = element.findtext("default", "").strip()
            if default:
                self.defaults[name] = self.fields[key][1](default)

    def parse_values(self, texts: Iterable[tuple[str | None, str | None]]) -> dict[str, Any]:
        """Return the defaults, updated with the (key, text) pairs ``texts``. Blank text is a missing value."""
        values = dict(self.defaults)
        for key, text in texts:
            if key not in self.fields:
                raise ValueError(f"the attribute key {key!r} is not declared")
            name, parse = self.fields[key]
            values[name] = parse(text) if text and text.strip() else None
        return values


def read_graphml(path: Path, options: ReadOptions) -> Graph:
    """Read a GraphML file. Nested graphs are flattened, and data with child elements, as yEd writes, is dropped."""
    with translate_parse_errors(path, "a GraphML file"):
        root = _parse_xml(path, "graphml")
        for tag in ("hyperedge", "locator"):
            if root.find(f".//{tag}") is not None:
                raise InputError(f"{path} contains a <{tag}> element, which is not supported.")
        records: dict[str, list[Any]] = {}
        for tag, id_fields in (("node", ["id"]), ("edge", ["source", "target"])):
            keys = [key for key in root.iterfind("key") if key.get("for", "all") in (tag, "all")]
            schema = _Schema(keys, "attr.name", "attr.type")
            records[tag] = []
            for element in root.iter(tag):
                texts = [(data.get("key"), None if len(data) else data.text) for data in element.iterfind("data")]
                records[tag].append((*map(element.get, id_fields), schema.parse_values(texts)))
        names = {key.get("id"): key.get("attr.name", key.get("id")) for key in root.iterfind("key")}
        notes = describe_dropped(
            "graph attributes", (names[data.get("key")] for data in root.iterfind(".//graph/data"))
        )
        notes += describe_dropped("ports", (port.get("name") for port in root.iter("port")))
    if root.find("graph//graph") is not None:
        notes += ("nested graphs were flattened; a node that contains a graph remains a node",)
    return build_graph(path, records["node"], records["edge"], options, notes=notes)


def read_gexf(path: Path, options: ReadOptions) -> Graph:
    """Read a static GEXF graph. A node's ``label`` is a title, which is dropped unless it is the ``label_column``."""
    with translate_parse_errors(path, "a GEXF file"):
        root = _parse_xml(path, "gexf")
        if any(_GEXF_TIME_ATTRIBUTES.intersection(element.attrib) for element in root.iterfind("graph//*")):
            raise InputError(f"{path} is a dynamic graph, which is not supported. Export a static graph.")
        records: dict[str, list[Any]] = {}
        notes: tuple[str, ...] = ()
        default_edge_type = root.findall("graph")[0].get("defaultedgetype")
        node_fields = ["label"] if options.label_column == "label" else []
        for tag, id_fields, fields in (("node", ["id"], node_fields), ("edge", ["source", "target"], ["weight"])):
            schema = _Schema(root.iterfind(f"graph/attributes[@class='{tag}']/attribute"), "title", "type")
            if tag == "edge":  # the weight needs no declaration
                schema.fields.setdefault("weight", ("weight", str))
            elif any(name == "label" for name, _ in schema.fields.values()):
                fields = []
            records[tag] = []
            dropped_names: list[str] = []
            for element in root.iter(tag):
                attvalues = element.iterfind("attvalues/attvalue")
                values = schema.parse_values((item.get("for", item.get("id")), item.get("value")) for item in attvalues)
                values |= {name: element.get(name) for name in fields if name in element.attrib}
                records[tag].append((*map(element.get, id_fields), values))
                if tag == "edge" and element.get("type", default_edge_type) == "mutual":
                    records[tag].append((element.get("target"), element.get("source"), values))
                dropped_names += [name for name in element.attrib if name not in ("id", "type", *id_fields, *fields)]
                dropped_names += [child.tag.rpartition("}")[2] for child in element if child.tag != "attvalues"]
            notes += describe_dropped(f"{tag} titles, hierarchy and visualization data", dropped_names)
    return build_graph(path, records["node"], records["edge"], options, notes=notes)


def _parse_xml(path: Path, root_tag: str) -> Element:
    """Return the root of a document with one graph. The root's namespace is removed from every tag."""
    root = ElementTree.fromstring(read_bytes(path))
    namespace = root.tag[: root.tag.find("}") + 1]
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    if root.tag != root_tag:
        raise ValueError(f"its root element is <{root.tag}>")
    graph_count = len(root.findall("graph"))
    if graph_count != 1:
        raise InputError(f"{path} contains {graph_count} graphs, but a file must contain exactly one.")
    return root
