"""Solving with a sparse matrix, and its determinant, by the multifrontal method."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from madlinq.linalg.operands import Read, SlogdetResult, prepared, require_system, solution
from madlinq.linalg.rcond import warning
from madlinq.linalg.triangular_factors import through
from madlinq.matrix import Matrix, as_matrix, iterative, keep, zeros
from madlinq.ops import Cluster, inexact

if TYPE_CHECKING:
    from madlinq.linalg.multifrontal.solver import Solved

_SMALLEST_ORDER = 1000
"""Up to this order, filling a matrix in is faster than analysing it."""
_LEAST_SPARSITY = 20
"""The factor of a matrix with more than one entry in so many is all but full."""
_FILLED_ORDER = 12_000
"""Up to this order, a matrix whose sparse factors all fail is filled in."""
_MIRRORED: dict[Read, Read] = {"all": "all", "lower": "upper", "upper": "lower"}


def suits(A: Matrix) -> bool:
    """Whether ``A`` is better factored as a sparse matrix than filled in."""
    return A.sparse and len(A) > _SMALLEST_ORDER and A.layout.entries <= A.size / _LEAST_SPARSITY


class SparseFactor:
    """The factors of a sparse matrix. The first job that needs them leaves them on the nodes."""

    def __init__(self, A: Matrix, read: Read, filled_in: Callable[[Matrix, Read], Any]) -> None:
        """``filled_in(A, read)`` is a dense factor, which is the last resort."""
        self.shape, self.dtype = A.shape, inexact(A.dtype)
        self._A, self._read, self._filled_in = A, read, filled_in
        self._made: Solved | None = None
        self._last_resort: Any = None

    def solve(self, b: Any, trans: int | str = "N", *, check_finite: bool = True) -> Matrix:
        """Solve ``A x = b``, or with ``trans="T"`` or ``"H"`` the transposed system.

        ``x`` is refined until its residual is at the level of rounding.
        """
        return through(self.solved, as_matrix(b), trans)

    def slogdet(self) -> SlogdetResult:
        """The determinant's sign, and the logarithm of its size; 0 and −∞ if ``A`` is singular."""
        sign, logarithm = self.sign_and_logarithm()
        return SlogdetResult(sign, logarithm.astype(np.finfo(self.dtype).dtype))

    def sign_and_logarithm(self) -> tuple[Matrix, Matrix]:
        """As ``slogdet``, with the logarithm in double precision whatever the dtype."""

        def slogdet(A: Matrix, cluster: Cluster) -> Generator[Any, Any, Any]:
            from madlinq.linalg.multifrontal.matching import SingularMatrix

            try:
                made = self._made = self._made or (yield from self._factored(A, cluster))
            except SingularMatrix:
                return 0.0, -np.inf
            return made.determinant if made else self._dense(A).sign_and_logarithm()

        sign, logarithm = self._iteration(slogdet, [(), ()], [self.dtype, float])(self._A)
        return sign, logarithm

    def persist(self, copies: int = 1, **options: Any) -> Self:
        """Factor the matrix now, and leave the factors on so many nodes."""
        self.ready(copies).compute(**options)
        return self

    def ready(self, copies: int = 1) -> Matrix:
        """A lazy ``True``. The job that computes it persists the factors."""

        def factor(A: Matrix, cluster: Cluster) -> Generator[Any, Any, bool]:
            yield from self.kept(cluster, copies)
            return True

        ready: Matrix = self._iteration(factor, (), bool)(self._A)
        return ready

    def kept(self, cluster: Cluster, copies: int = 1) -> Generator[Any, Any, Any]:
        """Within an iteration: persist the factors, and give what has ``apply(B, trans)``."""
        if not (self._made or self._last_resort):
            self._made = yield from self._factored(self._A, cluster)
        if not self._made:
            self._last_resort = self._last_resort or self._dense(self._A)
            return (yield from self._last_resort.kept(cluster, copies))
        if copies != 1:
            self._made = self._made._replace(factors=(yield from self._made.factors.copied(copies)))
        return self._made.factors

    def solved(
        self, b: Matrix, transposed: bool = False, once: bool = False, mixed: bool = False
    ) -> Matrix:
        """Factors that are used ``once`` go with their job, and may be ``mixed`` in precision."""

        def spsolve(A: Matrix, b: Matrix, cluster: Cluster) -> Generator[Any, Any, Any]:
            if self._last_resort:
                return self._last_resort.solve(b, int(transposed))
            B = yield keep(b[:, None] if b.ndim == 1 else b + zeros(b.shape, b.dtype), copies=1)
            X, passed = B, not B.size
            if made := self._made or (None if once else (yield from self._factored(A, cluster))):
                self._made = made
                if B.size:
                    eps = float(np.finfo(B.dtype).eps)
                    X, passed = yield from made.factors.solved(B, eps, transposed)
            if not passed:
                read = _MIRRORED[self._read] if transposed else self._read
                A = A.T if transposed else A
                anew = SparseFactor(A, read, self._filled_in)
                if not (made := (yield from anew._factored(A, cluster, B, mixed))):
                    dense: Matrix = anew._dense(A.astype(B.dtype)).solve(b)
                    return dense
                X = made.X
            if made and (found := warning(np.array([[made.rcond]]), B)):
                yield found
            return X[:, 0] if b.ndim == 1 else X

        A, b = require_system(self._A.T if transposed else self._A, b)
        b = prepared(b, inexact(A.dtype, b.dtype), "b", True)
        return solution(self._iteration(spsolve, b.shape, b.dtype)(self._A, b), A, b)

    def _iteration(self, algorithm: Callable[..., Any], out: Any, dtype: Any) -> Callable[..., Any]:
        preview = None if self._made else self._preview
        return iterative(out=out, dtype=dtype, preview=preview, pure=True)(algorithm)

    def _factored(
        self, A: Matrix, cluster: Cluster, B: Matrix | None = None, mixed: bool = False
    ) -> Generator[Any, Any, Solved | None]:
        from madlinq.linalg.multifrontal import solver

        dtype = self.dtype if B is None else B.dtype
        return (yield from solver.solved(A, B, self._read, dtype, mixed, cluster))

    def _preview(self, A: Matrix, *_: Matrix, cluster: Cluster) -> tuple[keep, str]:
        from madlinq.linalg.multifrontal import solver

        return solver.preview(A, self._read, cluster)

    def _dense(self, A: Matrix) -> Any:
        if len(A) > _FILLED_ORDER:
            raise np.linalg.LinAlgError(
                "the matrix is singular, or too nearly so: no choice of pivots gave a solution "
                "whose residual passes. For a least-squares solution, use lsqr"
            )
        return self._filled_in(A, self._read)
