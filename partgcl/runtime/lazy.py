"""Lazy imports of a package's exported names, so that ``--help`` never imports torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def make_lazy_getattr(package: str, submodules: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level ``__getattr__`` that imports a name's submodule on access.

    Args:
        package: The package's ``__name__``.
        submodules: Maps each exported name to the submodule that defines it. A name that maps to itself exports
            the submodule.
    """

    def get_attribute(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{submodules[name]}")
        return module if submodules[name] == name else getattr(module, name)

    return get_attribute
