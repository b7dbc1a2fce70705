import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from madlinq.linalg import norm
from tests.strategies import assert_same, examples, matrices

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

VECTOR_ORDERS = [None, 2, 1, 0, 3, 0.5, -1, -2, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", 1, -1, np.inf, -np.inf]

cases = st.one_of(
    st.tuples(matrices((7,)), st.sampled_from(VECTOR_ORDERS), st.sampled_from([None, 0])),
    st.tuples(matrices((5, 7)), st.sampled_from(VECTOR_ORDERS), st.sampled_from([0, 1, -1])),
    st.tuples(matrices((5, 7)), st.sampled_from(MATRIX_ORDERS), st.sampled_from([None, (1, 0)])),
)


@examples(80)
@given(cases, st.booleans())
def test_norms(case, keepdims):
    (A, x), order, axis = case
    assert_same(norm(A, order, axis, keepdims), np.linalg.norm(x, order, axis, keepdims), True)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("end", ["max", "tiny"])
def test_no_overflow_or_underflow(dtype, end):
    scale = getattr(np.finfo(dtype), end) * (0.125 if end == "max" else 1)
    x = ml.from_array(np.array([3, 0, 0, 4], dtype) * scale, tile=2, block=1)
    assert norm(x).compute() / scale == pytest.approx(5)


def test_not_finite_and_empty():
    assert norm(ml.from_array([1, np.inf, 2], tile=1)).compute() == np.inf
    assert np.isnan(norm(ml.from_array([np.inf, 1, np.nan], tile=1)).compute())
    for order in (None, 1, np.inf):
        assert_same(norm(ml.ones((0, 3)), order), 0.0)
        assert_same(norm(ml.zeros((3, 3), tile=2), order), 0.0)


def test_orders_that_do_not_apply():
    with pytest.raises(ValueError, match="'fro'"):
        norm(ml.ones(3), "fro")
    with pytest.raises(ValueError, match="order 3"):
        norm(ml.eye(3), 3)
