"""What holds for writing in every format."""

import errno
import os
import shutil

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import madlinq as ml
from madlinq import io
from madlinq.io.formats import npy, zarr_writer
from madlinq.ops.programs.sources import upload
from madlinq.plan.layout import Axis
from tests.io.savings import dense, labels_of

zarr = pytest.importorskip("zarr")
LOAD = {".npy": np.load, ".zarr": lambda path: zarr.open_array(path)[...], ".mtx": scipy.io.mmread}
VALUES = np.random.default_rng(0).random((7, 5))
COMPLEX = (VALUES + 1j * VALUES[::-1]).astype(np.complex64)

streamed = pytest.mark.parametrize("suffix", [".npy", ".zarr"])
every_format = pytest.mark.parametrize("suffix", list(LOAD))


@pytest.fixture
def path(tmp_path, suffix):
    return tmp_path / f"a{suffix}"


def load(path):
    return LOAD[path.suffix](path)


def names(path):
    return os.listdir(path.parent)


@streamed
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: ml.from_array(VALUES), VALUES),
        (lambda: ml.from_array(VALUES, tile=(4, 3), block=2), VALUES),
        (lambda: ml.from_array(VALUES, tile=3, block=2), VALUES),
        (lambda: ml.from_array(VALUES, tile=4, block=2)[1:, 1:], VALUES[1:, 1:]),
        (lambda: ml.from_array(COMPLEX, tile=4, block=(2, 1)).H, COMPLEX.conj().T),
        (lambda: ml.from_array(VALUES > 0.5, tile=4), VALUES > 0.5),
        (lambda: ml.from_array(sp.eye_array(5, dtype=int), tile=2), np.eye(5, dtype=int)),
        (lambda: ml.from_array(VALUES[:, 0], tile=4, block=2), VALUES[:, 0]),
        (lambda: ml.from_array(VALUES, tile=4).max(axis=0), VALUES.max(axis=0)),
        (lambda: ml.from_array(VALUES, tile=4).max(), VALUES.max()),
        (lambda: ml.zeros((3, 4), tile=2), np.zeros((3, 4))),
        (lambda: ml.ones((0, 4)), np.ones((0, 4))),
    ],
    ids=[
        "whole",
        "tiled",
        "uneven",
        "slice",
        "adjoint",
        "bool",
        "sparse",
        "vector",
        "row",
        "scalar",
        "zeros",
        "nothing",
    ],
)
def test_others_read_what_was_written(path, make, expected):
    make().write(path)
    np.testing.assert_array_equal(load(path), expected, strict=True)
    np.testing.assert_array_equal(ml.read(path, tile=3).compute(), expected, strict=True)
    assert names(path) == [path.name]


@every_format
def test_onto_the_file_being_read(path):
    ml.from_array(VALUES, tile=2).write(path)
    (2 * ml.read(path, tile=2).T).write(path)
    np.testing.assert_array_equal(load(path), 2 * VALUES.T)


@every_format
def test_a_failed_job_leaves_the_old_file(path):
    def entries(i, j):
        if np.max(i) == 5:
            raise KeyError("no such entry")
        return i + j

    ml.from_array(VALUES).write(path)
    with pytest.raises(KeyError, match="no such entry"):
        ml.from_function(entries, (6, 6), tile=2).write(path)
    np.testing.assert_array_equal(load(path), VALUES)
    assert names(path) == [path.name]


@pytest.mark.parametrize(
    ("suffix", "op"), [(".npy", npy.write_npy), (".zarr", zarr_writer.write_zarr)]
)
def test_a_step_may_repeat_and_never_revives_a_cancelled_write(path, op):
    axis = Axis.regular(2, 2, 2)
    stage = io.write(upload(np.eye(2), axis, axis), 2, path).stage
    rounds = stage.body.rounds(*stage.inputs)
    params = next(rounds).exprs[0].stage.body.params["params"]
    assert [op.kernel(np.eye(2), origin=(0, 0), **params) for _ in range(2)] == [4, 4]
    assert len(names(path)) == 1 and not path.exists()
    rounds.close()
    with pytest.raises(ml.InputError, match="cannot see the temporary"):
        op.kernel(np.eye(2), origin=(0, 0), **params)
    assert names(path) == []


