"""A disk in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence


class MemoryDisk:
    location = "the simulated disk"

    def __init__(self, before_read: Callable[[MemoryDisk, int], None]) -> None:
        self.files: dict[int, bytearray] = {}
        self._before_read = before_read

    def write(self, file: int, buffers: Sequence[memoryview]) -> None:
        self.files[file] = bytearray().join(buffers)

    def read(self, file: int, buffers: Sequence[memoryview]) -> None:
        self._before_read(self, file)
        if file not in self.files:
            raise FileNotFoundError(f"there is no spill file {file}")
        rest = memoryview(self.files[file])
        for buffer in buffers:
            part, rest = rest[: len(buffer)], rest[len(buffer) :]
            buffer[: len(part)] = part

    def delete(self, file: int) -> None:
        self.files.pop(file, None)
