"""Signs do not depend on the tiling, and a matrix is not taken for symmetric against its word."""

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq.linalg import eigh, eigvalsh, matrix_rank, pinv, qr, svd
from tests.accuracy import gaussian


@pytest.mark.parametrize(("shape", "dtype"), [((9, 5), "f8"), ((5, 9), "c16")])
def test_factors_from_separate_jobs_and_tilings_fit_together(shape, dtype):
    a = gaussian(np.random.default_rng(0), shape, dtype)
    A, B = ml.from_array(a), ml.from_array(a, tile=3)
    assert np.allclose(qr(A)[0].compute() @ qr(B)[1].compute(), a)
    U, s, _ = ml.compute(*svd(A))
    assert np.allclose(U * s @ svd(B)[2].compute(), a)
    assert np.allclose(eigh(A @ A.H)[1].compute()[:, -3:], eigh(B @ B.H)[1].compute()[:, -3:])


@pytest.mark.parametrize(
    "routine",
    [
        eigvalsh,
        lambda A: eigh(A)[0],
        lambda A: eigh(A)[1],
        lambda A: pinv(A, hermitian=True),
        lambda A: matrix_rank(A, hermitian=True),
    ],
)
@pytest.mark.parametrize("a", [[[2, 1], [3, 2]], [[2, 1j], [1j, 2]]])
def test_a_matrix_that_is_not_hermitian_is_refused(routine, a):
    with pytest.raises(ValueError, match=r"not symmetric or Hermitian.*lower=True"):
        routine(a).compute()


def test_the_top_of_a_directed_graph_is_refused():
    ring = scipy.sparse.csr_array(np.roll(np.eye(100), 1, axis=1))
    with pytest.raises(ValueError, match="not symmetric"):
        eigh(ring, 1)[0].compute()


@pytest.mark.parametrize(
    ("above", "lower"), [(0, None), (np.nan, None), (1 + 1e-9, None), (7, True)]
)
def test_one_triangle_is_enough_where_that_is_plain(above, lower):
    A = ml.from_array([[2, above], [1, 2]], tile=1)
    assert eigvalsh(A, lower=lower).compute() == pytest.approx([1, 3])
