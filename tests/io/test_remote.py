"""URLs: in memory and, where they are installed, on SeaweedFS and an emulator of Google's store."""

import io
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from itertools import count
from types import SimpleNamespace

import cloudpickle
import fsspec
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from typer.testing import CliRunner

import madlinq as ml
from benchmarks import seaweed
from madlinq.cli.app import app
from madlinq.io import remote, sources, targets, urls
from madlinq.io.formats import npy, zarr_writer
from madlinq.plan.tokenize import fresh_token
from tests.cluster import rig
from tests.io import servers
from tests.io.savings import as_large

VALUES = np.random.default_rng(0).random((7, 5))
BY_NODES = [".npy", ".zarr"]


@pytest.fixture(scope="module")
def endpoint():
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in seaweed.environment("http://127.0.0.1:1").items():
            patch.setenv(name, value)
        with seaweed.serving() as found:
            yield found


@pytest.fixture
def s3(endpoint, monkeypatch):
    """madlinq goes through a proxy, and ``system`` does not."""
    system, name = seaweed.direct(endpoint), f"{seaweed.BUCKET}/{fresh_token()}"
    with servers.proxy(endpoint) as proxy:
        for variable, value in seaweed.environment(proxy.url).items():
            monkeypatch.setenv(variable, value)
        type(system).clear_instance_cache()
        yield SimpleNamespace(url=f"s3://{name}", system=system, proxy=proxy)
        type(system).clear_instance_cache()


@pytest.fixture
def memory():
    system, url = fsspec.filesystem("memory"), f"memory://{fresh_token()}"
    system.mkdir(url)
    yield SimpleNamespace(url=url, system=system)
    system.rm(url, recursive=True)


@pytest.fixture
def gs(monkeypatch):
    """An emulator of Google's store. These settings leave gcsfs nothing to look for elsewhere."""
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    gcsfs = pytest.importorskip("gcsfs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"endpoint_url": f"http://127.0.0.1:{port}", "token": "anon", "project": "trial"}
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", settings["endpoint_url"])
    monkeypatch.setitem(fsspec.config.conf, "gs", settings)
    with emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="data"):
        system = gcsfs.GCSFileSystem(**settings, use_listings_cache=False)
        yield SimpleNamespace(url=f"gs://data/{fresh_token()}", system=system)
        type(system).clear_instance_cache()


@pytest.fixture(params=["memory", *(pytest.param(x, marks=pytest.mark.soak) for x in ("s3", "gs"))])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PAUSES_S", (0, 0, 0))
    with servers.of_files(tmp_path) as server:
        yield server


def save(folder, suffix, values=VALUES):
    path = folder / f"a{suffix}"
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=values, chunks=(3, 2), compression="gzip")
    elif suffix == ".zarr":
        form = {"shape": values.shape, "dtype": values.dtype, "chunks": (3, 2), "shards": (6, 2)}
        zarr.create_array(path, **form, overwrite=True)[:] = values  # Zarr 3.1.0 spoils data=.
    else:
        ml.from_array(values).write(path)
    return path


def place(store, path):
    for file in [path] if path.is_file() else filter(os.path.isfile, path.rglob("*")):
        store.system.pipe_file(f"{store.url}/{file.relative_to(path.parent)}", file.read_bytes())
    return f"{store.url}/{path.name}"


def names(store):
    return sorted(key.split("/", 2)[2] for key in store.system.find(store.url))


def unaided(store, suffix):
    url = f"{store.url}/a{suffix}"
    if suffix == ".zarr":
        objects = {key[7:]: store.system.cat_file(f"{store.url}/{key}") for key in names(store)}
        kind = zarr.core.buffer.default_buffer_prototype().buffer
        return zarr.open_array({k: kind.from_bytes(x) for k, x in objects.items()}, mode="r")[...]
    file = io.BytesIO(store.system.cat_file(url))
    return np.load(file) if suffix == ".npy" else pq.read_table(file).to_pandas().to_numpy()


