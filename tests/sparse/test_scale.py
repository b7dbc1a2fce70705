"""Matrices that would not fit in any memory if a block were made dense."""

import numpy as np
import pytest
from scipy import sparse

import madlinq as ml
from madlinq import sim
from madlinq.ops import blocks
from madlinq.ops.sparse import storage
from madlinq.plan.sparse_tiling import sparse_axes
from tests.strategies import assert_same

N = 300_000


def scattered(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    places = tuple(rng.integers(length, size=count) for length in shape)
    return sparse.coo_array((rng.integers(1, 9, count).astype(float), places), shape=shape)


def same(found, expected):
    return found.shape == expected.shape and not (found != expected).sum()


@pytest.mark.parametrize(
    "work",
    [
        lambda X: X @ X.T,
        lambda X: X.T @ np.ones((N, 2)),
        lambda X: np.ones(N) @ X,
        lambda X: (X > 3) @ (X > 1),
        lambda X: X + 2 * X.T,
        lambda X: X * np.arange(N),
        lambda X: X * X[:1],
        lambda X: X[5::3, 1000:],
        lambda X: X.diagonal(),
        lambda X: X.argmax(axis=0),
    ],
)
def test_no_operation_or_check_fills_a_block(work):
    a = scattered((N, N), 40_000).tocsr()
    assert same(work(ml.from_array(a)).compute(check="all"), work(a))


def test_nor_do_selections_and_reductions():
    a = scattered((N, N), 40_000).tocsr()
    A = ml.from_array(a)
    largest = a.max(axis=0).toarray().ravel()
    found = ml.compute(
        A.max(axis=0),
        A.top_k(1, 0).sum(axis=0),
        A.normalize(0).sum(),
        A.prune(5).count_nonzero(),
        (A * ml.eye(N, sparse=True)).sum(),
        A.retile(N // 2).sum(),
        check="all",
    )
    expected = largest, largest, np.count_nonzero(largest), (a >= 5).sum(), a.trace(), a.sum()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_indices_past_31_bits():
    far = 2**31 + 5
    a = sparse.coo_array(([2.0, 3, 7], ([0, 0, 2], [1, far, far + 9])), shape=(3, far + 10))
    A = ml.from_array(a)
    assert (2 * A).compute().indices.tolist() == [1, far, far + 9]
    assert A.argmax().item() == 2 * (far + 10) + far + 9
    assert A.argmax(axis=1).compute().tolist() == [far, 0, far + 9]
    assert A.top_k(1, 1).compute().indices.tolist() == [far, far + 9]
    assert_same(A @ A.T, np.diag([13.0, 0, 49]))
    assert A[:, far:].compute().indices.tolist() == [0, 9]
    tall = ml.from_array(a.T)
    assert tall[far, 0].item() == 3
    assert tall.T.compute().indices.tolist() == [1, far, far + 9]


def test_a_flat_index_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        ml.random((2**32, 2**32), density=1e-18).argmax()


def test_a_large_power_law_graph_gets_few_tiles_of_like_loads():
    n, nnz = 2_000_000, 32_000_000
    ends = (n * np.random.default_rng(0).random((2, 100_000)) ** 4).astype(int)
    rows, cols = sparse_axes((n, n), nnz, sample=tuple(ends))
    loads = np.histogram2d(*ends, bins=(rows.starts, cols.starts))[0]
    assert rows == cols and rows.length == n
    assert 16 <= loads.size <= 300
    assert loads.max() < 1.3 * loads.mean()


@pytest.mark.parametrize(
    "made",
    [
        lambda g: ml.graph.rmat(11, 4),
        lambda g: ml.from_array(g),
        lambda g: ml.from_array(g, tile=1024),
        lambda g: ml.from_array(g).retile(700),
    ],
    ids=["generated", "uploaded", "tiled", "retiled"],
)
def test_the_square_of_a_power_law_graph_is_not_underestimated(made):
    g = ml.graph.rmat(11, 4).compute()
    G = made(g)
    assert 1 < (G @ G)._expr.layout.entries / (g @ g).nnz < 4


def test_a_wide_matrix_is_cut_mostly_across():
    rows, cols = sparse_axes((4000, 50_000), 2.4e6)
    assert rows.count < cols.count <= 300


def test_empty_tiles_cost_no_steps():
    def steps(n, work):
        A = ml.from_array(sparse.csr_array(([1.0], ([0], [0])), shape=(n, n)), tile=2)
        return sim.run(work(A), check=0).report.steps

    for work in (lambda A: (A @ A.T + A).top_k(1, 0).prune(1).sum(), lambda A: A.argmin()):
        assert steps(40, work) == steps(4, work)


@pytest.mark.parametrize("given", [np.asarray, sparse.csr_array])
def test_storage_follows_density_however_a_block_was_made(given):
    for count, is_sparse in ((19, True), (20, False)):
        x = (np.arange(100) < count).reshape(10, 10) * 1.5
        block = storage.settled(given(x))
        assert blocks.is_sparse(block) == is_sparse
        assert np.array_equal(blocks.dense(block), x)


def test_a_full_product_is_held_dense_and_still_acts_sparse():
    r = scattered((300, 400), 8000).tocsr()
    R = ml.from_array(r)
    run = sim.run((R @ R.T).sum(), check=0)
    assert run.result == (r @ r.T).sum()
    assert run.report.peak_memory < 300 * 300 * 8 + 3 * 8000 * 12  # CSR takes 12 bytes an entry.
    kinds = ml.tile_op(sparse=True)(lambda x: x * sparse.issparse(x))
    assert same(kinds(R @ R.T).compute(), r @ r.T)
    assert not np.signbit((1 / -(R @ R.T)).compute()[(r @ r.T).toarray() == 0]).any()


def test_dense_work_on_a_sparse_matrix_gets_dense_tiles():
    S = ml.eye(20_000, sparse=True)
    ordinary = ml.eye(20_000).block
    assert S.block == (20_000, 20_000)
    assert (S + 1).block == (S * ml.ones(S.shape)).block == ordinary
    cosine = ml.tile_op(np.cos, blockwise="tiles")
    assert ml.linalg.cholesky(S).block == cosine(S).block == ordinary
    assert (S @ ml.ones(S.shape)).block == (ml.ones(S.shape) @ S).block == ordinary


def test_products_spill_and_stack_only_what_fits(tmp_path):
    a = scattered((6000, 6000), 90_000).tocsr()
    with ml.Client(threads=1, memory="6MB", spill_dir=tmp_path) as client:
        A = ml.from_array(a)
        C = A @ A
        job = client.submit((C + C.T) * (C.max() > 0))  # None of it can leave until all is made.
        assert same(job.result(), a @ a + (a @ a).T)
    assert job.report.bytes_spilled > 0


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array])
def test_sparse_and_dense_mixed(form):
    s = np.array([[4.0, 0, 2, 0], [0, 9, 0, 0], [2, 0, 2, 0], [0, 0, 0, 1]])
    d = np.arange(16.0).reshape(4, 4)
    S, D = ml.from_array(form(s), tile=2), ml.from_array(d, tile=3)
    for lazy, expected in ((S @ S, s @ s), (S @ D, s @ d), (D @ S, d @ s), (S @ d[0], s @ d[0])):
        assert_same(lazy, expected)
    assert_same(ml.linalg.cholesky(S), np.linalg.cholesky(s))
