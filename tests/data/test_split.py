"""Tests of the training, validation and test split."""

import numpy as np
import pytest
from support.classification import BASE_GRAPH, TEST_MASK, TRAIN_MASK, VAL_MASK, make_labeled_graph

from partgcl.data import Graph
from partgcl.data.split import make_few_label_split, make_split


def test_split_accepts_node_indices_and_alternative_attribute_names():
    attributes = {"Train_idx": np.flatnonzero(TRAIN_MASK), "valid_mask": VAL_MASK.astype(int), "test_index": TEST_MASK}
    split = make_split(Graph(BASE_GRAPH.edge_index, y=BASE_GRAPH.y, attributes=attributes), seed=0)
    assert np.array_equal([split.train, split.val, split.test], [TRAIN_MASK, VAL_MASK, TEST_MASK])
    assert not split.note


@pytest.mark.parametrize(
    ("missing_masks", "candidate_mask"),
    [(["val_mask"], TRAIN_MASK), (["val_mask", "train_mask"], ~TEST_MASK)],
    ids=["no-val", "no-val-no-train"],
)
def test_partial_split_samples_validation_nodes_from_training_nodes(missing_masks, candidate_mask):
    split = make_split(make_labeled_graph(**dict.fromkeys(missing_masks)), seed=0)
    assert np.array_equal(split.train ^ split.val, candidate_mask)
    assert split.val.sum() == pytest.approx(candidate_mask.sum() / 5, abs=2)
    assert np.array_equal(split.test, TEST_MASK)
    assert "validation" in split.note


def test_few_label_split_is_sampled_per_class():
    classes = [0, 5, 7, 9, -1]
    y = np.repeat(classes, [200, 100, 30, 4, 10])
    graph = Graph(np.zeros((2, 0), int), y=y, attributes={"test_mask": y == 0})
    split = make_few_label_split(graph, 20, seed=0)
    assert [split.train[y == label].sum() for label in classes] == [20, 20, 20, 4, 0]
    assert [split.val[y == label].sum() for label in classes] == [30, 30, 5, 0, 0]
    assert [split.test[y == label].sum() for label in classes] == [150, 50, 5, 0, 0]
    assert (split.train.astype(int) + split.val + split.test == (y >= 0)).all()
    assert "own split is not used" in split.note
    assert "such as 9, have no node left" in split.note
    assert (make_few_label_split(graph, 20, seed=0).train == split.train).all()
    assert (make_few_label_split(graph, 20, seed=1).train != split.train).any()
