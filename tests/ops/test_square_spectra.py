"""The vectors of a large square tile."""

import os

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import madlinq as ml
from madlinq.backend import lapack
from madlinq.node import admission
from madlinq.ops.spectral import square
from tests.accuracy import BLAS_DTYPES, THRESHOLD, gaussian, roundoff

N = 45


def inputs(dtype):
    a = gaussian(np.random.default_rng(0), (N, N), dtype)
    # The reflectors of a diagonal matrix are the identity.
    return [a, np.diag(a[0]), np.outer(a[0], a[1]), a * np.geomspace(1, 1e-9, N).astype(dtype)]


def near(found, expected):
    bound = THRESHOLD * N * roundoff(found.dtype) * np.linalg.norm(expected, 1)
    return np.linalg.norm(found - expected, 1) < bound


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_the_factors_multiply_back_and_are_orthonormal(monkeypatch, dtype):
    monkeypatch.setattr(square, "_GROUP", 16)
    for a in inputs(dtype):
        h = a + a.conj().T
        h.flags.writeable = False
        v, w = square.eigh(h)
        assert near(v * w @ v.conj().T, h)
        assert near(w, np.linalg.eigvalsh(h))
        assert near(v.conj().T @ v, np.eye(N))


@pytest.mark.parametrize(
    ("scale", "suits"), [(1, True), (0, False), (1e-200, False), (1e200, False)]
)
def test_what_must_be_scaled_is_left_to_the_drivers(scale, suits):
    assert square.suits(scale * np.eye(400)) == suits


@pytest.mark.parametrize("routine", ["eigh", "svd"])
def test_one_node_lends_lapack_all_its_threads(monkeypatch, routine):
    seen, kernel = set(), getattr(lapack, routine)

    def watched(a, vectors):
        seen.update(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")
        return kernel(a, vectors)

    monkeypatch.setattr(admission, "_THREADED_FLOPS", 1e4)
    monkeypatch.setattr(lapack, routine, watched)
    with ml.Client(threads=2):
        factors = ml.compute(*getattr(ml.linalg, routine)(np.diag(np.arange(40.0))))
    assert np.allclose(np.sort(factors[routine == "svd"]), np.arange(40))
    assert seen == {min(2, os.cpu_count())}
