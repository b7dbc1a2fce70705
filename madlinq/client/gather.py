"""Putting a result together on the client, block by block as they come."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from madlinq.net.core import Task
from madlinq.net.messages import Key
from madlinq.node.resources import format_bytes, machine_bytes
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.sparse import storage
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.stage import Expr

_LARGE_BYTES = 256 << 20
"""From this size, empty tiles take no memory. Small pages are slower to fill."""
TRIVIAL_BYTES = 256 << 10
"""Less than this is copied sooner than a thread could be woken."""

Place = tuple[int, int]
"""A block whatever its generation: (tile, index)."""


class Gather:
    def __init__(self, expr: Expr) -> None:
        self.sink = 0
        self.stage = expr.stage.id
        self.layout = expr.stored
        self.first = sum(layout.tiles for layout in expr.stage.layouts[: expr.output])
        self.expected: dict[Place, Key] = {}
        self.have: dict[Place, Key] = {}
        self._view = expr.view
        self._pieces: dict[Place, Block] = {}
        self._array = self._allocate()

    def covers(self, key: Key) -> bool:
        return 0 <= key[1] - self.first < self.layout.tiles

    def region(self, place: Place) -> tuple[slice, slice]:
        return self.layout.region(place[0] - self.first, place[1])

    def paste(self, place: Place, block: Block) -> None:
        if self._array is None:
            self._pieces[place] = storage.compressed(block.T if self._view & TRANSPOSED else block)
        else:
            self._array[self.region(place)] = blocks.dense(block)

    def value(self) -> Any:
        whole = self._array if self._array is not None else self._join_pieces()
        if self._view & CONJUGATED:
            whole = whole.conj()
        return whole.T if self._view & TRANSPOSED and self._array is not None else whole

    def _allocate(self) -> Any:
        return None if self.layout.sparse else _zeros(self.layout)

    def _join_pieces(self) -> Block:
        turn = -1 if self._view & TRANSPOSED else 1
        placed: list[Any] = [
            (*self.region(place)[::turn], piece) for place, piece in self._pieces.items()
        ]
        return storage.joined(placed, self.layout.shape[::turn], self.layout.dtype)


def _zeros(layout: Layout) -> Any:
    if layout.nbytes < _LARGE_BYTES:
        return np.zeros(layout.shape, layout.dtype)
    if layout.nbytes > 0.8 * machine_bytes():
        raise MemoryError(
            f"the result takes {format_bytes(layout.nbytes)}, and this machine has "
            f"{format_bytes(machine_bytes())}; use write() to stream it to a file, "
            "or persist() to leave it on the nodes"
        )
    if layout.empty == "none":
        return np.zeros(layout.shape, layout.dtype)
    # NumPy asks for huge pages, each of which would span filled and empty tiles and so be backed.
    pages = mmap.mmap(-1, layout.nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    return np.frombuffer(pages, layout.dtype).reshape(layout.shape)


class Paste(Task):
    """Only one runs at a time, so a condemned block cannot land on top of its replacement."""

    pool = "disk"
    items: list[tuple[Gather, Key, Block]]

    @property
    def trivial(self) -> bool:
        small = sum(blocks.nbytes(block) for _, _, block in self.items) < TRIVIAL_BYTES
        return small and not any(gather.layout.sparse for gather, _, _ in self.items)

    def run(self) -> None:
        for gather, key, block in self.items:
            gather.paste(key[1:3], block)
