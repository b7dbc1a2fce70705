"""Sorting the rows of one block, and checking that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import Dense, Origin, StepCheck, TileType, blocks, tile_op, windows

_FLOPS_PER_ENTRY = 400.0
_CACHED = 1 << 15


@dataclass(frozen=True)
class Ordering:
    """How fields are sorted."""

    keys: int = 1
    """So many fields are compared, the first foremost. The others follow."""
    joint: bool = False
    """Whether the rows of the first field are the keys of one line, rather than many lines."""
    numbered: bool = False
    """Whether to add a field that tells where each entry was."""
    stable: bool = True
    """If not, a lone field may have 0 and −0 in any order."""

    def of(self, fields: Sequence[Dense]) -> Dense:
        """The stable permutation. NumPy's merges the runs that it finds."""
        if self.joint:
            return np.lexsort(fields[0][::-1])[None]
        if self.keys > 1:
            return np.lexsort(fields[: self.keys][::-1])
        return np.argsort(fields[0], kind="stable")

    def is_plain(self, fields: Sequence[Any]) -> bool:
        return len(fields) == 1 and not (self.joint or self.numbered)


def strips(x: Dense) -> list[slice]:
    """Rows that stay in cache from one call of NumPy to the next."""
    height = max(_CACHED // x.shape[1], 1)
    return [slice(first, first + height) for first in range(0, len(x), height)]


def sort_rows(x: Dense, stable: bool = False) -> Dense:
    kind: Any = "stable" if stable or x.itemsize == 1 else None  # For bytes that is a radix sort.
    out = blocks.room_for(x)
    for rows in windows.strips(x, into=out):
        if out is not x:
            out[rows] = x[rows]
        out[rows].sort(kind=kind)
    return out


def _as_unsigned(x: Dense) -> Dense:
    """Integers from 0 up, in the order of these real numbers."""
    if x.dtype.kind == "f":
        keys = (x + 0).view(f"i{x.itemsize}")  # The sum turns −0 into 0.
        most = np.iinfo(keys.dtype).max
        keys ^= (keys >> (8 * x.itemsize - 1)) & most
        keys[x != x] = most
        x = keys
    return np.asarray(np.subtract(x, x.min(), dtype=np.uint64, casting="unsafe"))


def _argsort(x: Dense) -> Dense:
    """Stable. Sorting keys whose last bits are their places is far quicker than NumPy's way."""
    if x.itemsize <= 2 or x.itemsize > 8 or x.dtype.kind == "c":
        return np.argsort(x, kind="stable")
    index, bits = allocator.empty(x.shape, np.intp), x.shape[1].bit_length()
    mask, places = np.uint64((1 << bits) - 1), np.arange(x.shape[1], dtype=np.uint64)
    for rows in strips(x):
        part = np.ascontiguousarray(x[rows])
        keys = _as_unsigned(part)
        spare = 64 - int(keys.max() | 1).bit_length()
        keys <<= spare
        keys &= ~mask
        keys |= places
        keys.sort()
        np.bitwise_and(keys, mask, out=index[rows].view(np.uint64))
        if spare < bits and ((keys[:, 1:] ^ keys[:, :-1]) <= mask).any():
            # The bits that were lost may matter. What is nearly in order is soon put right.
            again = np.argsort(np.take_along_axis(part, index[rows], 1), kind="stable")
            index[rows] = np.take_along_axis(index[rows], again, 1)
    return index


def _fingerprints(x: Dense) -> Dense:
    """For each row, a sum that no permutation changes. All zeros count alike, as do all NaNs."""
    if x.dtype.kind == "c":
        return np.asarray(_fingerprints(x.real) + 3 * _fingerprints(x.imag))
    if x.dtype.kind == "f":
        x = x + 0
        x[x != x] = np.nan
    return np.asarray(x.view(f"u{x.itemsize}").sum(axis=1, dtype=np.uint64))


def _before_sort(*fields: Dense, **_: Any) -> list[Dense]:
    return [_fingerprints(x) for x in fields]


def _test_sort(
    results: Sequence[Dense], *_: Any, kept: list[Dense], order: Ordering, origin: Origin, **__: Any
) -> bool:
    """The entries are those that came, and a stable sort would leave them where they are."""
    places = np.arange(results[0].shape[1])
    sums = [*kept, (places + origin[1]).sum()]
    if not all((_fingerprints(x) == to).all() for x, to in zip(results, sums, strict=False)):
        return False
    x = results[0]
    if order.keys > 1 or order.joint:
        return bool((order.of(results) == places).all())
    return _ascends(x)


def _ascends(x: Dense) -> bool:
    if x.dtype.kind == "c":
        return blocks.equal(np.sort(x), x)
    return bool(((x[:, :-1] <= x[:, 1:]) | (x[:, 1:] != x[:, 1:])).all())


def _sorted_forms(*fields: TileType, order: Ordering) -> list[TileType]:
    forms = [x.fresh(sparse=False) for x in fields]
    index = forms[0].fresh(dtype=np.intp, rows=(1,) if order.joint else None)
    return [*forms, index] if order.numbered else forms


def sort_flops(*fields: TileType, **_: Any) -> float:
    return _FLOPS_PER_ENTRY * sum(x.size for x in fields)


@tile_op(
    pure=True,
    name="sort",
    out=_sorted_forms,
    overwrites=(0,),
    flops=sort_flops,
    check=StepCheck(_test_sort, _before_sort),
)
def sort_block(*fields: Dense, order: Ordering, origin: Origin) -> list[Dense]:
    if order.is_plain(fields):
        return [sort_rows(fields[0], order.stable)]
    fields = tuple(x if x.flags.c_contiguous else blocks.own(x) for x in fields)
    index = order.of(fields) if order.joint or order.keys > 1 else _argsort(fields[0])
    results = [np.take_along_axis(x, index, 1) for x in fields]
    return [*results, index + origin[1]] if order.numbered else results


def _test_argsort(results: Sequence[Dense], x: Dense, **_: Any) -> bool:
    (index,), n = results, x.shape[1]
    if index.min() < 0 or index.max() >= n or (index.sum(axis=1) != n * (n - 1) // 2).any():
        return False
    x = np.take_along_axis(x, index, 1)
    return _ascends(x) and not ((x[:, 1:] == x[:, :-1]) & (index[:, 1:] <= index[:, :-1])).any()


@tile_op(
    pure=True,
    name="argsort",
    out=lambda x: [x.fresh(dtype=np.intp, sparse=False)],
    flops=sort_flops,
    check=StepCheck(_test_argsort),
)
def argsort_block(x: Dense) -> list[Dense]:
    return [_argsort(x)]
