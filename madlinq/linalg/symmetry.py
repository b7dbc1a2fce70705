"""The Hermitian matrix that a triangle stands for, and refusing one that the other belies."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.operands import prepared
from madlinq.matrix import Matrix, program, zeros
from madlinq.ops import Dense, Layout, Tiles, blocks, inexact, tile_op
from madlinq.ops.dense.products import mirror


def lower_triangle(A: Matrix, lower: bool | None) -> tuple[Matrix, Matrix | int]:
    """The finite lower triangle that ``A`` stands for, and a 1 that fails if that is in doubt."""
    A, dtype = A.with_labels(None), inexact(A.dtype)
    if not A.size:
        return zeros(A.shape, dtype=dtype), 1
    if lower is not None and not lower:
        return prepared(A, dtype, "A", True, "upper").H, 1
    L = prepared(A, dtype, "A", True, "lower")
    if lower:
        return L, 1
    # Zeros and NaN above the diagonal are places that were never filled in.
    H = hermitian(L)
    return L, _require_small((abs(A - H) * (A != 0)).max(), abs(H).max())


def _mirrored(A: Layout) -> Layout:
    empty = np.tril(A.empty_mask())
    return A.like(sparse=A.sparse, nnz=A.nnz, estimated=A.estimated).with_empty(empty | empty.T)


@program(pure=True, axes="ii", fills=False, weight="map", out=_mirrored)
def hermitian(A: Tiles) -> Tiles:
    """From the lower triangle. Imaginary parts on the diagonal are ignored, as in LAPACK."""
    for i, j in A.indices():
        if i < j:
            A[i, j] = A[j, i].H
        elif i == j and not A[i, i].is_zero:
            A[i, i] = _hermitian(A[i, i])
    return A


@tile_op(pure=True, blocks=hermitian, overwrites=(0,), sparse=True)
def _hermitian(a: Any) -> Any:
    if blocks.is_sparse(a):
        from scipy.sparse import diags_array, tril

        below = tril(a, -1, "csr")
        return below + below.conj().T + diags_array(a.diagonal().real)
    a = mirror.kernel(a)
    np.fill_diagonal(a, a.diagonal().real)
    return a


@tile_op(pure=True, name="check_symmetry", blockwise="elements")
def _require_small(gap: Dense, largest: Dense) -> Dense:
    # Generous, for the computed inverse of a symmetric matrix is only so symmetric.
    if gap[0, 0] > np.finfo(gap.dtype).eps ** (1 / 3) * largest[0, 0]:
        raise ValueError(
            f"A is not symmetric or Hermitian: an entry is {gap[0, 0]:.3g} away from its mirror "
            "image. To use one triangle alone, pass lower=True or lower=False to eigh"
        )
    return np.ones_like(gap)
