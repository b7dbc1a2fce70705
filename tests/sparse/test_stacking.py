import numpy as np
import pytest
from scipy import sparse

import madlinq as ml


@pytest.mark.parametrize("tiling", [{}, {"tile": 7}, {"tile": (9, 12), "block": (4, 5)}])
def test_each_block_of_a_product_is_finished_in_its_place(tiling):
    def finish(block, floor, by, origin):
        rows = origin[0] + np.arange(len(block))[:, None]
        return np.where(block > floor, block * by + rows, 0)

    a = sparse.random_array((20, 30), density=0.2, rng=0)
    floor = np.linspace(0, 1, 20)[None]
    A = ml.from_array(a, **tiling)
    made = ml.map_product(ml.ops.tile_op(pure=True)(finish), A, A.T, ml.from_array(floor), by=2)
    np.testing.assert_allclose(made.compute(), finish((a @ a.T).toarray(), floor, 2, (0, 0)))
    with pytest.raises(ValueError, match="matrices that fit"):
        ml.map_product(finish, A, A)
    with pytest.raises(ValueError, match="does not broadcast"):
        ml.map_product(finish, A, A.T, A)


def test_a_line_that_is_stretched_gives_its_label_to_no_other():
    scaled = ml.ops.tile_op(pure=True)(lambda block, by: block * by)
    A = ml.ones((3, 3)).with_labels(list("abc"), list("xyz"))
    assert ml.map_product(scaled, A, A.T, A[:1] @ A.T).row_labels.tolist() == list("abc")
    assert ml.map_product(scaled, np.eye(3), A, A[:1]).row_labels is None


@pytest.mark.parametrize("pure", [False, True])
def test_what_finishes_a_product_is_taken_as_it_was_at_the_call(pure):
    shifted = ml.tile_op(lambda block, by: block * by[0] + shift, pure=pure)
    A, by, shift = ml.ones((2, 2)), [3], 1
    made = ml.map_product(shifted, A, A, by=by)
    by[0] = shift = 0
    assert made.compute().tolist() == [[7, 7], [7, 7]]


def test_what_finishes_a_product_may_widen_it_and_draw_random_numbers():
    A = ml.ones((2, 2), int, tile=1)
    made = ml.map_product(ml.tile_op(lambda block, rng: block + rng.random()), A, A).compute()
    assert len(np.unique(made)) == 4 and (made // 1 == 2).all()
    with pytest.raises(TypeError, match="takes a @madlinq"):
        ml.map_product(abs, A, A)
