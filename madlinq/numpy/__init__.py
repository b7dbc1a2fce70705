"""NumPy's functions for lazy matrices, with NumPy's names, signatures and defaults.

NumPy's own functions come here when they are given a ``Matrix``, so few programs import this.
It is also the namespace of the array API standard, for up to two dimensions.

It has each function with a name of NumPy's that a module in ``__init__.pyi`` defines; and NumPy's
own ufuncs, scalar types and constants, which serve as they are.
"""

import functools
import importlib
import pathlib
import re

import numpy as np

from madlinq.matrix.standard import VERSIONS

__array_api_version__ = VERSIONS[-1]

_ALIASES = {"concat": "concatenate", "permute_dims": "transpose"}
_AS_THEY_ARE = ("broadcast_shapes", "e", "inf", "isdtype", "nan", "newaxis", "pi")


@functools.cache
def _gathered() -> dict[str, object]:
    found: dict[str, object] = {"linalg": importlib.import_module(f"{__name__}.linalg")}
    for module in re.findall(r"from (\S+) import \*", pathlib.Path(f"{__file__}i").read_text()):
        for name, x in vars(importlib.import_module(module)).items():
            if name in vars(np) and getattr(x, "__module__", None) == module:
                found[name] = x
    for name, x in vars(np).items():
        is_number = isinstance(x, type) and issubclass(x, np.number | np.bool)
        if is_number or isinstance(x, np.ufunc) or name in _AS_THEY_ARE:
            found[name] = x
    return found | {alias: found[name] for alias, name in _ALIASES.items()}


def __dir__() -> list[str]:
    return sorted(_gathered())


def __getattr__(name: str) -> object:
    """Its modules ask for each other by names that NumPy lacks, and those load nothing."""
    if name == "__all__":
        return __dir__()
    if name not in vars(np) or name not in _gathered():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _gathered()[name]
