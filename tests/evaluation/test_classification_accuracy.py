"""Tests of the accuracy score of node classification."""

import numpy as np
import pytest

from partgcl.evaluation.classification import compute_accuracy


def test_multilabel_accuracy_ignores_unknown_labels():
    y = np.array([[1, 0, -1], [1, 1, 0]])
    predictions = np.array([[1, 1, 1], [0, 1, 0]])
    assert compute_accuracy(y, predictions) == pytest.approx(2 / 3)
