import contextlib
import os

import numpy as np
import pytest
import scipy.io

import madlinq as ml

DEFINITE = ["494_bus", "LFAT5", "bcsstk13", "lund_a", "nos5"]


def ratio(A, x, b):
    scale = len(A) * np.linalg.norm(A, 1) * np.linalg.norm(x, 1) * np.finfo(x.dtype).eps / 2
    return np.linalg.norm(b - A @ x, 1) / scale


@pytest.fixture(scope="module", params=["embedded", "two nodes"])
def where(request):
    if request.param == "embedded":
        yield ()
    else:
        with contextlib.closing(ml.Client(nodes=2, threads=1)) as client:
            yield "--address", client.address


@pytest.mark.parametrize("name", DEFINITE)
def test_public_matrices(madlinq, shared_data, name, where):
    path = shared_data / "matrices" / f"{name}.mtx"
    run = madlinq("solve", path, "-o", "x.npy", *where)
    assert run.exit_code == 0, run.output
    A = scipy.io.mmread(path).toarray()
    assert ratio(A, np.load("x.npy"), np.ones(len(A))) < 30


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("tumorAntiAngiogenesis_2", "LU (A is symmetric, but not positive definite)"),
        ("olm1000", "LU (A is not symmetric)"),
        ("young1c", "LU (A is not Hermitian)"),
        ("lp_afiro", "least squares (A is not square); rank 27"),
    ],
)
def test_public_matrices_that_need_other_methods(madlinq, shared_data, name, method):
    run = madlinq("solve", shared_data / "matrices" / f"{name}.mtx")
    assert run.exit_code == 0 and method in run.stdout, run.output


@pytest.mark.parametrize(
    ("A", "flags", "method"),
    [
        ([[2, 1], [1, 2]], (), "Cholesky (A is symmetric and positive definite)"),
        ([[2, 1], [1, 2]], ("--method", "lu"), "LU (as asked)"),
        ([[2, 0], [1, 2]], (), "LU (A is not symmetric)"),
        ([[0, 0], [1, 2]], ("--method", "lstsq"), "least squares (as asked); rank 1"),
        ([[1, 2], [2, 1]], (), "not positive definite"),
        ([[0, 1], [1, 0]], (), "not positive definite"),
        ([[0, 1], [2, 0]], (), "LU (A is not symmetric)"),
        ([[2, 1j], [1j, 2]], (), "LU (A is not Hermitian)"),
        ([[1, 2]], (), "least squares (A is not square)"),
        ([[1, 2], [3, 4], [5, 7]], (), "least squares (A is not square); rank 2"),
    ],
)
def test_the_method_suits_the_matrix(madlinq, A, flags, method):
    np.save("A.npy", A)
    run = madlinq("solve", "A.npy", "-o", "x.npy", *flags)
    assert run.exit_code == 0 and method in run.stdout, run.output
    assert np.allclose(np.load("x.npy"), np.linalg.pinv(A).sum(axis=1))


def test_singular_and_nearly_singular_matrices(madlinq):
    np.save("A.npy", np.ones((2, 2)))
    run = madlinq("solve", "A.npy")
    assert run.exit_code == 2 and "singular; --method lstsq" in run.stderr
    np.save("A.npy", [[1, 1], [0, 1e-20]])
    run = madlinq("solve", "A.npy")
    assert run.exit_code == 0 and "warning: ill-conditioned" in run.stderr


def test_a_wrong_least_squares_solution_fails(madlinq, monkeypatch):
    np.save("A.npy", np.eye(3, 2))
    x = ml.from_array([1, 1 + 1e-12])
    monkeypatch.setattr(ml.linalg, "lstsq", lambda A, b: (x, None, ml.ones(()), None))
    run = madlinq("solve", "A.npy")
    assert run.exit_code == 1 and "not accurate" in run.stderr


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_several_right_hand_sides(madlinq, dtype):
    rng = np.random.default_rng(0)
    M = (rng.random((20, 20)) + (1j * rng.random((20, 20)) if "c" in dtype else 0)).astype(dtype)
    weights = 1 + rng.random(20, np.float32)
    A = (M * weights) @ M.conj().T + np.eye(20, dtype=dtype)
    assert not np.array_equal(A, A.conj().T)  # It is Hermitian only up to rounding.
    B = M[:, :3] * np.float32([1, 0, 1])
    np.save("A.npy", A)
    np.save("B.npy", B)
    run = madlinq("solve", "A.npy", "B.npy", "-o", "X.npy")
    assert run.exit_code == 0, run.output
    assert np.load("X.npy").dtype == dtype and ratio(A, np.load("X.npy"), B) < 30


def test_summary_of_x(madlinq):
    np.save("A.npy", np.diag([2, 4, 8]).astype(np.uint8))
    lines = [" ".join(line.split()) for line in madlinq("solve", "A.npy").stdout.splitlines()]
    assert lines[-4:] == ["largest |x| 0.5", "x[0] 0.5", "x[1] 0.25", "x[2] 0.125"]
    assert os.listdir() == ["A.npy"]


def test_no_unknowns(madlinq):
    np.save("A.npy", np.zeros((0, 0)))
    assert madlinq("solve", "A.npy", "-o", "x.npy").exit_code == 0
    assert np.load("x.npy").shape == (0,)


@pytest.mark.parametrize(
    ("A", "b", "cause"),
    [
        ([[2, 0], [1, 2]], [1, 1], "not symmetric"),
        ([[1e30, 0, 0], [0, 2, 1], [0, 0, 2]], [1, 1, 1], "not symmetric"),
        ([[2, 1j], [1j, 2]], [1, 1], "not Hermitian"),
        ([[2 + 1j]], [1], "not Hermitian"),
        ([[1, 2], [2, 1]], [1, 1], "positive definite"),
        ([[0, 1], [1, 0]], [1, 1], "positive definite"),
        ([[2, np.nan], [0, 2]], [1, 1], "A.npy has NaN"),
        ([[2, 0], [0, 2]], [1, np.inf], "b.npy has NaN or infinity"),
        ([[1, 2]], [1], "square"),
        ([[1]], [1, 1], "needs the 1 rows"),
    ],
)
def test_refusals(madlinq, A, b, cause):
    np.save("A.npy", A)
    np.save("b.npy", b)
    run = madlinq("solve", "A.npy", "b.npy", "-o", "x.npy", "--method", "cholesky")
    assert run.exit_code == 2
    assert cause in run.stderr and run.stderr.count("\n") == 1
    assert not os.path.exists("x.npy")


@pytest.mark.parametrize("command", [("solve", "A.npy", "-o", "x.npy"), ("demo", "--size", 9)])
def test_a_wrong_solution_fails(madlinq, monkeypatch, command):
    np.save("A.npy", 2 * np.eye(3))
    solve = ml.linalg.solve
    monkeypatch.setattr(ml.linalg, "solve", lambda *args, **kw: solve(*args, **kw) * (1 + 1e-12))
    run = madlinq(*command)
    assert run.exit_code == 1 and "not accurate" in run.stderr
    assert not os.path.exists("x.npy")


@pytest.mark.skipif(np.finfo(np.longdouble).bits == 64, reason="long double is double here")
def test_long_double_is_bad_input(madlinq):
    np.save("A.npy", np.eye(2, dtype=np.longdouble))
    run = madlinq("solve", "A.npy")
    assert run.exit_code == 2 and "A.npy" in run.stderr and "precision" in run.stderr
