"""Hypothesis strategies for matrices, each with the NumPy array that it should equal."""

import os

import numpy as np
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st

import madlinq as ml

DTYPES = ("?", "i1", "u1", "i8", "f4", "f8", "c8", "c16")

lengths = st.sampled_from((5, 7, 3, 4, 2, 1, 1, 0))
shapes = st.sampled_from((2, 2, 2, 1, 1, 0)).flatmap(lambda ndim: st.tuples(*[lengths] * ndim))
seeds = st.integers(0, 2**32)
tilings = st.fixed_dictionaries(
    {
        "tile": st.tuples(st.integers(1, 7), st.integers(1, 7)) | st.integers(2, 6) | st.none(),
        "block": st.tuples(st.integers(1, 4), st.integers(1, 4)) | st.integers(2, 3) | st.none(),
    }
)


def examples(count):
    """``make soak`` tries ``count`` examples, and ``make test`` the first fifth of them."""
    return settings(max_examples=count if os.environ.get("ALL_EXAMPLES") else max(10, count // 5))


@st.composite
def matrices(draw, shape=shapes, dtypes=DTYPES, sparse=None):
    """Small whole numbers, so that sums and products are exact and ties are common."""
    shape = shape if isinstance(shape, tuple) else draw(shape)
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    rng = np.random.default_rng(draw(seeds))
    x = rng.integers(-3, 4, shape) * (40 if dtype.itemsize == 1 else 1)
    if dtype.kind == "c":
        x = x + 1j * rng.integers(-3, 4, shape)
    if sparse is None:
        sparse = len(shape) == 2 and draw(st.integers(0, 3)) == 3
    x = np.asarray(x * (rng.random(shape) < 0.3) if sparse else x).astype(dtype)
    x = x if dtype.kind in "biu" else x + 0  # A sparse array has no minus zero.
    view = draw(st.sampled_from((lambda A: A, lambda A: A.T, lambda A: A.conj().T)))
    stored = view(x).astype(dtype)
    A = ml.from_array(scipy.sparse.csr_array(stored) if sparse else stored, **draw(tilings))
    return view(A), np.asarray(x)


def assert_same(A, expected, close=False):
    """``A`` has NumPy's shape and dtype before it is computed, and its type and entries after."""
    expected = np.asarray(expected)
    assert isinstance(A, ml.Matrix)
    assert (A.shape, A.dtype) == (expected.shape, expected.dtype)
    value = A.compute()
    kind = scipy.sparse.csr_array if A.sparse else np.ndarray if A.ndim else np.generic
    assert isinstance(value, kind)
    value = value.toarray() if A.sparse else np.asarray(value)
    assert (value.shape, value.dtype) == (expected.shape, expected.dtype)
    if close and expected.dtype.kind in "fc":
        tolerance = 50 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(value, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(value, expected)
