"""A matrix that stays on the nodes while Dask's tasks read parts of it.

A worker is a client of the madlinq cluster too. It names the persisted stage by its id, and the
scheduler makes whatever was lost again, from the plan that the owner gave it. The owner takes a
hash of each tile at the start, so that a part which comes back different is refused.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from madlinq.client import Client, current_client, worker_clients
from madlinq.client.embedded import Embedded
from madlinq.client.job import Plane
from madlinq.client.stand_ins import stand_in
from madlinq.errors import InputError
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.operation import tile_op
from madlinq.ops.programs import retiling
from madlinq.ops.programs.mapping import map_tiles
from madlinq.ops.tile import Tiles
from madlinq.plan.layout import Layout
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType
from madlinq.plan.tokenize import fresh_token

_HASH = np.dtype(np.int64)
_PATIENCE_S = 2.0
_GONE = "the matrix behind this Dask collection is gone, for its client has closed"

_lent: WeakKeyDictionary[Client, dict[int, Plane]] = WeakKeyDictionary()
"""Dask's scheduler may run a task again long after the collection was dropped here."""


def _hash(tile: Block, sparse: bool) -> int:
    """The same however the tile is stored."""
    parts = [tile]
    if sparse:
        tile = blocks.csr(tile, copy=True)
        tile.sum_duplicates()
        tile.eliminate_zeros()
        parts = [tile.indptr.astype(np.int64), tile.indices.astype(np.int64), tile.data]
    return blocks.digest_buffers(map(np.ascontiguousarray, parts)) >> 1


@tile_op(pure=True, out=lambda _, sparse: TileType((1,), (1,), _HASH), sparse=True)
def hash_tile(tile: Block, *, sparse: bool) -> Dense:
    return np.array([[_hash(tile if sparse else blocks.dense(tile), sparse)]], _HASH)


def _to_dask(A: Tiles, mark: str) -> Tiles:
    # The mark gives the copy an id that no other plan has.
    return A


_TO_DASK = Program(_to_dask, Tiles, "light", check=retiling.unmoved)


class Loan:
    """Computes ``expr`` now. Once a part has gone to a worker, it stays until the client closes."""

    def __init__(self, expr: Expr, options: dict[str, Any]) -> None:
        self.mark, self.layout, self.client = fresh_token(), expr.layout, current_client()
        copy = Expr(Stage.call(_TO_DASK, [expr], {"mark": self.mark}, [self.layout]))
        self.held: Plane = self.client.persist(Plane(copy), **options)
        (hashes,) = map_tiles(hash_tile, [self.held.expr], {"sparse": self.layout.sparse})
        self.hashes: Dense = self.client.compute(Plane(hashes), progress=False)

    def part(self, rows: range, cols: range, shape: Callable[[Block], Any]) -> Part:
        """What ``shape`` makes of these tiles."""
        hashes = self.hashes[rows.start : rows.stop, cols.start : cols.stop]
        address, id = self.client.address, self.held.expr.stage.id
        return Part(address, id, self.layout, rows, cols, hashes, shape, self)


@dataclass(frozen=True, eq=False)
class Part:
    """A Dask task, for any process. Nothing is read or pickled in order to name it."""

    address: str
    id: int
    layout: Layout
    rows: range
    cols: range
    hashes: Dense
    shape: Callable[[Block], Any]
    loan: Loan | None

    def __dask_tokenize__(self) -> object:
        return self.id, repr(self.rows), repr(self.cols)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.loan is not None:
            if isinstance(self.loan.client._session._cluster, Embedded):  # Nothing can dial it.
                return partial, (self.shape, self._read())
            _lent.setdefault(self.loan.client, {})[self.id] = self.loan.held
        return Part, tuple((vars(self) | {"loan": None}).values())

    def __call__(self) -> Any:
        return self.shape(self._read())

    def _read(self) -> Any:
        if self.loan is not None:
            client, whole = self.loan.client, self.loan.held.expr
        else:
            client = worker_clients.client_of(self.address)
            whole = Expr(stand_in(self.id, (self.layout,), InputError, _GONE))
        down = self.layout.rows.starts[self.rows.start : self.rows.stop + 1]
        across = self.layout.cols.starts[self.cols.start : self.cols.stop + 1]
        wanted = retiling.select(whole, range(down[0], down[-1]), range(across[0], across[-1]))
        part = _awaited(client, Plane(wanted))
        tops, lefts = np.subtract(down, down[0]), np.subtract(across, across[0])
        for i, j in product(*map(range, self.hashes.shape)):
            tile = part[tops[i] : tops[i + 1], lefts[j] : lefts[j + 1]]
            if _hash(tile, self.layout.sparse) != self.hashes[i, j]:
                raise InputError(
                    f"rows {down[i]}:{down[i + 1]}, columns {across[j]}:{across[j + 1]} of the "
                    "matrix were lost, and came back different; give the matrix to Dask again"
                )
        return part


def _awaited(client: Client, A: Plane) -> Any:
    # The hashes check it better than any budget would.
    job = client.submit(A, check=0, progress=False, name="to Dask")
    with contextlib.suppress(TimeoutError):
        return job.result(_PATIENCE_S)
    # A lost block may need a partition that Dask must first find a thread to make again.
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError, AttributeError, KeyError):  # This is no worker's task.
            distributed.secede()
    return job.result()
