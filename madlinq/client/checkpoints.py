"""Cutting a persisted or cached matrix loose from its history, once that outweighs it.

A persisted matrix remembers how it was made, so that it can be made again, and so a chain of them
would keep every array that ever fed it. A *checkpoint* is its value in a file of the client's. It
is uploaded like any array, and stands for all that came before.
"""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from madlinq.client.gather import Gather, Place
from madlinq.errors import JobFailed
from madlinq.node.disk_tasks import Read, Spilled, Write
from madlinq.ops.blocks import Block
from madlinq.ops.programs.retiling import axes_like, retile
from madlinq.ops.programs.sources import sent
from madlinq.plan.cluster import Cluster
from madlinq.plan.logical import Build
from madlinq.plan.stage import Expr, Fetch

_SPOOLED_BYTES = 4 << 20


class Save(Fetch):
    """A request for checkpoints, which is answered with expressions that read them."""


def restoring(saved: tuple[Expr, ...]) -> Build:
    """What takes the place of a call whose results are these checkpoints."""

    def build(cluster: Cluster, *_: Expr) -> list[Expr]:
        return [
            x if x.layout.rows.chosen else retile(x, *axes_like(x.layout, None, None, cluster))
            for x in saved
        ]

    return build


class Checkpoint(Gather):
    """Gathers a matrix into a file, block by block as it is stored."""

    def __init__(self, expr: Expr, folder: str | None) -> None:
        super().__init__(expr)
        self._file = _BlockFile(folder)

    def paste(self, place: Place, block: Block) -> None:
        self._file.put(*self.region(place), block)

    def value(self) -> Expr:
        return sent(self._file.get, self.layout).viewed(self._view)

    def _allocate(self) -> None:
        return None


class _BlockFile:
    """A ``Disk`` whose files lie end to end in one that has no name, and so goes on any exit."""

    def __init__(self, folder: str | None) -> None:
        self.location = folder or tempfile.gettempdir()
        self._stream: Any = tempfile.SpooledTemporaryFile(_SPOOLED_BYTES, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._stream.close)
        self._lock = threading.Lock()
        self._blocks: dict[tuple[int, int], Spilled] = {}
        self._end = 0

    def put(self, rows: slice, cols: slice, block: Block) -> None:
        try:
            self._blocks[rows.start, cols.start] = Write(self, None, self._end, block).run()
        except OSError as error:
            raise JobFailed(
                f"cannot save a checkpoint in {self.location}: {error.strerror}; "
                "free some space, or set spill_dir= or TMPDIR"
            ) from error

    def get(self, rows: slice, cols: slice) -> Block:
        return Read(self, None, self._blocks[rows.start, cols.start]).run()

    def write(self, file: int, buffers: Sequence[memoryview]) -> None:
        with self._lock:
            self._stream.seek(file)
            for buffer in buffers:
                self._stream.write(buffer)
            self._stream.flush()
            self._end = self._stream.tell()

    def read(self, file: int, buffers: Sequence[memoryview]) -> None:
        with self._lock:
            self._stream.seek(file)
            for buffer in buffers:
                self._stream.readinto(buffer)

    def delete(self, file: int) -> None:
        """The space comes back when the whole file goes."""
