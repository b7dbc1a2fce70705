"""SciPy's compiled sparse loops, which free the GIL and test no bounds.

Its public operators cannot add into an array that exists, and run a sparse product twice, the first
time only to count.
"""

from importlib import import_module
from typing import Any


def loop(name: str) -> Any:
    return getattr(import_module("scipy.sparse._sparsetools"), name)
