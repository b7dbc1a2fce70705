"""``A[key] = value``, ``A += B`` and ``out=A``. Each gives the matrix a new plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from madlinq.matrix import keys, labels, masks, named
from madlinq.matrix.broadcasting import stretches
from madlinq.matrix.calls import call
from madlinq.matrix.indexing import by_index, crossing, is_flag, large_mask
from madlinq.matrix.keys import Pick, Selection
from madlinq.ops import blocks, generators
from madlinq.ops.programs import masking
from madlinq.ops.programs.assigning import assign
from madlinq.ops.programs.places import zeros
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.programs.sources import generate
from madlinq.ops.programs.taking import put
from madlinq.plan.layout import TRANSPOSED, Layout
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.tiling import as_plane

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix

_BY_ENTRIES = ("clip", "fix", "isneginf", "isposinf", "outer")
"""Beside the ufuncs, those whose result ``where=`` masks, and that is stretched to fill ``out``."""
_TOTALS = ("sum", "prod", "mean", "median", "ptp", "trace", "reduce", "accumulate")
"""How the names end of those that work in the dtype of ``out``, if it is wider."""


def assigned(A: Matrix, key: Any, value: Any) -> LogicalExpr:
    """What ``A`` is after ``A[key] = value``."""
    if is_flag(A, key):
        return overlaid(A, key, value)
    parts, V = keys.parts_of(A, key), as_value(A, value)
    if (made := _without_counting(A, parts, V)) is not None:
        return made
    if (mask := large_mask(A, parts)) is not None:
        kept, found = masks.counted(mask)
        values = aligned(V, (sum(found),), (None,))._logical
        return call(partial(masking.expand, found=found), A._logical, kept._logical, values)
    chosen = keys.selection(A, parts)
    new = _in_plane(aligned(V, chosen.shape, chosen.labels), chosen)
    if chosen.paired:
        return by_index(put, [A._logical, new], chosen.picks, None)
    return _crossing(A._logical, *chosen.picks, value=new)


def as_value(A: Matrix, value: Any) -> Matrix:
    """A matrix of the dtype of ``A``, converted as an assignment to an ndarray would."""
    if isinstance(value, type(A)) or blocks.is_sparse(value) or named.is_named(value):
        return A._operand(value).astype(A.dtype)
    array = np.asanyarray(value)
    if array.dtype != A.dtype:
        array = np.empty(array.shape, A.dtype)
        array[...] = value
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if array.size != 1:
        return A._operand(array)
    layout, number = Layout(ONE, ONE, A.dtype), array.ravel()[0]
    made = (
        generate(generators.full, layout, value=number) if any(array.tobytes()) else zeros(layout)
    )
    return type(A)(made, array.ndim)


def aligned(V: Matrix, shape: tuple[int, ...], ids: Sequence[labels.Labels]) -> Matrix:
    """The value with as many dimensions as its place has, and seen to fit there."""
    given = V.shape
    while V.ndim > len(shape) and V.shape[0] == 1:
        V = V[0]
    if not stretches(V.shape, shape):
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}")
    labels.broadcast([tuple(ids), V._labels], shape)
    return V[(None,) * (len(shape) - V.ndim)] if V.ndim < len(shape) and V.size != 1 else V


def _in_plane(V: Matrix, chosen: Selection) -> LogicalExpr:
    """The value as the selection's plane, which it may still have to be broadcast to."""
    plane, shape = chosen.plane[:: -1 if chosen.flipped else 1], as_plane(chosen.shape)
    if V.size == 1 or shape == plane:
        return V._logical.viewed(TRANSPOSED * chosen.flipped)
    return keys.reshaped(keys.stretched(V, chosen.shape), plane).viewed(TRANSPOSED * chosen.flipped)


