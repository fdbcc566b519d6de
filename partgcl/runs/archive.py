"""The checkpoint container: a ``.npz`` archive of arrays and JSON, which loads without running code.

A file has the member ``checkpoint_format`` and named sections. A section is nested dicts and lists. It is stored as
the JSON text ``NAME.json``, in which ``{"$array": member}`` stands for each array. ``partgcl.schema`` lists the keys.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from partgcl.errors import InputError, check_format_version
from partgcl.runs.migrations.checkpoint import migrate_section
from partgcl.runtime.files import open_archive, translate_parse_errors, write_atomically
from partgcl.schema import CHECKPOINT_VERSION

FINAL_CHECKPOINT = "checkpoint.npz"
PARTIAL_CHECKPOINT = "checkpoint.partial.npz"


def write_checkpoint(path: Path, sections: Mapping[str, Any]) -> None:
    """Write ``sections`` to ``path`` atomically. Tensors become arrays."""
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, **encode_sections(sections))


def encode_sections(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Return the archive members, by name, of a file with these ``sections``."""
    members: dict[str, Any] = {"checkpoint_format": CHECKPOINT_VERSION}

    def encode_value(value: Any) -> Any:
        if hasattr(value, "detach"):  # a tensor; this module does not import torch
            value = value.detach().cpu()
            value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise InputError(f"A {type(value).__name__} cannot be saved: a checkpoint holds only arrays and values.")
        if value.dtype == object:
            return value.tolist()
        name = str(len(members))
        members[name] = value
        return {"$array": name}

    for name, section in sections.items():
        members[f"{name}.json"] = np.frombuffer(json.dumps(section, default=encode_value).encode(), np.uint8)
    return members


def read_section(path: Path, name: str) -> Any:
    """Return the section ``name`` in the current format, or None if the file lacks it. Other sections are not read."""
    with open_archive(path) as archive:
        version = archive["checkpoint_format"].tolist() if "checkpoint_format" in archive else None
    if version is None:
        raise InputError(f"{path} is not a checkpoint or a saved model of partgcl.")
    check_format_version(path, "checkpoint", version, CHECKPOINT_VERSION)

    def read_stored_section(section_name: str) -> Any:
        with open_archive(path) as archive:
            member = f"{section_name}.json"
            if member not in archive:
                return None
            text = archive[member].tobytes()
            return json.loads(text, object_hook=lambda value: archive[value["$array"]] if "$array" in value else value)

    with translate_parse_errors(path, "a checkpoint"):
        return migrate_section(name, version, read_stored_section)
