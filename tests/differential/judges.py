"""How near a result must be. Each judge takes a ``Case``, and raises if it is too far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse import issparse

from tests.accuracy import THRESHOLD, cholesky_ratio, roundoff


@dataclass(frozen=True)
class Case:
    """Results are tuples of dense arrays, whose shapes and dtypes are known to agree."""

    args: tuple[Any, ...]
    got: tuple[np.ndarray, ...]
    expected: tuple[np.ndarray, ...]
    reference: Callable[..., Any]

    @property
    def eps(self):
        return roundoff(self.got[0].dtype)

    def again(self, change):
        """The reference's first result for changed operands."""
        args = [change(x) if isinstance(x, np.ndarray) or issparse(x) else x for x in self.args]
        return arrays(self.reference(*args))[0]


def arrays(results):
    results = results if isinstance(results, tuple) else (results,)
    return tuple(x.toarray() if issparse(x) else np.asarray(x) for x in results)


def wide(x):
    """In extended precision, unless that would take too long in a product."""
    return extended(x) if x.ndim < 2 or min(x.shape) <= 100 else double(x)


def extended(x):
    return x.astype(np.promote_types(x.dtype, np.longdouble))


def double(x):
    return x.astype(np.promote_types(x.dtype, float))


def norm(x):
    return abs(x).sum(axis=0).max(initial=0)


def below(what, error, unit, limit=THRESHOLD):
    ratio = np.max(np.where(error == 0, 0, error / unit), initial=0)
    assert ratio <= limit, f"{what}: the ratio is {float(ratio):.3g}, over {float(limit):.3g}"


def equal(case):
    for got, expected in zip(case.got, case.expected, strict=True):
        same = (got == expected) | ((got != got) & (expected != expected))
        _everywhere(same, got, expected)


def _everywhere(right, got, expected):
    if not right.all():
        at = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(f"{(~right).sum()} differ; {at} is {got[at]}, not {expected[at]}")


def _finite(got, expected):
    """Where both are finite. Elsewhere they must agree, but complex infinities have no one form."""
    finite = np.isfinite(expected)
    alike = (got == expected) | (np.isnan(got) & np.isnan(expected)) | (got.dtype.kind == "c")
    _everywhere((np.isfinite(got) == finite) & (finite | alike), got, expected)
    return finite


def last_bits(case):
    """NumPy's own loops round differently by stride, so entries may be a few units apart."""
    for got, expected in zip(case.got, case.expected, strict=True):
        if got.dtype.kind not in "fc":
            _everywhere(got == expected, got, expected)
            continue
        finite, info = _finite(got, expected), np.finfo(got.dtype)
        unit = np.maximum(abs(expected) * info.eps, info.smallest_subnormal)
        _everywhere(~finite | (abs(got - expected) <= 4 * unit), got, expected)


def rounded(case, size=None):
    """Entry by entry against higher precision, in units of ε times the terms' total size.

    It may be off by 4 times the reference's worst, and by 16 units where that is exact.
    """
    (got,), (expected,) = case.got, case.expected
    if got.dtype.kind not in "fc":
        return equal(case)
    exact = case.again(extended)
    size = abs(case.again(lambda x: abs(extended(x))) if size is None else size(exact))
    # Where the reference overflows on the way, the true value is right too.
    expected = np.where(np.isfinite(got) & np.isfinite(exact), exact.astype(got.dtype), expected)
    finite = _finite(got, expected)
    unit = np.maximum(size * case.eps, np.finfo(got.dtype).smallest_subnormal)[finite]
    theirs = np.nan_to_num(abs(case.expected[0] - exact)[finite] / unit, posinf=0).max(initial=0)
    below("error", abs(got - exact)[finite], unit, 16 + 4 * theirs)


