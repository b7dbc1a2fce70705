"""The installed SciPy's private loops take their arguments as the products give them."""

import numpy as np
from scipy import sparse

from madlinq.graph.mcl import expand
from madlinq.ops import blocks
from madlinq.ops.sparse import blas as sparse_blas


def test_products_through_each_loop_are_right():
    d = np.random.default_rng(0).integers(3, size=(40, 40)).astype(float)
    s = sparse.csr_array(d)
    for a, b in (s, s), (s, d), (s.T, d[:, :3]), (d, s), (s, d[:, :1]), (d[:1], s):
        found = blocks.dense(sparse_blas.product([(a, b), (a, b)]))
        assert np.array_equal(found, 2 * blocks.dense(a) @ blocks.dense(b))
    assert np.array_equal(expand.kernel(s, s, 0, 40).toarray(), d @ d)
