"""Inputs that come in pieces, such as the byte ranges of a text file or Parquet's row groups.

The call loads every piece once, in parallel, to learn what the matrix is like. A small input is
then kept. A large one is loaded again when a job needs it: by the nodes where they can reach a
piece alone, and otherwise by the client, from a temporary file.
"""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from madlinq.backend import allocator
from madlinq.errors import InputError
from madlinq.ops.blocks import Dense
from madlinq.ops.copying import as_slice
from madlinq.ops.copying import pieces as overlaps
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.sources import sent, upload
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import capped
from madlinq.plan.stage import Expr, Stage

T = TypeVar("T")
U = TypeVar("U")
Loads = dict[tuple[int, int], Callable[..., Dense]]
"""For each tile, by where it starts."""

PIECE_BYTES = 8 << 20
KEPT_BYTES = 256 << 20

_PIECES_A_NODE = 12  # To cut them into blocks, a step may read nine.
_THREADS = min(os.cpu_count() or 1, 8)


def piece_bytes(on: Cluster) -> int:
    """How much to load at once. Buckets grow in number with the pieces, so these are large."""
    return min(PIECE_BYTES, max(1 << 16, on.block_bytes))


class BadRow(Exception):
    """A row of a piece is wrong. Whoever holds the piece knows where that row is."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause


@dataclass(frozen=True)
class Piece(Generic[T]):
    load: Callable[[], T]
    blame: Callable[[int, str], InputError]
    """The error for one of its rows, given the cause."""
    again: Callable[[], T] | None = None
    """Loads it in any process, holding no data meanwhile; ``None`` if that cannot be done."""

    def then(self, step: Callable[[T], U]) -> Piece[U]:
        again = self.again and partial(_then, self.again, step)
        return Piece(partial(_then, self.load, step), self.blame, again)


def _then(load: Callable[[], T], step: Callable[..., U], *more: Any) -> U:
    return step(load(), *more)


def in_parallel(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """``map`` on threads, which takes few items ahead."""
    running: deque[Future[U]] = deque()
    with ThreadPoolExecutor(_THREADS, "madlinq-io") as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def looked(pieces: Iterable[Piece[T]], look: Callable[[T], U]) -> Iterator[U]:
    """What ``look`` makes of each piece's content."""
    return in_parallel(partial(look_at, look), pieces)


def look_at(look: Callable[[T], U], piece: Piece[T]) -> U:
    try:
        return look(piece.load())
    except BadRow as bad:
        raise piece.blame(bad.row, bad.cause) from None


def end_to_end(runs: Iterable[Dense], dtype: np.dtype[Any]) -> Dense:
    """One flat array, which lies in a temporary file if it is large."""
    room_bytes = min(KEPT_BYTES, PIECE_BYTES) or 1
    with tempfile.SpooledTemporaryFile(room_bytes) as file:
        for run in runs:
            file.write(run.astype(dtype, copy=False).tobytes())
        if file.tell() > room_bytes:
            file.flush()
            return np.memmap(file, dtype, "r")
        file.seek(0)
        return np.frombuffer(file.read(), dtype)


