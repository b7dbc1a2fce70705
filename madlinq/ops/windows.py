"""Cutting a dense block into parts whose temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.backend import allocator
from madlinq.ops.hashing import step_hashes

WINDOW_ENTRIES = 1 << 18
"""With fewer, the threads would spend their time on handing each other the GIL."""
_TEMPORARIES = 8
_FEWEST_LINES = 32
"""Of a window whose lines are reduced to one."""

Window = tuple[slice, slice]


def windows(x: NDArray[Any], longest: int | None = None) -> tuple[list[slice], list[slice]]:
    """The parts' rows and columns. They run along the memory, for ``longest`` entries at most."""
    longest = longest or WINDOW_ENTRIES
    if _runs_down(x):
        height = min(len(x), longest if x.shape[1] > 1 else max(longest, WINDOW_ENTRIES))
        width = WINDOW_ENTRIES // height
    else:
        width = min(x.shape[1], longest)
        height = WINDOW_ENTRIES // width
    return _every(height, len(x)), _every(width, x.shape[1])


def sweep(
    *read: NDArray[Any], into: NDArray[Any] | None = None, longest: int | None = None
) -> Iterator[Window]:
    """Each window of ``into``, or else of the first block, in the order of its memory.

    The hashes that the step wants keep pace. Those of inputs go first, and so fetch each window
    into the cache. Once the next window is asked for, this one of ``into`` must not change again.
    """
    lead = read[0] if into is None else into
    if lead.size > WINDOW_ENTRIES:
        allocator.reuse_temporaries(_TEMPORARIES * WINDOW_ENTRIES * 8)
    down, across = windows(lead, longest)
    places = product(down, across)
    if _runs_down(lead):
        places = ((i, j) for j, i in product(across, down))  # type: ignore[assignment]
    hashes = step_hashes.get()
    inputs = {hashes.of_input(x): x for x in read} if hashes else {}
    result = hashes.begin_result(into) if hashes and into is not None else None
    for at in places:
        for running, x in inputs.items():
            if running:
                running.advance(_end(x, lead, at))
        yield at
        if result:
            result.advance(_end(lead, lead, at))


def strips(*read: NDArray[Any], into: NDArray[Any]) -> Iterator[slice]:
    """As ``sweep``, but whole rows."""
    return (rows for rows, _ in sweep(*read, into=into, longest=into.shape[1]))


def reduced(
    read: Sequence[NDArray[Any]],
    axis: int | None,
    start: Callable[[Window], NDArray[Any]],
    merge: Callable[[list[NDArray[Any]]], NDArray[Any]],
) -> NDArray[Any]:
    """Reduce each window of the first block along ``axis``, and put the results together."""
    if read[0].size <= WINDOW_ENTRIES:
        return start((slice(None), slice(None)))
    across_memory = axis == int(_runs_down(read[0])) and 1 not in read[0].shape
    groups: dict[int, list[NDArray[Any]]] = {}
    for at in sweep(*read, longest=WINDOW_ENTRIES // _FEWEST_LINES if across_memory else None):
        groups.setdefault(0 if axis is None else at[1 - axis].start, []).append(start(at))
    merged = [parts[0] if len(parts) == 1 else merge(parts) for parts in groups.values()]
    return merged[0] if len(merged) == 1 else np.concatenate(merged, int(axis == 0))


def _runs_down(x: NDArray[Any]) -> bool:
    return x.shape[1] == 1 or (len(x) > 1 and abs(x.strides[0]) < abs(x.strides[1]))


def _every(step: int, length: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _end(x: NDArray[Any], lead: NDArray[Any], at: Window) -> int:
    """How many bytes into ``x`` its part ends that goes with this window of ``lead``."""
    (height, width), (down, across) = x.shape, x.strides
    rows = at[0].stop if height == len(lead) else height
    cols = at[1].stop if width == lead.shape[1] else width
    return int((rows - 1) * down + (cols - 1) * across + x.itemsize)
