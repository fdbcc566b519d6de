"""The tasks by which a method's output is scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.data.split import Split
from partgcl.evaluation.classification import compute_accuracy, compute_macro_f1
from partgcl.evaluation.clustering import score_clustering
from partgcl.methods.output import Output


class Task(ABC):
    """Compares outputs with the true labels, which the method does not see."""

    @abstractmethod
    def score(self, output: Output) -> dict[str, float]:
        """Return the scores of ``output`` by name. There are none if it has no labels."""


@dataclass(frozen=True)
class ClassificationTask(Task):
    """Accuracy and macro-F1 on the validation and test nodes of ``split``, given all true labels ``y``."""

    y: np.ndarray
    split: Split

    def score(self, output: Output) -> dict[str, float]:
        if output.labels is None:
            return {}
        masks = {"val": self.split.val, "test": self.split.test}
        return {
            f"{role}_{name}": compute_score(self.y[mask], output.labels[mask])
            for name, compute_score in (("acc", compute_accuracy), ("macro_f1", compute_macro_f1))
            for role, mask in masks.items()
            if mask.any()
        }

    def score_validation(self, validation_labels: np.ndarray) -> float:
        """Return the score that selects the best epoch, given the predicted labels of the validation nodes."""
        return compute_accuracy(self.y[self.split.val], validation_labels)


@dataclass(frozen=True)
class ClusteringTask(Task):
    """Agreement with the true classes ``y``, if there are any, and modularity on ``graph``."""

    y: np.ndarray | None
    graph: Graph

    def score(self, output: Output) -> dict[str, float]:
        if output.labels is None:
            return {}
        return score_clustering(self.y, output.labels) | {"modularity": self.graph.compute_modularity(output.labels)}


@dataclass(frozen=True)
class TransferTask(Task):
    """A trained classifier's accuracy and macro-F1 on all labeled nodes of a new ``graph``.

    Classes are matched by name with the model's ``class_names``, if they have names.
    """

    graph: Graph
    class_names: list[str] | None

    def score(self, output: Output) -> dict[str, float]:
        y = self.graph.y
        graph_class_names = self.graph.class_names
        if output.labels is None or y is None or y.shape != output.labels.shape:
            return {}
        is_labeled = (y != UNLABELED).reshape(len(y), -1).any(axis=1)
        if bool(self.class_names) != bool(graph_class_names) or not is_labeled.any():
            return {}
        if self.class_names and graph_class_names:
            known = {name.casefold(): index for index, name in enumerate(self.class_names)}
            exact = {name: index for index, name in enumerate(self.class_names)}
            indices = [
                exact.get(name, known.get(name.casefold(), len(exact) + index))
                for index, name in enumerate(graph_class_names)
            ]
            y = np.array(indices)[y]
        expected = y[is_labeled]
        predicted = output.labels[is_labeled]
        return {"acc": compute_accuracy(expected, predicted), "macro_f1": compute_macro_f1(expected, predicted)}
