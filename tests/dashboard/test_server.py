"""The dashboard's API and guards, on servers that these tests start on loopback."""

import asyncio
import contextlib
import json
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import aiohttp
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

import madlinq as ml
from madlinq.dashboard import access
from madlinq.scheduler.http import listener, server
from tests.cluster.rig import PATIENCE_S
from tests.net.relays import trusting_any

PATHS = ("", "health", "metrics", "api/status", "api/jobs/1")
TOKEN = "the cluster's secret"


def at(url, path):
    return url.replace("?", f"{path}?")


async def get(url, method="GET", **options):
    async with aiohttp.request(method, url, **options) as response:
        return response.status, await response.text()


async def connect(url):
    return await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)


async def last_words(reader):
    """All that comes before the server hangs up, which is a reset if it has left bytes unread."""
    try:
        return await asyncio.wait_for(reader.read(), PATIENCE_S)
    except ConnectionResetError:
        return b""


@pytest.fixture(autouse=True)
def _connections_outlast_the_tests(monkeypatch):
    monkeypatch.setattr(listener, "CONNECTION_S", 2 * PATIENCE_S)


@pytest.fixture
async def scheduler():
    async with ml.Scheduler(token=TOKEN) as scheduler:
        yield scheduler


@pytest.fixture
def off_loopback(monkeypatch):
    """127.0.0.1 passes for an address that other machines can reach."""
    for module in (access, server):
        monkeypatch.setattr(module, "is_loopback", lambda host: False)


async def test_the_api_and_the_metrics_agree_with_the_job(scheduler):
    name = 'a "node"\\\n} 1'
    async with (
        ml.Node(scheduler.address, threads=1, name=name, token=TOKEN),
        ml.AsyncClient(scheduler.address, token=TOKEN) as client,
    ):
        A = ml.random((60, 60), seed=0, tile=20)
        job = await client.submit(A @ (A + 1), name="square")
        await job
        url = client.dashboard_url
        assert url == scheduler.dashboard_url
        health, metrics, status, detail = [(await get(at(url, path)))[1] for path in PATHS[1:]]
        assert (await get(at(url, "api/jobs/2")))[0] == (await get(at(url, "../x")))[0] == 404
    assert json.loads(health) == {"status": "ok", "nodes": 1}
    (summary,) = json.loads(status)["jobs"]
    assert (summary["name"], summary["state"], summary["progress"]) == ("square", "done", 1)
    assert (summary["steps"], summary["vertices"]) == (job.report.steps, job.report.vertices)
    assert [band["node"] for band in json.loads(detail)["timeline"]] == [name]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["madlinq_published", "lost"] == samples["madlinq_jobs_waiting",] == 0
    assert samples["madlinq_steps_total",] == job.report.steps
    assert samples["madlinq_jobs_total", "done"] == samples["madlinq_node_threads", name] == 1


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "PATCH"])
async def test_it_is_read_only(scheduler, method):
    assert (await get(at(scheduler.dashboard_url, "api/status"), method, data=b"x"))[0] == 405


async def test_a_foreign_host_name_is_refused(scheduler):
    hosts = {"localhost:8000": 200, "[::1]:1": 200, "127.0.0.1": 200, "LOCALHOST.": 200}
    foreign = ("example.test", "localhost.example.test", "127.0.0.1.example.test", "a@localhost")
    for host, status in (hosts | dict.fromkeys((*foreign, "192.0.2.1"), 403)).items():
        answer = await get(at(scheduler.dashboard_url, "health"), headers={"Host": host})
        assert answer[0] == status, host


def test_no_address_goes_without_a_key():
    for host in ("127.0.0.1", "0.0.0.0", "::", "192.0.2.1", "2001:db8::1"):
        assert not access.Access(host, TOKEN, ()).admits("")
    key = access.read_key(TOKEN)
    assert (
        access.link("http://0.0.0.0:9/", TOKEN, "192.0.2.1:8") == f"http://192.0.2.1:9/?token={key}"
    )
    assert access.link("https://[::]:9/", TOKEN, "[::1]:8") == f"https://[::1]:9/?token={key}"


async def test_off_loopback_it_is_https_by_any_name(off_loopback):
    async with ml.Scheduler(token=TOKEN) as scheduler:
        url, options = scheduler.dashboard_url, {"ssl": trusting_any()}
        assert url.startswith("https://")
        assert (await get(url, headers={"Host": "alias.test"}, **options))[0] == 200
        assert (await get(url.partition("?")[0], **options))[0] == 401
        with pytest.raises(aiohttp.ClientError):
            await get(url.replace("https", "http"))


async def test_embedded_clients_have_keys_of_their_own():
    async with ml.AsyncClient(threads=1) as one, ml.AsyncClient(threads=1) as other:
        (root, _), (_, key) = (client.dashboard_url.split("?") for client in (one, other))
        assert (await get(root))[0] == (await get(f"{root}?{key}"))[0] == 401
        assert (await get(root + "health"))[0] == (await get(one.dashboard_url))[0] == 200


