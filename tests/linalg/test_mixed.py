import warnings
from fractions import Fraction
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg as sl

import madlinq as ml
from madlinq import sim
from madlinq.linalg import mixed, solve
from madlinq.linalg import single_precision as single
from madlinq.linalg.residual import head_bits, residual
from tests.accuracy import gaussian
from tests.linalg.sweeping import slow, sweep

EPS = np.finfo(float).eps
DATA = Path(__file__).parents[3] / "shared" / "data"
SQUARE = sorted(
    path.name for path in DATA.glob("matrices/*.mtx") if len(set(scipy.io.mminfo(path)[:2])) == 1
)
TILINGS = ({"tile": 20}, {"tile": 24, "block": 13}, {"tile": 12})


@pytest.fixture(autouse=True)
def always_mixed(monkeypatch):
    monkeypatch.setattr(mixed, "_FLOPS_A_THREAD", 0)
    monkeypatch.setattr(mixed, "_ORDER_A_SIDE", 0)
    monkeypatch.setattr(import_module("madlinq.linalg.equilibration"), "_STRIP_BYTES", 0)


def with_values(rng, values, assume_a, dtype=float):
    U, V = (np.linalg.qr(gaussian(rng, (len(values),) * 2, dtype))[0] for _ in range(2))
    A = U * values @ (U if assume_a == "pos" else V).conj().T
    return (A + A.conj().T) / 2 if assume_a == "pos" else A


def family(rng, assume_a, dtype, n=40, spectrum="geometric", condition=1e3, rows=0, cols=0, size=1):
    """As LAPACK's ``latms`` makes them. ``rows`` and ``cols`` are the decades of their grading."""
    values = {
        "geometric": np.geomspace(1, 1 / condition, n),
        "arithmetic": np.linspace(1, 1 / condition, n),
        "one small": np.r_[np.ones(n - 1), 1 / condition],
        "one large": np.r_[1, np.full(n - 1, 1 / condition)],
    }[spectrum]
    down, across = (rng.permutation(np.logspace(-x / 2, x / 2, n)) for x in (rows, cols))
    if assume_a == "pos":
        down = across = np.sqrt(down * across)
    return with_values(rng, values, assume_a, dtype) * np.outer(down, across) * size


def exact_residual(A, x, b):
    """From pieces of 26 bits, whose products are exact, summed with no rounding."""
    from math import fsum

    if A.dtype.kind == "c" or x.dtype.kind == "c":
        wide = np.block([[A.real, -A.imag], [A.imag, A.real]])
        real, imaginary = np.split(
            exact_residual(wide, np.r_[x.real, x.imag], np.r_[b.real, b.imag]), 2
        )
        return real + 1j * imaginary

    def halves(v):
        fraction, power = np.frexp(v)
        head = np.ldexp(np.round(np.ldexp(fraction, 26)), power - 26)
        return head, v - head

    terms = np.hstack([b[:, None], *(-p * q for p in halves(A) for q in halves(x))])
    return np.array([fsum(row[row != 0]) for row in terms])


def assert_as_good_as_lapack(A, b, x, assume_a):
    """Normwise, forward and backward."""
    with warnings.catch_warnings(action="ignore"):
        theirs = sl.cho_solve(sl.cho_factor(A), b) if assume_a == "pos" else np.linalg.solve(A, b)
    scale = np.ldexp(1.0, -np.frexp(abs(A).max(axis=1))[1])
    factors, truth = sl.lu_factor(A * scale[:, None]), theirs
    for _ in range(6):
        truth = truth + sl.lu_solve(factors, exact_residual(A, truth, b) * scale)
    norm, size = abs(A).sum(axis=1).max(), abs(truth).max()
    forward, backward = (
        [abs(error(v)).max() for v in (x, theirs)]
        for error in (lambda v: (v - truth) / size, lambda v: exact_residual(A, v, b) / norm / size)
    )
    assert forward[0] <= 4 * max(forward[1], EPS), forward
    assert backward[0] <= 4 * max(backward[1], EPS), backward


def outcome(x, **settings):
    """The value or the error's text, the warnings' kinds, and the methods."""
    with ml.Client(**settings) as client, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        job = client.submit(x)
        try:
            value = job.result()
        except (ValueError, np.linalg.LinAlgError) as error:
            value = repr(error)
        return value, [w.category for w in caught], job.report.methods


def compare(A, b, assume_a, tiling, **options):
    """Whether single precision did it. If not, the outcome is that of ``precision="full"``."""
    M = ml.from_array(A, **tiling)
    x, warned, methods = outcome(solve(M, b, assume_a, **options))
    full, due, none = outcome(solve(M, b, assume_a, precision="full", **options))
    assert warned == due and not none and type(x) is type(full)
    if len(methods) == 1 and not isinstance(x, str):
        assert_as_good_as_lapack(A, b, x, assume_a)
        return True
    assert np.array_equal(x, full)
    return False


