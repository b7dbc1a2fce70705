"""Warning of a large matrix that comes into the client although nobody wrote ``compute()``."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Struct

from madlinq.errors import GatherWarning
from madlinq.node.resources import format_bytes

M = TypeVar("M")

QUIET_BYTES = 64 << 20

_LIBRARIES = frozenset(("madlinq", "numpy", "scipy", "pandas", "sklearn", "contextlib"))
_INSTALLED = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))
_OR_ELSE = "To gather it on purpose, call .compute() first"


class _Tally(Struct):
    """Conversions that together are one gather."""

    what: str
    way: str
    nbytes: int = 0

    def add(self, nbytes: int) -> None:
        if self.nbytes <= QUIET_BYTES < self.nbytes + nbytes:
            frame, level, _ = _caller()
            place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            size = f"{'over ' * bool(self.nbytes)}{format_bytes(self.nbytes + nbytes)}"
            text = f"{self.what} at {place} gathers {size} into this process. {self.way}"
            warnings.warn(f"{text}. {_OR_ELSE}", GatherWarning, stacklevel=level)
        self.nbytes += nbytes


_announced: ContextVar[bool] = ContextVar("announced", default=False)
_rows: WeakKeyDictionary[object, _Tally] = WeakKeyDictionary()


def converting(matrix: Any) -> None:
    """To be called before a matrix becomes an array."""
    nbytes, tally = _dense_bytes(matrix), _rows.get(matrix._logical.holder)
    if _announced.get() or (tally is None and nbytes <= QUIET_BYTES):
        return
    if tally is None:
        called = _caller()[2]
        what = called or "converting a Matrix to an array"
        tally = _Tally(what, _lazy_way(called, matrix.sparse))
    tally.add(nbytes)


@contextmanager
def falling_back(function: Any, matrices: Iterable[Any]) -> Iterator[None]:
    """Around the conversion of the arguments of a NumPy function that has no lazy form."""
    way = "It has no lazy form for these arguments: reduce or slice the matrix first, or apply the "
    way += "function to its rows or tiles with madlinq.tile_op"
    _Tally(f"{function.__module__}.{function.__name__}", way).add(sum(map(_dense_bytes, matrices)))
    reset = _announced.set(True)
    try:
        yield
    finally:
        _announced.reset(reset)


def rows_of(matrix: Any, rows: Iterable[M]) -> Iterator[M]:
    """The rows, which are lazy, but count together if they are converted one by one."""
    way = "Work on whole axes, as in A.sum(axis=1), or use madlinq.tile_op(blockwise='rows')"
    tally, large = _Tally("iterating over a Matrix", way), _dense_bytes(matrix) > QUIET_BYTES
    for row in rows:
        if large:
            _rows[row._logical.holder] = tally  # type: ignore[attr-defined]
        yield row


def _lazy_way(called: str, sparse: bool) -> str:
    if called.startswith(("scipy.linalg", "scipy.sparse.linalg", "scipy.spatial", "scipy.special")):
        return f"To stay lazy, import from madlinq.{called.rpartition('.')[0]} what it has"
    if called:
        return "To stay lazy, write it with NumPy's functions, or apply it with madlinq.tile_op"
    dense = " It also makes a sparse matrix dense." * sparse
    return f"To stay lazy, leave out np.asarray or np.array; .write() saves it.{dense}".rstrip(".")


def _caller() -> tuple[FrameType, int, str]:
    """The user's frame, its ``stacklevel`` from our caller, and the library function it called."""
    frame: Any = inspect.currentframe()
    frame, level, called = frame.f_back, 1, ""
    while frame.f_back is not None:
        module = frame.f_globals.get("__name__", "")
        installed = any(part in frame.f_code.co_filename for part in _INSTALLED)
        if module.partition(".")[0] not in _LIBRARIES and not installed:
            break
        name = frame.f_code.co_name
        if not module.startswith(("madlinq", "contextlib")) and not name.startswith(("_", "<")):
            public = module.partition("._")[0]
            # A decorator's wrapper is in a private module of the library, and says nothing.
            if "." in public or not called:
                called = f"{public}.{name}"
        frame, level = frame.f_back, level + 1
    return frame, level, called


def _dense_bytes(matrix: Any) -> int:
    return int(matrix.size * matrix.dtype.itemsize)