@pytest.mark.parametrize(("suffix", "call"), [(".npy", "pwrite"), *((s, "fsync") for s in LOAD)])
def test_a_disk_that_fills(path, call, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    ml.from_array(VALUES).write(path)
    monkeypatch.setattr(os, call, full)
    with pytest.raises(OSError, match=f"cannot write .*{path.name}: No space") as caught:
        ml.ones((4, 4), tile=2).write(path)
    assert caught.value.errno == errno.ENOSPC
    np.testing.assert_array_equal(load(path), VALUES)
    assert names(path) == [path.name]


def test_too_little_room_is_found_before_computing(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="takes 128 bytes, and the disk has 100 free"):
        ml.from_function(lambda i, j: 1 // 0, (4, 4)).write(tmp_path / "a.npy")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.txt", r"none of \.mtx"), ("no/a.npy", "no directory"), ("d.npy", "not a regular file")],
)
def test_bad_targets(tmp_path, name, cause):
    (tmp_path / "d.npy").mkdir()
    with pytest.raises(ml.InputError, match=f"{name}: .*{cause}"):
        ml.ones(2).write(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "cause"), [("a.txt", "no rows"), ("b.npy", "No such"), ("d.mtx", "directory")]
)
def test_bad_sources(tmp_path, name, cause):
    (tmp_path / "a.txt").touch()
    (tmp_path / "d.mtx").mkdir()
    with pytest.raises(ml.InputError, match=f"{name}: .*{cause}"):
        ml.read(tmp_path / name)


@every_format
def test_links_and_permissions_are_kept(path):
    ml.ones((1, 1)).write(path)
    path.chmod(0o700)
    (link := path.with_stem("link")).symlink_to(path)
    ml.from_array(VALUES).write(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o700
    np.testing.assert_array_equal(load(path), VALUES)


def test_file_to_file_on_node_processes(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES))
    with ml.Client(nodes=2, threads=1):
        ml.read(tmp_path / "a.npy", tile=4, block=2).write(tmp_path / "b.zarr")
        (-ml.read(tmp_path / "b.zarr").T).write(tmp_path / "c.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), -VALUES.T)


@pytest.mark.parametrize("suffix", [".npz", ".zarr", ".csv", ".parquet"])
def test_labels_of_dtype_object(tmp_path, suffix):
    path, mixed = tmp_path / f"A{suffix}", [7, "a"]
    for given, wanted in [
        ([-3, np.int32(7)], [-3, 7]),
        ([1, 2**63 + 1], [1, 2**63 + 1]),
        (mixed, mixed if suffix == ".zarr" else ["7", "a"]),
    ]:
        labels = np.array(given, object)
        ml.eye(2, sparse=suffix == ".parquet").with_labels(labels, labels).write(path)
        A = ml.read(path)
        assert A.row_labels.tolist() == A.col_labels.tolist() == wanted
    if suffix != ".zarr":
        with pytest.raises(ml.InputError, match="would be the same"):
            ml.eye(2).with_labels(None, np.array([1, "1"], object)).write(path)


@pytest.mark.parametrize(
    ("suffix", "sparse"), [(".zarr", False), (".parquet", False), (".parquet", True)]
)
def test_floats_and_dates_come_back_as_labels(tmp_path, suffix, sparse):
    path, values = tmp_path / f"A{suffix}", np.array([[1.0, 2], [3, 4]])
    dates = np.array(["1960-02-03", "2021-03-05T07:08:09.123456789"], "M8[ns]")
    for rows, cols in [
        (np.float32([2.1, 10]), dates),
        (dates.astype("M8[10s]"), np.array([1, np.nan])),
        (dates.astype("M8[D]"), dates.astype("M8[Y]")),
    ]:
        A = ml.from_array(sp.csr_array(values) if sparse else values)
        A.with_labels(rows, cols).write(path)
        back = ml.read(path)
        np.testing.assert_array_equal(back.row_labels, rows, strict=True)
        np.testing.assert_array_equal(back.col_labels, cols, strict=True)
    np.testing.assert_array_equal(dense(back), values)


def test_labels_of_pandas_and_of_parts_that_differ(tmp_path):
    pd = pytest.importorskip("pandas")
    days = np.array(["2020-01-01", "2020-01-02"], "M8[ns]")
    pd.DataFrame(np.eye(2), days, days).to_parquet(tmp_path / "a.parquet")
    assert labels_of(ml.read(tmp_path / "a.parquet")) == [days.tolist()] * 2
    for name, labels in [("a", np.float32([0.5])), ("b", [0.1])]:
        ml.ones(1).with_labels(labels).write(tmp_path / f"{name}.parquet")
    assert ml.read(tmp_path).row_labels.tolist() == [0.5, 0.1]


def test_a_table_that_could_not_be_read_is_not_written(tmp_path):
    with pytest.raises(ml.InputError, match="missing label"):
        ml.eye(2, sparse=True).with_labels([None, None]).write(tmp_path / "a.csv")
    with pytest.raises(ml.InputError, match="the same name"):
        ml.eye(2).with_labels(None, ["a", "a"]).write(tmp_path / "a.parquet")
