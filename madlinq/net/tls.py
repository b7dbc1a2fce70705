"""TLS for links, with no I/O beyond reading the certificates.

The listener shows a certificate: one that it made itself, or one that the dialler's authority
signed. Host names are not compared, since nodes are dialled by whatever address they have. Instead
both token proofs cover that certificate, so a go-between with another one, however well signed,
cannot pass the proofs on.

A setting is a ``TLS`` for the user's files, ``True`` for the default, or ``False`` for plain text.
"""

from __future__ import annotations

import contextlib
import functools
import os
import ssl
from dataclasses import astuple, dataclass

from madlinq.net.auth import ONLY_WE_USE_TLS, HandshakeError, starts_hello

_SWITCH = "MADLINQ_TLS"
_VARIABLES = ("MADLINQ_TLS_CERT", "MADLINQ_TLS_KEY", "MADLINQ_TLS_CA")
_ALERT = b"\x15\x03\x03\x00\x02\x02\x46"
"""What tells a peer without TLS that we use it: the fatal alert "protocol version"."""
_STRANGER_BYTES = 4 << 10
_TRUSTED_BYTES = 256 << 10


@dataclass(frozen=True)
class TLS:
    """PEM files, to use in place of the certificates that madlinq makes for itself.

    Schedulers and nodes need ``cert``; a client needs only ``ca``.
    ``key`` may be left out if it is in ``cert``, and ``ca`` if all show that same certificate.
    """

    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    ca: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not self.cert and (self.key or not self.ca):
            raise ValueError("TLS needs a certificate (--tls-cert), or on a client just --tls-ca")


def resolve_tls(tls: TLS | bool | None) -> TLS | bool:
    """The argument, else what ``MADLINQ_TLS`` and ``MADLINQ_TLS_*`` say."""
    if isinstance(tls, TLS | bool):
        return tls
    if tls is not None:
        raise TypeError(f"tls must be a madlinq.TLS, True, False or None, not {tls!r}")
    switch = os.environ.get(_SWITCH, "").strip()
    if switch not in ("", "0", "1"):
        raise ValueError(f"{_SWITCH} must be 0 or 1, not {switch!r}")
    paths = [os.environ.get(name) or None for name in _VARIABLES]
    if switch == "0" and any(paths):
        raise ValueError(f"{_SWITCH}=0 turns TLS off, yet {_SWITCH}_* name certificates: unset one")
    return TLS(*paths) if any(paths) else switch != "0"


def tls_from_flags(
    off: bool, cert: str | None = None, key: str | None = None, ca: str | None = None
) -> TLS | bool | None:
    """What ``--no-tls`` and the ``--tls-*`` flags say, or ``None`` if there is none."""
    if not (cert or key or ca):
        return False if off else None
    if off:
        raise ValueError("--no-tls cannot go with the --tls options")
    return TLS(cert, key, ca)


def own_tls(tls: TLS | bool | None) -> TLS | bool:
    """For a cluster that a client starts. A lone ``MADLINQ_TLS_CA`` is for reaching others."""
    found = resolve_tls(tls)
    return True if tls is None and isinstance(found, TLS) and not found.cert else found


def environment(tls: TLS | bool) -> dict[str, str]:
    """The variables that give another process these settings."""
    paths = astuple(tls) if isinstance(tls, TLS) else (None,) * len(_VARIABLES)
    files = {n: os.path.abspath(p) if p else "" for n, p in zip(_VARIABLES, paths, strict=True)}
    return {_SWITCH: "1" if tls else "0", **files}


def _listening_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    return context


def _dialling_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
    return context


@functools.cache
def self_signed() -> tuple[ssl.SSLContext, bytes]:
    """This process's own context, and its certificate. A cluster on loopback never needs them."""
    from madlinq.net.certificate import load_self_signed

    context = _listening_context()
    return context, load_self_signed(context)


def automatic_cipher(*, dialler: bool) -> Cipher:
    """Any certificate will do, for the token's proofs tell whether it is the listener's."""
    if not dialler:
        return Cipher(*self_signed())
    context = _dialling_context()
    context.verify_mode = ssl.CERT_NONE
    return Cipher(context, None)


def server_context(tls: TLS) -> ssl.SSLContext:
    if not tls.cert:
        raise ValueError("with TLS a scheduler or node needs a certificate: give it --tls-cert")

    def password() -> str:  # Or OpenSSL would ask for it on the terminal.
        raise ValueError(f"the TLS key {tls.key or tls.cert} must not have a password")

    context = _listening_context()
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
        self._client = _dialling_context()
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
            raise HandshakeError(ONLY_WE_USE_TLS, _ALERT)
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
