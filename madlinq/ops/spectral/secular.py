"""Eigenvalues of a real tridiagonal matrix, and the steps of Cuppen's divide and conquer.

The matrix ``T`` is two columns, its diagonal and subdiagonal. Torn in two, it is its halves plus a
matrix of rank one, so in the basis of the halves' eigenvectors it is ``diag(d) + ρ z zᵀ``. The
vectors of that are found as by Gu and Eisenstat (1995), which keeps them orthogonal in clusters.

A *summary* has a row for each eigenvector: its value, and its first and last entries.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.backend import lapack
from madlinq.backend.lapack import DOUBLE
from madlinq.ops import Dense, StepCheck, TileType, probes, tile_op
from madlinq.ops.checking.probes import Seed, frobenius
from madlinq.ops.spectral.checks import agree, is_spectrum
from madlinq.ops.spectral.panels import Edges

_EPS = float(np.finfo(float).eps)
_STRIP = 64

Turn = tuple[int, int, float, float]
"""A rotation of two basis vectors: their numbers, its cosine and its sine."""


def _test_values(results: Sequence[Dense], T: Dense, hermitian: bool, **_: Any) -> bool | None:
    d, e = T.T
    norm = math.hypot(frobenius(d), frobenius(e) * math.sqrt(1 + hermitian))
    return is_spectrum(results[0], norm, d if hermitian else None, len(T))


@tile_op(
    pure=True,
    out=lambda T, hermitian: T.fresh(rows=(T.shape[0] // (2 - hermitian),), cols=(1,)),
    flops=lambda T, hermitian: 500.0 * T.shape[0] ** 2,
    check=StepCheck(_test_values),
)
def values_alone(T: Dense, hermitian: bool) -> Dense:
    """Ascending eigenvalues, or descending singular values of the bidiagonal behind ``T``."""
    d, e = np.array((T if hermitian else T[:, 1].reshape(-1, 2)).T, order="C")
    if hermitian:
        lapack.call("sterf", DOUBLE, len(d), d, e)
    else:
        lapack.call("lasq1", DOUBLE, len(d), d, e, np.empty(4 * len(d)))
    return np.asarray(d)


@tile_op(pure=True, out=lambda T, start, stop: TileType((stop - start,), (stop - start,), float))
def torn(T: Dense, start: int, stop: int) -> Dense:
    """A square on the diagonal, less its share of the terms that tie it to its neighbours."""
    d, e = T[start:stop].T
    out: Dense = np.diag(d) + np.diag(e[:-1], 1) + np.diag(e[:-1], -1)
    out[0, 0] -= abs(T[start - 1, 1]) if start else 0
    out[-1, -1] -= abs(e[-1])
    return out


@tile_op(pure=True, out=lambda q, w: w.fresh(cols=(3,)))
def summary(q: Dense, w: Dense) -> Dense:
    return np.column_stack([w, q[0], q[-1]])


def _problem(T: Dense, halves: Dense, tear: int, upper: int) -> tuple[Dense, Dense, float]:
    """``d``, ``z`` and ``ρ``."""
    tie = float(T[tear - 1, 1])
    z = np.concatenate([halves[:upper, 2], math.copysign(1, tie) * halves[upper:, 1]])
    return halves[:, 0].copy(), z / 2**0.5, 2 * abs(tie)


def _test_merge(
    results: Sequence[Dense], T: Dense, halves: Dense, tear: int, upper: int, seed: Seed
) -> bool | None:
    """``(diag(d) + ρ z zᵀ) S x = S Λ x``, and ``S`` keeps the length of ``x``."""
    (d, z, rho), m = _problem(T, halves, tear, upper), len(halves)
    x, images = probes.vector(m, DOUBLE, seed), np.zeros((m, 2))
    for start in range(0, m, _STRIP):
        values, s = _columns(results[0], start, start + _STRIP)
        part = x[start : start + _STRIP]
        images += s @ np.column_stack([part, values * part])
    y, expected = images.T
    lengths = np.array([[frobenius(y)], [frobenius(x)]])
    return agree(lengths[0], lengths[1], frobenius(x), m) and agree(
        d * y + rho * (z @ y) * z, expected, frobenius(x) * (float(np.abs(d).max()) + rho + 1), m
    )


def _other_merge(T: Dense, halves: Dense, tear: int, upper: int) -> Any:
    """Negated weights, in the second column, negate the vectors."""
    return merge.kernel(T, halves, tear, upper) * [1, -1, *[1] * 7]


@tile_op(
    pure=True,
    out=lambda T, halves, **_: halves.fresh(cols=(9,)),
    flops=lambda T, halves, **_: 500.0 * halves.shape[0] ** 2,
    repeat="may differ",
    variant=_other_merge,
    check=StepCheck(_test_merge),
)
def merge(T: Dense, halves: Dense, tear: int, upper: int) -> Dense:
    """Solve the problem that joins two halves, of which the first has ``upper`` rows.

    The result describes every eigenvector in nine columns. For each basis vector there are its pole
    and weight. For each eigenvalue, in ascending order, there are the pole that it is nearest to,
    its distance from that, and whether it moved at all. The rest lists the rotations of the basis.
    """
    (d, z, rho), m = _problem(T, halves, tear, upper), len(halves)
    live, turns = _deflate(d, z, rho)
    weights, nearest, offsets = np.zeros(m), np.arange(m), np.zeros(m)
    moved = np.zeros(m)
    if len(live) > 2:
        poles, offsets[live], weights[live] = _roots(d[live], z[live], rho)
        nearest[live], moved[live] = live[poles], 1
    elif len(live):
        # LAPACK's root finder gives something else for so few, and one rotation solves them.
        w, q = lapack.eigh(np.diag(d[live]) + rho * np.outer(z[live], z[live]), vectors=True)
        d[live] = w
        turns += [(live[0], live[1], q[0, 0], q[1, 0])] if len(live) == 2 else []
    order = np.argsort(d[nearest] + offsets, kind="stable")
    rotations = np.zeros((m, 4))
    rotations[: len(turns)] = np.reshape(turns, (-1, 4))
    return np.column_stack([d, weights, nearest[order], offsets[order], moved[order], rotations])


def _deflate(d: Dense, z: Dense, rho: float) -> tuple[Dense, list[Turn]]:
    """The basis vectors that are not eigenvectors, by ascending pole. Changes ``d`` and ``z``."""
    # The whole matrix is scaled to a norm of at least 1.
    tolerance = 2 * _EPS * max(float(np.abs(d).max()), rho, 0.5)
    order = np.argsort(d, kind="stable")
    live: list[int] = []
    turns: list[Turn] = []
    for q in order[rho * np.abs(z[order]) > tolerance].tolist():
        if live:
            # Where two poles nearly meet, a rotation moves all their weight to the second.
            p = live[-1]
            length = math.hypot(z[p], z[q])
            c, s, gap = z[q] / length, -z[p] / length, d[q] - d[p]
            if abs(gap * c * s) <= tolerance:
                z[p], z[q] = 0, length
                d[p], d[q] = d[p] + gap * s * s, d[q] - gap * s * s
                turns.append((live.pop(), q, c, s))
        live.append(q)
    return np.array(live, int), turns


def _roots(d: Dense, z: Dense, rho: float) -> tuple[Dense, Dense, Dense]:
    """Each eigenvalue as a pole and an offset, and the ``z`` for which those are exact."""
    m, length = len(d), float(np.linalg.norm(z))
    z = z / length
    poles, offsets, products = np.empty(m, int), np.empty(m), np.ones(m)
    gaps, root, weight = np.empty(m), np.empty(1), np.array([rho * length**2])
    for i in range(m):
        lapack.call("laed4", DOUBLE, m, i + 1, d, z, gaps, weight, root)
        poles[i] = pole = i + int(i + 1 < m and abs(gaps[i + 1]) < abs(gaps[i]))
        offsets[i] = -gaps[pole]
        apart = d - d[i]
        apart[i] = 1
        products *= (d - d[pole] - offsets[i]) / apart
    return poles, offsets, np.copysign(np.sqrt(-products), z)


def _vector_forms(
    merged: TileType, halves: TileType, edges: Edges, panel: int, upper: int, dtype: np.dtype[Any]
) -> tuple[TileType, ...]:
    widths = np.diff(edges).tolist()
    width = widths[panel]
    return TileType((width,), (3,), float), *(TileType((each,), (width,), dtype) for each in widths)


@tile_op(pure=True, out=_vector_forms)
def vectors(
    merged: Dense, halves: Dense, edges: Edges, panel: int, upper: int, dtype: np.dtype[Any]
) -> list[Dense]:
    """One panel of eigenvectors in the halves' basis: its summary, then its rows in pieces."""
    values, s = _columns(merged, edges[panel], edges[panel + 1])
    ends = halves[:upper, 1] @ s[:upper], halves[upper:, 2] @ s[upper:]
    return [np.column_stack([values, *ends]), *np.split(s, edges[1:-1])]


