"""Loading a package's names on first use, so that a program pays only for what it calls."""

import gc
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def exports(
    package: str, homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's ``__getattr__`` and ``__dir__``.

    ``homes`` gives the module that defines each name, or the name itself for a subpackage.
    """
    namespace = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = _load(f"{package}.{homes[name]}")
        namespace[name] = module if homes[name] == name else getattr(module, name)
        return namespace[name]

    return get, lambda: sorted({*namespace, *homes})


def _load(name: str) -> ModuleType:
    """Imports make many objects and no garbage, and searching them takes a sixth of their time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        if collecting:
            # This makes them all old without a search. It would also thaw what a host has frozen.
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()
