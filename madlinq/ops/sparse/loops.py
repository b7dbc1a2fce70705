"""SciPy's compiled sparse loops, which are private, and so are tried before they are trusted.

Its public operators cannot add into an array that exists, and run a sparse product twice, the first
time only to count. The loops free the GIL and test no bounds.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

_A = [0, 2, 3], [0, 2, 1], [1.0, 2, 3]  # [[1, 0, 2], [0, 3, 0]] by rows, or its transpose.
_B = [0, 0, 1, 2], [3, 0], [2.0, 4]
_SPANS = [2, 3, 0, 2], *_A[1:]  # A span that runs backwards must count as empty.

# For each loop: its inputs, and its outputs before and after.
_TRIALS: dict[str, tuple[tuple[Any, ...], list[list[Any]], list[list[Any]]]] = {
    "csr_matvec": ((2, 3, *_A, [1.0, 2, 3]), [[1.0, 2]], [[8.0, 8]]),
    "csc_matvec": ((3, 3, *_SPANS, [1.0, 2, 3]), [[1.0, 2, 3]], [[4.0, 5, 9]]),
    "csr_matvecs": ((2, 3, 4, *_A, [1.0, 2, 3] * 4), [[1.0] * 8], [[8.0, 5, 8, 8, 7, 10, 4, 7]]),
    "csc_matvecs": (
        (3, 2, 4, *_A, [1.0, 2, 3, 4, 2, 1, 0, 1]),
        [[1.0] * 12],
        [[2.0, 3, 4, 5, 7, 4, 1, 4, 3, 5, 7, 9]],
    ),
    "csr_matmat": (
        (2, 4, *_A, *_B),
        [[0, 0, 0], [0, 0], [0.0, 0]],
        [[0, 1, 2], [0, 3], [8.0, 6]],
    ),
}
_MARGIN = 1024


@cache
def loop(name: str) -> Callable[..., Any] | None:
    """The loop, if this SciPy has it and it works as expected. Else use a public operator."""
    inputs, before, after = _TRIALS[name]
    outputs = list(map(_padded, before))
    try:
        found: Callable[..., Any] = getattr(import_module("scipy.sparse._sparsetools"), name)
        found(*(_padded(x) if isinstance(x, list) else x for x in inputs), *outputs)
    except Exception:
        return None
    pairs = zip(outputs, map(_padded, after), strict=True)
    return found if all(np.array_equal(x.base, y.base) for x, y in pairs) else None


def _padded(values: list[Any]) -> Any:
    """An array amid zeros, where a loop that takes its arguments otherwise strays harmlessly."""
    room = np.zeros(2 * _MARGIN, np.int32 if isinstance(values[0], int) else float)
    array = room[_MARGIN : _MARGIN + len(values)]
    array[:] = values
    return array
