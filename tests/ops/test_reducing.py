import numpy as np
import scipy.sparse

import madlinq as ml


def test_an_infinite_part_of_a_sparse_entry_stays_out_of_the_other_part():
    a = np.diag([complex(np.inf, 1), *[2j] * 9])
    A = ml.from_array(scipy.sparse.csr_array(a))
    for axis in (0, 1):
        assert np.array_equal(A.sum(axis=axis).compute(), a.sum(axis=axis))
