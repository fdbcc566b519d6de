"""Converts checkpoints of format 3 to format 4, which stores the column types. All keys here are stored ones."""

import re
from typing import Any

Stored = dict[str, Any]


def migrate_section(name: str, section: Stored) -> Stored:
    """Return the section ``name`` in format 4."""
    if name == "run":  # the run's features contain no free text, dates or lists
        return section | {"config": section["config"] | {"parse_text": False}}
    if name == "model":
        inputs = section["inputs"]
        return section | {"inputs": inputs | {"column_types": _derive_column_types(inputs["feature_names"])}}
    return section


def _derive_column_types(feature_names: list[str] | None) -> list[Stored] | None:
    """A name such as ``a=b`` or ``a[0]`` may also be that of a numeric column, so both columns get a type."""
    if feature_names is None:
        return None
    kinds = dict.fromkeys(feature_names, "number")
    kinds |= {name.rpartition("[")[0]: "vector" for name in feature_names if re.search(r"\[\d+\]$", name)}
    kinds |= {name.partition("=")[0]: "category" for name in feature_names if "=" in name}
    return [{"name": name, "kind": kind, "parameter": None, "means": None} for name, kind in kinds.items()]
