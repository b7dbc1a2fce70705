"""The methods that never wait, and so are the same in ``Client`` and ``AsyncClient``."""

from madlinq.client.session import Session
from madlinq.net.messages import NodeInfo


class BaseClient:
    _session: Session

    @property
    def address(self) -> str:
        """The scheduler's address, at which other nodes and clients can join a local cluster."""
        return self._session.address

    @property
    def dashboard_url(self) -> str | None:
        """What to open in a browser; ``None`` if a running cluster serves no dashboard."""
        return self._session.dashboard_url()

    def clear_cache(self) -> None:
        """Drop what earlier jobs have left as cache. Persisted matrices stay."""
        self._session.clear_cache()

    def nodes(self) -> list[NodeInfo]:
        """A record of each node: ``name``, ``address``, ``pid``, ``threads`` and ``memory``."""
        return list(self._session.nodes)
