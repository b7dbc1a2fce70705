"""A long sum with a small result is made in several chains at once."""

import numpy as np
import pytest

import madlinq as ml
from madlinq.plan import products

LONG = 1024


@pytest.mark.parametrize("dtype", [float, complex, bool, np.int8])
def test_the_chains_add_up(monkeypatch, dtype):
    monkeypatch.setattr(products, "_MOST_CHAINS", 3)
    a = np.random.default_rng(0).integers(0, 2, (4 * LONG + 5, 3)).astype(dtype)
    a = a + 1j * a[::-1] if dtype is complex else a
    A = ml.from_array(a, tile=LONG)
    assert products.chains(A._first.layout.cols, A._first.layout.rows, A._first.layout.cols) == 3
    pairs = [(A.H @ A, a.conj().T @ a), (A.T @ A[:, 0], a.T @ a[:, 0])]
    E = ml.eye(len(a), 3, -LONG, dtype, tile=LONG)  # Most of its tiles are known to be zero.
    pairs += [(E.T @ A, a[LONG : LONG + 3]), (E.H @ E, np.eye(3, dtype=dtype))]
    for found, expected in pairs:
        np.testing.assert_array_equal(found.compute(check="all"), expected, strict=True)
