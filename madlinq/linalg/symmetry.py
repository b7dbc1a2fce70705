"""Refusing to take a matrix for Hermitian when its other triangle says that it is not."""

from __future__ import annotations

import numpy as np

from madlinq.matrix import Matrix
from madlinq.ops.blocks import Dense
from madlinq.ops.dense.symmetrize import completed
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.mapping import map_tiles


def agreement(A: Matrix, lower: Matrix) -> Matrix:
    """The number 1, which fails to compute if ``A`` is at odds with its ``lower`` triangle.

    Zeros and NaN above the diagonal are places that were never filled in.
    """
    A, hermitian = Matrix(A._expr, 2), Matrix(completed(lower._expr), 2)
    gap, largest = (abs(A - hermitian) * (A != 0)).max(), abs(hermitian).max()
    return Matrix(map_tiles(_require_small, [gap._expr, largest._expr], {})[0], 0)


@tile_op(pure=True, name="check_symmetry")
def _require_small(gap: Dense, largest: Dense) -> Dense:
    # Generous, for the computed inverse of a symmetric matrix is only so symmetric.
    if gap[0, 0] > np.finfo(gap.dtype).eps ** (1 / 3) * largest[0, 0]:
        raise ValueError(
            f"A is not symmetric or Hermitian: an entry is {gap[0, 0]:.3g} away from its mirror "
            "image. To use one triangle alone, pass lower=True or lower=False to eigh"
        )
    return np.ones_like(gap)
