import contextlib
import os
from functools import partial

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import madlinq as ml

DEFINITE = ["494_bus", "LFAT5", "bcsstk13", "lund_a", "nos5"]
OTHERS = [
    *["bp_1200", "impcol_a", "jagmesh7", "olm1000", "pores_1", "tumorAntiAngiogenesis_2"],
    *["west0067", "west0479", "young1c", "ash219", "lp_afiro", "lp_e226", "well1033"],
]


def ratio(A, x, b):
    scale = len(A) * np.linalg.norm(A, 1) * np.linalg.norm(x, 1) * np.finfo(x.dtype).eps / 2
    return np.linalg.norm(b - A @ x, 1) / scale


@pytest.fixture(scope="module", params=["embedded", "two nodes"])
def where(request):
    if request.param == "embedded":
        yield ()
    else:
        with contextlib.closing(ml.Client(nodes=2, threads=1, set_as_default=False)) as client:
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


@pytest.mark.parametrize("rcond", [None, 0.01])
def test_a_tall_single_precision_fit_is_right_or_fails(madlinq, monkeypatch, rcond):
    age = np.random.default_rng(0).integers(20, 71, 100_000)
    np.save("A.npy", np.column_stack([age**0, age]).astype("f4"))
    np.save("y.npy", (50 + 2 * age).astype("f4"))
    monkeypatch.setattr(ml.linalg, "lstsq", partial(ml.linalg.lstsq, rcond=rcond))
    run = madlinq("solve", "A.npy", "y.npy", "-o", "x.npy")
    if rcond is None:
        assert run.exit_code == 0 and np.load("x.npy").tolist() == [50, 2]
    else:
        assert run.exit_code == 1 and "not accurate" in run.stderr and not os.path.exists("x.npy")


def test_a_wrong_unknown_cannot_hide_behind_a_large_column(madlinq, monkeypatch):
    np.save("A.npy", np.float32([[1e8, 1], [2e8, -1]]))
    monkeypatch.setattr(ml.linalg, "solve", lambda *_: ml.from_array(np.float32([2e-8 / 3, 1])))
    run = madlinq("solve", "A.npy")
    assert run.exit_code == 1 and "not accurate" in run.stderr


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_good_fit_to_dependent_columns_of_unequal_scale_passes(madlinq, dtype):
    price, fee, y = np.random.default_rng(0).random((3, 5000)).astype(dtype)
    np.save("A.npy", np.column_stack([1e5 * price, fee, 1e5 * price + fee, y**0]))
    np.save("y.npy", y)
    run = madlinq("solve", "A.npy", "y.npy")
    assert run.exit_code == 0 and "rank 3" in run.stdout, run.output


def laplacian(side):
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line)


def solves(madlinq, path, *flags):
    run = madlinq("solve", path, "-o", "x.npy", *flags)
    assert run.exit_code == 0, run.output
    A, x = scipy.io.mmread(path).toarray(), np.load("x.npy")
    b = np.ones(len(A))
    if A.shape[0] == A.shape[1]:
        return ratio(A, x, b) < 1
    return np.allclose(x, np.linalg.lstsq(A, b)[0])


def test_a_sparse_system_too_large_for_one_block(madlinq):
    scipy.io.mmwrite("A.mtx", laplacian(50))
    assert solves(madlinq, "A.mtx")


@pytest.mark.parametrize("side", [150, pytest.param(1000, marks=pytest.mark.soak)])
def test_a_large_sparse_file_is_never_filled_in(madlinq, side):
    scipy.io.mmwrite("A.mtx", A := laplacian(side))
    assert madlinq("solve", "A.mtx", "-o", "x.npy").exit_code == 0
    assert abs(A @ np.load("x.npy") - 1).max() < 1e-9


@pytest.mark.soak
@pytest.mark.parametrize("flags", [(), ("--nodes", 2, "--memory", "100MB")], ids=["plain", "nodes"])
@pytest.mark.parametrize("name", [*DEFINITE, *OTHERS, "laplacian"])
def test_every_public_system(madlinq, shared_data, name, flags):
    scipy.io.mmwrite("laplacian.mtx", laplacian(50))
    path = "laplacian.mtx" if name == "laplacian" else shared_data / "matrices" / f"{name}.mtx"
    assert solves(madlinq, path, *flags)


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
