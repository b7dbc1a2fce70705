"""The top k of a matrix that fits in one step, by Lanczos on single vectors.

That needs far fewer products than blocks do, and no rounds. But it sees one copy of a repeated
value, so it looks again beside the vectors that it has, until a search shows that none is missing.
If values lie close together, a Chebyshev polynomial of the matrix takes its place, which trades
orthogonalisation for products. Whatever is not found to full accuracy is left to block Lanczos.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from madlinq.backend.blas import axpy
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.operator_terms import Term
from madlinq.matrix import program
from madlinq.ops import FLOPS_PER_ENTRY, Axis, Dense, Layout, Tiles, probes, tile_op

_MOST_WORK = 4e9
"""Entries read before it gives up, a few seconds' worth. A step cannot be cancelled."""
_LOOK_EVERY = 20
_NEXT = 24
_AMPLIFICATION = 30
_MISS = 1e-6
"""About the chance that the search for a missing vector passes over one."""


class StepGoal(NamedTuple):
    outline: Term
    shape: tuple[int, ...]
    hermitian: bool
    k: int
    tol: float
    products: int
    seed: int
    spread: float
    """The norm may be so many times the least value; or if negative, the greatest."""
    by_size: bool
    """The eigenvalues that are greatest in size are wanted, so the square is searched."""


def basis_size(k: int) -> int:
    return 2 * k + 40


def _layouts(*held: Any, wanted: StepGoal) -> list[Layout]:
    (m, n), dtype = map(Axis.whole, wanted.shape), held[0].dtype
    k = Axis.whole(wanted.k)
    values = Layout(Axis.whole(wanted.k + 1), Axis.whole(1), np.finfo(dtype).dtype)
    return [Layout(m, k, dtype), values, Layout(n, k, dtype)]


@program(pure=True, name="lanczos", axes="..", fills=False, out=_layouts)
def in_step(*held: Tiles, wanted: StepGoal) -> tuple[Tiles, ...]:
    """``U``, the descending values followed by the norm, and ``V``. A norm of zero is a failure."""
    out, tiles = tuple(map(Tiles.of, _layouts(*held, wanted=wanted))), [A[0, 0] for A in held]
    made = _top(*tiles, wanted=wanted)
    out[0][0, 0], out[2][0, 0] = made[0], made[2]
    out[1][0, 0] = _vouched(*made, *tiles, wanted=wanted)
    return out


@tile_op(pure=True, name="residual", like=1, sparse=True, as_stored=True)
def _vouched(U: Dense, found: Dense, V: Dense, *held: Any, wanted: StepGoal) -> Dense:
    """``found``, or zeros if a fault has spoilt a random combination of the vectors."""
    (A,), values, norm = terms.holding([wanted.outline], held), found[:-1], found[-1, 0]
    x = probes.vector(wanted.k, U.dtype, [wanted.seed]).reshape(-1, 1)
    x, gaps = x / abs(x).sum(), []
    with np.errstate(all="ignore"):
        for M, X, Y in (A, V, U), (terms.adjoint(A), U, V):
            gaps += [(terms.applied(M, X @ x) - Y @ (values * x)) / norm, X.conj().T @ (X @ x) - x]
        allowed = wanted.tol + probes.tolerance(U.dtype, min(max(wanted.shape), 4096))
        return (
            found.copy()
            if all(np.linalg.norm(x) <= allowed for x in gaps)
            else np.zeros_like(found)
        )


def _forms(*held: Any, wanted: StepGoal) -> tuple[Any, ...]:
    return tuple(
        held[0].fresh(rows=x.shape[:1], cols=x.shape[1:], dtype=x.dtype, sparse=False)
        for x in _layouts(*held, wanted=wanted)
    )


def _flops(*held: Any, wanted: StepGoal) -> float:
    each = sum(x.entries for x in held) + min(wanted.shape) * basis_size(wanted.k)
    return float(4 * basis_size(wanted.k) * FLOPS_PER_ENTRY * each)


@tile_op(
    pure=True,
    name="lanczos",
    out=_forms,
    flops=_flops,
    sparse=True,
    as_stored=True,
    repeat="may differ",
)
def _top(*held: Any, wanted: StepGoal) -> tuple[Dense, ...]:
    (A,), layouts = terms.holding([wanted.outline], held), _layouts(*held, wanted=wanted)
    try:
        with np.errstate(all="raise", under="ignore"):
            made = _triplets(A, wanted, held[0].dtype, sum(x.size for x in held))
    except (_GivenUp, FloatingPointError, np.linalg.LinAlgError):
        made = tuple(np.zeros(x.shape) for x in layouts)
    return tuple(np.array(x, y.dtype).reshape(y.shape) for x, y in zip(made, layouts, strict=True))


class _Ritz(NamedTuple):
    values: Dense
    vectors: Dense
    errors: Dense


class _GivenUp(Exception):
    pass


