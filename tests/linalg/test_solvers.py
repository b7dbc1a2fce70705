import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError

import madlinq as ml
from madlinq import sim
from madlinq.linalg import cho_solve, cholesky, solve, solve_triangular
from tests.accuracy import (
    BLAS_DTYPES,
    THRESHOLD,
    cholesky_ratio,
    gaussian,
    hard_inputs,
    positive_definite,
    solve_ratio,
)
from tests.linalg.orthogonality import SIZES
from tests.linalg.sweeping import slow
from tests.strategies import assert_same, examples, seeds, tilings

TILINGS = [{}, {"tile": 2}, {"tile": 4, "block": 3}, {"tile": (3, 5), "block": 1}]

dtypes = st.sampled_from(BLAS_DTYPES)
sides = st.sampled_from([(), (1,), (3,), (9,), (0,)])


def spoiled(a, lower, k=0):
    """One triangle of ``a``, with NaN in what must not be read."""
    keep = np.tri(len(a), k=k, dtype=bool)
    return np.where(keep if lower else keep.T, a, np.nan).astype(a.dtype)


@pytest.mark.parametrize("n", [*SIZES[:4], *map(slow, SIZES[4:])])
def test_lapacks_inputs(n):
    dtype = BLAS_DTYPES[SIZES.index(n) % 4]
    rng = np.random.default_rng(n)
    for condition, scale in hard_inputs(dtype):
        a = positive_definite(rng, n, dtype, condition, scale)
        b = a @ gaussian(rng, (n, 2), dtype)
        A = ml.from_array(a, tile=n // 3 + 1, block=n // 5 + 1)
        try:
            L, x, y = ml.compute(cholesky(A), solve(A, b, "pos"), cho_solve(cholesky(A), b))
        except LinAlgError:
            # Rounding the input may itself have cost it the last eigenvalue.
            assert np.linalg.eigvalsh(a.astype(complex))[0] < np.finfo(dtype).eps
            continue
        assert L.dtype == x.dtype == y.dtype == dtype and not np.triu(L, 1).any()
        assert cholesky_ratio(a, L) < THRESHOLD
        assert solve_ratio(a, x, b) < THRESHOLD and solve_ratio(a, y, b) < THRESHOLD


def test_the_ratios_notice_a_small_error():
    a = positive_definite(np.random.default_rng(0), 5, float)
    L, b = np.linalg.cholesky(a), np.ones(5)
    assert cholesky_ratio(a, L * (1 + 1e-12)) > THRESHOLD
    assert solve_ratio(a, np.linalg.solve(a, b) + 1e-11, b) > THRESHOLD


@examples(15)
@given(seeds, st.integers(1, 8), dtypes, sides, st.booleans(), tilings, tilings)
def test_positive_systems_read_one_triangle(seed, n, dtype, side, lower, tiling, other):
    rng = np.random.default_rng(seed)
    a, b = positive_definite(rng, n, dtype), gaussian(rng, (n, *side), dtype)
    B, half = ml.from_array(b, **other), spoiled(a, lower)
    factor = cholesky(ml.from_array(half, **tiling), lower)
    x = solve(ml.from_array(np.nan_to_num(half, nan=7), **tiling), B, "pos", lower)
    F, x, y = ml.compute(factor, x, cho_solve((factor, lower), B))
    assert cholesky_ratio(a, F if lower else F.conj().T) < THRESHOLD
    assert x.shape == y.shape == b.shape
    assert solve_ratio(a, x, b) < THRESHOLD and solve_ratio(a, y, b) < THRESHOLD


@examples(30)
@given(st.data(), st.integers(1, 8), dtypes, sides, st.integers(0, 2), st.booleans(), st.booleans())
def test_solve_triangular(data, n, dtype, side, trans, lower, unit):
    rng = np.random.default_rng(data.draw(seeds))
    a, b = gaussian(rng, (n, n), dtype), gaussian(rng, (n, *side), dtype)
    A = ml.from_array(spoiled(a, lower, -unit), **data.draw(tilings))
    x = solve_triangular(A, ml.from_array(b, **data.draw(tilings)), trans, lower, unit).compute()
    t = np.tril(a) if lower else np.triu(a)
    if unit:
        np.fill_diagonal(t, 1)
    assert (x.shape, x.dtype) == (b.shape, dtype)
    assert solve_ratio([t, t.T, t.conj().T][trans], x, b) < THRESHOLD


def crashed_beside_an_odd_node(x, seed):
    odd = sim.Fault("odd_node")
    events = sim.run(x, 2, seed, odd, invariants=False).events
    for share in (0.5, 0.6, 0.7, 0.8, 0.9):
        faults = sim.Faults(chosen=[odd, sim.Fault("crash", event=int(share * events))])
        yield sim.run(x, 2, seed, faults, invariants=False).result


def test_a_solution_is_not_mixed_with_one_that_was_rounded_differently():
    rng = np.random.default_rng(0)
    a = positive_definite(rng, 6, float, 1e12)
    b = a @ gaussian(rng, 6, float)
    x = cho_solve(ml.from_array(np.linalg.cholesky(a), tile=2), b)
    assert all(solve_ratio(a, x, b) < THRESHOLD for x in crashed_beside_an_odd_node(x, 2))


def test_a_factor_is_not_mixed_with_one_that_was_rounded_differently():
    L = np.tril(np.random.default_rng(0).random((8, 8))) + np.eye(8)
    L[2:4, 2:4] *= 1e-6
    a = L @ L.T
    factors = crashed_beside_an_odd_node(cholesky(ml.from_array(a, tile=2)), 0)
    assert all(cholesky_ratio(a, L) < THRESHOLD for L in factors)


def test_small_cases_with_exact_answers():
    A = ml.from_function(lambda i, j: np.minimum(i, j) + 1, (5, 5), int, tile=2)
    assert_same(cholesky(A), np.tri(5))
    assert_same(cholesky(ml.from_array([[4, -2j], [2j, 5]], tile=1)), [[2, 0], [1j, 2]])
    S = scipy.sparse.csr_array([[4, 0, 2, 0], [0, 9, 0, 0], [2, 0, 2, 0], [0, 0, 0, 1]])
    L = np.array([[2.0, 0, 0, 0], [0, 3, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]])
    for tile in (1, 2, 3):
        assert_same(cholesky(ml.from_array(S, tile=tile)), L)
        assert_same(solve(ml.from_array(S, tile=tile), S, "pos"), np.eye(4), close=True)


def test_dtypes_promote():
    a = np.eye(2, dtype=np.float32)
    assert solve(a, np.ones(2, np.complex64), "pos").dtype == np.complex64
    assert solve(a, [1, 2], "pos").dtype == cholesky(a.astype(bool)).dtype == np.float64


@pytest.mark.parametrize(("tiling", "index"), [*zip(TILINGS, [3, 6, 3, 0], strict=True)])
def test_failures_give_their_index_in_the_whole_matrix(tiling, index):
    a = positive_definite(np.random.default_rng(0), 7, float)
    a[index] = a[:, index] = 0
    A = ml.from_array(a, **tiling)
    for result in (cholesky(A), solve(A, np.ones(7), "pos")):
        with pytest.raises(LinAlgError, match=f"^{index + 1}-th leading minor"):
            result.compute()
    for b in (ml.ones(7), ml.zeros((7, 2))):
        with pytest.raises(LinAlgError, match=rf"diagonal {index}\b"):
            solve_triangular(A, b, trans="T").compute()


@pytest.mark.parametrize(("tiling", "value"), [*zip(TILINGS, [np.nan, -np.inf] * 2, strict=True)])
def test_entries_that_are_not_finite_are_named(tiling, value):
    a, b = np.eye(7), np.ones(7)
    a[5, 2] = b[4] = value
    A = ml.from_array(a, **tiling)
    for result in (cholesky(A), solve(A, np.ones(7), "pos"), cho_solve(A, np.ones(7))):
        with pytest.raises(ValueError, match=rf"entry \(5, 2\) is {value}"):
            result.compute()
    with pytest.raises(ValueError, match=f"b must not .* entry 4 is {value}"):
        solve_triangular(A, ml.from_array(b, **tiling)).compute()


def test_mistakes_at_the_call():
    with pytest.raises(ValueError, match=r"square.*\(2, 3\)"):
        cholesky(ml.ones((2, 3)))
    with pytest.raises(ValueError, match=r"\(2, 2\) and \(3,\)"):
        solve(ml.eye(2), ml.ones(3), "pos")
    with pytest.raises(ValueError, match="assume_a"):
        solve(ml.eye(2), ml.ones(2), "positive")
    with pytest.raises(ValueError, match="trans"):
        solve_triangular(ml.eye(2), ml.ones(2), trans=3)


@pytest.mark.soak
def test_a_real_stiffness_matrix(shared_data):
    A = ml.read(shared_data / "matrices" / "bcsstk13.mtx")
    b = np.ones(A.shape[0])
    a, x = ml.compute(A, solve(A, b, "pos"))
    assert solve_ratio(a, x, b) < THRESHOLD
