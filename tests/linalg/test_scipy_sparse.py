import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as theirs

import madlinq as ml
from madlinq.scipy.sparse import linalg as ours

N = 24
K = sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(N, N), format="csc")
B = np.arange(N, dtype=float)
TALL = sp.random_array((30, 12), density=0.4, rng=0)


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name != "LinearOperator"])
def test_the_signature_is_scipys(name):
    def described(module):
        given = inspect.signature(getattr(module, name)).parameters.values()
        return [(x.name, x.kind, x.default) for x in given if x.name != "random_state"]

    wanted = described(theirs)  # An older SciPy lacks some of the last.
    assert described(ours)[: len(wanted)] == wanted


def test_direct_solvers():
    A = K + sp.eye_array(N, k=2, format="csc")
    for solve in (
        lambda m: m.spsolve(A, B[:, None]),
        lambda m: m.factorized(A)(B),
        lambda m: m.splu(A).solve(B, "T"),
    ):
        np.testing.assert_allclose(solve(ours).compute(), solve(theirs), strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [("cg", {}), ("bicgstab", {}), ("minres", {"shift": 0.1}), ("gmres", {"restart": 3})],
)
def test_info_says_whether_a_solver_converged(name, options):
    for more in ({"rtol": 1e-10}, {"maxiter": 2}):
        (x, info), (y, expected) = (
            getattr(m, name)(K, B, **options, **more) for m in (ours, theirs)
        )
        assert info == expected and isinstance(info, int)
        np.testing.assert_allclose(x.compute(), y, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"damp": 0.5}, {"iter_lim": 3}])
def test_lsqr_gives_scipys_ten_values(options):
    found, expected = (m.lsqr(TALL, np.arange(30.0), **options) for m in (ours, theirs))
    assert found[1:3] == expected[1:3]
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(x), y, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("which", "sigma"),
    [*((x, None) for x in ("LM", "SM", "LA", "SA", "BE")), *((x, 3.0) for x in ("LM", "LA", "SA"))],
)
def test_which_and_the_order_of_eigsh(which, sigma):
    A = sp.diags_array(B - 11.7, format="csc")
    w, V = ml.compute(*ours.eigsh(A, 3, sigma=sigma, which=which))
    np.testing.assert_allclose(w, theirs.eigsh(A, 3, sigma=sigma, which=which)[0])
    np.testing.assert_allclose(A @ V, V * w, atol=1e-12)
    found, expected = (
        m.eigsh(A, 3, None, sigma, which, return_eigenvectors=False) for m in (ours, theirs)
    )
    np.testing.assert_allclose(found.compute(), expected)


@pytest.mark.parametrize(("A", "which"), [(TALL, "LM"), (TALL.T, "SM")])
def test_svds(A, which):
    U, s, Vh = ml.compute(*ours.svds(A, 2, which=which))
    np.testing.assert_allclose(s, theirs.svds(A, 2, which=which)[1])
    np.testing.assert_allclose(A @ Vh.T, U * s, atol=1e-12)
    assert ours.svds(A, 2, return_singular_vectors="u")[2] is None


def test_lobpcg_takes_a_preconditioner_and_constraints():
    A, X = sp.diags_array((B + 1) ** 3), np.random.default_rng(0).normal(size=(N, 2))
    options = {"B": 2 * sp.eye_array(N), "M": sp.diags_array((B + 1) ** -3), "Y": np.eye(N, 1)}
    w, V = ml.compute(*ours.lobpcg(A, X, **options, tol=1e-4, largest=False))
    np.testing.assert_allclose(w, [4, 13.5])
    np.testing.assert_allclose(2 * V.T @ V, np.eye(2), atol=1e-12)
    with pytest.warns(UserWarning, match="after 1 iterations"):
        w = ours.lobpcg(A, X, maxiter=1)[0].compute()
    assert w[0] > w[1] > 0


@pytest.mark.parametrize("options", [{}, {"ord": 1}, {"ord": 2}, {"ord": np.inf, "axis": 0}])
def test_norm(options):
    np.testing.assert_allclose(ours.norm(TALL, **options).compute(), theirs.norm(TALL, **options))


def test_options_that_are_not_served_are_named():
    for call, name in [
        (lambda: ours.cg(K, B, callback=print), "callback"),
        (lambda: ours.eigsh(K, ncv=9), "ncv"),
        (lambda: ours.splu(K, permc_spec="NATURAL"), "permc_spec"),
        (lambda: ours.svds(K, solver="propack"), "solver"),
    ]:
        with pytest.raises(NotImplementedError, match=f"{name}="):
            call()


def test_a_subclass_of_linear_operator_is_refused():
    with pytest.raises(TypeError, match="Stencil cannot subclass"):
        type("Stencil", (ml.linalg.LinearOperator,), {})


@pytest.mark.parametrize("paired", [False, True])
def test_values_greatest_in_size_take_one_step_unless_a_pair_is_split(paired, monkeypatch):
    d = np.append(np.linspace(-1, 1, 396), [-5, 4, -3, 3 if paired else 2])
    if not paired:
        monkeypatch.setattr("madlinq.linalg.top_k.Bases", None)
    A = ml.from_array(np.diag(d)).tocsr()
    w, V = ml.compute(*ml.linalg.eigh(A, 3, which="magnitude"))
    assert w[[0, 2]] == pytest.approx([-5, 4])
    assert (abs(w[1]) if paired else -w[1]) == pytest.approx(3)
    assert d[:, None] * V == pytest.approx(V * w, abs=1e-12)
