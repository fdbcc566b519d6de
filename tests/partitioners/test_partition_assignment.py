"""Tests of ``Partition`` and its file format."""

import numpy as np
import pytest
from support.helpers import make_path_graph, make_planted_graph

import partgcl
from partgcl import InputError, Partition
from partgcl.data import Graph

FORMAT_1_ARRAYS = {
    "partition_format": 1,
    "assignment": np.int32([1, 1, 1, 0, 0, 0]),
    "num_parts": 2,
    "edge_cut": 0.2,
    "fingerprint": "2411dc1ef20cf6f8b0e79ef5c432d9ef",
    "settings": "",
}


def test_partition_is_immutable():
    partition = partgcl.partition(make_path_graph(6), 2)
    with pytest.raises(ValueError, match="read-only"):
        partition.assignment[0] = 1
    with pytest.raises(AttributeError):
        partition.num_parts = 3


def test_save_and_load_round_trip():
    expected = partgcl.partition(make_planted_graph(100), 5)
    expected.save("parts")
    actual = Partition.load("parts")
    assert actual == expected
    assert actual.edge_cut == expected.edge_cut
    assert actual.settings == expected.settings


def test_save_writes_the_format_1_keys():
    partgcl.partition(make_path_graph(6), 2).save("parts.npz")
    with np.load("parts.npz") as archive:
        assert list(archive) == list(FORMAT_1_ARRAYS)


def test_load_reads_format_1():
    np.savez("parts.npz", **FORMAT_1_ARRAYS)
    expected = Partition.of(Graph(make_path_graph(6).edge_index), [1, 1, 1, 0, 0, 0], 2)
    assert Partition.load("parts.npz") == expected


@pytest.mark.parametrize("extra_arrays", [{}, {"added_in_format_2": 0}])
def test_load_raises_version_error_for_newer_format(extra_arrays):
    np.savez("parts.npz", **FORMAT_1_ARRAYS | {"partition_format": 2} | extra_arrays)
    with pytest.raises(InputError, match="format 2"):
        Partition.load("parts.npz")


@pytest.mark.parametrize("missing_key", FORMAT_1_ARRAYS)
def test_load_raises_for_missing_key(missing_key):
    np.savez("parts.npz", **{key: value for key, value in FORMAT_1_ARRAYS.items() if key != missing_key})
    with pytest.raises(InputError, match=rf"not a partition file: missing keys \['{missing_key}'\]"):
        Partition.load("parts.npz")


def test_load_raises_for_unknown_key():
    np.savez("parts.npz", **FORMAT_1_ARRAYS, extra=0)
    with pytest.raises(InputError, match=r"not a partition file: unknown keys \['extra'\]"):
        Partition.load("parts.npz")
