import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import madlinq as ml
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


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0), [0, 1], True, 1.0, np.arange(2), (None,)])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        ml.ones((3, 3))[key]
