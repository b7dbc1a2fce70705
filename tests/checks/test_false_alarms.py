"""Rounding, overflow and NaN are not faults."""

from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq import sim
from tests.accuracy import BLAS_DTYPES, gaussian, hard_inputs, positive_definite

DTYPES = (*BLAS_DTYPES, *BLAS_DTYPES, bool, np.int8, np.uint8, np.int32, np.int64, np.uint64)
STYLES = (
    *("plain", "rows", "columns", "entries", "cancelling", "constant", "zero columns"),
    *("tiny", "subnormal", "huge", "overflowing", "nan", "inf"),
)
STRICT = {"check": "all", "on_fault": "raise"}


def hard(rng, shape, dtype, style):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(shape) < 0.3
    if kind in "iu":
        most = np.iinfo(dtype).max if style in ("huge", "overflowing") else 9
        return rng.integers(0 if kind == "u" else -most, most, shape, dtype)
    x, limits = gaussian(rng, shape, dtype), np.finfo(dtype)
    decades = limits.maxexp * 0.1
    if style in ("rows", "columns", "entries"):
        sides = (1 if style == "columns" else shape[0], 1 if style == "rows" else shape[1])
        x *= 10 ** rng.uniform(-decades, decades, sides)
    elif style == "cancelling":
        x += 1e6 * np.outer((-1) ** np.arange(shape[0]), (-1) ** (np.arange(shape[1]) // 2))
    elif style == "constant":
        x[:] = rng.choice((0.1, 1 / 3, 0.7, 1.1))
    elif style == "zero columns":
        x[:, rng.random(shape[1]) < 0.5] = 0
    elif style in ("nan", "inf"):
        x[rng.integers(shape[0]), rng.integers(shape[1])] = float(style)
    elif style != "plain":
        end = limits.tiny if style in ("tiny", "subnormal") else limits.max / 64
        x *= end ** (0.5 if style in ("tiny", "huge") else 1)
    return x


def job(seed):
    pick, rng = Random(seed).choice, np.random.default_rng(seed)
    dtype, style = pick(DTYPES), pick(STYLES)
    m, n, k = (pick((1, 2, 3, 5, 10, 50)) for _ in range(3))
    parts, blocks = pick((1, 1, 2)), pick((1, 2))

    def upload(x, sparse=False):
        tile = -(-max(m, n, k) // parts)
        return ml.from_array(csr_array(x) if sparse else x, tile=tile, block=-(-tile // blocks))

    def draw(*shape, style=style, dtype=dtype):
        return upload(hard(rng, shape, dtype, style), sparse=pick((False, False, False, True)))

    what = pick(("matmul", "matmul", "long", "gram", "factor", "solve", "triangular", "light"))
    if what == "matmul":
        return draw(m, k) @ draw(k, n, style=pick((style, "plain")), dtype=pick((dtype, *DTYPES)))
    if what == "long":
        k, style = pick((300, 2000, 20_000)), pick((style, "constant"))
        m, n = min(m, 5), min(n, 5)
        A = draw(m, k, style=style)
        return A @ pick((A.H, draw(k, n, style=style)))
    if what == "gram":
        A = draw(m, k)
        return pick((A @ A.H, A.T @ A))
    if what == "light":
        A, B = draw(m, n), draw(n, m)
        with_b = (A * B.T, A + B.T, A.astype(complex) / 3)
        reduced = (A.sum(), A.mean(axis=0), abs(A).max(axis=1), abs(A).argmin(), A.any())
        return pick((*with_b, *reduced, ml.linalg.norm(A), A.retile(7, 4), A.T[::2], A.diagonal()))
    if np.dtype(dtype).kind in "biu":
        S = np.eye(n, dtype=dtype) if dtype is bool else (1 + np.eye(n)).astype(dtype)
    else:
        condition, scale = pick(hard_inputs(dtype))
        S = positive_definite(rng, n, dtype, min(condition, 0.1 / n / np.finfo(dtype).eps), scale)
        if scale == 1 and style in ("rows", "columns", "entries"):
            sizes = 2.0 ** rng.integers(-30, 30, n)
            S = (S * np.outer(sizes, sizes)).astype(dtype)
    if what == "factor":
        return ml.linalg.cholesky(upload(S), pick((True, False)))
    if what == "solve":
        return ml.linalg.cho_solve(ml.linalg.cholesky(upload(S)), draw(n, k), check_finite=False)
    # A random triangle is as ill conditioned as can be.
    T = pick((S, hard(rng, (n, n), dtype, style)))
    np.fill_diagonal(T, np.where(T.diagonal() == 0, 1, T.diagonal()))
    flags = {"lower": pick((True, False)), "unit_diagonal": pick((True, False, False))}
    return ml.linalg.solve_triangular(upload(T), draw(n, k), check_finite=False, **flags)


def sweep(client, seeds):
    alarms, covered = [], 0
    for seed in seeds:
        with np.errstate(all="ignore"):
            x = job(seed)
        try:
            if seed % 20:
                submitted = client.submit(x, **STRICT)
                submitted.result()
                report = submitted.report
            else:  # Audits need a second node.
                report = sim.run(x, nodes=2, seed=seed, invariants=False, **STRICT).report
        except ml.FaultDetected as error:
            alarms.append(f"seed {seed}: {error}")
        else:
            covered += report.check_coverage > 0.999
    print(f"{covered} of {len(seeds)} runs were wholly checked")
    assert not alarms, "\n".join(alarms)
    assert covered > 0.7 * len(seeds)


def test_clean_runs(client):
    sweep(client, range(30))


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_long_sum_of_like_terms(client, dtype):
    """Its rounding errors all have one sign, and so grow with its length."""
    A = ml.from_array(csr_array(np.full((1, 20_000), 1.1, dtype)), 20_000, 20_000)
    B = ml.from_array(np.full((20_000, 3), 0.7, dtype), 20_000, 20_000)
    np.testing.assert_allclose(client.compute(A @ B, **STRICT), 15_400, rtol=1e-3)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 5000, 500))
def test_many_clean_runs(client, first):
    sweep(client, range(first, first + 500))


def check_matrix(client, A):
    A = A.retile(-(-max(A.shape) // 2), -(-max(A.shape) // 3))
    exprs = [A @ A.H, A.T[::2], abs(A).sum(axis=0)]
    if max(A.shape) < 2500:
        array = A.compute(check=0)
        array = array.toarray() if A.sparse else array
        D = ml.from_array(array.astype(np.result_type(array, float)), tile=A.tile, block=A.block)
        exprs += [D.H @ D, D.astype(np.complex64 if D.dtype.kind == "c" else np.float32) @ D.T]
        if len(array) == array.shape[1]:
            unit = not array.diagonal().all()
            exprs.append(ml.linalg.solve_triangular(D, D[:, :3], unit_diagonal=unit))
            if np.array_equal(array, array.conj().T) and np.linalg.eigvalsh(array)[0] > 0:
                exprs.append(ml.linalg.solve(A, D[:, :3], assume_a="pos"))
    submitted = client.submit(exprs, **STRICT)
    submitted.result()
    assert submitted.report.check_coverage > 0.9


def test_a_badly_scaled_public_matrix(client, shared_data):
    check_matrix(client, ml.read(shared_data / "matrices" / "LFAT5.mtx"))


@pytest.mark.soak
def test_every_public_matrix(client, shared_data):
    matrices = [ml.read(path) for path in sorted(shared_data.glob("*/*.mtx*"))]
    for path in sorted(shared_data.glob("snap/*.txt")):
        i, j = np.loadtxt(path, int, unpack=True)
        matrices.append(ml.from_array(csr_array((np.ones(len(i)), (i, j)))))
    i, j, ratings = np.loadtxt(
        shared_data / "ratings/ml-latest-small/ratings.csv",
        delimiter=",",
        skiprows=1,
        usecols=(0, 1, 2),
        unpack=True,
    )
    matrices.append(ml.from_array(csr_array((ratings, (i.astype(int), j.astype(int))))))
    print(len(matrices), "matrices")
    assert len(matrices) > 40
    for A in matrices:
        if A.size:
            check_matrix(client, A)


@pytest.mark.parametrize("assume_a", ["pos", "gen"])
def test_an_equation_with_no_right_hand_side_is_not_probed(assume_a):
    x = ml.linalg.solve(2 * np.eye(5, dtype="c8"), np.zeros((5, 0), "c8"), assume_a=assume_a)
    assert x.compute(check="all").shape == (5, 0)


def test_the_probe_of_a_very_wide_product_may_round(client):
    """Its own sums are long, though those of the product have two terms."""
    rng, n = np.random.default_rng(0), 2_000_000
    B = ml.from_array(rng.random((n, 2), np.float32), n, n).T
    for a in rng.standard_normal((4, 2, 2), np.float32):
        client.compute((ml.from_array(a) @ B).sum(), **STRICT)


@pytest.mark.parametrize("scale", ["1", "1e-200", "1e-400", "1e400"])
@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_extended_precision(client, dtype, scale):
    x = np.tril(np.random.default_rng(0).random((12, 12)), -1).astype(dtype) * np.longdouble(scale)
    X, S = ml.from_array(x / 3, tile=6), ml.from_array(csr_array(x / 3), tile=6)
    client.compute([X.H @ X, X @ X, S @ S, S @ X], **STRICT)
