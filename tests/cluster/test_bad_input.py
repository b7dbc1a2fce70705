"""Truncated, garbled and oversized input: for the decoder, and for a cluster at work."""

import contextlib
import random
import socket
import ssl
from urllib.parse import urlsplit

import psutil
import pytest
from msgspec.structs import replace

import madlinq as ml
from madlinq.net import messages as m
from madlinq.net.auth import Encryption, Handshake, resolve_token, route_between
from madlinq.net.frames import Decoder, FrameError
from madlinq.net.tcp import MAX_UNAUTHENTICATED, split_address
from madlinq.net.tls import environment
from madlinq.net.wire import Opaque
from tests.cluster.rig import PATIENCE_S, assert_factor, gated_cholesky, pids, sign, source, until
from tests.net import damage
from tests.net.certificates import issue

GROWTH_BYTES = 40 << 20
OPENINGS = [
    m.Join(m.NodeInfo("made up", "127.0.0.1:0", 1, 1, 1), "", ()),
    m.Hello("client:made up", "", (), ()),
    m.Watch("made up", 1, "running", 0.0),
    m.Crashed("made up", 1, "", ()),
    m.Want(((0, 0, 0, 0),)),
    m.Offer("client:made up"),
    m.Push((0, 0, 0, 0), None, None),
]


@pytest.mark.parametrize("spoil", damage.REFUSED + damage.UNFINISHED)
def test_the_decoder_gives_what_came_before_the_damage_and_nothing_else(spoil):
    for seed in range(60):
        rng, decoder, got, refused = random.Random(seed), Decoder(), [], False
        good = [damage.sample(rng) for _ in range(rng.randrange(3))]
        stream = memoryview(b"".join(good) + spoil(rng, damage.sample(rng)))
        try:
            while stream:
                step = rng.choice([1, 39, 41, 5000, 100_000])
                got += decoder.feed(stream[:step])
                stream = stream[step:]
        except FrameError:
            refused = True
        assert refused == (spoil in damage.REFUSED), seed
        assert list(map(damage.frame, got)) == good[: len(got)], seed
        assert refused or (decoder.mid_frame and len(got) == len(good)), seed


class Tripwire:
    """Unpickling it leaves a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return sign, (self.path,)


def mistyped(rng, good):
    """Sound checksums around a message with a field of the wrong type."""
    message = rng.choice(OPENINGS)
    field = rng.choice([name for name in message.__struct_fields__ if name != "packed"])
    return damage.frame(replace(message, **{field: rng.choice([b"7", [[]], {1: 2}])}))


@contextlib.contextmanager
def connected(address, context=None, token=None):
    plain = socket.create_connection(split_address(address), PATIENCE_S)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with plain, context.wrap_socket(plain) if context else plain as sock:
        if token:
            encryption = Encryption.FILES if context else Encryption.AUTOMATIC
            handshake = Handshake(token, dialler=True, encryption=encryption)
            handshake.route = route_between(sock.getsockname(), sock.getpeername())
            if context:
                handshake.secured(sock.getpeercert(True))
            sock.sendall(handshake.hello)
            while handshake.wanted_bytes:
                sock.sendall(handshake.receive(sock.recv(handshake.wanted_bytes)))
        yield sock


def send_all(sock, data, hang_up):
    """Return once the other end has closed."""
    try:
        sock.sendall(data)
        if hang_up:
            sock.shutdown(socket.SHUT_WR)
        while sock.recv(1 << 16):
            pass
    except TimeoutError:
        raise
    except OSError:
        pass  # It closed first.


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
def test_a_job_ends_right_while_every_port_gets_bad_input(
    processes, gate, tmp_path, monkeypatch, secure
):
    context, rng, token = None, random.Random(secure), resolve_token(None)
    if secure:
        tls = issue(tmp_path)
        for name, value in environment(tls).items():
            monkeypatch.setenv(name, value)
        context = ssl.create_default_context(cafile=tls.ca)
        context.check_hostname = False
    head, address = processes.head(threads=1)
    bait = damage.frame(m.Define(1, Opaque(Tripwire(tmp_path / "unpickled"))))

    def barrage(count):
        for _ in range(count):
            port, trusted = rng.choice(ports), rng.random() < 0.6
            spoil = rng.choice([*damage.REFUSED, *damage.UNFINISHED, mistyped])
            data = rng.choice([b"", bait]) + spoil(rng, damage.sample(rng))
            layer = context if trusted or rng.random() < 0.5 else None
            if not trusted:
                data = rng.choice([b"", Handshake("other", dialler=True).hello, b"\x16"]) + data
            with connected(port, layer, token if trusted else None) as sock:
                send_all(sock, data, hang_up=not trusted or spoil in damage.UNFINISHED)
            with connected(dashboard) as sock:
                send_all(sock, data, hang_up=True)

    with ml.Client(address) as client:
        (node,) = until(client.nodes)
        ports, dashboard = [address, node.address], urlsplit(client.dashboard_url).netloc
        job = client.submit(gated_cholesky(source("both"), gate.path))
        gate.reached()
        barrage(5)
        watched = [psutil.Process(pid) for pid in (head.pid, node.pid)]
        before = [(process.memory_info().rss, process.num_fds()) for process in watched]

        def assert_bounded():
            for process, (rss, _) in zip(watched, before, strict=True):
                assert process.memory_info().rss < rss + GROWTH_BYTES

        with contextlib.ExitStack() as held:
            for port in ports:
                for _ in range(8):
                    sock = held.enter_context(connected(port, context, token))
                    sock.sendall(damage.promised(rng, b"x"))
                for _ in range(MAX_UNAUTHENTICATED + 20):
                    held.enter_context(connected(port))
            barrage(150)
            assert_bounded()
        gate.open()
        barrage(50)
        assert_factor(job.result(PATIENCE_S))
        assert_bounded()
        until(lambda: all(p.num_fds() <= n + 2 for p, (_, n) in zip(watched, before, strict=True)))
        assert pids(client) == {node.pid} and not job.report.steps_redone
    assert not (tmp_path / "unpickled").exists()
