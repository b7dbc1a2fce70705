"""NumPy-style linear algebra for dense and sparse matrices that outgrow a machine.

Names load on first use, so a supervisor process or ``--help`` never pays for importing SciPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from madlinq import lazy as _lazy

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

_HOMES = {
    **dict.fromkeys(__all__, "matrix"),
    **{name: name for name in ("frames", "graph", "learn", "linalg", "ops", "sim")},
    **dict.fromkeys(("AsyncClient", "Client", "Job"), "client"),
    **dict.fromkeys(("FaultDetected", "InputError", "JobFailed", "NotConverged"), "errors"),
    **dict.fromkeys(("from_dask", "from_frame"), "frames.importing"),
    **dict.fromkeys(("Tile", "Tiles"), "ops.tile"),
    "Node": "node",
    "TLS": "net.tls",
    "Scheduler": "scheduler",
    "__version__": "_version",
}

if not TYPE_CHECKING:  # Type checkers would take it as leave for any name at all.
    __getattr__, __dir__ = _lazy.exports(__name__, _HOMES)
