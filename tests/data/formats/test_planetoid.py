"""Tests the reader of Planetoid's pickled files."""

from pathlib import Path

import numpy as np
import pytest
from support.format_files import CodeExecutingPickle, save_planetoid
from support.helpers import SHARED_DATA_DIRECTORY, requires_shared_data

from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_test_rows_are_reordered_by_test_index(protocol):
    save_planetoid(".", protocol=protocol)
    graph = read_graph(".")
    assert graph.x.toarray()[3:].tolist() == [[0, 0], [8, 9], [6, 7]]
    assert graph.y.tolist() == [0, 1, 1, -1, 1, 0]
    assert graph.num_edges == 2
    assert [np.flatnonzero(mask).tolist() for mask in graph.attributes.values()] == [[0], [1, 2], [4, 5]]


def test_pickled_code_is_not_executed():
    save_planetoid(".", allx=CodeExecutingPickle())
    with pytest.raises(InputError, match="mkdir"):
        read_graph("ind.toy.graph")
    assert not Path("ran").exists()


@requires_shared_data
@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_published_files_match_their_npz_conversion(name):
    actual = read_graph(SHARED_DATA_DIRECTORY / "raw" / "planetoid" / name)
    expected = read_graph(SHARED_DATA_DIRECTORY / f"{name}.npz")
    assert actual.fingerprint == expected.fingerprint
    assert (actual.x != expected.x).nnz == 0
    assert actual.y.tolist() == expected.y.tolist()
    for mask_name, expected_mask in expected.attributes.items():
        assert (actual.attributes[mask_name] == expected_mask).all()


def test_duplicate_edges_and_self_loops_are_dropped():
    save_planetoid(".", graph={0: [1, 1, 0], 1: [2, 0, 0], 2: [1]})
    assert read_graph(".").edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
