import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import madlinq as ml
from madlinq.linalg import LinearOperator, cg, eigh, svd
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.operators import formed
from tests.accuracy import gaussian

RNG = np.random.default_rng


def scattered(shape, density=0.03, dtype=float):
    return sp.random_array(shape, density=density, rng=0, format="csr", dtype=dtype)


def identity(X):
    return (ml if isinstance(X, ml.Matrix) else np).eye(X.shape[1])


WEIGHTS = np.linspace(1, 2, 70)
EXPRESSIONS = {
    "centred": lambda S: S - S.mean(axis=0),
    "standardised": lambda S: (S - S.mean(axis=0)) / WEIGHTS,
    "by rows, adjoint": lambda S: (2j * (S.sum(axis=1, keepdims=True) - S)).conj().T,
    "plus a number": lambda S: -(S + 1j) * np.arange(90)[:, None],
    "ridge": lambda S: S.conj().T @ S + 0.5 * identity(S),
    "covariance": lambda S: (S - S.mean(axis=0)).T @ (S - S.mean(axis=0)) / 89 - WEIGHTS,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_is_applied_term_by_term(name):
    S = scattered((90, 70), dtype=complex)
    A, expected = (
        LinearOperator(EXPRESSIONS[name](ml.from_array(S, tile=50))),
        EXPRESSIONS[name](S.toarray()),
    )
    assert terms.entries(A.term) < expected.size / 2
    x, y = gaussian(RNG(0), (A.shape[1], 2), complex), np.arange(A.shape[0])
    np.testing.assert_allclose((A @ x).compute(), expected @ x, atol=1e-10)
    np.testing.assert_allclose((y @ A).compute(), y @ expected, atol=1e-9)


def test_what_is_not_linear_or_gains_nothing_is_formed():
    S, X = ml.from_array(scattered((90, 70))), ml.random((90, 70), seed=0)
    for A in (X - X.mean(axis=0), X.T @ X, np.exp(S - 1), 1 / (S - 2), (S > 0).T @ (S > 0)):
        assert LinearOperator(A).term[0] == "matrix"


def test_principal_components_are_accurate_under_a_large_mean():
    X = scattered((400, 120)).toarray()
    X[:, 3] = 1e12 + RNG(0).integers(2, size=400) / 4
    S, mean = ml.from_array(sp.csr_array(X), tile=(150, 80)), X.mean(axis=0)
    assert LinearOperator(S - mean).term[0] == "sum"
    s = svd(S - mean, 3, compute_uv=False).compute()
    np.testing.assert_allclose(s, np.linalg.svd(X - mean, compute_uv=False)[:3], rtol=1e-13)


@pytest.mark.soak
def test_principal_components_of_data_far_too_large_to_be_dense():
    X = scattered((100_000, 20_000), 1e-4) @ sp.diags_array(1 + 30 * (np.arange(20_000) < 2))
    S, mean = ml.from_array(X), X.mean(axis=0)
    with ml.Client(memory="40MB"):
        s = svd(S - S.mean(axis=0), 2, tol=1e-8)[1].compute()
    ones, given = np.ones((X.shape[0], 1)), scipy.sparse.linalg.aslinearoperator
    expected = scipy.sparse.linalg.svds(given(X) - given(ones) @ given(mean[None]), 2)[1]
    np.testing.assert_allclose(s, expected[::-1])


def test_solvers_and_eigh_take_expressions_and_operators():
    X = scattered((90, 70))
    S, G, b = ml.from_array(X), (X.T @ X).toarray() + np.eye(70), np.ones(70)
    for A in (S.T @ S + ml.eye(70), LinearOperator(S).T @ LinearOperator(S) + sp.eye_array(70)):
        np.testing.assert_allclose(G @ cg(A, b).compute(), b, atol=1e-6)
    w = eigh(A, 1, tol=1e-5)[0].compute()
    np.testing.assert_allclose(w, np.linalg.eigvalsh(G)[-1:])
    with pytest.raises(ValueError, match="not symmetric"):
        eigh(LinearOperator(S[:70]) + sp.eye_array(70), 1)[0].compute()
    with pytest.raises(TypeError, match="need a matrix"):
        eigh(A, 1, sigma=0)


def test_the_algebra_of_functions_and_factors():
    a = gaussian(RNG(0), (3, 3), complex)
    A = ml.from_array(a)
    F, inverse = (
        LinearOperator((3, 3), A.__matmul__, A.H.__matmul__),
        LinearOperator(ml.linalg.factor(A)),
    )
    assert F.dtype == complex
    found = formed((F @ F / 2j - a + inverse).T).compute()
    np.testing.assert_allclose(found, (a @ a / 2j - a + np.linalg.inv(a)).T)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"gave shape \(2,\), not \(3,\)"):
        LinearOperator((3, 3), lambda x: x[:2])
    with pytest.raises(TypeError, match="has no rmatvec"):
        LinearOperator((3, 3), lambda x: x).T @ np.ones(3)
    with pytest.raises(TypeError, match="SciPy's LinearOperator"):
        cg(scipy.sparse.linalg.aslinearoperator(np.eye(2)), [1, 1])
    with pytest.raises(ValueError, match="cannot be added"):
        LinearOperator(np.eye(2)) + np.eye(3)
    S = ml.from_array(scattered((90, 70)))
    with pytest.raises(ValueError, match="each term of A must not contain infs"):
        svd((S - 1) / np.arange(70.0), 1)[1].compute()
