"""Iterations whose rounds are covered by a test of their answer."""

import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq import sim

UNSAMPLED = {"check": 1e-9, "invariants": False}
"""A budget that buys nothing, so that only the final check can catch a fault."""

links = np.random.default_rng(0).random((8, 8)) < 0.4
links[3] = False
links[0] = [0, 1, 1, 0, 0, 0, 0, 0]
G = ml.from_array(sp.csr_array(links * 1.0), tile=4)
RANKS = {
    "converged": ml.graph.pagerank(G, damping=0.5, tol=1e-8),
    "fixed": ml.graph.pagerank(G, iterations=3),
}
KERNELS = ["weigh", "divide", "give", "gemm", "jump"]


@pytest.mark.parametrize("mode", RANKS)
def test_pagerank_is_covered_by_default(client, mode):
    job = client.submit(RANKS[mode])
    job.result()
    assert set(job.report.unchecked) <= {"from_array", "elementwise"} and not job.report.faults
    assert job.report.check_cost > 0


def test_no_budget_means_no_coverage(client):
    job = client.submit(RANKS["fixed"], check=0)
    job.result()
    assert (job.report.check_coverage, job.report.check_cost) == (0, 0)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_fault_in_fixed_iterations_is_repaired(kernel):
    fault = sim.Fault("kernel_corruption", operation=kernel, error=1e-6)
    run = sim.run(RANKS["fixed"], 2, 0, fault, **UNSAMPLED)
    assert [(f.operation, f.caught_by) for f in run.report.faults] == [("pagerank", "final check")]
    np.testing.assert_allclose(run.result, RANKS["fixed"].compute(), rtol=1e-13)


def test_a_vertex_whose_weight_is_lost_is_noticed(monkeypatch):
    # It passes for one without arcs, which leaves the total as it should be.
    def zero(block, *_):
        block[0] = 0
        return "the first entry is zero"

    monkeypatch.setattr("madlinq.sim.corruption.spoil", zero)
    fault = sim.Fault("kernel_corruption", operation="divide")
    run = sim.run(RANKS["fixed"], 1, 0, fault, **UNSAMPLED)
    assert run.report.faults
    np.testing.assert_allclose(run.result, RANKS["fixed"].compute(), rtol=1e-13)


def test_a_change_that_is_wrongly_small_does_not_stop_the_iteration(monkeypatch):
    def zero(block, *_):
        block[:] = 0
        return "all is zero"

    monkeypatch.setattr("madlinq.sim.corruption.spoil", zero)
    one_tile = ml.graph.pagerank(links * 1.0)
    fault = sim.Fault("kernel_corruption", operation="mix")
    runs = [sim.run(one_tile, 1, seed, fault, **UNSAMPLED) for seed in range(4)]
    assert any(run.report.faults for run in runs)
    for run in runs:
        np.testing.assert_allclose(run.result, one_tile.compute(), atol=1e-9)


def test_a_fault_raises_if_asked_and_a_bug_always():
    fault = sim.Fault("kernel_corruption", operation="gemm", error=1e-6)
    with pytest.raises(ml.FaultDetected, match="pagerank"):
        sim.run(RANKS["fixed"], 1, 0, fault, on_fault="raise", **UNSAMPLED)
    bug = sim.Fault("kernel_bug", operation="jump")
    with pytest.raises(ml.FaultDetected, match="pagerank failed its check again"):
        sim.run(RANKS["converged"], 1, 0, bug, **UNSAMPLED)


@pytest.mark.parametrize("mode", RANKS)
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 300), marks=pytest.mark.soak)])
def test_no_flipped_bit_changes_the_ranks(mode, seeds):
    right = RANKS[mode].compute()
    for seed in seeds:
        kernel = (KERNELS + ["gram", "mix"] * (mode == "converged"))[::-1]
        fault = sim.Fault("kernel_corruption", operation=kernel[seed % len(kernel)])
        try:
            run = sim.run(RANKS[mode], 2, seed, fault, **UNSAMPLED)
        except ValueError as error:  # A weight was made so small that its share overflows.
            assert "too large or too small" in str(error)
        else:
            assert abs(run.result - right).sum() < (4e-8 if mode == "converged" else 1e-12)


@pytest.mark.parametrize("iterations", [None, 7])
@pytest.mark.parametrize("damping", [0, 1e-300, 0.99])
@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array, sp.csc_array])
def test_extreme_weights_raise_no_alarm(client, stored, damping, iterations):
    weights = links * np.logspace(-300, 307, 8)[:, None]
    graph = ml.from_array(stored(weights.T), tile=4).T
    job = client.submit(ml.graph.pagerank(graph, damping, iterations=iterations))
    assert job.result().sum() == pytest.approx(1) and not job.report.faults


def test_pagerank_ends_soon_when_only_rounding_is_left():
    weights = np.random.default_rng(0).random((300, 300))
    with pytest.raises(ml.NotConverged, match="stalled"):
        ml.graph.pagerank(weights, damping=0.999, tol=1e-30).compute()


line = sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(40, 40), format="csr")


def test_cg_is_covered_by_default(client):
    job = client.submit(ml.linalg.cg(line, np.ones(40)))
    job.result()
    assert job.report.check_coverage > 0.9 and not job.report.faults


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_in_cg_cannot_reach_the_solution(seed):
    fault = sim.Fault("kernel_corruption", operation="krylov", error=1e-3)
    run = sim.run(ml.linalg.cg(line, np.ones(40), rtol=1e-10), 1, seed, fault, **UNSAMPLED)
    assert run.injected and np.linalg.norm(line @ run.result - 1) <= 1e-10 * 40**0.5


def test_cg_keeps_the_large_tiles_of_a_sparse_matrix():
    A = ml.from_array(sp.eye_array(100_000, format="csr"))
    assert ml.linalg.cg(A, np.ones((100_000, 1))).tile[0] == A.tile[0]
