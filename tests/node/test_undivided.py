"""Heavy steps on matrices of one block lend the node's threads to BLAS."""

import os

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import madlinq as ml
from madlinq import sim
from madlinq.node import steps
from madlinq.node.admission import Admitter
from madlinq.ops.dense import blas
from tests.accuracy import THRESHOLD, cholesky_ratio, positive_definite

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


def test_only_a_matrix_that_is_small_on_both_sides_is_one_block_by_default():
    assert ml.ones((2304, 2304)).block == (2304, 2304)
    assert max(ml.ones((2305, 2305)).block) <= 1600
    assert ml.ones((400_000, 10)).block[0] < 400_000
    with ml.Client(memory="100MB"):
        assert max(ml.ones((2304, 2304)).block) < 1600
