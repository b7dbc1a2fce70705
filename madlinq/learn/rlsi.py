"""Regularised latent semantic indexing (Wang, Xu, Li and Craswell): sparse topics of documents."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.counts import count
from madlinq.learn.operands import real_matrix
from madlinq.linalg.operands import settled
from madlinq.linalg.solve import solve
from madlinq.linalg.stalling import Stall
from madlinq.matrix import Matrix, eye, iterative, keep, labelled, random, tile_op, zeros
from madlinq.ops import Dense

_SWEEPS = 8
_POWERS = 6
_TURNS = 12
_ROUNDING = 16


@tile_op(blockwise="rows")
def _descend(U: Dense, R: Dense, S: Dense, l1: float) -> Dense:
    """Coordinate descent on each row of ``U``. Starting from the last one, it can only improve."""
    topics = np.array(U.T, order="C")
    for _ in range(_SWEEPS):
        for k, u in enumerate(topics):
            u[:] = 0
            if S[k, k] > 0:
                # uₖ = soft(rₖ − Σ_{l≠k} sₖₗ uₗ, l1 / 2) / sₖₖ
                w = R[:, k] - S[k] @ topics
                u[:] = (w - w.clip(-l1 / 2, l1 / 2)) / S[k, k]
    return topics.T


def _start(D: Matrix, topics: int, seed: int | None) -> Generator[Any, Any, Matrix]:
    """A first ``V``: the leading subspace, turned so that each topic has a few heavy terms.

    From a random one all topics begin alike, and the penalty often empties some for good.
    """
    V = random((topics, D.shape[1]), seed=seed).astype(D.dtype) - 0.5
    for _ in range(_POWERS):
        U = D @ V.T
        V = yield keep((U / _largest(U)).T @ D)
        w, Z = np.linalg.eigh((yield V @ V.T))
        V = (Z / np.sqrt(np.maximum(w, np.finfo(w.dtype).eps * (w[-1] or 1)))).T @ V
    U = D @ V.T
    U, V = yield keep((U / _largest(U), V))
    turn = np.eye(topics, dtype=D.dtype)
    for _ in range(_TURNS):
        # Quartimax: the rotation nearest to the gradient of Σ uᵢₖ⁴.
        T = U @ turn
        left, _, right = np.linalg.svd((yield U.T @ (T * T * T)))
        turn = left @ right
    start: Matrix = turn.T @ V
    return start


def _largest(U: Matrix) -> Any:
    return np.maximum(abs(U).max(), np.finfo(U.dtype).tiny)


@iterative(pure=True, out=lambda D, topics, *_: [(D.shape[0], topics), (topics, D.shape[1])])
def _rlsi(
    D: Matrix, topics: int, l1: float, l2: float, iterations: int, seed: int | None
) -> Generator[Any, Any, tuple[Matrix, Matrix]]:
    D = yield keep(D, copies=1)
    U = zeros((D.shape[0], topics), D.dtype)
    if not np.isfinite((yield (D * D).sum())):
        raise ValueError(f"the squares of the entries of D overflow {D.dtype}; scale it down")
    V = yield from _start(D, topics, seed)
    S, progress = np.zeros((topics, topics)), Stall(patience=3)
    for done in range(iterations):
        last, S = S, (yield V @ V.T)
        # Each topic is judged by its own size.
        sizes = np.sqrt(np.maximum(S.diagonal(), np.finfo(S.dtype).tiny), dtype=float)
        change = (abs(S - last) / sizes / sizes[:, None]).max()
        if progress.stalled(change, done) and change <= _ROUNDING * np.finfo(S.dtype).eps:
            break
        U = _descend(U, D @ V.T, S, l1)
        V = solve(U.T @ U + l2 * eye(topics, dtype=D.dtype), U.T @ D, assume_a="pos")
        U, V = yield keep((U, V))
    # A topic and its negative are as good, and the one made mostly of positive terms reads better.
    signs = np.where((yield U.sum(axis=0)) < 0, -1, 1).astype(D.dtype)
    return U * signs, V * signs[:, None]


def rlsi(
    D: Any,
    topics: int,
    l1: float = 0.1,
    l2: float = 0.1,
    iterations: int = 30,
    seed: int | None = 0,
) -> tuple[Matrix, Matrix]:
    """``U`` and ``V`` that make ``‖D − U V‖² + l1 ‖U‖₁ + l2 ‖V‖²`` small.

    ``D`` is terms × documents. A column of ``U`` is a topic, and one of ``V`` is a document's mix
    of topics. No iteration raises the objective. A larger ``l1`` gives topics of fewer terms.
    """
    D = real_matrix(D, "D")
    if not (0 <= l1 < np.inf and 0 <= l2 < np.inf):
        raise ValueError(f"l1 and l2 must be finite and not negative, but they are {l1} and {l2}")
    topics, iterations = count("topics", topics), count("iterations", iterations)
    U, V = _rlsi(D, topics, float(l1), float(l2), iterations, settled(seed))
    return labelled(U, D.row_labels), labelled(V, None, D.col_labels)
