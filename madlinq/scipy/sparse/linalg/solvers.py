"""Krylov solvers. ``info`` is a number, so they run at the call. ``x`` stays on the nodes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from madlinq.linalg.bicgstab import BICGSTAB
from madlinq.linalg.cg import CG
from madlinq.linalg.gmres import restarted
from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.lsqr import LSQR, damped
from madlinq.linalg.minres import MINRES
from madlinq.linalg.norms import norm
from madlinq.linalg.operators import LinearOperator
from madlinq.matrix import Matrix, as_matrix, compute, eye, persist
from madlinq.scipy.sparse.linalg.interface import refuse


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Any = None,
) -> tuple[Matrix, int]:
    """``x, info`` for a positive definite ``A``. ``info`` is 0, or the iterations that failed."""
    refuse("cg", callback=callback)
    return _solved(CG, A, b, x0, M, Stopping(rtol, atol, maxiter))


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Any = None,
) -> tuple[Matrix, int]:
    """``x, info`` for any square ``A``, as for ``cg``."""
    refuse("bicgstab", callback=callback)
    return _solved(BICGSTAB, A, b, x0, M, Stopping(rtol, atol, maxiter))


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Any = None,
    callback_type: str | None = None,
) -> tuple[Matrix, int]:
    """``x, info`` for any square ``A``. ``maxiter`` and ``info`` count restarts."""
    refuse("gmres", callback=callback, callback_type=callback_type)
    method = restarted(20 if restart is None else restart, np.shape(b))
    most = method.cycle * (10 * len(b) if maxiter is None else maxiter)
    x, info = _solved(method, A, b, x0, M, Stopping(rtol, atol, most))
    return x, math.ceil(info / method.cycle)


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Any = None,
    show: bool = False,
    check: bool = False,
) -> tuple[Matrix, int]:
    """``x, info`` for ``(A − shift I) x = b``. It ends when ``‖r‖ ≤ rtol ‖b‖``, which is stricter
    than SciPy's test."""
    refuse("minres", callback=callback, show=bool(show), check=bool(check))
    A, n = LinearOperator(A), len(b)
    A = A - shift * eye(n, dtype=A.dtype, sparse=True) if shift else A
    return _solved(MINRES, A, b, x0, M, Stopping(rtol, 0, 5 * n if maxiter is None else maxiter))


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    """``x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var``.

    It aims at the lesser of ``atol`` and ``btol``, and goes on however large ``acond`` becomes.
    ``istop`` is 0 if the start is the answer, 1 for a solution, 2 for a least-squares one, and 7
    if it fell short.
    """
    refuse("lsqr", conlim=conlim not in (0, 1e8, np.inf), show=bool(show), calc_var=bool(calc_var))
    A, b, start = LinearOperator(A), _vector(b), 0 if x0 is None else _vector(x0)
    n, rest = A.shape[1], b if x0 is None else b - A @ start
    whole, rest = damped(A, rest, damp)
    limits = Stopping(min(atol, btol), 0, 2 * n if iter_lim is None else iter_lim, strict=False)
    step, record = iterate(LSQR, whole, rest, None, None, limits)
    step, x, record = persist(step, start + step, record)
    r = rest - whole @ step
    (used, converged, squares, inverse_squares), r1, r2, arnorm, xnorm, length = compute(
        record, *map(norm, (b - A @ x, r, whole.H @ r, x, b))
    )
    anorm = math.sqrt(squares)
    istop = (
        7 if not converged else 0 if not used else 2 - (r2 <= btol * length + atol * anorm * xnorm)
    )
    acond = anorm * math.sqrt(inverse_squares)
    return x, int(istop), int(used), r1, r2, anorm, acond, arnorm, xnorm, np.zeros(n)


def _vector(x: Any) -> Matrix:
    v = as_matrix(x)
    if v.ndim != 1 and v.shape[1:] != (1,):
        raise ValueError(f"expected a vector, not shape {v.shape}; madlinq.linalg takes several")
    return v if v.ndim == 1 else v[:, 0]


def _solved(
    method: Method, A: Any, b: Any, x0: Any, M: Any, limits: Stopping
) -> tuple[Matrix, int]:
    b = _vector(b)
    if isinstance(x0, str) and x0 == "Mb":
        x0 = b if M is None else LinearOperator(M) @ b
    start = None if x0 is None else _vector(x0)
    x, record = persist(*iterate(method, A, b, start, M, limits._replace(strict=False)))
    used, converged, *_ = record.compute()
    return x, 0 if converged else max(1, int(used))
