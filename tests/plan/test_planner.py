"""Tilings follow the cluster that a job goes to, whenever its matrices were made."""

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq.checks import steps
from madlinq.matrix import iterative, keep, planned
from madlinq.plan.cluster import Cluster
from madlinq.plan.tiling import choose_axes

FLOAT = np.dtype(float)


def test_tile_and_block_answer_for_the_client_that_is_open():
    A, chosen = ml.ones((2000, 2000)) + 1, ml.ones((2000, 2000), tile=1000, block=500) + 1
    assert A.block == (2000, 2000)
    with ml.Client(memory="40MB", threads=2):
        assert max(A.block) <= 322
        assert (chosen.tile, chosen.block) == ((1000, 1000), (500, 500))
        assert "1 node of 40 MB, 2 threads" in repr(A.explain())
        assert A.explain().stages[-1].block == A.block


def test_more_threads_get_more_blocks():
    few, many = (
        choose_axes((20_000, 20_000), FLOAT, cluster=Cluster.of([(threads, 1 << 40)] * nodes))[0]
        for nodes, threads in ((1, 2), (8, 16))
    )
    assert few.blocks**2 < 16 * 128 <= many.blocks**2


def test_default_tiles_follow_the_cores_of_the_cluster_and_not_of_the_client(monkeypatch):
    def block(cores, threads):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        with ml.Client(threads=threads, memory="100GB"):
            return A.explain().stages[-1].block

    A = ml.ones((5000, 5000)) + 1
    assert block(1, 2) == block(256, 2) > block(1, 16)


def test_a_planned_function_chooses_again_for_each_cluster():
    @planned
    def threads(A, cluster: Cluster):
        return A * cluster.threads

    A = threads(ml.ones(1).with_labels(["a"]))
    for count in (1, 3):
        with ml.Client(threads=count):
            assert (A.item(), A.row_labels.tolist()) == (count, ["a"])


def test_factors_of_separate_jobs_are_planned_alike():
    @planned
    def factors(A, cluster: Cluster):
        return A * cluster.threads, A / cluster.threads

    first, second = factors(ml.ones(1))
    with ml.Client(threads=1):
        assert first.item() == 1
    with ml.Client(threads=2):
        assert second.item() == 1


def test_a_program_gets_the_tiles_that_it_declares():
    @ml.program(axes="ij,jk", whole="j", single_blocks=True)
    def product(A: ml.Tiles, B: ml.Tiles):
        C = ml.Tiles.zeros((A.rows, B.cols))
        for i, k in C.indices():
            assert A[i, 0].form.whole and B[0, k].form.whole
            C[i, k] = A[i, 0] @ B[0, k]
        return C

    a, b = np.arange(48.0).reshape(6, 8), np.arange(40.0).reshape(8, 5)
    found = product(ml.from_array(a, tile=4, block=2), ml.from_array(b, tile=3))
    assert np.array_equal(found.compute(), a @ b)
    with pytest.raises(ValueError, match=r"axes='ij,jk', but shapes \(6, 8\) and \(6, 8\)"):
        product(a, a)


@pytest.mark.parametrize("declared", [{"axes": "ijk"}, {"axes": "i,j"}, {"whole": "i"}])
def test_declarations_that_make_no_sense_are_refused(declared):
    with pytest.raises(ValueError, match="axes="):
        ml.program(lambda A: A, **declared)


def test_a_sparse_iterate_is_tiled_anew_as_it_fills_and_thins():
    grids = []
    note = grids.append

    @iterative(out=lambda S: (), pure=True)
    def squares(S):
        for step in (lambda S: S @ S,) * 3 + (lambda S: S.prune(np.inf),):
            S = yield keep(step(S))
            note((S._expr.layout.tiles, S._expr.layout.nnz, (yield S.count_nonzero())))
        return S.sum()

    x = scipy.sparse.random_array((600, 600), density=0.004, rng=0)
    with ml.Client(memory="4MB", threads=1):
        assert squares(ml.from_array(x)).item() == 0
    tiles, known, true = zip(*grids, strict=True)
    assert known == true
    assert tiles[0] == 1 == tiles[-1] and tiles[2] > 8


def test_counting_a_product_that_is_kept_does_not_verify_its_hashes(monkeypatch):
    verified, verify = [], steps.verify_inputs

    def spy(inputs, digests):
        verified.extend(x for x, digest in zip(inputs, digests, strict=False) if digest is not None)
        verify(inputs, digests)

    monkeypatch.setattr(steps, "verify_inputs", spy)
    a = scipy.sparse.random_array((300, 300), density=0.01, rng=0)
    square = (ml.from_array(a) @ a).persist(check=0)
    assert square._expr.layout.nnz == (a @ a).nnz and not verified
    square.sum().compute(check=0)
    assert verified


