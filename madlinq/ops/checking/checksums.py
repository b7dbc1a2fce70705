"""Testing a product by one weighted sum of its entries: ``uᵀ (a b) x = (uᵀ a) (b x)``.

Neither ``uᵀ a`` nor ``b x`` depends on the other factor, so a block is read once, however many
steps and jobs multiply it. So is a partial sum: the step that makes it leaves ``c x`` for the next.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking import probes
from madlinq.plan.layout import TRANSPOSED

_ROOM_BYTES = 16 << 20
_ENTRY_BYTES = 512
_TOLERANCE = 64
ABOVE = ~np.tri(probes.STRIP, dtype=bool)


class _Memo:
    """Blocks are known by identity: a kernel that overwrites one gives a new object."""

    def __init__(self) -> None:
        self._sums: OrderedDict[Hashable, tuple[weakref.ref[Any], Dense]] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()

    def get(self, block: Block, kind: Hashable, last: bool) -> Dense | None:
        key = id(block), kind
        with self._lock:
            known = self._pop(key) if last else self._sums.get(key)
        return known[1] if known and known[0]() is block else None

    def put(self, block: Block, kind: Hashable, sums: Dense) -> None:
        key = id(block), kind
        with self._lock:
            self._pop(key)
            self._sums[key] = weakref.ref(block), sums
            self._nbytes += sums.nbytes + _ENTRY_BYTES
            while self._nbytes > _ROOM_BYTES:
                self._pop(next(iter(self._sums)))

    def _pop(self, key: Hashable) -> tuple[weakref.ref[Any], Dense] | None:
        if known := self._sums.pop(key, None):
            self._nbytes -= known[1].nbytes + _ENTRY_BYTES
        return known


_memo = _Memo()


class Sums(NamedTuple):
    """What checks remember of a stored block, through one view. Without a block, nothing."""

    block: Block | None = None
    view: int = 0

    def viewed(self, view: int) -> Sums:
        return Sums(self.block, self.view ^ view)

    def of(self, kind: Hashable, make: Callable[[], Dense], last: bool = False) -> Dense:
        """What was kept as this ``kind``, or else ``make()``. Its ``last`` use forgets it."""
        if self.block is None:
            return make()
        sums = _memo.get(self.block, (self.view, kind), last)
        if sums is None:
            sums = make()
            if not last:
                _memo.put(self.block, (self.view, kind), sums)
        return sums

    def times(self, m: Block, dtype: np.dtype[Any], last: bool = False) -> Dense:
        """``m x``, where ``m`` is this view of the block."""
        return self.of((dtype, "m x"), lambda: m @ weights(m.shape[1], dtype), last)

    def down(self, m: Block, dtype: np.dtype[Any]) -> Dense:
        """``uᵀ m``."""
        return self.of((dtype, "u m"), lambda: m.T @ weights(m.shape[0], dtype, side=0))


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


def agree(old: Dense, new: Dense, added: Any) -> bool:
    """Whether ``uᵀ new = uᵀ old + added`` plainly holds. If not, it may yet be rounding."""
    u = weights(len(new), old.dtype, side=0)
    allowed = _TOLERANCE * np.finfo(u.dtype).eps * np.linalg.norm(new)
    return bool(abs(u @ (new - old) - added) <= allowed < np.inf)


def gram_agrees(
    made: Dense, a: Dense, c: Dense, sums: Sequence[Sums], alpha: float, beta: float
) -> bool:
    """Whether ``xᵀ made x = beta xᵀ c x + alpha ‖aᵀ x‖²`` plainly holds, for real matrices that are
    stored as a lower triangle and zeros. The ``sums`` are those of ``a``, ``c`` and ``made``."""
    x = weights(len(made), made.dtype)

    def form(m: Dense) -> Dense:
        if blocks.is_zero(m):
            return np.zeros(1, x.dtype)
        value = x @ probes.times(m, x, "hermitian") if _zero_above(m) else np.nan
        return np.array([value], x.dtype)

    found = sums[2].of((x.dtype, "x m x"), lambda: form(made))
    if np.isnan(found[0]):
        return False
    old = sums[1].of((x.dtype, "x m x"), lambda: form(c), last=True)
    image = sums[0].viewed(TRANSPOSED).times(a.T, x.dtype)
    return probes.plainly_equal(beta * old + alpha * (image @ image), found)


def _zero_above(m: Dense) -> bool:
    bits = m.view(f"u{m.itemsize}")
    for top in range(0, len(m), probes.STRIP):
        strip = bits[top : top + probes.STRIP, top:]
        n = len(strip)
        if (ABOVE[:n, :n] & (strip[:, :n] != 0)).any() or strip[:, n:].max(initial=0):
            return False
    return True
