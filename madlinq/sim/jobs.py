"""The small jobs that sweeps run. Their sizes leave ragged tiles and blocks."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq import graph, linalg
from madlinq.matrix import Matrix, eye, from_array, iterative, keep, program, random, tile_op
from madlinq.ops import blocks
from madlinq.ops.tile import Tiles

TILE, BLOCK = 4, 2


def _source(shape: int | tuple[int, int], seed: int, uploaded: bool) -> Matrix:
    if uploaded:
        return from_array(np.random.default_rng(seed).random(shape), tile=TILE, block=BLOCK)
    return random(shape, seed=seed, tile=TILE, block=BLOCK)


def cholesky(uploaded: bool) -> Any:
    """Factor and solve. Only the lower triangle is read, so only the diagonal needs raising."""
    n = 7
    A = _source((n, n), 0, uploaded)
    L = linalg.cholesky(A + n * eye(n, tile=TILE, block=BLOCK))
    return linalg.cho_solve(L, _source(n, 1, uploaded))


def matmul(uploaded: bool) -> Any:
    """A chain with a diamond in it, and two results."""
    A, B = _source((5, 5), 0, uploaded), _source((5, 2), 1, uploaded)
    square = A @ A
    return square @ (square @ B), square


@iterative(out=lambda A, x: x)
def _power_method(A: Matrix, x: Matrix) -> Generator[Any, Any, Matrix]:
    growth = 1.0
    while growth < 5:
        x = yield keep(A @ x)
        growth = yield x.max()
    return x / growth


def iterating(uploaded: bool) -> Any:
    return _power_method(_source((5, 5), 0, uploaded), _source(5, 1, uploaded))


def user(uploaded: bool) -> Any:
    """A program and operations that are not the library's, so nothing is known to repeat."""

    @tile_op(blockwise="elements")
    def shrink(x: Any, by: float) -> Any:
        return np.sign(x) * np.maximum(abs(x) - by, 0)

    @tile_op
    def centre(x: Any) -> Any:
        return x - x.mean()

    @program
    def sweep(A: Tiles) -> Tiles:
        for i in range(A.grid[0]):
            A[i, 0] = centre(A[i, 0])
            if i:
                A[i, 0] = shrink(A[i, 0] + A[i, 0] @ A[i - 1, 0], 0.1)
        return A

    return sweep(_source((11, 4), 0, uploaded)).sum(axis=1)


def sparse(uploaded: bool) -> Any:
    """A stacked product and a selection, over blocks that are empty, sparse and full."""
    tiling: dict[str, Any] = {"tile": (6, 2), "block": (3, 2)}
    if uploaded:
        entries = ([1.0, 2, 3, 4, 5], ([0, 1, 4, 2, 6], [0, 1, 0, 3, 1]))
        S = from_array(blocks.csr(entries, shape=(7, 4)), **tiling)
    else:
        S = random((7, 4), seed=0, density=0.2, **tiling)
    return (S @ S.T).top_k(2, axis=1) @ S.sum(axis=1)


def pagerank(uploaded: bool) -> Any:
    """Rounds that keep a graph and its ranks on the nodes."""
    G = graph.rmat(2, edge_factor=2, tile=BLOCK)
    if uploaded:
        G = from_array(blocks.csr(np.triu(np.ones((4, 4)), 1)), tile=BLOCK)
    return graph.pagerank(G, iterations=1)


def factor(uploaded: bool) -> Any:
    A = _source((4, 4), 0, uploaded)
    return linalg.cholesky(A + 4 * eye(4, tile=TILE, block=BLOCK))


def product(uploaded: bool) -> Any:
    return (_source((5, 2), 0, uploaded) @ _source((2, 3), 1, uploaded)).sum(axis=1)


class InTurn(tuple[Matrix, ...]):
    """Matrices that are computed in one job each, which starts from what the others have cached."""


def cached(uploaded: bool) -> Any:
    """A user's operation, its factor and an iterate, each of which a later job reads again."""
    raised = tile_op(blockwise="elements")(lambda x, y: x + 4 * y)
    A = raised(_source((4, 4), 0, uploaded), eye(4, tile=TILE, block=BLOCK))
    L = linalg.cholesky(A)
    x = L @ _source(4, 1, uploaded)
    return InTurn((L.diagonal(), x.sum(), A @ x, L))


SMALL_JOBS = ("factor", "product")
"""For runs with every check on, which take three times as many events."""

JOBS: dict[str, Callable[[bool], Any]] = {
    job.__name__: job
    for job in (cholesky, matmul, iterating, user, sparse, pagerank, factor, product, cached)
}