@pytest.mark.parametrize("suffix", [*BY_NODES, ".h5", ".npz", ".mtx.gz", ".csv", ".parquet"])
def test_every_format_is_read_and_a_change_is_noticed(store, tmp_path, monkeypatch, suffix):
    as_large(monkeypatch, 200)
    A = ml.read(place(store, save(tmp_path, suffix)), tile=3)
    np.testing.assert_array_equal(A.compute(), VALUES)
    place(store, save(tmp_path, suffix, VALUES[::-1]))
    if suffix in (".npz", ".mtx.gz"):  # The client has unpacked them.
        np.testing.assert_array_equal(A.compute(), VALUES)
    else:
        with pytest.raises(ml.InputError, match="has changed since"):
            A.compute()


def test_a_deleted_chunk_is_not_taken_for_zeros(store, tmp_path):
    A = ml.read(url := place(store, save(tmp_path, ".zarr")))
    store.system.rm_file(f"{url}/c/1/2")
    with pytest.raises(ml.InputError, match="c/1/2: it has changed"):
        A.compute()


def test_folders_and_globs(store):
    for k in (10, 9):
        frame = pd.DataFrame({"x": [k / 2]})
        store.system.pipe_file(f"{store.url}/t/day={k}/p.parquet", frame.to_parquet())
        store.system.pipe_file(f"{store.url}/text/{k}.csv", frame.to_csv(index=False).encode())
    store.system.pipe_file(f"{store.url}/t/_SUCCESS", b"done")
    assert ml.read(f"{store.url}/t/").compute().tolist() == [[4.5, 9], [5, 10]]
    assert ml.read(f"{store.url}/text/*.csv").compute().tolist() == [[4.5], [5]]
    assert ml.read(f"{store.url}/text/?.csv").compute().tolist() == [[4.5]]
    store.system.pipe_file(f"{store.url}/t/_delta_log/0.json", b"{}")
    with pytest.raises(ml.InputError, match="Delta Lake"):
        ml.read(f"{store.url}/t")
    for name in ("none.csv", "none.npy", "none.zarr", "none.h5", "none", "text/*.tsv"):
        with pytest.raises(ml.InputError, match=r"cannot read .*(no file|no such|not a Zarr)"):
            ml.read(f"{store.url}/{name}")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("*.csv", [0]), ("*", [0]), ("**/*.csv", [0]), (".*.csv", [1]), (".copies/*", [2])],
)
def test_a_glob_passes_over_hidden_names_as_on_a_disk(memory, tmp_path, pattern, found):
    for k, name in enumerate(["a.csv", ".a.csv", ".copies/a.csv", ".madlinq-0.tmp/a.csv"]):
        (path := tmp_path / ".t" / name).parent.mkdir(exist_ok=True)
        path.write_text(f"x\n{k}\n")
    for folder in (tmp_path / ".t", place(memory, tmp_path / ".t")):
        assert ml.read(f"{folder}/{pattern}").compute().ravel().tolist() == found


