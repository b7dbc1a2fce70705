"""Testing a product by one weighted sum of its entries: ``uᵀ (a b) x = (uᵀ a) (b x)``.

Neither ``uᵀ a`` nor ``b x`` depends on the other factor, so a block is read once, however many
steps and jobs multiply it. That pays where reading the factors is much of a product's own time.
"""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking import probes

_ROOM_BYTES = 16 << 20
_ENTRY_BYTES = 512
_TOLERANCE = 64
ABOVE = ~np.tri(probes.STRIP, dtype=bool)


class _Memo:
    """Blocks are known by where they lie. If another takes that place, a sum fails to agree."""

    def __init__(self) -> None:
        self._sums: OrderedDict[Hashable, Dense] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()

    def of(self, m: Block, kind: Hashable, make: Callable[[Block], Any], afresh: bool) -> Dense:
        """``make(m)``, or unless ``afresh``, what it gave for a sum of this ``kind`` before."""
        values = m.data if blocks.is_sparse(m) else m
        sample = values.flat[:: max(1, values.size // 4 - 1)].tobytes()
        key = values.ctypes.data, values.strides, m.shape, getattr(m, "format", ""), kind, sample
        if not afresh and (known := self._sums.get(key)) is not None:
            return known
        made = np.asarray(make(m))
        with self._lock:
            if (old := self._sums.pop(key, None)) is not None:
                self._nbytes -= old.nbytes + _ENTRY_BYTES
            self._sums[key] = made
            self._nbytes += made.nbytes + _ENTRY_BYTES
            while self._nbytes > _ROOM_BYTES:
                self._nbytes -= self._sums.popitem(last=False)[1].nbytes + _ENTRY_BYTES
        return made


_memo = _Memo()


def weights(length: int, dtype: np.dtype[Any], side: int = 1) -> Dense:
    """Always the same ``u``, on side 0, or ``x``."""
    return _drawn(1 << length.bit_length(), dtype, side)[:length]


@lru_cache(maxsize=16)
def _drawn(length: int, dtype: np.dtype[Any], side: int) -> Dense:
    """A probe whose first n entries sum to about 2 √n, as random ones often do.

    With much less, like terms would cancel, and leave a sum too small to judge rounding by.
    """
    pairs = probes.vector(length, dtype, (side,)).reshape(-1, 2)
    if dtype.kind in "fc":
        pairs[:, 1] = -np.sign(pairs[:, 0]) * abs(pairs[:, 1])
        squares = np.arange(math.isqrt(len(pairs))) ** 2
        pairs[squares] = abs(pairs[squares])
    return pairs.ravel()


def agree(
    pairs: Sequence[tuple[Block, Block]], x: Dense, old: Dense, new: Dense, alpha: complex
) -> bool:
    """Whether ``new = old + alpha Σ a (b x)`` plainly holds. If not, it may yet be rounding."""
    u = weights(len(new), x.dtype, side=0)
    allowed = _TOLERANCE * np.finfo(x.dtype).eps * np.linalg.norm(new)
    found = u @ (new - old)
    for afresh in (False, True):
        terms = (
            _memo.of(a, "u m", lambda m: m.T @ u, afresh)
            @ _memo.of(b, "m x", lambda m: m @ x, afresh)
            for a, b in pairs
        )
        if abs(found - alpha * sum(terms)) <= allowed < np.inf:
            return True
    return False


def gram_agrees(made: Dense, a: Dense, c: Dense, x: Dense, alpha: float, beta: float) -> bool:
    """Whether ``xᵀ made x = beta xᵀ c x + alpha ‖aᵀ x‖²`` plainly holds, for real matrices that are
    stored as a lower triangle and zeros. One step's ``made`` is the next one's ``c``."""

    def form(m: Block) -> Any:
        if blocks.is_zero(m):
            return x.dtype.type(0)
        return x @ probes.times(m, x, "hermitian") if _zero_above(blocks.dense(m)) else np.nan

    found = _memo.of(made, "x m x", form, afresh=True)
    for afresh in () if np.isnan(found) else (False, True):
        image = _memo.of(a, "x m", lambda m: np.square(m.T @ x).sum(), afresh)
        expected = beta * _memo.of(c, "x m x", form, afresh) + alpha * image
        if probes.plainly_equal(np.array([expected], x.dtype), found):
            return True
    return False


def _zero_above(m: Dense) -> bool:
    bits = m.view(f"u{m.itemsize}")
    for top in range(0, len(m), probes.STRIP):
        strip = bits[top : top + probes.STRIP, top:]
        n = len(strip)
        if (ABOVE[:n, :n] & (strip[:, :n] != 0)).any() or strip[:, n:].max(initial=0):
            return False
    return True
