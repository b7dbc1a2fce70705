"""The BLAS and LAPACK function pointers that SciPy exports for Cython. Importing this loads them.

They lie in two extension modules that need nothing else of ``scipy.linalg``, whose import takes
half the time of a short script. So unless a program has that package anyway, they load without it.
"""

import contextlib
import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_PACKAGE = "scipy.linalg"
_NAMES = (f"{_PACKAGE}.cython_blas", f"{_PACKAGE}.cython_lapack")


def _load_alone(name: str) -> ModuleType:
    package = importlib.util.find_spec(_PACKAGE)
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ImportError(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # Cython enters it there, which would keep a later import from binding it in its package.
    if _PACKAGE not in sys.modules:
        sys.modules.pop(name, None)
    return module


def _load(name: str) -> ModuleType:
    if _PACKAGE not in sys.modules:
        with contextlib.suppress(ImportError):
            return _load_alone(name)
    return importlib.import_module(name)


CAPSULES: dict[str, Any] = {
    symbol: capsule for name in _NAMES for symbol, capsule in _load(name).__pyx_capi__.items()
}
