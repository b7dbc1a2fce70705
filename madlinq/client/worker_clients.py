"""A Dask worker's own clients, one for each cluster whose matrices its tasks read."""

import threading

from madlinq.client.blocking import Client
from madlinq.net.tls import TLS

passes: dict[str, tuple[str, TLS | bool]] = {}
"""By address: the token and TLS of each cluster that this worker has a node in."""
_borrowers: dict[str, Client] = {}
_connecting = threading.Lock()


def client_of(address: str) -> Client:
    with _connecting:
        if address not in _borrowers:
            try:
                token, tls = passes.get(address, (None, None))
                _borrowers[address] = Client(address, token=token, tls=tls, set_as_default=False)
            except ConnectionError as error:
                error.add_note(
                    "A Dask worker must reach the madlinq cluster and have its token, and the "
                    "madlinq client must stay open. Client.on_dask sees to the first two."
                )
                raise
        return _borrowers[address]


def forget(address: str) -> None:
    """Close this worker's connection to a cluster."""
    passes.pop(address, None)
    if (client := _borrowers.pop(address, None)) is not None:
        client.close()
