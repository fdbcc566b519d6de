"""Tests that each text format is read as it is specified, and that unsupported files are rejected."""

import json
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from partgcl import InputError
from partgcl.data import read_graph

XML_NODES = '<node id="a"/><node id="b"/><node id="c"/>'
WEIGHT_KEY = '<key id="w" for="edge" attr.name="weight" attr.type="double"><default>5</default></key>'
GML_NODES = 'node [ id 0 label "a" ] node [ id 1 label "b" ]'
PAJEK_VERTICES = '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'
NETWORKX_HEADER = "#script.py\n# GMT Mon Jan  1 00:00:00 2024\n# \n"
CYTOSCAPE_NODES = [{"data": {"id": "a"}}, {"data": {"id": "b"}}]
CYTOSCAPE_EDGES = [{"data": {"source": "a", "target": "b"}}]


def make_graphml(body, keys=""):
    return (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
        f'{keys}<graph edgedefault="undirected">{body}</graph></graphml>'
    )


def make_gexf(edges, nodes=XML_NODES, attributes="", namespace="http://gexf.net/1.3"):
    return (
        f'<gexf xmlns="{namespace}" xmlns:viz="{namespace}/viz"><graph>{attributes}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


def make_node_link(nodes, source, target, edge_key="links"):
    return json.dumps({"nodes": nodes, edge_key: [{"source": source, "target": target}]})


def read_text(suffix, text, **options):
    Path(f"g.{suffix}").write_bytes(text.encode(options.get("encoding", "utf-8")))
    return read_graph(f"g.{suffix}", **options)


def format_edges(graph):
    """Return the stored edges as ``source-target``, followed by ``:weight`` if the graph has weights."""
    edges = ["-".join(pair) for pair in graph.ids[graph.edge_index.T]]
    if "edge_weight" in graph.attributes:
        edges = [f"{edge}:{weight:g}" for edge, weight in zip(edges, graph.attributes["edge_weight"], strict=True)]
    return ",".join(edges)


# The suffix, the text, the expected ids and edges, and a substring of the expected notes.
VALID_FILES = {
    "several_targets": (
        "sif",
        "a\tpd\tb\tc\nb\tpd\tc\t\nc\tpd\td\te\nd\tpd\ta\t\n",
        "a,b,c,d,e",
        "a-b,a-c,b-c,c-d,c-e,d-a",
        "relation types were dropped: pd",
    ),
    "bipartite": ("sif", "tf1\tpd\tg1\ntf1\tpd\tg2\ntf2\tpd\tg2\n", "tf1,g1,g2,tf2", "tf1-g1,tf1-g2,tf2-g2", ""),
    "isolated_node": ("sif", "a\tpd\tb\nb\tpd\tc\ne\t\t\nc\tpd\ta\n", "a,b,c,e", "a-b,b-c,c-a", ""),
    "space_delimiter": ("sif", "10  pp 2\r\n\r\n10 pp 2\r10 pd 2\n", "2,10", "10-2,10-2", "pp, pd"),
    "spaces_in_names": ("sif", "a b\tbinds to\t#c\nd pp e\n", "a b,#c,d pp e", "a b-#c", "'d pp e'"),
    "neighbors": ("adjlist", "1 2 3 4\n2 1 3\n3 1 2\n4 1\n", "1,2,3,4", "1-2,1-3,1-4,2-1,2-3,3-1,3-2,4-1", ""),
    "hash_in_id": ("adjlist", "# title\nC# a#1 # note\nd\n", "C#,a#1,d", "C#-a#1", "2 comment"),
    "neighbor_resembles_degree": ("adjlist", f"{NETWORKX_HEADER}0 1\n1\n", "0,1", "0-1", ""),
    "two_mode_matrix": (
        "net",
        '*Vertices 5 2\n1 "ann"\n2 "bo"\n3 "chess"\n4 "golf"\n5 "judo"\n*Matrix\n1 1 0\n0 1 1\n',
        "ann,bo,chess,golf,judo",
        "ann-chess,ann-golf,bo-golf,bo-judo",
        "",
    ),
    "one_mode_matrix": ("net", "*Vertices 2\n*Matrix\n0 2.5\n0 0\n", "1,2", "1-2:2.5", ""),
    "partition_and_vector": (
        "paj",
        f"*Network N\n{PAJEK_VERTICES}*Arcslist\n1 2 3\n*Partition P\n*Vertices 3\n1\n1\n2\n*Vector V\n*Vertices 3\n"
        "1\n2\n3\n",
        "a,b,c",
        "a-b,a-c",
        "*Partition P, *Vector V",
    ),
    "relations": ("net", f'{PAJEK_VERTICES}*Arcs :1 "r"\n1 2 c Red\n*Edges\n2 3 2', "a,b,c", "a-b:1,b-c:2", ':1 "r"'),
    "duplicate_labels": ("net", "*Vertices 2\n1 a\n2 a\n*Edges\n1 2\n", "1,2", "1-2", "not unique"),
    "nested_graph": (
        "graphml",
        make_graphml(
            '<node id="a"/><node id="g"><graph edgedefault="undirected"><node id="g1"/><node id="g2"/><node id="g3"/>'
            '<edge source="g1" target="g2"/><edge source="g2" target="g3"/></graph></node>'
            '<edge source="a" target="g1"/>'
        ),
        "a,g,g1,g2,g3",
        "g1-g2,g2-g3,a-g1",
        "flattened",
    ),
    "default_weight": (
        "graphml",
        make_graphml(
            f'{XML_NODES}<edge source="a" target="b"><data key="w">2</data></edge><edge source="b" target="c"/>',
            WEIGHT_KEY,
        ),
        "a,b,c",
        "a-b:2,b-c:5",
        "",
    ),
    "string_weight_and_duplicate_edge_id": (
        "graphml",
        make_graphml(
            XML_NODES + '<edge id="e" source="b" target="a" directed="true"><data key="w">2</data></edge>' * 2,
            '<key id="w" attr.name="WEIGHT"/>',
        ),
        "a,b,c",
        "b-a:2,b-a:2",
        "",
    ),
    "yed": (
        "graphml",
        make_graphml(
            '<node id="n0" yfiles.foldertype="folder"><data key="d"><y:ShapeNode><y:NodeLabel>A</y:NodeLabel>'
            '</y:ShapeNode></data><graph><node id="n0::n0"/></graph></node><edge source="n0" target="n0::n0"/>',
            '<key id="d" for="node" yfiles.type="nodegraphics"/>',
        ),
        "n0,n0::n0",
        "n0-n0::n0",
        "nodegraphics",
    ),
    "exponent_weight": (
        "gml",
        f"graph [ {GML_NODES} edge [ source 0 target 1 weight 1e-05 ] ]",
        "a,b",
        "a-b:1e-05",
        "",
    ),
    "keywords_in_strings": (
        "gml",
        'Creator "graph [ 1e5"\n# a 5" disk\ngraph [ multigraph 0 node [ id 0 label "multigraph 1" ]\n'
        'node [ id 1 label "graph [ #\n1e5" ] edge [ source 0 target 0 ] edge [ source 0 target 0 ] ]',
        "multigraph 1,graph [ #\n1e5",
        "multigraph 1-multigraph 1,multigraph 1-multigraph 1",
        "",
    ),
    "edge_value": ("gml", f"graph [ {GML_NODES} edge [ source 0 target 1 value 3 ] ]", "a,b", "a-b:3", "value"),
    "weight_and_value": (
        "gml",
        f"graph [ {GML_NODES} edge [ source 0 target 1 value 3 Weight -2E2 ] ]",
        "a,b",
        "a-b:-200",
        "dropped: value",
    ),
    "ncon_zero": ("graph", "3 2 10 0\n1 2\n1 1 3\n1 2\n", "1,2,3", "1-2,2-1,2-3,3-2", "node weights"),
    "node_sizes": ("graph", "2 1 111 2\n1 1 1 2 7\n1 1 1 1 7\n", "1,2", "1-2:7,2-1:7", "node sizes"),
    "gexf_default_weight": (
        "gexf",
        make_gexf(
            '<edge source="a" target="b" weight="2" type="mutual"/><edge source="b" target="c" label="x"/>',
            attributes='<attributes class="edge"><attribute id="0" title="weight" type="float"><default>5</default>'
            "</attribute></attributes>",
        ),
        "a,b,c",
        "a-b:2,b-a:2,b-c:5",
        "dropped: label",
    ),
    "links": ("json", make_node_link([{"id": 1}, {"id": 0}], 1, 0), "1,0", "1-0", ""),
    "edges": ("json", make_node_link([{"id": "a"}, {"id": [0, 1]}], "a", [0, 1], "edges"), "a,(0, 1)", "a-(0, 1)", ""),
    "d3_indices": ("json", make_node_link([{}, {}], 1, 0), "0,1", "1-0", "indices"),
    "d3_indices_with_names": ("json", make_node_link([{"name": "1"}, {"name": "0"}], 1, 0), "1,0", "0-1", "indices"),
    "d3_indices_with_ids": ("json", make_node_link([{"id": "a"}, {"id": "b"}], 1, 0), "a,b", "b-a", "indices"),
    "d3_names": ("json", make_node_link([{"name": "a"}, {"name": "b"}], "b", "a"), "a,b", "b-a", ""),
    "cytoscape_dict": (
        "json",
        json.dumps({"elements": {"nodes": CYTOSCAPE_NODES, "edges": CYTOSCAPE_EDGES}}),
        "a,b",
        "a-b",
        "",
    ),
    "cytoscape_list": (
        "cyjs",
        json.dumps({"elements": [*CYTOSCAPE_EDGES, *CYTOSCAPE_NODES, {"data": {"id": "c"}, "position": {"x": 1}}]}),
        "a,b,c",
        "a-b",
        "position",
    ),
    "cytoscape_elements": ("json", json.dumps({"nodes": CYTOSCAPE_NODES, "edges": CYTOSCAPE_EDGES}), "a,b", "a-b", ""),
}

# The suffix, the text and the expected message.
INVALID_FILES = [
    ("sif", "a b\n", "Line 1"),
    ("sif", "a\tpp\tb\na\t\tb\tc\n", "Line 2"),
    ("sif", "\n", "no nodes"),
    ("adjlist", "a 1\nb {'weight': 2}\nb 0\n", "multiline"),
    ("adjlist", "a 2\nb\nc\nb 0\nc 0\n", "multiline"),
    ("adjlist", f"{NETWORKX_HEADER}a 0\nb 0\n", "multiline"),
    ("adjlist", f"{NETWORKX_HEADER}# a\na\n", "id or a comment"),
    ("adjlist", "a #b\n", "id or a comment"),
    ("adjlist", "a,b\nb,c\n", "--delimiter"),
    (
        "paj",
        f"*Network A\n{PAJEK_VERTICES}*Edges\n1 2\n\n*Network B\n{PAJEK_VERTICES}*Edges\n1 3\n",
        "several networks",
    ),
    ("paj", f"{PAJEK_VERTICES}*Partition P\n*Vertices 3\n1\n1\n2\n{PAJEK_VERTICES}", "several networks"),
    ("net", f"{PAJEK_VERTICES}*Hyperedges\n1 2 3\n", "Hyperedges is unknown"),
    ("net", f"{PAJEK_VERTICES}*Matrix\n0 1 0\n1 0 0\n", "3 rows of 3"),
    ("net", "*Vertices 3 1\n*Matrix\n0 1 0\n", "1 rows of 2"),
    ("net", f"{PAJEK_VERTICES}*Edges\n1 2 heavy\n", "non-numeric"),
    ("net", f"{PAJEK_VERTICES}*Edges\n1 2 1 [1-3]\n", "time intervals"),
    ("net", "*Vertices 2\n*Matrix\n0 nan\n0 0\n", "not finite"),
    ("net", "*Vertices 1\n1 New York\n", "badly quoted"),
    ("net", '*Vertices 1\n1 "a" b" 0.0 0.0 ellipse\n', "badly quoted"),
    ("net", "*Vertices 2\n1 a\n1 b\n", "listed twice"),
    ("net", "*Vertices 1\n2 a\n", "vertex 2"),
    ("net", f"1 2\n{PAJEK_VERTICES}", "precedes"),
    ("graphml", make_graphml(f'{XML_NODES}<hyperedge><endpoint node="a"/></hyperedge>'), "hyperedge"),
    ("graphml", make_graphml(f"{XML_NODES}</graph><graph>"), "2 graphs"),
    ("graphml", make_graphml(XML_NODES * 2), "same id"),
    ("graphml", make_graphml(f'{XML_NODES}<edge source="a" target="z"/>'), "endpoint 'z'"),
    ("graphml", make_graphml('<node id="a"><data key="k">1</data></node>'), "'k' is not declared"),
    ("gml", f'graph [ {GML_NODES} edge [ source 0 target 1 weight "heavy" ] ]', "not a numeric weight"),
    ("gml", f"graph [ {GML_NODES} ] graph [ {GML_NODES} ]", "more than one graph"),
    ("graph", "2 1 2\n2\n1\n", "fmt"),
    ("graph", "2 1 1000\n2\n1\n", "fmt"),
    ("graph", "2 1 1 2\n2 1\n1 1\n", "ncon=2"),
    ("graph", "3 1\n2\n3\n\n", "do not list each other"),
    ("graph", "2 1 1\n2 3\n1 4\n", "same weight"),
    ("graph", "2 2\n2 2\n1 1\n", "twice"),
    ("graph", "2 1\n1\n2\n", "itself"),
    ("graph", "2 0 10\n1\n\n", "node 2 lacks"),
    ("gexf", make_gexf('<edge source="a" target="b" start="1"/>'), "dynamic"),
    ("gexf", make_gexf('<edge source="a" target="b" weight="heavy"/>'), "not a numeric weight"),
    ("gexf", make_graphml(XML_NODES), "root element"),
    ("json", make_node_link([{"id": "a"}], "a", "z"), "endpoint 'z'"),
    ("json", make_node_link([{}, {}], 0, -1), "endpoint -1"),
    ("json", make_node_link([{"id": "1"}, {"id": "0"}], 0, 1), "endpoint 0"),
    ("json", make_node_link([{"id": 1}, {"id": "1"}], 1, 1), "same id"),
    ("json", make_node_link([{"id": "a"}, {}], "a", "a"), "id of each node"),
    ("json", '{"nodes": [], "links": [], "edges": []}', "one of links and edges"),
    ("json", '{"a": ["b"]}', "key nodes"),
    ("cyjs", json.dumps({"elements": CYTOSCAPE_EDGES + CYTOSCAPE_NODES[:1]}), "endpoint 'b'"),
]


@pytest.mark.parametrize("name", VALID_FILES)
def test_valid_file_has_expected_edges_and_notes(name):
    suffix, text, expected_ids, expected_edges, expected_note = VALID_FILES[name]
    graph = read_text(suffix, text)
    assert ",".join(graph.ids) == expected_ids
    assert format_edges(graph) == expected_edges
    assert expected_note in "\n".join(graph.notes)
    assert graph.x is None
    assert graph.y is None


@pytest.mark.parametrize(("suffix", "text", "expected_message"), INVALID_FILES)
def test_invalid_file_raises_input_error(suffix, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_text(suffix, text)


@pytest.mark.parametrize(
    ("file_format", "text"),
    [
        ("sif", "é pp b"),
        ("adjlist", "é b"),
        ("pajek", "*Vertices 2\n1 é\n2 b\n*Edges\n1 2"),
        ("gml", 'graph [ node [ id 0 label "é" ] node [ id 1 label "b" ] edge [ source 0 target 1 ] ]'),
        ("json", '{"nodes": [{"id": "é"}, {"id": "b"}], "links": [{"source": "é", "target": "b"}]}'),
    ],
)
def test_format_and_encoding_options_are_applied(file_format, text):
    assert format_edges(read_text("txt", text, format=file_format, encoding="cp1252")) == "é-b"
    with pytest.raises(InputError, match="--encoding"):
        read_graph("g.txt", format=file_format)


def test_adjlist_delimiter_preserves_spaces_and_hashes():
    assert format_edges(read_text("adjlist", "# title\nflat # 1,b\n", delimiter=",")) == "flat # 1-b"


@pytest.mark.parametrize("namespace", ["www.gexf.net/1.1draft", "www.gexf.net/1.2draft", "gexf.net/1.3"])
def test_gexf_titles_and_visualization_are_dropped_and_defaults_apply(namespace):
    text = make_gexf(
        "",
        '<node id="a" label="A"><viz:size value="2"/></node>'
        '<node id="b" label="B"><attvalues><attvalue for="0" value="9"/></attvalues></node>',
        '<attributes class="node"><attribute id="0" title="age" type="integer"><default>4</default></attribute>'
        "</attributes>",
        f"http://{namespace}",
    )
    graph = read_text("gexf", text)
    assert graph.y is None
    assert graph.x.tolist() == [[4], [9]]
    assert "label, size" in graph.notes[0]
    assert read_text("gexf", text, label_column="label").class_names == ["A", "B"]


def test_cytoscape_copies_of_the_id_are_not_features():
    assert read_text("cyjs", json.dumps(nx.cytoscape_data(nx.path_graph(3)))).x is None


def test_xml_declares_its_encoding():
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + make_graphml('<node id="é"/>')
    Path("g.graphml").write_bytes(text.encode("latin1"))
    assert read_graph("g.graphml").ids.tolist() == ["é"]


def test_external_entity_is_not_resolved():
    Path("entity.xml").write_text('<node id="z"/>')
    with pytest.raises(InputError, match="undefined entity"):
        read_text("graphml", '<!DOCTYPE graphml [<!ENTITY e SYSTEM "entity.xml">]>' + make_graphml(f"{XML_NODES}&e;"))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=st.sampled_from(list(VALID_FILES)), data=st.data())
def test_corrupt_file_is_read_or_raises_input_error(name, data):
    suffix, text, *_ = VALID_FILES[name]
    start = data.draw(st.integers(0, len(text)))
    replacement = data.draw(st.text('019 -.\t\n"*#,e[]{}é', max_size=2))
    try:
        graph = read_text(suffix, text[:start] + replacement + text[start + data.draw(st.integers(0, 12)) :])
    except InputError:
        return
    assert len(set(graph.ids)) == graph.num_nodes
