"""Describes a model's training input, and brings other graphs into the same form."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partgcl.data.column_types import ColumnType
from partgcl.data.graph import Graph, Preparation
from partgcl.errors import InputError
from partgcl.preprocessing.alignment import check_column_types
from partgcl.preprocessing.prepare import repeat_preparation
from partgcl.preprocessing.structure_augmentation import has_structure, remove_appended_structure

_SAMPLED_NODE_COUNT = 100
_SAMPLED_EDGE_COUNT = 1000
_MIN_SHARED_NODE_FRACTION = 0.5
_MIN_SHARED_EDGE_FRACTION = 0.5


@dataclass(frozen=True)
class InputSchema:
    """What a trained model expects of a graph."""

    feature_count: int
    """The number of feature columns, without appended structural ones."""
    feature_names: list[str] | None
    column_types: dict[str, ColumnType] | None
    """Other tables are read with these types, which a few rows may not reveal."""
    preparation: Preparation
    sampled_ids: list[str]
    """A sample of the node ids if the model reads structural features, which are derived from them. Else empty."""
    sampled_edges: list[list[str]]
    """In that case, the endpoint ids of a sample of the edges."""

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Describe a ``graph`` that has been prepared for training."""
        graph = remove_appended_structure(graph)
        assert graph.preparation is not None, "the graph must be prepared"
        sampled_ids = []
        sampled_edges = []
        if has_structure(graph):
            names = graph.node_names
            sampled_ids = names[:: graph.num_nodes // _SAMPLED_NODE_COUNT + 1].tolist()
            sampled_edges = names[graph.sample_edges(_SAMPLED_EDGE_COUNT).T].tolist()
        preparation = replace(graph.preparation, fitted=None)
        return cls(graph.num_features, graph.feature_names, graph.column_types, preparation, sampled_ids, sampled_edges)

    def prepare_graph(self, graph: Graph) -> Graph:
        """Return a copy of ``graph`` in the training form, with a note for each change, or raise ``InputError``."""
        if self.sampled_ids:
            self._check_related(graph)
        check_column_types(graph, self.column_types)
        return repeat_preparation(graph, self.preparation, self.feature_count, self.feature_names)

    def _check_related(self, graph: Graph) -> None:
        difference = self._describe_difference(graph)
        if difference:
            alternative = ", or one with --no-structural-features" if self.preparation.appended_structure else ""
            raise InputError(
                "The model was trained on structural features, which are valid only for the same graph or a later "
                f"state of it. {difference} Train a model on it{alternative}."
            )

    def _describe_difference(self, graph: Graph) -> str | None:
        """Any two graphs that are numbered from 0 share their ids, so the edges are compared too."""
        indices = {name: index for index, name in enumerate(graph.node_names)}
        missing_ids = [name for name in self.sampled_ids if name not in indices]
        missing_fraction = len(missing_ids) / len(self.sampled_ids)
        if 1 - missing_fraction < _MIN_SHARED_NODE_FRACTION:
            return (
                f"This one has other ids: it lacks about {missing_fraction:.0%} of the model's, "
                f"such as {missing_ids[0]!r}."
            )
        pairs = [[indices[a], indices[b]] for a, b in self.sampled_edges if a in indices and b in indices]
        if not pairs:
            return None
        shared_fraction = graph.adjacency[*np.array(pairs).T].mean()
        if shared_fraction < _MIN_SHARED_EDGE_FRACTION:
            return f"This one has the same ids, but only about {shared_fraction:.0%} of the edges between them."
        return None
