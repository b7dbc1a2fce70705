"""``lu``, ``solve``, ``inv`` and the determinants, on LAPACK's inputs and by its ratios."""

import warnings
from importlib import import_module

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import LinAlgWarning
from scipy.sparse import csr_array, random_array

import madlinq as ml
from madlinq import sim
from madlinq.linalg import det, inv, lstsq, lu, lu_panels, slogdet, solve
from madlinq.linalg.lu import lu_factor, lu_solve_with_rcond
from tests.accuracy import (
    BLAS_DTYPES,
    THRESHOLD,
    gaussian,
    hard_inputs,
    positive_definite,
    roundoff,
    solve_ratio,
)
from tests.linalg.orthogonality import SIZES, conditioned
from tests.linalg.sweeping import slow, sweep
from tests.planning import limit_blocks

# The collector may come across what an earlier test left open at any moment.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _same_draws_whatever_ran_before():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def are_factors(A, P, L, U):
    """They have their forms, and ‖P L U − A‖ / (n ‖A‖ ε) is small."""
    (m, n), P = A.shape, P.toarray()
    assert (P.shape, L.shape, U.shape) == ((m, m), (m, min(m, n)), (min(m, n), n))
    assert L.dtype == U.dtype == A.dtype and P.dtype == A.real.dtype
    assert np.array_equal(P @ P.T, np.eye(m)) and set(P.flat) <= {0, 1}
    assert np.array_equal(np.triu(L), np.eye(*L.shape)) and not np.tril(U, -1).any()
    wide = np.promote_types(A.dtype, np.longdouble if m <= 50 else float)
    error, size = (abs(x).sum(0).max(initial=0) for x in (P @ (L.astype(wide) @ U) - A, A))
    return error == 0 or error / size / (n * roundoff(A.dtype)) < THRESHOLD


@pytest.fixture(params=["partial", "tournament"])
def pivoting(request, monkeypatch):
    if request.param == "tournament":
        monkeypatch.setattr(import_module("madlinq.linalg.lu"), "_PANEL_BLOCKS", 1e-12)
        limit_blocks(monkeypatch, 1 << 20)
    return request.param


