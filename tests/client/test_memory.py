"""Whole jobs under a memory limit."""

import errno
import re
import stat

import numpy as np
import pytest

import madlinq as ml
from madlinq.node.disk import SpillFolder
from tests.cluster.rig import PATIENCE_S, assert_factor, assert_serves, entries, until

LIMIT = 1 << 20


@pytest.fixture
def small(tmp_path):
    with ml.Client(threads=2, memory=LIMIT, spill_dir=tmp_path) as client:
        yield client


def run(client, x):
    job = client.submit(x)
    return job.result(PATIENCE_S), job.report


def dominant(i, j):
    return entries(i, j) + 1000.0 * (i == j)


def test_summing_twenty_times_the_limit_spills_nothing(small, tmp_path):
    total, report = run(small, ml.from_function(lambda i, j: i + j, (1620, 1620)).sum())
    assert total == 1620 * 1620 * 1619
    assert report.bytes_spilled == 0
    assert report.peak_memory <= LIMIT
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("nodes", [None, 2])
def test_sources_do_not_run_ahead_of_their_consumers(nodes):
    with ml.Client(nodes=nodes, threads=2, memory="8MiB") as client:
        A = ml.from_function(lambda i, j: i // 256 + 0 * j, (200 * 256, 256), tile=256)
        total, report = run(client, A.sum())
    assert total == 1_304_166_400
    assert report.bytes_spilled == 0


def test_a_gram_matrix_does_not_gather_its_inner_dimension():
    peaks = []
    for tiles in (8, 80):
        with ml.Client(threads=1) as client:
            X = ml.from_function(lambda i, j: (i + j) % 3, (tiles * 256, 256), tile=256)
            gram, report = run(client, X.T @ X)
        array = np.add(*np.ogrid[: tiles * 256, :256]) % 3.0
        np.testing.assert_array_equal(gram, array.T @ array)
        peaks.append(report.peak_memory)
    assert peaks[1] <= peaks[0] + 256 * 256 * 8


@pytest.mark.parametrize("nodes", [None, 2])
def test_cholesky_out_of_core(nodes, tmp_path):
    array = dominant(*np.ogrid[:900, :900])
    with ml.Client(nodes=nodes, threads=2, memory=LIMIT, spill_dir=tmp_path) as client:
        for A in (ml.from_function(dominant, array.shape), ml.from_array(array, 128, 64)):
            L, report = run(client, ml.linalg.cholesky(A))
            assert_factor(L, array)
            assert report.bytes_spilled > 0
            assert report.peak_memory <= LIMIT
            assert report.steps_redone == 0
    assert not list(tmp_path.iterdir())


def test_room_for_one_step_is_enough():
    array = dominant(*np.ogrid[:192, :192])
    with ml.Client(threads=2, memory=4 * 32 * 32 * 8) as client:
        assert_factor(run(client, ml.linalg.cholesky(ml.from_array(array, 64, 32)))[0], array)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda path: path.unlink(), lambda path: path.write_bytes(b"")],
    ids=["flipped", "deleted", "truncated"],
)
def test_a_damaged_spill_file_is_made_again(small, tmp_path, caplog, damage):
    kept = ml.from_function(dominant, (512, 512), tile=64).persist()
    store = small._session._cluster.actors[-1].core.store
    until(lambda: not any(entry.busy for entry in list(store.entries.values())))
    damage(min(tmp_path.glob("*/*"), key=lambda path: int(path.name)))
    result, report = run(small, kept)
    np.testing.assert_array_equal(result, dominant(*np.ogrid[:512, :512]))
    assert report.steps == 1
    assert "a spilled block is lost" in caplog.text


def test_spill_files_are_private_and_go_with_their_matrix_or_client(small, tmp_path):
    kept = ml.random((512, 512), tile=64).persist()
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o700, 0o600}
    del kept
    until(lambda: not list(tmp_path.glob("*/*")))
    kept = ml.random((512, 512), tile=64).persist()
    small.close()
    assert not list(tmp_path.iterdir())
    del kept


def test_a_full_disk_fails_the_job_and_names_the_folder(small, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    L = ml.linalg.cholesky(ml.from_function(dominant, (900, 900)))
    with monkeypatch.context() as patch:
        patch.setattr(SpillFolder, "write", refuse)
        with pytest.raises(ml.JobFailed, match=f"{re.escape(str(tmp_path))}: No space left"):
            run(small, L)
        assert_serves(small)
    assert_factor(run(small, L)[0], dominant(*np.ogrid[:900, :900]))


def advised_tile(error):
    return int(re.search(r"tile=(\d+)", str(error))[1])


def test_a_step_that_cannot_fit_names_a_tile_that_does(small):
    def square(tile):
        A = ml.ones((600, 600), tile=tile, block=tile)
        return run(small, A @ A)[0]

    with pytest.raises(ml.JobFailed, match=r"memory limit is 1\.05 MB") as caught:
        square(300)
    np.testing.assert_array_equal(square(advised_tile(caught.value)), np.full((600, 600), 600.0))


def test_a_result_too_large_for_the_client_is_refused(client):
    job = client.submit(ml.ones((3_000_000, 3_000_000)))
    with pytest.raises(MemoryError, match=r"72 TB.*write\(\).*persist\(\)"):
        job.result(PATIENCE_S)
    assert job.report.steps == 0


@pytest.mark.parametrize("operation", [ml.linalg.cholesky, lambda A: A @ A], ids=["cholesky", "@"])
def test_a_huge_plan_is_refused_with_a_tile_that_does(operation, monkeypatch):
    with pytest.raises(ValueError, match=r"vertices.*use tile="):
        operation(ml.ones((100_000, 100_000), tile=100))
    # Under a lower limit, the advice is cheap to follow all the way to the graph.
    monkeypatch.setattr("madlinq.plan.program.MAX_VERTICES", 20_000)
    with pytest.raises(ValueError, match="vertices") as caught:
        operation(ml.ones((10_000, 10_000), tile=80))
    advised = operation(ml.ones((10_000, 10_000), tile=advised_tile(caught.value)))
    assert 10_000 < len(advised._expr.stage.body.expand()) <= 20_000
