"""``InputError`` and the validation functions that raise it."""

import math
import numbers
from collections.abc import Collection
from dataclasses import Field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

_MAX_INT64 = 2**63 - 1


class InputError(ValueError):
    """A file, graph or setting is invalid. The command prints the message and exits with status 2."""


def check_integer(name: str, value: object, minimum: int, maximum: int = _MAX_INT64) -> None:
    """Raise ``InputError`` unless the parameter ``name`` has an integer ``value`` from ``minimum`` to ``maximum``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    if int(value) > maximum:
        raise InputError(f"{name} can be at most {maximum:,}, not {value!r}.")


def check_number(
    name: str, value: object, minimum: float, maximum: float = math.inf, *, exclusive: bool = False
) -> None:
    """Raise ``InputError`` unless ``value`` is a finite real number within the bounds.

    Args:
        name: The parameter's name, for the error message.
        value: The value to check. A ``bool`` is invalid.
        minimum: The lower bound.
        maximum: The upper bound.
        exclusive: Exclude both bounds.
    """
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        is_in_range = minimum < number < maximum if exclusive else minimum <= number <= maximum
        if is_in_range:
            return
    expected_range = f"above {minimum:g}" if exclusive else f"of at least {minimum:g}"
    if maximum < math.inf:
        expected_range += f" and below {maximum:g}" if exclusive else f" and at most {maximum:g}"
    raise InputError(f"{name} must be a finite number {expected_range}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise ``InputError`` unless the parameter ``name`` has a ``value`` in ``choices``."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def get_field_choices(field: Field[Any]) -> tuple[object, ...]:
    """Return the allowed values of a ``bool`` or ``Literal`` dataclass field, excluding None; otherwise ``()``."""
    is_union = get_origin(field.type) in (Union, UnionType)
    member_types = get_args(field.type) if is_union else (field.type,)
    value_types = [member_type for member_type in member_types if member_type is not NoneType]
    if len(value_types) != 1:
        return ()
    value_type = value_types[0]
    if value_type is bool:
        return (False, True)
    if get_origin(value_type) is Literal:
        return get_args(value_type)
    return ()


def check_field_choices(config: Any, skip: Collection[str] = ()) -> None:
    """Raise ``InputError`` if a ``bool`` or ``Literal`` field of a dataclass has a value outside its type.

    Args:
        config: The dataclass instance.
        skip: The names of fields that are not checked.
    """
    for field in fields(config):
        value = getattr(config, field.name)
        is_unset = value is None and NoneType in get_args(field.type)
        choices = get_field_choices(field)
        if choices and not is_unset and field.name not in skip:
            check_choice(field.name, value, choices)


def make_version_error(path: object, format_name: str, version: object, max_version: int) -> InputError:
    """Return the error for a file whose format ``version`` exceeds ``max_version``."""
    return InputError(
        f"{path} has {format_name} format {version}, but this version of partgcl supports formats up to "
        f"{max_version}. Upgrade partgcl."
    )


def check_format_version(path: object, format_name: str, version: Any, max_version: int) -> None:
    """Raise ``InputError`` unless the format ``version`` stored in ``path`` is an integer from 1 to ``max_version``."""
    check_integer(f"The format version of {path}", version, 1)
    if version > max_version:
        raise make_version_error(path, format_name, version, max_version)
