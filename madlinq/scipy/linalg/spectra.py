"""Singular values and eigenvalues, and what is made from them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from madlinq import linalg
from madlinq.linalg.operands import planar, require_square
from madlinq.matrix import Matrix, persist
from madlinq.numpy import linalg as numpy_linalg
from madlinq.scipy.options import require_default


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """``U, s, Vh``. Unless ``a`` is square, ``full_matrices=False`` costs far less."""
    require_default("lapack_driver", lapack_driver, "gesdd")
    if not compute_uv:
        return linalg.svdvals(a)
    return tuple(numpy_linalg.svd(planar(a), full_matrices))


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Matrix:
    """The singular values, descending."""
    return linalg.svdvals(a)


def _subset(n: int, by_index: Any, by_value: Any) -> slice:
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if by_value is not None and not by_value[0] < by_value[1]:
        raise ValueError(f"subset_by_value needs low < high, not {by_value}")
    if by_index is None:
        return slice(None)
    low, high = map(operator.index, by_index)
    if not 0 <= low <= high < n:
        raise ValueError(f"subset_by_index needs 0 <= start <= end < {n}, not {by_index}")
    return slice(low, high + 1)


def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """``w, V`` of a Hermitian matrix or pencil. ``subset_by_value`` computes them at the call."""
    require_default("driver", driver, None, "evd" if b is None else "gvd")
    require_default("type", type, 1)
    A = require_square(a)
    wanted = _subset(len(A), subset_by_index, subset_by_value)
    options: dict[str, Any] = {"lower": bool(lower)}
    if eigvals_only and b is None:
        w, V = linalg.eigvalsh(A, **options), []
    else:
        w, *V = linalg.eigh(A, b=b, **options)[: 1 if eigvals_only else 2]
    if subset_by_value is not None:
        w, *V = persist(w, *V)
        wanted = slice(*np.searchsorted(w.compute(), subset_by_value, "right"))
    return w[wanted] if eigvals_only else (w[wanted], V[0][:, wanted])


def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """The eigenvalues that ``eigh`` gives."""
    subsets = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    return eigh(a, b, lower=lower, eigvals_only=True, type=type, driver=driver, **subsets)


def _kept(s: Matrix, longest: int, atol: float | None, rtol: float | None) -> Any:
    """Which values are above SciPy's cutoff."""
    atol = 0.0 if atol is None else float(atol)
    rtol = float(longest * np.finfo(s.dtype).eps if rtol is None else rtol)
    if not (atol >= 0 and rtol >= 0):
        raise ValueError("atol and rtol values must be positive.")
    return abs(s) > atol + rtol * (abs(s).max() if s.size else 0)


def _inverse(U: Matrix, s: Matrix, Vh: Matrix, kept: Matrix, return_rank: bool) -> Any:
    inverse = (Vh.H * (kept / (s * kept + ~kept))) @ U.H
    return (inverse, kept.count_nonzero()) if return_rank else inverse


def pinv(
    a: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse, with SciPy's cutoff."""
    U, s, Vh = linalg.svd(A := planar(a))
    return _inverse(U, s, Vh, _kept(s, max(A.shape), atol, rtol), return_rank)


def pinvh(
    a: Any,
    atol: float | None = None,
    rtol: float | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse of a Hermitian matrix."""
    w, V = eigh(a, lower=lower)
    return _inverse(V, w, V.H, _kept(w, len(w), atol, rtol), return_rank)


def _with_rank(A: Matrix, rcond: float | None) -> tuple[Matrix, int]:
    """The left singular vectors, persisted, and how many of them count."""
    U, s = persist(*linalg.svd(A)[:2])
    return U, int(_kept(s, max(A.shape), None, rcond).count_nonzero())


def orth(A: Any, rcond: float | None = None) -> Matrix:
    """An orthonormal basis of the range, computed at the call."""
    U, rank = _with_rank(planar(A), rcond)
    return U[:, :rank]


def null_space(
    A: Any,
    rcond: float | None = None,
    *,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Matrix:
    """An orthonormal basis of the null space. The rank is computed at the call."""
    require_default("lapack_driver", lapack_driver, "gesdd")
    V, rank = _with_rank(planar(A).H, rcond)
    return (V if V.shape[1] == len(V) else numpy_linalg.qr(V, "complete")[0])[:, rank:]


def polar(a: Any, side: str = "right") -> tuple[Matrix, Matrix]:
    """``U, P`` with ``a = U P``, or with ``side="left"``, ``a = P U``."""
    if side not in ("right", "left"):
        raise ValueError("`side` must be either 'right' or 'left'")
    U, s, Vh = linalg.svd(a)
    return U @ Vh, (Vh.H * s) @ Vh if side == "right" else (U * s) @ U.H


def orthogonal_procrustes(A: Any, B: Any, check_finite: bool = True) -> tuple[Matrix, Matrix]:
    """The unitary ``R`` that brings ``A R`` nearest to ``B``, and the nuclear norm of ``Aᴴ B``."""
    A, B = planar(A), planar(B)
    if A.shape != B.shape:
        raise ValueError(f"the shapes of A and B differ ({A.shape} vs {B.shape})")
    U, s, Vh = linalg.svd(A.H @ B)
    return U @ Vh, s.sum()
