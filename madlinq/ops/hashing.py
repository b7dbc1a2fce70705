"""Hashing a step's dense blocks while its kernel has them in the cache.

A hash runs at the speed of memory, so a pass of its own would cost as much as a simple kernel. A
kernel that goes through its blocks with ``windows.sweep`` is followed by their hashes instead.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray


def raw(array: NDArray[Any]) -> memoryview:
    """The bytes of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


class RunningHash:
    """Of a block's bytes, from its start to as far as a kernel has come."""

    def __init__(self, block: NDArray[Any]) -> None:
        self.seconds = 0.0
        self._bytes = raw(block)
        self._hashed = 0
        self._state = xxhash.xxh3_64()

    def advance(self, end: int) -> None:
        if end > self._hashed:
            self.seconds -= time.perf_counter()
            self._state.update(self._bytes[self._hashed : end])
            self._hashed = end
            self.seconds += time.perf_counter()

    def digest(self) -> int:
        """That of the whole block, as ``blocks.digest`` gives it."""
        self.advance(len(self._bytes))
        return self._state.intdigest()


class StepHashes:
    """Those that one step wants: of some inputs, and perhaps of its results."""

    def __init__(self, inputs: Iterable[NDArray[Any]], results: bool) -> None:
        self._read = {_place(block): RunningHash(block) for block in inputs}
        self._written: dict[tuple[int, int], RunningHash] = {}
        self._results = results

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in (*self._read.values(), *self._written.values()))

    def of_input(self, x: NDArray[Any]) -> RunningHash | None:
        return self._read.get(_place(x)) if x.flags.forc else None

    def of_result(self, x: NDArray[Any]) -> RunningHash | None:
        return self._written.get(_place(x)) if self._written else None

    def begin_result(self, x: NDArray[Any]) -> RunningHash | None:
        if self._results and x.flags.c_contiguous:
            self._written[_place(x)] = RunningHash(x)
        return self.of_result(x)


@contextmanager
def following(hashes: StepHashes) -> Iterator[StepHashes]:
    reset = step_hashes.set(hashes)
    try:
        yield hashes
    finally:
        step_hashes.reset(reset)


def _place(x: NDArray[Any]) -> tuple[int, int]:
    return address(x), x.nbytes


step_hashes: ContextVar[StepHashes | None] = ContextVar("step_hashes", default=None)
