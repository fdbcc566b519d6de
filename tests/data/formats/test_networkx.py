"""Tests the conversion of networkx graphs, and of the GML, GraphML and GEXF files that networkx writes."""

import networkx as nx
import pytest
from support.format_files import ADJACENCY, FEATURES, LABELS

import partgcl
from partgcl import InputError
from partgcl.data import read_graph

WRITERS_BY_FORMAT = {"gml": nx.write_gml, "graphml": nx.write_graphml, "gexf": nx.write_gexf}


@pytest.mark.parametrize("file_format", [None, *WRITERS_BY_FORMAT])
def test_ids_attributes_and_weights_are_preserved(file_format):
    expected_ids = ["007", "NA", "é b", "z"]
    nx_graph = nx.relabel_nodes(nx.from_scipy_sparse_array(ADJACENCY.astype(float)), dict(enumerate(expected_ids)))
    for index, attributes in enumerate(nx_graph.nodes.values()):
        attributes.update(age=index, team="ab"[index % 2], club="uv"[LABELS[index]], x=0.5, y=0.5, size=3)
    source = nx_graph
    if file_format:
        source = f"g.{file_format}"
        WRITERS_BY_FORMAT[file_format](nx_graph, source)
    graph = read_graph(source, label_column="club")
    assert graph.ids.tolist() == expected_ids
    assert graph.feature_names == ["age", "team=a", "team=b"]
    assert graph.y.tolist() == LABELS.tolist()
    assert graph.class_names == ["u", "v"]
    assert (graph.weighted_adjacency != ADJACENCY).nnz == 0


def test_vector_attribute_x_becomes_features_and_y_becomes_labels():
    nx_graph = nx.from_scipy_sparse_array(ADJACENCY)
    nx.set_node_attributes(nx_graph, {node: {"x": FEATURES[node], "y": LABELS[node]} for node in nx_graph})
    data = partgcl.load(nx_graph)
    assert data.x.tolist() == FEATURES.tolist()
    assert data.y.tolist() == LABELS.tolist()


def test_dropped_attributes_are_listed_in_notes():
    nx_graph = nx.Graph([("a", "b", {"Weight": 2, "year": 1990})])
    nx_graph.nodes["a"].update(style={"color": "red"}, name="Ada")
    nx_graph.nodes["b"].update(style="plain")
    graph = read_graph(nx_graph)
    assert graph.x is None
    assert graph.attributes["edge_weight"].tolist() == [2]
    assert [note.rpartition(": ")[2].partition(";")[0] for note in graph.notes] == ["year", "style", "name"]


@pytest.mark.parametrize("weight", ["heavy", [1, 2], float("nan"), 1e300])
def test_non_numeric_weight_is_rejected_unless_ignored(weight):
    nx_graph = nx.Graph([("a", "b", {"weight": weight})])
    nx.set_node_attributes(nx_graph, {"a": 1, "b": 2}, "age")
    with pytest.raises(InputError, match="--ignore-columns weight"):
        read_graph(nx_graph)
    assert "edge_weight" not in read_graph(nx_graph, ignore_columns="weight").attributes


def test_weight_column_selects_among_candidates():
    nx_graph = nx.Graph([("a", "b", {"weight": 2, "Weight": 3})])
    with pytest.raises(InputError, match="--weight-column"):
        read_graph(nx_graph)
    assert read_graph(nx_graph, weight_column="Weight").attributes["edge_weight"].tolist() == [3]
