"""The certificate that a process makes for itself. Its key never leaves the process's memory."""

import contextlib
import os
import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


def load_self_signed(context: ssl.SSLContext) -> bytes:
    """Give ``context`` a new key and certificate, and return the certificate in DER.

    Only browsers look at its names, dates and purpose.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "madlinq")])
    hosts = [host for host in (socket.gethostname(), "localhost") if host and host.isascii()]
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with _piped(certificate.public_bytes(Encoding.PEM)) as public, _piped(secret) as private:
        context.load_cert_chain(public, private)
    return certificate.public_bytes(Encoding.DER)


@contextlib.contextmanager
def _piped(data: bytes) -> Iterator[str]:
    """A path that gives ``data`` once, since the ssl module loads keys only from paths."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(data)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
