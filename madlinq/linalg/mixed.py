"""Solving a double-precision system with factors in single precision.

The matrix is equilibrated and factored, and the solution is refined by accurate residuals until its
error is far below what double-precision factors would leave. A random right-hand side goes along,
which converges only if the matrix is regular, and positive definite if that is assumed. At any
doubt the work is left to double precision, which so gives all the errors.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from madlinq.linalg import single_precision as single
from madlinq.linalg.equilibration import reciprocal_powers
from madlinq.linalg.mixed_convergence import EPS, Convergence
from madlinq.linalg.operands import Read, prepared
from madlinq.linalg.rcond import column_sums, warning
from madlinq.linalg.refinement import beside, largest, refine
from madlinq.linalg.residual import head_bits, residual, sums_of_sizes, times
from madlinq.linalg.substitution import substituted
from madlinq.linalg.triangular_factors import Triangles
from madlinq.matrix import Matrix, from_array, is_kept, iterative, keep, ones, program
from madlinq.ops import Cluster, Dense, Phase, Tiles, multiply_adds

Full = Callable[[Matrix, Matrix], Matrix]

_FLOPS_A_THREAD = 8e10
"""With fewer, the rounds of refinement take as long as single precision saves."""
_ORDER_A_SIDE = 300
"""Refining one right-hand side costs about as much as is saved on so many columns of Cholesky."""
_RANGE_BITS = 850
"""Scales up to this leave room for the tails of products."""
_FEWEST_PIVOTS = 64
_LEAST_PIVOT = -15
"""The binary logarithm of the last pivot, as the first foretell it, at a condition of about 1e8."""
_SINGULAR = 1e13
"""A random vector that grows so much is left for double precision to judge."""


class _Doubt(Exception):
    """Why single precision will not do."""


def gains(A: Matrix, b: Matrix, read: Read, cluster: Cluster) -> bool:
    """Whether mixed precision is likely to be faster."""
    if np.finfo(b.dtype).bits != 64 or not b.size:
        return False
    n, sides, triangles = len(A), b.size // len(b), 1 + (read == "all")
    fits = 3 * (sides + 1) * max(A.block) * b.dtype.itemsize <= cluster.block_bytes
    large = multiply_adds(triangles * n**3 / 6, b.layout) >= _FLOPS_A_THREAD * cluster.threads
    return fits and large and sides * _ORDER_A_SIDE <= triangles * n


def solve_mixed(A: Matrix, b: Matrix, read: Read, check_finite: bool, full: Full) -> Matrix:
    """``b`` has the dtype of the result, and ``full(A, b)`` solves in that precision."""
    hermitian = read != "all"
    name = "Cholesky" if hermitian else "LU"
    method = f"{name} in {single.single(b.dtype)}, refined to {b.dtype}"

    def solve(A: Matrix, b: Matrix, cluster: Cluster) -> Generator[Any, Any, Any]:
        held = _to_hold(A, b.dtype, read, check_finite)
        # Whatever made the operands is outside the reach of the residual, and is checked as usual.
        A, b = yield keep((held, b), copies=1)
        yield method
        try:
            X = yield from _solved(A, b[:, None] if b.ndim == 1 else b, read, check_finite, cluster)
        except _Doubt as doubt:
            yield Phase.PASSED
            yield f"{name} in {b.dtype}, since {doubt}"
            return full(A, b)
        return X[:, 0] if b.ndim == 1 else X

    def preview(A: Matrix, b: Matrix, cluster: Cluster) -> tuple[keep, str]:
        A = _to_hold(A, b.dtype, read, check_finite)
        factor = single.single_cholesky if hermitian else single.single_lu
        return keep((A, b, *factor(_lower(A, read), ones((len(A), 2)))), copies=1), method

    x: Matrix = iterative(out=lambda A, b, **_: b, pure=True, preview=preview)(solve)(A, b)
    return x


def _to_hold(A: Matrix, dtype: np.dtype[Any], read: Read, check_finite: bool) -> Any:
    """``A`` is read many times, so it is made once: of a Hermitian one, only the triangle."""
    A = _squared(A.astype(dtype), "all")
    if is_kept(A) or read == "all":
        return A
    return prepared(A, dtype, "A", True, read, True) if check_finite else _squared(A, read)


@program(pure=True, name="triangle", axes="ii", fills=True, weight="map")
def _squared(A: Tiles, read: Read) -> Tiles:
    return A if read == "all" else A.lower() if read == "lower" else A.upper()


def _lower(A: Matrix, read: Read) -> Matrix:
    """Of an upper triangle this is the conjugate matrix, whose blocks need no copy."""
    return A.T if read == "upper" else A


def _solved(
    A: Matrix, B: Matrix, read: Read, check_finite: bool, cluster: Cluster
) -> Generator[Any, Any, Any]:
    A, B, hermitian = _lower(A, read), B.conj() if read == "upper" else B, read != "all"
    scales = yield from (_balanced(A, check_finite) if hermitian else _scaled(A))
    sizes = yield from _sides(B, scales)
    rows, cols = (from_array(scales[:, [side]]) for side in range(2))
    probe = np.random.default_rng(0).uniform(-1, 1, (len(A), 1))
    S, B = yield keep(_tiled(A, from_array(scales), beside(rows * B * sizes, probe, True)))
    yield Phase.TRIAL
    if hermitian and (tiles := A.layout.rows.count) >= 4:
        first = slice(A.layout.rows.starts[max(1, tiles // 6)])
        L, _ = single.single_cholesky(A[first, first], S[first])
        _foresee((yield L.diagonal()).real.astype(float), len(A))
    *triangles, sums = yield keep(
        (single.single_cholesky if hermitian else single.single_lu)(A, S), 1, "the factor"
    )
    system = _Equilibrated(A, S, Triangles(*triangles), hermitian, cluster)
    diagonal, norms = yield system.factors.diagonal(), sums.max(axis=0)
    _require(np.isfinite(norms).all(), "the entries are out of range")
    _require(np.isfinite(diagonal).all() and diagonal.all(), "a pivot fails in single precision")
    progress = Convergence(S, sums)
    X, passed = yield from refine(
        B,
        system.times,
        partial(system.residual, B, norms[0], progress),
        system.approximate,
        progress.judged,
        definite=hermitian,
    )
    _require(passed and progress.growth * norms[1] < _SINGULAR, "refinement does not converge")
    # A bound on the condition number, though the probe had little of the worst direction.
    spread = np.ptp(np.log2(scales), axis=0).sum()
    if norms[1] * progress.growth * len(A) * 1e4 * EPS > 0.5 ** float(spread):
        rcond = progress.shortfall * (yield from system.rcond(scales))
        if found := warning(np.array([[rcond]]), B):
            yield found
    X = cols * progress.finished(X)[:, :-1] / sizes
    return X.conj() if read == "upper" else X


@program(pure=True, axes="ii,i.,i.", fills=True, weight="map", out=lambda A, S, B: (S, B))
def _tiled(A: Tiles, S: Tiles, B: Tiles) -> tuple[Tiles, Tiles]:
    return S, B


def _require(condition: Any, doubt: str) -> None:
    if not condition:
        raise _Doubt(doubt)


def _powers(sizes: Dense) -> Dense:
    _require(((sizes > 0) & (sizes < np.inf)).all(), "it cannot be equilibrated")
    with np.errstate(over="ignore"):
        return reciprocal_powers(sizes)


def _balanced(A: Matrix, check_finite: bool) -> Generator[Any, Any, Dense]:
    """The scales that bring a Hermitian matrix's diagonal near 1."""
    asked = [A.diagonal().real]
    if check_finite and A.layout.empty not in ("above", "below"):
        asked.append(times(A.T, ones((len(A), 2)), ones((len(A), 1), dtype=A.dtype), True).sum())
    diagonal, *other_triangle = yield tuple(asked)
    _require(np.isfinite(other_triangle).all(), "it cannot be equilibrated")
    return _powers(np.sqrt(np.maximum(diagonal, 0)))[:, None].repeat(2, axis=1)