def test_adjacency_lists_are_read_from_a_folder(memory):
    for name, text in {"1.txt": b"1 2 3\n2 3\n", "2.txt": b"3 1\n"}.items():
        memory.system.pipe_file(f"{memory.url}/{name}", text)
    G = ml.read_edges(memory.url, adjacency=True)
    assert G.compute().toarray().tolist() == [[0, 1, 1], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("order", "CF")
def test_a_row_is_never_read_in_pieces(memory, tmp_path, monkeypatch, order):
    np.save(tmp_path / "a.npy", np.asarray(values := np.tile(VALUES, (4, 4)), order=order))
    A, sizes, fetch = ml.read(place(memory, tmp_path / "a.npy"), tile=10), [], remote.fetch
    monkeypatch.setattr(remote, "fetch", lambda *args: sizes.append(len(args[2])) or fetch(*args))
    np.testing.assert_array_equal(A.compute(check=0), values)
    assert sum(sizes) == values.nbytes
    assert len(sizes) <= 7


def test_an_object_reads_as_a_file(memory, monkeypatch):
    monkeypatch.setattr(sources, "_AHEAD_BYTES", (4, 64))
    monkeypatch.setattr(sources, "_REQUEST_BYTES", 20)
    rng = np.random.default_rng(0)
    memory.system.pipe_file(url := f"{memory.url}/a", data := rng.bytes(300))
    with sources.opened(url) as source:
        for start, size in rng.integers(0, (320, 50), (100, 2)).tolist():
            source.file.seek(start)
            assert source.file.read(size) + source.file.read(7) == data[start : start + size + 7]


@pytest.mark.parametrize("suffix", [*BY_NODES, ".parquet"])
def test_each_write_replaces_the_last_and_leaves_nothing_else(store, suffix):
    url = f"{store.url}/a{suffix}"
    for values, tile in [(VALUES, 2), (np.eye(4), 2), (2 * VALUES, 7)]:
        (ml.eye(4, tile=2) if len(values) == 4 else ml.from_array(values, tile=tile)).write(url)
        np.testing.assert_array_equal(unaided(store, suffix), values)
    (ml.read(url) + 1).write(url)
    np.testing.assert_array_equal(ml.read(url).compute(), 2 * VALUES + 1)
    assert names(store) in ([f"a{suffix}"], ["a.zarr/0.0", "a.zarr/zarr.json"])


@pytest.mark.parametrize("part_bytes", [16, 100])
@pytest.mark.parametrize("merges", [False, True])
def test_a_npy_is_joined_from_parts(memory, monkeypatch, part_bytes, merges):
    def merge(self, name, parts):
        assert len(parts) <= 3
        self.pipe_file(name, b"".join(map(self.cat_file, parts)))

    monkeypatch.setattr(targets, "PART_BYTES", part_bytes)
    if merges:
        monkeypatch.setattr(MemoryFileSystem, "merge", merge, raising=False)
        monkeypatch.setattr(targets, "_MOST_JOINED", 3)
    lone = sp.csr_array(([1.0], ([4], [3])), shape=(12, 5))
    for values in (VALUES, lone, VALUES[0], np.ones((0, 3))):
        ml.from_array(values, tile=3).write(f"{memory.url}/a.npy")
        dense = values.toarray() if values is lone else values
        np.testing.assert_array_equal(unaided(memory, ".npy"), dense, strict=True)


def test_a_part_may_cross_more_blocks_than_a_node_holds(memory, monkeypatch):
    monkeypatch.setattr(targets, "PART_BYTES", 250_000)
    values = np.random.default_rng(0).random((200, 700))
    with ml.Client(memory="1MB", threads=1):
        (ml.from_array(values, tile=100) * 2).write(f"{memory.url}/a.npy")
    np.testing.assert_array_equal(unaided(memory, ".npy"), 2 * values)


@pytest.mark.parametrize("suffix", BY_NODES)
def test_a_write_that_fails_at_any_request_leaves_a_whole_result(memory, monkeypatch, suffix):
    """From that request on the store refuses all, as if the writer had been killed."""
    monkeypatch.setattr(targets, "PART_BYTES", 150)
    url, asked, outcomes = f"{memory.url}/a{suffix}", remote.asked, set()
    ml.from_array(VALUES, tile=(4, 5)).write(url)
    before, done = dict(MemoryFileSystem.store), False

    def refusing(function):
        def call(*args):
            if next(allowed, None) is None:
                monkeypatch.setattr(remote, "asked", refused)
            return function(*args)

        return call

    def refused(*_):
        raise OSError("the store is down")

    for name in ("put", "move", "delete"):
        monkeypatch.setattr(targets, name, refusing(getattr(targets, name)))
    for length in range(20):
        allowed = iter(range(length))
        MemoryFileSystem.store.clear()
        MemoryFileSystem.store.update(before)
        try:
            # With one thread, no step of the failed job is still running afterwards.
            with ml.Client(threads=1):
                ml.from_array(-VALUES, tile=(4, 5)).write(url, check=0)
            done = True
        except (OSError, ml.InputError):
            pass
        allowed = iter(range(100))
        monkeypatch.setattr(remote, "asked", asked)
        (sign,) = np.unique(ml.read(url).compute() / VALUES)
        outcomes.add(sign)
        if done:
            break
    assert (done, sign, outcomes) == (True, -1, {1, -1})


@pytest.mark.parametrize("suffix", [*BY_NODES, ".parquet"])
def test_a_failed_job_leaves_the_old_result(store, suffix):
    def entries(i, j):
        if i.max() > 4:
            raise ZeroDivisionError
        return 1.0 * i + j

    ml.from_array(VALUES).write(url := f"{store.url}/a{suffix}")
    before = names(store)
    with pytest.raises(ZeroDivisionError):
        ml.from_function(entries, (7, 5), tile=2, dtype=float).write(url)
    assert [name for name in names(store) if not name.startswith(".madlinq")] == before
    np.testing.assert_array_equal(ml.read(url).compute(), VALUES)


@pytest.mark.parametrize("suffix", [*BY_NODES, ".parquet"])
def test_a_cancelled_write_leaves_the_old_result_and_nothing_else(
    store, tmp_path, monkeypatch, suffix
):
    """Ctrl-C comes when nodes have put some parts in the store, and one is about to put another."""
    ml.from_array(VALUES).write(url := f"{store.url}/a{suffix}")
    before, put_part, parts, ended = names(store), targets.put_part, count(), threading.Event()
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(targets, "PART_BYTES", 80)
    staged, late = [], []

    def interrupting(function, turn):
        def call(*args):
            if next(parts) != turn:
                return function(*args)
            staged.extend(set(names(store)) - set(before))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            try:
                ended.wait(rig.PATIENCE_S)
                return function(*args)
            finally:
                late.append(True)

        return call

    if suffix in BY_NODES:
        monkeypatch.setattr(targets, "put_part", interrupting(put_part, 2))
    else:
        monkeypatch.setattr(pq.ParquetWriter, "write_table", interrupting(lambda *_: None, 0))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ml.Client(threads=1):
            with pytest.raises(KeyboardInterrupt):
                ml.from_array(-VALUES, tile=2).write(url, check=0)
            ended.set()
            rig.until(lambda: late and names(store) == before)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(staged) == (3 if suffix in BY_NODES else 1)
    assert not list(temporary.iterdir())
    np.testing.assert_array_equal(unaided(store, suffix), VALUES)
    if store.url.startswith("s3"):
        assert not store.system.list_multipart_uploads(seaweed.BUCKET)


def test_a_late_step_takes_its_part_back(memory):
    with targets.staged(url := f"{memory.url}/a.npy") as staging:
        pass
    with pytest.raises(ml.InputError, match="same store"):
        npy.write_part.kernel(VALUES, origin=(0, 0), url=url, staging=staging, header=b"")
    assert not names(memory)


def test_zarr_targets(store, tmp_path):
    url = f"{store.url}/a.zarr"
    store.system.pipe_file(f"{url}/c.0.1", b"left by a killed writer")
    ml.eye(4, tile=2).write(url)
    with zarr_writer._locked(url), pytest.raises(ml.InputError, match="another job"):
        ml.ones(3).write(url)
    np.testing.assert_array_equal(unaided(store, ".zarr"), np.eye(4))
    zarr.create_group(tmp_path / "g.zarr").create_array("in/ner", data=VALUES)
    with pytest.raises(ml.InputError, match="not a Zarr array"):
        ml.ones(3).write(group := place(store, tmp_path / "g.zarr"))
    for A in (ml.read(group), ml.read(f"{group}/in/ner")):
        np.testing.assert_array_equal(A.compute(), VALUES)
    zarr.create_array(tmp_path / "b.zarr", data=VALUES, chunks=(2, 2), zarr_format=2)
    ml.ones(3).with_labels(list("xyz")).write(old := place(store, tmp_path / "b.zarr"))
    assert ml.read(old).row_labels.tolist() == list("xyz")
    assert [x for x in names(store) if x.startswith("b.")] == ["b.zarr/c.0", "b.zarr/zarr.json"]


def test_commands_take_urls(store):
    for name, text in {"e/1.csv": b"a,b\nb,c\n", "e/2.csv": b"c,a\n"}.items():
        store.system.pipe_file(f"{store.url}/{name}", b"source,target\n" + text)
    ml.from_array(VALUES[:5]).write(a := f"{store.url}/a.npy")
    for command in (
        ["pagerank", f"{store.url}/e/*.csv", "-o", f"{store.url}/ranks.csv"],
        ["multiply", a, a, "-o", f"{store.url}/c.zarr"],
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output
    np.testing.assert_allclose(ml.read(f"{store.url}/c.zarr").compute(), VALUES[:5] @ VALUES[:5])
    assert store.system.cat_file(f"{store.url}/ranks.csv").count(b"0.333") == 3


@pytest.mark.parametrize("suffix", BY_NODES)
def test_passing_errors_of_a_web_server_are_retried(web, tmp_path, suffix):
    A = ml.read(f"{web.url}/{save(tmp_path, suffix).name}")
    web.fault = servers.once_each(503, "cut", "drop", 429, when=lambda x: x.command == "GET")
    while web.fault.left:
        np.testing.assert_array_equal(A.compute(check=0), VALUES)
    web.fault = lambda request: 500
    with pytest.raises(ml.InputError, match="500"):
        A.compute()


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".parquet", ".h5"])
def test_the_secrets_of_a_url_stay_in_the_client(web, tmp_path, monkeypatch, caplog, suffix):
    as_large(monkeypatch, 200)
    caplog.set_level(logging.DEBUG, "madlinq")
    url = f"{web.url}/{save(tmp_path, suffix).name}?sig=SECRET".replace("//", "//me:SECRET@")
    A = ml.read(url)
    with ml.Client() as client:
        job = client.submit(A)
        np.testing.assert_array_equal(job.result(), VALUES)
    assert all("sig=SECRET" in x.path and x.headers["Authorization"] for x in web.seen)
    web.fault = lambda request: 403
    with pytest.raises(ml.InputError, match="403") as caught:
        ml.read(url)
    said = CliRunner().invoke(app, ["svd", url]).output
    assert "403" in said
    assert caught.value.__context__ is None or "SECRET" not in repr(caught.value.__context__)
    assert "SECRET" not in f"{caught.value} {caplog.text} {said} {job.report}"


