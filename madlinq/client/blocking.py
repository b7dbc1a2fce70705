"""The blocking client. Its loop has a thread of its own, so it works inside another loop too."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import uvloop

from madlinq.client import defaults, publishing
from madlinq.client.base import BaseClient
from madlinq.client.cross_client import borrowable
from madlinq.client.job import Job, Lazy
from madlinq.client.session import Session
from madlinq.client.settings import session_for

if TYPE_CHECKING:
    from madlinq.net.messages import PublishedInfo
    from madlinq.net.tls import TLS


class Client(BaseClient):
    """Runs jobs. It is the default for ``compute()`` until ``close()``, or the end of its ``with``.

    With no arguments it is embedded: it uses all the cores of this process (or the cluster in
    ``MADLINQ_ADDRESS``). ``nodes=`` starts that many node processes on this machine, and
    ``address`` connects to a running cluster. ``threads`` and ``memory`` are for each node.
    With ``cache=False`` (or ``MADLINQ_CACHE=0``), no job keeps its matrices for later ones.
    With ``set_as_default=False``, it is the default only inside ``with``.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        nodes: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        token: str | None = None,
        tls: TLS | bool | None = None,
        cache: bool | None = None,
        set_as_default: bool = True,
    ) -> None:
        session = session_for(address, nodes, threads, memory, spill_dir, token, tls, cache)
        self._launch(session, set_as_default)

    @staticmethod
    def on_dask(
        client: Any,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        listen: str | None = None,
        tls: TLS | bool | None = None,
    ) -> Client:
        """A cluster with a node beside each present and future worker of a Dask client.

        ``threads`` and ``memory`` are for each node, and follow its worker's by default. The
        scheduler runs in this process, on the ``host:port`` in ``listen`` if that is given.
        """
        from madlinq.extras import needed_by

        with needed_by("Client.on_dask"):
            from madlinq.client.on_dask import OnDask
        return OnDask(client, threads, memory, listen, tls)

    def _launch(self, session: Session, set_as_default: bool = True) -> None:
        self._session = session
        self._standing_entries = 1 if set_as_default else 0
        session.kept = partial(borrowable, session)  # Its loop answers whoever waits for it.
        self._closing = threading.Lock()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="madlinq", daemon=True)
        self._thread.start()
        atexit.register(self.close)
        try:
            self._run(self._session.start())
        except BaseException:
            self.close()
            raise
        if set_as_default:
            defaults.clients.enter(self)

    def __repr__(self) -> str:
        state = "closed" if self._session.closed else f"{len(self._session.nodes)} node(s)"
        return f"<Client of {self.address}, {state}>"

    def submit(
        self, x: Lazy | Sequence[Lazy], *, persist: bool = False, copies: int = 1, **options: Any
    ) -> Job:
        """Start computing a matrix, or a tuple of them; with ``persist``, keep it on the nodes."""
        return self._session.submit(x, options, copies if persist else None)

    def compute(self, x: Lazy | Sequence[Lazy], **options: Any) -> Any:
        """Submit a job, and wait for its result."""
        return self._session.submit(x, options).result()

    def persist(self, x: Lazy | Sequence[Lazy], copies: int = 1, **options: Any) -> Any:
        """Compute ``x`` and keep it on the nodes, until the matrix returned is dropped."""
        return self._session.submit(x, options, copies).result()

    def publish(
        self, name: str, x: Any, *, copies: int = 2, override: bool = False, **options: Any
    ) -> None:
        """Persist a matrix, or a ``linalg.factor``, for every client of the cluster to ``get``.

        It stays on ``copies`` nodes until it is unpublished, even if this client closes or the
        scheduler restarts. A name that is in use raises ``ValueError``, unless ``override`` is
        true. Clients that have got the old value keep it.
        """
        publishing.run(publishing.publish(self._session, name, x, copies, override, options))

    def get(self, name: str) -> Any:
        """The matrix or factor that is published under a name, with its labels. No block moves.

        It raises ``KeyError`` if there is none, and ``JobFailed`` if it was lost with its nodes.
        """
        return publishing.run(publishing.get(self._session, name))

    def unpublish(self, name: str) -> None:
        """Take a name away, or raise ``KeyError``. The blocks go when no client holds them."""
        publishing.run(publishing.unpublish(self._session, name))

    def published(self) -> dict[str, PublishedInfo]:
        """By name, a record of what is published.

        Each has ``name``, ``kind``, ``shape``, ``dtype``, ``bytes``, the ``copies`` that there are
        now, and a ``state``: ``"whole"``, ``"repairing"``, or ``"lost"`` for the ``trouble`` given.
        """
        return publishing.run(publishing.published(self._session))

    def scale(self, nodes: int) -> None:
        """Start or stop nodes until there are this many. Those that go hand their blocks over."""
        self._run(self._session.scale(nodes))

    def wait_for_nodes(self, nodes: int, timeout: float | None = None) -> None:
        """Wait until at least so many have joined. A job is tiled for the nodes that it finds."""
        self._run(self._session.wait_for_nodes(nodes, timeout))

    def close(self) -> None:
        """Cancel this client's jobs, and stop whatever it started."""
        defaults.clients.drop(self)
        if not self._thread.is_alive():  # As in a forked child, which must stop nothing.
            return
        with self._closing:
            if self._loop.is_closed():
                return
            self._run(self._wind_up())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            atexit.unregister(self.close)

    def __enter__(self) -> Self:
        defaults.clients.enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        if defaults.clients.exit(self) <= self._standing_entries:
            self.close()

    async def _wind_up(self) -> None:
        # A start that Ctrl-C interrupted may still be cleaning up.
        await self._session.close()
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    def _run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        if not self._thread.is_alive():
            coroutine.close()
            raise RuntimeError(self._session.closed or "the client is closed")
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            future.result()
        finally:
            future.cancel()


_fallback: Client | None = None
_fallback_lock = threading.Lock()


def current_client() -> Client:
    """The client last opened or entered; without one, a ``Client()`` made on first use."""
    global _fallback
    if client := defaults.clients.innermost(Client):
        return client
    with _fallback_lock:
        if _fallback is None or _fallback._session.closed:
            _fallback = Client(set_as_default=False)
        return _fallback
