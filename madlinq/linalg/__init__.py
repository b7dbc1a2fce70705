"""Factorisations, solvers and norms, under NumPy's and SciPy's names. Every result is lazy."""

import sys
from types import ModuleType

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)


class _Routines(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Importing the module ``solve`` must not put it in place of the function."""
        if not (isinstance(value, ModuleType) and name in __all__):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Routines
