"""Nodes beside the workers of one real Dask cluster, which these tests share."""

import os
import runpy
import signal
import threading
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest
from dask import config
from numpy.testing import assert_array_equal

import madlinq as ml
from madlinq.client import transfers

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "recommend_dask.py"
recommend = runpy.run_path(str(EXAMPLE))["recommend"]


def until(condition):
    pause = threading.Event()
    for _ in range(3000):
        if condition():
            return
        pause.wait(0.02)
    raise TimeoutError


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def dask():
    sizes = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(host="127.0.0.1", scheduler_kwargs=quiet, **sizes) as client:
        yield client


@pytest.fixture(scope="module")
def shared(dask):
    with ml.Client.on_dask(dask) as client:
        yield client
        pids = [node.pid for node in client.nodes()]
    assert not any(map(running, pids))
    assert not [x for x in dask.cluster.scheduler.worker_plugins if x.startswith("madlinq")]


@pytest.fixture
def client(dask, shared):
    until(lambda: len(dask.nthreads()) == len(shared.nodes()) == 2)
    return shared


def kill_workers(dask, client, count):
    """Their nannies start others. Returns once the nodes beside them have ended."""
    workers = list(dask.run(os.getpid).values())[:count]
    doomed = [x.pid for pid in workers for x in psutil.Process(pid).children(recursive=True)]
    assert len({node.pid for node in client.nodes()}.intersection(doomed)) == count
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(running, doomed)))


def test_nodes_are_sized_from_workers_and_stay_on_loopback(client):
    assert [(node.threads, node.memory) for node in client.nodes()] == [(1, 600_000_000)] * 2
    addresses = [client.address, *(node.address for node in client.nodes())]
    assert all(address.startswith("127.0.0.1:") for address in addresses)
    with pytest.raises(ValueError, match="scale the Dask cluster"):
        client.scale(3)


def test_partitions_do_not_pass_through_the_client(dask, client, monkeypatch):
    """This process holds both clients and both schedulers, and its sockets count every byte."""
    moved = []

    def counted(method, size):
        def call(self, *arguments):
            result = method(self, *arguments)
            moved.append(size(result, *arguments))
            return result

        return call

    stream = distributed.comm.tcp.IOStream
    for name in ("read_from_fd", "write_to_fd"):
        monkeypatch.setattr(stream, name, counted(getattr(stream, name), lambda n, _: n or 0))
    pushed = counted(transfers.Downloads.pushed, lambda _, __, push: size_of(push))
    monkeypatch.setattr(transfers.Downloads, "pushed", pushed)
    monkeypatch.setattr(transfers.Cut, "run", counted(transfers.Cut.run, size_of))

    x = da.random.default_rng(0).integers(1, 1000, (400_000, 3), chunks=(100_000, 3))
    assert (2 * ml.from_dask(x, tile=150_000).to_dask() - x - x).any().compute() == 0
    A = ml.from_frame(dd.from_dask_array(x, ["i", "j", "x"]), "i", "j", "x", tile=500)
    assert A.to_frame("dask").value.sum().compute() == x[:, 2].sum().compute()
    assert 0 < sum(moved) < x.nbytes / 10
    x.compute()
    assert sum(moved) > x.nbytes / 10


def size_of(push):
    return transfers.blocks.nbytes(transfers.blocks.unpack(push.packed))


@pytest.mark.soak
def test_what_is_lost_is_made_again_or_refused(dask, client):
    x = da.random.default_rng(0).random((40, 6), chunks=(10, 3))
    table = pd.DataFrame({"i": list("abcdef") * 5, "j": range(30), "x": np.arange(30.0)})
    shuffled = dd.from_pandas(table, 3).map_partitions(lambda part: part.sample(frac=1))
    A, S = ml.from_dask(x), ml.from_frame(shuffled, "i", "j", "x")
    changing = ml.from_dask(x.map_blocks(lambda part: part + os.getpid()))
    lent = (A + 1).to_dask()
    lent_changing = ml.from_function(lambda i, j: i + j + os.getpid(), (4, 4)).to_dask()
    kill_workers(dask, client, 2)
    assert_array_equal(lent.compute(), x.compute() + 1)
    assert_array_equal(S.compute().toarray(), table.pivot_table("x", "i", "j", fill_value=0))
    with pytest.raises(ml.InputError, match="came back different"):
        changing.compute()
    with pytest.raises(ml.InputError, match="had to run again, and gave other values"):
        lent_changing.compute()


@pytest.mark.soak
def test_scaling_dask_scales_the_nodes_and_blocks_are_handed_over(dask, client):
    old = set(dask.nthreads())
    pids = ml.from_function(lambda i, j: i * 0 + j * 0 + os.getpid(), (8, 8), tile=2).persist()
    before = pids.compute()
    dask.cluster.scale(3)
    until(lambda: len(client.nodes()) == 3)
    dask.retire_workers(list(old))
    until(lambda: len(client.nodes()) == 1)
    assert_array_equal(pids.compute(), before)  # Made anew, it would hold another process's id.
    dask.cluster.scale(0)
    until(lambda: not dask.cluster.workers)
    dask.cluster.scale(2)


def made_up(request):
    rows = np.random.default_rng(0).integers(1, [60, 200, 6], (2000, 3))
    return dd.from_pandas(pd.DataFrame(rows, columns=["userId", "movieId", "rating"]), 4)


def movielens(request):
    path = request.getfixturevalue("shared_data") / "ratings/ml-latest-small/ratings.csv"
    return dd.read_csv(path, blocksize="600kB")


@pytest.mark.parametrize(
    "source", [made_up, pytest.param(movielens, marks=[pytest.mark.soak, pytest.mark.timeout(300)])]
)
def test_recommender_survives_a_killed_worker(source, request, dask, client, monkeypatch):
    ratings = source(request)
    with ml.Client(), config.set({"scheduler": "threads", "dataframe.shuffle.method": "tasks"}):
        expected = recommend(ratings).compute()
    killed_at = []

    def persist(x, copies=1, **options):
        job = client.submit(x, persist=True, copies=copies, **options)
        until(lambda: job.progress > 0.2 or job.done())
        killed_at.append(job.progress)
        kill_workers(dask, client, 1)
        return job.result()

    monkeypatch.setattr(client, "persist", persist)
    found = recommend(ratings).compute()
    print(f"A worker was killed when the product was {killed_at[0]:.0%} done.")
    assert len(found) == 5 * ratings[ratings.rating >= 3].userId.nunique().compute()
    found, expected = (
        x.sort_values(["userId", "movieId"], ignore_index=True) for x in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.soak
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_round_trip_survives_lost_workers(dask, client, as_frame):
    """The nodes must make blocks again for Dask, while their own job waits for Dask."""
    A = ml.from_function(lambda i, j: i + 2.0 * j, (12, 12), tile=4)
    A = A @ A
    expected = A.compute()
    B = ml.from_frame(A.to_frame("dask")) if as_frame else ml.from_dask(A.to_dask())
    kill_workers(dask, client, 2)
    assert_array_equal((B @ B + A).compute(), expected @ expected + expected)
