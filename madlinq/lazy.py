"""Loading a package's names on first use, so that a program pays only for what it calls.

It also lets threads import at once. Python locks a module before its package, so a package that
imported its own modules could deadlock with a thread that asks for one, or show it half of one.
"""

import gc
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import lazy_loader


class Functions(ModuleType):
    """The class for a package whose functions have the names of their modules."""

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the module ``solve`` must not put it in place of the function."""
        if not (isinstance(value, ModuleType) and name in self.__all__):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle knows only plain modules, and a user's function may read this one."""
        return importlib.import_module, (self.__name__,)


def attach_stub(
    package: str, file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's ``__getattr__``, ``__dir__`` and ``__all__``, from its ``__init__.pyi``."""
    load, listed, names = lazy_loader.attach_stub(package, file)

    def get(name: str) -> Any:
        """Imports make many objects and no garbage, and searching them takes a sixth as long."""
        if name not in names:
            return load(name)
        collecting = gc.isenabled()
        gc.disable()
        try:
            # Not every lazy_loader notes it, and if each use came here no garbage would be found.
            return vars(sys.modules[package]).setdefault(name, load(name))
        finally:
            # This makes them all old without a search. It would also thaw what a host has frozen.
            if collecting and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            if collecting:
                gc.enable()

    return get, listed, names
