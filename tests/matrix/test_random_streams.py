"""Each part of a result has its own random numbers, also where the first operand is broadcast."""

import numpy as np
import pytest

import madlinq as ml


@ml.tile_op(blockwise="elements")
def draw(x, y, rng):
    return rng.random(np.broadcast_shapes(x.shape, y.shape))


@pytest.mark.parametrize("shape", [(5,), (5, 1), ()])
@pytest.mark.parametrize("tile", [2, 4, 5])
def test_the_order_of_mapped_operands_does_not_matter(shape, tile):
    A, small = ml.ones((5, 5), tile=tile, block=2), ml.ones(shape)
    first, last = ml.compute(draw(small, A, seed=1), draw(A, small, seed=1), check="all")
    assert len(np.unique(first)) == 25
    assert (first == last).all()


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize("across", [False, True])
def test_a_seeded_call_in_a_program_takes_the_place_of_the_stretched_tile(tile, across):
    @ml.program
    def noisy(A, v):
        for i, j in A.indices():
            A[i, j] = draw(v[j].T if across else v[i], A[i, j], seed=1)
        return A

    A = ml.ones((5, 5), tile=tile, block=2)
    found, mapped = ml.compute(noisy(A, ml.ones(5)), draw(A, A, seed=1), check="all")
    assert (found == mapped).all()
