"""Faults that could switch off, or slip past, the very check that should catch them."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim

a = np.random.default_rng(0).standard_normal((8, 8))
spd = a @ a.T + 8 * np.eye(8)
A = ml.from_array(a, tile=4)


@pytest.mark.parametrize("check", ["all", 50.0])
def test_a_solution_made_huge_is_not_taken_for_an_overflow(check):
    # Every entry of the solution is below 1, so the top bit of its exponent is clear.
    L, b = ml.from_array(10 * np.linalg.cholesky(spd), tile=8), ml.from_array(a, tile=8)
    X = ml.linalg.solve_triangular(L, b, lower=True)
    flip = sim.Fault("kernel_corruption", operation="trsm", bit=62)
    run = sim.run(X, faults=flip, check=check)
    assert run.report.faults and (run.result == X.compute()).all()
    with pytest.raises(ml.FaultDetected, match="trsm"):
        sim.run(X, faults=sim.Fault("kernel_bug", operation="trsm", bit=62), check=check)


def test_a_solution_that_rightly_overflows_is_no_fault():
    X = ml.linalg.solve_triangular(ml.eye(8, tile=4) * 1e-300, A * 1e100)
    run = sim.run(X, check=50.0)
    assert not run.report.faults and not np.isfinite(run.result).any()


@pytest.mark.parametrize("case", ["slice", "diagonal", "integers"])
def test_a_bug_in_a_product_is_caught(case):
    N = ml.from_array((9 * a).astype(int), tile=4)
    x = {"slice": (A @ A)[1:], "diagonal": (A @ A).diagonal(), "integers": N @ N}[case]
    with pytest.raises(ml.FaultDetected, match="matmul"):
        sim.run(x, faults=sim.Fault("program_bug", operation="matmul"), check="all")


def test_a_fault_that_first_shows_as_an_indefinite_matrix_is_reported():
    L = ml.linalg.cholesky(ml.from_array(spd, tile=4))
    fault = sim.Fault("kernel_corruption", operation="trsm", error=100.0)
    run = sim.run(L, 2, 0, fault, check=20.0)
    assert run.report.faults and (run.result == L.compute()).all()
    with pytest.raises(ml.FaultDetected):
        sim.run(L, 2, 0, fault, check=20.0, on_fault="raise")


def test_a_users_check_must_answer_true_or_false():
    def asserts(result, x):
        assert (result == x + 1).all()
        return True

    with pytest.raises(TypeError, match="must return true or false"):
        ml.tile_op(lambda x: x + 2, check=lambda r, x: np.abs(r - x - 1))(A).compute(check="all")
    with pytest.raises(ml.FaultDetected):
        sim.run(ml.tile_op(lambda x: x + 2, check=asserts)(A), check="all")
    with pytest.raises(ValueError, match='"all"'):
        A.compute(check=True)


def test_a_step_check_may_answer_with_a_boolean_of_numpy():
    check = ml.ops.StepCheck(lambda results, x, **_: (results[0] == x + 1).all())
    assert (ml.tile_op(lambda x: x + 1, check=check)(A).compute(check="all") == a + 1).all()
    with pytest.raises(ml.FaultDetected):
        sim.run(ml.tile_op(lambda x: x + 2, check=check)(A), check="all")


@pytest.mark.parametrize("kernel", ["gemqrt", "tpmqrt"])
def test_a_reflected_block_made_huge_is_not_taken_for_an_overflow(kernel):
    Q, _ = ml.linalg.qr(ml.from_array(np.random.default_rng(0).random((16, 8)) / 4, tile=4))
    flip = sim.Fault("kernel_corruption", operation=kernel, bit=62)
    run = sim.run(Q, 1, 0, flip, check="all", invariants=False)
    assert [fault.caught_by for fault in run.report.faults] == ["step check"]
