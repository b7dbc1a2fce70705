"""Estimating how near a matrix is to a singular one, from its norm and two solves.

It is the first iteration of Hager's method, from a random start. That never overstates the
condition number, and is sharp where a few small singular values make it large.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from madlinq.ops.blocks import Block, Dense, is_sparse
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Layout

NUMBER = Layout(ONE, ONE, np.dtype(float))
NUMBER_FORM = TileType((1,), (1,), float)

_STRIP = 32


def warning(rcond: Dense, x: Expr) -> Warning | None:
    """What SciPy says of a solution whose matrix has this reciprocal condition number."""
    if not rcond[0, 0] < np.finfo(x.dtype).eps / 2:
        return None
    from scipy.linalg import LinAlgWarning

    return LinAlgWarning(
        f"ill-conditioned matrix (rcond={rcond[0, 0]:.3g}): the result may not be accurate"
    )


def reciprocal_condition(
    norm: Tiles, x: Tiles, solve: Callable[[Tiles], Tiles], transposed: Callable[[Tiles], Tiles]
) -> Tiles:
    """``1 / (‖A‖₁ ‖A⁻¹‖₁)``, given ways to solve with ``A`` and with ``Aᵀ``, and a zero vector."""
    for i in range(x.grid[0]):
        x[i] = _start(x[i], norm[0])
    x = solve(x)
    for i in range(x.grid[0]):
        x[i] = _signs(x[i], norm[0])
    # ‖A⁻¹‖₁ ≥ ‖A⁻ᵀ x‖∞ / ‖x‖∞
    x, rcond = transposed(x), Tiles.of(NUMBER)
    rcond[0] = _reciprocal(norm[0], *(x[i] for i in range(x.grid[0])))
    return rcond


def _scale(norm: Dense) -> float:
    """Of a right-hand side, such that neither it nor its solution leaves the range of floats."""
    return math.sqrt(norm[0, 0])


@tile_op(pure=True, name="condition", blockwise="elements")
def _start(zero: Dense, norm: Dense, origin: Origin) -> Dense:
    return probes.vector(len(zero), zero.dtype, origin) * _scale(norm)


@tile_op(pure=True, name="condition", blockwise="elements")
def _signs(y: Dense, norm: Dense) -> Dense:
    return np.where(y == 0, 1, np.sign(y).conj()) * _scale(norm)


@tile_op(pure=True, name="condition")
def _reciprocal(norm: Dense, *parts: Dense) -> Dense:
    if not (parts and np.isfinite(norm[0, 0])):
        return np.full((1, 1), np.nan)
    largest = np.abs(np.concatenate(parts)).max()
    return np.full((1, 1), 1 / (float(largest) * np.sqrt(norm)) if largest < np.inf else 0.0)


def _column_sums(A: Tiles, hermitian: bool) -> Tiles:
    terms: list[list[Tile]] = [[] for _ in range(A.grid[1])]
    for i, j in A.indices():
        if not (A[i, j].is_zero or (hermitian and i < j)):
            terms[j].append(column_sums(A[i, j], hermitian=hermitian and i == j))
            if hermitian and i > j:
                terms[i].append(column_sums(A[i, j].T, hermitian=False))
    sums = A.blank(Layout(A.cols, ONE, NUMBER.dtype))
    for j, column in enumerate(terms):
        if column:
            sums[j] = _add(*column) if len(column) > 1 else column[0]
    return sums


@tile_op(
    pure=True,
    name="norm",
    out=lambda a, hermitian: TileType(a.cols, (1,), float),
    blocks=_column_sums,
    sparse=True,
)
def column_sums(a: Block, hermitian: bool) -> Dense:
    """Of the entries' sizes. A Hermitian matrix is read from its lower triangle."""
    if hermitian:
        return probes.times(abs(a), np.ones(a.shape[0]), "hermitian")
    if is_sparse(a):
        return np.asarray(abs(a).sum(axis=0), float)
    # A strip of whatever lies together in memory stays in cache.
    if a.flags.f_contiguous:
        strips = (a[:, k : k + _STRIP] for k in range(0, a.shape[1], _STRIP))
        return np.concatenate([abs(strip).sum(axis=0, dtype=float) for strip in strips])
    strips = (a[k : k + _STRIP] for k in range(0, len(a), _STRIP))
    return np.asarray(sum(abs(strip).sum(axis=0, dtype=float) for strip in strips))


@tile_op(pure=True, name="norm", blockwise="elements")
def _add(*sums: Dense) -> Dense:
    return np.asarray(np.add.reduce(sums))


@tile_op(pure=True, name="norm", out=lambda *_: NUMBER_FORM)
def _largest(*sums: Dense) -> Dense:
    return np.asarray(np.concatenate(sums).max())


def _norm(A: Tiles, hermitian: bool) -> Tiles:
    sums, norm = _column_sums(A, hermitian), Tiles.of(NUMBER)
    if A.shape[1]:
        norm[0] = _largest(*(sums[j] for j in range(A.grid[1])))
    return norm


NORM = Program(_norm, Tiles, "light", check=RECOMPUTE)
"""``‖A‖₁``. Unlike ``linalg.norm``, it copies no tile and can read a triangle."""
