"""Eigenvalues and eigenvectors of a Hermitian matrix, and the parts that ``svd`` shares."""

from __future__ import annotations

from functools import partial, reduce
from operator import add
from typing import Any, cast

import numpy as np

from madlinq.linalg.cholesky import cholesky
from madlinq.linalg.lanczos import Goal
from madlinq.linalg.operands import require_square
from madlinq.linalg.operators import LinearOperator, formed
from madlinq.linalg.shift_invert import SpectrumPart, chosen, modes
from madlinq.linalg.stedc import eigenpairs
from madlinq.linalg.symmetry import hermitian, lower_triangle
from madlinq.linalg.top_k import Triplets, deflated
from madlinq.linalg.triangular import solve_triangular
from madlinq.linalg.tridiagonalize import from_panels, panel_width, to_panels, tridiagonalize
from madlinq.matrix import Matrix, common_labels, labelled, planned, program
from madlinq.ops import Axis, Cluster, Equation, Factor, Layout, Tiles, inexact, multiply_adds
from madlinq.ops.spectral.drivers import heevd, spectrum
from madlinq.ops.spectral.panels import invariants, weights
from madlinq.ops.spectral.secular import values_alone


def eigh(
    A: Any, k: int | None = None, *, b: Any = None, lower: bool | None = None,
    which: str | None = None, sigma: float | None = None,
    tol: float | None = None, maxiter: int = 2000, seed: int | None = 0,
) -> tuple[Matrix, Matrix]:  # fmt: skip
    """Ascending eigenvalues ``w`` and orthonormal columns ``V``, such that ``A V = V diag(w)``.

    With a positive definite ``b``, ``A V = b V diag(w)`` and ``Vᴴ b V = I``. With ``lower``, just
    that triangle of each is read. Without, the upper one must mirror the lower, or be left empty.

    With ``k``, only so many are found, by iterating as ``svd`` does. ``which`` is ``"largest"``, by
    default, ``"smallest"``, or ``"magnitude"`` for the largest in size. Given a shift ``sigma``, it
    is ``"nearest"``, by default, or the nearest ``"above"`` or ``"below"``. A shift needs a matrix
    to factor; otherwise ``A`` may be a ``LinearOperator``.
    """
    A = A if isinstance(A, LinearOperator) else require_square(A)
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"expected a square matrix, but the shape is {A.shape}")
    labels, goal = common_labels(A.row_labels, A.col_labels), Goal.of(A, k, tol, maxiter, seed)
    part, one = SpectrumPart.of(which, sigma), cast("Any", 1)
    if b is not None:
        if (b := formed(b)).shape != A.shape:
            raise ValueError(f"b has shape {b.shape}, but A has {A.shape}")
        labels = common_labels(labels, common_labels(b.row_labels, b.col_labels))
        b, one = lower_triangle(b.astype(inexact(A.dtype, b.dtype)), lower)
    given = LinearOperator(A) if goal.suits(A) else None
    if given and given.term[0] != "matrix" and lower is None and sigma is None:
        w, V = modes(given, None if b is None else hermitian(b), goal, part)
        return w * one, labelled(V * (phases(V) * one), labels)
    if given and given.term[0] != "matrix" and isinstance(A, LinearOperator):
        raise TypeError("sigma= and lower= need a matrix, and not a LinearOperator")
    A, also = lower_triangle(formed(A).astype(A.dtype if b is None else b.dtype), lower)
    one = one * also
    if given and (A.sparse or part.which != "smallest"):
        w, V = modes(LinearOperator(hermitian(A)), None if b is None else hermitian(b), goal, part)
    elif k and b is None and part.which == "largest":
        V, w, _ = deflated(hermitian(A), goal, _descending)
        w, V = w[::-1], V[:, ::-1]
    else:
        V, w = _eigh(A) if b is None or not A.size else _generalised(A, b)
        if goal.k < len(A):
            w, V = chosen(w, V, goal, part)
    return w * one, labelled(V * (phases(V) * one), labels)


