"""Tests of the validation of partition settings."""

import pytest
from support.helpers import make_path_graph

import partgcl
from partgcl import ClusterData, InputError


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"num_parts": 8}, "4 nodes cannot be split into 8"),
        ({"num_parts": 0}, "4 nodes .* not 0"),
        ({"num_parts": 2.5}, "4 nodes .* not 2.5"),
        ({"num_parts": 2, "partitioner": "unknown"}, "one of metis"),
        ({"num_parts": 2, "seed": -1}, "seed"),
        ({"num_parts": 2, "partitioner": "python-louvain", "resolution": 2}, "resolution"),
        ({"num_parts": 2, "partitioner": "random", "recursive": True}, "recursive"),
    ],
)
def test_invalid_setting_raises_input_error(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        partgcl.partition(make_path_graph(4), **arguments)


def test_missing_optional_dependency_raises_with_install_command(monkeypatch):
    monkeypatch.setattr("partgcl.partitioners.config.find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install kaminpar"):
        ClusterData(make_path_graph(6), 2, partitioner="kaminpar")
