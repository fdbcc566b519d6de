"""Reads the METIS graph format: a header, then one line of neighbors per node."""

import re
from itertools import dropwhile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from partgcl.data.graph import Graph, make_sequential_ids
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import read_bytes, translate_parse_errors


def read_metis(path: Path, options: ReadOptions) -> Graph:
    """Read the edges and edge weights. The ids are the 1-based node numbers; node sizes and weights are dropped."""
    lines = [line for line in read_bytes(path, options.encoding).splitlines() if not line.lstrip().startswith(b"%")]
    with translate_parse_errors(path, "a METIS graph"):
        header, *lines = list(dropwhile(lambda line: not line.strip(), lines)) or [b""]
        num_nodes, num_edges, node_field_count, values_per_neighbor = _parse_header(header)
        # If the last node is isolated, its empty line may have no line terminator.
        if len(lines) < num_nodes - (not node_field_count) or any(line.strip() for line in lines[num_nodes:]):
            raise InputError(f"The header of {path} declares {num_nodes:,} nodes, but {len(lines):,} lines follow it.")
        rows = [np.array(line.split(), dtype=np.float64) for line in lines[:num_nodes]]
        for node, row in enumerate(rows, start=1):
            if len(row) < node_field_count or (len(row) - node_field_count) % values_per_neighbor:
                raise ValueError(f"node {node} lacks a size or a weight that the header declares")
        entries = np.concatenate([[], *(row[node_field_count:] for row in rows)]).reshape(-1, values_per_neighbor)
        neighbors = entries[:, 0]
        weights = entries[:, -1] if values_per_neighbor == 2 else np.ones(len(entries))
        if len(entries) != 2 * num_edges:
            raise ValueError(f"it declares {num_edges:,} edges, each listed twice, but has {len(entries):,} neighbors")
        invalid = neighbors[~((neighbors >= 1) & (neighbors <= num_nodes) & (neighbors == neighbors.round()))]
        if len(invalid):
            raise ValueError(f"it lists the neighbor {invalid[0]:g}, but its nodes are 1 to {num_nodes:,}")
        if not np.isfinite(weights).all():
            raise ValueError("an edge weight is not finite")
        source = np.arange(len(rows)).repeat([(len(row) - node_field_count) // values_per_neighbor for row in rows])
        graph = Graph([source, neighbors - 1], num_nodes, ids=make_sequential_ids(num_nodes, start=1))
        _check_symmetry(graph, weights)
    if values_per_neighbor == 2:
        graph.attributes["edge_weight"] = weights
    if node_field_count:
        graph.notes = ("the node sizes and node weights were dropped",)
    return graph


def _parse_header(line: bytes) -> tuple[int, int, int, int]:
    """Parse ``n m [fmt [ncon]]`` into n, m, the value count before a node's neighbors, and that of each neighbor."""
    match = re.fullmatch(rb"(\d+) (\d+)(?: 0*([01]{1,3})(?: (\d+))?)?", b" ".join(line.split()))
    if not match:
        raise ValueError("its header must be n m [fmt [ncon]], where fmt has up to three digits, each 0 or 1")
    num_nodes, num_edges, fmt, ncon = map(int, match.groups(b"0"))
    has_node_sizes, has_node_weights, has_edge_weights = map(int, f"{fmt:03}")
    if ncon and not has_node_weights:
        raise ValueError(f"its header has ncon={ncon}, but fmt={fmt:03} declares no node weights")
    return num_nodes, num_edges, has_node_sizes + has_node_weights * (ncon or 1), 1 + has_edge_weights


def _check_symmetry(graph: Graph, weights: np.ndarray) -> None:
    """Raise ``ValueError`` unless each edge is listed once at each of two distinct endpoints, with one weight."""
    counts, matrix = (
        sp.csr_array((values, tuple(graph.edge_index)), shape=(graph.num_nodes, graph.num_nodes))
        for values in (np.ones(len(weights)), weights)
    )
    if counts.nnz < len(weights) or counts.diagonal().any():
        raise ValueError("a node lists itself, or lists a neighbor twice")
    sources, targets = ((counts != counts.T) + (matrix != matrix.T)).nonzero()
    if len(sources):
        raise ValueError(f"nodes {sources[0] + 1} and {targets[0] + 1} do not list each other with the same weight")
