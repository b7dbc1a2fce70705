"""The vectors of a tridiagonal or bidiagonal matrix, in panels, by divide and conquer."""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from madlinq.linalg.tridiagonalize import Reduction, Reflectors, multiplied
from madlinq.ops import Tile
from madlinq.ops.spectral.drivers import heevd
from madlinq.ops.spectral.panels import Edges, part, stack
from madlinq.ops.spectral.reflectors import reflect, signs, transform
from madlinq.ops.spectral.secular import merge, summary, torn, unshuffle, vectors


def eigenpairs(A: Reduction, width: int, dtype: np.dtype[Any]) -> tuple[Tile, list[Tile]]:
    """Ascending eigenvalues of the matrix that was reduced, and their vectors in panels."""
    edges = (*range(0, A.T.shape[0], width), A.T.shape[0])
    described, Z = _solve(A.T, edges, np.finfo(dtype).dtype, len(edges) - 1)
    w = A.unscaled(part(described, 0, edges[-1], (0, 1)), dtype)
    return w, [multiplied(A.Q, z).astype(dtype) for z in Z]


def triplets(A: Reduction, width: int, dtype: np.dtype[Any]) -> tuple[list[Tile], Tile, list[Tile]]:
    """Likewise its ``U``, ``s`` and ``V``.

    The eigenvalues of ``T`` are ``±σ``. Where two are small, the halves of their vectors are
    orthogonal only to ``ε / (σᵢ + σⱼ)``. Mending that, largest first, moves ``U s Vᵀ`` by ``ε``.
    """
    edges = (*range(0, A.T.shape[0] // 2, width), A.T.shape[0] // 2)
    doubled = (*edges, *(edges[-1] + edge for edge in edges[1:]))
    described, panels = _solve(A.T, doubled, np.finfo(dtype).dtype, len(edges) - 1)
    U, V = (
        [multiplied(factors, z).astype(dtype) for z in _orthonormal(Z, edges)]
        for factors, Z in zip((A.Q, A.P), zip(*map(unshuffle, panels), strict=True), strict=True)
    )
    return U, A.unscaled(np.maximum(0 - part(described, 0, edges[-1], (0, 1)), 0), dtype), V


def _solve(T: Tile, edges: Edges, dtype: np.dtype[Any], wanted: int) -> tuple[Tile, list[Tile]]:
    """The summary and the first ``wanted`` panels of the part of ``T`` between the outer edges."""
    count = len(edges) - 1
    if count == 1:
        q, w = heevd(torn(T, start=edges[0], stop=edges[1]))
        return summary(q, w), [q.astype(dtype)]
    half = count // 2
    first, above = _solve(T, edges[: half + 1], dtype, half)
    second, below = _solve(T, edges[half:], dtype, count - half)
    halves, upper = stack(first, second), first.shape[0]
    merged = merge(T, halves, tear=edges[half], upper=upper)
    inner = tuple(edge - edges[0] for edge in edges)
    summaries, panels = [], []
    for j in range(wanted):
        described, *S = vectors(merged, halves, edges=inner, panel=j, upper=upper, dtype=dtype)
        summaries.append(described)
        # Z = diag(Z₁, Z₂) S
        panels.append(stack(_product(above, S[:half]), _product(below, S[half:])))
    return stack(*summaries), panels


def _product(panels: list[Tile], pieces: list[Tile]) -> Tile:
    return reduce(add, (panel @ piece for panel, piece in zip(panels, pieces, strict=True)))


def _orthonormal(panels: tuple[Tile, ...], edges: Edges) -> list[Tile]:
    """The ``Q`` of the ``Q R`` in which ``R`` has no negative diagonal entry."""
    factors: list[Reflectors] = []
    out = []
    for panel, start in zip(panels, edges, strict=False):
        for q, at, _ in factors:
            panel = transform(q, panel, at=at, adjoint=True)
        q, r = reflect(panel, at=start)
        factors.append(Reflectors(q, start))
        out.append(multiplied(factors, signs(r, height=edges[-1], at=start)))
    return out
