import numpy as np
import pytest

import madlinq as ml
from madlinq.matrix import iterative, keep
from tests.strategies import assert_same


@iterative(out=lambda x, limit: [x, ()])
def halve(x, limit):
    rounds = 0
    while (yield abs(x).max()) > limit:
        x = yield keep(x / 2)
        rounds += 1
    return x.retile(3), rounds


def test_an_iteration_is_a_lazy_matrix_like_any_other():
    x, rounds = halve(ml.from_array([1.0, -16.0, 4.0, 2.0], tile=2), limit=1)
    assert x.tile == (2,)
    assert_same(x * 16 + rounds, [5.0, -12.0, 8.0, 6.0])


def test_tuples_are_asked_for_together():
    @iterative(out=lambda A: A)
    def stretch(A):
        low, high = yield A.min(), A.max()
        kept, _ = yield keep((A - low, A))
        return (kept / (high - low)).T

    assert_same(stretch(ml.from_array([[1.0, 2.0], [3.0, 5.0]], tile=1)), [[0, 0.5], [0.25, 1]])


@pytest.mark.parametrize(
    ("returned", "error"), [(np.ones(2), ValueError), (np.ones(3) * 1j, TypeError)]
)
def test_a_false_declaration_is_an_error(returned, error):
    @iterative(out=(3,))
    def wrong(x):
        yield x
        return returned

    with pytest.raises(error, match="wrong returned"):
        wrong(ml.ones(3)).compute()
