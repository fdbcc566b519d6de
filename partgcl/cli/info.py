"""``partgcl info``: prints a graph's node, edge, feature and class counts."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from partgcl.cli.flags import parse_flags
from partgcl.cli.summaries import describe_graph
from partgcl.runs.settings import GraphSource
from partgcl.runtime.progress import logger


@dataclass(frozen=True, kw_only=True)
class InfoOptions:
    """Output format."""

    json: bool = False
    """Print the counts as one JSON object."""


def run_command(argv: Sequence[str]) -> None:
    """Read a graph and print its counts."""
    description = (
        "Validate a graph and count its nodes, edges (undirected, excluding self-loops and duplicates), "
        "features and classes."
    )
    source, output_format = parse_flags("info", description, argv, graph=GraphSource(), output=InfoOptions())
    if output_format.json:
        logger.setLevel(logging.WARNING)  # download messages on stdout would make the output invalid JSON
    graph = source.read()
    if output_format.json:
        summary = graph.get_counts() | {"synthetic": graph.is_synthetic}
        if graph.reading:
            summary["reading"] = graph.reading
        if graph.notes:
            summary["notes"] = graph.notes
        print(json.dumps(summary))
    else:
        print(describe_graph(source.data, graph))
