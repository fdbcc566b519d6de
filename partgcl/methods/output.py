"""What a method predicts."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.errors import InputError

NON_FINITE_REMEDY = "Lower the learning rate or rescale x."


@dataclass(frozen=True)
class Output:
    """A method's prediction for every node of a graph."""

    embeddings: np.ndarray
    """float32 [N, D]."""
    labels: np.ndarray | None = None
    """int64 [N], or 0 and 1 [N, C] for multi-label data. None if the method only learns a graph."""
    confidence: np.ndarray | None = None
    """float32 [N], from 0 to 1."""
    graph: sp.csr_array | None = None
    """The symmetric weights [N, N] of a learned graph, without self-loops."""
    classes: np.ndarray | None = None
    """For a classifier, the class [C] of each output column."""
    node_values: dict[str, np.ndarray] = field(default_factory=dict)
    """Method-specific arrays, by name, with a value for each node of the training graph."""

    @classmethod
    def without_embeddings(cls, labels: np.ndarray | None = None, graph: sp.csr_array | None = None) -> Self:
        """Return the output of a baseline, of which only the labels or the graph are scored."""
        return cls(np.empty((0, 0), np.float32), labels, graph=graph)

    def check_finite(self) -> None:
        """Raise ``InputError`` if the output has NaN or infinite values."""
        values = self.embeddings if self.confidence is None else self.confidence
        if not np.isfinite(values.sum(dtype=np.float64)):
            raise InputError(f"The model's output is not finite. {NON_FINITE_REMEDY}")

    def to_user_order(self, graph: Graph) -> Self:
        """Return this output on ``graph`` in the user's node order. Only a graph store has another order."""
        if graph.user_rows is None:
            return self
        order = graph.user_rows.argsort()

        def reorder(rows: Any) -> Any:
            is_per_node = rows is not None and rows.shape[0] == len(order)
            return graph.allocator.take_rows(rows, order) if is_per_node else rows

        return replace(
            self,
            embeddings=reorder(self.embeddings),
            labels=reorder(self.labels),
            confidence=reorder(self.confidence),
            graph=None if self.graph is None else self.graph[order][:, order],
            node_values={name: reorder(values) for name, values in self.node_values.items()},
        )
