"""Products of tiles: ``gemm`` and ``syrk``."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from madlinq.backend import allocator, blas
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking import blas_checks
from madlinq.ops.copying import recut
from madlinq.ops.dense import thin
from madlinq.ops.dtypes import promoted, storable_sparse
from madlinq.ops.operation import FLOPS_PER_SPARSE_TERM, stored_op, tile_op
from madlinq.ops.sparse import blas as sparse_blas
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.tile_type import TileType

if TYPE_CHECKING:
    from madlinq.ops.tile import Tile, Tiles

Trans = Literal["N", "T", "C"]

_VIEWS = {"N": 0, "T": TRANSPOSED, "C": TRANSPOSED | CONJUGATED}
_STRIP = 64


def view_of(trans: str) -> int:
    if trans not in _VIEWS:
        raise ValueError(f"a transposition is 'N', 'T' or 'C', not {trans!r}")
    return _VIEWS[trans]


def multiply_adds(count: float, *forms: TileType | Layout) -> float:
    """The flops in so many multiplications and additions of these tiles' entries."""
    return count * (8 if any(form.dtype.kind == "c" for form in forms) else 2)


def sparse_flops(terms: float, a: TileType | Layout, b: TileType | Layout) -> float:
    """What BLAS could do in the time of so many multiplications with a sparse factor."""
    return (
        FLOPS_PER_SPARSE_TERM * terms if a.sparse and b.sparse else multiply_adds(8 * terms, a, b)
    )


def gemm(
    a: Tile,
    b: Tile,
    c: Tile,
    alpha: complex = -1,
    beta: complex = 1,
    trans_a: Trans = "N",
    trans_b: Trans = "C",
) -> Tile:
    """``beta c + alpha op(a) op(b)``; by default ``c − a bᴴ``.

    ``op`` is ``"N"`` for the tile itself, ``"T"`` for its transpose, ``"C"`` for its conjugate
    transpose. As in BLAS, ``c`` is not read if ``beta`` is 0.
    """
    try:
        special, _ = a.form.zero or b.form.zero or a.form.sparse or b.form.sparse, c.form
    except AttributeError:
        raise TypeError("gemm works on tiles, inside a @madlinq.program") from None
    if alpha == -1 and beta == 1 and trans_a == "N" and trans_b == "C" and not special:
        return _downdate.update(a, b, c)  # type: ignore[no-any-return]
    return accumulate(a.viewed(view_of(trans_a)), b.viewed(view_of(trans_b)), c, alpha, beta)


def accumulate(a: Tile, b: Tile, c: Tile, alpha: complex = 1, beta: complex = 1) -> Tile:
    """``beta c + alpha a b``, which is no operation at all if ``a`` or ``b`` is zero."""
    if beta == 0:
        c, beta = c.zeroed(), 1
    params: dict[str, Any] = {} if alpha == 1 and beta == 1 else {"alpha": alpha, "beta": beta}
    if a.form.zero or b.form.zero:
        return _rescaled(c, beta, product_form(a.form, b.form, c.form, alpha, beta))
    if a.form.sparse or b.form.sparse:
        params["sparse"] = a.form.sparse, b.form.sparse
    result: Tile = _gemm(a, b, c, **params) if params else _gemm.update(a, b, c)
    return result


def syrk(
    a: Tile, c: Tile, alpha: float = -1, beta: float = 1, trans: Trans = "N", lower: bool = True
) -> Tile:
    """One triangle of ``beta c + alpha op(a) op(a)ᴴ``; by default the lower one of ``c − a aᴴ``.

    The other triangle is that of ``c``, unchanged.
    """
    if not hasattr(a, "form"):
        raise TypeError("syrk works on tiles, inside a @madlinq.program")
    if np.iscomplexobj(alpha) or np.iscomplexobj(beta):
        raise TypeError(f"syrk takes real factors, not alpha={alpha} and beta={beta}")
    a = a.viewed(view_of(trans))
    if a.is_zero and beta == 1:
        return _rescaled(c, 1, _syrk_form(a.form, c.form, alpha, beta, lower))
    result: Tile = _syrk(a, c, alpha=alpha, beta=beta, lower=lower)
    return result


@lru_cache(maxsize=256, typed=True)
def product_form(
    a: TileType, b: TileType, c: TileType, alpha: complex = 1, beta: complex = 1
) -> TileType:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"tiles of shapes {a.shape} and {b.shape} cannot be multiplied")
    if c.shape != (a.shape[0], b.shape[1]):
        raise ValueError(f"cannot add {a.shape} @ {b.shape} to a tile of shape {c.shape}")
    sparse = a.sparse and b.sparse and (c.sparse or c.zero)
    return c.fresh(dtype=promoted(a, b, c, alpha=alpha, beta=beta), sparse=sparse)


def _rescaled(c: Tile, beta: complex, form: TileType) -> Tile:
    if c.is_zero:
        return c.zeroed(form)
    c = c if c.dtype == form.dtype else c.copied(c.form.fresh(dtype=form.dtype))
    return c if beta == 1 else c * beta


def _gemm_flops(a: TileType, b: TileType, c: TileType, **_: complex) -> float:
    if not (a.sparse or b.sparse):
        return multiply_adds(a.size * c.shape[1], a, b)
    return sparse_flops(a.entries * b.entries / a.shape[1], a, b)


