"""Expressions that are cheaper to apply term by term than to form, such as ``S - S.mean(0)``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.linalg import operator_terms as terms
from madlinq.linalg.operator_terms import IDENTITY, Term
from madlinq.matrix import Matrix, last_operation, ones, program
from madlinq.ops import Dense, Layout, Tiles, blocks, tile_op

_DEEPEST = 8
_LEAST_GAIN = 2
"""A formed matrix is the more accurate, so it stays unless it has so many times more entries."""


def unformed(A: Matrix, depth: int = _DEEPEST) -> Term:
    """``A`` as a term. It has no labels."""
    whole: Term = "matrix", A.with_labels(None)
    # Booleans saturate and narrow integers wrap, so their sums and products are not linear.
    if depth and A.size and (A.dtype.kind in "fc" or A.dtype == np.int64):
        parts = _expanded(A, depth - 1)
        if parts and _LEAST_GAIN * terms.entries(parts) < A.layout.entries:
            return parts
    return whole


def _expanded(A: Matrix, depth: int) -> Term | None:
    function, operands = last_operation(A)
    if function is np.eye:
        return IDENTITY
    if function is np.matmul:
        return "product", *(unformed(x, depth) for x in operands)
    if function is np.negative:
        return "product", ("scalar", -1), unformed(operands[0], depth)
    if function not in (np.add, np.subtract, np.multiply, np.divide):
        return None
    (x, y), full = operands, [np.shape(x) == A.shape for x in operands]
    if function in (np.add, np.subtract):
        sign = 1 if function is np.add else -1
        if full[0] != full[1] and (x if full[0] else y).sparse:
            S, line = (x, _times(-sign, y, A)) if full[0] else (_times(sign, y, A), -x)
            return _centred(S.astype(A.dtype), _times(1, line, A))
        left, right = (_stretched(x, A, depth) for x in operands)
        return "sum", left, right if sign > 0 else ("product", ("scalar", -1), right)
    if function is np.multiply and full[1]:
        (x, y), full = (y, x), full[::-1]
    if full != [True, False]:
        return None
    scale = _times(1, y, A)
    if function is np.divide:
        with np.errstate(divide="ignore"):
            scale = 1 / scale
    if not isinstance(scale, Matrix):
        return ("product", ("scalar", scale), unformed(x, depth)) if np.isfinite(scale) else None
    if len(scale) == 1:
        return "product", unformed(x, depth), ("diagonal", _column(scale.T, A.shape[1], A))
    return "product", ("diagonal", _column(scale, len(A), A)), unformed(x, depth)


def _times(sign: int, x: Any, A: Matrix) -> Any:
    """``sign x`` in the dtype of ``A``, where it cannot wrap."""
    x = x.astype(A.dtype) if isinstance(x, Matrix) else A.dtype.type(x)
    return x if sign > 0 else -x


def _column(x: Any, length: int, A: Matrix) -> Matrix:
    """A dense column of this length, from a column or a number."""
    column: Matrix = x + 0 * ones((length, 1), A.dtype)
    return column


def _stretched(x: Any, A: Matrix, depth: int) -> Term:
    """``x`` broadcast to the shape of ``A``."""
    if np.shape(x) == A.shape:
        return unformed(x, depth)
    down, across = (x, 1) if np.shape(x)[:1] == (len(A),) else (1, np.transpose(x))
    left, right = _column(down, len(A), A), _column(across, A.shape[1], A)
    return "product", ("matrix", left), ("matrix", right.T)


def _centred(S: Matrix, line: Any) -> Term:
    """``S − line``, for a sparse matrix and a row, a column or a number, without cancellation.

    A column that is mostly stored is filled in, and the mean is taken from its entries. In any
    other, half the entries of the result are as large as the mean, which so cannot dwarf them.
    """
    if np.shape(line)[:1] == (len(S),) and len(S) > 1:
        return terms.adjoint(_centred(S.H, line.H))
    row = _column(np.transpose(line), S.shape[1], S).T
    full = _column(S.count_nonzero(axis=0, keepdims=True).T, S.shape[1], S).T.real > len(S) / 2
    rest = "product", ("matrix", ones((len(S), 1), S.dtype)), ("matrix", -row * ~full)
    return "sum", ("matrix", _less(S, row * full)), rest


def _as_sparse(S: Layout, _: Layout) -> Layout:
    return replace(S, empty="none")


@program(pure=True, name="centre", axes="ij,.j", fills=False, weight="map", out=_as_sparse)
def _less(S: Tiles, row: Tiles) -> Tiles:
    for i, j in S.indices():
        S[i, j] = _subtract(S[i, j], row[0, j])
    return S


@tile_op(pure=True, name="centre", blockwise="elements", sparse=True)
def _subtract(S: Any, row: Dense) -> Any:
    columns, height = np.flatnonzero(row), S.shape[0]
    starts = len(columns) * np.arange(height + 1)
    parts = np.tile(row[0, columns], height), np.tile(columns, height), starts
    return blocks.csr(S) - blocks.csr(parts, shape=S.shape)
