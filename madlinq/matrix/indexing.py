"""Basic indexing, as NumPy defines it: integers, slices, ``...`` and ``None``."""

from __future__ import annotations

import operator
from typing import Any

from madlinq.matrix.calls import call
from madlinq.matrix.labels import Labels
from madlinq.ops.programs.retiling import select
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.tiling import TRANSPOSED


def index(
    expr: LogicalExpr, labels: tuple[Labels, ...], key: Any
) -> tuple[LogicalExpr, int, tuple[Labels, ...]]:
    """``matrix[key]``, its number of dimensions, and its labels."""
    ndim = len(labels)
    parts = list(key) if isinstance(key, tuple) else [key]
    given = sum(part is not None and part is not ... for part in parts)
    if given > ndim:
        raise IndexError(f"too many indices: the matrix has {ndim} dimensions, not {given}")
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    at = ellipses[0] if ellipses else len(parts)
    parts[at : at + 1] = [slice(None)] * (ndim - given)

    wanted = [range(length) for length in expr.first.shape]
    sources: list[int | None] = []  # For each axis of the result, the stored one that it shows.
    kept: list[Labels] = []
    axis = 0
    for part in parts:
        if part is None:
            sources.append(None)
            kept.append(None)
            continue
        if isinstance(part, slice):
            wanted[axis] = wanted[axis][part]
            sources.append(axis)
            kept.append(None if (ids := labels[axis]) is None else ids[part])
        else:
            wanted[axis] = _single(part, axis, len(wanted[axis]))
        axis += 1
    if len(sources) > 2:
        raise IndexError(f"a matrix has at most 2 dimensions, but this index gives {len(sources)}")
    flipped = sources[:1] == [1] or sources[1:] == [0]
    part = call(lambda _, x: select(x, wanted[0], wanted[1], dense=len(sources) < 2), expr)
    return part.viewed(TRANSPOSED if flipped else 0), len(sources), tuple(kept)


def _single(part: Any, axis: int, length: int) -> range:
    if isinstance(part, bool) or not hasattr(part, "__index__") or getattr(part, "shape", None):
        raise IndexError(
            f"a Matrix is indexed by integers, slices, ... and None, not by {type(part).__name__}"
        )
    place = operator.index(part)
    if not -length <= place < length:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {length}")
    return range(place % length, place % length + 1)
