"""Heavy steps on matrices of one block lend the node's threads to BLAS."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import madlinq as ml
from madlinq import sim
from madlinq.backend import blas, getrf
from madlinq.backend.threads import single_threaded as guard
from madlinq.linalg.solve import _gesv
from madlinq.node import steps
from madlinq.node.admission import Admitter
from tests.accuracy import THRESHOLD, cholesky_ratio, positive_definite
from tests.cluster.rig import PATIENCE_S, until

N = 480


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("rows", "n", "threads", "expected"),
    [(N, N, 2, 2), (N, N, 1, 1), (2 * N, N, 2, 1), (200, 200, 2, 1)],
    ids=["heavy", "one thread", "two blocks", "light"],
)
def test_blas_gets_the_threads_only_for_heavy_undivided_work(
    monkeypatch, rows, n, threads, expected
):
    seen, gemm, before = set(), blas.gemm, blas_threads()
    monkeypatch.setattr(blas, "gemm", lambda *args: seen.update(blas_threads()) or gemm(*args))
    with ml.Client(threads=threads):
        product = (ml.ones((rows, n), tile=n) @ (2 * ml.ones((n, n), tile=n))).compute()
    assert np.array_equal(product, np.full((rows, n), 2 * n))
    assert seen == {min(expected, os.cpu_count())}
    assert blas_threads() == before


def test_no_step_runs_beside_one_that_has_all_the_threads(monkeypatch):
    company, pump = [], Admitter.pump

    def watched(self):
        pump(self)
        if any(each.width > steps.LANES_A_THREAD for each in self.running):
            company.append(len(self.running))

    monkeypatch.setattr(Admitter, "pump", watched)
    X, Y = ml.ones((N, N)), ml.ones((N, N), tile=60)
    total = (X @ (X + 1)).sum() + (X @ (X + 2)).sum() + (Y + Y.T).sum()
    assert sim.run(total, 1, 0, threads=3).result == 5 * N**3 + 2 * N**2
    assert set(company) == {1}


def test_a_failure_with_all_the_threads_leaves_blas_and_the_node_as_they_were():
    a, before = positive_definite(np.random.default_rng(0), 900, float), blas_threads()
    with ml.Client(threads=2):
        with pytest.raises(np.linalg.LinAlgError, match="1-th leading minor"):
            ml.linalg.cholesky(-a).compute()
        assert cholesky_ratio(a, ml.linalg.cholesky(a).compute()) < THRESHOLD
    assert blas_threads() == before


@pytest.mark.parametrize("where", ["step", "iteration"])
def test_what_outlasts_its_client_gives_the_program_its_blas_threads_back(monkeypatch, where):
    stuck, threads = threading.Lock(), []

    def stall(*_):
        threads.append(threading.current_thread())
        stuck.acquire(timeout=PATIENCE_S)

    @ml.iterative(out=(), pure=True)
    def stalls(A):
        yield A.sum()
        stall()

    monkeypatch.setattr(blas, "gemm", stall)
    A = ml.ones((N, N))
    with threadpool_limits(3):
        with stuck:
            with ml.Client(threads=2) as client:
                client.submit(A @ (2 * A) if where == "step" else stalls(A))
                until(lambda: threads)
            assert blas_threads() == {3}
        threads[0].join(PATIENCE_S)
        assert blas_threads() == {3}


def test_only_a_matrix_that_is_small_on_both_sides_is_one_block_by_default():
    assert ml.ones((2304, 2304)).block == (2304, 2304)
    assert max(ml.ones((2305, 2305)).block) <= 1600
    assert ml.ones((400_000, 10)).block[0] < 400_000
    with ml.Client(memory="100MB"):
        assert max(ml.ones((2304, 2304)).block) < 1600


def test_a_divided_operand_lends_its_tiling_to_an_undivided_one():
    whole, divided = ml.ones((600, 600)), ml.ones((600, 600), tile=200)
    assert (whole + divided).tile == (divided + whole).tile == (200, 200)


def on_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


def lift():
    with guard.lifted(2):
        pass


def test_a_lift_outlasts_other_holders_and_other_lifts():
    guard.acquire()
    try:
        disturbed = guard.watch()
        with guard.lifted(2):
            on_another_thread(lambda: (guard.acquire(), guard.release()))
            assert blas_threads() == {min(2, os.cpu_count())}
            assert on_another_thread(lambda: guard.watch()())
        assert blas_threads() == {1} and not disturbed()
        with guard.lifted(2):
            on_another_thread(lift)
            assert blas_threads() == {min(2, os.cpu_count())}
        assert blas_threads() == {1} and disturbed()
    finally:
        guard.release()


def test_runs_that_differ_under_another_engines_lift_are_no_fault(monkeypatch):
    runs, factor = itertools.count(), getrf.getrf

    def rounding_otherwise(a, parts):
        on_another_thread(lift)
        a[0, 0] += next(runs) * 1e-15
        return factor(a, parts)

    monkeypatch.setattr(getrf, "getrf", rounding_otherwise)
    b = np.array([[np.nan, 1], [1, 2]])  # No probe can judge this, so the step is run again.
    with ml.Client() as client:
        job = client.submit(ml.linalg.solve(np.eye(2), b, check_finite=False), check="all")
        assert np.allclose(job.result()[:, 1], [1, 2])
    assert next(runs) > 1 and not job.report.faults


def test_the_condition_estimate_does_not_depend_on_where_memory_lies():
    rng, kept, estimates = np.random.default_rng(0), [], set()
    a, b = (1e30 * rng.standard_normal((300, n), "f4") for n in (300, 1))
    for size in range(24):
        kept.append([np.empty(1200 + size, "f4"), np.empty(4 * size + 1, "f4")])
        estimates.add(_gesv.kernel(a, b, "all", None)[1])
    assert len(estimates) == 1
