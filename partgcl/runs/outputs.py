"""Writes a method's output as arrays and tables, under the user's node ids."""

from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp

from partgcl.data.split import Split
from partgcl.methods.output import Output
from partgcl.runs.directory import FileWriter


def build_output_writers(
    output: Output, node_ids: np.ndarray | None, class_names: list[str] | None, split: Split | None
) -> dict[str, FileWriter]:
    """Return a writer for each file. A table with the user's text is also written as Parquet, without escaping.

    Args:
        output: The output, in the user's node order.
        node_ids: The id [N] of each node, or None for row numbers.
        class_names: The name of each label, or None if labels are written as numbers.
        split: Adds a column with each node's split.
    """
    nodes = pa.array(np.arange(len(output.embeddings)) if node_ids is None else node_ids)
    tables = {"predictions": _build_prediction_table(nodes, output, class_names, split)}
    if output.graph is not None:
        edges = sp.triu(output.graph, format="csr").tocoo()
        tables["graph"] = pa.table(
            {"source": nodes.take(edges.row), "target": nodes.take(edges.col), "weight": edges.data}
        )
    has_text = node_ids is not None or class_names is not None
    writers: dict[str, FileWriter] = {"embeddings.npy": partial(np.save, arr=output.embeddings)}
    for name, table in tables.items():
        writers[f"{name}.csv"] = partial(_write_csv, table, has_text)
        if has_text:
            from pyarrow.parquet import write_table

            writers[f"{name}.parquet"] = partial(write_table, table)
    return writers


def _build_prediction_table(
    nodes: pa.Array, output: Output, class_names: list[str] | None, split: Split | None
) -> pa.Table:
    columns: dict[str, Any] = {"node": nodes}
    labels = output.labels
    if labels is not None and labels.ndim == 2:
        columns["label"] = [" ".join(map(str, np.flatnonzero(row))) for row in labels]
    elif labels is not None:
        columns["label"] = pa.array(class_names).take(labels) if class_names else labels
    if output.confidence is not None:
        columns["confidence"] = output.confidence.round(4)
    if split:
        columns["split"] = np.select([split.train, split.val, split.test], ["train", "val", "test"], "")
    return pa.table(columns)


def _write_csv(table: pa.Table, has_text: bool, file: BinaryIO) -> None:
    file.write(",".join(table.column_names).encode() + b"\n")  # pyarrow would quote the names
    columns = [_escape_formulas(column) if pa.types.is_string(column.type) else column for column in table.columns]
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if has_text else "none")
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), file, options)


def _escape_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate as a formula."""
    is_number = pc.match_substring_regex(text, r"^[-+]\d+$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^('*\s*[-+=@])", r"'\1", max_replacements=1))