def tilings(n):
    third = -(-max(n, 1) // 3)
    return [{}, {"tile": third}, {"tile": 2 * third + 1, "block": third + 1}]


def check_all_routines(A, tiling):
    n, M = len(A), ml.from_array(A, **tiling)
    b = (A @ gaussian(RNG, (n, 2), A.dtype)).astype(A.dtype)
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        *factors, x, X, sign, log = ml.compute(*lu(M), solve(M, b), inv(M), *slogdet(M))
    assert are_factors(A, *factors)
    assert x.dtype == X.dtype == sign.dtype == A.dtype and log.dtype == A.real.dtype
    assert solve_ratio(A, x, b) < THRESHOLD and solve_ratio(A, X, np.eye(n)) < THRESHOLD
    return sign, log


@pytest.mark.parametrize("n", SIZES)
def test_sizes(n, pivoting):
    turn = SIZES.index(n) + (pivoting == "tournament")
    A = conditioned(RNG, (n, n), BLAS_DTYPES[turn % 4], 10)
    assert np.allclose(check_all_routines(A, tilings(n)[turn % 3]), np.linalg.slogdet(A), atol=1e-4)


@pytest.mark.soak
@pytest.mark.parametrize("n", SIZES[1:])
def test_ill_conditioned_and_badly_scaled_input(n, pivoting):
    turn = SIZES.index(n) + (pivoting == "tournament")
    dtype = BLAS_DTYPES[turn % 4]
    for k, kind in enumerate(hard_inputs(dtype), turn):
        check_all_routines(conditioned(RNG, (n, n), dtype, *kind), tilings(n)[k % 3])


@pytest.mark.parametrize(
    "shape", [(0, 3), (3, 0), (1, 5), (5, 1), (11, 5), slow((5, 11)), slow((50, 3))]
)
def test_any_shape(shape, pivoting):
    A = gaussian(RNG, shape, complex)
    for tiling in ({}, {"tile": (5, 2)}, {"tile": 8, "block": 4}):
        assert are_factors(A, *ml.compute(*lu(ml.from_array(A, **tiling)), check="all"))


@pytest.mark.parametrize("shape", [(9, 9), (12, 7), (7, 12)])
def test_partial_pivoting_gives_scipys_factors(shape):
    A = gaussian(RNG, shape, float)
    P, L, U = ml.compute(*lu(ml.from_array(A, tile=3)))
    for ours, theirs in zip((P.toarray(), L, U), scipy.linalg.lu(A), strict=True):
        assert np.allclose(ours, theirs)


@pytest.mark.soak
def test_a_panel_of_many_tiles_holds_a_tournament():
    A = gaussian(RNG, (2 * lu_panels._MOST_TILES + 3, 2), float)
    run = sim.run(lu(ml.from_array(A, tile=2)), 1, 0, sim.Fault("hang", operation="nominate"))
    assert run.injected and are_factors(A, *run.result)


@pytest.mark.parametrize(
    ("zeros", "tile"),
    [(np.s_[:1], 10), (np.s_[9:], 4), slow(np.s_[5:], 4), slow(np.s_[:], 4), (np.s_[:], 10)],
)
def test_zero_columns(zeros, tile, pivoting):
    A = gaussian(RNG, (10, 10), float)
    A[:, zeros] = 0
    M = ml.from_array(A, tile=tile)
    *factors, sign, log, value = ml.compute(*lu(M), *slogdet(M), det(M))
    assert are_factors(A, *factors) and (sign, log, value) == (0, -np.inf, 0)
    for x in (solve(M, np.ones(10)), inv(M), solve(M, ml.zeros(10))):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            x.compute()


def test_low_rank_keeps_its_multipliers_small(pivoting):
    for A in (np.ones((12, 12)), 1.0 * RNG.integers(2, size=(12, 2)) @ RNG.random((2, 12))):
        P, L, U = ml.compute(*lu(ml.from_array(A, tile=3)), check="all")
        assert are_factors(A, P, L, U) and abs(L).max() < 10


@pytest.mark.parametrize(
    ("A", "x"),
    [(np.kron([[1e-20, 1], [1, 1]], np.eye(2)), [2, 2, 1, 2]), (np.eye(4)[::-1], [4, 3, 2, 1])],
)
def test_pivots_come_from_other_tiles(A, x):
    assert solve(ml.from_array(A, tile=2), [1, 2, 3, 4]).compute().tolist() == x


def test_the_sign_is_that_of_the_permutation(pivoting):
    for _ in range(3):
        A = np.eye(7, dtype=int)[RNG.permutation(7)]
        assert det(ml.from_array(A, tile=2)).compute() == round(np.linalg.det(A))


@pytest.mark.parametrize("tile", [None, 4])
def test_sparse_integer_transposed_and_mixed_operands(tile):
    S = csr_array(random_array((9, 9), density=0.3, rng=0) + 2 * np.eye(9)[::-1])
    b, Z = np.arange(9), gaussian(RNG, (9, 9), np.complex64)
    M, W = ml.from_array(S, tile=tile), ml.from_array(Z, tile=tile)
    assert are_factors(S.toarray(), *ml.compute(*lu(M)))
    for x, A, B in [(solve(M, b), S, b), (solve(M.T, M), S.T, S), (solve(W.H, b), Z.conj().T, b)]:
        assert not x.sparse and solve_ratio(A, x.compute(), B) < THRESHOLD
    assert solve(M, np.ones((9, 0))).compute().shape == (9, 0)
    assert np.array_equal(inv(ml.eye(9, tile=tile)).compute(), np.eye(9))


@pytest.mark.parametrize("tile", [None, 4])
@pytest.mark.parametrize("assume_a", ["gen", "pos"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float64, 1e250), (np.complex64, 1e-20)])
def test_a_nearly_singular_matrix_warns(tile, assume_a, dtype, scale):
    A = positive_definite(RNG, 9, dtype, scale=scale)
    solve(ml.from_array(A, tile=tile), A[0], assume_a).compute()
    A[5] *= roundoff(dtype) ** 0.6
    A[:, 5] *= roundoff(dtype) ** 0.6
    x = solve(ml.from_array(A, tile=tile), A[0], assume_a)
    with pytest.warns(LinAlgWarning, match="ill-conditioned") as caught:
        (x + 1).compute()
    rcond = float(str(caught.pop(LinAlgWarning).message).split("=")[1].split(")")[0])
    assert 0.9 < rcond * np.linalg.cond(A.astype(complex) / scale, 1) < 3
    with pytest.warns(LinAlgWarning):
        kept = solve(ml.from_array(A, tile=tile), A[0], assume_a).persist()
    kept.compute()


@pytest.mark.parametrize("tile", [None, 2])
def test_bad_input(tile):
    A = np.eye(3)
    A[2, 1] = np.inf
    M = ml.from_array(A, tile=tile)
    for x in (lu(M)[1], solve(M, np.ones(3)), inv(M), det(M)):
        with pytest.raises(ValueError, match=r"A must not .* entry \(2, 1\) is inf"):
            x.compute()
    with pytest.raises(ValueError, match=r"b must not .* entry 1 is inf"):
        solve(ml.eye(3, tile=tile), A[2]).compute()
    assert not np.isfinite(solve(M[:2, :2], A[2, :2], check_finite=False).compute()).all()
    for function in (inv, det, slogdet):
        with pytest.raises(ValueError, match=r"square matrix.*\(2, 3\)"):
            function(M[:2])
    with pytest.raises(ValueError, match="expected a matrix"):
        lu(M[0])


