"""The store's disk work, off the event loop. A file is raw bytes; its hash stays here."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np

from madlinq.backend import allocator
from madlinq.net.core import Task
from madlinq.node.disk import Disk
from madlinq.ops import blocks
from madlinq.ops.blocks import Block


class Spilled(NamedTuple):
    file: int
    shape: tuple[int, int]
    arrays: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]
    digest: int


class Write(Task):
    pool = "disk"
    disk: Disk
    entry: Any
    file: int
    block: Block

    def run(self) -> Spilled:
        arrays = blocks.buffers(self.block)
        digest = blocks.digest(self.block)
        self.disk.write(self.file, [blocks.raw(array) for array in arrays])
        return Spilled(
            self.file, self.block.shape, tuple((a.shape, a.dtype) for a in arrays), digest
        )


class Read(Task):
    pool = "disk"
    disk: Disk
    entry: Any
    spilled: Spilled

    def run(self) -> Block:
        arrays = [allocator.empty(shape, dtype) for shape, dtype in self.spilled.arrays]
        self.disk.read(self.spilled.file, [blocks.raw(array) for array in arrays])
        if blocks.digest_buffers(arrays) != self.spilled.digest:
            raise OSError("the spill file is damaged")
        return blocks.unpack((self.spilled.shape, *arrays))


class Delete(Task):
    pool = "disk"
    disk: Disk
    file: int

    def run(self) -> None:
        with contextlib.suppress(OSError):
            self.disk.delete(self.file)


class Trim(Task):
    pool = "disk"

    def run(self) -> None:
        allocator.trim()
