"""Applies the checkpoint migrations in order."""

from collections.abc import Callable
from typing import Any

from partgcl.schema import CHECKPOINT_VERSION


def migrate_section(name: str, version: int, read_section: Callable[[str], Any]) -> Any:
    """Return the section ``name`` of a checkpoint of format ``version`` in the current format.

    ``read_section`` returns any section of that file as it is stored, or None.
    """
    section = read_section(name)
    if version == CHECKPOINT_VERSION or not section:
        return section
    from partgcl.runs.migrations import checkpoint_v1, checkpoint_v2, checkpoint_v3

    if version == 1:
        section = checkpoint_v1.migrate_section(name, section)
    if version <= 2:
        section = checkpoint_v2.migrate_section(name, section, read_section)
    return checkpoint_v3.migrate_section(name, section)
