"""What factorisations and solvers ask of their operands."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from madlinq.counts import count
from madlinq.matrix import Matrix, as_matrix, common_labels, labelled, require_finite, zeros

Read = Literal["all", "lower", "upper"]
"""A matrix that is read from one triangle is positive definite."""


class SlogdetResult(NamedTuple):
    sign: Matrix
    logabsdet: Matrix


def part_to_read(assume_a: str, lower: bool) -> Read:
    if assume_a in ("pos", "positive definite"):
        return "lower" if lower else "upper"
    if assume_a not in ("gen", "general"):
        raise ValueError(f"assume_a is 'gen' or 'pos', not {assume_a!r}")
    return "all"


def settled(seed: Any) -> int:
    """A seed that is the same in every job. ``None`` or a generator is drawn from now."""
    if hasattr(seed, "__index__") and not np.ndim(seed):
        return count("seed", seed, least=0)
    return int(np.random.default_rng(seed).integers(2**63))


def planar(A: Any) -> Matrix:
    matrix = as_matrix(A)
    if matrix.ndim != 2:
        raise ValueError(f"expected a matrix of two dimensions, but the shape is {matrix.shape}")
    return matrix


def require_square(A: Any) -> Matrix:
    matrix = as_matrix(A)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected a square matrix, but the shape is {matrix.shape}")
    return matrix


def require_system(A: Any, b: Any) -> tuple[Matrix, Matrix]:
    left, right = require_square(A), as_matrix(b)
    if right.shape[:1] != left.shape[:1]:
        raise ValueError(f"shapes {left.shape} and {right.shape} do not make a linear system")
    return left, right


def dense_block(A: Matrix) -> tuple[int, ...]:
    """``A.block``, or less if ``A`` is sparse and such a block is too large to fill in."""
    return tuple(map(min, A.block, zeros(A.shape, dtype=A.dtype).block)) if A.sparse else A.block


def solution(x: Matrix, A: Matrix, b: Matrix) -> Matrix:
    """``x`` with the labels that it has as the solution of ``A x = b``."""
    common_labels(A.row_labels, b.row_labels)
    return labelled(x, A.col_labels, b.col_labels)


def prepared(
    A: Matrix,
    dtype: np.dtype[Any],
    name: str,
    check_finite: bool,
    part: Any = "all",
    mirrored: bool = False,
) -> Matrix:
    """``A`` as ``dtype``, of which ``part`` is fit for LAPACK and the rest must not be read."""
    return require_finite(A, dtype, name, part, mirrored) if check_finite else A.astype(dtype)