async def test_every_page_but_health_needs_the_key(off_loopback, caplog):
    async with (
        ml.Scheduler(token=TOKEN, tls=False, dashboard_names=["head.test"]) as scheduler,
        ml.AsyncClient(scheduler.address, token=TOKEN) as client,
    ):
        root, key = client.dashboard_url.split("?token=")
        assert client.dashboard_url == scheduler.dashboard_url
        for path in PATHS:
            for wrong in ({}, {"token": "é"}, {"token": key[:-1]}, {"token": TOKEN}):
                assert (await get(root + path, params=wrong))[0] == (401, 200)[path == "health"]
        assert (await get(client.dashboard_url))[0] == 200
        for host, status in (("head.test:1", 200), ("192.0.2.1", 200), ("other.test", 403)):
            headers = {"Authorization": f"Bearer {key}", "Host": host}
            answer = await get(root + "api/status", headers=headers)
            assert answer[0] == status and key not in answer[1] and TOKEN not in answer[1]
        with pytest.raises(ConnectionError, match="different token"):
            await ml.AsyncClient(scheduler.address, token=key).start()
        with caplog.at_level("DEBUG"):
            reader, writer = await connect(root)
            writer.write(f"GET /?token={key} HTTP/9\r\n\r\n".encode())
            assert b" 400 " in await reader.read()
            writer.close()
        assert key not in caplog.text


@pytest.mark.parametrize("tls", [False, True])
async def test_the_oldest_connection_makes_room(off_loopback, tls):
    async with ml.Scheduler(token=TOKEN, tls=tls) as scheduler:
        url = scheduler.dashboard_url
        assert url.startswith("https:") == tls
        silent = [await connect(url) for _ in range(listener.MAX_CONNECTIONS + 5)]
        assert (await get(at(url, "health"), ssl=trusting_any()))[0] == 200
        for reader, _ in silent[:5]:
            assert await last_words(reader) == b""
        assert not silent[-1][0].at_eof()
        for _, writer in silent:
            writer.close()


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        (b"GET / HTTP/1.1\r\nHost: loc", b""),
        (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n" + b"A: b\r\n" * 100 + b"\r\n", b"400"),
    ],
    ids=["unfinished", "long", "many headers"],
)
async def test_a_request_beyond_the_limits_is_cut_off(scheduler, monkeypatch, request_, answer):
    if not answer:
        monkeypatch.setattr(listener, "CONNECTION_S", 0.05)
    reader, writer = await connect(scheduler.dashboard_url)
    writer.write(request_)
    assert (await last_words(reader))[9:12] == answer
    writer.close()


async def test_tls_over_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    authority, theirs = trustme.CA(), ssl.create_default_context()
    ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("::1").configure_cert(ours)
    authority.configure_trust(theirs)
    async with ml.Scheduler(dashboard="[::1]:0", dashboard_ssl=ours) as scheduler:
        assert scheduler.dashboard_url.startswith("https://[::1]:")
        with pytest.raises(aiohttp.ClientError):
            await get(scheduler.dashboard_url.replace("https", "http"))
        async with aiohttp.ClientSession() as session:
            assert (await session.get(at(scheduler.dashboard_url, "health"), ssl=theirs)).ok


async def test_a_busy_port_is_named_and_none_is_allowed(scheduler):
    busy = urlsplit(scheduler.dashboard_url).netloc
    with pytest.raises(OSError, match=f"cannot serve the dashboard on {busy}: Address already"):
        await ml.Scheduler(dashboard=busy).start()
    async with ml.Scheduler(dashboard=None) as bare, ml.AsyncClient(bare.address) as client:
        assert bare.dashboard_url is None and client.dashboard_url is None


async def test_a_clients_own_dashboard_ends_with_it():
    async with ml.AsyncClient(threads=1) as client:
        await client.compute(ml.ones(3))
        url = client.dashboard_url
        assert url == client.dashboard_url
        assert json.loads((await get(at(url, "api/status")))[1])["job_counts"]["done"] == 1
        reader, writer = await connect(url)
        await get(at(url, "health"))
    assert await reader.read() == b""
    writer.close()
    with pytest.raises(RuntimeError, match="closed"):
        client.dashboard_url  # noqa: B018


@pytest.mark.parametrize("own", [False, True])
async def test_health_ends_with_a_scheduler_that_stops_on_an_error(scheduler, own):
    async with ml.AsyncClient(threads=1) if own else contextlib.nullcontext() as client:
        host = client._session if own else scheduler
        url = at((client if own else scheduler).dashboard_url, "health")
        actor = host._cluster.actors[0] if own else host._actor
        assert (await get(url))[0] == 200
        actor.request(lambda: 1 / 0)
        await asyncio.wait([host._dashboard._serving], timeout=PATIENCE_S)
        with pytest.raises(aiohttp.ClientConnectorError):
            await get(url)


def test_a_program_that_never_asks_pays_nothing():
    program = (
        "import sys, psutil, madlinq as ml; ml.ones(3).compute(); "
        "assert not [m for m in sys.modules if m.startswith(('aiohttp', 'madlinq.dashboard'))]; "
        "assert not psutil.Process().net_connections()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
