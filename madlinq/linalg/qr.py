"""The QR factorisation, and ``Qᴴ B`` without ``Q``."""

from __future__ import annotations

from typing import Any, Literal, overload

from madlinq.linalg.operands import dense_block, planar, prepared
from madlinq.matrix import Matrix, labelled, planned, program
from madlinq.ops import (
    Axis,
    Equation,
    Factor,
    Isometry,
    Layout,
    Tiles,
    inexact,
    multiply_adds,
    recut,
    selected,
    subdivided,
)
from madlinq.ops.qr import householder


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
    R, *Q = _by_shape(A.astype(inexact(A.dtype)), None, mode != "r", bool(check_finite))
    R = labelled(R, None, A.col_labels)
    return (labelled(Q[0], A.row_labels), R) if Q else R


def triangulate(A: Matrix, B: Matrix, check_finite: bool = True) -> tuple[Matrix, Matrix]:
    """``R`` and ``Qᴴ B``. Each reflector is dropped as soon as it has met both matrices."""
    columns = prepared(B, inexact(A.dtype, B.dtype), "b", check_finite)
    columns = columns if B.ndim == 2 else columns[:, None]
    R, C = _by_shape(A.astype(columns.dtype), columns, False, bool(check_finite))
    return R, C if B.ndim == 2 else C[:, 0]


@planned(pure=True)
def _by_shape(A: Matrix, B: Matrix | None, with_q: bool, check_finite: bool) -> Any:
    """``R``, and then ``Qᴴ B`` or ``Q`` if either is asked for."""
    (m, n), (height, width) = A.shape, dense_block(A)
    if width == n and height >= min(m, 4 * n) > 0 and (B is None or B.shape[1] <= n):
        return _tsqr(A, B, with_q, check_finite)
    return _qr(prepared(A, A.dtype, "A", check_finite), B, with_q)


def _layouts(A: Layout | Tiles, B: Layout | Tiles | None, with_q: bool, *_: Any) -> list[Layout]:
    inner = householder.inner_axis(A.rows, A.cols)
    R = Layout(inner, A.cols, A.dtype, empty="below" if inner.count > 1 else "none")
    if B is not None:
        return [R, Layout(inner, B.cols, A.dtype)]
    return [R, Layout(A.rows, inner, A.dtype)] if with_q else [R]


def _check(results: Any, A: Any, B: Any, with_q: bool, *_: Any) -> list[Equation | Isometry]:
    """``Rᴴ Qᴴ = Aᴴ``, since errors are small by columns; without ``Q``, ``Rᴴ R = Aᴴ A``."""
    short, long = sorted(A.shape)
    flops = multiply_adds(short * short * (long - short / 3), A)
    if B is not None:
        return [Isometry((Factor(A), Factor(B)), tuple(map(Factor, results)), flops)]
    R = results[0] if with_q else results
    claims: list[Equation | Isometry] = [Isometry((Factor(A),), (Factor(R),), flops)]
    if with_q:
        factors = Factor(R.H), Factor(results[1].H)
        claims.append(Equation(factors, Factor(A.H), "factors", 2 * flops))
    return claims


_DECLARED: Any = {"pure": True, "name": "qr", "fills": True, "out": _layouts, "check": _check}


@program(axes="ij,ik", square_diagonal=True, holds=8, **_DECLARED)
def _qr(A: Tiles, B: Tiles | None, with_q: bool) -> list[Tiles]:
    return _results(*householder.factor(A), A.rows, B, _layouts(A, B, with_q))


@program(axes="ij,ik", whole="j", holds=6, **_DECLARED)
def _tsqr(A: Tiles, B: Tiles | None, with_q: bool, check_finite: bool) -> list[Tiles]:
    """One column of tall blocks is read where it lies. One block is one call of LAPACK."""
    layouts, (m, n) = _layouts(A, B, with_q), A.shape
    if min([height for cut in A.rows.cuts for height in cut][:-1], default=n) < n:
        A = recut(A, Axis.regular(m, edge := max(A.rows.block, n), edge), A.cols)
    return _results(*householder.factor_strip(A, check_finite), subdivided(A.rows, 1), B, layouts)


def _results(
    panels: list[list[householder.Reflection]],
    R: Tiles,
    rows: Axis,
    B: Tiles | None,
    layouts: list[Layout],
) -> list[Tiles]:
    """From the reflections, which act on tiles of these ``rows``."""
    results = [R]
    if B is not None:
        C = householder.project(panels, recut(B, rows, subdivided(B.cols, 1)))
        results.append(selected(C, range(R.shape[0]), range(C.shape[1]), layouts[1]))
    elif len(layouts) > 1:
        results.append(householder.form_q(panels, Layout(rows, R.cols, R.dtype)))
    return [recut(X, to.rows, to.cols) for X, to in zip(results, layouts, strict=True)]
