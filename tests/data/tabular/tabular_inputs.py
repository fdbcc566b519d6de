"""Sample inputs and helper functions for the tests of the tabular readers."""

from pathlib import Path

import networkx as nx
import pandas as pd

EDGE_ROWS = "ann,bob,1.5\nbob,007,2\n7,NA,3\nann,7,4\n"
EDGE_CSV = "source,target,weight\n" + EDGE_ROWS
EXPECTED_EDGES = [("ann", "bob"), ("bob", "007"), ("7", "NA"), ("ann", "7")]
NODE_CSV = "id,size,weight,label\n007,1.5,2,cat\n7,-3,4e2,dog\nNA,0.25,6,\n"
KARATE_EDGES = pd.DataFrame(list(nx.karate_club_graph().edges))


def write_file(content, name="data.csv"):
    """Write text or bytes to the working directory without newline translation, and return ``name``."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def get_edge_ids(graph):
    """Return the edges as (source id, target id) tuples."""
    return [tuple(edge) for edge in graph.node_names[graph.edge_index.T]]
