"""Which method eigh, svd and cg choose for a cluster, and that its steps fit the nodes."""

import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.linalg import cg, eigh, eigvalsh, krylov_recurrence, svd, svdvals
from madlinq.linalg.tridiagonalize import panel_width
from tests.linalg.spectral import THRESHOLD, eigh_ratio, hermitian, svd_ratio
from tests.linalg.sweeping import slow


def test_lapack_has_the_matrix_whole_on_few_nodes_with_room():
    def width(nodes, memory, **tiling):
        layout = ml.random((4000, 4000), **tiling).layout
        return panel_width(layout, ml.Cluster.of([(2, memory)] * nodes))

    assert width(1, 8 << 30) == width(3, 8 << 30) == 0
    assert width(4, 8 << 30) == width(1, 1 << 30) == width(1, 8 << 30, tile=1000) == 256
    assert 0 < width(1, 40_000_000) * 4000 * 8 < 40_000_000 / 24


def test_lapack_takes_a_matrix_of_several_default_tiles():
    A = hermitian(np.random.default_rng(0), complex, np.arange(12.0))
    M = ml.from_array(A, block=5)
    assert M.tile == (5, 5)
    assert eigh_ratio(A, *ml.compute(*eigh(M))) < THRESHOLD
    assert svd_ratio(A, *ml.compute(*svd(M))) < THRESHOLD


def test_values_that_were_planned_before_the_client_fit_its_memory():
    A = ml.eye(90) * np.arange(90.0)
    both = eigvalsh(A), svdvals(A)
    with ml.Client(threads=1, memory=150_000):
        w, s = ml.compute(*both)
    np.testing.assert_allclose([w, s[::-1]], [np.arange(90.0)] * 2, atol=1e-12)


@pytest.mark.parametrize(("n", "memory"), [(150, 1_000_000), slow(3000, "100MB")])
def test_cg_with_a_dense_matrix_and_a_wide_sparse_right_hand_side(n, memory):
    A = ml.ones((n, n)) / n + ml.eye(n)
    b = sp.eye_array(n, n + 1, format="csr")
    X = cg(A, b)
    with ml.Client(threads=2, memory=memory):
        found = X.compute()
    expected = np.hstack([np.eye(n) - 0.5 / n, np.zeros((n, 1))])
    assert abs(found - expected).max() < 1e-8


def test_right_hand_sides_iterate_in_groups_that_fit_a_step(monkeypatch):
    monkeypatch.setattr(krylov_recurrence, "_SMALL_BYTES", 12 * 500)
    widths, burst = [], krylov_recurrence.Recurrence.burst
    monkeypatch.setattr(
        krylov_recurrence.Recurrence,
        "burst",
        lambda on, *x: widths.append(on.width) or burst(on, *x),
    )
    A = sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(20, 20), format="csr")
    B = np.random.default_rng(0).normal(size=(20, 5))
    X = cg(A, B, M=np.full(20, 0.4)).compute()
    assert widths == [2] and abs(A @ X - B).max() < 1e-7