@pytest.mark.parametrize(
    "url",
    [
        "s3://id:SEC/RET@b/a.npy",
        "gs://b/a.npy?token=SECRET",
        "zip::http://x:SECRET@127.0.0.1/a.npy",
    ],
)
def test_other_secrets_are_refused_unshown(url):
    for use in (ml.read, ml.read_edges, ml.ones(2).write):
        with pytest.raises(ml.InputError, match=r"credentials|chain") as caught:
            use(url)
        assert "SEC" not in str(caught.value)


def test_names_without_secrets_are_kept():
    for url in ("s3://b/y=202?/m=1/a@b", "abfs://box@account/a", "http://127.0.0.1:1/a@b.npy"):
        assert urls.public(url) == url
    assert urls.public("http://127.0.0.1/a?id=1") != urls.public("http://127.0.0.1/a?id=2")


def test_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ml.InputError, match=r"pip install 'madlinq\[s3\]'"):
        ml.read("s3://bucket/a.npy")


@pytest.mark.soak
@pytest.mark.parametrize("suffix", [*BY_NODES, ".parquet"])
def test_passing_errors_of_s3_are_retried(s3, suffix):
    values = np.random.default_rng(0).random((1500, 1000 if suffix == ".npy" else 100))
    url = f"{s3.url}/a{suffix}"
    s3.proxy.fault = servers.once_each(503, "drop", 500, when=lambda x: x.command == "PUT")
    ml.from_array(values, tile=500).write(url)
    assert len(s3.proxy.fault.left) < 2
    np.testing.assert_array_equal(unaided(s3, suffix), values)
    s3.proxy.fault = servers.once_each("cut", 503, "drop", when=lambda x: "Range" in x.headers)
    for _ in range(2):
        np.testing.assert_array_equal(ml.read(url).compute(), values)
    assert len(s3.proxy.fault.left) < 2


