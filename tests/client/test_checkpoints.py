"""A chain of persists holds a bounded history."""

import errno
import gc
import weakref

import numpy as np
import pytest

import madlinq as ml
from madlinq.client import checkpoint_policy, checkpoints
from madlinq.matrix.iteration import iterative, keep
from madlinq.plan.stage import lineage


def behind(x):
    return lineage([x._expr], lambda stage: False)


def accumulate(turns, shape, prepare=ml.from_array):
    """The sum of the batches' Gram matrices, what it should be, and the most batches ever alive."""
    rng, batches, most = np.random.default_rng(0), [], 0
    acc, total = ml.zeros((shape[1], shape[1])), 0
    for _ in range(turns):
        batch = rng.integers(3, size=shape).astype(float)
        batches.append(weakref.ref(batch))
        B = prepare(batch)
        acc, total = (acc + B.T @ B).persist(), total + batch.T @ batch
        most = max(most, sum(ref() is not None for ref in batches))
    return acc, total, most


@pytest.mark.parametrize("prepare", [ml.from_array, lambda x: ml.from_array(x).persist()])
def test_a_chain_lets_its_batches_go(client, monkeypatch, prepare):
    monkeypatch.setattr(checkpoint_policy, "FREE_BYTES", 0)
    acc, total, most = accumulate(30, (16, 16), prepare)
    assert (acc.compute() == total).all() and most <= 10


def test_a_chain_lets_go_what_its_functions_capture(client, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_BYTES", 0)
    acc = ml.zeros(64)
    for turn in range(20):
        batch = np.full(64, float(turn))
        acc = (acc + ml.from_function(lambda i, batch=batch: batch[i], (64,))).persist()
        assert sum("function" in stage.params.get("params", ()) for stage in behind(acc)) <= 5
    assert (acc.compute() == 190).all()


@pytest.mark.soak
def test_a_chain_of_real_batches_lets_them_go():
    with ml.Client(memory="100MB"):
        acc, total, most = accumulate(150, (1000, 1000))
        assert (acc.compute() == total).all() and most <= 10


def test_a_matrix_that_outweighs_the_client_does_not_fill_it_with_batches(client, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_BYTES", 0)
    monkeypatch.setattr(checkpoint_policy, "machine_bytes", lambda: 16 * 64 * 8)
    acc, total, most = accumulate(30, (1, 64))
    assert (acc.compute() == total).all() and most <= 10


def test_a_chain_without_arrays_keeps_a_short_plan(client, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 20)
    c = np.random.default_rng(0).random((8, 8))
    C, v, x = ml.from_array(c).persist(), ml.ones(8), np.ones(8)
    for _ in range(40):
        v, x = (C @ v / ml.linalg.norm(v)).persist(), c @ x / np.linalg.norm(x)
        assert len(behind(v)) < 40
    np.testing.assert_allclose(v.compute(), x, rtol=1e-13)
    gc.collect()
    assert len(client._session._cluster.state.stages) < 80


def test_an_iteration_keeps_a_short_plan(client, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 10)

    @iterative(out=lambda x: x)
    def count(x):
        still = yield keep(x)
        for _ in range(40):
            x, same = yield keep((x + still, still))
            assert len(behind(x)) < 20 and same._expr.stage.id == still._expr.stage.id
        return x

    assert (count(ml.ones(4)).compute() == 41).all()


def test_an_array_that_every_turn_reads_costs_no_checkpoint(client, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_BYTES", 0)
    C, v = ml.from_array(np.eye(64)), ml.ones(64)
    for _ in range(5):
        v = (C @ v).persist()
    assert sum(stage.name == "from_array" for stage in behind(v)) == 2  # Sent, received.


def test_a_checkpoint_outlives_its_client_and_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 0)
    monkeypatch.setattr(checkpoints, "_SPOOLED_BYTES", 1)
    z = np.tril(np.arange(36).reshape(6, 6) * (1 + 2j))
    with ml.Client(spill_dir=tmp_path):
        kept = (ml.from_array(z, tile=4, block=2).persist() * 2).conj().T.persist()
    assert len(behind(kept)) == 2 and not list(tmp_path.iterdir())
    with ml.Client(), pytest.warns(RuntimeWarning, match="another client"):
        assert (kept.compute() == 2 * z.conj().T).all()


def test_a_full_disk_fails_the_turn_and_loses_nothing(client, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 0)
    monkeypatch.setattr(checkpoints._BlockFile, "write", refuse)
    kept = ml.ones(4).persist()
    with pytest.raises(ml.JobFailed, match=r"checkpoint in .*No space left.*spill_dir"):
        (kept + 1).persist()
    assert (kept.compute() == 1).all()


@pytest.mark.parametrize("lag", [False, True])
def test_a_loop_that_relies_on_the_cache_lets_its_batches_go(monkeypatch, lag):
    """With ``lag``, the next iterate is written down before this one is tested."""
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 24)
    rng, batches, most = np.random.default_rng(0), [], 0
    with ml.Client(cache=True) as client:
        (w, before), (x, x_before) = (ml.ones(8), ml.ones(8)), (np.ones(8), np.ones(8))
        for _ in range(30):
            batch = rng.random((8, 8)) / 8
            batches.append(weakref.ref(batch))
            w, before = ml.from_array(batch) @ w + before / 2, w
            x, x_before = batch @ x + x_before / 2, x
            job = client.submit((before if lag else w).sum())
            assert np.isclose(job.result(), (x_before if lag else x).sum(), 1e-13)
            assert job.report.steps < 20
            most = max(most, sum(ref() is not None for ref in batches))
        assert most <= 16 and len(behind(w)) < 60
        assert len(client._session._cluster.state.stages) < 100
    with ml.Client(threads=1):
        np.testing.assert_allclose(w.compute(), x, 1e-13)