QUICK = [
    ({}, True),
    ({"spectrum": "one small", "condition": 1e9}, None),
    ({"rows": 60, "cols": 20, "size": 1e-70}, True),
    ({"condition": 1e15}, False),
]
SPECTRA = "geometric", "arithmetic", "one small", "one large"
FAMILIES = [
    *(
        slow({"spectrum": spectrum, "condition": 10.0**k}, True if k < 7 else None)
        for spectrum in SPECTRA
        for k in (0.3, 3, 5, 6.5, 8, 10, 13, 15.6)
    ),
    *(slow({"size": size}, True) for size in (1e-200, 1e-42, 1e42, 1e200)),
    *(slow({"size": size}, None) for size in (1e-290, 1e290)),
    *(
        # Graded so far, a solution may hang on its smallest scaled entries, and need float64.
        slow({"rows": rows, "cols": cols, "condition": condition}, rows + cols < 100 or None)
        for rows, cols in ((3, 0), (0, 3), (8, 0), (100, 0), (0, 100), (8, 8))
        for condition in (10, 1e4)
    ),
]


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
@pytest.mark.parametrize(("seed", "dtype"), [(0, float), slow(1, complex), slow(2, float)])
@pytest.mark.parametrize(("traits", "in_single"), QUICK + FAMILIES)
def test_lapacks_families(traits, in_single, seed, dtype, assume_a):
    rng = np.random.default_rng([seed, *str(traits).encode()])
    A = family(rng, assume_a, dtype, **traits)
    b = A @ gaussian(rng, 40, dtype) if seed else gaussian(rng, 40, dtype)
    assert compare(A, b, assume_a, TILINGS[seed]) == in_single or in_single is None


