import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import madlinq as ml
from madlinq.matrix import masks
from madlinq.ops import exchange
from tests.strategies import assert_same, examples, lengths, matrices


@examples(200)
@given(st.data(), matrices())
def test_basic_indexing(data, pair):
    A, x = pair
    key = data.draw(basic_indices(x.shape, max_dims=2, allow_newaxis=True))
    assert_same(A[key], x[key])
    assert A[key].sparse == (A.sparse and x[key].ndim == 2)


@examples(100)
@given(matrices((11, 9)), st.slices(11), st.slices(9))
def test_slices_with_steps(pair, rows, cols):
    assert_same(pair[0][rows, cols], pair[1][rows, cols])


@examples(60)
@given(matrices(st.tuples(lengths, lengths)), st.integers(-4, 4))
def test_diagonal(pair, offset):
    assert_same(pair[0].diagonal(offset), pair[1].diagonal(offset))


def test_the_only_row_of_a_sparse_matrix_is_a_dense_vector():
    assert_same(ml.from_array(scipy.sparse.csr_array([[0, 2, 0]]))[0], [0, 2, 0])


@pytest.mark.parametrize(
    "key", [3, -4, (0, 0, 0), [0, 3], [0.5], True, 1.0, [True], (None,), [[0]], "a"]
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        ml.ones((3, 3))[key]


X = np.arange(-7.0, 35).reshape(7, 6) % 5 * np.arange(1, 43).reshape(7, 6)
ROWS, COLS = np.array([6, -7, 3, 3]), np.array([5, 0, 0, -2])
KEYS = [
    ROWS,
    [],
    (..., COLS),
    (ROWS, slice(None, None, -2)),
    (slice(1, 6), COLS),
    (ROWS, 2),
    (2, None, COLS),
    (None, 2, COLS),
    (None, ROWS, ..., COLS),
    (ROWS, COLS),
    (ROWS.reshape(2, 2), COLS[:2]),
    (ROWS.reshape(2, 2), 1),
    np.ix_(ROWS, COLS[:3]),
    (ROWS[None], COLS[:3, None]),
    np.diag_indices(6),
    X[:, 0] > 20,
    (slice(None), X[0] > 3),
    (X[:, 0] > 20, 1),
    X > 40,
    (slice(5, 0, -2), slice(1, None)),
    (3, slice(None)),
    (-1, 4),
]


def tiled(x, sparse=False):
    return ml.from_array(scipy.sparse.csr_array(x) if sparse else x, tile=(4, 4), block=(2, 3))


def lazily(key):
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(ml.from_array(x) if isinstance(x, np.ndarray) else x for x in parts)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("lazy", [False, True])
def test_reading_and_assigning_by_every_kind_of_key(sparse, lazy, monkeypatch):
    monkeypatch.setattr(masks, "_MOST_GATHERED", 6 if lazy else 99)
    A, made, expected = tiled(X, sparse), [], []
    for key in KEYS[sparse::2] if lazy else KEYS:
        given, B, x = lazily(key) if lazy else key, A.copy(), X.copy()
        values = -np.arange(x[key].size).reshape(x[key].shape)
        B[given] = x[key] = values
        assert B.sparse == sparse and A[given].sparse <= sparse
        made += [A[given], B]
        expected += [X[key], x]
    for k, (ours, theirs) in enumerate(zip(ml.compute(made), expected, strict=True)):
        ours = ours.toarray() if scipy.sparse.issparse(ours) else ours
        np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=str(k))


@pytest.mark.parametrize(("axis", "sparse"), [(0, False), (1, True)])
def test_a_shuffle_in_several_hops(axis, sparse, monkeypatch):
    monkeypatch.setattr(exchange, "_MOST_PIECES", 1)
    monkeypatch.setattr(exchange, "_FAN", 3)
    rng = np.random.default_rng(0)
    x = rng.integers(1, 99, (80, 80)) * (rng.random((80, 80)) < 0.15)
    at = rng.integers(80, size=90) * (rng.random(90) < 0.7)
    key = (slice(None), at) if axis else at
    A = ml.from_array(
        scipy.sparse.csr_array(x) if sparse else x.copy(), (40, 8) if axis else (8, 40)
    )
    picked = A[key]
    assert_same(picked, x[key])
    A[key] = picked[::-1, ::-1]
    x[key] = x[key][::-1, ::-1]
    assert_same(A, x)


def test_a_sorted_selection_streams():
    with ml.Client(memory="2MB", threads=2) as client:
        A = ml.from_function(lambda i, j: i + 0.0 * j, (4000, 100))
        job = client.submit(A[np.arange(4000) % 3 > 0].sum())
        assert job.result() == 100 * sum(k for k in range(4000) if k % 3)
        assert job.report.bytes_spilled == 0


@pytest.mark.soak
def test_a_permutation_of_ten_times_the_memory():
    order = np.random.default_rng(0).permutation(500_000)
    with ml.Client(memory="40MB", threads=2) as client:
        A = ml.from_function(lambda i, j: i + 0.0 * j, (len(order), 100))
        job = client.submit(A[order].sum(axis=1))
        assert (job.result() == 100 * order).all()
        assert job.report.peak_memory <= 40_000_000


def test_a_lazy_index_out_of_bounds_raises_when_it_is_computed():
    picked = tiled(X)[ml.from_array([0, 7])]
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 7"):
        picked.compute()


def test_labels_follow_their_lines():
    frame = pd.DataFrame(X, list("abcdefb"), range(10, 70, 10))
    A = ml.from_array(frame.copy())
    for key in ["b", ["f", "a"], (slice("c", "e"), [60, 10]), (frame[10] > 20, slice(20, 40))]:
        ours, theirs = A.loc[key], frame.loc[key]
        assert_same(ours, theirs.to_numpy())
        assert ours.row_labels.tolist() == theirs.index.tolist()
        assert ours.col_labels.tolist() == theirs.columns.tolist()
    assert A.loc[A.loc[:, 10] > 20, [30]].row_labels.tolist() == [*frame.index[frame[10] > 20]]
    assert A[ml.from_array([2, 0]), 1].row_labels.tolist() == ["c", "a"]
    assert np.vstack([A[:1], A[3:4]]).row_labels.tolist() == ["a", "d"]
    A.loc[["a", "c"], [20, 10]] = frame.loc[["a", "c"], [20, 10]] = [[1, 2], [3, 4]]
    assert_same(A, frame.to_numpy())
    with pytest.raises(KeyError, match="z"):
        A.loc[["a", "z"]]
    with pytest.raises(ValueError, match=r"labels .* differ"):
        A[(A[:, 0] > 0)[::-1]]
