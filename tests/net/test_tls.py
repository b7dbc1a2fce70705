import asyncio
import contextlib
import logging
import ssl

import numpy as np
import pytest
import trustme

from madlinq.net import connection, tcp
from madlinq.net.core import Closed, Received, Receiving, Sent
from madlinq.net.tcp import TcpTransport, split_address, split_host
from madlinq.net.tls import TLS, Credentials, resolve_tls, server_context
from tests.net.certificates import issue
from tests.net.relays import relay
from tests.net.rig import Probe, on_both_loops

ANY_PORT = "127.0.0.1:0"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Ours, a sibling from the same authority, and a foreign one."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    ours, sibling = (issue(folder / name, authority=authority) for name in "ab")
    found = {"ours": ours, "sibling": sibling, "foreign": issue(folder / "c")}
    return found | {"none": False, "default": True}


@on_both_loops
async def test_messages_of_all_sizes_cross_and_last_words_arrive(files):
    server = await Probe.up(TcpTransport("secret", files["ours"]), ANY_PORT)
    client = await Probe.up(TcpTransport("secret", TLS(ca=files["ours"].ca)))
    sent = [np.arange(float(n)) for n in (0, 1, 2047, 2048, 2049, 1 << 20, 5)]
    client.do("dial", server.address)
    for message in sent:
        client.do("send", 1, message, "token")
    for message in sent:
        while isinstance(event := await server.next(Received | Receiving), Receiving):
            pass
        assert np.array_equal(event.message, message)
        await client.next(Sent)
    server.do("send", -1, "bye")
    server.do("hangup", -1)
    assert (await client.next(Received)).message == "bye"
    assert not (await client.next(Closed)).fatal


@pytest.mark.parametrize(
    ("listener", "dialler", "token", "reason"),
    [
        ("ours", "none", "secret", "the peer uses TLS and this process does not"),
        ("none", "ours", "secret", "this process uses TLS and the peer does not"),
        ("ours", "default", "secret", "the peer uses TLS with certificates from files"),
        ("default", "ours", "secret", "certificate is not trusted"),
        ("foreign", "ours", "secret", "certificate is not trusted"),
        ("ours", "ours", "wrong", "different token"),
    ],
)
@on_both_loops
async def test_a_mismatch_is_named_and_logged_once(files, caplog, listener, dialler, token, reason):
    caplog.set_level(logging.INFO, "madlinq.net")
    server = await Probe.up(TcpTransport("secret", files[listener]), ANY_PORT)
    client = await Probe.up(TcpTransport(token, files[dialler]))
    for _ in range(3):
        client.do("dial", server.address)
        closed = await client.next(Closed)
        assert closed.fatal and reason in closed.reason
    assert server.core.events.empty()
    assert caplog.text.count("refused 127.0.0.1") == 1


@pytest.mark.parametrize("kind", ["none", "ours"])
async def test_the_path_sees_messages_only_without_tls(files, kind):
    transport, seen, Probe.started = TcpTransport("secret", files[kind]), bytearray(), []
    server, client = await Probe.up(transport, ANY_PORT), await Probe.up(transport)
    between, address = await relay(server.address, seen)
    client.do("dial", address)
    client.do("send", 1, "confidential")
    assert (await server.next(Received)).message == "confidential"
    assert (b"confidential" in seen) == (kind == "none")
    between.close()
    await asyncio.gather(client.close(), server.close())


async def test_another_certificate_of_the_same_authority_cannot_stand_between(files):
    transport, seen, Probe.started = TcpTransport("secret", files["ours"]), bytearray(), []
    server, client = await Probe.up(transport, ANY_PORT), await Probe.up(transport)
    dialling = ssl.create_default_context(cafile=files["ours"].ca)
    serving = server_context(files["sibling"])
    between, address = await relay(server.address, seen, serving=serving, dialling=dialling)
    client.do("dial", address)
    client.do("send", 1, "confidential")
    await client.next(Closed)
    assert b"madlinq" in seen and b"confidential" not in seen and server.core.events.empty()
    between.close()
    await asyncio.gather(client.close(), server.close())


@on_both_loops
async def test_a_stalled_tls_handshake_times_out(files, monkeypatch):
    monkeypatch.setattr(connection, "HANDSHAKE_TIMEOUT_S", 0.01)
    server = await Probe.up(TcpTransport("secret", files["ours"]), ANY_PORT)
    reader, writer = await asyncio.open_connection(*split_address(server.address))
    writer.write(b"\x16\x03\x01")
    # If time runs out before the server has read those bytes, its hang-up is a reset.
    with contextlib.suppress(ConnectionError):
        assert await reader.read() == b""
        writer.close()
        await writer.wait_closed()


@on_both_loops
async def test_a_connection_over_the_limit_is_closed_until_there_is_room(monkeypatch):
    monkeypatch.setattr(tcp, "MAX_AUTHENTICATED", 1)
    transport = TcpTransport("secret")
    server, client = await Probe.up(transport, ANY_PORT), await Probe.up(transport)
    client.do("dial", server.address)
    client.do("send", 1, "first")
    await server.next(Received)
    client.do("dial", server.address)
    closed = await client.next(Closed)
    assert closed.link == 2 and not closed.fatal
    client.do("hangup", 1)
    await server.next(Closed)
    client.do("dial", server.address)
    client.do("send", 3, "third")
    assert (await server.next(Received)).message == "third"


def test_bad_files_are_named(files, tmp_path):
    ours = files["ours"]
    for tls, complaint in [
        (TLS(ca=tmp_path / "absent"), "absent: No such file"),
        (TLS(ca=ours.key), "holds none in PEM"),
        (TLS(ours.cert, files["foreign"].key), "its own key"),
        (TLS(ours.cert, ours.key, files["foreign"].ca), "others would refuse"),
        (TLS(ca=ours.ca), "needs a certificate"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            Credentials(tls).load_own()
    with pytest.raises(ValueError, match="needs a certificate"):
        TLS()


def test_the_environment_is_the_default(monkeypatch):
    assert resolve_tls(None) is True
    monkeypatch.setenv("MADLINQ_TLS_CA", "ca.pem")
    assert resolve_tls(None) == TLS(ca="ca.pem") and resolve_tls(False) is False
    with pytest.raises(TypeError, match="tls must be"):
        resolve_tls("cert.pem")


def test_a_host_may_come_without_a_port():
    given = ["a", "a:1", "::1", "[::1]", "[::1]:2"]
    assert list(map(split_host, given)) == [("a", 0), ("a", 1), ("::1", 0), ("::1", 0), ("::1", 2)]
