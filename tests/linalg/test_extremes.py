"""Pivots and entries at the ends of the range of floats."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import linalg
from tests.accuracy import gaussian
from tests.linalg.sweeping import slow

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")

KINDS = [("f8", 2), ("c16", None), slow("f8", None), slow("c16", 2), slow("f4", 2), slow("c8", 2)]


def problem(dtype, end):
    """A positive definite matrix of entries up to 1, and a scale that takes it to one end."""
    m = gaussian(np.random.default_rng(0), (5, 5), dtype)
    a, limits = m @ m.conj().T + 20 * np.eye(5, dtype=dtype), np.finfo(dtype)
    return a / abs(a).max(), limits.tiny / 64 if end == "tiny" else limits.max / 2


def close(found, expected):
    return abs(found - expected).max() <= 2000 * np.finfo(found.dtype).eps * abs(expected).max()


@pytest.mark.parametrize("end", ["tiny", "huge"])
@pytest.mark.parametrize(("dtype", "tile"), KINDS)
def test_solutions_do_not_depend_on_the_scale(dtype, tile, end):
    a, scale = problem(dtype, end)
    A, b = ml.from_array(a * scale, tile=tile), a[:, 0] * scale
    found = ml.compute(
        linalg.solve(A, b),
        linalg.solve(A, b, "pos"),
        linalg.solve_triangular(A, b, lower=True),
        linalg.cho_solve(linalg.cholesky(A), b),
        linalg.lstsq(A, b)[0],
        linalg.lstsq(A[:, :3], b)[0],
        linalg.lstsq(A[:3], b[:3])[0],
    )
    first = np.eye(5)[0]
    expected = [*[first] * 5, first[:3], np.linalg.pinv(a[:3]) @ a[:3, 0]]
    assert all(map(close, found, expected))


@pytest.mark.parametrize("end", ["tiny", "huge"])
@pytest.mark.parametrize(("dtype", "tile"), KINDS)
def test_factors_follow_the_scale(dtype, tile, end):
    a, scale = problem(dtype, end)
    A = ml.from_array(a * scale, tile=tile)
    L, Q, R, U, s, Vh = ml.compute(linalg.cholesky(A), *linalg.qr(A), *linalg.svd(A))
    w, V, sign, logarithm = ml.compute(*linalg.eigh(A), *linalg.slogdet(A))
    for product in (L @ L.conj().T, Q @ R, U * s @ Vh, V * w @ V.conj().T):
        assert close(product, a * scale)
    assert linalg.matrix_rank(A).compute() == 5 and sign == pytest.approx(1, abs=1e-4)
    assert close(logarithm, np.linalg.slogdet(a)[1] + 5 * np.log(scale))


@pytest.mark.parametrize(("dtype", "tile"), KINDS)
def test_one_subnormal_pivot(dtype, tile):
    small = np.finfo(dtype).tiny / 64
    a = np.array([[0, small, 0], [2, 0, 1], [0, 0, 4]], dtype)
    A, b = ml.from_array(a, tile=tile), a @ np.array([1, 2, 3], dtype)
    x, fit, det = ml.compute(linalg.solve(A, b), linalg.lstsq(A, b)[0], linalg.det(A))
    assert close(x, np.array([1, 2, 3])) and close(det, -8 * small)
    assert close(fit, np.linalg.lstsq(a, b)[0])


@pytest.mark.parametrize(("dtype", "tile"), KINDS)
def test_inverses_of_huge_entries(dtype, tile):
    a, scale = problem(dtype, "huge")
    A = ml.from_array(a * scale, tile=tile)
    for inverse in ml.compute(linalg.inv(A), linalg.pinv(A)):
        assert close(inverse * scale, np.linalg.inv(a))


@pytest.mark.parametrize("tile", [None, 1])
def test_a_fit_that_keeps_a_subnormal_pivot(tile):
    A = ml.from_array(np.diag([1, 1e-310j]), tile=tile)
    assert linalg.lstsq(A, [1, 2e-310j], rcond=0)[0].compute() == pytest.approx([1, 2])


def test_a_fit_whose_columns_are_too_long_for_a_float():
    a = np.column_stack([np.ones(40), np.linspace(-1, 1, 40)]) * 1e308
    assert linalg.lstsq(a, a @ [0.5, 0.25])[0].compute() == pytest.approx([0.5, 0.25])
