import os

import cloudpickle
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import madlinq as ml
from tests.strategies import assert_same, examples, matrices

X = np.arange(30.0).reshape(5, 6) - 9


def tiled(x=X):
    return ml.from_array(x, tile=(5, 6), block=2)


@ml.tile_op
def shrink(x, by):
    return np.sign(x) * np.maximum(abs(x) - by, 0)


@examples(40)
@given(matrices(dtypes=("i8", "f4", "c16")))
def test_mapping_over_a_matrix(pair):
    A, x = pair
    assert_same(shrink(A, 0.5), shrink(x, 0.5), close=True)


def test_inside_a_program_and_through_pickle():
    @ml.program
    def soften(A, by):
        for i, j in A.indices():
            A[i, j] = shrink(by=by, x=A[i, j])
        return A

    copy = cloudpickle.loads(cloudpickle.dumps(soften))
    assert_same(copy(ml.from_array(X, tile=4, block=3), 2), shrink(X, 2))


@pytest.mark.parametrize(
    ("blockwise", "shape"),
    [(None, (4, 6)), ("elements", (2, 2)), ("rows", (2, 6)), ("columns", (4, 2))],
)
def test_the_parts_that_a_function_is_given(blockwise, shape):
    @ml.tile_op(blockwise=blockwise)
    def measure(x):
        return np.full(x.shape, 10.0 * x.shape[0] + x.shape[1])

    expected = np.full((4, 6), 10.0 * shape[0] + shape[1])
    assert_same(measure(ml.ones((4, 6), tile=6, block=2)), expected)


@pytest.mark.parametrize("height", [5, 6])
def test_by_rows_an_operand_of_another_kind_comes_whole(height):
    op = ml.tile_op(lambda x, s: x @ s, blockwise="rows")

    @ml.program
    def apply(A, S):
        A[0, 0] = op(A[0, 0], S[0, 0])
        return A

    x, s = np.arange(6.0 * height).reshape(height, 6), np.arange(36.0).reshape(6, 6)
    assert_same(apply(*(ml.from_array(y, tile=6, block=2) for y in (x, s))), x @ s)


def test_several_operands_broadcast():
    add = ml.tile_op(lambda x, y: x + y, blockwise="elements")
    assert_same(add(ml.from_array(X[0], tile=4), ml.from_array(X, tile=3, block=2)), X[0] + X)


def test_declared_shapes_and_several_results():
    @ml.tile_op(out=lambda x: [(x.shape[0], 1), x.shape], blockwise="rows")
    def split(x):
        return x.argmax(axis=1), x > 0

    where, positive = split(ml.from_array(X, tile=(3, 6), block=2))
    assert_same(where, X.argmax(axis=1, keepdims=True))
    assert_same(positive, X > 0)
    assert_same(ml.tile_op(np.sum, out=(1, 1))(ml.ones((3, 4), tile=2)), [[4.0, 4.0], [2.0, 2.0]])


def test_a_block_program():
    def over_blocks(A):
        for i, j in A.indices():
            A[i, j] = running(A[i, j]) + (last(A[i - 1, j]) if i else 0)
        return A

    last = ml.tile_op(lambda x: x[-1:], out=lambda x: (1, x.shape[1]))
    running = ml.tile_op(lambda x: np.cumsum(x, axis=0), blocks=over_blocks)
    assert_same(running(tiled()), np.cumsum(X, axis=0))


def test_dtypes_are_found_or_declared():
    ints = np.arange(6).reshape(2, 3)
    assert_same(ml.tile_op(np.sqrt)(tiled(ints)), np.sqrt(ints))
    assert_same(ml.tile_op(lambda x, w: x @ w)(tiled(ints), np.eye(3) / 2), ints / 2)
    assert_same(ml.tile_op(lambda x: x, dtype=complex)(tiled(ints)), ints + 0j)
    with pytest.raises(TypeError, match="dtype="):
        ml.tile_op(np.sqrt, dtype=int)(tiled(ints)).compute()
    with pytest.raises(TypeError, match="dtype="):
        ml.tile_op(lambda x: x * 100, dtype=np.int8)(tiled(ints)).compute()


def test_a_function_with_effects_does_not_run_at_the_call(tmp_path):
    def touch(x, path):
        os.mkdir(path)
        return x

    result = ml.tile_op(touch)(tiled(), str(tmp_path / "made"))
    assert result.dtype == float and not (tmp_path / "made").exists()
    assert_same(result, X)
    assert (tmp_path / "made").exists()


def test_arrays_are_read_only_and_parameters_are_copied():
    @ml.tile_op
    def scale(x, by):
        assert not x.flags.writeable and not by[0].flags.writeable
        return x * by[0]

    by = [np.array(2.0)]
    result = scale(tiled() + 0, by)
    by[0][()] = 3
    assert_same(result, 2 * X)


def test_sparse_blocks_come_dense_unless_asked_for():
    S = ml.from_array(scipy.sparse.eye_array(4), tile=2)
    assert_same(ml.tile_op(lambda x: x + 1)(S), np.eye(4) + 1)
    doubled = ml.tile_op(lambda x: x.multiply(2), sparse=True)(S)
    assert doubled.sparse
    assert_same(doubled, 2 * np.eye(4))


