"""An operand is its value at the call, and no function of a user's can damage it."""

from contextlib import suppress

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import madlinq as ml
from madlinq.ops import snapshots
from madlinq.ops.programs.sources import upload
from madlinq.plan.layout import Axis
from tests.strategies import assert_same

VIEWS = {
    "rows": lambda x: x,
    "columns": lambda x: x.T,
    "strided": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1, ::-1],
    "one row": lambda x: x[7:8],
    "one column": lambda x: x[:, 7:8],
    "narrow": lambda x: x[:, :5].copy(),
    "swapped": lambda x: x.astype(">f4"),
    "long": lambda x: x.astype(np.longdouble).T,
}


@pytest.fixture
def small_cells(monkeypatch):
    for name, value in [("_CELL_BYTES", 128), ("UNDIVIDED_EDGE", 8), ("_CELL_LINE", 4)]:
        monkeypatch.setattr(snapshots, name, value)


def numbers(shape=(23, 31)):
    return np.random.default_rng(0).random(shape)


def test_a_large_operand_that_changes_fails_the_job():
    x = np.ones((1500, 1500))
    B = ml.ones(x.shape) + x
    x[700] = 2
    with pytest.raises(ml.InputError, match=r"float64 .* \(1500, 1500\) .* rows 693:714"):
        B.compute()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("size", [3, 10, 40])
def test_one_snapshot_serves_any_tiling(view, size, small_cells):
    x = VIEWS[view](numbers())
    source, old = snapshots.Snapshot(x, shared=True), x.astype(x.dtype.newbyteorder("="))

    def tiled():
        return ml.Matrix(upload(source, *(Axis.regular(n, 2 * size, size) for n in x.shape)), 2)

    assert_same(tiled(), old)
    x[-1, -1] *= -1
    with pytest.raises(ml.InputError, match="has changed"):
        tiled().compute()


def test_a_part_that_has_not_changed_is_still_read(small_cells):
    x = numbers(100)
    v, old = ml.from_array(x, tile=32), x.copy()
    x[99] = 0
    assert_same(v[:32], old[:32])
    with pytest.raises(ml.InputError, match=r"shape \(100,\) has changed within rows 96:100"):
        v.compute()


def test_a_memory_map_that_is_written_through_another(tmp_path):
    np.save(tmp_path / "x.npy", numbers())
    A = ml.from_array(np.load(tmp_path / "x.npy", mmap_mode="r"))
    np.load(tmp_path / "x.npy", mmap_mode="r+")[3, 3] = 0
    with pytest.raises(ml.InputError, match="has changed"):
        A.compute()


def test_a_broadcast_array_is_not_read_whole():
    row = np.arange(100_000.0)
    A = ml.from_array(np.broadcast_to(row, (100_000, 100_000)))
    row[:] = 0
    assert_same(A[5, :3], [0.0, 1.0, 2.0])


@pytest.mark.parametrize(
    "change",
    [lambda S: S.data.fill(2), lambda S: S.indices.fill(0), lambda S: S.eliminate_zeros()],
)
def test_a_sparse_array_that_changes(change, small_cells):
    S = scipy.sparse.csr_array(np.tril(numbers()))
    S.data[3] = 0
    A = ml.from_array(S, tile=7)
    assert_same(A, S.toarray())
    change(S)
    with pytest.raises(ml.InputError, match=r"sparse float64 array of shape \(23, 31\)"):
        (2 * A).compute()


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_sorting_a_sparse_array_in_place_is_no_change(format):
    S = scipy.sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4])).asformat(format)
    A = ml.from_array(S)
    S.sum_duplicates()
    S.data[:] = 0
    assert_same(A, [[2.0, 4.0], [4.0, 0.0]])


def factor_in_place(x):
    scipy.linalg.lu_factor(x.T, overwrite_a=True, check_finite=False)


def add_in_place(x):
    with suppress(ValueError):  # NumPy 2.6 sees that it is read-only.
        np.add.at(x, (0, 0), 1)


@pytest.mark.parametrize("damage", [factor_in_place, add_in_place])
def test_a_function_cannot_damage_its_arguments(damage):
    def function(x, w):
        total = x + w
        damage(x), damage(w)
        return total

    def check(*arrays):
        for array in arrays:
            damage(array)
        return True

    x, w = numbers((8, 8)), numbers((4, 4))
    A = ml.from_array(x, tile=4).persist()
    B = ml.tile_op(function, check=check)(A, w)
    assert np.array_equal(B.compute(check="all"), x + np.tile(w, (2, 2)))
    assert np.array_equal(A.compute(check=0), x)


def test_a_function_cannot_damage_a_sparse_block():
    @ml.tile_op(sparse=True)
    def cleared(x):
        x.data[:] = 0
        return x

    A = ml.eye(40, tile=20, sparse=True).persist()
    assert not cleared(A).any()
    assert_same(A, np.eye(40))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_computed_result_is_the_callers_own(sparse):
    A = ml.eye(40, sparse=sparse).persist()
    result = A.compute()
    (result.data if sparse else result)[:] = 7
    assert_same(A, np.eye(40))


def test_a_masked_result_is_refused():
    with pytest.raises(TypeError, match="masked array"):
        ml.tile_op(lambda x: np.ma.masked_less(x, 2))(ml.ones((2, 2))).compute()
