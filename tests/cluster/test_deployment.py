"""TLS, addresses, settings and messages, as someone who sets a cluster up meets them."""

import asyncio
import logging
import socket
import ssl
import subprocess
from argparse import Namespace
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest
from typer.testing import CliRunner

import madlinq as ml
from madlinq.cli.app import app
from madlinq.dashboard.access import link
from madlinq.net import auth
from madlinq.net import messages as m
from madlinq.net.core import Closed, Notify, Received, Start
from madlinq.net.tcp import join_address, split_address
from madlinq.net.tls import environment
from madlinq.net.wire import Opaque
from madlinq.node import command as command
from madlinq.node.daemon import NodeCore
from madlinq.node.notices import Stopped
from tests.cluster.rig import PATIENCE_S, assert_factor, assert_serves, source, until
from tests.net.certificates import issue
from tests.ports import reserve_port


@pytest.fixture
def tls(tmp_path):
    return issue(tmp_path / "tls", "localhost", "127.0.0.1")


def test_a_node_waits_for_its_head_and_all_speak_tls(processes, tls):
    address = f"127.0.0.1:{reserve_port()}"
    settings = {"MADLINQ_ADDRESS": address, "MADLINQ_THREADS": "1", "MADLINQ_NAME": "early"}
    settings |= {"MADLINQ_ADVERTISE": "127.0.0.2", "MADLINQ_MEMORY": "64MiB", **environment(tls)}
    early = processes.python("-m", "madlinq.node", env=settings, stderr=subprocess.PIPE)
    waiting = f"waiting for the scheduler at {address}: cannot connect: Connection refused"
    assert waiting in early.stderr.readline()
    flags = ["--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca, "--threads", 1]
    head = processes.python("-m", "madlinq.node", "--head", "--listen", address, *flags)
    assert address in head.stdout.readline() and "https://" in head.stdout.readline()
    with ml.Client(address, tls=ml.TLS(ca=tls.ca)) as client:
        until(lambda: len(client.nodes()) == 2)
        (node,) = (node for node in client.nodes() if node.name == "early")
        assert node.address.startswith("127.0.0.2:") and node.memory == 64 << 20
        assert_serves(client)
    status = CliRunner().invoke(app, ["status", "--address", address, "--tls-ca", str(tls.ca)])
    assert status.exit_code == 0 and "early" in status.output
    status = CliRunner().invoke(app, ["status", "--address", address])
    assert status.exit_code == 1 and "the peer uses TLS" in status.output
    with pytest.raises(ConnectionError, match="the peer uses TLS"):
        ml.Client(node.address)


def test_local_nodes_use_tls_and_ignore_another_clusters_addresses(tls, monkeypatch):
    monkeypatch.setenv("MADLINQ_ADVERTISE", "127.0.0.2")
    monkeypatch.setenv("MADLINQ_NODES", "1")
    monkeypatch.setenv("MADLINQ_MEMORY", "64MiB")
    with ml.Client(threads=1, tls=tls) as client:
        (node,) = client.nodes()
        assert node.address.startswith("127.0.0.1:") and node.memory == 64 << 20
        assert_serves(client)
        with pytest.raises(ConnectionError, match="the peer uses TLS"):
            ml.Client(client.address)


async def test_the_dashboard_has_the_clusters_certificate(tls):
    async with ml.Scheduler(tls=tls) as scheduler, aiohttp.ClientSession() as session:
        trust = ssl.create_default_context(cafile=tls.ca)
        assert scheduler.dashboard_url.startswith("https://")
        assert (await session.get(scheduler.dashboard_url, ssl=trust)).ok


async def test_a_dashboard_on_localhost_is_shown_by_the_name_in_its_certificate(tmp_path):
    tls = issue(tmp_path / "tls", "localhost")
    async with ml.Scheduler(tls=tls, dashboard="localhost:0") as s, aiohttp.ClientSession() as web:
        trust = ssl.create_default_context(cafile=tls.ca)
        assert (await web.get(s.dashboard_url, ssl=trust)).ok


@pytest.mark.parametrize(
    ("flags", "bound", "warns"),
    [
        (["--advertise", "head.example"], "127.0.1.1:7400", True),
        (["--listen", "head.example:7400"], "127.0.1.1:7400", True),
        (["--advertise", "head.example"], "192.0.2.1:7400", False),
        (["--advertise", "localhost"], "127.0.0.1:7400", False),
        ([], "127.0.0.1:7400", False),
    ],
)
def test_a_head_whose_name_stands_for_loopback_says_so(flags, bound, warns, caplog):
    command._note_reach(
        command._parser().parse_args(["--head", *flags], Namespace(tls=True)), bound
    )
    assert ("other machines cannot reach it as head.example" in caplog.text) == warns


@pytest.mark.parametrize("before", [(), (m.Define(1, Opaque(None)),)], ids=["idle", "unsealing"])
def test_a_dismissed_node_stops_and_has_lost_nothing(before, caplog):
    caplog.set_level(logging.INFO, "madlinq.node")
    node = NodeCore("head:1", m.NodeInfo("n", "", 1, 1, 1 << 20), disk=None)
    node.handle(Start("n:1"), 0.0)
    link = node.uplink.link
    commands = [*node.handle(Received(link, m.Batch((m.Welcome("e"), *before, m.Dismiss()))), 0.0)]
    commands += node.handle(Closed(link, "head:1: the peer closed the connection", False), 0.0)
    assert Notify(Stopped()) in commands
    assert "left the scheduler" in caplog.text and "lost" not in caplog.text


async def test_the_advertised_name_is_in_the_addresses():
    async with ml.Scheduler(advertise="head.example", dashboard="0.0.0.0:0") as scheduler:
        host, port = split_address(scheduler.address)
        async with ml.AsyncClient(f"127.0.0.1:{port}") as client:
            assert client.dashboard_url == scheduler.dashboard_url
            assert host == urlsplit(client.dashboard_url).hostname == "head.example"


def test_a_link_under_tls_keeps_the_name_that_the_certificate_is_for():
    assert link("https://0.0.0.0:9/", "token", "localhost:8").startswith("https://localhost:9/?")


async def test_nodes_on_ipv6_and_on_addresses_of_their_own():
    if not socket.has_dualstack_ipv6():
        pytest.skip("no IPv6")
    port = reserve_port()
    async with (
        ml.Scheduler("[::1]:0", dashboard=None) as s,
        ml.Node(s.address, threads=1),
        ml.Node(s.address, threads=1, advertise=f"127.0.0.3:{port}"),
        ml.Node(s.address, threads=1, advertise="localhost", listen="127.0.0.1"),
        ml.AsyncClient(s.address) as client,
    ):
        addresses = [split_address(node.address) for node in client.nodes()]
        assert [host for host, _ in addresses] == ["::1", "127.0.0.3", "localhost"]
        assert addresses[1][1] == port
        assert_factor(await client.compute(ml.linalg.cholesky(source("both", 32, 32))))


async def test_a_node_waits_for_its_heads_name(monkeypatch, caplog):
    resolve, failures = socket.getaddrinfo, [socket.gaierror(-2, "Name not known")]

    def flaky(*arguments, **options):
        if failures:
            raise failures.pop()
        return resolve(*arguments, **options)

    async with ml.Scheduler(dashboard=None) as scheduler:
        monkeypatch.setattr(socket, "getaddrinfo", flaky)
        async with ml.Node(scheduler.address, threads=1):
            assert f"{scheduler.address}: Name not known" in caplog.text


async def test_another_version_is_named_on_both_sides(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "madlinq.net")
    with monkeypatch.context() as patch:
        patch.setattr(auth, "PROTOCOL_VERSION", 99)
        hello = auth.Handshake("any", dialler=False).hello

    async def newer(reader, writer):
        writer.write(hello)
        await reader.readexactly(len(hello))
        writer.close()

    async with await asyncio.start_server(newer, "127.0.0.1", 0) as server:
        address = join_address(*server.sockets[0].getsockname())
        with pytest.raises(ConnectionError, match=f"^cannot join {address}: the peer speaks .* 99"):
            await ml.Node(address, threads=1).start()
    async with ml.Scheduler(dashboard=None) as scheduler:
        reader, writer = await asyncio.open_connection(*split_address(scheduler.address))
        writer.write(hello)
        await reader.read()
        writer.close()
    assert "protocol version 99" in caplog.text


def test_a_busy_port_is_named_once(processes):
    with socket.create_server(("127.0.0.1", 0)) as door:
        busy = join_address(*door.getsockname())
        for flags in (["--listen", busy], ["--listen", "127.0.0.1:0", "--node-listen", busy]):
            head = processes.python("-m", "madlinq.node", "--head", *flags, stderr=subprocess.PIPE)
            errors = head.communicate(timeout=PATIENCE_S)[1]
            assert errors.count(f"cannot listen on {busy}: Address already in use") == 1
            assert head.returncode == 1 and "Traceback" not in errors


def test_a_head_whose_scheduler_stops_on_an_error_exits(processes):
    program = (
        "from madlinq.scheduler.core import SchedulerCore; SchedulerCore.on_tick = None; "
        "import madlinq.node.__main__"
    )
    flags = ("--head", "--listen", "127.0.0.1:0", "--threads", 1)
    head = processes.python("-c", program, *flags, stderr=subprocess.PIPE)
    assert "the scheduler stopped on an error" in head.communicate(timeout=PATIENCE_S)[1]
    assert head.returncode == 1


def test_a_path_that_a_node_cannot_see_is_named(cluster, tmp_path):
    np.save(path := tmp_path / "a.npy", np.eye(4))
    A = ml.read(path)
    path.unlink()
    with pytest.raises(ml.InputError, match=r"a\.npy.*a node cannot see it") as caught:
        cluster.compute(A.sum())
    assert any(node.name in note for node in cluster.nodes() for note in caught.value.__notes__)


def test_flags_come_before_the_environment_and_a_node_ignores_the_heads(monkeypatch):
    for name, value in {"THREADS": "3", "NAME": "n", "DASHBOARD_NAME": "a,b"}.items():
        monkeypatch.setenv(f"MADLINQ_{name}", value)
    head = command._parse(command._parser(), ["--head", "--threads", "0"])
    assert (head.threads, head.name, head.dashboard_name) == (0, "n", ["a", "b"])
    node = command._parse(command._parser(), ["--join", "127.0.0.1:1"])
    assert (node.threads, node.dashboard_name) == (3, [])