def test_a_matrix_that_is_persisted_again_still_knows_its_entries():
    a = scipy.sparse.random_array((300, 300), density=0.01, rng=0)
    kept = ml.from_array(a).prune(0.9).persist()
    again = kept.persist(), kept.T.persist(), kept.persist().persist()
    assert [x._expr.layout.nnz for x in again] == [(a.data >= 0.9).sum()] * 3


centre = ml.tile_op(lambda x: x - x.mean())


def test_strips_that_were_cut_from_the_users_tiles_do_not_pass_for_those():
    a = np.arange(400.0).reshape(20, 20)
    sums = ml.tile_op(lambda x: x.cumsum(1), blockwise="rows")(ml.from_array(a, tile=10))
    np.testing.assert_allclose(centre(sums), a.cumsum(1) - a.cumsum(1).mean())


def test_a_cached_twin_does_not_lend_its_choice_of_tiles():
    with ml.Client(memory="400kB", threads=1):
        A = ml.random((50, 50), seed=0)
        B = ml.random((50, 50), seed=0, tile=A.tile)
        ours, users = A @ A, B @ B
        assert ours.layout == users.layout and ours.layout.tiles > 1
        value = users.compute()
        np.testing.assert_allclose(centre(ours.persist()), value - value.mean(), atol=1e-12)


def test_the_users_tiles_outlast_a_partner_a_join_and_a_large_result():
    a = np.arange(400.0).reshape(20, 20)
    both = ml.tile_op(lambda x, y: x + y - y.mean())
    assert both(ml.from_array(scipy.sparse.csr_array(a), tile=10), ml.from_array(a)).tile == (
        10,
        10,
    )
    assert np.vstack([ml.from_array(a, tile=(20, 10))] * 2).tile == (20, 10)

    @ml.program(single_blocks=True)
    def wide(A: ml.Tiles):
        return ml.Tiles.zeros((A.rows, ml.ops.Axis.whole(100)))

    with ml.Client(memory="80kB", threads=1):
        assert wide(ml.from_array(a, tile=20, block=20)).tile == (20, 100)


def test_the_tiles_of_a_kept_sort_do_not_pass_for_the_users():
    v = np.arange(1000.0)
    with ml.Client(memory="80kB", threads=1):
        ordered = np.sort(ml.from_array(v[::-1])).persist()
        assert ordered.layout.tiles > 1
        np.testing.assert_array_equal(centre(ordered), v - v.mean())


def test_one_tile_that_was_asked_for_is_kept_however_it_fills():
    full = ml.ones((300, 300)).tocsr()
    assert [x.persist().layout.tiles > 1 for x in (full, full.retile(300))] == [True, False]


@pytest.mark.parametrize(
    ("n", "memory"), [(300, None), pytest.param(1000, "6MB", marks=pytest.mark.soak)]
)
def test_a_solver_counts_the_entries_before_it_takes_a_matrix_into_one_step(n, memory):
    with ml.Client(memory=memory, threads=1):
        A = ml.from_array(scipy.sparse.eye_array(n, format="csr"))
        A[np.ones((n, n), bool)] = 1
        A = A + n * ml.from_array(scipy.sparse.eye_array(n))
        assert A.layout.entries < 5 * n
        np.testing.assert_allclose(ml.linalg.cg(A, np.ones(n)), 0.5 / n)
        np.testing.assert_allclose(ml.linalg.svd(A, 1)[1], 2 * n)


def test_an_iterations_sparse_result_is_counted_when_it_is_persisted():
    @iterative(out=lambda S: S)
    def fourth_power(S):
        S = yield keep(S @ S)
        return (yield keep(S @ S))

    x = scipy.sparse.random_array((600, 600), density=0.01, rng=0)
    lazy = fourth_power(ml.from_array(x))
    kept = lazy.persist()
    assert kept.layout.nnz == (x @ x @ x @ x).nnz and kept.layout.tiles > lazy.layout.tiles


def test_entries_are_moved_only_if_most_tiles_are_spare():
    A = ml.random((3000, 3000), seed=0, density=0.06).persist()
    assert [x.persist().layout.tiles for x in (A, A.prune(0.75), A.prune(0.99))] == [16, 16, 1]
