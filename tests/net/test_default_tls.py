"""Encryption with no set-up, on loopback. tests/cluster/test_hosts.py has it between hosts."""

import asyncio
import ssl
import subprocess
import sys

import pytest

from madlinq.net import connection, tls
from madlinq.net.auth import route_between
from madlinq.net.core import Closed, Received
from madlinq.net.tcp import TcpTransport, split_address
from tests.net.relays import relay, swapping, trusting_any
from tests.net.rig import Probe, on_both_loops


@pytest.fixture
def far(monkeypatch):
    """Every connection passes for one between two machines."""
    monkeypatch.setattr(connection, "route_between", lambda *ends: b"")


@pytest.fixture
async def ends():
    Probe.started = []
    yield pair
    await asyncio.gather(*(probe.close() for probe in Probe.started))


async def pair(listener=True, dialler=True):
    server = await Probe.up(TcpTransport("secret", listener), "127.0.0.1:0")
    return server, await Probe.up(TcpTransport("secret", dialler))


def confide(client, address):
    client.do("dial", address)
    client.do("send", 1, "confidential")


def test_only_loopback_has_a_route_and_both_ends_agree_on_it():
    a, b = ("127.0.0.1", 1), ("127.0.1.1", 2)
    assert route_between(a, b) == route_between(("::ffff:127.0.1.1", 2, 0, 0), a) != b""
    assert route_between(a, b) != route_between(a, ("127.0.1.1", 3))
    assert route_between(("::1", 1, 0, 0), ("::1", 2, 0, 0))
    for host in ("192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "fe80::1%eth0", "0.0.0.0"):
        assert route_between(a, (host, 2)) == b""


@pytest.mark.parametrize("settings", [(True, True), (True, False), (False, True)])
async def test_a_direct_loopback_link_is_plain(ends, settings, monkeypatch):
    monkeypatch.delattr(tls, "Cipher")
    server, client = await ends(*settings)
    confide(client, server.address)
    assert (await server.next(Received)).message == "confidential"


@pytest.mark.parametrize("encrypted", [True, False])
async def test_between_machines_the_path_sees_nothing_unless_both_opt_out(ends, far, encrypted):
    (server, client), seen = await ends(encrypted, encrypted), bytearray()
    between, address = await relay(server.address, seen)
    confide(client, address)
    assert (await server.next(Received)).message == "confidential"
    assert (b"confidential" in seen) == (b"madlinq\n" in seen) == (not encrypted)
    between.close()


@on_both_loops
async def test_a_tunnel_with_both_mouths_on_loopback_carries_tls():
    (server, client), seen = await pair(), bytearray()
    between, address = await relay(server.address, seen)
    confide(client, address)
    assert (await server.next(Received)).message == "confidential"
    assert b"madlinq\n" in seen and b"confidential" not in seen
    between.close()
    await asyncio.gather(client.close(), server.close())
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


@pytest.mark.parametrize("way", ["far", "tunnel"])
@pytest.mark.parametrize(
    ("listener", "reason"),
    [(True, "the peer uses TLS and this"), (False, "this process uses TLS and the peer does not")],
)
async def test_one_side_cannot_opt_out_for_both(ends, request, way, listener, reason):
    if way == "far":
        request.getfixturevalue("far")
    (server, client), seen = await ends(listener, not listener), bytearray()
    between, address = await relay(server.address, seen)
    confide(client, address)
    closed = await client.next(Closed)
    assert closed.fatal and reason in closed.reason
    assert b"confidential" not in seen and server.core.events.empty()
    between.close()


@pytest.mark.parametrize("onward", ["TLS", "plain"])
async def test_a_go_between_with_its_own_certificate_is_refused(ends, far, onward):
    (server, client), seen = await ends(), bytearray()
    contexts = swapping() | ({} if onward == "TLS" else {"dialling": None})
    between, address = await relay(server.address, seen, **contexts)
    confide(client, address)
    await client.next(Closed)
    assert b"madlinq\n" in seen and b"confidential" not in seen and server.core.events.empty()
    between.close()


async def test_only_tls_1_3_is_spoken(ends):
    server, _ = await ends()
    place, older = split_address(server.address), trusting_any()
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((ssl.SSLError, ConnectionError)):
        await asyncio.open_connection(*place, ssl=older)
    _, writer = await asyncio.open_connection(*place, ssl=trusting_any())
    assert writer.get_extra_info("ssl_object").version() == "TLSv1.3"
    writer.transport.abort()


def test_loopback_makes_no_certificate_and_making_one_writes_no_file():
    program = """
import asyncio, resource, sys
from madlinq.cli.status_query import inquire
from madlinq.net.tls import self_signed
from madlinq.scheduler.service import Scheduler

async def main():
    async with Scheduler(token="t") as scheduler:
        await inquire(scheduler.address, "t")

asyncio.run(main())
assert "cryptography" not in sys.modules
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
assert self_signed()[1]
"""
    subprocess.run([sys.executable, "-B", "-c", program], check=True)


def test_opting_out_is_explicit_and_a_flag_beats_a_variable(monkeypatch):
    assert tls.resolve_tls(tls.tls_from_flags(False)) is True
    assert tls.resolve_tls(tls.tls_from_flags(True)) is False
    with pytest.raises(ValueError, match="cannot go with"):
        tls.tls_from_flags(True, ca="ca.pem")
    monkeypatch.setenv("MADLINQ_TLS", "0")
    assert tls.resolve_tls(None) is tls.own_tls(None) is False and tls.resolve_tls(True) is True
    monkeypatch.setenv("MADLINQ_TLS_CA", "ca.pem")
    with pytest.raises(ValueError, match="unset one"):
        tls.resolve_tls(None)
    monkeypatch.setenv("MADLINQ_TLS", "off")
    with pytest.raises(ValueError, match="must be 0 or 1"):
        tls.resolve_tls(None)
    monkeypatch.setenv("MADLINQ_TLS", "1")
    assert tls.own_tls(None) is True


@pytest.mark.parametrize("setting", [True, False, tls.TLS("/cert.pem")])
def test_a_child_process_gets_its_parents_setting(monkeypatch, setting):
    monkeypatch.setenv("MADLINQ_TLS", "0")
    monkeypatch.setenv("MADLINQ_TLS_CA", "ca.pem")
    for name, value in tls.environment(setting).items():
        monkeypatch.setenv(name, value)
    assert tls.resolve_tls(None) == setting
