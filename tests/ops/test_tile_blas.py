"""Every BLAS form of the four operations, on tiles whose blocks need not match."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from madlinq.ops import gemm, potrf, syrk, trsm
from madlinq.plan.program import Program
from madlinq.plan.stage import Stage
from tests.accuracy import gaussian, positive_definite
from tests.strategies import assert_same, examples, seeds

dtypes = st.sampled_from(["f4", "f8", "c8", "c16", "i8"])
transposes = st.sampled_from("NTC")
factors = st.sampled_from([-1, 1, 0, 2, 0.5])


def on_tiles(function, seed, *arrays):
    """Unlike ``@program``, this leaves each operand blocked in its own way."""

    def run(*grids):
        tile = function(*(grid[0, 0] for grid in grids))
        grids[-1][0, 0] = tile
        grids[-1].dtype = tile.dtype
        return grids[-1]

    sizes = np.random.default_rng(seed).integers(1, 6, (len(arrays), 2))
    exprs = [ml.from_array(x, 9, tuple(size))._expr for x, size in zip(arrays, sizes, strict=True)]
    return ml.Matrix(Stage.call(Program(run, ml.Tiles), exprs).exprs()[0], 2)


def whole(rng, shape, dtype):
    return np.round(gaussian(rng, shape, "c16" if dtype[0] == "c" else "f8") * 3).astype(dtype)


def op(x, trans):
    return {"N": x, "T": x.T, "C": x.conj().T}[trans]


@examples(80)
@given(seeds, dtypes, dtypes, factors, factors, transposes, transposes)
def test_gemm(seed, dtype, other, alpha, beta, trans_a, trans_b):
    rng = np.random.default_rng(seed)
    a, b, c = whole(rng, (4, 5), dtype), whole(rng, (5, 3), dtype), whole(rng, (4, 3), other)
    result = on_tiles(
        lambda *tiles: gemm(*tiles, alpha, beta, trans_a, trans_b),
        *(seed, op(a, trans_a), op(b, trans_b), c),
    )
    expected = beta * c + alpha * (a @ b)
    assert_same(result, expected.astype(np.result_type(a, c, alpha, beta)))


@examples(60)
@given(seeds, dtypes, factors, factors, transposes, st.booleans())
def test_syrk_changes_one_triangle(seed, dtype, alpha, beta, trans, lower):
    rng = np.random.default_rng(seed)
    a, c = whole(rng, (5, 4), dtype), whole(rng, (5, 5), dtype)
    c = c + c.conj().T
    result = on_tiles(lambda a, c: syrk(a, c, alpha, beta, trans, lower), seed, op(a, trans), c)
    triangle = np.tri(5, dtype=bool) if lower else np.tri(5, dtype=bool).T
    assert_same(result, np.where(triangle, beta * c + alpha * (a @ a.conj().T), c))


@examples(80)
@given(seeds, dtypes, st.sampled_from(["left", "right"]), st.booleans(), transposes, st.booleans())
def test_trsm_reads_one_triangle(seed, dtype, side, lower, trans, unit):
    rng = np.random.default_rng(seed)
    a = whole(rng, (5, 5), dtype) + 20 * np.eye(5, dtype=dtype)
    b = whole(rng, (5, 3) if side == "left" else (3, 5), dtype)
    x = on_tiles(lambda a, b: trsm(a, b, 2, side, lower, trans, unit), seed, a, b).compute()
    t = np.tril(a) if lower else np.triu(a)
    if unit:
        np.fill_diagonal(t, 1)
    product = op(t, trans) @ x if side == "left" else x @ op(t, trans)
    assert abs(product - 2 * b).max() <= 200 * np.finfo(x.dtype).eps * abs(x).max()


@examples(20)
@given(seeds, st.sampled_from(["f4", "c16"]), st.booleans())
def test_potrf_zeroes_the_other_triangle(seed, dtype, lower):
    a = positive_definite(np.random.default_rng(seed), 5, dtype)
    result = on_tiles(lambda a: potrf(a, lower), seed, np.tril(a) if lower else np.triu(a))
    assert_same(result, np.linalg.cholesky(a, upper=not lower), close=True)
