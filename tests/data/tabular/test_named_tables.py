"""Tests the named datasets that are feature tables without edges."""

import pytest

from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize(
    ("name", "num_nodes", "num_features", "num_classes"),
    [("wine", 178, 13, 3), ("cancer", 569, 30, 2), ("digits", 1797, 64, 10)],
)
def test_named_table_has_the_expected_size(name, num_nodes, num_features, num_classes):
    graph = read_graph(name)
    assert graph.num_nodes == num_nodes
    assert graph.num_features == num_features
    assert graph.num_classes == num_classes


def test_20news_features_are_word_counts(monkeypatch):
    def fetch_documents(**options):
        return ["graph graph", "the table"], [0, 1]

    monkeypatch.setattr("sklearn.datasets.fetch_20newsgroups", fetch_documents)
    assert read_graph("20news").x.toarray().tolist() == [[2, 0], [0, 1]]


def test_20news_download_failure_raises_input_error(monkeypatch):
    def raise_network_error(**options):
        raise OSError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_20newsgroups", raise_network_error)
    with pytest.raises(InputError, match="could not download 20news: no route"):
        read_graph("20news")
