"""Reductions: a partial result for each tile or block, combined in a fixed tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.arguments import leaves
from madlinq.ops.blocks import Block, Dense, Sparse
from madlinq.ops.dtypes import widened
from madlinq.ops.operation import stored_op, tile_op
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.sparse import lines as sparse_lines
from madlinq.ops.sparse import storage
from madlinq.ops.tile import Tile, Tiles, recomputed
from madlinq.ops.windows import Window, reduced
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

How = np.ufunc | float
"""A ufunc to reduce with, or the finite order of a vector norm. Either one also combines its own
partial results: the norm of the parts' norms is the norm of the whole."""

T = TypeVar("T")

FAN_IN = 8
_INDEX = np.dtype(np.intp)


def reduce(expr: Expr, how: How, axis: int | None, dtype: np.dtype[Any]) -> Expr:
    """Reduce a matrix that is not empty, leaving 1 as the length of each axis that is reduced."""
    layout = Layout(*kept(expr.layout, axis), dtype)
    # Storing the result as its layout says rounds it, once. A norm widens its own sums.
    working = widened(dtype) if how in (np.add, np.multiply) or dtype == np.float16 else dtype
    return Expr(Stage.call(REDUCE, [expr], {"how": how, "axis": axis, "dtype": working}, [layout]))


def count_stored(expr: Expr) -> Expr:
    """The entries of a sparse matrix. It reads only those blocks that are stored dense."""
    return Expr(Stage.call(COUNT_STORED, [expr], {}, [Layout(ONE, ONE, _INDEX)]))


def locate(expr: Expr, largest: bool, axis: int | None) -> Expr:
    """Likewise, find the index of the first largest or smallest entry, or of the first NaN."""
    if axis is None and math.prod(expr.layout.shape) > np.iinfo(_INDEX).max:
        raise ValueError(f"a flat index into shape {expr.layout.shape} overflows; give an axis")
    layout = Layout(*kept(expr.layout, axis), _INDEX)
    params = {"largest": largest, "axis": axis, "width": expr.layout.shape[1]}
    return Expr(Stage.call(_locate, [expr], params, [layout]))


def kept(A: Tiles | Layout, axis: int | None) -> tuple[Axis, Axis]:
    return A.rows if axis == 1 else ONE, A.cols if axis == 0 else ONE


def partial_form(x: TileType, axis: int | None, dtype: np.dtype[Any]) -> TileType:
    return TileType(x.rows if axis == 1 else (1,), x.cols if axis == 0 else (1,), dtype)


def fold(
    A: Tiles,
    axis: int | None,
    dtypes: Sequence[np.dtype[Any]],
    start: Callable[[Tile], Any],
    merge: Callable[..., Any],
    skip_zeros: bool = False,
) -> list[Tiles]:
    """A partial result is one tile for each of ``dtypes``; ``merge`` gets several, end to end."""
    outs = [A.blank(Layout(*kept(A, axis), dtype)) for dtype in dtypes]
    for i, j in outs[0].indices():
        tiles = [A[at] for at in behind(A, axis, i, j)]
        # Where zeros matter, the first tile of them says all that the others would.
        zero = None if skip_zeros else next((tile for tile in tiles if tile.is_zero), None)
        if parts := [start(tile) for tile in tiles if tile is zero or not tile.is_zero]:
            root = tree(parts, lambda *group: merge(*leaves(group)))
            for out, tile in zip(outs, leaves(root), strict=True):
                out[i, j] = tile
    return outs


def behind(A: Tiles, axis: int | None, i: int, j: int) -> Iterator[tuple[int, int]]:
    """The places of the tiles that are reduced to tile ``(i, j)`` of the result."""
    return product([i] if axis == 1 else range(A.grid[0]), [j] if axis == 0 else range(A.grid[1]))


def tree(level: Sequence[T], merge: Callable[..., T], fan_in: int = FAN_IN) -> T:
    """Merge neighbours, a few at a time, until one is left."""
    while len(level) > 1:
        groups = [level[k : k + fan_in] for k in range(0, len(level), fan_in)]
        level = [merge(*group) if len(group) > 1 else group[0] for group in groups]
    return level[0]


def _reduce(A: Tiles, how: How, axis: int | None, dtype: np.dtype[Any]) -> Tiles:
    start = partial(reduce_tile, how=how, axis=axis, dtype=dtype)
    skip_zeros = how in (np.add, np.logical_or) if isinstance(how, np.ufunc) else how > 0
    return fold(A, axis, [dtype], start, partial(combine, how=how), skip_zeros)[0]


@stored_op(
    name="reduce",
    out=lambda x, how, axis, dtype: partial_form(x, axis, dtype),
    blocks=_reduce,
    any_order=True,
)
def reduce_tile(x: Block, how: How, axis: int | None, dtype: np.dtype[Any]) -> Dense:
    if blocks.is_sparse(x):
        if axis is None:
            # One zero stands for all those that are not stored.
            x = np.append(x.data, np.zeros(int(x.nnz < x.shape[0] * x.shape[1]), x.dtype))[None]
        else:
            return _reduce_lines(x if axis else x.T, how, dtype)
    return in_windows([x], x.__getitem__, how, axis, dtype)


def in_windows(
    read: Sequence[Dense],
    part: Callable[[Window], Dense],
    how: How,
    axis: int | None,
    dtype: np.dtype[Any],
) -> Dense:
    """Reduce a dense block that is given a ``part`` at a time, and lies as ``read[0]`` does."""
    return reduced(
        read,
        axis,
        lambda at: _reduce_dense(part(at), how, axis, dtype),
        lambda parts: combine.kernel(*parts, how=how),
    )


