"""Jobs that between them have every kind of stage, round and block."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np
import scipy.linalg

from madlinq import graph, linalg
from madlinq.matrix import Matrix, from_array, iterative, keep, program, random, tile_op
from madlinq.ops import Dense, blocks
from madlinq.ops.tile import Tiles
from madlinq.sim.jobs.job import BLOCK, TILE, identity, job, raised, uniform
from madlinq.sim.simulation import InTurn


def _factor(A: Dense) -> Any:
    return scipy.linalg.cholesky(raised(A), lower=True)


@job(uniform((7, 7), 7), lambda A, b: scipy.linalg.cho_solve((_factor(A), True), b), weight=4)
def cholesky(A: Matrix, b: Matrix) -> Any:
    return linalg.cho_solve(linalg.cholesky(raised(A)), b)


@job(uniform((4, 4)), _factor, weight=20)
def factor(A: Matrix) -> Any:
    return linalg.cholesky(raised(A))


@job(uniform((5, 5), (5, 2)), weight=4)
def matmul(A: Matrix, B: Matrix) -> Any:
    """A chain with a diamond in it, and two results."""
    square = A @ A
    return square @ (square @ B), square


@job(uniform((5, 2), (2, 3)), weight=20)
def product(A: Matrix, B: Matrix) -> Any:
    return (A @ B).sum(axis=1)


@iterative(out=lambda A, x: x)
def _power_method(A: Matrix, x: Matrix) -> Generator[Any, Any, Matrix]:
    growth = 1.0
    while growth < 5:
        x = yield keep(A @ x)
        growth = yield x.max()
    return x / growth


def _powers(A: Dense, x: Dense) -> Any:
    return _powers(A, x) if (x := A @ x).max() < 5 else x / x.max()


@job(uniform((5, 5), 5), _powers, weight=4)
def iterating(A: Matrix, x: Matrix) -> Any:
    return _power_method(A, x)


def _shrunk(x: Any, by: float) -> Any:
    return np.sign(x) * np.maximum(abs(x) - by, 0)


def _swept(A: Dense) -> Any:
    tiles = [x - x.mean() for x in np.split(A, range(TILE, len(A), TILE))]
    for i in range(1, len(tiles)):
        tiles[i] = _shrunk(tiles[i] + tiles[i] @ tiles[i - 1], 0.1)
    return np.vstack(tiles).sum(axis=1)


@job(uniform((11, 4)), _swept, weight=4)
def user(A: Matrix) -> Any:
    """A program and operations that are not the library's, so nothing is known to repeat."""

    @tile_op(blockwise="elements")
    def shrink(x: Any, by: float) -> Any:
        return _shrunk(x, by)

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

    return sweep(A).sum(axis=1)


def _scattered(uploaded: bool) -> list[Matrix]:
    tiling: dict[str, Any] = {"tile": (6, 2), "block": (3, 2)}
    if uploaded:
        entries = ([1.0, 2, 3, 4, 5], ([0, 1, 4, 2, 6], [0, 1, 0, 3, 1]))
        return [from_array(blocks.csr(entries, shape=(7, 4)), **tiling)]
    return [random((7, 4), seed=0, density=0.2, **tiling)]


def _selected(S: Dense) -> Any:
    ranks = np.argsort(np.argsort(-S @ S.T, kind="stable"))
    return (S @ S.T * (ranks < 2)) @ S.sum(axis=1)


@job(_scattered, _selected, weight=2)
def sparse(S: Matrix) -> Any:
    """A stacked product and a selection, over blocks that are empty, sparse and full."""
    return (S @ S.T).top_k(2, axis=1) @ S.sum(axis=1)


def _graph(uploaded: bool) -> list[Matrix]:
    if uploaded:
        return [from_array(blocks.csr(np.triu(np.ones((4, 4)), 1)), tile=BLOCK)]
    return [graph.rmat(2, edge_factor=2, tile=BLOCK)]


def _walked(G: Dense) -> Any:
    arcs = np.where(G.any(axis=1, keepdims=True), G, 1.0)
    return 0.85 * (arcs / arcs.sum(axis=1, keepdims=True)).mean(axis=0) + 0.15 / len(G)


@job(_graph, _walked, weight=3)
def pagerank(G: Matrix) -> Any:
    """Rounds that keep a graph and its ranks on the nodes."""
    return graph.pagerank(G, iterations=1)


def _reread(A: Any, L: Any, b: Any) -> InTurn:
    x = L @ b
    return InTurn((L.diagonal(), x.sum(), A @ x, L))


@job(uniform((4, 4), 4), lambda A, b: _reread(raised(A), _factor(A), b), weight=5)
def cached(A: Matrix, b: Matrix) -> Any:
    """A user's operation, its factor and an iterate, each of which a later job reads again."""
    A = tile_op(blockwise="elements")(lambda x, y: x + 4 * y)(A, identity(A))
    return _reread(A, linalg.cholesky(A), b)
