"""Reads the labels and the split of a node table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.checks import UNLABELED, encode_labels
from partgcl.data.graph import MASK_NAMES, Graph
from partgcl.data.options import ReadOptions
from partgcl.data.tabular.categories import encode_categories, is_mostly_distinct
from partgcl.data.tabular.features import parse_vectors
from partgcl.data.tabular.numbers import try_parse_numbers
from partgcl.data.tabular.table import (
    LABEL_NAMES,
    MISSING_PATTERN,
    NUMBER_PATTERN,
    RawTable,
    format_names,
    match_cells,
    normalize_column_name,
    normalize_text,
    to_text,
)
from partgcl.errors import InputError

_MISSING_NAME_PATTERN = r"^(?i:#?n/a|nan|null|\?|-|)$"
_MISSING_NUMBER_PATTERN = f"{MISSING_PATTERN}|^(unknown|unlabell?ed|missing)$"
_SPLIT_PATTERNS = ("^train(ing)?$", "^(val|valid|validation|dev)$", "^test(ing)?$")  # in the order of MASK_NAMES
_TRUE_PATTERN = "^(1|true|t|yes|y|x)$"
_FALSE_PATTERN = f"^(0|false|f|no|n)$|{MISSING_PATTERN}"


def find_label_column(table: RawTable, options: ReadOptions) -> int | None:
    """Return the requested label column, or else the one with a conventional name, unless it has a title per node."""
    names = [table.normalized_names[index] for index in table.find_columns(LABEL_NAMES) if not is_title(table, index)]
    return table.resolve_column("label", options.label_column, names)


def is_title(table: RawTable, column_index: int) -> bool:
    """Return whether a column names its rows instead of grouping them, as Gephi's ``Label`` does."""
    return not table.is_vector and is_mostly_distinct(table.columns[column_index])


def attach_labels(graph: Graph, table: RawTable, column_indices: list[int], options: ReadOptions) -> None:
    """Set the labels of ``graph`` from one column of classes or of lists, or from several binary columns."""
    class_names = None
    if len(column_indices) != 1:
        columns = [try_parse_numbers(table, index, options.decimal) for index in column_indices]
        if not columns or not all(y is not None and np.isin(np.nan_to_num(y), (-1, 0, 1)).all() for y in columns):
            raise InputError(
                f"Cannot determine the label column of {table.source} from its columns ({table.format_columns()}). "
                "Specify it with --label-column."
            )
        y = np.array(columns).T
    elif pa.types.is_nested(table.columns[column_indices[0]].type):
        y = parse_vectors(table, column_indices[0], None)
    else:
        y, class_names = _parse_classes(table, column_indices[0], options)
    graph.y, _ = encode_labels(y, graph.num_nodes)
    graph.class_names = class_names
    unlabeled_count = np.count_nonzero(graph.y == UNLABELED)
    if y.ndim == 1 and unlabeled_count:
        graph.notes += (f"{unlabeled_count:,} node(s) have no label: it is empty, a missing-value marker, or negative",)


def _parse_classes(table: RawTable, column_index: int, options: ReadOptions) -> tuple[np.ndarray, list[str] | None]:
    """Return the labels [N] and the class names. Non-negative numbers keep their values, and have no names."""
    column = table.columns[column_index]
    text = to_text(column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column)
    if options.unlabeled not in (None, "none"):
        text = pc.if_else(pc.equal(normalize_text(text), normalize_text(pa.array([options.unlabeled]))[0]), "", text)
    is_missing = match_cells(text, _MISSING_NUMBER_PATTERN)
    if not match_cells(text.filter(~is_missing), f"^{NUMBER_PATTERN}$").all():
        # NA is a class among other two-letter codes, such as EU.
        is_na = match_cells(text, "^NA$")
        is_na &= not match_cells(text.filter(~is_na), "^[A-Z]{2}$").any()
        return encode_categories(pc.if_else(is_na | match_cells(text, _MISSING_NAME_PATTERN), "", text))
    y = pc.if_else(is_missing, "nan", pc.replace_substring(text, ",", ".")).cast(pa.float64()).to_numpy()
    classes = np.unique(y[~is_missing])
    if not len(classes) or classes[0] >= 0:
        return y, None
    if options.unlabeled is not None or classes.tolist() == [-1, 1]:
        return np.where(is_missing, UNLABELED, classes.searchsorted(y)), [f"{value:g}" for value in classes]
    if classes[0] == -classes[-1] and not table.is_vector:
        raise InputError(
            f"The labels in {table.describe_column(column_index)} range from {classes[0]:g} to {classes[-1]:g}, so a "
            f"negative one could be a class or mean unlabeled. Add --unlabeled none or --unlabeled {classes[0]:g}."
        )
    return y, None


def attach_split(graph: Graph, table: RawTable) -> list[int]:
    """Add the split masks of ``table`` to the attributes of ``graph``, and return the indices of their columns."""
    for index in table.find_columns(["split"]):
        text = normalize_text(to_text(table.columns[index]))
        masks = [match_cells(text, pattern) for pattern in _SPLIT_PATTERNS]
        if np.any(masks):
            others = pc.unique(text.filter(~np.any(masks, axis=0) & ~match_cells(text, MISSING_PATTERN))).to_pylist()
            graph.notes += (f"nodes whose split is {format_names(others)} are in no split",) if others else ()
            present_masks = {name: mask for name, mask in zip(MASK_NAMES, masks, strict=True) if mask.any()}
            graph.attributes = graph.attributes | present_masks
            return [index]
    indices = []
    for name in MASK_NAMES:
        for index in table.find_columns(
            {normalize_column_name(name), normalize_column_name(name).replace("val", "valid")}
        ):
            text = normalize_text(pc.replace_substring(to_text(table.columns[index]), ",", "."))
            mask = match_cells(text, _TRUE_PATTERN)
            invalid = text.filter(~mask & ~match_cells(text, _FALSE_PATTERN))
            if len(invalid):
                raise InputError(
                    f"The {table.describe_column(index)} must be true or false, not {invalid[0].as_py()!r}."
                )
            graph.attributes = graph.attributes | {name: mask}
            indices.append(index)
    return indices
