"""Which client ``compute()`` runs on."""

import asyncio
import gc
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import madlinq as ml
from madlinq.client import current_client, defaults, likely_cluster


def test_a_client_is_the_default_from_opening_to_closing():
    fallback, jobs = current_client(), []
    with closing(ml.Client(threads=1)) as client:
        client._session.on_submit = jobs.append
        assert (ml.ones(3) + 1).sum().compute() == 6 and len(jobs) == 1
    assert current_client() is fallback


def test_the_latest_open_client_wins_in_whatever_order_they_close():
    a, b, c = (ml.Client(threads=threads) for threads in (1, 2, 3))
    with closing(a), closing(b), closing(c):
        b.close()
        assert current_client() is c and likely_cluster() == c._session.cluster
        c.close()
        assert current_client() is a and likely_cluster() == a._session.cluster


def test_with_puts_a_client_first_and_the_outermost_closes_it():
    with closing(ml.Client(threads=1)) as a, closing(ml.Client(threads=1)) as b:
        with a:
            with a:
                assert current_client() is a
            assert current_client() is a and not a._session.closed
        assert current_client() is b and a._session.closed


def test_a_client_may_stand_aside_until_it_is_entered():
    with ml.Client(threads=1) as usual:
        aside = ml.Client(threads=1, set_as_default=False)
        assert current_client() is usual
        with aside:
            assert current_client() is aside
        assert current_client() is usual and aside._session.closed


def test_a_thread_keeps_its_own_client_and_else_shares_the_latest():
    with ThreadPoolExecutor(1) as thread:
        thread.submit(current_client).result()  # The one made on demand never outranks another.
        with closing(ml.Client(threads=1)) as mine:
            assert thread.submit(current_client).result() is mine
            with closing(thread.submit(ml.Client, threads=1).result()) as theirs:
                assert thread.submit(current_client).result() is theirs
                assert current_client() is mine
            assert thread.submit(current_client).result() is mine


def test_a_client_that_failed_or_closed_is_neither_the_default_nor_kept():
    with ml.Client(threads=1) as client:
        with pytest.raises(ValueError, match="not an address"):
            ml.Client("nowhere")
        closed = ml.Client(threads=1)
        closed.close()
        closed = weakref.ref(closed)
        gc.collect()
        assert current_client() is client and closed() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_inherit_the_default():
    with closing(ml.Client(threads=1)) as client, closing(ml.Client(nodes=0)) as idle:
        job = idle.submit(ml.ones(2))
        if not (child := os.fork()):
            status = 1
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                assert defaults.clients.innermost(ml.Client) is None
                for call in (client.published, lambda: client.scale(1), job.result, job.cancel):
                    with pytest.raises(RuntimeError, match="forked child"):
                        call()
                client.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0 and current_client() is idle
        assert not job.done()


def test_a_spill_folder_stays_where_it_was_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ml.Client(nodes=0, spill_dir="spill"):
        monkeypatch.chdir("spill")
    assert list(tmp_path.rglob("spill")) == [tmp_path / "spill"]


async def test_an_async_client_is_planned_for_but_takes_no_blocking_call():
    with closing(ml.Client(threads=1)) as client:
        other = await ml.AsyncClient(threads=3).start()
        try:
            assert likely_cluster() == other._session.cluster
            assert current_client() is await asyncio.to_thread(current_client) is client
        finally:
            await other.close()
        assert likely_cluster() == client._session.cluster
