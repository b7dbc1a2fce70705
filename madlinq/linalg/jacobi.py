"""The block Jacobi preconditioner."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.counts import count
from madlinq.linalg.operands import prepared, require_square
from madlinq.matrix import Matrix, labelled, program
from madlinq.ops import (
    ENTRY_BYTES,
    Axis,
    Cluster,
    Layout,
    Origin,
    Tiles,
    blocks,
    inexact,
    recut,
    tile_op,
)

_LARGEST = 512


def block_jacobi(A: Any, size: int) -> Matrix:
    """The sparse inverse of the blocks of this ``size`` along the diagonal of ``A``, for ``M=``.

    Let a block be the unknowns of one node of a mesh, or of a few. It has at most 512.
    """
    A, size = require_square(A), count("size", size)
    if size > _LARGEST:
        raise ValueError(f"size must be at most {_LARGEST}, not {size}; use a factor as M instead")
    inverse = _block_jacobi(prepared(A, inexact(A.dtype), "A", check_finite=True), size)
    return labelled(inverse, A.col_labels, A.row_labels)


def _inverses(A: Layout | Tiles, size: int, cluster: Cluster) -> Layout:
    rows = min(A.rows.block, A.cols.block, cluster.block_bytes // (2 * ENTRY_BYTES * size))
    edge = size * max(1, rows // size)
    axis = Axis.regular(A.shape[0], edge, edge)
    layout = Layout(axis, axis, A.dtype, True, nnz=A.shape[0] * size)
    return layout.with_empty(~np.eye(axis.count, dtype=bool))


@program(pure=True, axes="..", fills=False, out=_inverses)
def _block_jacobi(A: Tiles, size: int, cluster: Cluster) -> Tiles:
    layout = _inverses(A, size, cluster)
    A, out = recut(A, layout.rows, layout.cols), Tiles.of(layout)
    for i in range(A.grid[0]):
        out[i, i] = _invert(A[i, i], size=size)
    return out


@tile_op(pure=True, name="block_jacobi", sparse=True, out=lambda A, size: A.fresh(sparse=True))
def _invert(A: Any, size: int, origin: Origin) -> Any:
    from scipy.sparse import bsr_array

    given, n = blocks.csr(A).tocoo(), A.shape[0]
    number, inside = -(-n // size), given.row // size == given.col // size
    stack = np.zeros((number * size, size), A.dtype)
    stack[given.row[inside], given.col[inside] % size] = given.data[inside]
    padding = np.arange(n, number * size)
    stack[padding, padding % size] = 1
    stack = stack.reshape(number, size, size)
    if (singular := np.flatnonzero(np.linalg.slogdet(stack)[0] == 0)).size:
        row = origin[0] + singular[0] * size
        raise np.linalg.LinAlgError(f"the block on the diagonal at row {row} is singular")
    places = np.arange(number + 1)
    return bsr_array((np.linalg.inv(stack), places[:-1], places)).tocsr()[:n, :n]
