"""The handshake that opens every connection, with no I/O, and where the token comes from.

Both sides send a hello: magic, version, nonce. The dialler then sends its proof, an HMAC of its
role, both hellos and any TLS certificate. The listener answers a good proof with its own, and a bad
one with zeros, so a stranger who dials learns nothing to test guesses against. Every piece has a
fixed size.
"""

import contextlib
import hmac
import os
import secrets
import struct
import tempfile
from pathlib import Path

PROTOCOL_VERSION = 7
"""Raised whenever a message changes."""

# The newline makes a line-based server answer at once, and so be told from a slow peer.
_MAGIC = b"madlinq\n"
_HELLO = struct.Struct("<8sI32s")
_PROOF_BYTES = 32
_TLS_RECORDS = (b"\x15", b"\x16")


class HandshakeError(Exception):
    """The peer is not one to talk to, and trying again cannot help."""

    def __init__(self, reason: str, reply: bytes = b"") -> None:
        super().__init__(reason)
        self.reply = reply
        """What to send before closing, so that the peer knows too."""


def starts_hello(data: bytes) -> bool:
    return _MAGIC.startswith(data[: len(_MAGIC)])


class Handshake:
    """One side of it: send ``hello``, then :meth:`receive` until ``wanted_bytes`` is 0."""

    def __init__(self, token: str, *, dialler: bool) -> None:
        self.hello = _HELLO.pack(_MAGIC, PROTOCOL_VERSION, secrets.token_bytes(32))
        self.certificate = b""
        """Under TLS, the listener's. The proofs cover it."""
        self._key = token.encode(errors="surrogateescape")
        self._dialler = dialler
        self._heard = b""

    @property
    def wanted_bytes(self) -> int:
        """The most that may be received next. It is 0 only once the peer has proved itself."""
        heard = len(self._heard)
        return _HELLO.size - heard + (_PROOF_BYTES if heard >= _HELLO.size else 0)

    def receive(self, data: bytes) -> bytes:
        """Take some of the peer's bytes, and return what to send in answer."""
        if not 0 < len(data) <= self.wanted_bytes:
            raise ValueError(f"got {len(data)} bytes when at most {self.wanted_bytes} are wanted")
        heard, reply = self._heard + data, b""
        if heard.startswith(_TLS_RECORDS):
            raise HandshakeError(
                "the peer uses TLS and this process does not: give it --tls-ca, or MADLINQ_TLS_CA"
                + ("" if self._dialler else ", and a certificate")
            )
        if not starts_hello(heard):
            raise HandshakeError("the peer does not speak madlinq's protocol")
        if len(heard) == _HELLO.size:
            _, version, _ = _HELLO.unpack(heard)
            if version != PROTOCOL_VERSION:
                raise HandshakeError(
                    f"the peer speaks protocol version {version} and this process speaks "
                    f"{PROTOCOL_VERSION}: install the same madlinq on both"
                )
            if self._dialler:
                reply = self._proof(heard, of_dialler=True)
        elif len(heard) == _HELLO.size + _PROOF_BYTES:
            hello, proof = heard[: _HELLO.size], heard[_HELLO.size :]
            if not hmac.compare_digest(proof, self._proof(hello, of_dialler=not self._dialler)):
                raise HandshakeError(
                    "the peer has a different token: give both the same MADLINQ_TOKEN",
                    b"" if self._dialler else bytes(_PROOF_BYTES),
                )
            if not self._dialler:
                reply = self._proof(hello, of_dialler=False)
        self._heard = heard
        return reply

    def _proof(self, their_hello: bytes, *, of_dialler: bool) -> bytes:
        hellos = self.hello + their_hello if self._dialler else their_hello + self.hello
        role = b"dialler" if of_dialler else b"listener"
        return hmac.digest(self._key, role + hellos + self.certificate, "sha256")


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
