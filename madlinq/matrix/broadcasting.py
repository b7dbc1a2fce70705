"""NumPy's rules for several operands: broadcasting, ufuncs and ``@``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from madlinq.matrix import labels
from madlinq.matrix.calls import call
from madlinq.matrix.labels import Labels
from madlinq.ops.elemwise import SCALARS, Entrywise, Function
from madlinq.ops.programs.elemwise import elementwise
from madlinq.ops.programs.matmul import matmul
from madlinq.ops.programs.matmul_nonfinite import with_skipped_terms
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.stage import Expr

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix

Parts = tuple[LogicalExpr, int, tuple[Labels, ...]]
"""What a Matrix is made of: its expression, its number of dimensions, and its labels."""


def for_broadcasting(matrices: Sequence[Matrix]) -> tuple[list[LogicalExpr], tuple[Labels, ...]]:
    """The operands' expressions, with vectors turned into rows if they meet a matrix, and the
    labels of each axis of the result."""
    try:
        shape = np.broadcast_shapes(*(x.shape for x in matrices))
    except ValueError:
        shapes = " and ".join(str(x.shape) for x in matrices)
        raise ValueError(f"shapes {shapes} cannot be broadcast together") from None
    exprs = [x._logical.viewed(TRANSPOSED if 0 < x.ndim < len(shape) else 0) for x in matrices]
    return exprs, labels.broadcast([x._labels for x in matrices], shape)


def stretches(part: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether an array of shape ``part`` can be broadcast to ``shape``."""
    pairs = zip(part[::-1], shape[::-1], strict=False)
    return len(part) <= len(shape) and all(mine in (1, theirs) for mine, theirs in pairs)


def by_entries(ufunc: np.ufunc | Entrywise, operands: Sequence[Any]) -> list[Parts]:
    """Each result of a ufunc of matrices and scalars."""
    exprs, ids = for_broadcasting([x for x in operands if not isinstance(x, SCALARS)])
    scalars: list[Any] = [x if isinstance(x, SCALARS) else None for x in operands]

    functions: list[Function] = [ufunc]
    if isinstance(ufunc, np.ufunc) and ufunc.nout > 1:
        functions = [(ufunc, k) for k in range(ufunc.nout)]
    return [(call(partial(entrywise, f, scalars), *exprs), len(ids), ids) for f in functions]


def entrywise(function: Function, scalars: Sequence[Any], cluster: Cluster, *given: Expr) -> Expr:
    """The matrices take the places of ``None`` among the scalars."""
    rest = iter(given)
    return elementwise(function, [next(rest) if x is None else x for x in scalars], cluster)


def product(A: Matrix, B: Matrix) -> Parts:
    if not (A.ndim and B.ndim) or A.shape[-1] != B.shape[0]:
        raise ValueError(f"shapes {A.shape} and {B.shape} cannot be multiplied as matrices")
    labels.common(A._labels[-1], B._labels[0])
    turn = TRANSPOSED if A.ndim == 1 else 0
    expr = call(multiplied, A._logical.viewed(turn), B._logical)
    return expr.viewed(turn), A.ndim + B.ndim - 2, A._labels[:-1] + B._labels[1:]


def multiplied(cluster: Cluster, a: Expr, b: Expr) -> Expr:
    # NumPy adds in single precision, and rounds only the whole sum to half.
    half = np.result_type(a.stored.dtype, b.stored.dtype) == np.float16
    if half:
        a, b = (elementwise(np.dtype(np.float32), [x], cluster) for x in (a, b))
    expr = matmul(a, b, cluster)
    expr = with_skipped_terms(expr, *expr.stage.inputs)
    return elementwise(np.dtype(np.float16), [expr], cluster) if half else expr