def _reduce_dense(x: Dense, how: How, axis: int | None, dtype: np.dtype[Any]) -> Dense:
    if how is np.add and x.dtype == bool and dtype.kind != "b":
        return _count(x, axis).astype(dtype)
    if isinstance(how, np.ufunc):
        return np.asarray(how.reduce(x, axis, dtype, keepdims=True))
    return _norm(np.abs(x).astype(dtype, copy=False), how, axis)


def _count(x: Dense, axis: int | None) -> Dense:
    """In the narrowest integers that will do, since widening the entries is most of the work."""
    if axis is None:
        return np.full((1, 1), np.count_nonzero(x))
    return np.asarray(x.sum(axis, np.min_scalar_type(x.shape[axis]), keepdims=True))


def _reduce_lines(x: Sparse, how: How, dtype: np.dtype[Any]) -> Dense:
    if how == 1:
        sizes = type(x)((np.abs(x.data), x.indices, x.indptr), shape=x.shape)
        return _reduce_lines(sizes, np.add, widened(dtype)).astype(dtype)
    # A complex product with 1 would turn an infinite part into NaN in the other.
    if how is np.add and dtype.kind != "c":
        return np.asarray(storage.cast(x, dtype) @ np.ones(x.shape[1], dtype))
    if isinstance(how, np.ufunc):
        return sparse_lines.reduce_rows(x.tocsr(), how, dtype)
    return sparse_lines.norm_rows(x.tocsr(), how, dtype)


@tile_op(pure=True, blockwise="elements")
def combine(*parts: Dense, how: How) -> Dense:
    stack = np.stack(parts)
    if isinstance(how, np.ufunc):
        return np.asarray(how.reduce(stack, 0, stack.dtype))
    return np.asarray(_norm(stack, how, 0)[0])


def _norm(sizes: Dense, order: float, axis: int | None) -> Dense:
    """``(Σ sizesᵖ)^(1/p)``, scaled by the dominant entry so that no power overflows. In place."""
    if order == 1:
        return np.asarray(sizes.sum(axis, widened(sizes.dtype), keepdims=True), sizes.dtype)
    scale = (sizes.max if order > 0 else sizes.min)(axis, keepdims=True)
    scale[~np.isfinite(scale) | (scale == 0)] = 1
    sizes /= scale
    sizes **= order
    total = sizes.sum(axis, widened(sizes.dtype), keepdims=True)
    return np.asarray(scale * total ** (1 / order), sizes.dtype)


def _count_stored(A: Tiles) -> Tiles:
    return fold(A, None, [_INDEX], count_in_tile, partial(combine, how=np.add), skip_zeros=True)[0]


@stored_op(
    name="count",
    out=lambda x: partial_form(x, None, _INDEX),
    flops=lambda x: 1,
    blocks=_count_stored,
    any_order=True,
)
def count_in_tile(x: Block) -> Dense:
    return np.full((1, 1), x.nnz if blocks.is_sparse(x) else np.count_nonzero(x), _INDEX)


def _locate_both(A: Tiles, largest: bool, axis: int | None, width: int) -> list[Tiles]:
    start = partial(_locate_in_tile, largest=largest, axis=axis, width=width)
    return fold(A, axis, [A.dtype, _INDEX], start, partial(_choose, largest=largest))


@recomputed("light")
def _locate(A: Tiles, largest: bool, axis: int | None, width: int) -> Tiles:
    return _locate_both(A, largest, axis, width)[1]


@stored_op(
    name="locate",
    out=lambda x, axis, **_: (partial_form(x, axis, x.dtype), partial_form(x, axis, _INDEX)),
    blocks=_locate_both,
)
def _locate_in_tile(
    x: Block, largest: bool, axis: int | None, width: int, origin: Origin
) -> tuple[Any, Any]:
    first = np.argmax if largest else np.argmin
    if blocks.is_sparse(x):
        values, at = sparse_lines.locate_rows((x.T if axis == 0 else x).tocsr(), largest)
        if axis is not None:
            return values, at + origin[axis]
        row = int(first(values))
        return values[row], (row + origin[0]) * width + int(at[row]) + origin[1]
    at = first(x, axis, keepdims=True)
    if axis is not None:
        return np.take_along_axis(x, at, axis), at + origin[axis]
    i, j = np.divmod(at, x.shape[1])
    return x[i, j], (i + origin[0]) * width + j + origin[1]


@tile_op(
    pure=True,
    out=lambda *pairs, largest: (pairs[0].fresh(), pairs[1].fresh()),
    blockwise="elements",
)
def _choose(*pairs: Dense, largest: bool) -> tuple[Dense, Dense]:
    values, indices = np.stack(pairs[::2]), np.stack(pairs[1::2])
    # Once the candidates are in the order of their indices, NumPy settles ties and NaNs itself.
    order = np.argsort(indices, axis=0)
    values, indices = (np.take_along_axis(x, order, 0) for x in (values, indices))
    best = (np.argmax if largest else np.argmin)(values, 0, keepdims=True)
    return np.take_along_axis(values, best, 0)[0], np.take_along_axis(indices, best, 0)[0]


REDUCE = recomputed("light")(_reduce)
COUNT_STORED = recomputed("light")(_count_stored)
