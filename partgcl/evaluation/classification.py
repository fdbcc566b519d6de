"""Classification metrics."""

import numpy as np
from sklearn.metrics import f1_score

from partgcl.data.checks import UNLABELED


def compute_accuracy(y: np.ndarray, predicted: np.ndarray) -> float:
    """Return micro-F1, which equals accuracy for single-label targets.

    Args:
        y: The true class ids [N], or multi-label targets [N, num_labels] with the values 0, 1 or ``UNLABELED``.
        predicted: The predictions, with the shape of ``y``.
    """
    if y.ndim == 1:
        return float((y == predicted).mean())
    return _compute_f1(y, predicted, "micro")


def compute_macro_f1(y: np.ndarray, predicted: np.ndarray) -> float:
    """Return the mean F1 over the classes or labels. The arguments are those of ``compute_accuracy``."""
    return _compute_f1(y, predicted, "macro")


def _compute_f1(y: np.ndarray, predicted: np.ndarray, average: str) -> float:
    if y.ndim == 2:
        # An UNLABELED entry becomes a true negative, which does not affect F1.
        predicted = (predicted == 1) & (y != UNLABELED)
        y = y == 1
    return float(f1_score(y, predicted, average=average, zero_division=0))
