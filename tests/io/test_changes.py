"""A matrix has the values that its file had at the call, or its job says what changed."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import madlinq as ml
from madlinq import mounts
from madlinq.io import fingerprints
from madlinq.io.text.fields import Parser
from tests.io.savings import as_large, dense

zarr = pytest.importorskip("zarr")
VALUES = np.arange(1.0, 25).reshape(6, 4) + 0.5
LAYOUTS = {"3": {}, "2": {"zarr_format": 2}, "sharded": {"shards": (6, 2)}}


@pytest.fixture(params=["disk", "memory"])
def folder(request, tmp_path):
    if request.param == "disk":
        yield tmp_path
        return
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("there is no RAM disk")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


@pytest.mark.parametrize("order", "CF")
def test_a_store_through_an_open_memory_map(folder, order):
    np.save(folder / "a.npy", np.zeros((6, 4), order=order))
    mapped = np.load(folder / "a.npy", "r+")
    mapped[:] = VALUES
    A = ml.read(folder / "a.npy", tile=4, block=3)
    np.testing.assert_array_equal(A[1:].T.compute(), VALUES[1:].T)
    mapped[5, 3] = 0
    with pytest.raises(ml.InputError, match=r"a\.npy: it has changed"):
        A.compute()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [7, 0], ids=["rewritten", "deleted"])
def test_zarr_chunks_that_change(tmp_path, layout, value):
    path = tmp_path / "a.zarr"
    array = zarr.create_array(path, shape=(6, 4), chunks=(3, 2), dtype="f8", **LAYOUTS[layout])
    array[:3] = VALUES[:3]
    A = ml.read(path, tile=2)
    np.testing.assert_array_equal(A.compute(), array[...])
    array[:3, 2:] = value
    with pytest.raises(ml.InputError, match=r"a\.zarr: .*(chunk|folder).* has changed"):
        A.compute()


def test_zarr_chunks_that_change_during_a_job(tmp_path):
    path = str(tmp_path / "a.zarr")
    ml.from_array(VALUES, tile=2).write(path)

    @ml.tile_op(blockwise="elements")
    def meddle(x):
        if np.isin(x, VALUES).all() and x.shape == (2, 2):
            zarr.open_array(path)[...] = -1
        return x

    with ml.Client(threads=1), pytest.raises(ml.InputError, match=r"chunk .* has changed"):
        meddle(ml.read(path, tile=2)).compute()


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mtx", ".csv", ".parquet"])
def test_a_replacement_of_the_same_size_and_date(tmp_path, monkeypatch, suffix):
    old, new = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    ml.from_array(VALUES).write(old)
    ml.from_array(VALUES[::-1]).write(new)
    shutil.copystat(old, new)
    as_large(monkeypatch, 100)
    A = ml.read(old)
    fingerprints.settle(fingerprints.stamp_of(str(old)))
    shutil.copy2(new, old)
    if suffix in (".npz", ".mtx"):  # The client has kept them.
        np.testing.assert_array_equal(dense(A), VALUES)
    else:
        with pytest.raises(ml.InputError, match="has changed"):
            A.compute()


@pytest.mark.parametrize("read", [ml.read, ml.read_edges, ml.read_entries])
def test_a_file_that_changes_during_the_call(saved, monkeypatch, read):
    path, look = saved("5,7,0.5\n8,9,1.5\n"), Parser.__call__

    def meddle(*args):
        path.write_text("5,7,0.25\n8,9,1.25\n")
        return look(*args)

    monkeypatch.setattr(Parser, "__call__", meddle)
    with pytest.raises(ml.InputError, match="has changed"):
        read(path)


def test_parts_that_come_later_are_left_out(saved, any_size):
    folder = saved("1.5,2\n", "t/1.csv").parent
    A = ml.read(folder)
    saved("3.5,4\n", "t/0.csv")
    assert A.compute().tolist() == [[1.5, 2]]


def test_another_machine_may_have_a_copy_from_before_the_call(saved, monkeypatch):
    path = str(saved("1"))
    fingerprints.settle(fingerprints.stamp_of(path))
    before = shutil.copy2(path, path + "1")
    stamp = fingerprints.stamp_of(path)
    assert not stamp.fits(os.stat(before))
    monkeypatch.setattr(mounts, "boot_id", lambda: "another")
    assert stamp.fits(os.stat(before))
    assert not stamp._replace(taken_ns=stamp.ctime_ns).fits(os.stat(before))


@pytest.mark.parametrize("suffix", [".npy", ".zarr", ".csv", ".parquet", ".npz", ".mtx"])
def test_writing_over_the_source(folder, monkeypatch, suffix):
    path = folder / f"a{suffix}"
    ml.from_array(VALUES, tile=3).write(path)
    as_large(monkeypatch, 100)
    A = ml.read(path, tile=3)
    (A @ A.T).write(path)
    np.testing.assert_array_equal(dense(ml.read(path)), VALUES @ VALUES.T)


def test_a_block_that_is_read_again_after_a_loss(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((600, 600)))
    with ml.Client(memory="1MB", threads=1, spill_dir=tmp_path / "spill"):
        kept = (ml.read(tmp_path / "a.npy", tile=100) + 1).persist()
        np.load(tmp_path / "a.npy", "r+")[:] = 5
        for file in (tmp_path / "spill").glob("*/*"):
            file.unlink()
        with pytest.raises(ml.InputError, match="has changed"):
            kept.sum().compute()
