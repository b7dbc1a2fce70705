"""A few eigenvalues or singular values, with SciPy's meaning of ``which`` and its order."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq import linalg
from madlinq.counts import count
from madlinq.linalg.lobpcg import least_pairs
from madlinq.linalg.operands import planar, prepared
from madlinq.linalg.operator_terms import IDENTITY
from madlinq.linalg.operators import LinearOperator, formed
from madlinq.matrix import Matrix, as_matrix, iterative, labelled
from madlinq.ops import Cluster, inexact
from madlinq.scipy.sparse.linalg.interface import refuse

_WHICH = {"LM": "magnitude", "LA": "largest", "SA": "smallest", "SM": "nearest"}
_SHIFTED = {"LM": "nearest", "LA": "above", "SA": "below"}


def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """``k`` ascending eigenvalues of ``A x = w M x``, and their vectors.

    ``maxiter`` counts products with a block of vectors. ``"SM"`` and ``sigma`` factor a matrix.
    """
    if which not in (*_WHICH, "BE"):
        raise ValueError(f"which must be one of LM, SM, LA, SA and BE, not {which!r}")
    refuse("eigsh", v0=v0, ncv=ncv, Minv=Minv, OPinv=OPinv, mode=mode != "normal")
    refuse("eigsh with sigma=", which=sigma is not None and which == "SM")
    k, names = count("k", k), _WHICH if sigma is None else _SHIFTED
    shift = 0 if which == "SM" else sigma
    options = {"b": M, "sigma": shift, **_options(tol, maxiter, rng)}
    if which != "BE":
        w, V = linalg.eigh(A, k, which=names[which], **options)
    else:
        ends = (k // 2, "SA"), (k - k // 2, "LA")
        (a, X), (b, Y) = (linalg.eigh(A, n, which=names[end], **options) for n, end in ends)
        w, V = (as_matrix(np.hstack(parts)) for parts in ((a, b), (X, Y)))
    if return_eigenvectors:
        return w, V
    if sigma is not None or which in ("LA", "BE"):
        return w
    return w[np.argsort({"LM": abs(w), "SM": -abs(w), "SA": -w}[which])]  # The most wanted last


def _options(tol: float, maxiter: int | None, rng: Any) -> dict[str, Any]:
    seed = 0 if rng is None else int(np.random.default_rng(rng).integers(2**63))
    return {"tol": tol or None, "seed": seed} | ({} if maxiter is None else {"maxiter": maxiter})


def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """``u, s, vh`` for the ``k`` largest singular values, or the smallest, with ``s`` ascending."""
    if which not in ("LM", "SM"):
        raise ValueError(f"which must be LM or SM, not {which!r}")
    if return_singular_vectors not in (True, False, "u", "vh"):
        raise ValueError('return_singular_vectors must be True, False, "u" or "vh"')
    refuse("svds", ncv=ncv, v0=v0, solver=solver != "arpack", options=bool(options))
    A, k = A if isinstance(A, LinearOperator) else planar(A), count("k", k)
    wide, asked = A.shape[0] < A.shape[1], _options(tol, maxiter, rng)
    if which == "LM":
        U, s, Vh = linalg.svd(A, k, **asked)
    else:
        tall = (A.H if wide else A) * np.ones((), inexact(A.dtype))[()]
        _, V = linalg.eigh(tall.H @ tall, k, which="smallest", **asked)
        U, s, Yh = linalg.svd(tall @ V)
        U, Vh = (V @ Yh.H, U.H) if wide else (U, Yh @ V.H)
    if not return_singular_vectors:
        return s[::-1]
    left, right = (return_singular_vectors != other for other in ("vh", "u"))
    return U[:, ::-1] if left else None, s[::-1], Vh[::-1] if right else None


def lobpcg(
    A: Any,
    X: Any,
    B: Any = None,
    M: Any = None,
    Y: Any = None,
    tol: float | None = None,
    maxiter: int | None = None,
    largest: bool = True,
    verbosityLevel: int = 0,
    retLambdaHistory: bool = False,
    retResidualNormsHistory: bool = False,
    restartControl: int = 20,
) -> tuple[Matrix, Matrix]:
    """Eigenpairs of ``A x = w B x`` from the start ``X``, with the preconditioner ``M``.

    The outermost value comes first. It warns if ``maxiter`` iterations, by default 20, leave a
    residual above ``tol``.
    """
    refuse(
        "lobpcg",
        verbosityLevel=bool(verbosityLevel),
        retLambdaHistory=bool(retLambdaHistory),
        retResidualNormsHistory=bool(retResidualNormsHistory),
        restartControl=restartControl != 20,
    )
    X, Y = planar(X), None if Y is None else planar(Y)
    (n, k), operators = X.shape, {"A": A, "B": B, "M": M}
    given = {name: _square(x, name, n) for name, x in operators.items() if x is not None}
    if Y is not None and len(Y) != n:
        raise ValueError(f"Y has {len(Y)} rows, but X has {n}")
    if n - (0 if Y is None else Y.shape[1]) < 5 * k:
        refuse("lobpcg of so small a matrix", Y=Y)
        w, V = linalg.eigh(
            formed(given["A"]), k, b=given.get("B"), which="largest" if largest else "smallest"
        )
        return (w[::-1], V[:, ::-1]) if largest else (w, V)
    dtype, labels = inexact(X.dtype, *(x.dtype for x in given.values())), given["A"].row_labels
    given["A"], real = -given["A"] if largest else given["A"], np.finfo(dtype)
    held: Any = tuple(given[x].checked(dtype, x) if x in given else IDENTITY for x in "ABM")
    goal = float(tol if tol and tol > 0 else n * real.eps**0.5)
    most = count("maxiter", 20 if maxiter is None else maxiter, least=0)

    @iterative(pure=True, out=[(k,), (n, k)], dtype=[real.dtype, dtype])
    def lobpcg(X: Matrix, Y: Matrix | None, cluster: Cluster) -> Generator[Any, Any, Any]:
        return least_pairs(held, X, Y, goal, most, cluster)

    w, V = lobpcg(prepared(X, dtype, "X", True), Y if Y is None else prepared(Y, dtype, "Y", True))
    return -w if largest else w, labelled(V, labels)


def _square(x: Any, name: str, n: int) -> LinearOperator:
    bare = callable(x) and not hasattr(x, "shape")
    A = LinearOperator((n, n), matmat=x) if bare else LinearOperator(x)
    if A.shape != (n, n):
        raise ValueError(f"{name} has shape {A.shape}, but X has {n} rows")
    return A
