"""The handshake that opens every connection, with no I/O, and where the token comes from.

Both sides send a hello: magic, version, nonce, Python, encryption and route. The dialler then sends
its proof, an HMAC of its role, both hellos and any TLS certificate. The listener answers a good
proof with its own, and a bad one with zeros, so a stranger who dials learns nothing to test guesses
against. Every piece has a fixed size.

A link stays in plain text only if both sides have turned TLS off, or if both see the same route:
they are then the two ends of one loopback connection, with no tunnel or relay between them.
"""

import contextlib
import enum
import hashlib
import hmac
import ipaddress
import os
import secrets
import socket
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

PROTOCOL_VERSION = 7
"""Raised whenever a message changes."""

# The newline makes a line-based server answer at once, and so be told from a slow peer.
_MAGIC = b"madlinq\n"
_PREFIX = struct.Struct("<8sI")
"""What the hellos of all versions begin with."""
_HELLO = struct.Struct("<8sI32s2sB16s")
_PROOF_BYTES = 32
_TLS_RECORDS = (b"\x15", b"\x16")
_PYTHON = bytes(sys.version_info[:2])
_ANY_PYTHON = bytes(2)

ONLY_WE_USE_TLS = (
    "this process uses TLS and the peer does not: give both the same --tls options, "
    "or both --no-tls"
)
_ONLY_THEY_USE_TLS = (
    "the peer uses TLS and this process does not: give both the same --tls options, "
    "or both --no-tls"
)
_ONLY_THEY_HAVE_FILES = (
    "the peer uses TLS with certificates from files, and this process has none: "
    "give it --tls-ca or MADLINQ_TLS_CA, and a node also a certificate"
)


class Encryption(enum.IntEnum):
    OFF = 0
    AUTOMATIC = 1
    """TLS with a certificate that the listener made, on all but direct loopback connections."""
    FILES = 2
    """TLS with the user's certificates, on every connection."""


class HandshakeError(Exception):
    """The peer is not one to talk to, and trying again cannot help."""

    def __init__(self, reason: str, reply: bytes = b"") -> None:
        super().__init__(reason)
        self.reply = reply
        """What to send before closing, so that the peer knows too."""


def starts_hello(data: bytes) -> bool:
    return _MAGIC.startswith(data[: len(_MAGIC)])


def starts_tls(data: bytes) -> bool:
    return data.startswith(_TLS_RECORDS)


def route_between(*ends: tuple[Any, ...]) -> bytes:
    """What both ends of a loopback connection call it, from their addresses. Else it is empty."""
    places = []
    for host, port, *_ in ends:
        ip = ipaddress.ip_address(host)
        ip = getattr(ip, "ipv4_mapped", None) or ip
        if not ip.is_loopback:
            return b""
        places.append((str(ip), port))
    return hashlib.sha256(ascii((socket.gethostname(), sorted(places))).encode()).digest()[:16]