def _generalised(A: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """From the lower triangles, by way of ``L⁻¹ A L⁻ᴴ``, where ``b = L Lᴴ``."""
    L = cholesky(b, check_finite=False)
    solve = partial(solve_triangular, check_finite=False)
    w, Y = eigh(solve(L, solve(L, hermitian(A), lower=True).H, lower=True), lower=True)
    return solve(L.H, Y, lower=False), w


def eigvalsh(A: Any, *, lower: bool | None = None) -> Matrix:
    """The eigenvalues that ``eigh`` gives, for a third of its arithmetic."""
    A = require_square(A)
    common_labels(A.row_labels, A.col_labels)
    A, one = lower_triangle(A, lower)
    w: Matrix = all_values(A, True) * one if A.size else eigh(A)[0]
    return w


def phases(V: Matrix) -> Matrix:
    """For each column, the factor of size 1 that makes a weighted sum of it positive.

    LAPACK's signs follow the tiling and the rounding, so two jobs' factors might not fit. The
    weights are irregular, because plain sums and first entries are often zero but for rounding.
    """
    sums = np.random.default_rng(0).uniform(1, 2, len(V)).astype(np.finfo(V.dtype).dtype) @ V
    result: Matrix = np.sign(sums.conj()) + (sums == 0)
    return result


def _descending(A: Matrix) -> Triplets:
    w, V = eigh(A, lower=True)
    return V[:, ::-1], w[::-1], V[:, ::-1].H


@planned(pure=True)
def _eigh(A: Matrix, cluster: Cluster) -> tuple[Matrix, Matrix]:
    V, w = _heev(A, panel_width(A.layout, cluster))
    return V, w[:, 0]


@planned(pure=True)
def all_values(A: Matrix, eigen: bool, cluster: Cluster) -> Any:
    """The eigenvalues, or else the singular values."""
    return _values(A, panel_width(A.layout, cluster), eigen)[0][:, 0]


def factor_layouts(A: Layout | Tiles, *_: Any) -> list[Layout]:
    """Those of ``U``, ``s`` and ``Vh``."""
    inner = min(A.rows, A.cols, key=lambda axis: axis.length)
    values = Layout(inner, Axis.whole(1), np.finfo(A.dtype).dtype)
    return [Layout(A.rows, inner, A.dtype), values, Layout(inner, A.cols, A.dtype)]


def flops(A: Layout, per_cube: float) -> float:
    return multiply_adds(per_cube * A.shape[0] * A.shape[1] * min(A.shape), A)


def _is_eigh(results: Any, A: Any, _: int) -> Equation:
    """``V diag(w) Vᴴ = A``"""
    V, w = results
    factors = Factor(V), Factor(w, "diagonal"), Factor(V.H)
    return Equation(factors, Factor(A, "hermitian"), "factors", flops(A.layout, 4.5))


@program(pure=True, name="eigh", fills=True, out=lambda A, _: factor_layouts(A)[:2], check=_is_eigh)
def _heev(A: Tiles, width: int) -> tuple[Tiles, ...]:
    panels = to_panels(hermitian(A), width)
    if width:
        reduction = tridiagonalize(panels, hermitian=True, vectors=True)
        w, V = eigenpairs(reduction, width, A.dtype)
    else:
        *V, w = heevd(*panels)
    return tuple(map(from_panels, (V, [w]), factor_layouts(A)))


def _value_layouts(A: Layout | Tiles, _: int, eigen: bool) -> list[Layout]:
    values, sums = factor_layouts(A)[1], Axis.whole(1 + eigen)
    return [values, values.like(cols=sums), values.like(rows=sums)]


def _keeps_invariants(results: Any, A: Any, *_: Any) -> Equation:
    """``Σ s² = ‖A‖²``, and for eigenvalues also ``Σ s = trace A``."""
    s, weighted, sums = results
    return Equation((Factor(weighted.T), Factor(s)), Factor(sums), "factors", flops(A.layout, 1.5))


@program(pure=True, name="spectrum", fills=True, out=_value_layouts, check=_keeps_invariants)
def _values(A: Tiles, width: int, eigen: bool) -> tuple[Tiles, ...]:
    """The values, and for their check their weights and weighted sums."""
    panels = to_panels(hermitian(A) if eigen else A, width)
    if width:
        reduction = tridiagonalize(panels, eigen, vectors=False)
        values = reduction.unscaled(values_alone(reduction.T, hermitian=eigen), A.dtype)
    else:
        values = spectrum(*panels, hermitian=eigen)
    step = panels[0].shape[1]
    sums = (invariants(x, at=j * step if eigen else None) for j, x in enumerate(panels))
    found = [values], [weights(values, count=1 + eigen)], [reduce(add, sums).astype(values.dtype)]
    return tuple(map(from_panels, found, _value_layouts(A, width, eigen)))