@pytest.mark.soak
@pytest.mark.parametrize("suffix", [*BY_NODES, ".parquet"])
def test_s3_refuses_to_put_a_result_in_place(s3, suffix):
    ml.from_array(VALUES, tile=4).write(url := f"{s3.url}/a{suffix}")
    before = names(s3)
    s3.proxy.fault = lambda x: (
        403 if "x-amz-copy-source" in x.headers and "/0.0" not in x.path else None
    )
    with pytest.raises(ml.InputError, match="cannot write"):
        ml.from_array(-VALUES, tile=4).write(url)
    assert names(s3) == before
    np.testing.assert_array_equal(unaided(s3, suffix), VALUES)


@pytest.mark.soak
def test_credentials_come_from_a_profile_and_are_never_shown(s3, tmp_path, monkeypatch):
    url = place(s3, save(tmp_path, ".npy"))
    profiles = {"right": seaweed.SECRET, "wrong": "another-secret"}
    lines = "[{}]\naws_access_key_id={}\naws_secret_access_key={}\n"
    (tmp_path / "keys").write_text(
        "".join(lines.format(k, seaweed.KEY, x) for k, x in profiles.items())
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "right")
    A = ml.read(url)
    np.testing.assert_array_equal(A.compute(), VALUES)
    plan = cloudpickle.dumps(A._expr.stage.body)
    assert url.encode() in plan
    assert b"dummy" not in plan
    monkeypatch.setenv("AWS_PROFILE", "wrong")
    type(s3.system).clear_instance_cache()
    with pytest.raises(ml.InputError, match="cannot read") as caught:
        A.compute()
    assert "dummy" not in str(caught.value)
    assert "another-secret" not in str(caught.value)


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("suffix", "n", "memory"), [(".zarr", 3200, 10_000_000), (".npy", 4500, 20_000_000)]
)
def test_a_cholesky_beyond_memory_survives_a_killed_node(s3, tmp_path, suffix, n, memory):
    values = np.add.outer(*[np.cos(np.arange(n))] * 2) + 3.0 * n * np.eye(n)
    assert values.nbytes >= 4 * 2 * memory
    source, target = (f"{s3.url}/{name}{suffix}" for name in ("source", "a"))
    if suffix == ".zarr":
        zarr.create_array(tmp_path / "source.zarr", data=values, chunks=(200, 200))
    else:
        np.save(tmp_path / "source.npy", values)
    place(s3, tmp_path / f"source{suffix}")
    killed = []
    with ml.Client(nodes=2, threads=1, memory=memory, spill_dir=tmp_path) as client:
        pids = [node.pid for node in client.nodes()]
        parts = iter(range(1000))

        def kill(request):  # Once part of the factor is written, and most is still to come.
            if request.command == "PUT" and next(parts) == 8:
                os.kill(pids[0], signal.SIGKILL)
                killed.append(pids[0])

        s3.proxy.fault = kill
        ml.linalg.cholesky(ml.read(source)).write(target)
        assert killed
        rig.until(lambda: pids[0] not in [node.pid for node in client.nodes()])
    L = zarr.open_array(target, mode="r")[...] if suffix == ".zarr" else unaided(s3, suffix)
    assert not np.triu(L, 1).any()
    x = np.random.default_rng(0).random(n)
    np.testing.assert_allclose(L @ (x @ L), values @ x, rtol=1e-11, atol=1e-11 * n)
    assert not [name for name in names(s3) if ".madlinq" in name]


def test_a_store_that_denies_access_points_to_the_credentials():
    def request(system, name):
        raise PermissionError("Forbidden")

    with pytest.raises(PermissionError, match="Forbidden; check the credentials"):
        remote.asked("memory://a.npy", request)
