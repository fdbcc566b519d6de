"""Defines ``ColumnType``, which records how a table column became features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from partgcl import schema
from partgcl.errors import check_choice

Kind = Literal["number", "date", "vector", "category", "tags", "map", "text", "embedding"]


@dataclass(frozen=True)
class ColumnType:
    """The fitted conversion of one column. Its vocabulary is in the feature names, as ``column=value``."""

    kind: Kind
    parameter: str | None = None
    """The separator of a list, the field order of a date, or the model of an embedding."""
    means: list[float] | None = None
    """The values that replace missing numbers: one per feature."""


def encode_column_types(column_types: Mapping[str, ColumnType] | None) -> list[dict[str, Any]] | None:
    """Return the stored form, which consists of plain Python values."""
    if column_types is None:
        return None
    return [schema.COLUMN_TYPE.encode(column_type, name=name) for name, column_type in column_types.items()]


def decode_column_types(stored: list[dict[str, Any]] | None) -> dict[str, ColumnType] | None:
    """Invert ``encode_column_types``."""
    if stored is None:
        return None
    records = [schema.COLUMN_TYPE.decode(record) for record in stored]
    for record in records:
        check_choice("A stored column kind", record["kind"], get_args(Kind))
    return {record.pop("name"): ColumnType(**record) for record in records}
