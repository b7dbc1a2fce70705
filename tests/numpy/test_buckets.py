"""Searching by buckets gives NumPy's places, also on the edges and outside them."""

import numpy as np
import pytest

import madlinq as ml
from madlinq.numpy.buckets import Buckets, search

TABLES = [
    np.linspace(0, 1, 11),
    np.linspace(-3, 7, 8, dtype=np.float32),
    np.array([1e-300, 1e-9, 1e-9, 2, 1e300]),
    np.array([-5, 0, 0, 3, 90]),
    2**62 + np.array([0, 1, 2, 4096, 99_999]),
]


def values(table, dtype):
    rng = np.random.default_rng(0)
    if dtype.kind == "i":
        near = table.clip(-1e18, 2**62 + 10**6).astype(dtype)[:, None] + np.arange(-300, 300)
        return np.append(near, [np.iinfo(dtype).min, np.iinfo(dtype).max])
    edges = table.astype(dtype)
    odd = [np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).max, np.finfo(dtype).min]
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), odd]
    return np.concatenate([*near, rng.uniform(table[0] - 1, table[-1] + 1, 2000)]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.dtype(x) for x in ("f8", "f4", "i8")], ids=str)
@pytest.mark.parametrize("table", TABLES)
def test_places_and_counts(table, dtype):
    with np.errstate(all="ignore"):
        x = values(table, dtype)
        assert Buckets.suit(table, x)
        for side in ("left", "right"):
            assert (search(table, x, side) == np.searchsorted(table, x, side)).all()
    X = ml.from_array(x)
    counts, places = ml.compute(np.histogram(X, table)[0], np.searchsorted(table, X))
    assert (counts == np.histogram(x, table)[0]).all()
    assert (places == np.searchsorted(table, x)).all()
