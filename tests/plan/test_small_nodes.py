"""With no ``tile=``, work fits a node of 40 MB. The quick cases shrink both by one factor."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import madlinq as ml
from tests.differential import references

rows_first = ml.tile_op(lambda x: x - x[:, :1], blockwise="rows")
columns_first = ml.tile_op(lambda x: x - x[:1], blockwise="columns")

sizes = pytest.mark.parametrize("shrink", [10, pytest.param(1, marks=pytest.mark.soak)])


def small_node(shrink, threads=2):
    return ml.Client(memory=40e6 / shrink**2, threads=threads)


def both_ways(B):
    return B + B.T


def top_ten(v):
    return np.where(v >= np.partition(v, -10)[-10], v, 0)


STEPS = {
    "every 1000th": ((20_000_000,), lambda v: v[::1000], lambda v: v[::1000]),
    "top 10": ((20_000_000,), lambda v: v.top_k(10), top_ten),
    "every 100th row": ((400_000, 64), lambda X: X[::100], lambda X: X[::100]),
    "by columns": ((400_000, 64), lambda X: columns_first(X)[-1], lambda X: X[-1] - X[0]),
    "rows meet columns": (
        (4000, 4000),
        lambda X: both_ways(rows_first(X)),
        lambda X: both_ways(X - X[:, :1]),
    ),
}


@sizes
@pytest.mark.parametrize("early", [True, pytest.param(False, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", STEPS)
def test_every_step_fits(name, early, shrink):
    (length, *rest), ours, theirs = STEPS[name]
    shape = (length // shrink,) * 2 if rest == [length] else (length // shrink**2, *rest)
    X = ml.random(shape, seed=0) + 1
    lazy, expected = ours(X), theirs(X.compute())
    with small_node(shrink):
        lazy = lazy if early else ours(ml.random(shape, seed=0) + 1)
        assert np.array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("declared", [{}, {"axes": "ik,kj"}, {"out": (90, 80)}])
def test_a_program_need_not_declare_which_axes_meet_in_its_result(declared):
    @ml.program(**declared)
    def outer(A: ml.Tiles, B: ml.Tiles):
        C = ml.Tiles.zeros((A.rows, B.cols))
        for i, j in C.indices():
            C[i, j] = A[i, 0] @ B[0, j]
        return C

    a, b = np.arange(90.0)[:, None], np.arange(80.0)[None]
    with ml.Client(memory="40kB", threads=1):
        np.testing.assert_array_equal(outer(a, b).compute(), a @ b)


@pytest.mark.parametrize("n", [30, 60], ids=["one run", "several runs"])
def test_the_planner_leaves_a_sort_the_runs_that_it_counts_on(n):
    a = scipy.sparse.random_array((10, n), density=0.1, rng=0).astype(bool).astype(float)
    with ml.Client(memory="40kB", threads=1):
        found = np.unique(ml.from_array(a), axis=1).compute()
    np.testing.assert_array_equal(found, np.unique(a.toarray(), axis=1))


@pytest.mark.parametrize("sparse", [False, True])
def test_an_iterations_dense_result_fits_whatever_lent_it_its_axes(sparse):
    @ml.iterative(out=lambda A, B: (len(A), len(B)))
    def products(A, B):
        A = yield ml.keep(A)
        return A @ B.T + 1

    a = scipy.sparse.eye_array(90, 1) if sparse else np.arange(90.0)[:, None]
    with ml.Client(memory="40kB", threads=1):
        np.testing.assert_array_equal(
            products(*[ml.from_array(a)] * 2), a @ a.T + np.ones((90, 90))
        )


def widen(x: ml.Tiles):
    V = ml.Tiles.zeros((x.rows, ml.ops.Axis.whole(60)))
    for i, j in V.indices():
        V[i, j] += x[i, 0]
    return V


by_rows = ml.tile_op(lambda x: x + np.zeros(60), out=lambda x: (x.shape[0], 60), blockwise="rows")
by_columns = ml.tile_op(
    lambda x: x + np.zeros((60, 1)), out=lambda x: (60, x.shape[1]), blockwise="columns"
)
WIDENING = {
    "traced": ml.program(widen),
    "declared": ml.program(widen, out=lambda x: x.like(cols=ml.ops.Axis.whole(60))),
    "rows": by_rows,
    "columns": lambda x: by_columns(x.T).T,
}


@pytest.mark.parametrize("name", WIDENING)
def test_a_result_with_an_axis_of_its_own_fits(name):
    x = np.arange(400.0)[:, None]
    with ml.Client(memory="80kB", threads=1):
        np.testing.assert_array_equal(WIDENING[name](ml.from_array(x)), x + np.zeros(60))


def test_a_dense_result_of_sparse_arguments_fits_whatever_fills_says():
    @ml.program(axes="ij", fills=False)
    def exponential(A: ml.Tiles):
        C = ml.Tiles.zeros((A.rows, A.cols))
        for i, j in C.indices():
            C[i, j] = np.exp(A[i, j])
        return C

    with ml.Client(memory="40kB", threads=1):
        np.testing.assert_array_equal(exponential(scipy.sparse.eye_array(90)), np.exp(np.eye(90)))


def test_entries_are_packed_in_the_tiles_in_which_they_were_counted():
    row = scipy.sparse.csr_array(np.arange(1.0, 6001)[None])
    with ml.Client(memory="400kB", threads=1):
        assert np.median(ml.from_array(row, tile=(1, 3000))).item() == 3000.5


def test_sparse_rows_that_outgrow_a_node_are_reshaped_in_pieces():
    a = scipy.sparse.random_array((2, 6000), density=0.9, rng=0)
    with ml.Client(memory="45kB", threads=1):
        for shape in (-1, (3, 4000)):
            found = np.reshape(ml.from_array(a), shape)
            np.testing.assert_array_equal(found.toarray(), a.toarray().reshape(shape))


def test_many_threads_on_little_memory_do_not_get_tiny_blocks():
    A = ml.ones((100_000, 100_000))
    with small_node(1, threads=64):
        assert 128 < max((A @ A).block) <= 161


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_top_k_of_more_than_a_node_holds(store):
    x = np.random.default_rng(0).integers(-3, 9, (2, 900)).astype(float)
    x[0, ::50], x[1, ::70] = np.nan, np.inf
    with ml.Client(memory="60kB", threads=1):
        found = ml.from_array(store(x)).top_k(400, axis=1).compute()
    np.testing.assert_array_equal(
        scipy.sparse.csr_array(found).toarray(), references.top_k(x, 1, 400)
    )


def test_a_band_is_cut_until_its_diagonal_tiles_are_small():
    x = scipy.sparse.diags_array([1.0] * 41, offsets=range(-20, 21), shape=(2000, 2000))
    with small_node(10):
        assert ml.from_array(x).tile[0] * 41 * 12 < 400_000 / 12


@pytest.mark.soak
def test_a_band_fits():
    n = 500_000
    x = scipy.sparse.diags_array([1.0] * 41, offsets=range(-20, 21), shape=(n, n), format="csr")
    S = ml.from_array(x)
    with small_node(1, threads=1):
        P = (2 * S).persist()
        assert np.array_equal(((P + S) @ np.ones(n)).compute(), 3 * x.sum(axis=1))


@pytest.mark.parametrize("sparse", [False, pytest.param(True, marks=pytest.mark.soak)])
@sizes
def test_a_matrix_that_was_persisted_before_the_client_fits_it(sparse, shrink):
    with ml.Client(threads=1):
        P = ml.random((2300 // shrink,) * 2, seed=0, density=0.9 if sparse else None).persist().T
        expected = (P + P).sum(axis=0).compute()
        with small_node(shrink * 2 if sparse else shrink):
            np.testing.assert_allclose((P + P).sum(axis=0).compute(), expected)


@pytest.mark.parametrize("kept", [True, False], ids=["small", "large"])
@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx", "csv", "parquet", "zarr"])
def test_a_file_that_was_read_before_the_client_fits_it(suffix, kept, tmp_path, monkeypatch):
    x = np.random.default_rng(0).integers(9, size=(150, 150)).astype(float)
    ml.from_array(x).write(tmp_path / f"x.{suffix}")
    if not kept:
        monkeypatch.setattr("madlinq.io.pieces.KEPT_BYTES", 0)
        monkeypatch.setattr("madlinq.mounts.file_system", lambda _: "tmpfs")
    A = ml.read(tmp_path / f"x.{suffix}")
    with ml.Client(memory="170kB", threads=1):
        assert np.array_equal(A.compute(), x)


@pytest.mark.parametrize("vertices", [300, 9000], ids=["few labels", "many labels"])
def test_a_large_list_that_was_read_before_the_client_fits_it(vertices, tmp_path, monkeypatch):
    monkeypatch.setattr("madlinq.io.pieces.KEPT_BYTES", 0)
    i, j = np.random.default_rng(0).integers(vertices, size=(2, 6000))
    pd.DataFrame({"source": i, "target": j, "weight": 1.0}).to_csv(tmp_path / "e.csv", index=False)
    G = ml.read_edges(tmp_path / "e.csv", tile=100 if vertices == 300 else 1500)
    with ml.Client(memory="140kB", threads=1):
        found = G.sum(axis=1).compute()
    assert np.array_equal(found, np.bincount(i, minlength=vertices)[G.row_labels])


@pytest.mark.parametrize("shape", [(300, 200), (1, 60_000)])
def test_dask_chunks_may_be_larger_than_a_node(shape):
    x = np.random.default_rng(0).random(shape)
    A = ml.from_dask(pytest.importorskip("dask.array").from_array(x, chunks=(-1,) * len(shape)))
    with small_node(10, threads=1):
        assert np.array_equal(A.compute(), x)


def test_a_line_that_no_node_could_hold_is_refused_with_the_memory_that_would_do():
    X = rows_first(ml.ones((2, 100_000)))
    with small_node(10) as client, pytest.raises(ml.JobFailed, match="raise memory=") as caught:
        client.submit(X)
    with ml.Client(memory=re.search(r"needs (.*?B)", str(caught.value))[1]):
        assert not X.compute().any()


def test_a_large_plain_array_is_refused_with_the_remedy():
    add, y = ml.tile_op(lambda x, y: x + y, blockwise="elements"), np.ones((300, 300))
    with small_node(10):
        with pytest.raises(ml.JobFailed, match="pass that as a Matrix"):
            add(ml.ones(y.shape) + 1, y).compute()
        assert (add(ml.ones(y.shape) + 1, ml.from_array(y)).compute() == 3).all()


def test_the_tile_that_is_advised_for_whole_rows_does():
    @ml.program(axes="ij", whole="j")
    def by_strips(A: ml.Tiles):
        for i in range(A.grid[0]):
            A[i] = rows_first(A[i])
        return A

    def run(tile, function=by_strips):
        return function(ml.ones((400, 400), tile=tile, block=tile)).compute()

    with small_node(10):
        assert not run(300, rows_first).any()  # Mapped, it takes any strips.
        with pytest.raises(ml.JobFailed, match="one step of") as caught:
            run(300)
        assert not run(int(re.search(r"tile=(\d+)", str(caught.value))[1])).any()


def test_a_matrix_that_no_node_could_hold_is_refused_at_submission():
    S = ml.eye(3_000_000, sparse=True)
    with pytest.raises(ml.JobFailed, match=r"3,000,000 × 3,000,000 matrix, which takes 72 TB"):
        (S + 1).persist()


def test_a_product_that_fills_in_is_refused_with_its_size():
    S = ml.random((10**7, 1), seed=0, density=0.9)
    with ml.Client(memory="100GB", threads=1) as client:
        with pytest.raises(ValueError, match=r"about [\d,]{18} entries.*a slice"):
            S @ S.T
        with pytest.raises(ml.JobFailed, match=r"sparse 5,000,000 × 5,000,000 .* about \d+ TB"):
            client.submit(S[: 5 * 10**6] @ S[: 5 * 10**6].T)
        assert (S[:5] @ S[:5].T).compute().shape == (5, 5)
