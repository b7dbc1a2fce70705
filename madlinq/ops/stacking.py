"""A product of sparse tiles, with the whole inner dimension in one kernel call.

Adding sparse partial products one by one would merge the growing sum again for each of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import blas_checks, blocks
from madlinq.ops.blocks import Block
from madlinq.ops.claims import RECOMPUTE
from madlinq.ops.copying import recut
from madlinq.ops.operation import Operation, Settings
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.forms import Form
from madlinq.plan.symbols import Origin


class Finish(NamedTuple):
    """What to do to each block of a product, in the step that makes it.

    ``op(block, *beside, **params)`` gives a block of the same shape, and is told its ``origin`` if
    it is positional. The matrices ``beside`` the product are broadcast against it.
    """

    op: Operation
    params: dict[str, Any]


def stacked_product(
    A: Tiles, B: Tiles, C: Tiles, *beside: Tiles, finish: Finish | None = None
) -> Tiles:
    """Fill the zero tiles ``C`` with ``A @ B``. Those that no pair of tiles reaches stay zero."""
    for i, j in C.indices():
        pairs = [(A[i, k], B[k, j]) for k in range(A.grid[1])]
        C[i, j] = _sum_of(pairs, C[i, j], [X.broadcast(i, j) for X in beside], finish)
    return C


def _sum_of(
    pairs: Sequence[tuple[Tile, Tile]], c: Tile, beside: Sequence[Tile], finish: Finish | None
) -> Tile:
    factors = [tile for a, b in pairs if not (a.is_zero or b.is_zero) for tile in (a, b)]
    if not factors:
        return c
    then, params = finish or (None, {})
    op = _FINISHED if then else _STACKED
    result: Tile = op(c, *factors, *beside, terms=len(factors) // 2, then=then, params=params)
    return result


def _infer(
    c: Form, *forms: Form, terms: int, then: Operation | None, params: dict[str, Any]
) -> Form:
    a, b = forms[:2]
    form = c.fresh(dtype=np.result_type(a.dtype, b.dtype), sparse=a.sparse and b.sparse)
    finished = then.infer([form, *forms[2 * terms :]], params) if then else form
    if not isinstance(finished, Form) or finished.cut != form.cut:
        raise ValueError("what finishes a product must give one tile of the product's shape")
    return finished


def _over_blocks(
    C: Tiles, *grids: Tiles, terms: int, then: Operation | None, params: dict[str, Any]
) -> Tiles:
    lefts, rights = grids[: 2 * terms : 2], grids[1 : 2 * terms : 2]
    factors = [
        (recut(A, C.rows, A.cols), recut(B, A.cols, C.cols))
        for A, B in zip(lefts, rights, strict=True)
    ]
    for i, j in C.indices():
        pairs = [(A[i, k], B[k, j]) for A, B in factors for k in range(A.grid[1])]
        beside = [X.broadcast(i, j) for X in grids[2 * terms :]]
        C[i, j] = _sum_of(pairs, C[i, j], beside, then and Finish(then, params))
    return C


def _multiply(
    c: Block,
    *tiles: Block,
    terms: int,
    then: Operation | None,
    params: dict[str, Any],
    origin: Origin,
) -> Block:
    from scipy.sparse import hstack, vstack

    left = hstack([blocks.csr(a) for a in tiles[: 2 * terms : 2]], format="csr")
    right = vstack([blocks.csr(b) for b in tiles[1 : 2 * terms : 2]], format="csr")
    product = left @ right
    if then is None:
        return product
    product.sort_indices()
    given = [product, *tiles[2 * terms :]]
    given = given if then.sparse else [blocks.dense(block) for block in given]
    return then.kernel(*given, **params, **({"origin": origin} if then.positional else {}))


_SETTINGS = Settings(infer=_infer, blocks=_over_blocks, positional=True, sparse=True)
_STACKED = Operation(_multiply, **_SETTINGS | {"name": "gemm", "check": blas_checks.STACKED})
_FINISHED = Operation(_multiply, **_SETTINGS | {"name": "product", "check": RECOMPUTE})
