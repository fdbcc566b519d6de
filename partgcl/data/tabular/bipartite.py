"""Decides whether the two endpoint columns of an edge list contain the same kind of node."""

import re

import numpy as np

from partgcl.data.graph import Graph
from partgcl.data.tabular.endpoint_names import ColumnPair, find_conventional_pair, find_numbered_pair, is_prefixed_pair
from partgcl.data.tabular.table import RawTable
from partgcl.errors import InputError

_MIN_RANGE_RATIO = 0.8
_MAX_CHANCE_RATIO = 5
"""A count that differs by this factor from its expected value is not due to chance."""


def get_node_types(table: RawTable, endpoints: ColumnPair) -> list[str] | None:
    """Return the entities that the endpoint columns are named after, if those differ: ``user`` and ``movie``."""
    names = [table.column_names[index] for index in endpoints]
    stems = [re.sub(r"(id|idx|index|no|number)$", "", table.normalized_names[index]) for index in endpoints]
    is_generic = (
        find_conventional_pair(names) or find_numbered_pair(names) or is_prefixed_pair(*names) or stems[0] == stems[1]
    )
    return stems if not is_generic and all(re.search(r"[^\W\d]{2}", stem) for stem in stems) else None


def is_numbered_separately(graph: Graph, node_types: list[str], source: str) -> bool:
    """Return whether sources and targets, which share ids, are two sets that were each numbered on their own.

    Names do not coincide by chance, but numbers do. Separate numberings end at different values, and share ids and
    form self-loops at the rate of chance. One numbering spans the same range in both columns, and avoids self-loops.

    Raises:
        InputError: If the evidence is contradictory.
    """
    if not all(node_id.isdecimal() for node_id in graph.node_names):
        return False
    sources, targets = graph.edge_index
    source_counts, target_counts = [np.bincount(nodes, minlength=graph.num_nodes) for nodes in graph.edge_index]
    expected_loops = source_counts @ target_counts / len(sources)
    loop_count = int(np.count_nonzero(sources == targets))
    smaller, larger = sorted([sources.max() + 1, targets.max() + 1])  # integer ids are indexed in ascending order
    common_range = int(graph.node_names[smaller - 1]) - int(graph.node_names[0]) + 1
    expected_shared = (
        np.count_nonzero(source_counts[:smaller]) * np.count_nonzero(target_counts[:smaller]) / common_range
    )
    if np.count_nonzero(source_counts * target_counts) > _MAX_CHANCE_RATIO * max(expected_shared, 1):
        return False
    has_same_range = smaller + 1 >= _MIN_RANGE_RATIO * larger
    if expected_loops >= _MAX_CHANCE_RATIO * max(loop_count, 1) or (has_same_range and not loop_count):
        return False
    can_be_tree = source_counts.max() == 1
    if smaller < _MIN_RANGE_RATIO * larger and (loop_count or (2 * smaller < larger and not can_be_tree)):
        return True
    raise InputError(
        f"In {source}, {' and '.join(node_types)} ids overlap. Add --bipartite if they are different kinds of nodes, "
        "or --no-bipartite if an equal id is the same node."
    )


def separate_sides(graph: Graph, node_types: list[str]) -> Graph:
    """Return a graph in which a source and a target are never one node. Each id is prefixed with its node type."""
    sides = [np.unique(nodes, return_inverse=True) for nodes in graph.edge_index]
    ids = [f"{node_type}:" + graph.node_names[nodes] for node_type, (nodes, _) in zip(node_types, sides, strict=True)]
    edge_index = np.stack([sides[0][1], sides[1][1] + len(ids[0])])
    separated = Graph(edge_index, len(ids[0]) + len(ids[1]), ids=np.concatenate(ids))
    separated.notes = (
        *graph.notes,
        f"the graph is bipartite, so each id is prefixed with its node type, as in {ids[0][0]} and {ids[1][0]}; "
        "if an equal id is the same node, add --no-bipartite",
    )
    return separated
