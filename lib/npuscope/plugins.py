"""Finds the modules of a package, so that a new reader, rule or command is one new file."""

import importlib
import pkgutil
from types import ModuleType


def declared_in[T](package: ModuleType, attribute: str, kind: type[T]) -> list[T]:
    """The `attribute` of each module at any depth of `package` that has one, in order of module name."""
    names = sorted(module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    found = (getattr(importlib.import_module(name), attribute, None) for name in names)
    return [value for value in found if isinstance(value, kind)]