class Handshake:
    """One side of it: send ``hello``, then :meth:`receive` until ``wanted_bytes`` is 0.

    If ``wants_tls`` turns true on the way, start TLS, call :meth:`secured`, and begin again.
    ``any_python`` is for a process that neither sends nor receives functions.
    """

    def __init__(
        self,
        token: str,
        *,
        dialler: bool,
        encryption: Encryption = Encryption.OFF,
        any_python: bool = False,
    ) -> None:
        self.dialler, self.encryption = dialler, encryption
        self.route = b""
        """From :func:`route_between`. Set it before the hello is sent."""
        self.wants_tls = False
        self._key = token.encode(errors="surrogateescape")
        self._python = _ANY_PYTHON if any_python else _PYTHON
        self._start = _MAGIC, PROTOCOL_VERSION, secrets.token_bytes(32), self._python, encryption
        self._certificate = self._heard = b""

    @property
    def hello(self) -> bytes:
        return _HELLO.pack(*self._start, self.route)

    @property
    def wanted_bytes(self) -> int:
        """The most that may be received next. It is 0 only once the peer has proved itself."""
        heard = len(self._heard)
        return _HELLO.size - heard + (_PROOF_BYTES if heard >= _HELLO.size else 0)

    def secured(self, certificate: bytes) -> None:
        """The link is under TLS from now on, and the proofs cover the listener's certificate."""
        self._certificate = certificate

    def receive(self, data: bytes) -> bytes:
        """Take some of the peer's bytes, and return what to send in answer."""
        if not 0 < len(data) <= self.wanted_bytes:
            raise ValueError(f"got {len(data)} bytes when at most {self.wanted_bytes} are wanted")
        heard, reply = self._heard + data, b""
        self._check_protocol(heard)
        if len(heard) == _HELLO.size:
            python, encryption, route = _HELLO.unpack(heard)[3:]
            self._check_python(python)
            self.wants_tls = not self._private_enough(encryption, route)
            if self.wants_tls:
                heard = b""
            elif self.dialler:
                reply = self._proof(heard, of_dialler=True)
        elif len(heard) == _HELLO.size + _PROOF_BYTES:
            hello, proof = heard[: _HELLO.size], heard[_HELLO.size :]
            if not hmac.compare_digest(proof, self._proof(hello, of_dialler=not self.dialler)):
                between = ", or a go-between shows its own certificate" if self._certificate else ""
                raise HandshakeError(
                    f"the peer has a different token{between}: give both the same MADLINQ_TOKEN",
                    b"" if self.dialler else bytes(_PROOF_BYTES),
                )
            if not self.dialler:
                reply = self._proof(hello, of_dialler=False)
        self._heard = heard
        return reply

    def _check_protocol(self, heard: bytes) -> None:
        if starts_tls(heard):
            off = self.encryption == Encryption.OFF
            raise HandshakeError(_ONLY_THEY_USE_TLS if off else _ONLY_THEY_HAVE_FILES)
        if not starts_hello(heard):
            raise HandshakeError("the peer does not speak madlinq's protocol")
        if len(heard) >= _PREFIX.size:
            _, version = _PREFIX.unpack_from(heard)
            if version != PROTOCOL_VERSION:
                raise HandshakeError(
                    f"the peer speaks protocol version {version} and this process speaks "
                    f"{PROTOCOL_VERSION}: install the same madlinq on both"
                )

    def _check_python(self, theirs: bytes) -> None:
        """Functions travel as bytecode, which crashes any other Python than their own."""
        ours = self._python
        if theirs != ours and _ANY_PYTHON not in (theirs, ours):
            raise HandshakeError(
                f"the peer runs Python {theirs[0]}.{theirs[1]} and this process runs Python "
                f"{ours[0]}.{ours[1]}: functions cannot pass between them, so use the same on both"
            )

    def _private_enough(self, theirs: int, route: bytes) -> bool:
        """False if both must go over to TLS. It raises if one of them would not."""
        ours = self.encryption
        if ours != theirs == Encryption.FILES:
            raise HandshakeError(_ONLY_THEY_HAVE_FILES)
        if theirs != ours == Encryption.FILES:
            raise HandshakeError(
                "this process uses TLS with certificates from files, and the peer has none: "
                "give both the same --tls options"
            )
        # Off loopback our route is empty, and so equals none that a hello can hold.
        if self._certificate or route == self.route or ours == theirs == Encryption.OFF:
            return True
        if ours != theirs:
            raise HandshakeError(_ONLY_THEY_USE_TLS if ours == Encryption.OFF else ONLY_WE_USE_TLS)
        return False

    def _proof(self, their_hello: bytes, *, of_dialler: bool) -> bytes:
        hellos = self.hello + their_hello if self.dialler else their_hello + self.hello
        role = b"dialler" if of_dialler else b"listener"
        return hmac.digest(self._key, role + hellos + self._certificate, "sha256")


def resolve_token(token: str | None) -> str:
    """The argument, else ``MADLINQ_TOKEN``, else the user's token file, made on first use."""
    if token is None:
        token = os.environ.get("MADLINQ_TOKEN") or _read_token_file()
    if not token:
        raise ValueError("the token is empty")
    return token


def _read_token_file() -> str:
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "madlinq", "token")
    if not path.exists():
        try:
            _make_token_file(path)
        except OSError as error:
            raise OSError(
                error.errno, f"cannot make {path} ({error.strerror}): set MADLINQ_TOKEN instead"
            ) from error
    if path.stat().st_mode & 0o077:
        raise PermissionError(f"other users have access to {path}: run chmod 600 on it")
    token = path.read_text(encoding="utf-8").strip()
    if not token:
        raise ValueError(f"{path} is empty: delete it, and a new token is made")
    return token


def _make_token_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_hex(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        # Unlike a rename, a link never replaces: of several first users one wins, and all read it.
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
