"""Knyazev's locally optimal block preconditioned conjugate gradients, in an orthonormal basis."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.linalg import operator_terms as terms
from madlinq.linalg.gram_schmidt import Basis
from madlinq.linalg.krylov import is_hermitian
from madlinq.linalg.operator_terms import Term, applied
from madlinq.matrix import Matrix, keep, vector_norm
from madlinq.ops import Cluster, Converging


def least_pairs(
    given: tuple[Term, Term, Term],
    X: Matrix,
    Y: Matrix | None,
    tol: float,
    most: int,
    cluster: Cluster,
) -> Generator[Any, Any, Any]:
    """The least ``w`` and ``X`` with ``A X = B X diag(w)``, where ``given`` is ``A, B, M``.

    ``M`` is the preconditioner, and ``X`` is kept ``B``-orthogonal to ``Y``. It warns if ``most``
    iterations leave the norm of a residual above ``tol``.
    """
    from scipy.linalg import eigh

    A, B, M = yield from terms.kept(given, cluster)
    (n, k), rng = X.shape, np.random.default_rng(0)
    if not (yield from is_hermitian(A, n, X.dtype)):
        raise ValueError("A is not symmetric or Hermitian")
    fixed = 0 if Y is None else Y.shape[1]
    basis, barred = (Basis(n, fixed + 3 * k, X.dtype, rng, cluster) for _ in range(2))
    if Y is not None:
        barred.blocks = [(yield from barred.orthogonalise(applied(B, Y)))[0]]
    basis.blocks, small, W = list(barred.blocks), np.zeros((2, 0, 0), X.dtype), X
    for used in range(most + 1):
        Q, _, _ = yield from basis.orthogonalise(W.astype(X.dtype))
        basis.blocks.append(Q)
        # Only the upper triangles of the two projections are filled in.
        small = np.pad(small, ((0, 0), (0, k), (0, k)))
        small[:, :, -k:] = np.array((yield tuple(basis.overlap(applied(T, Q)) for T in (A, B))))[
            :, fixed:
        ]
        small = np.triu(small) + np.triu(small, 1).conj().mT
        w, Z = eigh(small[0], small[1], subset_by_index=(0, k - 1))
        # The next basis spans the new vectors and the last, which are its first k.
        span = np.linalg.qr(np.hstack([Z, np.eye(len(Z), k)]))[0].astype(X.dtype)
        X, V = (basis.combined(np.pad(C, ((fixed, 0), (0, 0)))) for C in (Z, span))
        R = applied(A, X) - applied(B, X) * w
        R = R - barred.combined(barred.overlap(R)) if fixed else R
        X, V, R = yield keep((X, V, R))
        worst = float((yield vector_norm(R, 2, 0, False).max()))
        yield Converging(used, worst, tol)
        if worst <= tol:
            return w, X
        basis.blocks, small, W = [*barred.blocks, V], span.conj().T @ small @ span, applied(M, R)
    yield UserWarning(
        f"lobpcg has a residual of {worst:.1e} after {most} iterations, not {tol:.1e}; "
        "M= or maxiter= may help"
    )
    return w, X