def _gemm_blocks(
    A: Tiles, B: Tiles, C: Tiles, alpha: complex = 1, beta: complex = 1, **_: Any
) -> Tiles:
    A, B = recut(A, C.rows, A.cols), recut(B, A.cols, C.cols)
    for i, j in C.indices():
        for k in range(A.grid[1]):
            C[i, j] = accumulate(A[i, k], B[k, j], C[i, j], alpha, 1 if k else beta)
    return C


@stored_op(
    out=lambda a, b, c, sparse=None, **factors: product_form(a, b, c, **factors),
    flops=_gemm_flops,
    blocks=_gemm_blocks,
    like=2,
    overwrites=(2,),
    any_order=True,
    check=blas_checks.GEMM,
)
def _gemm(
    a: Block,
    b: Block,
    c: Block,
    alpha: complex = 1,
    beta: complex = 1,
    sparse: tuple[bool, bool] = (False, False),
) -> Block:
    """``sparse`` tells which factors are of sparse matrices, for those may be stored dense."""
    dtype = promoted(a, b, c, alpha=alpha, beta=beta)
    a, b = sparse_blas.guarded(a, b, sparse) if any(sparse) else (a, b)
    sparse = blocks.is_sparse(a), blocks.is_sparse(b)
    dtype = storable_sparse(dtype) if any(sparse) else dtype
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if dtype in blas.DTYPES and not any(sparse):
        unread = blocks.is_zero(c)
        c, beta = (allocator.empty(c.shape, dtype), 0) if unread else (blocks.own(c, dtype), beta)
        (thin.gemm if thin.suits(a, b) else blas.gemm)(alpha, a, b, beta, c)
        return c
    if any(sparse) and not (all(sparse) or blocks.is_sparse(c)):
        if blocks.is_zero(c):
            c = np.zeros(c.shape, dtype)
        else:
            c = blocks.scaled(beta, blocks.own(c, dtype))
        sparse_blas.add_products(blocks.dense(c), [(blocks.scaled(alpha, a), b)])
        return c
    product = sparse_blas.product([(a, b)]) if any(sparse) else sparse_blas.exact_product(a, b)
    if blocks.is_zero(c):
        return blocks.scaled(alpha, product)
    return blocks.added(
        blocks.scaled(beta, c.astype(dtype, copy=False)), blocks.scaled(alpha, product)
    )


@stored_op(
    name="gemm",
    out=lambda a, b, c: product_form(a, b.viewed(TRANSPOSED), c, alpha=-1),
    flops=_gemm_flops,
    blocks=lambda A, B, C: _gemm_blocks(A, B.H, C, alpha=-1),
    like=2,
    overwrites=(2,),
    any_order=True,
    check=blas_checks.DOWNDATE,
)
def _downdate(a: Block, b: Block, c: Block) -> Block:
    """``c − a bᴴ``. With no parameters to name and no view to make, it is quick to trace."""
    result: Block = _gemm.kernel(a, (b.conj() if b.dtype.kind == "c" else b).T, c, alpha=-1)
    return result


def _syrk_form(a: TileType, c: TileType, alpha: float, beta: float, lower: bool) -> TileType:
    return product_form(a, a.viewed(TRANSPOSED), c, alpha, beta).fresh(sparse=False)


def _syrk_blocks(A: Tiles, C: Tiles, alpha: float, beta: float, lower: bool) -> Tiles:
    cols = C.cols
    A, C = recut(A, C.rows, A.cols), recut(C, C.rows, C.rows)
    for i, j in C.indices():
        for k in range(A.grid[1]):
            scale = 1 if k else beta
            if i == j:
                C[i, i] = syrk(A[i, k], C[i, i], alpha, scale, lower=lower)
            elif (i > j) == lower:
                C[i, j] = gemm(A[i, k], A[j, k], C[i, j], alpha, scale)
    return recut(C, C.rows, cols)


@tile_op(
    pure=True,
    out=_syrk_form,
    flops=lambda a, c, **_: multiply_adds(a.size * c.shape[1] / 2, a),
    blocks=_syrk_blocks,
    like=1,
    overwrites=(1,),
    check=blas_checks.SYRK,
)
def _syrk(a: Dense, c: Dense, alpha: float, beta: float, lower: bool) -> Dense:
    dtype = promoted(a, c, alpha=alpha, beta=beta)
    c = blocks.own(c, dtype)
    if dtype in blas.DTYPES:
        blas.herk(alpha, a.astype(dtype, copy=False), beta, c, lower)
    else:
        whole = _gemm.kernel(a, a.T.conj() if dtype.kind == "c" else a.T, c, alpha, beta)
        triangle = np.tri(len(c), dtype=bool)
        np.copyto(c, whole, where=triangle if lower else triangle.T)
    return c


def mirrored(A: Tiles) -> Tiles:
    for i, j in A.indices():
        if i <= j and not (A[i, j].is_zero and A[j, i].is_zero):
            A[i, j] = mirror(A[i, i]) if i == j else A[j, i].H
    return A


@tile_op(pure=True, blocks=mirrored, overwrites=(0,))
def mirror(a: Dense) -> Dense:
    """The Hermitian tile that has the lower triangle of ``a``."""
    a = blocks.own(a)
    above = ~np.tri(_STRIP, dtype=bool)
    for first in range(0, len(a), _STRIP):
        own = slice(first, first + _STRIP)
        a[:first, own], corner = a[own, :first].T.conj(), a[own, own]
        np.copyto(corner, corner.T.conj(), where=above[: len(corner), : len(corner)])
    return a
