import asyncio
import contextlib
import errno
import socket
import weakref

import numpy as np
import pytest

from madlinq.net import actor, connection, tcp
from madlinq.net.auth import Handshake, route_between
from madlinq.net.core import Closed, Received, Receiving, Sent
from madlinq.net.frames import encode
from madlinq.net.memory import MemoryTransport
from madlinq.net.tcp import TcpTransport, join_address, split_address
from tests.net.rig import Probe, on_both_loops

TCP, ANY_PORT = TcpTransport("secret"), "127.0.0.1:0"
on_both_transports = pytest.mark.parametrize("kind", ["tcp", "memory"])


async def pair(kind="tcp", listen=ANY_PORT):
    transport, listen = (TCP, listen) if kind == "tcp" else (MemoryTransport(), "memory:1")
    server, client = await Probe.up(transport, listen), await Probe.up(transport)
    client.do("dial", server.address)
    return server, client


class Raw:
    """A peer that the test drives by hand."""

    def __init__(self, sock):
        self.sock, self.loop = sock, asyncio.get_running_loop()
        sock.setblocking(False)

    async def write(self, data):
        await self.loop.sock_sendall(self.sock, data)

    async def read(self, size=100):
        with contextlib.suppress(ConnectionResetError):
            return await self.loop.sock_recv(self.sock, size)
        return b""

    async def shake(self, *, dialler):
        handshake = Handshake("secret", dialler=dialler)
        handshake.route = route_between(self.sock.getsockname(), self.sock.getpeername())
        await self.write(handshake.hello)
        while handshake.wanted_bytes:
            await self.write(handshake.receive(await self.read(handshake.wanted_bytes)))


@contextlib.contextmanager
def raw_dialler(server):
    with socket.create_connection(split_address(server.address)) as sock:
        yield Raw(sock)


@contextlib.asynccontextmanager
async def raw_listener():
    client = await Probe.up(TCP)
    with socket.create_server(("127.0.0.1", 0)) as door:
        door.setblocking(False)
        client.do("dial", join_address(*door.getsockname()))
        sock, _ = await asyncio.get_running_loop().sock_accept(door)
    with sock:
        yield client, Raw(sock)


@on_both_transports
@on_both_loops
async def test_messages_arrive_in_order_both_ways(kind):
    server, client = await pair(kind)
    block = np.arange(1 << 20, dtype=float)
    sent = [block if i % 500 == 7 else i for i in range(2000)]
    for message in sent:
        client.do("send", 1, message)
    for message in sent:
        event = await server.next(Received | Receiving)
        while isinstance(event, Receiving):
            event = await server.next(Received | Receiving)
        assert event.link == -1 and np.array_equal(event.message, message)
        assert kind == "tcp" or event.message is message
    server.do("send", -1, "back")
    assert await client.next(Received) == Received(1, "back")


@on_both_loops
async def test_a_block_may_be_overwritten_once_sent():
    server, client = await pair()
    block = np.ones(3 << 20)
    client.do("send", 1, block, "token")
    assert await client.next(Sent) == Sent("token")
    block[:] = 0
    while isinstance(event := await server.next(Received | Receiving), Receiving):
        pass
    assert event.message.all()
    references = [weakref.ref(block), weakref.ref(event.message.base)]
    del block, event
    assert [reference() for reference in references] == [None, None]


@on_both_transports
@pytest.mark.parametrize("how", ["hangup", "close"])
@on_both_loops
async def test_last_words_arrive_before_the_one_closed(kind, how):
    server, client = await pair(kind)
    client.do("send", 1, "bye")
    if how == "hangup":
        client.do("hangup", 1)
    else:
        await client.close()
    assert (await server.next(Received)).message == "bye"
    assert not (await server.next(Closed)).fatal
    server.do("send", -1, "late", "token")
    assert await server.next(Sent) == Sent("token")
    assert client.core.events.empty()


@on_both_transports
@on_both_loops
async def test_a_busy_address_is_named_and_a_freed_one_is_reused(kind):
    server, client = await pair(kind)
    transport = server._transport
    with pytest.raises(OSError, match=f"cannot listen on {server.address}.* in use") as busy:
        await Probe.up(transport, server.address)
    assert busy.value.errno == errno.EADDRINUSE
    client.do("send", 1, "hello")
    await server.next(Received)
    await server.close()
    await client.next(Closed)
    client.do("dial", server.address)
    client.do("send", 2, "lost", "token")
    events = [await client.next(Closed | Sent) for _ in range(2)]
    assert Sent("token") in events and not any(getattr(e, "fatal", False) for e in events)
    assert (await Probe.up(transport, server.address)).address == server.address


