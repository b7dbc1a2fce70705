"""Loading a package's names on first use, so that a program pays only for what it calls."""

import gc
from collections.abc import Callable
from typing import Any

import lazy_loader


def attach_stub(
    package: str, file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's ``__getattr__``, ``__dir__`` and ``__all__``, from its ``__init__.pyi``."""
    load, listed, names = lazy_loader.attach_stub(package, file)

    def get(name: str) -> Any:
        """Imports make many objects and no garbage, and searching them takes a sixth as long."""
        if name not in names or not gc.isenabled():
            return load(name)
        gc.disable()
        try:
            return load(name)
        finally:
            # This makes them all old without a search. It would also thaw what a host has frozen.
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()

    return get, listed, names
