"""Sorting, partitioning and searching."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import Matrix, labelled, labels, planned, program, zeros
from madlinq.numpy.arguments import operand
from madlinq.numpy.buckets import Buckets
from madlinq.numpy.manipulation import at_least, flip, ravel, reshape, with_axis
from madlinq.numpy.merging import sorted_lines
from madlinq.numpy.ordering import argsort_block, sort_flops
from madlinq.numpy.tilewise import STREAMING, as_lines, from_lines
from madlinq.ops import Dense, Operation, Tiles, blocks, tile_op
from madlinq.ops.windows import sweep

_FEW_BLOCKS = 8
_CACHED = 1 << 14


def flat(a: Any) -> Matrix:
    return labelled(ravel(a))


def sort(
    a: Any,
    axis: int | None = -1,
    kind: Any = None,
    order: None = None,
    *,
    stable: Any = None,
    descending: bool = False,
) -> Matrix:
    np.sort(np.empty(0), kind=kind, order=order, stable=stable)
    A, axis = with_axis(a, axis)
    if descending:  # Turned twice, equal entries stay in their order.
        return flip(sort(flip(A, axis), axis, kind, stable=stable), axis)
    # Equal integers cannot be told apart.
    stable = bool(stable or kind in ("stable", "mergesort")) and A.dtype.kind in "fc"
    return from_lines(sorted_lines(as_lines(A, axis), stable=stable)[0], A, axis)


def sort_complex(a: Any) -> Matrix:
    A = operand(a)
    return sort(A).astype(np.sort_complex(np.empty(0, A.dtype)).dtype)


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: Any = None,
    order: None = None,
    *,
    stable: Any = None,
    descending: bool = False,
) -> Matrix:
    """Every kind is stable, so that the result does not depend on the tiling."""
    np.argsort(np.empty(0), kind=kind, order=order, stable=stable)
    A, axis = with_axis(at_least(1, a), axis)
    if descending:
        turned = flip(argsort(flip(A, axis), axis), axis)
        return A.shape[axis] - 1 - turned
    return from_lines(sorted_lines(as_lines(A, axis), numbered=True)[1], A, axis)


def lexsort(keys: Any, axis: int = -1) -> Matrix:
    if not isinstance(keys, tuple | list):
        K = operand(keys)
        if K.ndim != 2 or not K.size:
            raise NotImplementedError("lexsort takes vectors, or a matrix with a row for each key")
        normalize_axis_index(axis, 1)
        return sorted_lines(K[::-1], joint=True, numbered=True)[1][0]
    each = [operand(key) for key in keys][::-1]
    if any(K.shape != each[0].shape for K in each):
        raise ValueError("all keys need to be the same shape")
    lines = [as_lines(K, axis) for K in each]
    labels.broadcast([K._labels for K in each], each[0].shape)
    return from_lines(sorted_lines(*lines, keys=len(lines), numbered=True)[-1], each[0], axis)


def _partitioned(a: Any, kth: Any, axis: int | None, kind: str, order: None) -> tuple[Matrix, int]:
    np.partition(np.empty(1), np.zeros_like(np.asarray(kth)), kind=kind, order=order)  # type: ignore[call-overload]
    A, axis = with_axis(a, axis)
    length = A.shape[axis]
    for k in np.asarray(kth).ravel().tolist():
        if A.size and not -length <= k < length:
            raise ValueError(f"kth(={k}) out of bounds ({length})")
    return A, axis


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Matrix:
    """The sorted entries. Any other partition would depend on the tiling and the processor."""
    return sort(*_partitioned(a, kth, axis, kind, order))


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Matrix:
    return argsort(*_partitioned(a, kth, axis, kind, order))


@program(name="search", axes="ij,k", fills=True, holds=6, **STREAMING)
def against(V: Tiles, table: Tiles, op: Operation, dtype: Any, **params: Any) -> Tiles:
    """``found = op(found, v, part)`` for each block of ``V`` and each part of a vector in turn.

    Beside that vector, one column comes out as a vector too, whatever the shape of ``V``.
    """
    found = Tiles.of(V.layout().like(dtype=np.dtype(dtype)))
    for at in V.indices():
        for k in range(table.grid[0]):
            found[at] = op(found[at], V[at], table[k], **params)
    return found


def are_both_large(V: Matrix, table: Matrix) -> bool:
    """If so, sorting them together costs less than ``against``."""
    return min(V.size / math.prod(zeros(V.size).block), table.layout.rows.blocks) > _FEW_BLOCKS


@tile_op(pure=True, name="searchsorted", overwrites=(0,), flops=sort_flops)
def _search(found: Dense, v: Dense, part: Dense, side: Any) -> Dense:
    """Values that come in order are found far sooner, even if they must be sorted first."""
    table = part[:, 0].astype(np.result_type(part, v), copy=False)
    if Buckets.suit(table, v):
        buckets, out = Buckets(table), blocks.room_for(found)
        for at in sweep(v, into=out):
            np.add(found[at], buckets.search(v[at], side), out=out[at])
        return out
    found, values = blocks.own(found), v.ravel()
    for first in range(0, len(values), step := max(len(table), _CACHED)):
        some = values[first : first + step]
        order = argsort_block.kernel(some[None])[0][0]
        found.reshape(-1)[first:][order] += np.searchsorted(table, some[order], side)
    return found


@planned(pure=True)
def _places(table: Matrix, V: Matrix, side: str) -> Any:
    if not (V.size and table.size):
        return zeros(V.shape, np.intp)
    if not are_both_large(V, table):
        return reshape(against(V, table, op=_search, dtype=np.intp, side=side), V.shape)
    # Sort the two together, count the table's entries so far, and put the counts back.
    left = side == "left"
    both = operand(np.concatenate([flat(V), table] if left else [table, flat(V)]))
    index = sorted_lines(both[None, :], numbered=True)[1]
    counts = operand(np.cumsum(index >= V.size if left else index < table.size, axis=1))
    found = sorted_lines(index, counts)[1][0]
    return reshape(found[: V.size] if left else found[table.size :], V.shape)


def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Matrix:
    np.searchsorted([], 0, side)
    table, V = operand(a), operand(v)
    if table.ndim != 1:
        raise ValueError(f"searchsorted looks in a vector, but the shape is {table.shape}")
    if sorter is not None:
        if (sorter := operand(sorter)).shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        table = table[sorter]
    found = _places(labelled(table), labelled(V), side)
    return labelled(found, V.row_labels, V.col_labels)
