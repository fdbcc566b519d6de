"""Tests that columns which leak the labels are excluded from the features."""

import numpy as np
import pandas as pd
import pytest
from tabular_inputs import KARATE_EDGES

from partgcl.data import read_graph


def test_label_copy_is_not_a_feature_and_per_node_label_column_is_not_classes():
    y = np.array(["a", "b", None] * 12, dtype=object)[:34]
    nodes = pd.DataFrame({"id": range(34), "Label": range(34), "age": 3, "y": y, "split": ["train", "other"] * 17})
    assert read_graph(KARATE_EDGES, nodes).y is None

    graph = read_graph(KARATE_EDGES, nodes, y)
    assert graph.feature_names == ["age"]
    assert graph.y[:3].tolist() == [0, 1, -1]
    assert graph.attributes["train_mask"].sum() == 17


def test_recoded_label_is_excluded_and_predictive_features_are_kept():
    y = np.arange(120) % 3
    labels = np.array(["a", "b", "c"])[y]
    nodes = pd.DataFrame({"id": range(120), "code": 7 - y, "noisy": np.r_[1, y[1:]], "coarse": y // 2})
    edges = pd.DataFrame({"source": range(119), "target": range(1, 120)})
    for graph in (read_graph(edges, nodes, labels), read_graph(edges, nodes.assign(label=labels))):
        assert graph.feature_names == ["noisy", "coarse"]
        assert any("recode the labels: code" in note for note in graph.notes)
    assert "code=7" in read_graph(edges, nodes, labels, categorical_columns="code").feature_names


@pytest.mark.parametrize(
    ("labels", "copy"),
    [
        (["AA", "Aa", "aa"] * 50, ["AA", "Aa", "aa"] * 50),
        ([0, 1, 2] * 50, ["AA", "Aa", "aa"] * 50),
        ([0, 1] * 60, ["p", "q", "P", "Q"] * 30),
        (["cat", "dog"] * 10, ["", "NA", "n/a", "?", "-", "null", *["cat", "dog"] * 7]),
    ],
    ids=["copy with significant case", "recoding with significant case", "inconsistent case", "many missing markers"],
)
def test_label_copy_is_excluded_whatever_its_case_and_missing_values(labels, copy):
    nodes = pd.DataFrame({"id": range(len(labels)), "age": np.arange(len(labels)) / 7, "copy": copy, "label": labels})
    assert read_graph(nodes).feature_names == ["age"]


def test_feature_with_the_symbols_of_the_classes_is_kept():
    nodes = pd.DataFrame({"id": range(150), "parent": ["AA", "Aa"] * 75, "label": ["AA", "Aa", "aa"] * 50})
    assert read_graph(nodes).feature_names == ["parent=AA", "parent=Aa"]
