"""Reorders the feature columns of a new graph to match those that a model was trained on."""

import copy
import re
import unicodedata
from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from partgcl.data.column_types import ColumnType
from partgcl.data.graph import Graph
from partgcl.errors import InputError

_REMEDY = "In Python, read it with partgcl.load(..., column_types=model.column_types_)."


def align_features(graph: Graph, feature_count: int, feature_names: list[str] | None) -> Graph:
    """Return ``graph`` with the model's feature columns: matched by name if both sides have names, else by index.

    A category, tag or word is named ``column=value``. One that is missing from the graph becomes all zeros, and one
    that did not occur in training is dropped.

    Args:
        graph: The new graph. It is not modified.
        feature_count: F, the number of features in training.
        feature_names: The names of those features, or None if they had no names.

    Raises:
        InputError: If a column is missing, or if none of a column's categories occurred in training.
    """
    if graph.x is None:
        raise InputError(
            f"The model was trained on {feature_count:,} features, and this graph has none of them. Add --features."
        )
    if feature_names is None or graph.feature_names in (None, feature_names):
        if graph.num_features != feature_count:
            raise InputError(
                f"The model was trained on {feature_count:,} features, and this graph has {graph.num_features:,}."
            )
        return graph

    graph_names = graph.feature_names or []
    exact_indices = {name: index for index, name in enumerate(feature_names)}
    normalized_indices = {_normalize_name(name): index for index, name in enumerate(feature_names)}
    targets = np.array(
        [exact_indices.get(name, normalized_indices.get(_normalize_name(name), -1)) for name in graph_names]
    )
    sources = np.flatnonzero(targets >= 0)
    _check_columns_exist(feature_names, graph, set(targets))
    selection = sp.csr_array(
        (np.ones(len(sources), np.float32), (sources, targets[sources])), (graph.num_features, feature_count)
    )
    aligned = copy.copy(graph)
    aligned.x = graph.allocator.map_row_chunks(lambda rows: rows @ selection, graph.x)
    aligned.feature_names = feature_names
    aligned.notes += _describe_unknown_features(graph_names, targets >= 0, feature_names)
    return aligned


def check_column_types(graph: Graph, column_types: Mapping[str, ColumnType] | None) -> None:
    """Raise ``InputError`` if ``graph`` was read without a model's ``column_types``, and a column got another type."""
    for name, actual in (graph.column_types or {}).items():
        expected = (column_types or {}).get(name, actual)
        if actual.kind != expected.kind or (actual.kind == "embedding" and actual.parameter != expected.parameter):
            raise InputError(
                f"The model reads the column {name!r} as {expected.kind} {expected.parameter or ''}".rstrip()
                + f", but this graph has it as {actual.kind} {actual.parameter or ''}".rstrip()
                + f". {_REMEDY}"
            )


def _normalize_name(name: str) -> str:
    """Return ``name`` in lowercase NFKC, without separators in its column part and a trailing ``.0`` in its value."""
    column, separator, value = unicodedata.normalize("NFKC", name).lower().partition("=")
    return re.sub(r"[\s_.-]", "", column) + separator + re.sub(r"(?<=.)\.0*$", "", value)


def _get_column(name: str) -> str:
    return name.partition("=")[0]


def _check_columns_exist(training_names: list[str], graph: Graph, matched_indices: set[int]) -> None:
    columns = [_get_column(name) for name in graph.feature_names or () if "=" in name]
    present_columns = set(map(_normalize_name, {*columns, *(graph.column_types or ())}))
    for index, name in enumerate(training_names):
        if index not in matched_indices and not ("=" in name and _normalize_name(_get_column(name)) in present_columns):
            raise InputError(
                f"The model was trained with the column {_get_column(name)!r}, which is missing from this graph. "
                f"If the table has it: {_REMEDY}"
            )


def _describe_unknown_features(names: list[str], is_known: np.ndarray, training_names: list[str]) -> tuple[str, ...]:
    """Return a note on the features that are dropped. Raise ``InputError`` if those are all of a model's column."""
    training_columns = {_normalize_name(column) for column in set(map(_get_column, training_names))}
    known_columns = {_get_column(name) for name, known in zip(names, is_known, strict=True) if known}
    unknown_names = [name for name, known in zip(names, is_known, strict=True) if not known]
    for name in unknown_names:
        column = _get_column(name)
        if "=" in name and column not in known_columns and _normalize_name(column) in training_columns:
            raise InputError(
                f"No category of the column {column!r} occurred in training; this graph has {name!r}. "
                "Spell the categories as in the training data."
            )
    if not unknown_names:
        return ()
    return (
        f"{len(unknown_names):,} feature(s) that did not occur in training are ignored, such as {unknown_names[0]}",
    )
