"""NumPy-style linear algebra for dense and sparse matrices that outgrow a machine.

Names load on first use, so a supervisor process or ``--help`` never pays for importing SciPy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from madlinq import frames, graph, learn, linalg, ops, sim
    from madlinq.client import AsyncClient, Client, Job
    from madlinq.errors import FaultDetected, InputError, JobFailed, NotConverged
    from madlinq.frames.importing import from_dask, from_frame
    from madlinq.matrix import (
        Matrix,
        compute,
        eye,
        from_array,
        from_function,
        ones,
        program,
        random,
        read,
        read_edges,
        read_entries,
        tile_op,
        zeros,
    )
    from madlinq.net.tls import TLS
    from madlinq.node import Node
    from madlinq.ops.tile import Tile, Tiles
    from madlinq.scheduler import Scheduler

    __version__: str

__all__ = [
    "TLS",
    "AsyncClient",
    "Client",
    "FaultDetected",
    "InputError",
    "Job",
    "JobFailed",
    "Matrix",
    "Node",
    "NotConverged",
    "Scheduler",
    "Tile",
    "Tiles",
    "__version__",
    "compute",
    "eye",
    "frames",
    "from_array",
    "from_dask",
    "from_frame",
    "from_function",
    "graph",
    "learn",
    "linalg",
    "ones",
    "ops",
    "program",
    "random",
    "read",
    "read_edges",
    "read_entries",
    "sim",
    "tile_op",
    "zeros",
]

_PACKAGES = ("frames", "graph", "learn", "linalg", "ops", "sim")
_HOMES = {
    **dict.fromkeys(("AsyncClient", "Client", "Job"), "client"),
    **dict.fromkeys(("FaultDetected", "InputError", "JobFailed", "NotConverged"), "errors"),
    **dict.fromkeys(("from_dask", "from_frame"), "frames.importing"),
    **dict.fromkeys(("Tile", "Tiles"), "ops.tile"),
    "Node": "node",
    "TLS": "net.tls",
    "Scheduler": "scheduler",
}
"""Where each name is defined, if not in ``matrix``."""


def _load(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'madlinq' has no attribute {name!r}")
    value: object
    if name == "__version__":
        value = importlib.import_module("importlib.metadata").version("madlinq")
    elif name in _PACKAGES:
        value = importlib.import_module(f"madlinq.{name}")
    else:
        value = getattr(importlib.import_module(f"madlinq.{_HOMES.get(name, 'matrix')}"), name)
    globals()[name] = value
    return value


if not TYPE_CHECKING:  # Type checkers would take it as leave for any name at all.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
