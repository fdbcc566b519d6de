"""Reads the LINQS layout: ``NAME.cites`` with the edges, and ``NAME.content`` with id, word and class columns."""

from dataclasses import replace
from pathlib import Path

from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.reader import read_tabular


def read_linqs(path: Path, options: ReadOptions) -> Graph:
    """Read a dataset, given the path of either its ``.cites`` or its ``.content`` file."""
    options = replace(options, header=False, id_column=None, label_column=None)
    return read_tabular(path.with_suffix(".cites"), path.with_suffix(".content"), None, options)