def product(factors=lambda A, B: (A, B), multiply=None):
    """Extended products are slow, so a large one is judged on a grid of its entries."""

    def judge(case):
        A, B = factors(*case.args)
        results = case.got, case.expected
        if case.got[0].ndim == 2 and min(case.got[0].shape) > 100:
            down, across = (slice(None, None, length // 50) for length in case.got[0].shape)
            A, B, results = A[down], B[:, across], [(x[down, across],) for (x,) in results]
        rounded(Case((A, B), *results, multiply or case.reference))

    return judge


def relative(case):
    """For results that no cancellation touches."""
    rounded(case, size=abs)


def solves(system=lambda A, b, *_: (A, b)):
    """``system`` gives the matrix and the right-hand sides that the arguments stand for."""

    def judge(case):
        A, b, x = map(wide, (*system(*case.args), case.got[0]))
        unit = _root(len(A)) * norm(A) * abs(x).sum(axis=0) * case.eps
        below("‖b − A x‖", abs(b - A @ x).sum(axis=0), unit)

    return judge


def cholesky(case):
    (A, lower), (L,) = case.args, case.got
    L = L if lower else L.conj().T
    assert not np.triu(L, 1).any(), "the factor is not triangular"
    below("‖L Lᴴ − A‖", cholesky_ratio(A, L), 1)


def _product(what, case, left, right, limit=THRESHOLD):
    A = wide(case.args[0])
    below(what, norm(wide(left) @ wide(right) - A), _root(max(A.shape)) * norm(A) * case.eps, limit)


def rebuilt(case):
    """A matrix that madlinq has factorised and multiplied out again."""
    A = wide(case.args[0])
    below("the product", norm(case.got[0] - A), _root(max(A.shape)) * norm(A) * case.eps)


def _orthonormal(what, Q, limit=THRESHOLD):
    error = norm(wide(Q).conj().T @ wide(Q) - np.eye(Q.shape[1]))
    below(f"‖I − {what}ᴴ {what}‖", error, _root(len(Q)) * roundoff(Q.dtype), limit)


def _root(length):
    """LAPACK divides by the length, which at 100,000 rows in float32 would pass any answer."""
    return min(length, 10 * length**0.5)


def lu(case):
    P, L, U = case.got
    assert not np.triu(L, 1).any() and not np.tril(U, -1).any(), "a factor is not triangular"
    assert (L.diagonal() == 1).all() and (P.sum(axis=0) == 1).all()
    _product("‖P L U − A‖", case, L[P.argmax(axis=1)], U)


def qr(case):
    Q, R = case.got
    assert not np.tril(R, -1).any(), "R is not triangular"
    A = wide(case.args[0])
    sizes = abs(A).sum(axis=0) * _root(len(A)) * case.eps
    below("Q R − A, by columns", abs(wide(Q) @ wide(R) - A).sum(axis=0), sizes)
    _orthonormal("Q", Q)


def triangle_of_qr(case):
    A, R = wide(case.args[0]), wide(case.got[0])
    assert not np.tril(R, -1).any(), "R is not triangular"
    # Each column on its own scale, which also keeps the squares in range.
    sizes = np.where(A.any(axis=0), abs(A).max(axis=0), 1)
    A, R = ((x / sizes)[:, :: 1 + len(sizes) // 300].astype(complex) for x in (A, R))
    lengths = np.linalg.norm(A, axis=0)
    unit = np.outer(lengths, lengths) * case.eps * len(A) ** 0.25
    below("RᴴR − AᴴA", abs(R.conj().T @ R - A.conj().T @ A), unit)


def spectrum(case, index=0):
    """Within a multiple of ε times the largest value, as from LAPACK."""
    got, exact = case.got[index], case.expected[index]
    unit = abs(exact).max(initial=0) * case.eps * max(case.args[0].shape) ** 0.25
    below("values", abs(got - exact), unit)


def svd(case):
    U, s, Vh = case.got
    spectrum(case, 1)
    _product("‖U S Vᴴ − A‖", case, wide(U) * s, Vh, 100)
    _orthonormal("U", U, 100)
    _orthonormal("V", Vh.conj().T, 100)


def eigh(case):
    w, V = case.got
    spectrum(case)
    _product("‖V W Vᴴ − A‖", case, wide(V) * w, V.conj().T, 120)
    _orthonormal("V", V, 120)


def _leading(case, values, exact, left, right):
    A = double(case.args[0])
    top = scipy.linalg.norm(A, 2)
    below("values", abs(values - exact), top * case.eps * max(A.shape) ** 0.25)
    below("residuals", abs(A @ right - left * values), top * case.eps, 200)
    _orthonormal("V", right, 100)


def top_svd(case):
    U, s, Vh = case.got
    _leading(case, s, case.expected[1], U, Vh.conj().T)
    # A large first value must not hide the others.
    exact = case.expected[1]
    below("each value", abs(s - exact), exact * case.eps**0.5 + exact[0] * case.eps, 4)


def top_eigh(case):
    w, V = case.got
    _leading(case, w, case.expected[0], V, V)


def _rank(case, rank):
    """Between the values that stand clear of rounding, and those that are more than noise."""
    A = case.args[0]
    s = scipy.linalg.svdvals(double(A))
    eps = roundoff(A.dtype if A.dtype.kind in "fc" else float)
    clear = max(200 * eps, 4 * max(A.shape) * roundoff(float))
    least, most = ((s > s[0] * cut).sum() for cut in (clear, roundoff(float) / 8))
    most = min(most, len(np.unique(A.T[A.any(axis=0)], axis=0)), A.any(axis=1).sum())
    assert least <= rank <= most, f"the rank is {rank}, not {least} to {most}"
    return s


def rank(case):
    _rank(case, case.got[0])


def _shortest(case, x, exact, s, found, slack=0):
    """Wedin's bound on the distance from the shortest solution, which a double gives."""
    if found:
        condition = s[0] / s[found - 1]
        size = abs(exact).max(axis=0) + slack / s[found - 1]
        unit = case.eps * condition * size * max(case.args[0].shape) ** 0.25
        below("x", abs(x - exact).max(axis=0), unit)
    else:
        assert not x.any()


def lstsq(case):
    (A, b), (x, residuals, found, _) = map(wide, case.args), case.got
    s = _rank(case, found)
    spectrum(case, 3)
    r = b - A @ x
    size = norm(A) * abs(x).sum(axis=0) + abs(b).sum(axis=0)
    unit = _root(max(A.shape)) * case.eps * size
    below("‖Aᴴ (b − A x)‖", abs(A.conj().T @ r).sum(axis=0), norm(A.T) * unit)
    lengths = np.sqrt((abs(r) ** 2).sum(axis=0))
    below("residuals", abs(np.sqrt(residuals) - lengths), unit / len(A) ** 0.5)
    if found == case.expected[2]:
        _shortest(case, x, case.expected[0], s, found, lengths)


def pinv(case):
    (A,), (X,) = case.args, case.got
    found = round(float((wide(X).T * A).sum().real))  # The trace of a projector.
    s = _rank(case, found)
    if found == np.linalg.matrix_rank(double(A)):
        _shortest(case, X.ravel(), case.expected[0].ravel(), s, found)


def _logarithms(case, sign, logarithm):
    """An error E in the factors moves log det A by the trace of A⁻¹ E."""
    A = double(case.args[0])
    exact = np.linalg.slogdet(A)
    if not exact.sign:
        assert (sign, logarithm) == (0, -np.inf), f"a singular matrix has {sign}, {logarithm}"
        return
    PL, U = scipy.linalg.lu(A, permute_l=True)
    weights = np.linalg.inv(A).T
    moved = np.linalg.norm(weights * (abs(PL) @ abs(U)))
    logs = np.log(abs(extended(U.diagonal())))  # NumPy's running sum of them is itself too far off.
    unit = (moved + abs(logs).sum() + len(A)) * case.eps
    # The reference's own factors err as much as ours, so that is taken out.
    right = logs.sum() + (weights * (A - wide(PL) @ wide(U))).sum().real
    below("log det", abs(logarithm - right) + abs(sign - exact.sign), unit, 4)


def slogdet(case):
    _logarithms(case, *case.got)


def det(case):
    (got,) = case.got
    _logarithms(case, np.sign(got), np.log(abs(got)))


def cg(case):
    """The residual that is promised, or else no worse than SciPy's."""
    A, b = map(wide, case.args[:2])
    ours, theirs = (np.linalg.norm(b - A @ x[0], axis=0) for x in (case.got, case.expected))
    goal = np.linalg.norm(b, axis=0) * (2 * case.eps) ** 0.5
    below("‖b − A x‖", ours, np.fmax(goal, theirs), 2)


def centred_product(case):
    (got,), (expected,), A = case.got, case.expected, abs(wide(case.args[0]))
    below("error", abs(got - expected), (A + A.mean(axis=0)).T @ (A[:, :2] + 1) * case.eps)


def within(tolerance):
    """Of the largest entry, for what is iterated to a tolerance or summed in doubles."""

    def judge(case):
        (got,), (expected,) = case.got, case.expected
        finite = _finite(got, expected)
        size = abs(expected[finite]).max(initial=0)
        below("error", abs(got - expected)[finite], size * tolerance, 1)

    return judge


def matching(case):
    allowed, (mate,) = case.args[0] != 0, case.got
    rows = np.flatnonzero(mate >= 0)
    assert allowed[rows, mate[rows]].all() and len(set(mate[rows])) == len(rows), "not a matching"
    assert not np.delete(allowed[mate < 0], mate[rows], axis=1).any(), "not maximal"


def recommend(case):
    """Which of two nearly equal scores is kept is a matter of rounding."""
    (R, k), (got,) = case.args, case.got
    R = double(R) / (abs(double(R)).max() or 1)
    scores, sizes = (np.linalg.multi_dot([X, X.T, X]) for X in (R, abs(R)))
    totals = np.maximum(abs(scores).sum(axis=0), 1e-300)
    unit = sizes.max(axis=0) / totals * case.eps * max(R.shape) ** 0.25
    scores = np.where(R == 0, scores / totals, 0)
    below("kept scores", abs(got - scores) * (got != 0), unit)
    best = (np.sort(abs(x), axis=0)[-k - 1 :] for x in (got, case.expected[0]))
    below("the best scores", abs(np.subtract(*best)), unit)


def rlsi(case):
    """The last half step makes ``V`` the best for ``U``."""
    D, (U, V) = wide(case.args[0]), map(wide, case.got)
    gram = U.T @ U + 0.1 * np.eye(len(V))
    size = norm(abs(U.T) @ abs(U)) * norm(V) + norm(abs(U.T) @ abs(D))
    below("(UᵀU + l2) V − UᵀD", norm(gram @ V - U.T @ D), size * case.eps * len(D) ** 0.25)
    assert ((D - U @ V) ** 2).sum() <= (D**2).sum(), "no better than no topics"


def kmeans(case):
    """Each centre is the mean of its rows, and each row has the nearest centre."""
    X, (centres, nearest) = double(case.args[0]), case.got
    distances = np.stack([np.linalg.norm(X - centre, axis=1) for centre in centres])
    below("nearest", distances[nearest, range(len(X))] - distances.min(axis=0), 1e-6, 1)
    means = [wide(X[nearest == k]).mean(axis=0) for k in range(len(centres))]
    below("centres", abs(centres - means), abs(X).max() * case.eps)
    assert distances.min(axis=0).max() < 15, "a blob has no centre"
