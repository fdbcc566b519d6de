"""Tests the readers of Matrix Market, METIS, Pajek and GML files."""

from pathlib import Path

import networkx as nx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.format_files import ADJACENCY

from partgcl import InputError
from partgcl.data import read_graph

# Each file describes ADJACENCY.
TEXTS_BY_FILE_NAME = {
    "g.mtx": "%MatrixMarket matrix coordinate real symmetric\n% note\n4 4 2\n2 1 2\n3 2 3",
    "g.graph": "% note\n4 2 011 2\n5 5 2 2\n5 5 1 2 3 3\n% note\n5 5 2 3\n5 5\n",
    "g.net": '% note\n*Vertices 4\n1 "1"\n\n2 "2" 0.1 0.2\n*Arcs\n1 2 2\n*Edges\n\n2 3 3 c Red\n',
    "g.gml": "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] node [ id 4 ] edge [ source 1 target 2 weight 1 ] "
    "edge [ source 1 target 2 weight 1 ] edge [ source 2 target 3 weight 3 ] ]",
}
CSV_EDGE_LIST = "# note\nsource;target;weight\n1;2;0,5\n2;x;1\n"


@pytest.mark.parametrize("file_name", TEXTS_BY_FILE_NAME)
def test_node_numbers_weights_and_isolated_nodes_are_preserved(file_name):
    Path(file_name).write_text(TEXTS_BY_FILE_NAME[file_name])
    graph = read_graph(file_name)
    assert graph.ids.tolist() == ["1", "2", "3", "4"]
    assert (graph.weighted_adjacency != ADJACENCY).nnz == 0


def test_pajek_labels_become_ids():
    nx.write_pajek(nx.path_graph(["a b", "c"]), "g.net")
    assert read_graph("g.net").ids.tolist() == ["a b", "c"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(file_name=st.sampled_from([*TEXTS_BY_FILE_NAME, "e.csv"]), data=st.data())
def test_corrupt_file_is_read_or_raises_input_error(file_name, data):
    text = TEXTS_BY_FILE_NAME.get(file_name, CSV_EDGE_LIST)
    start = data.draw(st.integers(0, len(text)))
    replacement = data.draw(st.text('0129 -.\n"*%#;,e[]é', max_size=3))
    stop = start + data.draw(st.integers(0, 40))
    Path(file_name).write_text(text[:start] + replacement + text[stop:])
    try:
        graph = read_graph(file_name)
    except InputError:
        return
    num_nodes = len(graph.node_names)
    assert graph.adjacency.shape == (num_nodes, num_nodes)
