"""Choosing how to factor a sparse matrix, and trying safer ways until a residual passes.

Pivots are exchanged only within a front's diagonal block, so that the tree stays as it was planned.
One that is still too small is delayed to the root, and the matrix is factored again.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, tril

from madlinq.linalg.multifrontal.analysis import analysed, with_delays
from madlinq.linalg.multifrontal.factors import Factors, determinant, pivot_rows, planned_factor
from madlinq.linalg.multifrontal.mapping import Mapping
from madlinq.linalg.multifrontal.matching import (
    Scaled,
    StructurallySingular,
    matched,
    rows_of,
    symmetrically,
)
from madlinq.linalg.rcond import warning
from madlinq.linalg.refinement import beside
from madlinq.linalg.single_precision import single
from madlinq.matrix import Matrix, from_array, keep
from madlinq.ops import Cluster, Dense, Phase

_THRESHOLDS = (1e-13, 1e-8, 1e-4, 1e-2)
"""Below which a pivot is delayed, in each attempt. Scaled entries are about 1."""
_MOST_DELAYS = 4
_SINGLE_FLOPS_AN_ENTRY = 1000
"""With fewer for each entry of the factor, more refinement costs what single precision saves."""
_TRUSTED = 1e-9
"""The backward error of factors that give a determinant, which cannot be refined."""
_DOUBTFUL = 256
"""Factors that pass may be those of a regular matrix that is so many ε from a singular one."""
_ASYMMETRY = 2.0**-49
"""Assembly leaves about so much by rounding, and refinement takes it into account."""


class SingularMatrix(np.linalg.LinAlgError):
    def __init__(self, column: int) -> None:
        super().__init__(f"singular matrix: resolution failed at diagonal {column}")

    def __reduce__(self) -> tuple[Any, ...]:
        return np.linalg.LinAlgError, self.args


class Solved(NamedTuple):
    X: Matrix
    factors: Factors
    determinant: tuple[Any, float]
    rcond: float


def entries(A: csr_array, read: str) -> csr_array:
    """The matrix that is meant, in double precision, with no stored zero."""
    A = A.astype(np.promote_types(A.dtype, float), copy=False)
    A.sum_duplicates()
    if not (finite := np.isfinite(A.data)).all():
        first = int(finite.argmin())
        row, col = np.searchsorted(A.indptr, first, "right") - 1, A.indices[first]
        raise ValueError(f"A must not contain infs or NaNs, but A[{row}, {col}] is {A.data[first]}")
    A.eliminate_zeros()
    if read != "all" and not _is_hermitian(A):
        half = tril(A if read == "lower" else A.T.conj(), format="csr")
        half.data[half.indices == rows_of(half)] /= 2
        A = csr_array(half + half.T.conj())
    return A


def first_attempt(A: csr_array, read: str, cluster: Cluster) -> tuple[Scaled, Mapping]:
    """Cholesky, wherever the matrix may be positive definite."""
    if read != "all" or _may_be_definite(A):
        system = symmetrically(A)
        return system, analysed(system.matrix, True, cluster)
    return _for_lu(A, cluster)


def solved(
    A: csr_array,
    B: Matrix | None,
    read: str,
    dtype: np.dtype[Any],
    mixed: bool,
    cluster: Cluster,
) -> Generator[Any, Any, Solved | None]:
    """Within an iteration: the solution, to the accuracy of ``dtype``; None if every way fails.

    With no ``B``, the factors are for later, and must be accurate without refinement.
    """
    if read != "all" and (wrong := np.flatnonzero(A.diagonal().real <= 0)).size:
        raise _indefinite(wrong[0])
    system, mapping = first_attempt(A, read, cluster)
    sides = 1 + (0 if B is None else B.shape[1]) / 8
    gains = mixed and mapping.flops > _SINGLE_FLOPS_AN_ENTRY * sides * mapping.stored
    precisions = [single(A.dtype), A.dtype] if gains else [A.dtype]
    eps = float(np.finfo(dtype).eps)
    for precision in precisions if mapping.hermitian else ():
        panels, index, pivots = yield from _factored(system, mapping, precision, 0)
        if (failed := np.flatnonzero(~(pivots[:, 0].real > 0))).size:
            if read == "all":
                break
            if precision == A.dtype:
                raise _indefinite(mapping.order[failed[0]])
        elif made := (yield from _tested(A, B, system, mapping, panels, index, pivots, eps)):
            return made
    if mapping.hermitian:
        (system, mapping), precisions = _for_lu(A, cluster), [A.dtype]
    delayed = np.zeros(A.shape[0], bool)
    attempts = [(x, 1e-6) for x in precisions[:-1]] + [(A.dtype, x) for x in _THRESHOLDS]
    least = 0.0
    for precision, tiny in attempts:
        if tiny < least:  # The same factors would fail again.
            continue
        for _ in range(_MOST_DELAYS):
            panels, index, pivots = yield from _factored(system, mapping, precision, tiny)
            small = (abs(pivots[:, 0]) <= tiny) & ~mapping.last
            if precision != A.dtype or not small.any():
                break
            delayed[mapping.order[small]] = True
            system, mapping = _delaying(system, mapping, pivots, delayed, cluster)
        if small.any() or not np.isfinite(pivots).all():
            continue
        if precision == A.dtype:
            least = abs(pivots[~mapping.last, 0]).min(initial=np.inf)
        if (zeros := np.flatnonzero(pivots[:, 0] == 0)).size:
            if least > _THRESHOLDS[-1]:  # After a small pivot, a zero may come from rounding.
                raise SingularMatrix(mapping.order[zeros[0]])
        elif made := (yield from _tested(A, B, system, mapping, panels, index, pivots, eps)):
            return made
    return None


def preview(A: csr_array, read: str, cluster: Cluster) -> tuple[keep, str]:
    """The lazy factor that would be tried first, in full precision, and what it costs."""
    system, mapping = first_attempt(A, read, cluster)
    return planned_factor(system, mapping, A.dtype, 0), _described(mapping, A.nnz, A.dtype)


def ill_conditioning(rcond: float, dtype: np.dtype[Any]) -> Warning | None:
    return warning(np.array([[rcond]]), np.empty(0, dtype))


def _described(mapping: Mapping, entries: int, dtype: np.dtype[Any]) -> str:
    return (
        f"multifrontal {'Cholesky' if mapping.hermitian else 'LU'} in {dtype}: {entries:,} entries "
        f"fill in to {mapping.stored:,}, for {mapping.flops:.2g} flops"
    )


def _is_hermitian(A: csr_array) -> bool:
    other = A.T.tocsr()
    pairs = (A.indptr, other.indptr), (A.indices, other.indices), (A.data, other.data.conj())
    return all(np.array_equal(x, y) for x, y in pairs)


def _may_be_definite(A: csr_array) -> bool:
    if not ((diagonal := A.diagonal().real) > 0).all():
        return False
    gaps, roots = csr_array(A - A.T.conj()), np.sqrt(diagonal)
    return bool((abs(gaps.data) <= _ASYMMETRY * roots[rows_of(gaps)] * roots[gaps.indices]).all())


def _indefinite(row: int) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"the array is not positive definite: elimination fails at diagonal {row}"
    )


def _for_lu(A: csr_array, cluster: Cluster) -> tuple[Scaled, Mapping]:
    try:
        system = matched(A)
    except StructurallySingular as error:
        raise SingularMatrix(*error.args) from None
    return system, analysed(system.matrix, False, cluster)


def _factored(
    system: Scaled, mapping: Mapping, dtype: np.dtype[Any], tiny: float
) -> Generator[Any, Any, tuple[Matrix, Matrix, Dense]]:
    yield _described(mapping, system.matrix.nnz, dtype)
    yield Phase.TRIAL
    panels, index, pivots = yield planned_factor(system, mapping, dtype, tiny)
    return panels, index, (yield pivots)


def _delaying(
    system: Scaled, mapping: Mapping, pivots: Dense, delayed: Dense, cluster: Cluster
) -> tuple[Scaled, Mapping]:
    """The rows stay with the columns that chose them, so the pivots that passed will pass again."""
    order, moved = mapping.order, np.empty_like(mapping.order)
    moved[order] = order[pivot_rows(mapping, pivots)]
    system = system._replace(matrix=system.matrix[moved], rows=system.rows[moved])
    order = order[np.argsort(delayed[order], kind="stable")]
    return system, with_delays(system.matrix, order, int(delayed.sum()), cluster)


def _tested(
    A: csr_array,
    B: Matrix | None,
    system: Scaled,
    mapping: Mapping,
    panels: Matrix,
    index: Matrix,
    pivots: Dense,
    eps: float,
) -> Generator[Any, Any, Solved | None]:
    """Solve for ``B`` and for a random column, which no singular matrix lets converge by luck."""
    n, norm = A.shape[0], float(abs(A).sum(axis=0).max())
    start = np.ldexp(np.random.default_rng(0).uniform(-1, 1, n), -system.row_powers)[:, None]
    factors = yield from Factors.kept(system, mapping, panels, index)
    X, passed = yield from factors.solved(
        from_array(start) if B is None else beside(B, start, False), eps
    )
    if not passed:
        return None
    probe = yield X[:, -1:]
    if B is None:
        rough = yield factors.approximate(from_array(start))
        powers = system.row_powers[:, None], -system.col_powers[:, None]
        residual, size = (
            abs(x) * np.exp2(k) for x, k in zip((start - A @ rough, rough), powers, strict=True)
        )
        if not residual.max() <= _TRUSTED * size.max():
            return None
    # This is Hager's first step, and the second is needed only if the first leaves any doubt.
    rcond = abs(start).sum() / abs(probe).sum() / norm
    if rcond < eps * n * 1e3 * np.exp2(float(np.ptp(system.row_powers))):
        signs = np.where(probe == 0, 1, np.sign(probe).conj())
        size = yield abs(factors.approximate(from_array(signs), transposed=True)).max()
        rcond = min(rcond, 1 / size / norm)
        if eps / 2 <= rcond < _DOUBTFUL * eps:
            # Only a regular matrix can shrink this residual.
            Z, _ = yield from factors.solved(from_array(signs), eps, transposed=True)
            rcond *= max(0, 1 - abs(signs - A.T @ (yield Z)).max())
    return Solved(X[:, :-1], factors, determinant(system, mapping, pivots), rcond)
