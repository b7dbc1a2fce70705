import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.linalg import cg, krylov_recurrence
from tests.linalg.sweeping import sweep


@pytest.fixture(autouse=True, params=["in one step", "on tiles"])
def way(request, monkeypatch):
    if request.param == "on tiles":
        monkeypatch.setattr(krylov_recurrence, "_SMALL_BYTES", 0)


def laplacian(n):
    return sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def residual(A, x, b):
    return np.max(np.linalg.norm(b - A @ x, axis=0) / np.linalg.norm(b, axis=0))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_sparse_system_meets_the_tolerance_at_any_scale(scale):
    A, b = laplacian(12), np.arange(12.0)
    x = cg(ml.from_array(A, tile=5), b * scale, rtol=1e-12).compute()
    assert residual(A, x / scale, b) <= 1e-12


def test_complex_right_hand_sides_converge_each_at_its_own_pace():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 6)) + 1j * rng.normal(size=(6, 6))
    A = (X @ X.conj().T + 6 * np.eye(6)).astype("c8")
    B = np.stack([X[0], np.linalg.eigh(A)[1][:, 0], np.zeros(6)], axis=1).astype("c8")
    x = cg(ml.from_array(A, tile=4), B, x0=np.ones((6, 3), "c8")).compute()
    assert x.dtype == "c8"
    assert residual(A, x[:, :2], B[:, :2]) <= 4e-4
    assert not x[:, 2].any()


def test_a_preconditioner_saves_iterations_and_their_lack_is_reported():
    A, b = ml.from_array(sp.diags_array(np.arange(1.0, 21) ** 2)), np.ones(20)
    with pytest.raises(ml.NotConverged, match="after 2 iterations"):
        cg(A, b, maxiter=2).compute()
    for M in (1 / A.diagonal(), np.diag(np.arange(1.0, 21) ** -2)):
        assert np.allclose(cg(A, b, maxiter=2, M=M).compute(), np.arange(1.0, 21) ** -2)


def test_a_matrix_that_is_not_positive_definite_gives_no_answer():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        cg(np.diag([1.0, -2.0]), [1, 1]).compute()
    with pytest.raises(ml.NotConverged, match="Hermitian"):
        cg([[1.0, 5], [-5, 1]], [1, 1], maxiter=6).compute()


def test_shapes_and_labels():
    A = ml.from_array(laplacian(2)).with_labels(["a", "b"], ["a", "b"])
    assert cg(A, [1, 2]).row_labels.tolist() == ["a", "b"]
    assert cg(np.zeros((0, 0)), np.zeros(0)).compute().shape == (0,)
    with pytest.raises(ValueError, match="x0 has shape"):
        cg(A, [1, 2], x0=[1, 2, 3])
    with pytest.raises(ValueError, match="labels of the operands differ"):
        cg(A, [1, 2], M=ml.from_array([1, 2]).with_labels(["b", "a"]))
    with pytest.raises(TypeError, match="x0 is complex128, but A and b are real"):
        cg(A, [1, 2], x0=[1j, 2])
    with pytest.raises(ValueError, match="maxiter must be"):
        cg(A, [1, 2], maxiter=-1)


def test_the_solution_is_dense_whatever_the_right_hand_side():
    X = cg(laplacian(3), sp.eye_array(3)).compute()
    assert isinstance(X, np.ndarray) and np.allclose(laplacian(3) @ X, np.eye(3))


def test_blocks_within_tiles_and_a_sparse_preconditioner():
    A, B = laplacian(6), np.arange(18.0).reshape(6, 3)
    given = ml.from_array(B, tile=(4, 2), block=(2, 1))
    X = cg(ml.from_array(A, tile=4, block=2), given, M=sp.eye_array(6) / 2).compute()
    assert residual(A, X, B) <= 2e-8


def test_just_the_iterations_that_are_needed_suffice():
    A, b = np.diag([1.0, 2, 3, 4, 5, 6]), np.ones(6)
    assert residual(A, cg(A, b, maxiter=6).compute(), b) <= 2e-8
    assert cg([[4.0]], [2.0], M=sp.eye_array(1)).compute() == [0.5]
    with pytest.raises(ml.NotConverged, match="after 5 iterations"):
        cg(A, b, maxiter=5).compute()


@pytest.mark.soak
def test_the_tolerance_is_met_after_faults():
    def build(rng, tiling):
        A, b = laplacian(8), rng.normal(size=8)
        return (cg(ml.from_array(A, **tiling), b),), lambda x: residual(A, x, b) <= 2e-8

    sweep(build, range(6), [{"tile": 5}])


def test_a_complex_right_hand_side_that_is_subnormal():
    assert cg(np.eye(2) * 1e-10, [1e-310j, 0]).compute() / 1e-300 == pytest.approx([1j, 0])
