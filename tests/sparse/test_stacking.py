import numpy as np
import pytest
from scipy import sparse

import madlinq as ml
from madlinq.ops.operation import Operation
from madlinq.ops.programs.matmul import finished_product
from madlinq.ops.sparse.stacking import Finish
from madlinq.plan.cluster import UNLIMITED


@pytest.mark.parametrize("tiling", [{}, {"tile": 7}, {"tile": (9, 12), "block": (4, 5)}])
def test_each_block_of_a_product_is_finished_in_its_place(tiling):
    def finish(block, floor, by, origin):
        rows = origin[0] + np.arange(len(block))[:, None]
        return np.where(block > floor, block * by + rows, 0)

    a = sparse.random_array((20, 30), density=0.2, rng=0)
    floor = np.linspace(0, 1, 20)[None]
    A = ml.from_array(a, **tiling)
    then = Finish(Operation(finish, positional=True), {"by": 2})
    expr = finished_product(A._expr, A.T._expr, then, [ml.from_array(floor)._expr], UNLIMITED)
    expected = finish((a @ a.T).toarray(), floor, 2, (0, 0))
    np.testing.assert_allclose(ml.Matrix(expr, 2).compute(), expected)
