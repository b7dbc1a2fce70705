import os

import numpy as np
import pytest
import scipy.io

import madlinq as ml

DEFINITE = ["494_bus", "LFAT5", "bcsstk13", "lund_a", "nos5"]


def ratio(A, x, b):
    scale = len(A) * np.linalg.norm(A, 1) * np.linalg.norm(x, 1) * np.finfo(x.dtype).eps / 2
    return np.linalg.norm(b - A @ x, 1) / scale


@pytest.mark.parametrize("where", [(), ("--nodes", 2)], ids=["embedded", "two nodes"])
@pytest.mark.parametrize("name", DEFINITE)
def test_public_matrices(madlinq, shared_data, name, where):
    path = shared_data / "matrices" / f"{name}.mtx"
    run = madlinq("solve", path, "-o", "x.npy", *where)
    assert run.exit_code == 0, run.output
    A = scipy.io.mmread(path).toarray()
    assert ratio(A, np.load("x.npy"), np.ones(len(A))) < 30


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tumorAntiAngiogenesis_2", "positive definite"),
        ("olm1000", "not symmetric"),
        ("young1c", "not Hermitian"),
        ("lp_afiro", "square"),
    ],
)
def test_public_matrices_that_are_refused(madlinq, shared_data, name, cause):
    run = madlinq("solve", shared_data / "matrices" / f"{name}.mtx")
    assert run.exit_code == 2 and cause in run.stderr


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
    run = madlinq("solve", "A.npy", "b.npy", "-o", "x.npy")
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
