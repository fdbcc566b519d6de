"""The ``Graph`` type and its readers. Only the conversion to or from a PyG ``Data`` imports torch."""

from partgcl.data.graph import Graph
from partgcl.data.sources import load, read_graph

__all__ = ["Graph", "load", "read_graph"]
