"""Parses command-line flags into dataclasses."""

from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Any

import tyro


def parse_flags(command: str, description: str, argv: Sequence[str], **groups: Any) -> list[Any]:
    """Return each dataclass instance of ``groups`` with the flags of ``argv`` applied.

    Args:
        command: The subcommand's name, for ``--help``.
        description: The subcommand's summary, for ``--help``.
        argv: The arguments after the subcommand. Flags have no group prefix.
        **groups: The defaults, by the title of their section in ``--help``.
    """
    defaults = {name: _copy_without_validation(group) for name, group in groups.items()}
    flags_type = make_dataclass("Flags", [(name, type(group)) for name, group in defaults.items()], frozen=True)
    parsed = tyro.cli(
        flags_type,
        prog=f"partgcl {command}",
        description=description,
        args=argv,
        default=flags_type(**defaults),
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone),
    )
    return [type(group)(**vars(getattr(parsed, name))) for name, group in groups.items()]


def _copy_without_validation(config: Any) -> Any:
    """Return a copy whose class has no ``__post_init__``, since tyro would catch and reword an ``InputError``."""
    config_type = type(config)
    namespace = {
        "__post_init__": lambda self: None,
        "__doc__": config_type.__doc__,
        "__module__": config_type.__module__,
    }
    return type(config_type.__name__, (config_type,), namespace)(**vars(config))
