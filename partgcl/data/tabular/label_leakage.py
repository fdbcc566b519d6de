"""Detects feature columns that leak the labels."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.checks import UNLABELED
from partgcl.data.graph import Graph
from partgcl.data.tabular.table import MISSING_PATTERN, RawTable, match_cells, normalize_text, to_text

_is_missing = re.compile(MISSING_PATTERN).match
_MIN_ROWS_FOR_COPY = 20  # with fewer labels, a numeric feature may equal them by coincidence
_MIN_ROWS_FOR_RECODING = 100  # with fewer labels, a predictive feature may map to them by coincidence
_MIN_MEAN_CLASS_SIZE = 5
_MAX_MISMATCH_RATIO = 0.05  # relative to the smallest class; nonzero so that a typo does not hide a recoding


def find_leaking_columns(table: RawTable, column_indices: list[int], graph: Graph) -> list[int]:
    """Return the columns that equal the labels of ``graph``, or map one-to-one to them, apart from blanks and case.

    Args:
        table: One row per node of ``graph``, in the same order.
        column_indices: The columns to check.
        graph: If it has no labels or is multi-label, no column is returned.
    """
    y = graph.y
    if y is None or y.ndim == 2:
        return []
    labeled_rows = np.flatnonzero(y != UNLABELED)
    classes = y[labeled_rows]
    labels = pa.array(classes)
    names = normalize_text(pa.array(graph.class_names).take(labels) if graph.class_names else labels.cast(pa.string()))
    min_copy_rows = _MIN_ROWS_FOR_COPY if not graph.class_names else min(_MIN_ROWS_FOR_COPY, len(labeled_rows) / 2)
    sample_rows = pa.array(labeled_rows[:: len(labeled_rows) // _MIN_ROWS_FOR_RECODING + 1])
    sample_classes = y[sample_rows].tolist()

    def is_leaking(column: pa.ChunkedArray) -> bool:
        if _is_unrelated(to_text(column.take(sample_rows)).to_pylist(), sample_classes):
            return False
        cells = to_text(column.take(labeled_rows)).combine_chunks()
        text = normalize_text(cells)
        is_present = ~match_cells(text, MISSING_PATTERN)
        class_sizes = np.unique(classes[is_present], return_counts=True)[1]
        if len(class_sizes) < 2:
            return False
        if is_present.sum() >= min_copy_rows and pc.all(pc.equal(text, names).filter(is_present)).as_py():
            return True
        has_enough_rows = is_present.sum() >= max(_MIN_ROWS_FOR_RECODING, _MIN_MEAN_CLASS_SIZE * len(class_sizes))
        # Case may be a typo, or may be what distinguishes the classes.
        spellings = (text, normalize_text(cells, keep_case=True))
        mismatch_count = min(_count_mismatches(spelling, classes, is_present) for spelling in spellings)
        return bool(has_enough_rows and mismatch_count <= _MAX_MISMATCH_RATIO * class_sizes.min())

    return [index for index in column_indices if is_leaking(table.columns[index])]


def _is_unrelated(cells: list[str], classes: list[int]) -> bool:
    """Rule out most columns on a small sample: a value occurs in two classes, or there are many values per class."""
    class_by_value: dict[str, int] = {}
    for cell, label in zip(cells, classes, strict=True):
        if class_by_value.setdefault(cell, label) != label and not _is_missing(cell):
            return True
    values = {cell.lower() for cell in class_by_value if not _is_missing(cell)}
    return len(values) > 2 * len(set(classes)) + _MAX_MISMATCH_RATIO * len(cells) + 1


def _count_mismatches(text: pa.Array, y: np.ndarray, is_present: np.ndarray) -> int:
    """Count the present values that differ from their class's mode.

    If a value occurs in two classes, the column is a real feature, and every row counts as a mismatch.
    """
    codes = text.filter(is_present).dictionary_encode().indices.to_numpy()
    classes = np.unique(y[is_present], return_inverse=True)[1]
    pairs, counts = np.unique(classes * len(y) + codes, return_counts=True)
    if len(pairs) > codes.max(initial=-1) + 1:
        return len(y)
    mode_counts = np.zeros(len(y), np.int64)
    np.maximum.at(mode_counts, pairs // max(len(y), 1), counts)
    return len(codes) - int(mode_counts.sum())