class Spool:
    """A nameless temporary file, which goes when the last matrix that needs it does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, value: T) -> Callable[[], T]:
        start = self._file.tell()
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        return partial(self._get, start, self._file.tell() - start)

    def _get(self, start: int, length: int) -> Any:
        return pickle.loads(os.pread(self._file.fileno(), length, start))


class Survey(Generic[T]):
    """One pass over pieces whose contents have a length and ``nbytes``."""

    def __init__(self, on: Cluster) -> None:
        self.heights: list[int] = []
        self.kept: list[T] | None = []
        """The contents of the pieces, unless they were too large."""
        self._room_bytes = min(KEPT_BYTES, max(PIECE_BYTES, 2 * on.block_bytes))
        """An input that takes no more than this once it is parsed stays with the client."""
        self._loads: list[Callable[[], T] | None] = []
        self._spool: Spool | None = None

    def run(self, pieces: Iterable[Piece[Any]], look: Callable[[T], U]) -> Iterator[U]:
        """What ``look`` makes of each piece. Those with no rows leave no height."""

        def work(piece: Piece[Any]) -> tuple[Any, U, Any]:
            return look_at(lambda content: (content, look(content), piece.again), piece)

        for content, seen, again in in_parallel(work, pieces):
            if len(content):
                self.add(content, again)
            yield seen

    def refer(self, height: int, again: Callable[[], T]) -> None:
        """Count a piece that lies elsewhere, and is never loaded here."""
        self.release()
        self.heights.append(height)
        self._loads.append(again)

    def add(self, content: Any, again: Callable[[], T] | None) -> None:
        self.heights.append(len(content))
        if self.kept is None:
            self._loads.append(again or self._spooled(content))
            return
        self.kept.append(content)
        self._loads.append(again)
        self._room_bytes -= content.nbytes
        if self._room_bytes < 0:
            self.release()

    def release(self) -> None:
        if self.kept is not None:
            pairs = zip(self._loads, self.kept, strict=True)
            self._loads = [again or self._spooled(content) for again, content in pairs]
            self.kept = None

    def _spooled(self, content: T) -> Callable[[], T]:
        self._spool = self._spool or Spool()
        return self._spool.put(content)

    def stacked(
        self,
        width: int,
        dtype: np.dtype[Any],
        make: Callable[..., Dense],
        on: Cluster,
        *aids: Dense,
    ) -> Expr:
        """The matrix of ``make(content, *aids)`` for each piece, from the top down."""
        self.release()
        # What the survey used would stay resident, beside the blocks of an embedded node.
        pa.default_memory_pool().release_unused()
        allocator.trim()
        own = Layout(Axis.of((height,) for height in self.heights), Axis.whole(width), dtype)
        loads = [partial(_then, load, make) for load in self._loads if load]
        return joined(loads, own, on, self._spool is None, *aids)


def joined(
    loads: Sequence[Callable[..., Dense]], own: Layout, on: Cluster, travel: bool, *aids: Dense
) -> Expr:
    """The matrix whose tiles in ``own`` are ``load(*aids)``, row by row.

    One that is too large for a node is loaded once for each part of it. If the loads can
    ``travel``, nodes run them, and get the aids as blocks: each just once.
    """
    most = max(1, on.memory // (_PIECES_A_NODE * own.dtype.itemsize))
    rows, cols = capped(own.rows, max(1, most // max(own.cols.block, 1))), capped(own.cols, most)
    layout = Layout(rows, cols, own.dtype)
    down, across = (
        [(top, *next(overlaps(old, range(top, end)))) for top, end in pairwise(new.starts)]
        for old, new in ((own.rows, rows), (own.cols, cols))
    )
    parts: Loads = {
        (top, left): partial(_part, loads[i * own.cols.count + j], as_slice(r), as_slice(c))
        for (top, i, r), (left, j, c) in product(down, across)
    }
    if not travel or sum(aid.nbytes for aid in aids) > on.memory // 4:
        return sent(lambda rows, cols: parts[rows.start, cols.start](*aids), layout)
    inputs = [upload(aid, *map(Axis.whole, aid.shape)) for aid in aids]
    return Expr(Stage.call(_load, inputs, {"layout": layout, "loads": parts}, [layout]))


def _part(load: Callable[..., Dense], rows: slice, cols: slice, *aids: Dense) -> Dense:
    part = (whole := load(*aids))[rows, cols]
    return whole if part.size == whole.size else part.copy()


@tile_op(pure=True, out=lambda like, *_, load: like.fresh(), repeat="must not differ")
def parse(like: Dense, *aids: Dense, load: Callable[..., Dense]) -> Dense:
    block = load(*aids)
    pa.default_memory_pool().release_unused()  # Arrow would keep several times the piece.
    return block


@recomputed("map")
def _load(*aids: Tiles, layout: Layout, loads: Loads) -> Tiles:
    A = Tiles.of(layout)
    for i, j in A.indices():
        A[i, j] = parse(A[i, j], *(aid[0] for aid in aids), load=loads[A[i, j].origin])
    return A
