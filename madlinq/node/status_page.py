"""A page of memory that an engine shares with its supervisor, and that outlives a crash."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import MutableSequence
from enum import IntEnum
from typing import cast

LANES_A_THREAD = 16
"""How many brief steps a thread may be handed at once. Any other step has a thread to itself."""


class EnginePhase(IntEnum):
    STARTING = 0
    WORKING = 1
    LEFT = 2
    """It ended on purpose. An exit status would not tell: user code can exit with any."""
    EXHAUSTED = 3


class StatusPage:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._words = memoryview(mmap.mmap(handle, 0)).cast("q")
        self.lanes = cast("MutableSequence[int]", self._words[1:])
        """The attempt of each step that the threads have been handed, or 0."""

    @classmethod
    def create(cls, threads: int) -> StatusPage:
        with tempfile.TemporaryFile() as file:
            file.truncate(8 * (1 + LANES_A_THREAD * threads))
            return cls(os.dup(file.fileno()))

    @property
    def phase(self) -> EnginePhase:
        return EnginePhase(self._words[0])

    @phase.setter
    def phase(self, phase: EnginePhase) -> None:
        self._words[0] = phase

    def clear(self) -> None:
        for word in range(len(self._words)):
            self._words[word] = 0