def test_rng_follows_seed_and_position():
    @ml.tile_op(blockwise="elements")
    def noise(x, rng):
        return rng.random(x.shape)

    @ml.program
    def difference(A):
        A[0, 0] = noise(A[0, 0]) - noise(A[0, 0])
        return A

    Z = ml.zeros((8, 8), tile=4, block=2)
    first = noise(Z, seed=1).compute()
    assert len(np.unique(first)) == 64
    assert_same(noise(Z, seed=1), first)
    assert (noise(Z, seed=2).compute() != first).all()
    unseeded = noise(Z)
    assert_same(unseeded, unseeded.compute())
    assert (unseeded != noise(Z)).all() and (difference(Z)[:4, :4] != 0).all()


def test_errors():
    def fail(x):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        ml.tile_op(fail)(tiled()).compute()
    with pytest.raises(ValueError, match="out="):
        ml.tile_op(lambda x: x[:1])(tiled()).compute()
    with pytest.raises(ValueError, match="works by rows"):
        ml.tile_op(np.sum, out=(1, 1), blockwise="rows")(tiled())
    with pytest.raises(ValueError, match="blockwise"):
        ml.tile_op(fail, blockwise="row")
    with pytest.raises(TypeError, match="no shape="):
        ml.tile_op(fail, shape=(1, 1))


@pytest.mark.parametrize(("blockwise", "axis"), [("rows", 1), ("columns", 0)])
@pytest.mark.parametrize("tiling", [{}, {"tile": (90, 200), "block": 50}])
def test_mapping_keeps_rows_and_columns_whole(blockwise, axis, tiling):
    @ml.tile_op(blockwise=blockwise)
    def share(x, weights=1):
        return x * weights / (x * weights).sum(axis, keepdims=True)

    A = ml.random((500, 500), seed=0, **tiling)
    x = A.compute()
    assert_same(share(A), share(x), close=True)
    assert_same(share(A, A.retile(170)), share(x, x), close=True)
    assert_same(share(A, A[0]), share(x, x[0]), close=True)
    assert np.prod(share(A).tile) <= np.prod(A.tile) and np.prod(share(A).block) <= np.prod(A.block)


def test_a_side_argument_is_not_split_with_a_tile_of_its_height():
    @ml.tile_op(blockwise="rows", out=lambda x, centres: (x.shape[0], 1))
    def nearest(x, centres):
        return ((x[:, None] - centres) ** 2).sum(-1).argmin(1)

    @ml.program
    def assign(X, C):
        out = ml.Tiles.zeros((X.rows, 1), dtype=int)
        for i in range(X.grid[0]):
            out[i] = nearest(X[i, 0], C[0, 0])
        return out

    centres, labels = np.arange(4.0)[:, None] * np.ones(3), (3 - np.arange(10)) % 4
    points = ml.from_array(centres[labels], tile=(6, 3), block=2)
    assert_same(assign(points, ml.from_array(centres)), labels[:, None])


def test_a_guessed_dtype_never_narrows_a_result():
    settings = {"scale": np.float64(1e-60)}  # A dict rules out the trial.
    A = ml.ones((2, 2), np.float32)
    with pytest.raises(TypeError, match=r"float64 where float32.*dtype="):
        ml.tile_op(lambda x: x * settings["scale"])(A).compute()
    assert not ml.tile_op(lambda x: x * settings["scale"], dtype=np.float32)(A).any()
    assert_same(ml.tile_op(lambda x: x > settings["scale"])(A), np.ones((2, 2), np.float32))


def test_the_trial_leaves_files_generators_and_arrays_alone(tmp_path):
    path, save, rand = str(tmp_path / "x.npy"), np.save, np.random.rand
    generator, buffer = np.random.default_rng(0), np.zeros((2, 2))
    before = cloudpickle.dumps((generator, np.random.get_state()))
    for function in [
        lambda x: np.save(path, x),
        lambda x: save(path, x),
        lambda x: x.tofile(path),
        lambda x: x + np.random.rand(),
        lambda x: x + rand(),
        lambda x: x + generator.normal(),
        lambda x: np.add(x, 1, out=buffer),
    ]:
        ml.tile_op(function)(ml.ones((2, 2)))
    assert cloudpickle.dumps((generator, np.random.get_state())) == before
    assert not os.listdir(tmp_path) and not buffer.any()
    assert ml.tile_op(lambda x, rng: rng.random(x.shape))(ml.ones(2, int)).dtype == float


def test_a_vector_comes_in_one_dimension():
    x = np.array([3.0, 1, 2, 0])
    v = ml.from_array(x, tile=4, block=2)
    assert_same(ml.tile_op(np.sort)(v), np.sort(x))
    assert_same(ml.tile_op(np.sort, blockwise="rows")(v.retile(2)), np.sort(x))
    assert_same(ml.tile_op(np.add)(v, x), 2 * x)
    assert_same(shrink(v, v.mean()), shrink(x, x.mean()))
    checked = ml.tile_op(np.sort, check=lambda result, x: result.shape == x.shape == (4,))
    assert checked(v).compute(check="all").tolist() == [0, 1, 2, 3]
