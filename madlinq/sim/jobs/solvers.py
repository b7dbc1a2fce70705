"""Solvers, each on the smallest system that still crosses tiles.

Some methods are called by name, since ``solve`` chooses them only for large matrices.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from madlinq import linalg
from madlinq.linalg.factor import DenseFactor
from madlinq.linalg.mixed import solve_mixed
from madlinq.linalg.spsolve import SparseFactor
from madlinq.matrix import Matrix, eye, from_array
from madlinq.ops import Dense, blocks
from madlinq.sim.jobs.job import BLOCK, Inputs, SweepJob, job, raised, uniform
from madlinq.sim.simulation import InTurn

_SYSTEM = uniform((3, 3), 3, tile=BLOCK)
_TIGHT_BYTES = 2000


def _definite(A: Any) -> Any:
    return raised(A + A.T)


@job(_SYSTEM, np.linalg.solve, weight=4, tight_bytes=_TIGHT_BYTES)
def solve(A: Matrix, b: Matrix) -> Any:
    return linalg.solve(A, b)


def _factored(A: Dense, b: Dense) -> Any:
    return np.linalg.solve(A, b), np.linalg.solve(A.T, b), np.linalg.slogdet(A)[1]


@job(_SYSTEM, _factored, weight=2, tight_bytes=_TIGHT_BYTES)
def refactor(A: Matrix, b: Matrix) -> Any:
    """One factor, which the cache keeps for the later jobs."""
    factors = linalg.factor(A)
    return InTurn((factors.solve(b), factors.solve(b, "T"), factors.slogdet()[1]))


@job(_SYSTEM, np.linalg.solve, weight=1, tight_bytes=_TIGHT_BYTES)
def mixed(A: Matrix, b: Matrix) -> Any:
    return solve_mixed(A, b, "all", True, linalg.solve)


@job(_SYSTEM, lambda A, b: np.linalg.solve(_definite(A), b), weight=1, tight_bytes=_TIGHT_BYTES)
def mixed_cholesky(A: Matrix, b: Matrix) -> Any:
    return solve_mixed(_definite(A), b, "lower", True, linalg.solve)


def _chain(n: int, tile: int, skew: float = 0.0) -> Inputs:
    """A sparse tridiagonal matrix, and a vector."""

    def inputs(uploaded: bool) -> list[Matrix]:
        A = 3 * np.eye(n) - (1 + skew) * np.eye(n, k=1) - np.eye(n, k=-1)
        return [from_array(blocks.csr(A), tile=tile), *uniform(n, tile=tile, block=tile)(uploaded)]

    return inputs


def _multifrontal(A: Matrix, b: Matrix) -> Any:
    return SparseFactor(A, "all", DenseFactor).solved(b, once=True)


multifrontal = job(_chain(6, 3), np.linalg.solve, weight=2, tight_bytes=4000)(_multifrontal)
multifrontal_lu = job(_chain(6, 3, 1), np.linalg.solve, weight=2, tight_bytes=4000)(_multifrontal)


def _krylov(method: Callable[..., Matrix], inputs: Inputs) -> SweepJob:
    return job(inputs, np.linalg.solve, weight=1, tight_bytes=_TIGHT_BYTES)(method)


cg = _krylov(linalg.cg, _chain(3, 2))
minres = _krylov(linalg.minres, _chain(3, 2))
gmres = _krylov(linalg.gmres, _chain(3, 2, 1))
bicgstab = _krylov(linalg.bicgstab, _chain(3, 2, 1))
lsqr = _krylov(linalg.lsqr, _chain(3, 2, 1))


def _lowest_mode(K: Dense, mass: Dense) -> Any:
    return scipy.linalg.eigh(K, np.diag(1 + 30 * mass**30), eigvals_only=True)[:1]


@job(_chain(48, 30), _lowest_mode, weight=1, tight_bytes=300_000)
def modes(K: Matrix, mass: Matrix) -> Any:
    """A few heavy masses set the lowest modes apart, so that few iterations are needed."""
    M = eye(len(K), sparse=True, tile=K.tile[0]) * (1 + 30 * mass**30)
    return linalg.eigh(K, 1, b=M, sigma=0, tol=1e-4)[0]


def _least_squares(A: Dense, b: Dense) -> Any:
    return np.linalg.lstsq(A, b)[0]


@job(uniform((5, 2), 5, tile=BLOCK), _least_squares, weight=3, tight_bytes=_TIGHT_BYTES)
def lstsq(A: Matrix, b: Matrix) -> Any:
    return linalg.lstsq(A, b)[0]


@job(uniform((3, 3), tile=BLOCK), np.linalg.eigvalsh, weight=4, tight_bytes=_TIGHT_BYTES)
def eigh(A: Matrix) -> Any:
    return linalg.eigh(A, lower=True)[0]
