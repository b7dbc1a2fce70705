"""What a key between brackets means, by NumPy's rules."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from madlinq.matrix import labels, masks, named
from madlinq.matrix.calls import call
from madlinq.matrix.labels import Labels
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.programs.assigning import broadcast
from madlinq.ops.programs.places import checked
from madlinq.ops.programs.reshaping import reshape
from madlinq.plan.layout import TRANSPOSED
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.tiling import as_plane

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix

Pick = range | Dense | LogicalExpr
"""What is wanted along one axis. A lazy index is a column."""


class Selection(NamedTuple):
    """Rows by columns; or if ``paired``, a column of entries. That plane, transposed if it is
    ``flipped``, is then given the ``shape``."""

    picks: tuple[Pick, Pick]
    paired: bool
    flipped: bool
    shape: tuple[int, ...]
    labels: tuple[Labels, ...]

    @property
    def plane(self) -> tuple[int, int]:
        rows, cols = (x.first.shape[0] if isinstance(x, tuple) else len(x) for x in self.picks)
        return rows, 1 if self.paired else cols


def is_array(part: Any) -> bool:
    return hasattr(part, "dtype")


def is_mask(part: Any) -> bool:
    return is_array(part) and part.dtype == bool


def parts_of(A: Matrix, key: Any) -> list[Any]:
    """``None``, slices, integers, arrays and masks for all the axes, and one ``...``."""
    given = key if isinstance(key, tuple) else (key,)
    parts = [_part(A, part) for part in given]
    spans = [0 if x is None or x is ... else x.ndim if is_mask(x) else 1 for x in parts]
    if sum(spans) > A.ndim:
        raise IndexError(f"too many indices: the matrix has {A.ndim} dimensions, not {sum(spans)}")
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    at, rest = ellipses[0] if ellipses else len(parts), A.ndim - sum(spans)
    for place, part in enumerate(parts):
        if is_mask(part):
            _compare(A, sum(spans[:place]) + rest * (place > at), part, given[place])
    parts[at : at + 1] = [..., *[slice(None)] * rest]
    return parts


def _part(A: Matrix, part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, type(A)) or blocks.is_sparse(part):
        index: Any = A._operand(part)
        index = index if is_mask(index) else index.toarray()
    else:
        index = np.asarray(part)
        if not index.size and isinstance(part, Sequence):
            index = index.astype(np.intp)
        elif not index.ndim and index.dtype != bool and hasattr(part, "__index__"):
            return operator.index(part) if index.dtype.kind != "f" else _part(A, float(part))
    if index.dtype.kind not in ("iub" if index.ndim else "iu"):
        found = f"{index.dtype} arrays" if index.ndim else type(part).__name__
        hint = "; labels go in A.loc[...]" if index.dtype.kind in "OSU" else ""
        raise IndexError(
            "a Matrix is indexed by integers, slices, ..., None and arrays of integers or "
            f"booleans, not by {found}{hint}"
        )
    return index


def _compare(A: Matrix, first: int, mask: Any, given: Any) -> None:
    """A mask must have the lengths of the axes that it covers, and their labels if it has any."""
    names = mask._labels if isinstance(mask, type(A)) else named.split(given)[1]
    for axis, length in enumerate(mask.shape, first):
        if length != A.shape[axis]:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{A.shape[axis]} but size of corresponding boolean axis is {length}"
            )
        if names and A._labels[axis] is not None:
            labels.common(A._labels[axis], labels.frozen(names[axis - first], length))


def selection(A: Matrix, given: Sequence[Any]) -> Selection:
    """Masks are computed now, as is a lazy index along an axis that has labels."""
    parts = [x for part in given for x in (masks.nonzero(part) if is_mask(part) else [part])]
    along = [part for part in parts if part is not None and part is not ...]
    arrays = [part for part in along if is_array(part)]
    try:
        common = np.broadcast_shapes(*(index.shape for index in arrays))
    except ValueError:
        shapes = " ".join(str(index.shape) for index in arrays)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    sides = [(1, 1, *index.shape)[-2:] for index in arrays]
    crossed = len(arrays) == 2 == len(common) and sides[0][1] == 1 == sides[1][0]
    flipped = len(arrays) == 2 == len(common) and sides[0][0] == 1 == sides[1][1] and not crossed
    paired = len(arrays) == 2 and not (crossed or flipped)

    picks: list[Pick] = [range(1), range(1)]
    kept: list[Labels] = []
    for axis, (part, ids) in enumerate(zip(along, A._labels, strict=True)):
        shown = not paired and (crossed or flipped or len(common) == 1)
        if is_array(part):
            ids = ids if shown else None
            part = part if ids is None or isinstance(part, np.ndarray) else part.compute()
        picks[axis] = pick = _pick(part, axis, A.shape[axis], common if paired else None)
        at: Any = part if isinstance(part, slice) else pick
        kept.append(None if ids is None else _frozen(ids[at]))

    axes: list[tuple[int, Labels]] = []
    advanced: list[tuple[int, int, Labels]] = []  # Places in the key and in the result, and labels.
    sources = iter(zip(picks, kept, strict=False))
    for place, part in enumerate(parts):
        if part is None:
            axes.append((1, None))
        elif part is not ...:
            wanted, ids = next(sources)
            if isinstance(part, slice):
                axes.append((len(wanted), ids))
            else:
                advanced.append((place, len(axes), ids))
    if common:
        found = [ids for place, _, ids in advanced if is_array(parts[place])]
        found = (
            found[:: -1 if flipped else 1] if len(found) == len(common) else [None] * len(common)
        )
        together = advanced[-1][0] - advanced[0][0] < len(advanced)
        first = advanced[0][1] if together else 0
        axes[first:first] = zip(common, found, strict=True)
    if len(axes) > 2:
        raise IndexError(
            f"a matrix has at most 2 dimensions, but this index gives {len(axes)}; index with "
            "vectors, or with np.ix_(rows, cols) for rows by columns"
        )
    shape, names = tuple(length for length, _ in axes), tuple(ids for _, ids in axes)
    return Selection((picks[0], picks[1]), paired, flipped, shape, names)


def _frozen(ids: Any) -> Labels:
    ids.flags.writeable = False
    return np.asarray(ids)


def _pick(part: Any, axis: int, length: int, common: tuple[int, ...] | None) -> Pick:
    """``common`` is the shape to which one of a pair of arrays is broadcast."""
    if isinstance(part, slice):
        return range(length)[part]
    if isinstance(part, int):
        if not -length <= part < length:
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {length}")
        return range(part % length, part % length + 1)
    if not isinstance(part, np.ndarray):
        expr = stretched(part, part.shape if common is None else common)
        return reshaped(expr, (expr.first.shape[0] * expr.first.shape[1], 1))
    index = checked(
        (part if common is None else np.broadcast_to(part, common)).ravel(), axis, length
    )
    run = range(index[0], index[-1] + 1) if len(index) else range(0)
    return (
        run if common is None and len(run) == len(index) and (np.diff(index) == 1).all() else index
    )


def stretched(A: Matrix, shape: tuple[int, ...]) -> LogicalExpr:
    """As ``np.broadcast_to``, which must allow it."""
    expr = A._logical.viewed(TRANSPOSED if A.ndim == 1 < len(shape) else 0)
    plane = as_plane(shape)
    return expr if expr.first.shape == plane else call(partial(broadcast, shape=plane), expr)


def reshaped(expr: LogicalExpr, shape: tuple[int, ...]) -> LogicalExpr:
    plane = as_plane(shape)
    return expr if expr.first.shape == plane else call(partial(reshape, shape=plane), expr)
