"""Temporaries are private and never stay, and hosts that share a disk do each other no harm."""

import fcntl
import os
import signal
import stat
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import madlinq as ml
from madlinq import mounts
from madlinq.io import files
from madlinq.node.disk import SpillFolder, sweep
from tests.cluster.rig import until

pytest.importorskip("zarr")
SUFFIXES = [".npy", ".zarr", ".npz", ".mtx.gz", ".csv", ".parquet"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def mount(monkeypatch, path, kind):
    table = [("/", "ext4"), (str(path)[:-1], "xfs"), (str(path), kind)]
    found = [SimpleNamespace(mountpoint=place, fstype=name) for place, name in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: found)


@pytest.mark.parametrize(("kind", "sync"), [("nfs4", True), ("fuse.x", True), ("ext4", False)])
def test_parts_of_a_shared_file_are_written_exactly(tmp_path, monkeypatch, kind, sync):
    flags, pwrite = set(), os.pwrite

    def spy(descriptor, *args):
        flags.add(fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_DSYNC))
        return pwrite(descriptor, *args)

    mount(monkeypatch, tmp_path, kind)
    monkeypatch.setattr(os, "pwrite", spy)
    ml.ones((3, 3), tile=2).write(tmp_path / "a.npy")
    assert flags == {os.O_WRONLY | os.O_DSYNC * sync}
    assert np.load(tmp_path / "a.npy").tolist() == [[1] * 3] * 3


@pytest.mark.parametrize(
    ("maker", "sweeper", "host", "stays"),
    [
        ("nfs4", "nfs4", "another", True),
        ("nfs4", "ext4", "the server", True),
        ("ext4", "nfs4", "a client", True),
        ("nfs4", "nfs4", "this", False),
        ("ext4", "ext4", "rebooted", False),
    ],
)
def test_only_folders_whose_locks_show_are_swept(
    tmp_path, monkeypatch, maker, sweeper, host, stays
):
    mount(monkeypatch, tmp_path, maker)
    monkeypatch.setattr(mounts, "boot_id", lambda: "this")
    disk = SpillFolder(tmp_path)
    disk.write(0, [memoryview(b"block")])
    sweep(tmp_path)
    (folder,) = tmp_path.iterdir()
    disk.close()
    folder.mkdir()  # With no lock, as it looks from elsewhere or once its node is dead.
    mount(monkeypatch, tmp_path, sweeper)
    monkeypatch.setattr(mounts, "boot_id", lambda: host)
    sweep(tmp_path)
    assert folder.exists() == stays


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_temporary_is_never_more_open_than_its_target(tmp_path, monkeypatch, no_umask, suffix):
    path, modes = tmp_path / f"a{suffix}", []
    ml.ones((2, 2)).write(path)
    assert mode(path) == (0o777 if path.is_dir() else 0o666)
    for each in tmp_path.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)

    def watched(call):
        def spy(*args):
            modes.extend(map(mode, tmp_path.rglob("*")))
            return call(*args)

        return spy

    for name in ("chown", "fsync"):  # Just after each file is made, and once it is full.
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    ml.ones((3, 3)).write(path)
    assert len(modes) >= 4 and {*modes, *map(mode, tmp_path.rglob("*"))} <= {0o600, 0o700}


@pytest.mark.parametrize("allowed", [True, False])
def test_the_group_is_kept_or_gains_nothing(tmp_path, monkeypatch, allowed):
    def refuse(*args):
        raise PermissionError

    groups = {12345} if os.getuid() == 0 else set(os.getgroups()) - {os.getgid()}
    if not groups:
        pytest.skip("the user has only one group")
    (path := tmp_path / "a.npy").touch()
    os.chown(path, -1, group := min(groups))
    path.chmod(0o640)
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    ml.ones(2).write(path)
    assert (path.stat().st_gid == group, mode(path)) == (allowed, 0o640 if allowed else 0o600)