def _scaled(A: Matrix) -> Generator[Any, Any, Dense]:
    """The scales of a general matrix's rows and columns."""
    scales = np.ones((len(A), 2))
    by_rows, by_cols = yield sums_of_sizes(A, from_array(scales.copy()))
    scales[:, 0] = _powers(by_rows[:, 0])
    _require(np.isfinite(scales).all(), "the entries are out of range")
    if np.ptp(scales[:, 0]):
        by_cols = yield sums_of_sizes(A, from_array(scales.copy()))[1]
    else:
        by_cols = by_cols * scales[0, 0]
    scales[:, 1] = _powers(by_cols[:, 0])
    return scales


def _sides(B: Matrix, scales: Dense) -> Generator[Any, Any, Dense]:
    """The scales of the columns of ``B``."""
    powers = np.log2(scales)
    _require(abs(powers).max(axis=0).sum() < _RANGE_BITS, "the entries are out of range")
    before, after = yield abs(B).max(axis=0), abs(from_array(scales[:, :1]) * B).max(axis=0)
    after = np.where(before == 0, 1, after)
    within = (after > 2.0**-_RANGE_BITS) & (after < 2.0**_RANGE_BITS)
    _require(within.all(), "the entries are out of range")
    return np.ldexp(1.0, -np.frexp(after)[1])[None]


