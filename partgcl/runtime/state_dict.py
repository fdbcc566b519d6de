"""Helpers for a ``state_dict``: nested dicts and lists of tensors and plain values."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from partgcl.errors import InputError

StateDict: TypeAlias = dict[str, Any]

EXTRA_STATE_KEY = "_extra_state"
"""The key under which torch stores the result of a module's ``get_extra_state``."""


def _map_leaves(function: Callable[[Any], Any], state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _map_leaves(function, value) for key, value in state.items()}
    if isinstance(state, list):
        return [_map_leaves(function, value) for value in state]
    return function(state)


def convert_to_tensors(state: Any) -> Any:
    """Replace NumPy arrays by tensors that share their memory, so that ``torch.load`` accepts the state."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        is_numeric_array = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
        return torch.from_numpy(value) if is_numeric_array else value

    return _map_leaves(convert, state)


def convert_to_arrays(state: Any) -> Any:
    """Replace tensors by NumPy arrays."""
    return _map_leaves(lambda value: value.numpy(force=True) if isinstance(value, Tensor) else value, state)


def move_to_cpu(state: Any) -> Any:
    """Return ``state`` with its tensors on the CPU."""
    return _map_leaves(lambda value: value.cpu() if isinstance(value, Tensor) else value, state)


def are_states_equal(first: Any, second: Any) -> bool:
    """Return whether two nested states have the same keys and values. A tensor may equal an array."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(are_states_equal(first[key], second[key]) for key in first)
    return np.array_equal(convert_to_arrays(first), convert_to_arrays(second))


def select_submodule_state(state: StateDict, name: str) -> StateDict:
    """Return the part of ``state`` that belongs to the submodule ``name``, without that prefix."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def get_extra_state(state: StateDict, submodule: str = "") -> Any:
    """Return the extra state of ``submodule`` (default: of the root) with NumPy arrays, or raise ``InputError``."""
    key = f"{submodule}.{EXTRA_STATE_KEY}".lstrip(".")
    if key not in state:
        raise InputError(f"The stored state does not fit the model: it lacks the key {key}.")
    return convert_to_arrays(state[key])


def load_weights(module: nn.Module, state: StateDict, omitted_keys: Collection[str] = ()) -> None:
    """Load ``state`` into ``module``.

    Args:
        module: Receives the state.
        state: A ``state_dict``, with tensors or NumPy arrays.
        omitted_keys: Keys of ``module`` that ``state`` may lack. They keep their current values.

    Raises:
        InputError: If another key is missing, a key is unknown, or a shape differs.
    """
    try:
        missing, unknown = module.load_state_dict(convert_to_tensors(state), strict=False)
    except RuntimeError as error:
        raise InputError(f"The stored weights do not fit the model: {' '.join(str(error).split())}") from error
    missing = [key for key in missing if key not in omitted_keys]
    if missing or unknown:
        raise InputError(f"The stored weights do not fit the model: missing keys {missing}, unknown keys {unknown}.")
