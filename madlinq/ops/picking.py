"""Reading and writing chosen lines and entries of one block, which may be dense or sparse."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.sparse import storage
from madlinq.ops.windows import WINDOW_ENTRIES, strips


def along(axis: int, key: Any) -> tuple[Any, Any]:
    """An index that picks ``key`` along one axis, and all of the other."""
    return (slice(None), key) if axis else (key, slice(None))


def lines(x: Block, at: Dense, axis: int) -> Block:
    """These rows or columns, which must exist."""
    if blocks.is_sparse(x):
        return x[:, at] if axis else x[at]
    if not x.flags.c_contiguous:  # ``take`` would first copy it all.
        return x.T.take(at, 1 - axis, mode="clip").T
    shape = (len(x), len(at)) if axis else (len(at), x.shape[1])
    if shape[0] * shape[1] <= WINDOW_ENTRIES:
        return x.take(at, axis, mode="clip")
    out = allocator.empty(shape, x.dtype)
    for rows in strips(*[x] * axis, into=out):
        part, wanted = (x[rows], at) if axis else (x, at[rows])
        part.take(wanted, axis, out[rows], mode="clip")
    return out


def where(condition: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """NumPy branches on each entry, which for a random mask costs more than masking the bits."""
    dtype, shape = np.result_type(x, y), np.broadcast(condition, x, y).shape
    if dtype not in (np.float32, np.float64) or np.shape(condition) != shape:
        return np.where(condition, x, y)
    first, second = (np.asarray(z, dtype).view(f"u{dtype.itemsize}") for z in (x, y))
    out, chosen = np.empty(shape, dtype) if out is None else out, condition.astype(bool, copy=False)
    for zero, other in ((second, first), (first, second)):
        if zero.size == 1 and not zero.item():
            np.multiply(other, chosen if zero is second else ~chosen, out=out.view(first.dtype))
            return out
    bits = np.bitwise_xor(first, second, out=np.empty(shape, first.dtype))
    bits *= chosen
    np.bitwise_xor(bits, second, out=out.view(first.dtype))
    return out


def stretched(x: Block, shape: tuple[int, ...]) -> Block:
    """A block broadcast to this shape, and sparse."""
    x = storage.compressed(x)
    for axis, count in enumerate(shape):
        if x.shape[axis] != count:
            x = lines(x, np.zeros(count, np.intp), axis)
    return x


def entries(x: Block, rows: Dense, cols: Dense) -> Dense:
    """The vector of the entries ``[rows[k], cols[k]]``."""
    return blocks.dense(x[rows, cols]).reshape(-1) if len(rows) else np.empty(0, x.dtype)


def picked(x: Block, at: Dense, axis: int | None, stride: int) -> Block:
    """These lines; or with no axis, a column of the entries at ``row * stride + column``."""
    return entries(x, *np.divmod(at, stride))[:, None] if axis is None else lines(x, at, axis)


def joined(parts: Sequence[Block], axis: int) -> Block:
    if len(parts) == 1:
        return parts[0]
    if not any(map(blocks.is_sparse, parts)):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        dense = list(map(blocks.dense, parts))
        return np.concatenate(dense, axis, allocator.empty(tuple(shape), np.result_type(*dense)))
    from scipy.sparse import hstack, vstack

    return (hstack if axis else vstack)(list(map(storage.compressed, parts)), format="csr")


def split(at: Dense, sizes: Sequence[int]) -> list[Dense]:
    return [at[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]


def placed(parts: Sequence[Block], order: Dense, axis: int) -> Block:
    """The lines of ``parts``, of which line ``k`` goes to ``order[k]``."""
    if axis or any(map(blocks.is_sparse, parts)):
        back = np.empty(len(order), np.intp)
        back[order] = np.arange(len(order))
        return lines(joined(parts, axis), back, axis)
    out = allocator.empty((len(order), parts[0].shape[1]), parts[0].dtype)
    for part, to in zip(parts, split(order, [x.shape[0] for x in parts]), strict=True):
        _as_items(out)[to] = _as_items(np.ascontiguousarray(part))
    return out


def _as_items(x: Dense) -> Dense:
    """Each row as one item, which NumPy moves several times as fast if rows are short."""
    return (x if x.shape[1] == 1 else x.view(f"V{x[0].nbytes}"))[:, 0]


def with_lines(x: Block, rows: Dense | slice, cols: Dense | slice, value: Block) -> Block:
    """``x[rows, cols] = value``, of which at most one is an array. The last repeat wins."""
    if not blocks.is_sparse(x):
        x = blocks.own(x)
        x[rows, cols] = blocks.dense(value)
        return x
    down, across = np.arange(x.shape[0])[rows], np.arange(x.shape[1])[cols]
    new: Any = stretched(value, (len(down), len(across)))
    last_row, last_col = np.full(x.shape[0], -1), np.full(x.shape[1], -1)
    last_row[down], last_col[across] = np.arange(len(down)), np.arange(len(across))
    old, new = x.tocoo(), new.tocoo()
    i, j = down[new.row], across[new.col]
    wins = (last_row[i] == new.row) & (last_col[j] == new.col)
    stays = (last_row[old.row] < 0) | (last_col[old.col] < 0)
    return _merged(old, stays, i[wins], j[wins], new.data[wins])


def with_entries(x: Block, rows: Dense, cols: Dense, values: Dense) -> Block:
    """``x[rows, cols] = values``, for paired places. The last repeat wins."""
    if not blocks.is_sparse(x):
        x = blocks.own(x)
        x[rows, cols] = values
        return x
    old, width = x.tocoo(), np.int64(x.shape[1])
    places, last = np.unique((rows * width + cols)[::-1], return_index=True)
    stays = ~np.isin(old.row * width + old.col, places)
    new = np.broadcast_to(values, len(rows))[::-1][last]
    return _merged(old, stays, places // width, places % width, new)


def _merged(old: Any, stays: Dense, rows: Dense, cols: Dense, values: Dense) -> Block:
    data = np.concatenate([old.data[stays], values])
    places = np.concatenate([old.row[stays], rows]), np.concatenate([old.col[stays], cols])
    return blocks.csr((data, places), shape=old.shape)
