"""Tests the labels and the split of a node table."""

import pytest
from tabular_inputs import write_file

from partgcl import InputError
from partgcl.data import read_graph

RING_CSV = "source,target\n0,1\n1,2\n2,3\n3,4\n4,5\n5,0\n"


def read_ring(role="features", options=None, **columns):
    """Read a ring of six nodes with a node table whose ``columns`` are given as comma-separated values."""
    rows = zip(map(str, range(6)), *(values.split(",") for values in columns.values()), strict=True)
    text = "\n".join(",".join(row) for row in [("id", *columns), *rows])
    return read_graph(write_file(RING_CSV), **{role: write_file(text, "nodes.csv")}, **options or {})


@pytest.mark.parametrize(
    ("labels", "expected_y", "expected_class_names"),
    [
        ("b,NA,a,a,b,", [1, -1, 0, 0, 1, -1], ["a", "b"]),
        ("EU,NA,#N/A,EU,NA,EU", [0, 1, -1, 0, 1, 0], ["EU", "NA"]),
        ("-1,1,,1,1,-1", [0, 1, -1, 1, 1, 0], ["-1", "1"]),
        ("-1,0,4,4,0,0", [-1, 0, 4, 4, 0, 0], None),
        ("unknown,Unknown,1,2,1,2", [-1, -1, 1, 2, 1, 2], None),
        ("AA,Aa,aa,AA,Aa,aa", [0, 1, 2, 0, 1, 2], ["AA", "Aa", "aa"]),
        ("Rh,Rh,Rh,Rh,Rh,rh", [0, 0, 0, 0, 0, 1], ["Rh", "rh"]),
        ("Yes,yes,No,no,No,no", [1, 1, 0, 0, 0, 0], ["No", "Yes"]),
        ("p,P,q,p,q,p", [0, 0, 1, 0, 1, 0], ["p", "q"]),
    ],
)
def test_classes_and_missing_labels(labels, expected_y, expected_class_names):
    graph = read_ring("labels", label=labels)
    assert graph.y.tolist() == expected_y
    assert graph.class_names == expected_class_names


def test_labels_that_are_symmetric_around_zero_require_the_unlabeled_option():
    labels = "-1,0,1,-1,0,1"
    with pytest.raises(InputError, match="--unlabeled none or --unlabeled -1"):
        read_ring(label=labels)
    assert read_ring(options={"unlabeled": "none"}, label=labels).class_names == ["-1", "0", "1"]
    assert read_ring(options={"unlabeled": -1}, label=labels).y.tolist() == [-1, 0, 1] * 2
    mapping = {node: node % 3 - 1 for node in range(6)}
    assert read_graph(write_file(RING_CSV), labels=mapping).y.tolist() == [-1, 0, 1] * 2


@pytest.mark.parametrize("role", ["features", "labels"])
@pytest.mark.parametrize("titles", ["A x,B x,C x,D x,E x,F x", "A x,,C x,D x,E x,F x", "A x,a X,C x,D x,E x,F x"])
def test_title_column_is_not_the_labels(role, titles):
    graph = read_ring(role, Label=titles, side="l,l,l,r,r,r")
    assert graph.class_names == (["l", "r"] if role == "labels" else None)
    assert "Label" in graph.notes[0]


@pytest.mark.parametrize("mask", ["0.0,0.0,1.0,1.0,0.0,", "no,,Yes,TRUE,False,0"])
def test_mask_spellings(mask):
    assert read_ring(test_mask=mask).attributes["test_mask"].nonzero()[0].tolist() == [2, 3]


def test_column_named_class_is_a_feature_if_another_is_the_label():
    columns = {"class": "1,2,1,2,1,3", "survived": "y,n,y,n,y,n"}
    assert read_ring(options={"label_column": "survived"}, **columns).feature_names == ["class"]


def test_copy_of_named_classes_is_excluded_from_a_small_table():
    graph = read_ring(label="cat,dog,cat,dog,cat,dog", kind="Cat,DOG,,dog,cat,dog", size="1,2,3,4,5,6")
    assert graph.feature_names == ["size"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"label": "1,2.5,1,1,1,1"}, "must contain integers"), ({"test_mask": "0,1,2,0,0,0"}, "true or false, not '2'")],
)
def test_invalid_value_raises_input_error(columns, message):
    with pytest.raises(InputError, match=message):
        read_ring(**columns)
