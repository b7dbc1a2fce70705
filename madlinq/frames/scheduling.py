"""Running a graph on the scheduler that Dask would use, and timing its tasks."""

from __future__ import annotations

import dataclasses
import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from threading import Lock
from typing import Any

import pandas as pd
from dask.task_spec import DataNode, Task

from madlinq.frames.operators import Graph, Key, upstream
from madlinq.interop.schedulers import cluster_client

_clocks: dict[str, Counter[Hashable]] = {}
"""In each process that runs tasks: for each run, the nanoseconds on each account."""
_clocks_lock = Lock()


class GraphRun:
    """One run of a graph, under keys of its own.

    A cluster that still held a partition of the same name would hand it out again, faulty or not.
    """

    def __init__(self, get: Callable[..., Any], graph: Graph, accounts: Mapping[Key, Hashable]):
        self._get, self._client = get, cluster_client(get)
        self._id = uuid.uuid4().hex
        # The barrier of a peer-to-peer shuffle is named after an id that its tasks are given.
        shuffles = {t.spec.id: uuid.uuid4().hex for t in graph.values() if hasattr(t, "spec")}
        self._names = {key: self._renamed(key, task, shuffles) for key, task in graph.items()}
        self._graph = {
            self._names[key]: self._copied(key, task, accounts.get(key), shuffles)
            for key, task in graph.items()
        }
        self._held: Graph = {}

    def hold(self, keys: Sequence[Key]) -> dict[Key, Any]:
        """Compute and keep these keys. On a cluster this gives futures, and returns at once."""
        names = [self._names[key] for key in keys]
        if all(name in self._held for name in names):
            return {key: self._held[name] for key, name in zip(keys, names, strict=True)}
        needed = upstream(self._graph, names, self._held)
        graph = {name: self._graph[name] for name in needed & self._graph.keys()}
        if self._client:
            values = self._get({k: graph[k] for k in graph.keys() - self._held}, names, sync=False)
        else:
            held = {name: DataNode(name, self._held[name]) for name in needed & self._held.keys()}
            values = self._get(graph | held, names)
        self._held.update(zip(names, values, strict=True))
        return dict(zip(keys, values, strict=True))

    def close(self) -> Counter[Hashable]:
        """Let go of what is held. Returns the nanoseconds on each account."""
        self._held.clear()
        if not self._client:
            return _read_clock(self._id)
        clocks = self._client.run(_read_clock, self._id, on_error="ignore")
        return sum(map(Counter, clocks.values()), Counter())

    def _renamed(self, key: Key, task: Any, shuffles: Mapping[str, str]) -> Key:
        if hasattr(task, "spec"):
            return key.replace(task.spec.id, shuffles[task.spec.id])
        if isinstance(key, tuple):
            return (f"{key[0]}-{self._id}", *key[1:])
        return f"{key}-{self._id}"

    def _copied(self, key: Key, task: Any, account: Hashable, shuffles: Mapping[str, str]) -> Any:
        name = self._names[key]
        if isinstance(task, DataNode):
            return DataNode(name, task.value)
        task = task.substitute({k: self._names.get(k, k) for k in task.dependencies}, key=name)
        if not isinstance(task, Task):
            return task
        arguments = [shuffles.get(a, a) if isinstance(a, str) else a for a in task.args]
        if hasattr(task, "spec"):
            spec = dataclasses.replace(task.spec, id=shuffles[task.spec.id])
            return type(task)(name, task.func, *arguments, spec=spec)
        timed = _Timed(task.func, self._id, account)
        return Task(name, timed, *arguments, _data_producer=task.data_producer, **task.kwargs)


def fetch(get: Callable[..., Any], held: list[Any]) -> list[Any]:
    client = cluster_client(get)
    return list(client.gather(held)) if client else held


def wait(get: Callable[..., Any], held: list[Any]) -> None:
    """Until these are computed. Raises the error of any that could not be."""
    if cluster_client(get):
        from distributed import wait

        wait(held)
        fetch(get, [future for future in held if future.status != "finished"])


@dataclasses.dataclass
class _Timed:
    function: Callable[..., Any]
    run: str
    account: Hashable

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        start = time.thread_time_ns()
        try:
            return self.function(*map(_private, arguments), **options)
        finally:
            with _clocks_lock:
                _clocks.setdefault(self.run, Counter())[self.account] += (
                    time.thread_time_ns() - start
                )


def _private(value: Any) -> Any:
    """A function may change its argument, which a check also reads. pandas copies on writing."""
    return value.copy(deep=False) if isinstance(value, pd.DataFrame | pd.Series) else value


def _read_clock(run: str) -> Counter[Hashable]:
    with _clocks_lock:
        return _clocks.pop(run, Counter())
