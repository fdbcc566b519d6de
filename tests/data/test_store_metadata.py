"""Tests the keys of store.json."""

import json
from pathlib import Path

import numpy as np
import pytest

from partgcl import InputError
from partgcl.data import Graph, read_graph
from partgcl.data.column_types import ColumnType
from partgcl.data.store import write_store

EXPECTED_METADATA = {
    "store_format": 3,
    "class_names": ["cat", "dog"],
    "feature_names": ["age"],
    "synthetic": True,
    "ids": ["b", "a", "c"],
    "id_dtype": None,
    "column_types": [{"name": "age", "kind": "number", "parameter": None, "means": [1.0]}],
    "has_dense_features": True,
    "fingerprint": Graph([[1, 0], [0, 2]]).fingerprint,
}


@pytest.fixture
def metadata_path():
    ids = np.array(["a", "b", "c"], dtype=object)
    graph = Graph([[0, 1], [1, 2]], x=np.ones((3, 1)), y=["cat", "dog", "cat"], is_synthetic=True, ids=ids)
    graph.feature_names = ["age"]
    graph.column_types = {"age": ColumnType("number", means=[1.0])}
    write_store(Path("store"), graph, np.array([1, 0, 1]))
    return Path("store/store.json")


def test_metadata_round_trips_under_fixed_keys(metadata_path):
    assert json.loads(metadata_path.read_text()) == EXPECTED_METADATA
    graph = read_graph("store")
    assert graph.class_names == EXPECTED_METADATA["class_names"]
    assert graph.feature_names == EXPECTED_METADATA["feature_names"]
    assert graph.column_types["age"].means == [1.0]
    assert graph.is_synthetic is True
    assert graph.ids.tolist() == EXPECTED_METADATA["ids"]


@pytest.mark.parametrize("missing_key", EXPECTED_METADATA)
def test_missing_key_raises_input_error(metadata_path, missing_key):
    metadata = {key: value for key, value in EXPECTED_METADATA.items() if key != missing_key}
    metadata_path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=f"missing key.*{missing_key}"):
        read_graph("store")


@pytest.mark.parametrize(
    ("metadata", "expected_message"),
    [
        (EXPECTED_METADATA | {"is_synthetic": True}, "unknown key.*is_synthetic"),
        (EXPECTED_METADATA | {"ids": []}, "inconsistent"),
        ({"store_format": 4, "future_key": None}, "store format 4"),
        (list(EXPECTED_METADATA), "must contain a JSON object"),
    ],
)
def test_invalid_metadata_raises_input_error(metadata_path, metadata, expected_message):
    metadata_path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=expected_message):
        read_graph("store")


def test_missing_feature_file_raises_input_error(metadata_path):
    metadata_path.write_text(json.dumps(EXPECTED_METADATA | {"feature_names": None}))
    Path("store/x.npy").unlink()
    with pytest.raises(InputError, match=r"lacks its features, x\.npy"):
        read_graph("store")