def _foresee(first: Dense, n: int) -> None:
    """Give up if the first pivots fail, or fall so steadily that the later ones will."""
    _require((first > 0).all(), "a pivot fails in single precision")
    if len(first) >= _FEWEST_PIVOTS:
        levels = [part.mean() for part in np.array_split(2 * np.log2(first), 4)]
        _, earlier, later = np.diff(levels)
        # Where the fall slackens, as in kernel matrices, it tells nothing of the end.
        last = levels[-1] + later * 4 * (n / len(first) - 1)
        _require(
            not (later <= 0.9 * earlier < 0 and last < _LEAST_PIVOT), "its pivots fall too fast"
        )


@dataclass(frozen=True, eq=False)
class _Equilibrated:
    A: Matrix
    scales: Matrix
    factors: Triangles
    hermitian: bool
    cluster: Cluster

    def times(self, X: Matrix) -> Any:
        return times(self.A, self.scales, X, self.hermitian)

    def residual(self, B: Matrix, norm: float, progress: Convergence, X: Matrix) -> Any:
        if not progress.heads:
            return B - self.times(X)
        step = head_bits(norm if progress.heads == 1 else max(norm, len(B)))
        bits = step, 2 * step
        return residual(
            self.A, self.scales, X, B, largest(X), self.hermitian, bits[: progress.heads]
        )

    def approximate(self, R: Matrix, transposed: bool = False) -> Any:
        size = abs(R).max(axis=0, keepdims=True)
        unit = R / (size + (size == 0)) + single.floor(R.dtype)
        if transposed:
            return self.factors.substituted(unit, True) * size
        return substituted(self.factors, unit, self.cluster) * size

    def rcond(self, scales: Dense) -> Generator[Any, Any, float]:
        """Of the matrix before it was scaled, by the steps of ``rcond.reciprocal_condition``."""
        most = scales.max(axis=0)
        rows, cols = np.hsplit(scales / most, 2)
        start = np.random.default_rng(1).uniform(-1, 1, rows.shape).astype(self.A.dtype)
        y, norm = yield (
            self.approximate(from_array(rows * start)),
            column_sums(self.A, self.hermitian).max(),
        )
        signs = np.where(y == 0, 1, np.sign(y).conj())
        z = yield self.approximate(from_array(cols * signs), transposed=True)
        with np.errstate(all="ignore"):
            return float(1 / (norm * most[0] * most[1]) / abs(rows * z).max())