def _triplets(A: Term, wanted: StepGoal, dtype: np.dtype[Any], entries: int) -> tuple[Dense, ...]:
    Ah, wide = terms.adjoint(A), wanted.shape[0] < wanted.shape[1]
    A = terms.for_many_products(A)
    Ah = A if wanted.hermitian else terms.for_many_products(Ah)
    A, Ah = (Ah, A) if wide else (A, Ah)
    squared = wanted.by_size or not wanted.hermitian
    search = _Lanczos(("product", Ah, A) if squared else A, wanted, dtype, entries * (1 + squared))
    V = np.ascontiguousarray(search.vectors().T)
    AV = terms.applied(A, V)
    if wanted.hermitian:
        w, Y = np.linalg.eigh(V.conj().T @ AV)
        values, U = w[::-1], V @ Y[:, ::-1]
        norm = max(0 if squared else search.norm, abs(w).max())
        V, gaps = U, AV @ Y[:, ::-1] - U * values
    else:
        U, values, Yh = np.linalg.svd(AV, full_matrices=False)
        V, norm = V @ Yh.conj().T, values[0]
        gaps = terms.applied(Ah, U) - V * values
    allowed = np.maximum(wanted.tol * abs(values) / norm, 50 * np.finfo(dtype).eps)
    least = abs(values).min() if wanted.spread > 0 else abs(values).max()
    if (
        not (np.linalg.norm(gaps / norm, axis=0) <= allowed).all()
        or norm > abs(wanted.spread) * least
    ):
        raise _GivenUp
    U, V = (V, U) if wide else (U, V)
    return U, np.append(values, norm), V


