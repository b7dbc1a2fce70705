"""madlinq.scipy.linalg beside scipy.linalg."""

import inspect
import warnings
from unittest.mock import ANY

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from scipy.sparse.linalg import aslinearoperator, cg

import madlinq as ml
from madlinq.scipy import linalg

rng = np.random.default_rng(0)
A, TALL = (rng.normal(size=(m, n)) + 1j * rng.normal(size=(m, n)) for m, n in ((7, 7), (9, 4)))
POSITIVE, LOW_RANK = A @ A.conj().T + np.eye(7), TALL @ TALL.T[:, :6]
B, b = rng.normal(size=(7, 2)), rng.normal(size=9)
STRUCTURES = (None, "gen", "sym", "her", "diagonal", "tridiagonal", "banded")
STRUCTURES += ("upper triangular", "lower triangular")
SUBSET = {"subset_by_index": [1, 3]}


def lazy(x):
    if isinstance(x, tuple):
        return tuple(map(lazy, x))
    return ml.from_array(x, tile=4) if isinstance(x, np.ndarray) else x


def both(name, *args, **options):
    """Our results and SciPy's, which have the same shapes and dtypes."""
    ours, theirs = (
        getattr(m, name)(*x, **options) for m, x in ((linalg, lazy(args)), (scipy.linalg, args))
    )
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    ours, theirs = (x if isinstance(x, tuple) else (x,) for x in (ours, theirs))
    assert isinstance(ours[0], ml.Matrix)
    ours, theirs = ml.compute(*ours), [np.asarray(x) for x in theirs]
    if name == "lstsq" and theirs[1].size:
        # SciPy 1.18 gives the sums of squares a complex type, and NaN where 1.17 gave none.
        sums = theirs[1]
        theirs[1] = np.empty(0, theirs[0].dtype) if np.isnan(sums).all() else sums.real
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    return ours, theirs


def test_the_signatures_are_scipys():
    def described(function):
        """SciPy gives a parameter that it deprecates a bare object as its default."""
        return [
            (p.name, p.kind, ANY if type(p.default) is object else p.default)
            for p in inspect.signature(function).parameters.values()
        ]

    for name in linalg.__all__:
        ours, theirs = getattr(linalg, name), getattr(scipy.linalg, name)
        if ours is not theirs:
            # An older SciPy lacks some of the last.
            wanted = described(theirs)
            assert described(ours)[: len(wanted)] == wanted, name


SAME = [
    *(("solve", (A.real, B), {"assume_a": x, "transposed": True}) for x in STRUCTURES[:3]),
    *(("solve", (A, B[:, 0]), {"assume_a": x, "lower": True}) for x in STRUCTURES[2:]),
    ("solve", (np.triu(POSITIVE.real), B), {"assume_a": "pos", "transposed": True}),
    ("solve_triangular", (A, B, "C"), {}),
    ("cholesky", (np.triu(POSITIVE),), {}),
    ("cho_solve", (scipy.linalg.cho_factor(POSITIVE), B), {}),
    ("lu", (A,), {}),
    ("lu", (TALL, True), {}),
    ("lu", (A,), {"p_indices": True}),
    *(("lu_factor", (x,), {}) for x in (A, TALL, TALL.T)),
    *(("lu_solve", (scipy.linalg.lu_factor(A), B, trans), {}) for trans in range(3)),
    ("svdvals", (TALL,), {}),
    ("svd", (TALL,), {"compute_uv": False}),
    ("eigvalsh", (np.tril(POSITIVE),), SUBSET),
    ("eigvalsh", (np.triu(POSITIVE),), {"lower": False, "subset_by_value": [5, np.inf]}),
    ("lstsq", (TALL, b), {}),
    ("lstsq", (LOW_RANK, b[:, None], 1e-9), {}),
    ("pinv", (LOW_RANK,), {"return_rank": True}),
    ("pinvh", (POSITIVE, 5.0), {}),
    ("inv", (A,), {}),
    ("det", (A.real.astype("f4"),), {}),
    ("norm", (TALL, 1), {}),
    ("block_diag", (B, b, 2.0, np.empty((0, 1))), {}),
    ("polar", (TALL, "left"), {}),
    ("orthogonal_procrustes", (TALL, TALL[::-1]), {}),
]


