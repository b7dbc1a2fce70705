"""What counts as a singular value does not depend on the number of rows or the columns' units."""

import numpy as np
import pytest

import madlinq as ml
from madlinq.linalg import lstsq, matrix_rank, pinv
from tests.accuracy import gaussian
from tests.linalg.sweeping import slow


def ages(rows, dtype):
    age = np.random.default_rng(0).integers(20, 71, rows)
    return np.column_stack([np.ones(rows), age]).astype(dtype), (50 + 2 * age).astype(dtype)


def ranks(a, b):
    return ml.compute(lstsq(a, b)[2], matrix_rank(a))


@pytest.mark.parametrize(
    ("rows", "dtype"), [(10**5, "f4"), (10**5, "c8"), slow(10**3, "f4"), slow(10**7, "f4")]
)
def test_a_line_is_fitted_in_single_precision_at_any_height(rows, dtype):
    a, y = ages(rows, dtype)
    x, residuals, rank, s = ml.compute(*lstsq(a, y))
    assert x.tolist() == pytest.approx([50, 2], rel=1e-7) and rank == 2 and residuals < 1e-10
    assert (x.dtype, s.dtype, residuals.dtype) == (dtype, "f4", "f4")
    inverse, *found = ml.compute(pinv(a), matrix_rank(a), matrix_rank(a.T))
    assert inverse.dtype == dtype and found == [2, 2]
    assert inverse @ y.astype(complex) == pytest.approx([50, 2], rel=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [30_000, slow(30), slow(3 * 10**6)])
def test_a_true_loss_of_rank_is_found(rows, dtype):
    """One column is the rounded sum of two, and two indicators add up to the intercept."""
    p, q = np.random.default_rng(0).random((2, rows)).astype(dtype)
    early = np.arange(rows) < rows // 3
    a = np.column_stack([p, q, p + q, np.ones(rows), early, ~early]).astype(dtype)
    shortest, y = np.array([1, 1, 2, 3, 1, 2]), 3 * (p + q) + 5 - early
    x, by_inverse = ml.compute(lstsq(a, y)[0], pinv(a))
    assert ranks(a, y) == (4, 4)
    for found in (x, by_inverse @ y.astype(float)):
        assert found == pytest.approx(shortest, abs=1e3 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((40, 9), "c8"), ((9, 40), "f4"), ((30, 30), "f4"), ((9, 40), "c16")]
)
def test_a_rounded_product_has_the_rank_of_its_factors(shape, dtype):
    rng = np.random.default_rng(0)
    a = gaussian(rng, (shape[0], 4), dtype) @ gaussian(rng, (4, shape[1]), dtype)
    b = gaussian(rng, shape[0], dtype)
    x, inverse = ml.compute(lstsq(a, b)[0], pinv(a))
    assert ranks(a, b) == (4, 4) and np.allclose(inverse, np.linalg.pinv(a, 1e-4), atol=1e-6)
    assert np.allclose(x, inverse @ b, atol=1e-5)


@pytest.mark.parametrize("graded", ["columns", "rows"])
@pytest.mark.parametrize("shape", [(50, 3), (3, 50)])
def test_single_precision_lines_of_unequal_scale_are_as_in_numpy(shape, graded):
    rng = np.random.default_rng(0)
    a, b = gaussian(rng, shape, "f4"), gaussian(rng, shape[0], "f4")
    (a.T if graded == "columns" else a)[0] *= 1e8
    x, _, rank, _, inverse = ml.compute(*lstsq(a, b), pinv(a))
    assert rank == 3 and np.allclose(x, np.linalg.lstsq(a, b)[0], rtol=1e-4, atol=1e-7)
    assert np.allclose(inverse, np.linalg.pinv(a), rtol=1e-4, atol=1e-7)


def test_the_units_of_the_columns_cost_no_rank():
    a = np.linspace(0, 1e5, 200)[:, None] ** np.arange(6)
    exact = 1e-5 ** np.arange(6)
    x, _, rank, _ = ml.compute(*lstsq(a, a @ exact))
    assert rank == 6 and x == pytest.approx(exact, rel=1e-9, abs=0)
    assert lstsq(a, a @ exact, rcond=1e-10)[2].compute() == np.linalg.matrix_rank(a, rtol=1e-10)


def test_a_hermitian_matrix_keeps_its_small_values():
    q = np.linalg.qr(gaussian(np.random.default_rng(0), (200, 200), float))[0]
    values = np.repeat([1, -1e-5, 0], [1, 99, 100])
    a = ((q * values) @ q.T).astype("f4")
    rank, inverse = ml.compute(matrix_rank(a, hermitian=True), pinv(np.tril(a), hermitian=True))
    assert rank == 100 and np.trace(inverse) == pytest.approx(1 - 99e5, rel=1e-3)
