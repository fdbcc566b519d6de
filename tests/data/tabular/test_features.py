"""Tests the conversion of free text, dates and lists to features, and its repetition by a trained model."""

import os
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from tabular_inputs import write_file

import partgcl
from partgcl import InputError
from partgcl.cli.main import main
from partgcl.data import read_graph

TITLES = [f"{topic} of the {subject}" for topic in ("Study", "History", "Map") for subject in ("sea", "red sun")]
PATH_EDGES = pd.DataFrame({"source": range(5), "target": range(1, 6)})
MIXED_TABLE = pd.DataFrame(
    {
        "id": range(6),
        "title": TITLES,
        "published": ["13/01/2020", "02/03/2020", "", "04/05/2021", "25/12/2021", "01/02/2022"],
        "tags": ["a|b", "b", "a|c", "c|b", "", "a"],
        "allele": ["AA", "Aa", "aa"] * 2,
        "size": [1.5, None, 3, 4, 5, 6],
        "label": ["x", "y"] * 3,
    }
)


def read_column(values, **options):
    graph = read_graph(pd.DataFrame({"id": range(len(values)), "c": values}), **options)
    return pd.DataFrame(graph.x, columns=graph.feature_names)


def test_free_text_becomes_word_counts():
    features = read_column([*TITLES, "The sea, the SEA!", None, "图神经网络"])
    assert features.iloc[6][lambda row: row > 0].to_dict() == {"c=sea": 2, "c=the": 2}
    assert features.sum(axis=1).tolist()[7:] == [0, 5]


def test_text_columns_and_parse_text_override_the_detection():
    table = MIXED_TABLE[["id", "title", "size"]].assign(author=[f"Ann L{letter}" for letter in "abcdef"])
    for options, expected in [({}, ["title"]), ({"text_columns": "author"}, ["author"]), ({"parse_text": False}, [])]:
        column_types = read_graph(table, **options).column_types
        assert [name for name, column_type in column_types.items() if column_type.kind == "text"] == expected


@pytest.mark.parametrize(
    "values",
    [
        ["2020-01-13", "2021-02-01"],
        ["2020-01-13T00:00:00Z", "2021-02-01 00:00"],
        ["13/01/2020", "01/02/2021"],
        ["13.01.2020", "1.2.2021"],
        ["1/13/20", "2/1/21"],
        ["2020 Jan 13", "2021 Feb"],
        ["January 13, 2020", "1 Feb 2021"],
        [date(2020, 1, 13), date(2021, 2, 1)],
        pd.to_datetime(["2020-01-13", "2021-02-01"], utc=True),
    ],
    ids=str,
)
def test_dates_become_days_since_1970(values):
    assert read_column(values).c.tolist() == [18274, 18659]


def test_two_digit_years_are_in_a_fixed_range():
    assert read_column(["12/31/49", "1/1/50"]).c.tolist() == [29219, -7305]


def test_dates_without_evidence_of_their_field_order_raise_input_error():
    with pytest.raises(InputError, match="whether the day or the month comes first"):
        read_column(["01/02/2024", "03/04/2024"])


@pytest.mark.parametrize(
    "values",
    [
        ["a|b", "b", "c|a", ""],
        ["a, b", "B", "c,a", None],
        ["['a', 'b']", "['b']", '["c", "a"]', "[]"],
        [["a", "b"], ["b"], ["c", "a", "a"], None],
        ["1,2,1", "2", "3,1", ""],
    ],
    ids=str,
)
def test_tag_lists_become_one_feature_per_tag(values):
    assert read_column(values).to_numpy().tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("values", [["0,0,1", "2,0.5,3"], ["[0. 0. 1.]", "[2.  0.5 3. ]"], [[0, 0, 1], [2, 0.5, 3]]])
def test_numeric_lists_of_equal_length_become_vectors(values):
    assert read_column(values).to_dict("list") == {"c[0]": [0, 2], "c[1]": [0, 0.5], "c[2]": [1, 3]}


