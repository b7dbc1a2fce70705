"""What the default budget covers in products and solves, and that it really catches faults."""

import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq import sim
from madlinq.checks.placing import add_checks
from madlinq.ops.checking import blas_checks
from madlinq.ops.checking.checksums import Sums
from madlinq.plan.stage import is_persisted, lineage

rng = np.random.default_rng(0)
a = rng.standard_normal((12, 12))
spd, b = a @ a.T + 12 * np.eye(12), rng.standard_normal(12)


def guarded(matrices, budget):
    """For each stage check that a budget buys, the names of the stages that it covers."""
    exprs = [x._expr for x in matrices]
    guards, _ = add_checks(exprs, lineage(exprs, is_persisted), budget, 1.0, 0)
    return [{stage.name for stage in guard.covers} for guard in guards]


def spans(names):
    return names >= {"cholesky", "cho_solve"} or names >= {"lu", "lu_solve"}


def residual_only(x):
    """A budget that buys the check of a solve's residual, but not that of its factors."""
    budgets = np.geomspace(0.01, 100, 60)
    return next(float(budget) for budget in budgets if any(map(spans, guarded([x], budget))))


def solve(matrix, method):
    return ml.linalg.solve(ml.from_array(matrix, tile=4), np.resize(b, len(matrix)), method)


@pytest.mark.parametrize("method", ["gen", "pos"])
def test_a_solve_of_one_step_is_checked_by_default(method):
    noise = rng.random((700, 700))
    x = ml.linalg.solve(noise + noise.T + 700 * np.eye(700), noise[0], method)
    assert x.block == x.shape
    run = sim.run(x, 1, 0, sim.Fault("kernel_corruption", operation="solve", error=1e-6))
    assert "solve" not in run.report.unchecked
    np.testing.assert_allclose(run.result, x.compute(), rtol=1e-9)


@pytest.mark.parametrize("method", ["gen", "pos"])
@pytest.mark.parametrize("n", [3000, 4000, 6000, 10_000])
def test_the_default_budget_buys_a_check_of_a_tiled_solve(method, n):
    x = ml.linalg.solve(ml.random((n, n), seed=0), ml.random(n, seed=1), method, precision="full")
    assert spans(set().union(*guarded([x], 0.05)))


@pytest.mark.parametrize("error", [1e-6, 100.0])
@pytest.mark.parametrize("kernel", ["gemm", "trsm"])
@pytest.mark.parametrize("method", ["gen", "pos"])
def test_the_residual_catches_a_fault_in_the_factors(method, kernel, error):
    x = solve(spd, method)
    fault = sim.Fault("kernel_corruption", operation=kernel, error=error)
    run = sim.run(x, 1, 0, fault, check=residual_only(x), invariants=False)
    assert [fault.caught_by for fault in run.report.faults] == ["stage check"]
    np.testing.assert_allclose(run.result, np.linalg.solve(spd, b), rtol=1e-11)


def test_the_residual_does_not_vouch_for_factors_that_are_wanted_too():
    L = ml.linalg.cholesky(ml.from_array(spd, tile=4))
    x = ml.linalg.cho_solve(L, b)
    budget = residual_only(x)
    for other in (L, L.sum()):
        assert not any(map(spans, guarded([x, other], budget)))


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("case", ["scaled", "ill conditioned", "complex", "growing"])
def test_a_residual_that_is_rightly_large_is_no_fault(client, case):
    scales = np.logspace(-60, 60, 12)
    growing = np.eye(12) - np.tri(12, k=-1)  # Any larger, and it would be refused.
    growing[:, -1] = 1
    matrix = {
        "scaled": spd * scales * scales[:, None],
        "ill conditioned": 1 / (1 + np.add.outer(range(10), range(10))),
        "complex": spd + 1j * (a - a.T),
        "growing": growing,
    }[case]
    for method in ["gen"] if case == "growing" else ["gen", "pos"]:
        A = ml.from_array(matrix, tile=len(matrix) // 3)
        x = ml.linalg.solve(A, np.resize(b, len(matrix)), method)
        job = client.submit(x, check=residual_only(x))
        job.result()
        assert not job.report.faults


def test_a_sparse_product_is_checked_from_its_first_step():
    S = sp.random_array((3000, 3000), density=0.003, format="csr", rng=0)
    G = ml.from_array(S, tile=3000)
    run = sim.run(G @ G, 1, 0, sim.Fault("kernel_corruption", operation="gemm", error=1e-6))
    assert [fault.caught_by for fault in run.report.faults] == ["step check"]
    assert "matmul" not in run.report.unchecked and abs(run.result - S @ S).max() < 1e-13


def test_the_check_of_a_product_covers_the_retiling_of_a_persisted_factor(client):
    A, B = (ml.from_array(a, tile=tile).persist() for tile in (4, 6))
    assert guarded([A @ B], 50.0) == [{"retile", "matmul"}]
    job = client.submit(A @ B, check=50.0)
    np.testing.assert_allclose(job.result(), a @ a)
    assert job.report.check_coverage == 1 and not job.report.faults


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_checksums_notice_a_wrong_or_misplaced_entry(dtype):
    S = sp.random_array((200, 200), density=0.05, format="csr", rng=0, dtype=dtype)

    def passes(product):
        return blas_checks.STACKED.test([product], 0 * S[:, :], S, S, sums=[Sums()] * 4)

    right = S @ S
    assert passes(right)
    for place in range(0, right.nnz, 997):
        wrong, moved = right.copy(), right.copy()
        wrong.data[place] += 1e6 * np.finfo(dtype).eps
        moved.indices[place + abs(right.data[place : place + 20]).argmax()] ^= 1
        assert passes(wrong) is False and passes(moved) is False
