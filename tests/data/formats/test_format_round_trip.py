"""Tests that a random graph, written in each format, is read back unchanged or rejected."""

import json
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from partgcl import InputError
from partgcl.data import read_graph

ORDINARY_IDS = st.text("abZ012_", min_size=1, max_size=3)
SPECIAL_IDS = st.text(" \"'#%,*&<[{\\é中\u00a0\u2028a1", min_size=1, max_size=4) | st.sampled_from(
    ["007", "7", "1e5", "1.0", "-1", "NA", "nan", "None", "[]", "{}", "&amp;", "graph [", "multigraph 1", "*Edges"]
)
WEIGHTS = st.sampled_from([1, 2, 0, -3, 0.5, 1e-05, 1e20])
UNWEIGHTED_FORMATS = ("adjlist", "sif")


def write_sif(nx_graph, path):
    lines = ["\t".join([node, "pp", *nx_graph[node]]) if nx_graph[node] else f"{node}\t" for node in nx_graph]
    path.write_text("\n".join(lines), encoding="utf-8")


def write_metis(nx_graph, path):
    lines = [" ".join(f"{other} {edge['weight']}" for other, edge in nx_graph[node].items()) for node in nx_graph]
    path.write_text("\n".join([f"{len(nx_graph)} {nx_graph.number_of_edges()} 1", *lines]))


WRITERS_BY_SUFFIX = {
    "gml": nx.write_gml,
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "net": nx.write_pajek,
    "adjlist": nx.write_adjlist,
    "json": lambda nx_graph, path: path.write_text(json.dumps(nx.node_link_data(nx_graph))),
    "cyjs": lambda nx_graph, path: path.write_text(json.dumps(nx.cytoscape_data(nx_graph))),
    "sif": write_sif,
    "metis": write_metis,
}


def is_representable(node_id, suffix):
    """Return False if the writer's output for ``node_id`` is a valid file that describes another graph."""
    if suffix == "adjlist":  # a space separates two ids
        return " " not in node_id
    if suffix == "sif":  # spaces around a field are padding
        return node_id == node_id.strip(" ")
    if suffix == "net":  # networkx does not escape quotes, so these ids read as a shorter, quoted label
        return not (node_id.startswith('"') and node_id.endswith('"') and " " not in node_id)
    return True


@st.composite
def draw_graph(draw, id_strategy, suffix):
    ids = draw(
        st.lists(id_strategy.filter(lambda key: is_representable(key, suffix)), min_size=1, max_size=5, unique=True)
    )
    if suffix == "metis":  # it has no ids, directions or self-loops
        ids = [str(number + 1) for number in range(len(ids))]
    nx_graph = nx.DiGraph() if suffix != "metis" and draw(st.booleans()) else nx.Graph()
    nx_graph.add_nodes_from(ids)
    for source, target in draw(st.lists(st.tuples(st.sampled_from(ids), st.sampled_from(ids)), max_size=6)):
        if suffix != "metis" or source != target:
            nx_graph.add_edge(source, target, weight=1 if suffix in UNWEIGHTED_FORMATS else draw(WEIGHTS))
    return nx_graph


@pytest.mark.parametrize("has_special_ids", [False, True])
@pytest.mark.parametrize("suffix", WRITERS_BY_SUFFIX)
@settings(max_examples=settings().max_examples // 3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_written_graph_is_read_back_or_rejected(suffix, has_special_ids, data):
    expected = data.draw(draw_graph(SPECIAL_IDS if has_special_ids else ORDINARY_IDS, suffix))
    path = Path(f"g.{suffix}")
    WRITERS_BY_SUFFIX[suffix](expected, path)
    try:
        graph = read_graph(path)
    except InputError:
        assert has_special_ids
        assert suffix in ("net", "adjlist")  # the other formats can represent every id
        return
    assert sorted(graph.ids) == sorted(expected)
    assert graph.x is None
    assert graph.y is None
    actual = type(expected)()
    weights = graph.attributes.get("edge_weight", [1] * graph.edge_index.shape[1])
    actual.add_weighted_edges_from(zip(*graph.ids[graph.edge_index], weights, strict=True))
    assert actual.number_of_edges() == expected.number_of_edges()
    for source, target, weight in expected.edges(data="weight"):
        assert actual.edges[source, target]["weight"] == pytest.approx(weight)
