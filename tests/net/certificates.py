"""Throwaway certificates."""

import trustme

from madlinq.net.tls import TLS


def issue(folder, *hosts, authority=None):
    """Write a certificate for these hosts, its key and its authority's certificate."""
    authority = authority or trustme.CA()
    folder.mkdir(parents=True, exist_ok=True)
    own = authority.issue_cert(*hosts or ["127.0.0.1"])
    tls = TLS(folder / "cert.pem", folder / "key.pem", folder / "ca.pem")
    own.cert_chain_pems[0].write_to_path(tls.cert)
    own.private_key_pem.write_to_path(tls.key)
    authority.cert_pem.write_to_path(tls.ca)
    return tls
