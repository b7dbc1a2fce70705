import asyncio
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import LinAlgWarning

import madlinq as ml
from madlinq.linalg import factor
from tests.accuracy import THRESHOLD, gaussian, positive_definite, solve_ratio
from tests.checks.test_coverage import guarded


@pytest.fixture(params=["dense", "sparse"])
def stored(request, monkeypatch):
    spsolve = import_module("madlinq.linalg.spsolve")
    monkeypatch.setattr(spsolve, "_SMALLEST_ORDER", 0)
    monkeypatch.setattr(spsolve, "_LEAST_SPARSITY", 1)
    return lambda A: ml.from_array(A if request.param == "dense" else sp.csr_array(A), tile=5)


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_transposed_systems(stored, assume_a):
    rng = np.random.default_rng(0)
    A = gaussian(rng, (9, 9), complex) if assume_a == "gen" else positive_definite(rng, 9, complex)
    factors = factor(stored(A if assume_a == "gen" else np.triu(A)), assume_a).persist(check=0)
    b = gaussian(rng, 9, complex)
    found = ml.compute(*(factors.solve(b, trans) for trans in "NTH"))
    for meant, x in zip((A, A.T, A.T.conj()), found, strict=True):
        assert x.shape == (9,) and solve_ratio(meant, x, b) < THRESHOLD
    with pytest.raises(ValueError, match="trans is 'N', 'T' or 'H', not 'X'"):
        factors.solve(b, "X")


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_solution_is_as_accurate_as_its_dtype(stored, dtype):
    rng = np.random.default_rng(1)
    A, b = gaussian(rng, (9, 9), np.float32), gaussian(rng, (9, 2), dtype)
    x = factor(stored(A)).solve(b).compute()
    assert x.dtype.kind == b.dtype.kind and solve_ratio(A, x, b) < THRESHOLD


def test_a_warm_solve_warns_without_estimating_the_condition_again():
    factors = factor(ml.from_array(np.diag([1, 1e-20, 1]), tile=2))
    x = factors.persist().solve(np.ones(3))
    assert "condition (persisted)" in str(x.explain())
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        assert np.allclose(x.compute(), [1, 1e20, 1])


def test_the_default_budget_checks_the_factors_behind_a_determinant_or_a_solution():
    factors = factor(ml.random((3000, 3000), seed=0))
    for x in (*factors.slogdet(), factors.solve(ml.ones(3000), "T")):
        assert {"lu"} in guarded([x], 0.05)


def test_an_asynchronous_client_factors_once(stored):
    A = gaussian(np.random.default_rng(2), (9, 9), float)

    async def serve():
        async with ml.AsyncClient() as client:
            factors = factor(stored(A))
            assert await client.compute(factors.ready(copies=2))
            assert "(persisted)" in str(factors.solve(np.ones(9)).explain()) or factors._made
            job = await client.submit(factors.solve(np.ones(9)))
            return await job, job.report

    x, report = asyncio.run(serve())
    assert solve_ratio(A, x, np.ones(9)) < THRESHOLD
    assert not report.methods