def test_access_lists_are_kept_and_not_inherited(tmp_path):
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    listed, plain, name = tmp_path / "a.npy", tmp_path / "b.npy", "system.posix_acl_access"
    listed.touch()
    plain.touch()
    try:
        os.setxattr(listed, name, acl)
    except (OSError, AttributeError):
        pytest.skip("the file system has no access lists")
    ml.ones(2).write(listed)
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    ml.ones(2).write(plain)
    assert os.getxattr(listed, name) == acl and name not in os.listxattr(plain)


WRITER = """
import os, sys, threading
import madlinq as ml

def entries(i, j):
    if i.max() > 50:
        print(flush=True)
        threading.Event().wait()
    return i + j

def write():
    with ml.Client(memory="1MB", spill_dir="spill", **{options}):
        kept = ml.random((600, 600), tile=100).persist()
        ml.from_function(entries, (100, 100), tile=50).write("a{suffix}")

(thread := threading.Thread(target=write)).start()
thread.join()
"""


@pytest.mark.parametrize(
    ("number", "suffix", "options"),
    [
        (signal.SIGTERM, ".npy", {}),
        (signal.SIGHUP, ".zarr", {"nodes": 1}),
        pytest.param(signal.SIGKILL, ".csv", {}, marks=pytest.mark.soak),
    ],
)
def test_a_signal_leaves_no_temporary_and_no_spill(tmp_path, number, suffix, options):
    command = [sys.executable, "-c", WRITER.format(suffix=suffix, options=options)]
    env = {**os.environ, "PYTHONPATH": os.path.dirname(ml.__path__[0])}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=env,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Even under nohup.
    ) as script:
        try:
            script.stdout.readline()
            assert list(tmp_path.glob(".a*.tmp")) and list(tmp_path.glob("spill/*/*"))
        finally:
            os.killpg(script.pid, number)
        assert script.wait() == -number
        until(lambda: [*os.listdir(tmp_path), *os.listdir(tmp_path / "spill")] == ["spill"])


SWAPPER = """
import os, sys
from madlinq.io import files

def rename(old, new, rename=os.rename, left=[int(sys.argv[1])]):
    rename(old, new)
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), 9)

os.rename, files.exchange.ctypes.CDLL = rename, lambda _: None
with files.replacing(sys.argv[2], folder=True) as temporary:
    os.mkdir(temporary + "/new")
"""


@pytest.mark.parametrize(("renames", "left"), [(1, "old"), (2, "new")])
def test_a_kill_amid_a_swap_of_folders_leaves_one_whole(tmp_path, renames, left):
    (tmp_path / "a" / "old").mkdir(parents=True)
    command = [sys.executable, "-c", SWAPPER, str(renames), tmp_path / "a"]
    # The error stream stays open until the tidying is done.
    assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", left]


@pytest.mark.parametrize("name", ["a.npy", "a.zarr"])
def test_a_read_only_target_is_not_replaced(tmp_path, monkeypatch, name):
    ml.ones(2).write(path := tmp_path / name)
    # Root may write to anything.
    monkeypatch.setattr(os, "access", lambda asked, _: asked != str(path))
    with pytest.raises(ml.InputError, match="it is read-only"):
        ml.zeros(2).write(path)
    assert ml.read(path).compute().tolist() == [1, 1]


def test_the_staging_folder_of_pig_is_tidied_too(tmp_path):
    outputs = pytest.importorskip("madlinq.frames.pig.outputs")
    store, before = outputs.StoreOutput([], tmp_path / "out", ","), set(psutil.Process().children())
    with outputs.publishing([store]):
        (janitor,) = set(psutil.Process().children()) - before
        until(lambda: str(store.staging) in janitor.cmdline())


def test_a_finished_write_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    with files.replacing(str(tmp_path / "a")):
        assert set(psutil.Process().children()) - before
    assert set(psutil.Process().children()) <= before