@pytest.mark.parametrize(("name", "args", "options"), SAME, ids=[case[0] for case in SAME])
def test_the_results_are_scipys(name, args, options):
    for got, expected in zip(*both(name, *args, **options), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5 if name == "det" else 1e-9, atol=1e-11)


def test_factors_go_straight_to_their_solvers():
    x = linalg.lu_solve(linalg.lu_factor(lazy(A)), B)
    y = linalg.cho_solve(linalg.cho_factor(lazy(POSITIVE)), B)
    assert np.allclose(A @ x.compute(), B) and np.allclose(POSITIVE @ y.compute(), B)


def orthonormal(Q):
    return np.allclose(Q.conj().T @ Q, np.eye(Q.shape[1]))


@pytest.mark.parametrize("mode", ["full", "economic", "r"])
def test_qr_is_scipys_but_for_signs(mode):
    (*Q, R), theirs = both("qr", TALL, mode=mode)
    assert np.allclose(abs(R), abs(theirs[-1]))
    assert all(orthonormal(x) and np.allclose(x @ R, TALL) for x in Q)


def test_vectors_are_scipys_but_for_their_basis():
    (U, s, Vh), _ = both("svd", TALL)
    assert orthonormal(U) and np.allclose(U[:, :4] * s @ Vh, TALL)
    (w, V), (expected, _) = both("eigh", POSITIVE, **SUBSET)
    assert orthonormal(V) and np.allclose(w, expected) and np.allclose(POSITIVE @ V, V * w)
    for name, x in (("orth", LOW_RANK), ("null_space", LOW_RANK.T)):
        (Q,), (theirs,) = both(name, x)
        assert np.allclose(Q @ Q.conj().T, theirs @ theirs.conj().T)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("qr", "pivoting", True),
        ("qr", "mode", "raw"),
        ("svd", "lapack_driver", "gesvd"),
        ("eigh", "driver", "evx"),
        ("eigvalsh", "type", 2),
    ],
)
def test_an_option_that_is_not_served_is_refused_by_name(name, option, value):
    with pytest.raises(NotImplementedError, match=f"{option}={value!r}"):
        getattr(linalg, name)(lazy(POSITIVE), **{option: value})


@pytest.mark.parametrize("part", [0, 1])
def test_lu_factor_warns_of_a_singular_matrix(part):
    with pytest.warns(linalg.LinAlgWarning, match="Diagonal number 2 is exactly zero"):
        linalg.lu_factor(np.ones((3, 3)))[part].compute()
    with warnings.catch_warnings(action="error"):
        linalg.lu_factor(A)[part].compute()


def test_bad_input_raises():
    with pytest.raises(linalg.LinAlgError):
        linalg.lu_solve(linalg.lu_factor(np.ones((2, 2))), np.ones(2)).compute()
    with pytest.raises(ValueError, match="piv is not from lu_factor"):
        linalg.lu_solve((np.eye(2), [0, 2]), np.ones(2)).compute()
    with pytest.raises(ValueError, match="NaN"):
        linalg.norm([1, np.nan]).compute()
    with pytest.raises(ValueError, match="not a recognized matrix structure"):
        linalg.solve(A, B, assume_a="round")


def test_scipy_takes_a_matrix_as_an_operator():
    operator = aslinearoperator(lazy(POSITIVE))
    assert np.allclose(operator.H @ B, POSITIVE @ B)
    assert np.allclose(POSITIVE @ cg(operator, B[:, 0], rtol=1e-10)[0], B[:, 0])


def test_the_ufuncs_of_scipy_special_stay_lazy():
    for function in (scipy.special.expit, scipy.special.gammaln, scipy.special.ndtr):
        made = function(lazy(B))
        assert isinstance(made, ml.Matrix) and np.allclose(made.compute(), function(B))


def test_eigh_of_a_pencil():
    b = np.tril(POSITIVE @ POSITIVE)
    w, V = linalg.eigh(lazy(POSITIVE), lazy(b))
    expected, vectors = scipy.linalg.eigh(POSITIVE, b)
    assert np.allclose(w.compute(), expected) and np.allclose(abs(V).compute(), abs(vectors))
    assert np.allclose(linalg.eigvalsh(POSITIVE, b, subset_by_index=(1, 2)), expected[1:3])
