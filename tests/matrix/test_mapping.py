"""A mapped function's result does not depend on tiles that the user did not choose."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import madlinq as ml
from tests.planning import limit_blocks
from tests.strategies import assert_same


def centred(x):
    return x - x.mean(axis=0)


corners = ml.tile_op(lambda x: x[:1, :1], out=(1, 1))


@pytest.fixture
def small_blocks(monkeypatch):
    """Default tiles of 8 × 8, as under a tight memory limit."""
    limit_blocks(monkeypatch, 512)


@pytest.mark.parametrize("shape", [(2500, 2500), (3_000_000, 3), (6_000_000,)])
def test_tiles_that_madlinq_chose_are_refused(shape):
    A = ml.random(shape, seed=0) + 1
    with pytest.raises(ValueError, match=r'"elements", "rows" or "columns".*"tiles".*tile='):
        ml.tile_op(centred)(A)
    assert ml.tile_op(centred, blockwise="tiles")(A).tile == A.tile


def test_a_small_matrix_comes_whole_whatever_the_memory(small_blocks):
    A = ml.random((30, 20), seed=0)
    assert A.tile == (8, 7)
    B = ml.tile_op(centred)(A)
    assert_same(B, centred(A.compute()), close=True)
    assert B.block == A.block
    assert_same(ml.tile_op(np.sort)(A[:, 0]), np.sort(A.compute()[:, 0]))


@pytest.mark.parametrize(
    "make",
    [
        lambda A: A,
        lambda A: ml.ones(A.shape) + A.T,
        lambda A: A @ A,
        lambda A: A[1:, 1:],
        lambda A: A.persist(),
        lambda A: ml.ones(A.shape).retile(4),
        lambda A: ml.eye(12, tile=4, sparse=True) * 2,
        lambda A: ml.tile_op(np.sin)(A),
        ml.linalg.cholesky,
        ml.linalg.inv,
        lambda A: ml.linalg.solve(A, A),
        lambda A: ml.linalg.lu(A)[2],
        lambda A: ml.linalg.qr(A)[0],
        lambda A: ml.linalg.eigh(A)[1],
    ],
)
def test_tiles_that_the_user_chose_are_kept(make):
    assert corners(make(ml.eye(12, tile=4) + 1)).shape == (3, 3)


def test_a_user_may_choose_the_tiles_that_madlinq_would():
    A = ml.ones((2500, 2500))
    assert corners(A.retile(A.tile, A.block)).sum().item() > 1


def each_tile(op):
    @ml.program
    def each(A):
        for index in A.indices():
            A[index] = op(A[index])
        return A

    return each


def test_rows_that_madlinq_cut_are_refused_in_a_program(small_blocks):
    share = each_tile(ml.tile_op(lambda x: x / x.sum(1, keepdims=True), blockwise="rows"))
    # The second is recut because its axes are of one length.
    for A in (ml.ones((30, 20)), ml.ones((8, 8), tile=(2, 8))):
        with pytest.raises(ValueError, match="madlinq has cut this tile's rows"):
            share(A)
    assert_same(share(ml.ones((100, 4))), np.full((100, 4), 0.25))
    assert_same(share(ml.ones((4, 4), tile=2)), np.full((4, 4), 0.5))


@pytest.mark.parametrize("shape", [(20,), (1, 20), (30, 1), (30, 20), ()])
@pytest.mark.parametrize("tiling", [{}, {"tile": 40, "block": 6}])
def test_an_array_broadcasts_in_an_element_wise_operation(shape, tiling, small_blocks):
    A, w = ml.random((30, 20), seed=0, **tiling), np.random.default_rng(0).random(shape)
    assert_same(ml.tile_op(np.add, blockwise="elements")(A, w), A.compute() + w)


@pytest.mark.parametrize("n", [2000, 5000])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_vector_broadcasts_at_any_size(n, shape):
    w = np.arange(float(n)).reshape(shape)
    total = ml.tile_op(lambda x, w: x + w, blockwise="elements")(ml.ones((n, n)), w)
    assert np.array_equal(total[-3:, -3:].compute(), 1 + np.broadcast_to(w, (n, n))[-3:, -3:])


def test_a_table_as_long_as_the_matrix_is_not_cut(small_blocks):
    table, places = np.arange(200.0) ** 2, np.arange(200)[::-1]
    look_up = ml.tile_op(lambda x, table: table[x], blockwise="elements")
    assert_same(look_up(ml.from_array(places), table), table[places])


@pytest.mark.parametrize("blockwise", ["elements", "rows", "columns", "tiles", None])
def test_seeded_numbers_do_not_depend_on_the_memory(blockwise, monkeypatch):
    noise = ml.tile_op(lambda x, rng: rng.random(x.shape), blockwise=blockwise, seed=1)
    first = noise(ml.zeros((800, 790))).compute()
    limit_blocks(monkeypatch, 1 << 20)
    assert_same(noise(ml.zeros((800, 790))), first)


def test_each_call_of_a_program_draws_other_numbers():
    noisy = each_tile(ml.tile_op(lambda x, rng: rng.random(x.shape)))
    Z = ml.zeros((4, 4), tile=2)
    first, second = noisy(Z), noisy(Z)
    assert len(np.unique(ml.compute(first, second))) == 32
    assert_same(first, first.compute())


def test_labels_are_compared_and_a_series_brings_its_own():
    scale = ml.tile_op(lambda x, by: x * by, blockwise="elements")
    A = ml.ones((3, 2)).with_labels(None, ["a", "b"])
    assert_same(scale(A, by=pd.Series({"a": 1.0, "b": 2.0})), [[1.0, 2.0]] * 3)
    for other in (pd.Series({"b": 2, "a": 1}), A.with_labels(None, ["b", "a"])):
        with pytest.raises(ValueError, match="labels of the operands differ"):
            scale(A, other)


def test_a_sparse_array_broadcasts_too(small_blocks):
    S = scipy.sparse.eye_array(30, 20).tocsr()
    add = ml.tile_op(lambda x, y: x + y, blockwise="elements")
    assert_same(add(ml.ones((30, 20)), S), 1 + np.eye(30, 20))


@pytest.mark.parametrize("like", [0, 1])
@pytest.mark.parametrize("thin", [(1, 6), (6, 1), (1, 1)])
def test_origin_is_the_results_place_whichever_operand_is_stretched(thin, like):
    @ml.tile_op(blockwise="elements", like=like)
    def numbered(x, y, origin):
        i, j = np.indices((x + y).shape, float)
        return 6 * (origin[0] + i) + origin[1] + j

    A, v = ml.ones((6, 6), tile=4, block=2), ml.ones(thin)
    for operands in (A, v), (v, A):
        assert (numbered(*operands).compute() == np.arange(36).reshape(6, 6)).all()
