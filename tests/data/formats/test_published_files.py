"""Tests the command on published graph files in each format."""

import json

import pytest
from support.helpers import SHARED_DATA_DIRECTORY, requires_shared_data

from partgcl.cli.main import main

# The arguments after --data, and the counts of nodes, edges, features and classes.
EXPECTED_COUNTS = {
    "planetoid/ind.cora.x": (2708, 5278, 1433, 7),
    "planetoid/citeseer": (3327, 4552, 3703, 6),
    "bat": (131, 1003, 81, 4),
    "cora_linqs": (2708, 5278, 1433, 7),
    "ogbn_arxiv": (169_343, 1_157_799, 0, 40),
    "graphsaint_arxiv": (169_343, 1_157_799, 0, 40),
    "snap/wiki-Vote.txt": (7115, 100_762, 0, 0),
    "mtx/chesapeake.mtx": (39, 170, 0, 0),
    "mtx/Ragusa16.mtx": (24, 58, 0, 0),
    "mtx/ca-netscience.mtx": (379, 914, 0, 0),
    "metis/PGPgiantcompo.graph": (10_680, 24_316, 0, 0),
    "metis/hep-th.graph": (8361, 15_751, 0, 0),
    "metis/lesmis.graph": (77, 254, 0, 0),
    "gml/football.gml": (115, 613, 0, 12),
    "gml/polblogs.gml": (1490, 16_715, 7, 2),
    "graphml/quakers-network.graphml": (96, 162, 0, 0),
    "gephi_csv/asoiaf-all-edges.csv --features gephi_csv/asoiaf-all-nodes.csv": (796, 2823, 0, 0),
    "lastfm_asia/lastfm_asia_edges.csv --labels lastfm_asia/lastfm_asia_target.csv": (7624, 27_806, 0, 18),
}
MAX_TRAINED_NODES = 100_000
FAST_TRAINING_FLAGS = ["--clusters", "3", "--epochs", "1", "--kmeans-starts", "1", "--width", "8", "--no-report"]


def resolve_argument(argument):
    return argument if argument.startswith("-") else str(SHARED_DATA_DIRECTORY / "raw" / argument)


@requires_shared_data
@pytest.mark.parametrize(("arguments", "expected_counts"), EXPECTED_COUNTS.items())
def test_published_file_has_expected_counts_and_trains(arguments, expected_counts, capsys):
    data_flags = ["--data", *map(resolve_argument, arguments.split())]
    assert main(["info", "--json", *data_flags]) == 0
    actual_counts = tuple(json.loads(capsys.readouterr().out).values())[:4]
    assert actual_counts == expected_counts
    num_nodes, _, num_features, _ = expected_counts
    if num_nodes < MAX_TRAINED_NODES:
        assert main(["train", *data_flags, *FAST_TRAINING_FLAGS]) == 0
        has_structural_features = "structural features were computed" in capsys.readouterr().out
        assert has_structural_features == (num_features == 0)