def test_occasional_separator_does_not_make_a_list():
    assert list(read_column(["Korea, South", "Peru", "Peru", "Chad"])) == ["c=Chad", "c=Korea, South", "c=Peru"]
    assert read_column(["Kern, California", "Napa, California", "Inyo, California"]).shape == (3, 3)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("nodes.csv", "node_id,feature_id,value\n1,0,0.5\n0,3,2\n1,3,4\n0,7,1\n", [[0.5, 4, 0], [0, 2, 1]]),
        ("nodes.csv", "node,word\n1,a\n0,b\n1,b\n0,c\n", [[1, 1, 0], [0, 1, 1]]),
        ("nodes.json", '{"1": [0, 3], "0": [7]}', [[1, 1, 0], [0, 0, 1]]),
    ],
)
def test_features_may_be_listed_per_node(name, text, expected):
    graph = read_graph(write_file("source,target\n0,1\n"), write_file(text, name))
    assert graph.ids.tolist() == ["1", "0"]
    assert graph.x.tolist() == expected


def test_predict_applies_the_stored_types_vocabularies_and_means():
    MIXED_TABLE.to_csv("nodes.csv", index=False)
    PATH_EDGES.to_csv("edges.csv", index=False)
    flags = ["--method", "supervised", "--epochs", "1", "--no-structural-features", "--no-report", "--out", "run"]
    assert main(["train", "--data", ".", *flags]) == 0
    model = partgcl.load_model("run")
    expected = model.transform(partgcl.load(MIXED_TABLE))

    # On their own, these rows have an ambiguous date, no tag list, no text, and no mean.
    rows = MIXED_TABLE.iloc[[1], ::-1].assign(title=TITLES[1] + " unseen", extra="01/02/2024")
    rows.to_csv("rows.csv", index=False)
    assert main(["predict", "run", "--data", "rows.csv", "--out", "predicted"]) == 0
    np.testing.assert_allclose(np.load("predicted/embeddings.npy"), expected[[1]], atol=1e-5)
    data = partgcl.load(rows, column_types=model.column_types_)
    np.testing.assert_allclose(model.transform(data), expected[[1]], atol=1e-5)
    with pytest.raises(InputError, match=r"'title' as text.*column_types="):
        model.transform(partgcl.load(MIXED_TABLE[4:]))
    with pytest.raises(InputError, match="column 'tags', which is missing"):
        model.transform(rows.drop(columns="tags"))


def test_rows_with_the_columns_of_a_model_are_never_edges():
    column_types = read_graph(MIXED_TABLE[["id", "title", "allele"]]).column_types
    graph = read_graph(MIXED_TABLE[["title", "allele"]], column_types=column_types)
    assert (graph.num_nodes, graph.num_edges) == (6, 0)


def test_text_model_without_its_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"partgcl\[text\]"):
        read_column(TITLES, text_model="any")


def test_text_model_embeds_similar_sentences_closely_and_is_applied_by_predict():
    """Uses the model that ``PARTGCL_TEST_TEXT_MODEL`` names, or else a bag of words, which needs no download."""
    sentence_transformers = pytest.importorskip("sentence_transformers")
    texts = ["my dog barks loudly", "our dog is yapping", "stock prices fell today", "share prices dropped on monday"]
    model_name = os.environ.get("PARTGCL_TEST_TEXT_MODEL", "./bag-of-words")
    if model_name == "./bag-of-words":
        bag_of_words = pytest.importorskip("sentence_transformers.sentence_transformer.modules").BoW
        sentence_transformers.SentenceTransformer(modules=[bag_of_words(" ".join(texts).split())]).save(model_name)
    table = pd.DataFrame({"id": range(4), "text": texts, "label": [0, 0, 1, 1]})
    graph = read_graph(table, text_columns="text", text_model=model_name)
    similarities = graph.x @ graph.x.T
    np.fill_diagonal(similarities, -1)
    assert similarities.argmax(axis=1).tolist() == [1, 0, 3, 2]
    model = partgcl.SUBLIME(epochs=1, k=1, classifier_epochs=1).fit(graph)
    np.testing.assert_allclose(model.transform(table), model.embeddings_, atol=1e-4)
