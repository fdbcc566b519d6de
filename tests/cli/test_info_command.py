"""Tests ``partgcl info``."""

import json

from support.command import save_graph

from partgcl.cli.main import main


def test_undirected_edges_are_counted_once(capsys):
    graph_path = save_graph(edge_index=[[0, 1, 1, 2, 2], [1, 0, 2, 2, 1]])
    assert main(["info", "--data", graph_path, "--json"]) == 0
    expected = {"nodes": 300, "edges": 2, "features": 32, "classes": 4, "synthetic": False}
    assert json.loads(capsys.readouterr().out) == expected
