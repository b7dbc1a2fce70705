"""The partitions of a Dask collection, computed once and then read whenever a block needs one.

A Dask cluster keeps them, and nodes read from its workers. It makes a lost one again from its own
graph, so each is known by a hash of what it first was. Without a cluster they are computed in this
process, into a temporary file.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from dask.delayed import delayed

from madlinq.errors import InputError
from madlinq.interop import schedulers
from madlinq.interop.columns import Slab
from madlinq.io import files
from madlinq.io.pieces import BadRow, Piece, Spool, Survey, look_at
from madlinq.io.triples import Triples
from madlinq.node.steps import NotYet, inside_kernel
from madlinq.plan.cluster import UNLIMITED

_CONNECT_S = 10.0
_PATIENCE_S = 0.1

_clients: dict[str, Any] = {}
_connecting = threading.Lock()
_fetches: dict[tuple[str, Any], concurrent.futures.Future[Any]] = {}
"""Those under way, by client and key. Cancelling one would cancel others that Dask joined to it."""


class Partition(NamedTuple):
    load: Callable[[], Any]
    seen: Any
    """What was learnt of it where it was computed."""
    travels: bool = False
    """Whether any process can load it."""


def computed(
    name: str, parts: Sequence[Any], convert: Callable[[Any], Any], look: Callable[[Any], Any]
) -> list[Partition]:
    """Compute delayed ``parts`` in one graph, and keep what ``convert`` makes of each."""
    client = schedulers.cluster_client(schedulers.current_scheduler())
    if not client:
        spool, lock = Spool(), threading.Lock()

        def keep(k: int, part: Any) -> Partition:
            content = _blaming(name, k, convert, part)
            seen = _blaming(name, k, look, content)
            with lock:
                return Partition(spool.put(content), seen)

        # Only threads share the file.
        scheduler = "sync" if dask.base.get_scheduler() is dask.local.get_sync else "threads"
        tasks = [delayed(keep)(k, part) for k, part in enumerate(parts)]
        return list(dask.base.compute(*tasks, scheduler=scheduler))
    settle = delayed(partial(_settled, name, convert), name="to-madlinq")
    inspect = delayed(partial(_inspected, name, look), name="survey")
    contents = [settle(k, part) for k, part in enumerate(parts)]
    futures = client.compute([*contents, *(inspect(k, x) for k, x in enumerate(contents))])
    found = client.gather(futures[len(parts) :])
    scheduler_id = client.scheduler_info()["id"]
    held = [
        (_Held(client.scheduler.address, scheduler_id, name, k, digest, futures[k]), seen)
        for k, (digest, seen) in enumerate(found)
    ]
    if client.scheduler.address.startswith("inproc"):  # No node can dial these workers.
        spool = Spool()
        return [Partition(spool.put(load()), seen) for load, seen in held]
    return [Partition(load, seen, travels=True) for load, seen in held]


def blame(name: str, k: int, row: int, cause: str) -> InputError:
    return files.unreadable(name, f"partition {k}{f', row {row}' * (row >= 0)}: {cause}")


def _blaming(name: str, k: int, step: Callable[[Any], Any], content: Any) -> Any:
    return look_at(step, Piece(lambda: content, partial(blame, name, k)))


def _settled(name: str, convert: Callable[[Any], Any], k: int, part: Any) -> Any:
    """Triples are sorted, for a shuffle that runs again gives its rows in another order."""
    content = _blaming(name, k, convert, part)
    if not isinstance(content, Triples):
        return content
    keys = [content.rows, content.cols]
    if (values := content.values) is not None:
        bits = np.ascontiguousarray(values).view(f"S{values.itemsize}")
        keys.append(pa.array(bits, pa.binary(values.itemsize)))  # Or each would end at a zero byte.
    table = pa.table(keys, [str(k) for k in range(len(keys))])
    order = pc.sort_indices(table, [(key, "ascending") for key in table.column_names]).to_numpy()
    rows, cols = content.rows.take(order), content.cols.take(order)
    return Triples(rows, cols, None if values is None else values[order])


def _inspected(name: str, look: Callable[[Any], Any], k: int, content: Any) -> tuple[int, Any]:
    try:
        return _digest(content), look(content)
    except BadRow as bad:  # Sorting has moved the row.
        raise blame(name, k, -1, bad.cause) from None


def _digest(content: Triples | Slab) -> int:
    hasher = xxhash.xxh3_64()
    parts = content if isinstance(content, Slab) else (content.rows, content.cols, content.values)
    for part in parts:
        array = np.ascontiguousarray(part)
        hasher.update(f"{array.dtype}{array.shape}".encode())
        plain = array.dtype != object
        hasher.update(
            array.ravel().view(np.uint8).data if plain else ascii(array.tolist()).encode()
        )
    return hasher.intdigest()


class _Held:
    """Loads a partition from a Dask worker. The original keeps it there; a node has a copy."""

    def __init__(
        self, address: str, scheduler_id: str, name: str, k: int, digest: int, future: Any
    ) -> None:
        self._address, self._scheduler_id = address, scheduler_id
        self._name, self._k, self._digest = name, k, digest
        self._key, self._future = future.key, future

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_future": None}

    def __call__(self) -> Any:
        try:
            future = self._future or self._ask()
            if future.client.status != "running":
                raise concurrent.futures.CancelledError("its client is closed")
            content = _fetched(future)
        except (concurrent.futures.CancelledError, OSError) as error:
            cause = f"the Dask cluster at {self._address} cannot give it again ({error})"
            raise blame(self._name, self._k, -1, cause) from error
        if _digest(content) != self._digest:
            cause = "Dask lost it, and it came back different; call again to use its new values"
            raise blame(self._name, self._k, -1, cause)
        return content

    def _ask(self) -> Any:
        from distributed import Client, Future

        with _connecting:
            client = _clients.get(self._scheduler_id)
            if client is None or client.status != "running":
                client = Client(self._address, timeout=_CONNECT_S, set_as_default=False)
                _clients[self._scheduler_id] = client
        future: Any = Future(self._key, client)
        # Dask has no public way to await another client's key without publishing it for good.
        # The second message has a key that is unknown cancelled, rather than awaited for ever.
        client._send_to_scheduler({"op": "client-desires-keys", "keys": [self._key]})
        client._send_to_scheduler({"op": "report-key", "key": self._key})
        return future


def _fetched(future: Any) -> Any:
    """A node does not wait for Dask to make a partition again, since Dask may need it for that."""
    client, name = future.client, (future.client.id, future.key)

    async def gather() -> Any:
        return await client.gather(future, direct=True, asynchronous=True)

    if (fetch := _fetches.get(name)) is None:
        fetch = asyncio.run_coroutine_threadsafe(gather(), client.loop.asyncio_loop)
        _fetches[name] = fetch
        fetch.add_done_callback(lambda _: _fetches.pop(name, None))
    while not concurrent.futures.wait([fetch], _PATIENCE_S).done and not fetch.cancelled():
        if client.status != "running":
            raise concurrent.futures.CancelledError("its client is closed")
        in_doubt = inside_kernel() and future.status != "finished"
        if in_doubt and not any(client.who_has([future]).values()) and not fetch.done():
            raise NotYet
    return fetch.result()


class Surveyed(Survey[Triples]):
    """A survey that Dask makes of its own partitions, so it is run on no pieces."""

    def __init__(self, name: str, parts: Sequence[Any], convert: Callable[[Any], Triples]) -> None:
        super().__init__(UNLIMITED)
        self._compute = partial(computed, name, parts, convert)

    def run(self, pieces: Iterable[Piece[Any]], look: Callable[[Triples], Any]) -> Iterator[Any]:
        for load, (height, seen), travels in self._compute(partial(_measured, look)):
            if height and travels:
                self.refer(height, load)
            elif height:
                self.add(load(), None)
            yield seen


def _measured(look: Callable[[Triples], Any], content: Triples) -> tuple[int, Any]:
    return len(content), look(content)
