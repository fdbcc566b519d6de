"""Resolves the number of clusters of a clustering method."""

from partgcl.data import Graph
from partgcl.errors import InputError

MAX_CLUSTERS = 10_000


def resolve_cluster_count(clusters: int | None, graph: Graph) -> int:
    """Return ``clusters``, or the number of classes in the labels of ``graph`` if it is None.

    Raises:
        InputError: If the labels give no count either, or the count exceeds the number of nodes.
    """
    if clusters is None:
        if graph.y is None or graph.y.ndim != 1 or not 2 <= graph.num_classes <= MAX_CLUSTERS:
            raise InputError(
                f"The number of clusters is unknown: the graph has {_describe_labels(graph)}. "
                "Set it with --clusters K (clusters=K in Python); the default method also accepts auto."
            )
        clusters = graph.num_classes
    if clusters > graph.num_nodes:
        raise InputError(f"A graph of {graph.num_nodes:,} nodes cannot have {clusters:,} clusters.")
    return clusters


def _describe_labels(graph: Graph) -> str:
    if graph.y is None or not graph.num_classes:
        return "no labels"
    return "multi-label targets" if graph.y.ndim != 1 else f"labels of {graph.num_classes:,} class(es)"
