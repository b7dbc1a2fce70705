"""Estimating how near a matrix is to a singular one, from its norm and two solves.

It is the first iteration of Hager's method, from a random start. That never overstates the
condition number, and is sharp where a few small singular values make it large.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from madlinq.linalg.equilibration import summed
from madlinq.linalg.lu_pivots import ONE
from madlinq.matrix import program
from madlinq.ops import Dense, Layout, Origin, Tile, Tiles, TileType, probes, recut, tile_op
from madlinq.ops.dense.triangular import substitute_twice
from madlinq.ops.reductions import reduce_tile

RCOND = Layout(ONE, ONE, np.dtype(float))
NUMBER = TileType((1,), (1,), float)

_MOST_GROWTH = 100
"""A column of ``U`` may be this times n as large as that of ``A``. Random ones reach about √n."""


def warning(rcond: Dense, x: Any) -> Warning | None:
    """What SciPy says of a solution whose matrix has this reciprocal condition number."""
    if not rcond[0, 0] < np.finfo(x.dtype).eps / 2:
        return None
    from scipy.linalg import LinAlgWarning

    return LinAlgWarning(
        f"ill-conditioned matrix (rcond={rcond[0, 0]:.3g}): the result may not be accurate"
    )


def has_grown(of_A: Dense, of_U: Dense) -> bool:
    """Whether, by the sums of their columns, ``U`` is so large that its rounding swamps ``A``."""
    return bool(np.isfinite(of_A).all() and not (of_U / (_MOST_GROWTH * len(of_A)) <= of_A).all())


def stable_norm(sums: Tiles, U: Tiles | None) -> Tile:
    """``‖A‖₁`` from its ``column_sums``, or an error if its factor ``U`` has grown."""
    of_U = [] if U is None else _entries(column_sums(U, False))
    norm: Tile = _norm_if_stable(*_entries(sums), *of_U, order=sums.shape[0])
    return norm


@tile_op(pure=True, name="norm", out=lambda *_, order: NUMBER)
def _norm_if_stable(*sums: Dense, order: int) -> Dense:
    of_A, of_U = np.split(np.concatenate(sums), [order])
    if of_U.size and has_grown(of_A, of_U):
        raise np.linalg.LinAlgError(
            "the entries of this matrix grow so much in LU that the result would be inaccurate; "
            "shuffle its columns, or solve it with lstsq, which has no growth"
        )
    return np.asarray(of_A.max())


@program(pure=True, name="condition", axes="ii,i,ii", fills=True, out=lambda *_: RCOND)
def reciprocal_condition(L: Tiles, sums: Tiles, U: Tiles | None = None) -> Tiles:
    """``1 / (‖A‖₁ ‖A⁻¹‖₁)`` from the ``column_sums`` of ``A``, which is ``P L U`` or ``L Lᴴ``."""
    norm, unit = stable_norm(sums, U), U is not None
    U = L.H if U is None else U
    x = Tiles.of(Layout(L.rows, ONE, L.dtype))
    for i in range(x.grid[0]):
        x[i] = _start(x[i], norm)
    x = substitute_twice(L, U, x, (unit, False))
    for i in range(x.grid[0]):
        x[i] = _signs(x[i], norm)
    # ‖A⁻¹‖₁ ≥ ‖A⁻ᵀ x‖∞ / ‖x‖∞
    x, rcond = substitute_twice(U.T, L.T, x, (False, unit)), Tiles.of(RCOND)
    rcond[0] = _reciprocal(norm, *_entries(x))
    return rcond


def _entries(x: Tiles) -> list[Tile]:
    return [x[i] for i in range(x.grid[0])]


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
    if not np.isfinite(norm[0, 0]):
        return np.full((1, 1), np.nan)
    most = np.abs(np.concatenate(parts)).max()
    return np.full((1, 1), 1 / (float(most) * np.sqrt(norm)) if most < np.inf else 0.0)


@program(
    pure=True,
    name="norm",
    weight="light",
    axes="ij",
    fills=False,
    out=lambda A, hermitian: Layout(A.cols, ONE, RCOND.dtype),
)
def column_sums(A: Tiles, hermitian: bool) -> Tiles:
    """The sum of the sizes in each column. A Hermitian matrix is read from its lower triangle."""
    A = recut(A, A.cols, A.cols) if hermitian else A
    terms: list[list[Tile]] = [[] for _ in range(A.grid[1])]
    for i, j in A.indices():
        if not (A[i, j].is_zero or (hermitian and i < j)):
            terms[j].append(sum_columns(A[i, j], hermitian=hermitian and i == j))
            if hermitian and i > j:
                terms[i].append(sum_columns(A[i, j].T, hermitian=False))
    return summed(A.blank(Layout(A.cols, ONE, RCOND.dtype)), terms)


@tile_op(
    pure=True,
    name="norm",
    out=lambda a, hermitian: TileType(a.cols, (1,), float),
    blocks=lambda A, hermitian: column_sums(A, hermitian),
    sparse=True,
)
def sum_columns(a: Any, hermitian: bool) -> Dense:
    if hermitian:
        return probes.times(abs(a), np.ones(a.shape[0]), "hermitian")
    return np.ravel(reduce_tile.kernel(a, 1, 0, RCOND.dtype))
