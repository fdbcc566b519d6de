"""The decision to append structural features."""

import numpy as np
import pytest
from support.helpers import make_planted_graph
from support.preprocessing_inputs import NODE_COUNT, PLANTED_GRAPH, RANDOM_EDGE_INDEX, sample_normal

from partgcl.data import Graph
from partgcl.preprocessing import structure_augmentation
from partgcl.preprocessing.structure_augmentation import append_structure_if_features_are_weak


@pytest.mark.parametrize(
    ("edge_index", "x", "expected_added_count"),
    [
        pytest.param(PLANTED_GRAPH.edge_index, PLANTED_GRAPH.x, 0, id="informative features"),
        pytest.param(PLANTED_GRAPH.edge_index, sample_normal(NODE_COUNT, 3), 130, id="noise features"),
        pytest.param(RANDOM_EDGE_INDEX, PLANTED_GRAPH.x, 0, id="random edges"),
    ],
)
def test_structure_is_appended_only_if_it_adds_information(edge_index, x, expected_added_count):
    actual = append_structure_if_features_are_weak(Graph(edge_index, x=x))
    assert actual.num_features == x.shape[1] + expected_added_count


@pytest.mark.parametrize("is_disk_writable", [True, False])
def test_large_appended_features_are_kept_on_disk_if_possible(is_disk_writable, monkeypatch, tmp_path):
    graph = make_planted_graph(100)
    expected = structure_augmentation.append_structure(graph).x
    monkeypatch.setattr(structure_augmentation, "_MAX_RESIDENT_BYTES", 1000)
    monkeypatch.setattr("partgcl.runtime.out_of_core.CHUNK_BYTES", 10_000)
    if not is_disk_writable:
        (tmp_path / "file").touch()
        monkeypatch.setenv("PARTGCL_CACHE", str(tmp_path / "file"))
    actual = structure_augmentation.append_structure(graph).x
    assert isinstance(actual.base, np.memmap) == is_disk_writable
    assert np.array_equal(actual, expected)
