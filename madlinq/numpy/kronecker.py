"""The Kronecker product. A tile of it is some entries of ``A`` times all of ``B``, or one entry
times a part of ``B``."""

from __future__ import annotations

from itertools import product

import numpy as np

from madlinq.matrix import Matrix, planned, program, tile_op
from madlinq.ops import Axis, Block, Cluster, Layout, Tiles, TileType, blocks, choose_axes
from madlinq.plan.sparse_tiling import sparse_axes


@planned(pure=True)
def kronecker(A: Matrix, B: Matrix, cluster: Cluster) -> Matrix:
    """Of two matrices that are not empty, and are both sparse or both dense."""
    shape = A.shape[0] * B.shape[0], A.shape[1] * B.shape[1]
    if A.sparse:
        axes = sparse_axes(shape, A.layout.entries * B.layout.entries, None, None, cluster)
    else:
        axes = choose_axes(shape, np.result_type(A.dtype, B.dtype), cluster=cluster)
    rows, cols = (-(-axis.length // axis.blocks) for axis in axes)
    left, right = (max(1, rows // B.shape[0]), max(1, cols // B.shape[1])), (rows, cols)
    made: Matrix = _kron(A.retile(left, left), B.retile(right, right))
    return made


def _layout(A: Layout, B: Layout) -> Layout:
    rows, cols = (
        Axis.of((sum(m) * sum(n),) for m, n in product(a.cuts, b.cuts))
        for a, b in ((A.rows, B.rows), (A.cols, B.cols))
    )
    nnz = A.entries * B.entries if A.sparse else None
    layout = Layout(rows, cols, np.result_type(A.dtype, B.dtype), A.sparse, nnz=nnz)
    # A dense zero times an infinity is NaN, so only sparse tiles are skipped.
    return layout.with_empty(~np.kron(~A.empty_mask(), ~B.empty_mask()) & A.sparse)


@program(pure=True, axes="ij,kl", fills=False, weight="map", out=_layout)
def _kron(A: Tiles, B: Tiles) -> Tiles:
    layout = _layout(A.layout(), B.layout())
    out = Tiles.of(layout)
    for i, j in out.indices():
        if not layout.is_empty(i, j):
            (m, p), (n, q) = divmod(i, B.grid[0]), divmod(j, B.grid[1])
            out[i, j] = _kron_tile(A[m, n], B[p, q])
    return out


def _form(a: TileType, b: TileType) -> TileType:
    rows, cols = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    return TileType((rows,), (cols,), np.result_type(a.dtype, b.dtype), a.sparse)


@tile_op(pure=True, name="kron", out=_form, sparse=True)
def _kron_tile(a: Block, b: Block) -> Block:
    if not blocks.is_sparse(a):
        return np.kron(a, b)
    from scipy.sparse import kron

    return blocks.csr(kron(a, b, "csr"), dtype=np.result_type(a.dtype, b.dtype))
