"""The Hermitian matrix that a lower triangle stands for. A sparse one stays sparse."""

from __future__ import annotations

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage


def completed(expr: Expr) -> Expr:
    """The axes must be cut alike. Imaginary parts on the diagonal are ignored, as in LAPACK."""
    empty = np.tril(expr.layout.empty_mask())
    layout = expr.layout.with_empty(empty | empty.T)
    return Expr(Stage.call(_COMPLETE, [expr], out=[layout]))


def complete(A: Tiles) -> Tiles:
    for i, j in A.indices():
        if i < j:
            A[i, j] = A[j, i].H
        elif i == j and not A[i, i].is_zero:
            A[i, i] = _hermitian(A[i, i])
    return A


_COMPLETE = Program(complete, Tiles, "map", check=RECOMPUTE, reads_all=lambda _: False)


@tile_op(pure=True, blocks=complete, sparse=True)
def _hermitian(a: Block) -> Block:
    below: Block
    diagonal: Block
    if blocks.is_sparse(a):
        from scipy.sparse import diags_array, tril

        below, diagonal = tril(a, -1, "csr"), diags_array(a.diagonal().real)
    else:
        below, diagonal = np.tril(a, -1), np.diag(a.diagonal().real)
    return below + below.conj().T + diagonal