@pytest.mark.parametrize("tile", [None, 1])
def test_labels(tile):
    A = ml.from_array([[0, 1], [2, 0]], tile=tile).with_labels(["a", "b"], ["x", "y"])
    P, L, U = lu(A)
    for M, labels in ((P @ L @ U, "abxy"), (inv(A), "xyab")):
        assert "".join([*M.row_labels, *M.col_labels]) == labels
    assert list(solve(A, A.sum(axis=1)).row_labels) == ["x", "y"]
    with pytest.raises(ValueError, match="labels"):
        solve(A, A.sum(axis=0))


def test_a_system_of_one_tile_is_one_step():
    with ml.Client() as client:
        job = client.submit(solve(gaussian(RNG, (100, 100), float), np.ones(100)))
        job.result()
    assert job.report.steps == 1


def wilkinson(n):
    """Its condition number is about n / 2, but partial pivoting doubles its last column n times."""
    A = np.eye(n) - np.tri(n, k=-1)
    A[:, -1] = 1
    return A


@pytest.mark.parametrize(("n", "unit"), [(40, 1), (80, 1), (80, 2.0**-40), slow(1100, 1)])
def test_growth_gives_the_right_answer_or_an_error(n, unit):
    A, x = wilkinson(n), RNG.random(n)
    b = A @ x
    A[:, -1] *= unit
    x[-1] /= unit
    run = sim.run(solve(A, b), check="all")
    assert np.allclose(run.result, x, rtol=1e-8, atol=0) and not run.report.faults
    M = ml.from_array(A, tile=n // 2)
    for refused in (solve(M, b), inv(M)):
        with pytest.raises(np.linalg.LinAlgError, match=r"grow so much .* lstsq"):
            refused.compute()
    assert np.allclose(lstsq(M, b)[0].compute(), x, rtol=1e-8, atol=0)


@pytest.mark.parametrize("tile", [None, 50])
def test_growth_gives_no_wrong_determinant(tile):
    A, rng = wilkinson(100), np.random.default_rng(0)
    A[:, -2:] = rng.random((100, 2)) + 0.5  # LAPACK's determinant is then off by a factor of 10¹³.
    M = ml.from_array(A, tile=tile)
    for refused in (ml.linalg.det(M), *ml.linalg.slogdet(M)):
        with pytest.raises(np.linalg.LinAlgError, match=r"grow so much .* shuffle its columns"):
            refused.compute()
    logarithm = ml.linalg.slogdet(M[:, rng.permutation(100)])[1].compute()
    assert np.isclose(logarithm, np.log(scipy.linalg.svdvals(A)).sum())


def test_pivots_are_lapacks_and_hold_in_any_tiling():
    A, b = gaussian(RNG, (11, 11), float), gaussian(RNG, (11, 2), float)
    factors = lu_factor(ml.from_array(A, tile=3), True)
    assert np.array_equal(factors.pivots.compute()[:, 0], scipy.linalg.lu_factor(A)[1])
    for tile in (2, 5):
        given = (*factors, ml.from_array(b), ml.from_array(abs(A).sum(axis=0)[:, None]))
        x, _ = lu_solve_with_rcond(*(each.retile(tile) for each in given))
        assert solve_ratio(A, x.compute(), b) < THRESHOLD


@pytest.mark.parametrize("tile", [None, 10])
def test_rows_of_unequal_scale_are_not_taken_for_a_fault(tile):
    # The first pivot's row is added to all the others, which are 10⁸ times smaller.
    A = gaussian(RNG, (30, 30), float)
    A[0, 1:] *= 1e8
    A[0, 0] = 5
    run = sim.run(solve(ml.from_array(A, tile=tile), np.ones(30)), check="all")
    assert not run.report.faults and solve_ratio(A, run.result, np.ones(30)) < THRESHOLD


@pytest.mark.soak
def test_four_times_the_memory_limit():
    A = gaussian(RNG, (64, 64), float)
    with ml.Client(threads=1, memory=A.nbytes // 4) as client:
        job = client.submit(lu(ml.from_array(A, tile=10)))
        assert are_factors(A, *job.result())
    assert job.report.bytes_spilled and job.report.peak_memory <= A.nbytes // 4


@pytest.mark.parametrize("operation", ["getrf", "nominate", "exchange", "arrange"])
def test_a_bug_in_a_kernel_fails_its_step_check(operation):
    A = ml.from_array(gaussian(RNG, (40 if operation == "nominate" else 4, 2), float), tile=2)
    with pytest.raises(ml.FaultDetected, match=rf"{operation}.* failed its check"):
        sim.run(lu(A), 2, 0, sim.Fault("kernel_bug", operation=operation), check="all")


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_a_wrong_solution_of_one_tile_is_repaired(assume_a):
    A = positive_definite(RNG, 4, complex)
    x, fault = solve(A, A, assume_a), sim.Fault("kernel_corruption", operation="solve", error=1e-6)
    runs = [sim.run(x, 2, seed, fault, check="all") for seed in range(4)]
    assert all(solve_ratio(A, run.result, A) < THRESHOLD for run in runs)
    assert any("solve" in fault.operation for run in runs for fault in run.report.faults)


@pytest.mark.parametrize("stage", ["lu", "lu_solve"])
def test_a_bug_in_a_program_fails_its_stage_check(stage, monkeypatch):
    A = ml.from_array(gaussian(np.random.default_rng(1), (6, 6), float), tile=2)
    if stage == "lu":
        monkeypatch.setattr(import_module("madlinq.linalg.lu"), "trsm", lambda a, b, **_: b)
    else:
        monkeypatch.setattr(import_module("madlinq.linalg.lu"), "permuted", lambda B, pivots: B)
    with pytest.raises(ml.FaultDetected, match=f"^{stage} failed its check again"):
        sim.run(solve(A, np.arange(6)), 1, check="all", invariants=False)


def test_an_odd_node_picks_other_pivots(pivoting):
    A = gaussian(np.random.default_rng(0), (8, 8), float)
    factors = lu(ml.from_array(A, tile=2))
    run = sim.run(factors, 1, 0, sim.Fault("odd_node"), check="all", invariants=False)
    assert (run.result[0] != factors[0].compute()).nnz
    assert are_factors(A, *run.result) and not run.report.faults


def _job(rng, tiling):
    routine, dtype = rng.choice(["lu", "solve", "inv", "det"]), rng.choice([float, complex])
    shape = rng.choice([(6, 6), (7, 4), (3, 5)]) if routine == "lu" else (5, 5)
    A = conditioned(rng, shape, dtype, 10 if routine == "det" else rng.choice([10, 1e12]))
    M, b = ml.from_array(A, **tiling), A @ gaussian(rng, shape[1], dtype)
    return {
        "lu": lambda: (lu(M), lambda *factors: are_factors(A, *factors)),
        "solve": lambda: (solve(M, b), lambda x: solve_ratio(A, x, b) < THRESHOLD),
        "inv": lambda: (inv(M), lambda X: solve_ratio(A, X, np.eye(5)) < THRESHOLD),
        "det": lambda: (det(M), lambda d: abs(d / np.linalg.det(A) - 1) < 1e-13),
    }[routine]()


def test_faults(pivoting):
    sweep(_job, [0] if pivoting == "partial" else [1])


@pytest.mark.soak
def test_many_faults(pivoting):
    sweep(_job, range(2, 22) if pivoting == "partial" else range(22, 42), tight_bytes=2000)


LOG_DETERMINANTS = {
    "young1c.mtx": 4062.629754,
    "494_bus.mtx": 1628.406033,
    "LFAT5.mtx": 73.53277614,
    "bcsstk13.mtx": 38330.04462,
    "lund_a.mtx": 2397.220804,
    "nos5.mtx": 5370.411834,
    "west0067.mtx": -10.10816958,
    "olm1000.mtx": 4728.914742,
    "west0479.mtx": 307.6175963,
    "bp_1200.mtx": 305.7983504,
    "pores_1.mtx": 297.2668641,
    "impcol_a.mtx": 38.15008113,
}


@pytest.mark.parametrize("name", LOG_DETERMINANTS)
@pytest.mark.soak
def test_public_matrices_have_their_determinants(name, shared_data):
    A = ml.read(shared_data / "matrices" / name)
    found = slogdet(A.retile(A.shape[0] // 3 + 1)).logabsdet.compute()
    assert found == pytest.approx(LOG_DETERMINANTS[name], rel=1e-9)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("shape", [(7, 7), (9, 5), (5, 13)])
@pytest.mark.parametrize("tile", [None, 4])
def test_a_subnormal_column(dtype, shape, tile):
    A = gaussian(RNG, shape, dtype)
    A[:, 3] *= np.finfo(dtype).tiny / 100
    A[:, 1] = 0
    assert are_factors(A, *ml.compute(lu(ml.from_array(A, tile=tile))))


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_subnormal_pivot_in_one_group_of_a_tournament(dtype):
    A = gaussian(RNG, (36, 36), dtype)
    A[32:-1, 1], A[-1, :2] = 0, (0, np.finfo(dtype).tiny / 100)
    M, b = ml.from_array(A, tile=2), A[:, :1]
    *factors, x = ml.compute(*lu(M), solve(M, b))
    assert are_factors(A, *factors) and solve_ratio(A, x, b) < THRESHOLD
