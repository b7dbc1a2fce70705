"""Cutting a dense block into parts whose temporaries stay in the cache."""

from __future__ import annotations

from madlinq.ops.blocks import Dense

WINDOW_ENTRIES = 1 << 17


def windows(x: Dense, longest: int = WINDOW_ENTRIES) -> tuple[list[slice], list[slice]]:
    """The parts' rows and columns. They run along the memory, for ``longest`` entries at most."""
    if x.shape[1] == 1 or (len(x) > 1 and abs(x.strides[0]) < abs(x.strides[1])):
        height = min(len(x), longest if x.shape[1] > 1 else WINDOW_ENTRIES, WINDOW_ENTRIES)
        width = WINDOW_ENTRIES // height
    else:
        width = min(x.shape[1], longest, WINDOW_ENTRIES)
        height = WINDOW_ENTRIES // width
    return _every(height, len(x)), _every(width, x.shape[1])


def _every(step: int, length: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
