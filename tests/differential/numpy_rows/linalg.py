import numpy as np

from tests.differential import judges as j
from tests.differential.draws import SOLVABLE, TAME
from tests.differential.numpy_rows import rows

DOUBLE, PLAIN = ("f8", "c16", "i8"), ["normal"]


def near(case):
    for got, expected in zip(case.got, case.expected, strict=True):
        size = abs(expected).max(initial=0)
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-9 * size)


def square(d):
    return (d.square(PLAIN, DOUBLE),)


def dense(d, shape=None):
    shape = shape or d.pick((d.side(), d.few()), (d.few(), d.side()), (d.side(), d.side()))
    return d.operand(d.entries(shape, d.pick(*DOUBLE), "normal"), "normal", False)


def lopsided(d):
    """The triangles differ, so that reading the wrong one shows."""
    n = d.side()
    return d.operand(d.entries((n, n), "f8", "normal") + n * np.eye(n), "normal", False)


def triangle(d):
    """Not Hermitian, even on the diagonal."""
    return dense(d, (min(d.side(), 90),) * 2), {"hermitian": True}


def deficient(d):
    A = d.array((d.side() + 9, d.few()), ("f8", "c16"), ("normal", "deficient"))
    return A, dense(d, d.pick(A.value.shape[:1], (len(A.value), 2))), d.pick(None, 1e-9)


def eigenpairs(f, A, UPLO):
    made = f(A, UPLO)
    return made.eigenvalues, (made.eigenvectors * made.eigenvalues) @ made.eigenvectors.T


def orthogonal(f, A, mode):
    made = f(A, mode)
    return made.Q @ made.R, made.Q.conj().T @ made.Q, abs(made.R)


def triplets(f, A, full):
    made, k = f(A, full), min(A.shape)
    U, Vh = made.U, made.Vh
    return made.S, (U[:, :k] * made.S) @ Vh[:k], U.conj().T @ U, Vh @ Vh.conj().T


def normed(d):
    A, axis = d.along(SOLVABLE, TAME)
    return A, {"axis": axis, "keepdims": d.flag(), "ord": d.pick(1, np.inf)}


def plane(d):
    return (d.matrix(SOLVABLE, TAME),)


ROWS = {
    **rows("linalg.solve", lambda d: (A := square(d)[0], dense(d, A.value.shape[:1])), near),
    **rows("linalg.inv linalg.slogdet", square, near),
    **rows("linalg.det", lambda d: (dense(d, (d.few(),) * 2),), near),
    **rows("linalg.cholesky", lambda d: (lopsided(d), {"upper": d.flag()}), near),
    **rows("linalg.eigvalsh", lambda d: (lopsided(d), d.pick("L", "U")), near),
    **rows("linalg.eigh", lambda d: (lopsided(d), d.pick("L", "U")), near, call=eigenpairs),
    **rows("linalg.qr", lambda d: (dense(d), d.pick("reduced", "complete")), near, call=orthogonal),
    **rows("linalg.svd", lambda d: (dense(d), d.flag()), near, call=triplets),
    **rows("linalg.svdvals linalg.pinv linalg.cond", lambda d: (dense(d),), near),
    **rows("linalg.pinv:hermitian linalg.matrix_rank:hermitian", triangle, near),
    **rows("linalg.svd:hermitian", triangle, near, call=lambda f, A, **kw: f(A, **kw).S),
    **rows("linalg.cond:1", lambda d: (*square(d), d.pick(1, "fro", -2)), near),
    **rows("linalg.lstsq", deficient, near, eager=True),
    **rows("linalg.matrix_rank", lambda d: deficient(d)[:1]),
    **rows("linalg.matrix_power", lambda d: (lopsided(d), d.between(-2, 5)), near),
    **rows("linalg.norm linalg.vector_norm", normed, j.relative),
    **rows("linalg.matrix_norm", plane, j.relative),
    **rows("linalg.cross", lambda d: (dense(d, (d.side(), 3)), dense(d, (3,))), near),
    **rows("linalg.trace", plane, j.rounded),
    **rows("linalg.diagonal linalg.matrix_transpose", plane),
}
