"""TLS for links, with no I/O beyond reading the certificates.

The listener shows a certificate that the dialler's authority signed. Host names are not compared,
since nodes are dialled by whatever address they have. Instead both token proofs cover that
certificate, so a go-between with another one, however well signed, cannot pass the proofs on.
"""

from __future__ import annotations

import contextlib
import os
import ssl
from dataclasses import astuple, dataclass
from typing import Literal

from madlinq.net.auth import HandshakeError, starts_hello

_VARIABLES = ("MADLINQ_TLS_CERT", "MADLINQ_TLS_KEY", "MADLINQ_TLS_CA")
_ALERT = b"\x15\x03\x03\x00\x02\x02\x46"
"""What tells a peer without TLS that we use it: the fatal alert "protocol version"."""
_STRANGER_BYTES = 4 << 10
_TRUSTED_BYTES = 256 << 10


@dataclass(frozen=True)
class TLS:
    """PEM files. Schedulers and nodes need ``cert``; a client needs only ``ca``.

    ``key`` may be left out if it is in ``cert``, and ``ca`` if all show that same certificate.
    """

    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    ca: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not self.cert and (self.key or not self.ca):
            raise ValueError("TLS needs a certificate (--tls-cert), or on a client just --tls-ca")


def resolve_tls(tls: TLS | Literal[False] | None) -> TLS | None:
    """The argument, else what ``MADLINQ_TLS_*`` say. ``False`` stands for none whatever they do."""
    if tls is None:
        paths = [os.environ.get(name) or None for name in _VARIABLES]
        return TLS(*paths) if any(paths) else None
    if tls is not False and not isinstance(tls, TLS):
        raise TypeError(f"tls must be a madlinq.TLS, False or None, not {tls!r}")
    return tls or None


def own_tls(tls: TLS | Literal[False] | None) -> TLS | None:
    """For a cluster that a client starts. A lone ``MADLINQ_TLS_CA`` is for reaching others."""
    found = resolve_tls(tls)
    return found if tls or (found and found.cert) else None


def environment(tls: TLS | None) -> dict[str, str]:
    """The variables that give another process these settings."""
    paths = astuple(tls) if tls else (None,) * len(_VARIABLES)
    return {n: os.path.abspath(p) if p else "" for n, p in zip(_VARIABLES, paths, strict=True)}


def server_context(tls: TLS) -> ssl.SSLContext:
    if not tls.cert:
        raise ValueError("with TLS a scheduler or node needs a certificate: give it --tls-cert")

    def password() -> str:  # Or OpenSSL would ask for it on the terminal.
        raise ValueError(f"the TLS key {tls.key or tls.cert} must not have a password")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    try:
        context.load_cert_chain(tls.cert, tls.key, password)
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            cause = "they are not a PEM certificate and its own key"
        raise ValueError(
            f"cannot use the TLS certificate {tls.cert} with the key in {tls.key or 'it'}: {cause}"
        ) from None
    return context


class Credentials:
    """The files, read once, so that a bad one is reported at the start."""

    def __init__(self, tls: TLS) -> None:
        self._tls = tls
        self._server: ssl.SSLContext | None = None
        self._certificate = b""
        self._client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._client.minimum_version, self._client.check_hostname = ssl.TLSVersion.TLSv1_3, False
        self._client.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            self._client.load_verify_locations(tls.ca or tls.cert)
        except OSError as error:
            cause = "it holds none in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise ValueError(
                f"cannot read a TLS certificate from {tls.ca or tls.cert}: {cause}"
            ) from None

    def load_own(self) -> None:
        """Before listening. A node with a bad certificate could join, but nobody could dial it."""
        self._server = server_context(self._tls)
        near, far = ssl.MemoryBIO(), ssl.MemoryBIO()
        dialler = self._client.wrap_bio(near, far)
        listener = self._server.wrap_bio(far, near, server_side=True)
        try:
            for end in (dialler, listener) * 3:
                with contextlib.suppress(ssl.SSLWantReadError):
                    end.do_handshake()
        except ssl.SSLError as error:
            raise ValueError(
                f"others would refuse the TLS certificate {self._tls.cert}, going by "
                f"{self._tls.ca or 'itself'}: {getattr(error, 'verify_message', error)}"
            ) from None
        self._certificate = dialler.getpeercert(True) or b""

    def cipher(self, *, dialler: bool) -> Cipher:
        if dialler or self._server is None:
            return Cipher(self._client, None)
        return Cipher(self._server, self._certificate)


class Cipher:
    """One end of a TLS stream: read into ``inbox``, ``feed``, and send what ``output`` gives."""

    def __init__(self, context: ssl.SSLContext, own_certificate: bytes | None) -> None:
        self.inbox = memoryview(bytearray(_STRANGER_BYTES))
        self.ready = False
        self._own = own_certificate
        self._fed = False
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._stream = context.wrap_bio(self._in, self._out, server_side=self._own is not None)
        with contextlib.suppress(ssl.SSLWantReadError):
            self._stream.do_handshake()

    @property
    def certificate(self) -> bytes:
        """The listener's, once ``ready``."""
        return self._stream.getpeercert(True) or b"" if self._own is None else self._own

    def trust(self) -> None:
        self.inbox = memoryview(bytearray(_TRUSTED_BYTES))

    def feed(self, nbytes: int) -> None:
        data = self.inbox[:nbytes]
        if not self._fed and starts_hello(bytes(data)):
            raise HandshakeError(
                "this process uses TLS and the peer does not: give both the --tls options, "
                "or neither",
                _ALERT,
            )
        self._fed = True
        self._in.write(data)
        if self.ready:
            return
        try:
            self._stream.do_handshake()
            self.ready = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLCertVerificationError as error:
            raise HandshakeError(
                f"the peer's TLS certificate is not trusted ({error.verify_message}): "
                "see to it that --tls-ca names the authority that signed it",
                self.output(),
            ) from None
        except ssl.SSLError as error:
            cause = (error.reason or str(error)).lower().replace("_", " ")
            raise HandshakeError(f"the TLS handshake failed: {cause}", self.output()) from None

    def read_into(self, buffer: memoryview) -> int:
        """Decrypt as much as has come and fits, and say how much that was."""
        filled = 0
        with contextlib.suppress(ssl.SSLWantReadError):
            while self.ready and filled < len(buffer):
                count: int = self._stream.read(len(buffer) - filled, buffer[filled:])  # type: ignore[assignment, arg-type, unused-ignore]
                if not count:
                    self._in.read()  # The peer has said goodbye, so nothing may pile up after it.
                    break
                filled += count
        return filled

    def seal(self, data: bytes | memoryview) -> bytes:
        if data:
            self._stream.write(data)
        return self.output()

    def output(self) -> bytes:
        return self._out.read()
