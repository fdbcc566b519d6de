"""Converts a file, a data frame, a mapping or an array to a ``RawTable`` or a ``NodeMatrix``."""

import csv
import io
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from partgcl.data.checks import check_declared_node_count
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.csv_reader import parse_csv_table
from partgcl.data.tabular.table import RawTable, format_names
from partgcl.errors import InputError
from partgcl.runtime.files import find_workbook, get_format_suffix, read_bytes, read_matrix, translate_parse_errors
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

PARQUET_SUFFIXES = (".parquet", ".pq")


@dataclass(frozen=True)
class NodeMatrix:
    """An array with one row per node and no ids."""

    source: str
    """The array's name in messages."""
    values: Any
    allocator: ArrayAllocator = IN_MEMORY

    def __len__(self) -> int:
        return np.shape(self.values)[0] if np.ndim(self.values) else 0


def is_data_frame(value: Any) -> bool:
    """Return whether ``value`` is a pandas data frame or series, or an Arrow table."""
    pandas = sys.modules.get("pandas")  # no import is needed: if a pandas object exists, pandas is loaded
    return isinstance(value, (pa.Table, pandas.DataFrame, pandas.Series) if pandas else pa.Table)


def read_rows(
    source: Any, role: str, options: ReadOptions, allocator: ArrayAllocator = IN_MEMORY
) -> RawTable | NodeMatrix:
    """Read any tabular input. ``role`` names an in-memory input in messages."""
    if isinstance(source, Mapping):
        return _convert_mapping(source, f"the mapping of {role}", role)
    if is_data_frame(source):
        return _convert_frame(source, f"the table of {role}")
    if isinstance(source, str | PathLike):
        return _read_file(Path(source).expanduser(), role, options, allocator)
    if hasattr(source, "detach"):  # a torch tensor
        source = source.detach().cpu()
    return NodeMatrix(f"the array of {role}", sp.csr_array(source) if sp.issparse(source) else np.asarray(source))


def _read_file(path: Path, role: str, options: ReadOptions, allocator: ArrayAllocator) -> RawTable | NodeMatrix:
    workbook = find_workbook(path)
    if workbook:
        return _read_sheet(workbook, None if workbook == path else path.name, options)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    suffix = get_format_suffix(path)
    if suffix in (".npz", ".mtx"):
        from partgcl.data.formats.mtx import read_mtx_matrix
        from partgcl.data.formats.npz import read_scipy_matrix

        matrix = read_scipy_matrix(path) if suffix == ".npz" else read_mtx_matrix(path, options.encoding)
        check_declared_node_count(matrix.shape[0], matrix.size)
        return NodeMatrix(str(path), sp.csr_array(matrix) if sp.issparse(matrix) else matrix)
    if suffix == ".npy":
        return NodeMatrix(str(path), read_matrix(path, memory_mapped=allocator.memory_mapped), allocator)
    if suffix in PARQUET_SUFFIXES:
        import pyarrow.parquet

        with translate_parse_errors(path, "a Parquet file", pa.ArrowException):
            return _convert_arrow(pyarrow.parquet.read_table(path), str(path))
    data = read_bytes(path, options.encoding)
    if suffix == ".json":
        with translate_parse_errors(path, "a JSON object with a value for each node id"):
            return _convert_mapping(json.loads(data), str(path), role)
    table = parse_csv_table(str(path), data, options)
    # The LINQS layout has no header, and has the id in its first column and the class in its last.
    return replace(table, header=["id", *table.column_names[1:-1], "label"]) if suffix == ".content" else table


def _read_sheet(path: Path, sheet_name: str | None, options: ReadOptions) -> RawTable:
    """Read the sheet ``sheet_name``, or the only one that is not empty. It is parsed like its CSV export."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError as error:
        raise InputError(f'{path} is a workbook. Save it as CSV, or run pip install "partgcl[xlsx]".') from error
    with translate_parse_errors(path, "a workbook", CalamineError), CalamineWorkbook.from_path(path) as workbook:
        names = [name for name in workbook.sheet_names if sheet_name in (None, name)]
        sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
        sheets = {name: rows for name, rows in sheets.items() if rows}
        if len(sheets) != 1:
            raise InputError(
                f"{path} has the sheets {format_names(workbook.sheet_names)}. Name one that is not empty, "
                f"as in {path / next(iter(sheets or workbook.sheet_names))}."
            )
    ((name, rows),) = sheets.items()
    text = io.StringIO()
    csv.writer(text).writerows([_format_cell(cell) for cell in row] for row in rows)
    table = parse_csv_table(str(path / name), text.getvalue().encode(), replace(options, delimiter=",", quotes=True))
    return replace(table, parse_details=table.parse_details[1:])


def _format_cell(cell: Any) -> Any:
    """A workbook stores every number as a float. A fourth decimal marks a point as the decimal separator."""
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell))


def _convert_mapping(mapping: Mapping[Any, Any], source: str, role: str) -> RawTable:
    with translate_parse_errors(source, "a mapping whose values have one type", pa.ArrowException):
        columns = {"id": [str(key) for key in mapping], "label" if role == "labels" else "x": list(mapping.values())}
        return replace(RawTable.from_arrow(source, pa.table(columns)), is_vector=True)


def _convert_frame(frame: Any, source: str) -> RawTable:
    if isinstance(frame, pa.Table):
        return _convert_arrow(frame, source)
    if frame.ndim == 1:
        return replace(_convert_frame(frame.to_frame(frame.name or "label"), source), is_vector=True)
    has_default_index = frame.index.names == [None] and np.array_equal(frame.index, np.arange(len(frame)))
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    with translate_parse_errors(source, "a table whose columns each have one type", pa.ArrowException):
        mixed_columns = [
            name
            for name, column in frame.items()
            if column.dtype == "O" and infer_dtype(column).startswith("mixed") and not np.ndim(column.dropna().iloc[0])
        ]
        frame = frame.astype(dict.fromkeys(mixed_columns, "string")).rename(columns=str)
        return _convert_arrow(pa.Table.from_pandas(frame, preserve_index=not has_default_index), source)


def _convert_arrow(table: pa.Table, source: str) -> RawTable:
    """Move a pandas index to the first columns. A range is stored only in the metadata; the default one is omitted."""
    for index in reversed((table.schema.pandas_metadata or {}).get("index_columns", [])):
        if isinstance(index, str) and index in table.column_names:
            table = table.drop_columns(index).add_column(0, index, table[index])
        elif isinstance(index, dict) and (index["name"], index["start"], index["step"]) != (None, 0, 1):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) != table.num_rows:
                raise InputError(f"The pandas index of {source} does not match its rows. Save the ids as a column.")
            table = table.add_column(0, str(index["name"] or ""), pa.array(values))
    return RawTable.from_arrow(source, table)
