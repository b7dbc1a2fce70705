"""The checks of products' steps, which reuse the sums that earlier steps took."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.ops.checking import blas_checks, checksums, probes
from madlinq.ops.checking.checksums import Sums

rng = np.random.default_rng(0)


def syrk_passes(made, a, c, lower=True):
    sums = [Sums(a), Sums(c), Sums(made)]
    return blas_checks.SYRK.test([made], a, c, alpha=1, beta=1, lower=lower, sums=sums)


@pytest.mark.parametrize("place", [(0, 0), (250, 3), (3, 4), (3, 250), (298, 299)])
def test_a_chain_of_gram_steps_notices_any_wrong_entry(place):
    c = np.zeros((300, 300))
    for a in rng.random((2, 300, 20)):
        made = c + np.tril(a @ a.T)
        wrong = made.copy()
        wrong[place] += 1e-7 if place[0] >= place[1] else 5e-324
        assert syrk_passes(made, a, c) and syrk_passes(wrong, a, c) is False
        c = made


def test_the_sum_of_one_triangle_does_not_stand_for_that_of_the_other():
    a, zero = rng.random((5, 3)), np.zeros((5, 5))
    made = np.tril(a @ a.T)
    assert syrk_passes(made, a, zero) and syrk_passes(made, a, zero, lower=False) is False


def test_a_factor_that_has_changed_since_its_sum_was_kept_is_no_fault():
    m, v, zero = rng.random((50, 50)), rng.random((50, 1)), np.zeros((50, 1))
    for _ in range(2):
        m[1, 2] += 1
        for error in (0, 1e-9):
            sums = [Sums(m), Sums(v), Sums(), Sums()]
            verdict = blas_checks.GEMM.test([m @ v + error], m, v, zero, kept=zero[:, 0], sums=sums)
            assert verdict is (not error)


def test_a_new_block_in_the_place_of_another_does_not_get_its_sums():
    for value in range(20):
        m = np.full((1, 1), float(value))
        assert Sums(m).times(m, m.dtype) == value * checksums.weights(1, m.dtype)
        del m


def test_a_product_reads_each_block_once_for_its_step_checks(monkeypatch):
    read, weights = [], checksums.weights
    counted = lambda *given, **side: read.append(given) or weights(*given, **side)  # noqa: E731
    monkeypatch.setattr(checksums, "weights", counted)
    monkeypatch.setattr(probes, "plainly_equal", None)  # The checksums suffice.
    monkeypatch.setattr("madlinq.client.driver.add_checks", lambda *_: ([], 0.0))
    A, B = (ml.from_array(x, tile=20) for x in rng.random((2, 60, 60)))
    report = sim.run(A @ B, 1, threads=1, check=50.0, invariants=False).report
    assert "matmul" not in report.unchecked
    # Each step also takes both weights for itself.
    assert len(read) - 2 * 27 == 9 + 9 + 27


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("operation", ["gemm", "syrk"])
def test_steps_that_go_unchecked_leave_no_stale_sums(operation, seed):
    """Most rows of a partial sum stay as they were, in the same memory."""
    x = np.zeros((400, 8))
    x[:, 3] = np.random.default_rng(seed).random(400)
    X = ml.from_array(x, tile=8)
    product = X.T @ (X if operation == "syrk" else ml.from_array(x + 0, tile=8))
    run = sim.run(product, 1, seed, check=1.0, invariants=False)
    assert 0 < run.report.unchecked["matmul"] < 1 and not run.report.faults