def _crossing(expr: LogicalExpr, rows: Pick, cols: Pick, value: LogicalExpr) -> LogicalExpr:
    """An index writes whole lines. For parts of lines, those are taken out and put back."""
    if isinstance(rows, range) and isinstance(cols, range):
        return call(lambda _, x, v: assign(x, rows, cols, v), expr, value)
    height, width = map(range, expr.first.shape)
    if isinstance(cols, range) and cols == width:
        return by_index(put, [expr, value], [rows], 0)
    if isinstance(rows, range) and rows == height:
        return by_index(put, [expr, value], [cols], 1)
    outer = (height, cols) if isinstance(cols, range) else (rows, width)
    part = crossing(expr, *outer)
    height, width = map(range, part.first.shape)
    inner = (rows, width) if isinstance(cols, range) else (height, cols)
    return _crossing(expr, outer[0], outer[1], _crossing(part, inner[0], inner[1], value))


def _without_counting(A: Matrix, parts: Sequence[Any], V: Matrix) -> LogicalExpr | None:
    """One mask, and a value that fits however many entries are true, need no job at the call."""
    given = [part for part in parts if part is not ...]
    axes = [
        k for k, part in enumerate(given) if not (isinstance(part, slice) and part == slice(None))
    ]
    if len(axes) != 1 or not keys.is_mask(mask := given[axes[0]]):
        return None
    shape = tuple(1 if k in axes else A.shape[k] for k in range(len(given)))
    if V.ndim > len(shape) or (*[1] * (len(shape) - V.ndim), *V.shape)[axes[0]] != 1:
        return None
    ids = [None if k in axes else A._labels[k] for k in range(len(given))]
    where = A._operand(mask)._logical.viewed(TRANSPOSED * axes[0])
    return call(masking.overlay, A._logical, where, aligned(V, shape, ids)._logical)


def overlaid(A: Matrix, where: Any, value: Any) -> LogicalExpr:
    """What ``A`` is after ``np.copyto(A, value, "unsafe", where)``."""
    if where is True:
        return assigned(A, ..., value)
    mask = A._operand(where)
    if mask.dtype != bool:
        raise TypeError(f"where= takes booleans, not {mask.dtype}")
    given = (aligned(x, A.shape, A._labels)._logical for x in (mask, as_value(A, value)))
    return call(masking.overlay, A._logical, *given)


def written(function: Any, inputs: Sequence[Any], out: tuple[Any, ...], /, **options: Any) -> Any:
    """A function, a ufunc or its method, whose results go into ``out``.

    For an ndarray, as in ``w -= step``, it runs a job: others may hold it, and must see it change.
    """
    name, casting = function.__name__, options.get("casting", "same_kind")
    by_entries = not function.signature if isinstance(function, np.ufunc) else name in _BY_ENTRIES
    where = options.pop("where", True) if by_entries else True
    if options.get("dtype") is None and name.endswith(_TOTALS):
        inputs = [_widened(x, out[0].dtype) for x in inputs]
    made = function(*inputs, **options)
    pairs = list(zip(out, made if isinstance(made, tuple) else (made,), strict=True))
    # All are made before any is written, since the inputs may be among them.
    writes: list[Callable[[], object]] = []
    for A, x in (pair for pair in pairs if pair[0] is not None):
        if x.shape != A.shape and not (by_entries and stretches(x.shape, A.shape)):
            raise ValueError(f"{name} gives shape {x.shape}, which does not fit shape {A.shape}")
        if hasattr(A, "_become"):
            writes.append(partial(A._become, _result(A, A._operand(x), name, where, casting)))
        else:
            writes.append(partial(np.copyto, A, np.asarray(x), casting, np.asarray(where)))
    for write in writes:
        write()
    results = tuple(x if A is None else A for A, x in pairs)
    return results if len(results) > 1 else results[0]


def _result(A: Matrix, made: Matrix, name: str, where: Any, casting: Any) -> LogicalExpr:
    """What ``A`` is after it has been the ``out=`` of a function that gives ``made``."""
    if not np.can_cast(made.dtype, A.dtype, casting):
        raise TypeError(
            f"{name} gives {made.dtype}, which cannot be written into a Matrix of {A.dtype}; "
            "write A = A + B, not A += B"
        )
    if where is not True or made.shape != A.shape:
        return overlaid(A, where, made)
    labels.broadcast([A._labels, made._labels], A.shape)
    return made.astype(A.dtype)._logical


def _widened(x: Any, dtype: np.dtype[Any]) -> Any:
    fits = hasattr(x, "__array_function__") and np.can_cast(x.dtype, dtype)
    return x.astype(dtype) if fits else x
