"""Every operation has a check, and every check can fail."""

import importlib
import pkgutil

import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq import sim
from madlinq.checks.budget import Allowance, Bid, buy
from madlinq.fgp.audits import VertexRun, majority
from madlinq.ops.checking.claims import RECOMPUTE, StepCheck
from madlinq.ops.operation import Operation
from madlinq.plan.program import Program
from madlinq.plan.tokenize import LIBRARY
from tests.accuracy import positive_definite

S = positive_definite(np.random.default_rng(0), 6, float)


def upload(x):
    return ml.from_array(x, tile=2)


A = upload(S)
L = upload(np.linalg.cholesky(S))


def test_every_library_operation_and_program_has_a_check():
    for module in pkgutil.walk_packages(ml.__path__, "madlinq."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    assert LIBRARY and all(isinstance(named, Operation | Program) for named in LIBRARY.values())
    for key, named in LIBRARY.items():
        check = named.check
        own = isinstance(check, StepCheck) if isinstance(named, Operation) else callable(check)
        assert own or check == RECOMPUTE, f"{key} has no check"


@pytest.mark.parametrize(
    ("operation", "x"),
    [
        ("gemm", A @ L),
        ("gemm", upload(S * 1j) @ L),
        ("gemm", upload(csr_array(S)) @ upload(csr_array(S))),
        ("gemm", upload((S * 99).astype(int)) @ upload((S * 9).astype(np.int8))),
        ("gemm", upload(S > 0) @ upload(S < 0)),
        ("gemm", ml.linalg.cholesky(A)),
        ("syrk", ml.linalg.cholesky(A)),
        ("syrk", L @ L.T),
        ("trsm", ml.linalg.cholesky(A)),
        ("trsm", ml.linalg.solve_triangular(L, A, lower=True)),
        ("potrf", ml.linalg.cholesky(A.astype(np.float32))),
    ],
)
def test_a_bug_in_a_kernel_fails_its_step_check(operation, x):
    with pytest.raises(ml.FaultDetected, match=rf"{operation} \(in \w+\) failed its check"):
        sim.run(x, 2, 0, sim.Fault("kernel_bug", operation=operation), check="all")


@pytest.mark.parametrize(
    ("kind", "operation", "stage", "x"),
    [
        ("program_bug", "matmul", "matmul", A @ L),
        ("program_bug", "matmul", "matmul", L @ L.T),
        ("program_bug", "cholesky", "cholesky", ml.linalg.cholesky(A)),
        ("program_bug", "cho_solve", "cho_solve", ml.linalg.cho_solve(L, A[:, :2])),
        ("program_bug", *["solve_triangular"] * 2, ml.linalg.solve_triangular(L, A, lower=True)),
        ("program_bug", "retile", "retile", (A + 1).retile(1)),
        ("program_bug", "slice", "slice", (A + 1)[::2, ::-1]),
        # These kernels are checked by running them again, which repeats a bug.
        ("kernel_bug", "mirror", "matmul", L @ L.T),
        ("kernel_bug", "extract", "slice", (A + 1)[1:, 1:]),
    ],
)
def test_a_bug_that_no_step_check_sees_fails_the_stage_check(kind, operation, stage, x):
    fault = sim.Fault(kind, operation=operation)
    with pytest.raises(ml.FaultDetected, match=f"^{stage} failed its check again"):
        sim.run(x, 1, 0, fault, check="all", invariants=False)
    unchecked = sim.run(x, 1, 0, fault, check=0, invariants=False)
    assert not np.allclose(unchecked.result, x.compute())


def test_the_most_coverage_is_bought():
    offers = [Bid("dear", 9, 20), Bid("cheap", 2, 10), Bid("fair", 4, 12)]
    for budget, names in ((1, []), (6, ["cheap", "fair"]), (15, ["cheap", "fair", "dear"])):
        assert [offer.check for offer in buy(offers, budget)] == names
    assert [offer.check for offer in buy(offers[:2], 10)] == ["dear"]


@pytest.mark.parametrize("measured", [0.25, 4.0])
def test_an_allowance_follows_measured_costs_whatever_the_estimate(measured):
    allowance, spent = Allowance(), 0.0
    for _ in range(10_000):
        allowance.earn(1.0, 0.05)
        if allowance.spend(1.0):
            allowance.settle(1.0, measured)
            spent += measured
    assert spent == pytest.approx(500, abs=5)


@pytest.mark.parametrize(
    ("runs", "distrusted", "winner"),
    [
        ("a1 b2", "", None),
        ("a1 b2 c1", "", 1),
        ("a1 b2 a1 b2", "", None),
        ("a1 b2 a1 b2", "a", 2),
        ("a1 b2 a1 b3", "", 1),
        ("a1 b2 c3 a1", "", None),
    ],
)
def test_who_is_right_when_runs_disagree(runs, distrusted, winner):
    runs = [VertexRun(run[0], (float(run[1]), 0.0, 0.1, 0)) for run in runs.split()]
    right = majority(runs, list(distrusted))
    assert (right and right[0]) == winner
