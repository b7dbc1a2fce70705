"""Diagonals and triangles. Tiles that hold only zeros are never made."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, labelled, program, tile_op
from madlinq.numpy.arguments import no_out, operand
from madlinq.numpy.creation import eye, full, ones
from madlinq.ops import Block, Dense, Layout, Origin, Tiles, TileType, blocks, only
from madlinq.ops.sparse.storage import rows_of


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Matrix:
    A = operand(a)
    turned = A.ndim == 2 and normalize_axis_tuple((axis1, axis2), 2) == (1, 0)
    return (A.T if turned else A).diagonal(offset)


def trace(
    a: Any,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Matrix:
    no_out(out)
    return diagonal(a, offset, axis1, axis2).sum(dtype=dtype)


def diag(v: Any, k: int = 0) -> Matrix:
    A, k = operand(v), operator.index(k)
    if A.ndim != 1:
        return A.diagonal(k)
    D = _diag(eye(len(A), dtype=A.dtype), A[:, None])
    if not k:
        return labelled(D, A.row_labels, A.row_labels)
    return operand(np.pad(D, ((0, k), (k, 0)) if k > 0 else ((-k, 0), (0, -k))))


def diagflat(v: Any, k: int = 0) -> Matrix:
    return diag(np.ravel(operand(v)), k)


def _on_diagonal(v: Tiles) -> Tiles:
    D = v.blank(Layout(v.rows, v.rows, v.dtype))
    for k in range(v.grid[0]):
        D[k, k] = _diag_tile(v[k])
    return D


@program(
    pure=True,
    axes="ii,i.",
    weight="map",
    out=lambda like, v: like.with_empty(~np.eye(like.grid[0], dtype=bool)),
)
def _diag(like: Tiles, v: Tiles) -> Tiles:
    return _on_diagonal(v)


@tile_op(pure=True, name="diag", out=lambda v: v.fresh(cols=v.rows), blocks=_on_diagonal)
def _diag_tile(v: Dense) -> Dense:
    return np.diag(v[:, 0])


def tril(m: Any, k: int = 0) -> Matrix:
    return _triangle_of(operand(m), operator.index(k), True)


def triu(m: Any, k: int = 0) -> Matrix:
    return _triangle_of(operand(m), operator.index(k) - 1, False)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Matrix:
    return tril(ones((N, N if M is None else M), dtype), k)


def _triangle_of(A: Matrix, k: int, lower: bool) -> Matrix:
    """What lies on and below diagonal ``k``, or else the rest."""
    if not A.ndim:
        raise TypeError("a Matrix of no dimensions has no triangle")
    A = A if A.ndim == 2 else full((len(A), len(A)), A)
    return labelled(_triangle(A, k, lower), A.row_labels, A.col_labels)


def _without_tiles(A: Layout, k: int, lower: bool) -> Layout:
    rows, cols = np.array(A.rows.starts)[:, None] + k, np.array(A.cols.starts)
    outside = cols[:-1] >= rows[1:] if lower else cols[1:] - 1 <= rows[:-1]
    return A.with_empty(outside | A.empty_mask())


@program(pure=True, axes="ij", fills=False, weight="map", out=_without_tiles)
def _triangle(A: Tiles, k: int, lower: bool) -> Tiles:
    layout = _without_tiles(A.layout(), k, lower)
    out = Tiles.of(layout)
    for i, j in A.indices():
        if not layout.is_empty(i, j):
            out[i, j] = _triangle_tile(A[i, j], k=k, lower=lower)
    return out


@tile_op(
    pure=True,
    name="triangle",
    out=lambda x, **_: TileType.fresh(x),
    blockwise="elements",
    overwrites=(0,),
    sparse=True,
    as_stored=True,
)
def _triangle_tile(x: Block, k: int, lower: bool, origin: Origin) -> Block:
    k += origin[0] - origin[1]
    if blocks.is_sparse(x):
        x = x.tocsr()
        return only(x, (x.indices <= rows_of(x) + k) == lower)
    if (k >= x.shape[1] - 1) if lower else (k <= -len(x)):
        return x
    out = blocks.own(x)
    out[np.tri(len(out), out.shape[1], k, bool) != lower] = 0
    return out