@pytest.mark.soak
@pytest.mark.parametrize("name", SQUARE)
def test_public_matrices(name):
    A = scipy.io.mmread(DATA / "matrices" / name).toarray()
    A, n = A.astype(np.promote_types(A.dtype, float)), len(A)
    definite = np.array_equal(A, A.conj().T) and np.linalg.eigvalsh(A)[0] > 0
    for assume_a in ("gen", "pos")[: 1 + definite]:
        in_single = compare(A, A @ np.ones(n), assume_a, {"tile": -(-n // 3)})
        assert in_single or np.linalg.cond(A) > 1e7


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_gmres_solves_a_matrix_that_single_precision_barely_tells_from_singular(assume_a):
    A = np.eye(40)
    A[:2, :2] = [[1, 1], [1, 1 + 1.7e-7]]
    A[2:4, 2:4] = [[1, 1], [1, 1 + 0.7e-7]]
    assert compare(A, np.sin(np.arange(40.0)), assume_a, TILINGS[0])


def hostile():
    rng = np.random.default_rng(0)
    A = family(rng, "pos", float)
    yield "zero column", A * (np.arange(40) != 7), "gen"
    yield "singular", np.ones((40, 40)), "gen"
    yield "indefinite", A - 0.01 * np.eye(40), "pos"
    # Rounding to single precision makes this one definite.
    barely = np.eye(40)
    barely[:2, :2] = [[1 + 0.6e-7, 1 + 0.5e-7], [1 + 0.5e-7, 1]]
    yield "barely indefinite", barely, "pos"
    yield "nan", np.where(np.eye(40, k=-30) * np.eye(40)[2], np.nan, A), "gen"
    yield "unread inf", np.where(np.eye(40, k=-30) * np.eye(40)[2], np.inf, A), "pos"
    yield "unread nan", np.where(np.eye(40, k=-1) * np.eye(40)[2], np.nan, A), "pos"


@pytest.mark.parametrize("persisted", [slow(False), True])
@pytest.mark.parametrize(("A", "assume_a"), [pytest.param(*x[1:], id=x[0]) for x in hostile()])
def test_errors_are_those_of_double_precision(A, assume_a, persisted):
    M, b = ml.from_array(A, tile=20), np.nan_to_num(A, posinf=0) @ np.ones(40)
    M, errors = M.persist() if persisted else M, []
    for precision in ("mixed", "full"):
        with pytest.raises((ValueError, np.linalg.LinAlgError)) as caught:
            solve(M, b, assume_a, precision=precision).compute()
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(("lower", "persisted"), [(False, True), (True, False)])
def test_one_triangle_is_read_for_several_sides(lower, persisted):
    rng = np.random.default_rng(0)
    A, B = family(rng, "pos", complex), gaussian(rng, (40, 3), complex) * [1e-99, 0, 1e99]
    read = np.tri(40, dtype=bool) if lower else np.tri(40, dtype=bool).T
    M = ml.from_array(np.where(read, A, np.nan), tile=24, block=19)
    x = solve(M.persist() if persisted else M, B, "pos", lower, check_finite=False)
    X, _, methods = outcome(x)
    assert methods == ["Cholesky in complex64, refined to complex128"] and not X[:, 1].any()
    for k in (0, 2):
        assert_as_good_as_lapack(A, B[:, k], X[:, k], "pos")


def test_the_residual_is_accurate_beyond_double_precision():
    rng = np.random.default_rng(0)
    A, x = rng.uniform(-1, 1, (40, 40)), rng.uniform(-1, 1, (40, 1))
    b, M = A @ x, ml.from_array(A, tile=24, block=13)
    found = residual(M, np.ones((40, 2)), x, b, np.ones((1, 1)), False, (head_bits(40),)).compute()
    exact = np.vectorize(Fraction)
    assert abs(found - (exact(b) - exact(A) @ exact(x)).astype(float)).max() < 1e-5 * EPS


def test_fill_in_that_decays_leaves_no_subnormal_numbers():
    A = np.eye(60) + 0.1 * sum(np.eye(60, k=k) for k in (1, -1, 59, -59))
    assert abs(np.linalg.cholesky(A)[-1]).min() < 1e-50
    M, scales = ml.from_array(A, tile=30), np.ones((60, 2))
    for L in ml.compute(single.single_cholesky(M, scales)[0], single.single_lu(M, scales)[0]):
        assert abs(L[np.tri(60, dtype=bool)]).min() ** 2 > np.finfo("f").tiny


def test_a_lazy_matrix_is_computed_once(tmp_path):
    def entries(i, j):
        with (tmp_path / "made").open("a") as made:
            made.write(f"{i.min()} {j.min()} {i.size}\n")
        return 1 / (1 + i + j) + 1e-14 * (i == j)

    x = solve(ml.from_function(entries, (40, 40), float, tile=20), np.ones(40))
    with ml.Client() as client, warnings.catch_warnings(action="ignore"):
        job = client.submit(x, check=0)
        job.result()
    assert job.report.methods[1].startswith("LU in float64, since ")
    assert (tmp_path / "made").read_text().count("20 20 ") == 1


def test_only_large_systems_with_few_sides_are_mixed(monkeypatch):
    monkeypatch.undo()

    def methods(n, sides, dtype=float, **options):
        A, b = ml.random((n, n), seed=0, dtype=dtype), ml.ones((n, sides), dtype=dtype)
        return solve(A, b, **options).explain().methods

    with ml.Client(threads=2):
        assert methods(8000, 1) == ("LU in float32, refined to float64",)
        assert not (methods(2500, 1) or methods(8000, 500) or methods(8000, 1, np.float32))
        assert not methods(8000, 1, precision="full")
    with pytest.raises(ValueError, match="precision is 'mixed' or 'full', not 'half'"):
        solve(np.eye(2), np.ones(2), precision="half")


def build(rng, tiling):
    assume_a, dtype = rng.choice(["gen", "pos"]), rng.choice([float, complex])
    traits = {"spectrum": rng.choice(SPECTRA), "condition": 10 ** rng.uniform(0, 5)}
    A, b = (
        family(rng, assume_a, dtype, 7, **traits, rows=rng.choice([0, 6])),
        gaussian(rng, 7, dtype),
    )

    def passes(x):
        assert_as_good_as_lapack(A, b, x, assume_a)
        return True

    return solve(ml.from_array(A, **tiling), b, assume_a), passes


@pytest.mark.parametrize("seeds", [[0], slow(range(1, 20))])
def test_as_accurate_under_faults(seeds):
    sweep(build, seeds, ({"tile": 4}, {"tile": 4, "block": 2}))


@pytest.mark.parametrize("operation", ["gemm", slow("trsm"), slow("cast"), slow("potrf")])
def test_a_bug_in_the_factors_never_reaches_the_answer(operation):
    rng = np.random.default_rng(0)
    A, b = family(rng, "pos", float, 6, condition=10), gaussian(rng, 6, float)
    x = solve(ml.from_array(A, tile=2), b, "pos")
    run = sim.run(x, 1, 0, sim.Fault("kernel_bug", operation=operation), check=0)
    assert run.injected
    assert_as_good_as_lapack(A, b, run.result, "pos")


@pytest.mark.soak
@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_it_spills_on_a_small_node(assume_a, tmp_path):
    R = np.random.default_rng(0).standard_normal((3000, 3000))
    A, b = R + R.T + 200 * np.eye(3000), np.ones(3000)
    with ml.Client(memory="40MB", spill_dir=tmp_path) as client:
        job = client.submit(solve(A, b, assume_a))
        assert abs(A @ job.result() - b).max() < 1e-14
    assert len(job.report.methods) == 1
