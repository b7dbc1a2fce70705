"""Joining, splitting and repeating matrices, and adding or removing lines."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import Matrix, from_function, labels, ones
from madlinq.matrix.assignment import as_value
from madlinq.matrix.calls import call
from madlinq.matrix.matrix import labelled
from madlinq.numpy.arguments import no_out, operand, third_axis
from madlinq.numpy.manipulation import along, at_least, broadcast_to, ravel, reshape, with_axis
from madlinq.ops.programs import reshaping

_MOST_LISTED = 1 << 22
"""A longer index is made on the nodes."""
_MOST_JOINED = 16


def concatenate(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Matrix:
    no_out(out)
    given = list(arrays)
    parts = [ravel(x) if axis is None else operand(x) for x in given]
    # Python's numbers give way to the arrays' dtype.
    pairs = zip(given, parts, strict=True)
    little = [x if type(x) in (int, float, complex) else np.empty(0, A.dtype) for x, A in pairs]
    common = np.concatenate(little, None, dtype=dtype, casting=casting).dtype
    ndim = parts[0].ndim
    axis = normalize_axis_index(axis or 0, ndim)
    if len({(A.ndim, *A.shape[:axis], *A.shape[axis + 1 :]) for A in parts}) > 1:
        shapes = " and ".join(map(str, dict.fromkeys(A.shape for A in parts)))
        raise ValueError(f"shapes {shapes} cannot be joined along axis {axis}")
    build = partial(reshaping.concatenate, axis=axis)
    joined = Matrix(call(build, *(A.astype(common)._logical for A in parts)), ndim)
    names = [[A._labels[k] for A in parts] for k in range(ndim)]
    ids = [_joined(x) if k == axis else reduce(labels.common, x) for k, x in enumerate(names)]
    return labelled(joined, *ids)


def _joined(names: Sequence[labels.Labels]) -> labels.Labels:
    """Numbers stay numbers beside text."""
    given = [ids for ids in names if ids is not None]
    if len(given) < len(names):
        return None
    return np.concatenate(given, dtype=object if len({x.dtype.kind for x in given}) > 1 else None)


def vstack(tup: Iterable[Any], *, dtype: Any = None, casting: Any = "same_kind") -> Matrix:
    return concatenate([at_least(2, x) for x in tup], 0, dtype=dtype, casting=casting)


def hstack(tup: Iterable[Any], *, dtype: Any = None, casting: Any = "same_kind") -> Matrix:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, parts[0].ndim - 1, dtype=dtype, casting=casting)


def column_stack(tup: Iterable[Any]) -> Matrix:
    return concatenate([A if A.ndim == 2 else at_least(2, A).T for A in map(operand, tup)], 1)


def stack(arrays: Iterable[Any], axis: int = 0, out: None = None, **options: Any) -> Matrix:
    parts = list(map(operand, arrays))
    if len({A.shape for A in parts}) != 1:
        raise ValueError("all input arrays must have the same shape")
    if parts[0].ndim == 2:
        raise third_axis("np.stack", "np.vstack or np.hstack, or a list of matrices")
    key = along(normalize_axis_index(axis, parts[0].ndim + 1), None)
    return concatenate([A[key] for A in parts], axis, out, **options)


def block(arrays: Any) -> Matrix:
    def leaves(x: Any, depth: int) -> list[tuple[int, int]]:
        if isinstance(x, tuple):
            raise TypeError("np.block takes nested lists, not tuples")
        if not isinstance(x, list):
            return [(depth, np.ndim(x))]
        return [leaf for part in x for leaf in leaves(part, depth + 1)]

    def joined(x: Any, axis: int) -> Matrix:
        if not isinstance(x, list):
            return at_least(max(*depths, *ndims), x)
        return concatenate([joined(part, axis + 1) for part in x], axis)

    depths, ndims = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("the lists of np.block are not nested equally deep")
    if depths[0] > 2:
        raise third_axis("np.block", "a list of lists of matrices")
    return joined(arrays, -depths[0])


def append(arr: Any, values: Any, axis: int | None = None) -> Matrix:
    return concatenate([operand(arr), operand(values)], axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Matrix]:
    A, axis = with_axis(ary, axis)
    edges = np.asarray(indices_or_sections)
    if not edges.ndim:
        sizes = [len(x) for x in np.array_split(np.empty(A.shape[axis], []), int(edges))]
        edges = np.cumsum(sizes[:-1], dtype=int)
    return [A[along(axis, slice(*ends))] for ends in pairwise([0, *edges.tolist(), None])]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Matrix]:
    if not np.ndim(indices_or_sections) and np.shape(ary)[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Matrix]:
    if not np.ndim(ary):
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return split(ary, indices_or_sections, -1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Matrix]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Matrix, ...]:
    A, axis = with_axis(x, axis)
    return tuple(A.T if axis else A)


def _lines(A: Matrix, axis: int, count: int, source: Callable[[Any], Any]) -> Matrix:
    """So many lines, of which line ``k`` is line ``source(k)`` of ``A``."""
    index = source(np.arange(count)) if count <= _MOST_LISTED else from_function(source, count, int)
    return A[along(axis, index)]


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Matrix:
    A, axis = with_axis(at_least(1, a), axis)
    if np.size(repeats) != 1:
        return A[along(axis, np.repeat(np.arange(A.shape[axis]), np.asarray(repeats)))]
    times = len(np.repeat(np.empty(1, []), np.asarray(repeats).tolist()))
    if A.ndim == 1 and A.row_labels is None:
        return ravel(broadcast_to(A[:, None], (A.size, times)))
    return _lines(A, axis, A.shape[axis] * times, lambda k: k // max(times, 1))


def _cycled(A: Matrix, axis: int, count: int) -> Matrix:
    """So many lines, which start again when they run out."""
    length = A.shape[axis]
    if length == 1 and A._labels[axis] is None:
        return broadcast_to(A, (*A.shape[:axis], count, *A.shape[axis + 1 :]))
    if count > _MOST_JOINED * length:
        return _lines(A, axis, count, lambda k: k % length)
    times, rest = divmod(count, length or 1)
    parts = [A] * times + [A[along(axis, slice(rest))]] * (rest > 0 or not times)
    return concatenate(parts, axis) if len(parts) > 1 else parts[0].copy()


def tile(A: Any, reps: Any) -> Matrix:
    counts = [operator.index(n) for n in np.atleast_1d(np.asarray(reps))]
    if len(counts) > 2:
        raise third_axis("np.tile", "two counts, for the rows and the columns")
    if min(counts, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    tiled = at_least(len(counts), A)
    for axis, count in enumerate(counts, tiled.ndim - len(counts)):
        tiled = _cycled(tiled, axis, count * tiled.shape[axis])
    return tiled


def resize(a: Any, new_shape: Any) -> Matrix:
    line, probe = ravel(a), np.empty(new_shape, [])
    line = line if line.size else as_value(line, [0])
    return reshape(_cycled(line, 0, probe.size), probe.shape)


def roll(a: Any, shift: Any, axis: Any = None) -> Matrix:
    A = operand(a)
    if axis is None:
        return reshape(roll(ravel(A), shift, 0), A.shape)
    if (pairs := np.broadcast(np.asarray(shift), axis)).ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    for steps, side in pairs:
        k = normalize_axis_index(side, A.ndim)
        if cut := -int(steps) % (A.shape[k] or 1):
            A = concatenate([A[along(k, slice(cut, None))], A[along(k, slice(cut))]], k)
    return A.copy()


def delete(arr: Any, obj: Any, axis: int | None = None) -> Matrix:
    A, axis = with_axis(arr, axis)
    length = A.shape[axis]
    if (obj if isinstance(obj, Matrix) else np.asarray(obj)).dtype == bool:
        if np.shape(obj) != (length,):
            raise ValueError(f"a mask for delete must be a vector of length {length}")
        return A[along(axis, np.logical_not(obj))]
    if isinstance(obj, slice | int | np.integer):
        gone = range(length)[obj]
        gone = range(gone, gone + 1) if isinstance(gone, int) else gone
        if gone and gone.step == 1:
            ends = slice(gone.start), slice(gone.stop, None)
            return concatenate([A[along(axis, end)] for end in ends], axis)
    kept: Any = ones(length, bool) if isinstance(obj, Matrix) else np.ones(length, bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return A[along(axis, kept)]


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Matrix:
    A, axis = with_axis(arr, axis)
    length, new = A.shape[axis], at_least(A.ndim, as_value(A, values))
    at = np.arange(*obj.indices(length)) if isinstance(obj, slice) else np.asarray(obj)
    at = np.flatnonzero(at) if at.dtype == bool and at.ndim == 1 else at
    if at.size == 1:
        if not -length <= operator.index(at.item()) <= length:
            raise IndexError(f"index {at} is out of bounds for axis {axis} with size {length}")
        new = new.T if axis and not at.ndim else new
    count = new.shape[axis] if at.size == 1 else len(at)
    new = broadcast_to(new, (*A.shape[:axis], count, *A.shape[axis + 1 :]))
    if at.size == 1:
        ends = slice(at.item()), slice(at.item(), None)
        return concatenate([A[along(axis, ends[0])], new, A[along(axis, ends[1])]], axis)
    order = np.insert(np.arange(length), at.tolist(), length + np.arange(count))
    return concatenate([A, new], axis)[along(axis, order)]
