"""Distinct values, and membership. How many values there are is computed at the call."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import (
    Matrix,
    as_matrix,
    compute,
    from_array,
    labelled,
    persist,
    planned,
    zeros,
)
from madlinq.numpy.arguments import operand
from madlinq.numpy.manipulation import reshape
from madlinq.numpy.merging import sorted_lines
from madlinq.numpy.ordering import sort_flops
from madlinq.numpy.selection import nonzero_counts, nonzero_entries
from madlinq.numpy.sorting import against, are_both_large, flat, searchsorted, sort
from madlinq.numpy.tilewise import as_lines, by_blocks
from madlinq.ops import Dense, Origin, TileType, tile_op

_FEW = 4096
_COMPARED = 8


class UniqueAllResult(NamedTuple):
    values: Matrix
    indices: Matrix
    inverse_indices: Matrix
    counts: Matrix


class UniqueCountsResult(NamedTuple):
    values: Matrix
    counts: Matrix


class UniqueInverseResult(NamedTuple):
    values: Matrix
    inverse_indices: Matrix


def _tally_forms(x: TileType, most: int, **_: Any) -> list[TileType]:
    values = x.fresh(rows=(most,), cols=(1,), sparse=False)
    return [values, values.fresh(dtype=np.intp), values.fresh(dtype=np.intp)]


@tile_op(pure=True, name="unique", out=_tally_forms, flops=sort_flops)
def _tally(x: Dense, most: int, width: int | None, origin: Origin) -> list[Dense]:
    """A block's values, their counts and, given the matrix's ``width``, their first places.

    The counts are all zero if there are over ``most`` values.
    """
    values, counts, places = (np.zeros(most, dtype) for dtype in (x.dtype, np.intp, np.intp))
    if len(np.unique(x.flat[: 4 * most], return_counts=True)[0]) <= most:
        found, *first, times = np.unique(x, bool(width), return_counts=True)  # type: ignore[call-overload]
        if (n := len(found)) <= most:
            values[:n], counts[:n] = found, times
            if width:
                rows, cols = np.divmod(first[0], x.shape[1])
                places[:n] = (origin[0] + rows) * width + origin[1] + cols
    return [values, counts, places]


def _few(A: Matrix, index: bool, inverse: bool, equal_nan: bool) -> list[Any] | None:
    """One pass, which suffices if each block has few values."""
    most = min(_FEW, 16 + int(np.prod(zeros(A.shape).block)) // 256)
    width = (A.shape[1] if A.ndim == 2 else 1) if index else None
    values, counts, places = compute(*by_blocks(A, op=_tally, most=most, width=width))
    if counts.sum() < A.size or (np.isnan(values).any() and (not equal_nan or A.dtype.kind == "c")):
        return None
    values, counts, places = (x[counts > 0] for x in (values, counts, places))
    values, groups = np.unique(values, return_inverse=True)
    totals, firsts = np.zeros(len(values), np.intp), np.full(len(values), A.size)
    np.add.at(totals, groups, counts)
    np.minimum.at(firsts, groups, places)
    where = searchsorted(values, A) if inverse else None
    return [from_array(values), from_array(firsts), where, from_array(totals)]


def _many(lines: Matrix, index: bool, inverse: bool, counts: bool, equal_nan: bool) -> list[Any]:
    """For the distinct columns of ``lines``, by sorting them."""
    joint, n = len(lines) > 1, lines.shape[1]
    fields = sorted_lines(lines, joint=joint, numbered=index or inverse, stable=False)
    S, *order = persist(*fields)
    rises = S[:, 1:] != S[:, :-1]
    if equal_nan and S.dtype.kind in "fc":
        rises = rises & (S[:, :-1] == S[:, :-1])
    rises = rises.any(axis=0) if joint else rises[0]
    first = operand(np.concatenate([np.ones(1, bool), rises])).persist()
    found: list[Any] = [S[:, first] if joint else S[0][first][None, :], None, None, None]
    if index:
        found[1] = order[0][0][first]
    if inverse:
        found[2] = sorted_lines(order[0], operand(np.cumsum(first) - 1)[None, :])[1][0]
    if counts:
        edges = operand(np.concatenate([np.flatnonzero(first), np.array([n])]))
        found[3] = edges[1:] - edges[:-1]
    return found


def _distinct(A: Matrix, index: bool, inverse: bool, counts: bool, equal_nan: bool) -> list[Any]:
    if A.sparse and not (index or inverse):
        A = A.persist()
        stored = nonzero_entries(A, nonzero_counts(A).compute()).persist()
        absent = A.size - stored.size
        entries = operand(np.concatenate([stored, np.zeros(min(absent, 1), A.dtype)]))
        values, _, _, times = _distinct(entries, False, False, counts, equal_nan)
        return [values, None, None, times + (values == 0) * (absent - 1) if counts else None]
    if found := _few(A if A.ndim else flat(A), index, inverse, equal_nan):
        return found
    found = _many(flat(A)[None, :], index, inverse, counts, equal_nan)
    return [found[0][0], *found[1:]]


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    A, asked = operand(ar), (bool(return_index), bool(return_inverse), bool(return_counts))
    if axis is not None:
        axis = normalize_axis_index(axis, A.ndim)
    if not A.size:
        numpys: Any = np.unique
        made = numpys(np.empty(A.shape, A.dtype), *asked, axis)
        return tuple(map(as_matrix, made)) if any(asked) else as_matrix(made)
    if axis is None or A.ndim == 1:
        values, index, inverse, counts = _distinct(labelled(A), *asked, equal_nan)
        if return_inverse:
            inverse = labelled(reshape(inverse, A.shape), A.row_labels, A.col_labels)
    else:
        lines = as_lines(A, axis)
        values, index, inverse, counts = _many(lines, *asked, False)
        values = values.with_labels(lines.row_labels)
        values = values if axis else values.T
        inverse = inverse if inverse is None else inverse.with_labels(lines.col_labels)
    rest = [x for x, wanted in zip((index, inverse, counts), asked, strict=True) if wanted]
    return (values, *rest) if rest else values


def unique_values(x: Any, /) -> Matrix:
    return operand(unique(x, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: Any, /) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


@tile_op(pure=True, name="isin", flops=sort_flops)
def _isin(found: Dense, x: Dense, part: Dense) -> Dense:
    if len(part) <= _COMPARED:  # NumPy would make a table for integers, which is slower.
        return np.asarray(found | np.isin(x, part, kind="sort"))
    return np.asarray(found | np.isin(x, part))


@planned(pure=True)
def _member(V: Matrix, table: Matrix) -> Any:
    if not (V.size and table.size):
        return zeros(V.shape, bool)
    if are_both_large(V, table):
        table = sort(table)
        return (searchsorted(table, V, "right") > searchsorted(table, V)) & (V == V)
    return reshape(against(V, table, op=_isin, dtype=bool), V.shape)


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Matrix:
    if isinstance(test_elements, set | frozenset):
        raise TypeError("isin takes an array or a list; NumPy would see a set as one object")
    V, table = operand(element), flat(test_elements)
    np.isin(np.zeros(1, V.dtype), np.zeros(1, table.dtype), kind=kind)
    found = _member(labelled(V), table)
    return labelled(~found if invert else found, V.row_labels, V.col_labels)


def union1d(ar1: Any, ar2: Any) -> Matrix:
    parts = [x if type(x) in (int, float, complex) else unique(x) for x in (ar1, ar2)]
    return operand(unique(np.concatenate(parts, None)))


def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    if not return_indices:
        a, b = unique(ar1), unique(ar2)
        return a[isin(a, b)].astype(np.result_type(a.dtype, b.dtype))
    (a, i), (b, j) = unique(ar1, True), unique(ar2, True)
    shared = isin(a, b).persist()
    return a[shared].astype(np.result_type(a.dtype, b.dtype)), i[shared], j[isin(b, a)]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Matrix:
    a: Matrix = flat(ar1) if assume_unique else unique(ar1)
    return a[isin(a, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Matrix:
    a, b = (flat(x) if assume_unique else unique(x) for x in (ar1, ar2))
    return sort(np.concatenate([setdiff1d(a, b, True), setdiff1d(b, a, True)]))
