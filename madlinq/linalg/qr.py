"""The QR factorisation, and ``Qᴴ B`` without ``Q``."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, Literal, overload

import numpy as np

from madlinq import client
from madlinq.linalg.operands import planar, prepared
from madlinq.matrix import Matrix, labelled
from madlinq.ops.checking.claims import Equation, Factor, Isometry
from madlinq.ops.copying import recut, selected
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.dtypes import inexact
from madlinq.ops.programs.retiling import for_dense_work, retile
from madlinq.ops.qr import householder
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import CONJUGATED, TRANSPOSED, Axis, Layout

_SMALL_BYTES = 2 << 20
"""A tile up to this size is reflected whole, and a larger one block by block."""


@overload
def qr(
    A: Any, mode: Literal["reduced", "economic"] = ..., *, check_finite: bool = ...
) -> tuple[Matrix, Matrix]: ...
@overload
def qr(A: Any, mode: Literal["r"], *, check_finite: bool = ...) -> Matrix: ...
def qr(A: Any, mode: str = "reduced", *, check_finite: bool = True) -> Any:
    """``Q`` with orthonormal columns and upper triangular ``R``, such that ``A = Q R``.

    For ``A`` of shape ``(m, n)`` and ``k = min(m, n)``, they have shapes ``(m, k)`` and ``(k, n)``.
    ``mode="r"`` gives ``R`` alone; in either mode ``Q`` costs nothing unless it is computed. The
    diagonal of ``R`` is real and not negative, so the signs do not depend on the tiling.
    """
    if mode not in ("reduced", "economic", "r"):
        raise ValueError(f"mode is 'reduced' (or 'economic') or 'r', not {mode!r}")
    A = planar(A)
    a, given = _panelled(A, inexact(A.dtype), check_finite)
    r = _triangle_layout(given)
    layouts = [r] if mode == "r" else [r, Layout(given.rows, r.rows, r.dtype)]
    R, *Q = Stage.call(QR, [a], {"layouts": layouts, "check": check_finite}, layouts).exprs()
    triangle = labelled(Matrix(R, 2), None, A.col_labels)
    return (labelled(Matrix(Q[0], 2), A.row_labels), triangle) if Q else triangle


def triangulate(A: Matrix, B: Matrix, check_finite: bool = True) -> tuple[Matrix, Matrix]:
    """``R`` and ``Qᴴ B``. Each reflector is dropped as soon as it has met both matrices."""
    dtype = inexact(A.dtype, B.dtype)
    a, given = _panelled(A, dtype, check_finite)
    B = B._with(for_dense_work(B._expr, client.likely_cluster()))
    r, sides = _triangle_layout(given), B._expr.layout.cols
    b = retile(prepared(B, dtype, "b", check_finite)._expr, _split(a.layout.rows), _split(sides))
    layouts = [r, Layout(r.rows, sides, dtype)]
    R, C = Stage.call(QR, [a, b], {"layouts": layouts, "check": check_finite}, layouts).exprs()
    return Matrix(R, 2), Matrix(C, B.ndim)


def _qr(A: Tiles, B: Tiles | None = None, *, layouts: list[Layout], check: bool) -> list[Tiles]:
    strip = _is_strip(A.rows, A.cols)
    panels, R = householder.factor_strip(A, check) if strip else householder.factor(A)
    results = [R]
    if B is not None:
        C = householder.project(panels, B)
        results.append(selected(C, range(R.shape[0]), range(C.shape[1]), layouts[1]))
    elif len(layouts) > 1:
        results.append(householder.form_q(panels, Layout(_split(A.rows), A.cols, A.dtype)))
    return [recut(X, to.rows, to.cols) for X, to in zip(results, layouts, strict=True)]


def _claims(stage: Stage) -> list[Equation | Isometry]:
    """``Rᴴ Qᴴ = Aᴴ``, since errors are small by columns; without ``Q``, ``Rᴴ R = Aᴴ A``."""
    inputs, outputs = tuple(map(Factor, stage.inputs)), tuple(map(Factor, stage.exprs()))
    layout = stage.inputs[0].layout
    short, long = sorted(layout.shape)
    flops = multiply_adds(short * short * (long - short / 3), layout)
    if len(inputs) == len(outputs):
        return [Isometry(inputs, outputs, flops)]
    R, Q, A = (Factor(x.expr.viewed(TRANSPOSED | CONJUGATED)) for x in outputs + inputs)
    return [Isometry(inputs, outputs[:1], flops), Equation((R, Q), A, "factors", 2 * flops)]


QR = Program(_qr, Tiles, check=_claims)


def _triangle_layout(given: Layout) -> Layout:
    inner = householder.inner_axis(given.rows, given.cols)
    layout = Layout(inner, given.cols, given.dtype)
    below = np.less_equal.outer(given.cols.starts[1:], inner.starts[:-1]).T
    return layout.with_empty(below)


def _panelled(A: Matrix, dtype: np.dtype[Any], check_finite: bool) -> tuple[Expr, Layout]:
    """``A`` in the tiles that the reflectors need, and the layout that the results follow."""
    given = replace(for_dense_work(A._expr, client.likely_cluster()).layout, dtype=dtype)
    limit = min(_SMALL_BYTES, client.likely_cluster().block_bytes)
    whole = given.rows.tile * given.cols.tile * dtype.itemsize <= limit
    rows, cols = _split(given.rows, whole), _split(given.cols, whole)
    tall = cols.length <= rows.length
    short, long = (cols, rows) if tall else (rows, cols)
    if short.tile > 2 * long.tile:
        # Square tiles as wide as these would be far larger than they are.
        edge = math.isqrt(short.tile * long.tile)
        short, long = (Axis.regular(axis.length, edge, edge) for axis in (short, long))
        given = replace(given, rows=long if tall else short, cols=short if tall else long)
    # The diagonal must run through square tiles, though the last may go on beyond its end.
    beyond = [start for start in long.starts if start >= short.length]
    long = _between([*short.starts[:-1], *beyond])
    rows, cols = (long, short) if tall else (short, long)
    if _is_strip(rows, cols) and not whole and _is_strip(given.rows, given.cols):
        rows = given.rows
    A = A._with(retile(A._expr, rows, cols))
    return prepared(A, dtype, "A", check_finite and not _is_strip(rows, cols))._expr, given


def _is_strip(rows: Axis, cols: Axis) -> bool:
    """Whether there is one column of blocks, each so tall as to be a leaf of the tree alone."""
    heights = [height for cut in rows.cuts for height in cut]
    narrow = cols.block == cols.length > 0
    return narrow and min(heights[:-1] or heights, default=0) >= 4 * cols.length


def _split(axis: Axis, whole: bool = False) -> Axis:
    """An axis whose tiles are single blocks: the blocks of this one, or its ``whole`` tiles."""
    lengths = (length for cut in axis.cuts for length in cut)
    return _between(list(axis.starts if whole else accumulate(lengths, initial=0)))


def _between(starts: list[int]) -> Axis:
    return Axis.of((end - start,) for start, end in pairwise(starts))
