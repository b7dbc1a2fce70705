"""A product of sparse tiles, with much or all of the inner dimension in one kernel call.

Adding sparse partial products one by one would merge the growing sum again for each of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.checking import blas_checks
from madlinq.ops.copying import recut
from madlinq.ops.operation import FLOPS_PER_SPARSE_TERM, Operation, stored_op
from madlinq.ops.sparse import blas as sparse_blas
from madlinq.ops.sparse import storage
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.layout import Layout
from madlinq.plan.sparse_tiling import ENTRY_BYTES
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

Finish = tuple[Operation, dict[str, Any]]
"""An ``op`` and its ``params``: what to do to each block of a product, in the step that makes it.

``op(block, *beside, **params)`` gives a block of the same shape, and is told its ``origin`` if
it is positional. The matrices ``beside`` the product are broadcast against it.
"""


def stacked_product(
    A: Tiles, B: Tiles, *beside: Tiles, depth: int, density: float, finish: Finish | None = None
) -> Tiles:
    """``A @ B``, of which the tiles that no pair reaches stay zero.

    A step takes up to ``depth`` pairs, and reserves room for a result of this ``density``.
    """
    C = Tiles.of(Layout(A.rows, B.cols, np.result_type(A.dtype, B.dtype), A.sparse and B.sparse))
    rows = [[j for j in range(B.grid[1]) if not B[k, j].is_zero] for k in range(B.grid[0])]
    for i in range(C.grid[0]):
        pairs: dict[int, list[tuple[Tile, Tile]]] = {}
        for k, row in enumerate(rows):
            for j in () if A[i, k].is_zero else row:
                pairs.setdefault(j, []).append((A[i, k], B[k, j]))
        for j in sorted(pairs):
            others = [X.broadcast(i, j) for X in beside]
            C[i, j] = _sum_of(pairs[j], C[i, j], others, finish, depth, density)
    return C


def _sum_of(
    pairs: Sequence[tuple[Tile, Tile]],
    c: Tile,
    beside: Sequence[Tile],
    finish: Finish | None,
    depth: int,
    density: float,
) -> Tile:
    sparse = tuple(tile.form.sparse for tile in pairs[0])
    for first in range(0, len(pairs), depth):
        factors = [tile for pair in pairs[first : first + depth] for tile in pair]
        params = {"terms": len(factors) // 2, "depth": depth, "density": density, "sparse": sparse}
        if finish and first + depth >= len(pairs):
            op = _FINISHED if finish[0].predictable else _FINISHED_ANYHOW
            c = op(c, *factors, *beside, finish=finish, **params)
        else:
            c = _STACKED(c, *factors, **params)
    return c


def _infer(c: TileType, *forms: TileType, terms: int, finish: Any = None, **_: Any) -> TileType:
    a, b = forms[:2]
    form = c.fresh(dtype=np.result_type(a.dtype, b.dtype), sparse=a.sparse and b.sparse)
    finished = finish[0].infer([form, *forms[2 * terms :]], finish[1]) if finish else form
    if not isinstance(finished, TileType) or finished.cut != form.cut:
        raise ValueError("what finishes a product must give one tile of the product's shape")
    return finished


def _over_blocks(
    C: Tiles, *grids: Tiles, terms: int, depth: int, density: float, finish: Any = None, **_: Any
) -> Tiles:
    lefts, rights = grids[: 2 * terms : 2], grids[1 : 2 * terms : 2]
    factors = [
        (recut(A, C.rows, A.cols), recut(B, A.cols, C.cols))
        for A, B in zip(lefts, rights, strict=True)
    ]
    for i, j in C.indices():
        pairs = [(A[i, k], B[k, j]) for A, B in factors for k in range(A.grid[1])]
        beside = [X.broadcast(i, j) for X in grids[2 * terms :]]
        C[i, j] = _sum_of(pairs, C[i, j], beside, finish, depth, density)
    return C


def _multiply(
    c: Block,
    *tiles: Block,
    terms: int,
    sparse: tuple[bool, bool],
    origin: Origin,
    finish: Any = None,
    **_: Any,
) -> Block:
    dtype = np.result_type(tiles[0].dtype, tiles[1].dtype)
    factors = [tile.astype(dtype, copy=False) for tile in tiles[: 2 * terms]]
    op, params = finish or (None, {})
    in_order = op is not None and op.sparse and not op.any_order
    pairs = zip(factors[::2], factors[1::2], strict=True)
    product = sparse_blas.product([sparse_blas.guarded(a, b, sparse) for a, b in pairs], in_order)
    if not blocks.is_zero(c):
        product = blocks.added(product, c)
    if op is None:
        return product
    if not op.as_stored:
        product = storage.compressed(product) if op.sparse else blocks.dense(product)
    if in_order and blocks.is_sparse(product):
        product.sort_indices()
    beside = [x if op.sparse else blocks.dense(x) for x in tiles[2 * terms :]]
    place = {"origin": origin} if op.positional else {}
    result: Block = op.kernel(product, *beside, **params, **place)
    return result


_product_op = partial(
    stored_op,
    out=_infer,
    flops=lambda c, *_, density, **__: FLOPS_PER_SPARSE_TERM * max(c.entries, density * c.size),
    result_bytes=lambda c, *_, density, **__: ENTRY_BYTES * density * c.size,
    blocks=_over_blocks,
)
_STACKED = _product_op(name="gemm", any_order=True, check=blas_checks.STACKED)(_multiply)
_FINISHED = _product_op(name="product")(_multiply)
_FINISHED_ANYHOW = _product_op(name="map_product", repeat="may differ")(_multiply)
