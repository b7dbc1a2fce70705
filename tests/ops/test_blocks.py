import numpy as np
import pytest

from madlinq.ops import blocks

SHAPES = [(1, 1), (5, 70), (70, 5), (64, 64), (97, 97), (40, 33)]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", SHAPES)
def test_clearing_and_copying_in_strips(shape, order):
    a = np.array(np.random.default_rng(0).random(shape) + 1, order=order)
    other = np.empty(shape, order="F" if order == "C" else "C")
    blocks.copy_across(other, a)
    blocks.clear_above(a)
    assert other.all() and np.array_equal(a, np.tril(other))