class _Lanczos:
    """For the greatest eigenvalues of a Hermitian term. Vectors are rows."""

    def __init__(self, A: Term, wanted: StepGoal, dtype: np.dtype[Any], entries: int) -> None:
        self._A, self._k, self._dtype, self._n = A, wanted.k, dtype, min(wanted.shape)
        self._eps, self._rng = float(np.finfo(dtype).eps), np.random.default_rng(wanted.seed)
        # A longer basis needs fewer products, and gains while it costs less than one of them.
        longer = min(entries // (3 * self._n), 2 * basis_size(wanted.k), self._n // 3)
        self._tol, self._size = wanted.tol / 4, max(basis_size(wanted.k), longer)
        self._cost, self._products, self._work = entries + 2 * self._n, wanted.products, 0.0
        self._degree, self._centre, self._radius = 1, 0.0, 1.0
        self.norm = 0.0

    def vectors(self) -> Dense:
        found, values = np.zeros((0, self._n), self._dtype), np.zeros(0)
        start = self._sharpen()
        while True:
            more, vectors, rest = self._converge(start, found, values)
            values, found = np.append(values, more), np.vstack([found, vectors])
            order = np.argsort(-values, kind="stable")
            values, found = values[order], found[order]
            if not self._misses(found, values[: self._k], rest):
                return found[: self._k]
            start = self._noise()

    def _noise(self) -> Dense:
        return self._rng.standard_normal(self._n).astype(self._dtype)

    def _product(self, x: Dense) -> Dense:
        self._products, self._work = self._products - 1, self._work + self._cost
        if self._products < 0 or self._work > _MOST_WORK:
            raise _GivenUp
        return np.array(terms.applied(self._A, x[:, None])[:, 0], self._dtype, copy=None, order="C")

    def _apply(self, x: Dense) -> Dense:
        """The polynomial. Its degree is odd, so that whatever is below its interval stays below."""
        if self._degree == 1:
            return self._product(x)
        last = x
        for j in range(self._degree):
            y = self._product(x)
            axpy(-self._centre, x, y)
            y *= (2 if j else 1) / self._radius
            if j:
                y -= last
            last, x = x, y
        return x

    def _sharpen(self) -> Dense:
        """Choose the polynomial, from Ritz values, which never exceed the values. Give a start."""
        start, low = self._noise(), None
        most = 4 * self._n * self._size // self._cost
        while most >= 3 * self._degree:
            ((w, Y, V, errors),) = self._cycle(
                *self._begun(start, np.zeros((0, self._n))), 0, self._size
            )
            w = w[[0, self._k + 2, -1]] + errors[[0, 0, -1]] * [1, 0, -1]
            if self._degree > 1:
                if w[1] <= 1:
                    break
                w = self._centre + self._radius * np.cosh(
                    np.arccosh(np.maximum(w, 1)) / self._degree
                )
            low = w[2] if low is None else low
            start, centre, radius = (
                Y[:, : self._k + 3].sum(axis=1) @ V,
                (w[1] + low) / 2,
                (w[1] - low) / 2,
            )
            if not radius > self._eps**0.5 * self.norm or not w[0] > w[1] + self._eps * self.norm:
                break
            rate = math.acosh(1 + (w[0] - w[1]) / radius)
            degree = int(min(most, math.acosh(_AMPLIFICATION) / rate) - 1) // 2 * 2 + 1
            if degree < 2 * self._degree:
                break
            self._degree, self._centre, self._radius = degree, float(centre), float(radius)
        return start.astype(self._dtype)

    def _begun(self, start: Dense, found: Dense) -> tuple[Dense, Dense, int]:
        """A basis that has the vectors found and a start, its projection, and their number."""
        V = np.empty((len(found) + self._size + 1, self._n), self._dtype)
        V[: len(found)] = found
        self._extend(V, len(found), start.astype(self._dtype))
        return V, np.zeros((self._size + 1,) * 2), len(found)

    def _extend(self, V: Dense, j: int, w: Dense) -> float:
        """Make row ``j`` from ``w``, and give the length of what was new in that."""
        length = np.linalg.norm(w)
        for _ in range(3):
            w -= (V[:j] @ w.conj()).conj() @ V[:j]
            self._work += j * self._n / 2
            before, length = length, np.linalg.norm(w)
            if length > 0.7 * before:
                np.divide(w, length, out=V[j])
                return float(length)
        if not np.isfinite(length):
            raise _GivenUp
        self._extend(V, j, self._noise())
        return 0.0

    def _cycle(self, basis: Dense, T: Dense, fixed: int, kept: int, every: int) -> Any:
        """Fill the basis. At times give the descending Ritz values, their vectors and residuals."""
        V = basis[fixed:]
        for j in range(kept, self._size):
            w = self._apply(V[j])
            if j == kept:
                w -= T[j, :j].astype(self._dtype) @ V[:j]
            else:
                axpy(-T[j, j - 1], V[j - 1], w)
            T[j, j] = np.vdot(V[j], w).real
            axpy(-T[j, j], V[j], w)
            T[j + 1, j] = self._extend(basis, fixed + j + 1, w)
            if (self._size - 1 - j) % every == 0 and j > 2 * self._k + 2:
                values, Y = np.linalg.eigh(T[: j + 1, : j + 1])
                if self._degree == 1:
                    self.norm = max(self.norm, abs(values).max())
                Y = Y[:, ::-1].astype(self._dtype)
                yield values[::-1], Y, V[: j + 1], T[j + 1, j] * abs(Y[-1])

    def _converge(self, start: Dense, found: Dense, known: Dense) -> tuple[Dense, Dense, _Ritz]:
        """The pairs beside those ``found`` that belong among the top k, and at least one; and
        the next few, which have not converged."""
        (basis, T, fixed), kept = self._begun(start, found), 0
        while True:
            for values, Y, V, errors in self._cycle(basis, T, fixed, kept, _LOOK_EVERY):
                cut = np.sort(np.append(known, values))[-self._k]
                count = min(self._k, max(1, int((values >= cut).sum())))
                floor = self._eps * abs(values).max()
                if (errors <= np.maximum(self._tol * abs(values), floor))[:count].all():
                    vectors, rest = Y[:, : count + _NEXT].T @ V, slice(count, count + _NEXT)
                    following = _Ritz(values[rest], vectors[rest], errors[rest])
                    return values[:count], vectors[:count], following
            # The thick restart of Wu and Simon
            kept, foot = count + (self._size - count) // 4, T[-1, -2]
            basis[fixed : fixed + kept], basis[fixed + kept] = Y[:, :kept].T @ V, basis[-1]
            T[:] = 0
            T[range(kept), range(kept)], T[kept, :kept] = values[:kept], foot * Y[-1, :kept].real

    def _misses(self, found: Dense, values: Dense, rest: _Ritz) -> bool:
        """Whether a value that belongs among these is not among them.

        Lanczos's polynomials have a zero beyond a point if there is a value beyond it. Until they
        show one, their size at that point bounds the share of its vector in the start.

        That comes sooner without the ``rest``. To leave out such a vector lowers a greater value
        by at most its squared residual over their distance, and there is a margin for that.
        """
        above = values[values > values[-1] + 4 * self._tol * abs(values).max()]
        if not above.size:
            return False
        point, v, last = (values[-1] + 9 * above[-1]) / 10, self._noise(), np.zeros(0)
        lowered = np.cumsum(rest.errors / (above[-1] - rest.values) * rest.errors)
        found = np.vstack([found, rest.vectors[lowered <= (above[-1] - point) / 2]])
        p, last_p, beta = 1.0, 0.0, 0.0
        v -= (found @ v.conj()).conj() @ found
        v /= np.linalg.norm(v)
        while p < self._n**0.5 / _MISS:
            w = self._apply(v)
            if last.size:
                axpy(-beta, last, w)
            alpha = float(np.vdot(v, w).real)
            axpy(-alpha, v, w)
            w -= (found @ w.conj()).conj() @ found
            p, last_p = (point - alpha) * p - beta * last_p, p
            beta = float(np.linalg.norm(w))
            if p <= 0 or beta <= self._eps * abs(values).max():
                return bool(p <= 0)
            p, last, v = p / beta, v, w / beta
        return False
