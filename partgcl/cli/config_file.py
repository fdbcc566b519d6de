"""Reads a TOML file of settings."""

import tomllib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from partgcl.data.options import COLUMN_OPTIONS
from partgcl.errors import InputError, check_format_version, get_field_choices
from partgcl.runs.directory import FORMAT_VERSION

_PATH_SETTINGS = ("data", "features", "labels", "out", "partition_file", "text_model")
_CASE_SENSITIVE_SETTINGS = (*_PATH_SETTINGS, *COLUMN_OPTIONS, "delimiter", "list_separator")


def read_config(path: Path) -> dict[str, Any]:
    """Return the settings in ``path``, with text in lower case except for paths and column names.

    A key may be spelled like its flag, and in any case.
    """
    try:
        table = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a UTF-8 TOML file with lines such as `q = 20`: {error}.") from error
    settings = {name.lower().lstrip("-").replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise InputError(f"{path} gives one setting twice, in different spellings.")
    check_format_version(path, "config", settings.pop("format_version", 1), FORMAT_VERSION)
    return {
        name: value.lower() if isinstance(value, str) and name not in _CASE_SENSITIVE_SETTINGS else value
        for name, value in settings.items()
    }


def normalize_case(settings: dict[str, Any], config_types: Sequence[type]) -> dict[str, Any]:
    """Return ``settings`` with each lower-case value spelled as the matching choice of its field."""
    normalized = dict(settings)
    for config_type in config_types:
        for field in fields(config_type):
            for choice in get_field_choices(field):
                if isinstance(choice, str) and settings.get(field.name) == choice.lower():
                    normalized[field.name] = choice
    return normalized