def _columns(merged: Dense, start: int, stop: int) -> tuple[Dense, Dense]:
    """Some of the eigenvalues that ``merge`` describes, and their vectors."""
    d, weights = merged[:, 0], merged[:, 1]
    nearest, offsets, moved = merged[start:stop, 2:5].T
    nearest, still = _indices(nearest, len(d)), np.flatnonzero(moved == 0)
    s = d[:, None] - d[nearest]
    s -= offsets
    np.divide(weights[:, None], s, out=s)
    s[weights == 0] = 0
    s[:, still] = 0
    s[nearest[still], still] = 1
    s /= np.sqrt(np.einsum("ij,ij->j", s, s))
    turns = merged[merged[:, 5] != merged[:, 6], 5:][::-1]
    for (p, q), (c, t) in zip(_indices(turns[:, :2], len(d)), turns[:, 2:], strict=True):
        s[p], s[q] = c * s[p] - t * s[q], t * s[p] + c * s[q]
    return d[nearest] + offsets, s


def _indices(numbers: Dense, length: int) -> Dense:
    """A damaged number must give a wrong result, which checks mend, and not end the job."""
    return numbers.astype(int).clip(0, length - 1)


@tile_op(pure=True, out=lambda z: (z.fresh(rows=(z.shape[0] // 2,)),) * 2)
def unshuffle(z: Dense) -> tuple[Dense, Dense]:
    """The left and right singular vectors in eigenvectors for ``−σ``."""
    return z[0::2], -z[1::2]