@on_both_loops
async def test_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    server, client = await pair(listen="[::1]:0")
    client.do("send", 1, 6)
    assert server.address.startswith("[::1]:") and (await server.next(Received)).message == 6


@pytest.mark.parametrize("address", ["", "host", ":1", "::1:80", "host:x", "host:65536"])
def test_malformed_addresses(address):
    with pytest.raises(ValueError, match="host:port"):
        split_address(address)


@on_both_loops
async def test_hopeless_dials_are_fatal():
    server, client = await Probe.up(TCP, ANY_PORT), await Probe.up(TcpTransport("wrong"))
    for address, reason in [(server.address, "different token"), ("no port", "host:port")]:
        client.do("dial", address)
        closed = await client.next(Closed)
        assert closed.fatal and reason in closed.reason
    assert server.core.events.empty()
    async with raw_listener() as (client, peer):
        await peer.write(b"HTTP/1.1 400 Bad Request\r\n")
        closed = await client.next(Closed)
        assert closed.fatal and "does not speak" in closed.reason


@on_both_loops
async def test_silence_times_out_on_both_sides(monkeypatch):
    monkeypatch.setattr(connection, "HANDSHAKE_TIMEOUT_S", 0.01)
    async with raw_listener() as (client, _):
        closed = await client.next(Closed)
        assert not closed.fatal and "no handshake" in closed.reason
    server = await Probe.up(TCP, ANY_PORT)
    with raw_dialler(server) as peer:
        while await peer.read():
            pass
    assert server.core.events.empty()


@on_both_loops
async def test_strangers_make_room_and_reach_no_core(monkeypatch):
    monkeypatch.setattr(tcp, "MAX_UNAUTHENTICATED", 1)
    monkeypatch.setattr(connection, "HANDSHAKE_TIMEOUT_S", 600)
    server = await Probe.up(TCP, ANY_PORT)
    with raw_dialler(server) as silent:
        await silent.write(b"m")
        assert await silent.read()
        with raw_dialler(server) as rude:
            assert await silent.read() == b""
            await rude.write(b"".join(encode("no handshake")))
            while await rude.read():
                pass
    assert server.core.events.empty()


@on_both_loops
async def test_a_slow_frame_shows_progress_and_a_damaged_one_closes(monkeypatch):
    monkeypatch.setattr(actor, "TICK_S", 0.005)
    server = await Probe.up(TCP, ANY_PORT)
    head, body = encode(np.ones(1000))
    with raw_dialler(server) as peer:
        await peer.shake(dialler=True)
        await peer.write(head)
        assert await server.next(Receiving) == Receiving(-1)
        await peer.write(bytes(len(body)))
        closed = await server.next(Closed)
    assert not closed.fatal and "checksum" in closed.reason


@pytest.mark.parametrize("how", ["hangup", "reset"])
@on_both_loops
async def test_tokens_come_back_from_a_peer_that_stopped_reading(how, monkeypatch):
    monkeypatch.setattr(connection, "LINGER_S", 0.01)
    async with raw_listener() as (client, peer):
        await peer.shake(dialler=False)
        for token in range(3):
            client.do("send", 1, np.zeros(4 << 20), token)
        assert await peer.read() and client.core.events.empty()
        if how == "hangup":
            client.do("hangup", 1)
        else:
            peer.sock.close()
            assert not (await client.next(Closed)).fatal
        assert [(await client.next(Sent)).token for _ in range(3)] == [0, 1, 2]


@on_both_loops
async def test_an_unencodable_message_costs_only_its_link():
    server, client = await pair()
    client.do("send", 1, "first")
    await server.next(Received)
    client.do("send", 1, {1, 2}, "token")
    closed = await client.next(Closed)
    assert closed.fatal and "cannot hold a set" in closed.reason
    assert await client.next(Sent) == Sent("token") and not client.stopped.done()


@on_both_loops
async def test_a_flood_is_held_back_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(actor, "MAILBOX_LIMIT", 10)
    monkeypatch.setattr(actor, "TURN_S", 0)
    server, client = await pair()
    client.request(lambda: [client.core.outbox.send(1, (i, bytes(1000))) for i in range(1000)])
    for i in range(1000):
        while isinstance(event := await server.next(Received | Receiving), Receiving):
            pass
        assert event.message[0] == i and len(server._mailbox) < 100
