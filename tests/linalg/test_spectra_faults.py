from importlib import import_module

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.linalg import eigh, eigvalsh, pinv, svd, svdvals
from madlinq.ops.spectral.checks import is_spectrum
from tests.accuracy import gaussian
from tests.linalg.spectral import THRESHOLD, eigh_ratio, hermitian, svd_ratio, values_ratio
from tests.linalg.sweeping import slow, sweep

TILINGS = ({"tile": 2}, {"tile": 3}, {"tile": 4, "block": 3}, {"tile": 9})


def build_eigh(rng, tiling):
    A = hermitian(rng, rng.choice([float, complex]), rng.permutation([-2.0, 1, 1, 3, 7]))

    def passes(w, V):
        # An odd node changes last bits after the values are sorted, which can swap two equal ones.
        order = np.argsort(w)
        return abs(w[order] - w).max() < 1e-15 and eigh_ratio(A, w[order], V[:, order]) < THRESHOLD

    return eigh(ml.from_array(A, **tiling)), passes


def build_svd(rng, tiling):
    A = gaussian(rng, rng.choice([(4, 4), (6, 4), (4, 5)]), rng.choice([float, complex]))
    return svd(ml.from_array(A, **tiling)), lambda *factors: svd_ratio(A, *factors) < THRESHOLD


def build_values(rng, tiling):
    A = hermitian(rng, float, expected := np.array([-3.0, 1, 2, 4]))
    M = ml.from_array(A, **tiling)

    def passes(w, s):
        return max(values_ratio(w, expected), values_ratio(s, np.arange(4.0, 0, -1))) < THRESHOLD

    return (eigvalsh(M), svdvals(M)), passes


def build_pinv(rng, tiling):
    A = gaussian(rng, (5, 4), float)
    return pinv(ml.from_array(A, **tiling)), lambda X: abs(X @ A - np.eye(4)).max() < 1e-11


@pytest.mark.parametrize(
    ("build", "seeds"),
    [
        (build_eigh, [1]),
        slow(build_eigh, range(2, 12)),
        slow(build_svd, range(12, 22)),
        slow(build_values, range(22, 26)),
        slow(build_pinv, range(26, 32)),
    ],
)
def test_results_pass_with_an_odd_node_and_faults(build, seeds):
    sweep(build, seeds, TILINGS)


S = hermitian(np.random.default_rng(0), float, np.arange(1.0, 4))
A = ml.from_array(S, tile=2)


@pytest.mark.parametrize(
    ("operation", "x"),
    [
        ("reflect", eigvalsh(A)),
        ("transform", eigvalsh(A)),
        ("chase", eigvalsh(ml.random((9, 9), seed=0, tile=3), lower=True)),
        ("chase", svdvals(ml.random((9, 9), seed=0, tile=3))),
        ("merge", eigh(A)),
        ("values_alone", svdvals(A)),
        ("spectrum", svdvals(S)),
        ("svd", svd(S)),
        ("eigh", eigh(S)),
    ],
)
def test_a_bug_in_a_kernel_fails_its_step_check(operation, x):
    with pytest.raises(ml.FaultDetected, match=rf"{operation} \(in \w+\) failed its check"):
        sim.run(x, 1, 0, sim.Fault("kernel_bug", operation=operation), check="all")


@pytest.mark.parametrize(
    ("operation", "x"), [("vectors", eigh(A)), ("unshuffle", svd(A)), ("rescale", svdvals(A))]
)
def test_a_bug_that_no_step_check_sees_fails_the_stage_check(operation, x):
    fault = sim.Fault("kernel_bug", operation=operation)
    with pytest.raises(ml.FaultDetected, match="failed its check again"):
        sim.run(x, 1, 0, fault, check="all", invariants=False)


def test_eigenvalues_of_the_wrong_sign_fail_the_stage_check(monkeypatch):
    module = import_module("madlinq.linalg.eigh")
    right = module.values_alone
    monkeypatch.setattr(module, "values_alone", lambda T, hermitian: -right(T, hermitian=True))
    with pytest.raises(ml.FaultDetected, match="failed its check again"):
        sim.run(eigvalsh(ml.from_array(S, tile=2)), 1, check="all", invariants=False)


def test_the_step_check_of_values_sees_their_signs_and_order():
    w, norm = np.array([-3.0, 0, 4]), 5.0
    assert is_spectrum(w, norm, w, 3) and is_spectrum(np.array([4.0, 3]), norm, None, 3)
    for wrong, diagonal in ((-w[::-1], w), (w[::-1], w), ([3.0, 4], None), ([4.0, -3], None)):
        assert is_spectrum(np.array(wrong), norm, diagonal, 3) is False
