"""Formats the lines that the commands print."""

from collections.abc import Mapping, Sequence

from partgcl.data import Graph
from partgcl.data.split import Split
from partgcl.partitioners import Partition


def describe_graph(name: str, graph: Graph, notes: Sequence[str] = ()) -> str:
    """Return how the graph was read, its counts, and a line for each of ``notes`` (default: the graph's own)."""
    classes = f"{graph.num_classes:,} classes" if graph.num_classes else "no labels"
    counts = f"{graph.num_nodes:,} nodes, {graph.num_edges:,} edges, {graph.num_features:,} features, {classes}"
    title = f"{name} (synthetic)" if graph.is_synthetic else name
    reading = [f"read       {line}" for line in graph.reading]
    return "\n".join([*reading, f"graph      {title}: {counts}", *map(describe_note, notes or graph.notes)])


def describe_note(note: str) -> str:
    """Return ``note`` as a line of output."""
    return f"note       {note}"


def describe_split(split: Split) -> str:
    """Return the sizes of a split, with its note."""
    sizes = f"{split.train.sum():,} training, {split.val.sum():,} validation, {split.test.sum():,} test nodes"
    return f"split      {sizes} ({split.note})" if split.note else f"split      {sizes}"


def describe_partition(name: str, partition: Partition) -> str:
    """Return the part sizes and the edge cut of a partition that ``name`` made."""
    if partition.num_parts == 1:
        return "partition  the whole graph is one part"
    sizes = f"{partition.num_parts:,} parts of {partition.sizes.min():,} to {partition.sizes.max():,} nodes"
    return f"partition  {name}: {sizes}, edge cut {partition.edge_cut:.1%}"


def describe_batches(partition: Partition, q: int) -> str:
    """Return the size of a batch of ``q`` parts, and the fraction of edges that lie inside an epoch's batches."""
    node_count = round(len(partition.assignment) * q / partition.num_parts)
    coverage = partition.edges_seen(q)
    return f"batches    q={q}: about {node_count:,} nodes each; an epoch sees {coverage:.1%} of the edges"


def describe_scores(scores: Mapping[str, float]) -> str:
    """Return scores as ``name value`` pairs."""
    return "  ".join(f"{name} {value:.3f}" for name, value in scores.items())
