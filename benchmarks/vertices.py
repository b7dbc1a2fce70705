"""Throughput on tiny vertices, beside Dask, from building the graph until the result is back.

Dask gets each graph at its lowest level, where nothing is fused. madlinq runs without checks, which
would add vertices, and fails here unless it reports as many vertices as Dask's graph has tasks.
"""

import itertools
import math
import time
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from benchmarks.dense import systems
from benchmarks.dense.problems import Array, Problem, entries
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
    require,
)

NODES = 2
TILE = 4
FAN_IN = 8

Tasks = dict[tuple[Any, ...], tuple[Any, ...]]
"""For each key, a function and its arguments. Those that are tuples are keys."""


class Cholesky:
    """Generate the tiles of a lower triangle, and factor it."""

    def __init__(self, vertices: int) -> None:
        self.tiles = max(2, round((6 * vertices) ** (1 / 3)) - 1)
        self.problem = Problem("cholesky", self.tiles * TILE)

    def lazy(self) -> Any:
        import madlinq as ml

        a = systems.madlinq_input(self.problem, tile=TILE)
        return ml.linalg.cholesky(a, check_finite=False)

    def tasks(self) -> tuple[Tasks, list[Any]]:
        tasks: Tasks = {}
        a: dict[tuple[int, int], Any] = {}

        def assign(i: int, j: int, function: Any, *arguments: Any) -> None:
            a[i, j] = (function.__name__, len(tasks))
            tasks[a[i, j]] = (function, *arguments)

        for i, j in self._triangle():
            assign(i, j, _generate, i, j)
        for k in range(self.tiles):
            assign(k, k, _potrf, a[k, k])
            for i in range(k + 1, self.tiles):
                assign(i, k, _trsm, a[k, k], a[i, k])
            for j, i in itertools.combinations_with_replacement(range(k + 1, self.tiles), 2):
                assign(i, j, _update, a[i, k], a[j, k], a[i, j])
        return tasks, list(a.values())

    def assemble(self, tiles: list[Array]) -> Array:
        factor = np.zeros((self.tiles, TILE, self.tiles, TILE))
        for (i, j), tile in zip(self._triangle(), tiles, strict=True):
            factor[i, :, j] = tile
        return factor.reshape(self.problem.n, -1)

    def verify(self, result: Array) -> None:
        self.problem.verify(result)

    def _triangle(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.tiles) for j in range(i + 1)]


class TreeSum:
    """Generate a column of tiles, sum each, and add the sums in a tree."""

    def __init__(self, vertices: int) -> None:
        self.tiles = max(2, round(vertices / (2 + 1 / (FAN_IN - 1))))
        self.shape = (self.tiles * TILE, TILE)

    def lazy(self) -> Any:
        import madlinq as ml

        return ml.from_function(entries(1.0), self.shape, tile=TILE).sum()

    def tasks(self) -> tuple[Tasks, list[Any]]:
        tasks: Tasks = {}

        def add(function: Any, *arguments: Any) -> Any:
            key = (function.__name__, len(tasks))
            tasks[key] = (function, *arguments)
            return key

        level = [add(_total, add(_generate, i, 0)) for i in range(self.tiles)]
        while len(level) > 1:
            groups = [level[k : k + FAN_IN] for k in range(0, len(level), FAN_IN)]
            level = [add(_combine, *group) if len(group) > 1 else group[0] for group in groups]
        return tasks, level

    def assemble(self, sums: list[float]) -> float:
        return sums[0]

    def verify(self, result: float) -> None:
        if not math.isclose(result, np.fromfunction(entries(1.0), self.shape).sum(), rel_tol=1e-12):
            raise ArithmeticError("wrong sum")


Graph = Cholesky | TreeSum
GRAPHS: dict[str, type[Graph]] = {"cholesky": Cholesky, "sum": TreeSum}


def run(options: Options) -> Records:
    field, queues = [], {"saturation": (1.1, 4.0, math.inf)}
    for name, kind in GRAPHS.items():
        graph = kind(options.size)
        field += [
            Contestant(f"dask-{name}", partial(_dask, graph), {"saturation": math.inf}, queues),
            Contestant(f"madlinq-{name}", partial(_madlinq, graph)),
            Contestant(f"madlinq-{name}-x10", partial(_madlinq, kind(10 * options.size))),
        ]
    return interleave(field, options)


def _sample(seconds: float, vertices: int) -> Sample:
    return {"s": seconds, "vertices/s": vertices / seconds, "each µs": 1e6 * seconds / vertices}


def _madlinq(graph: Graph) -> Sample:
    import madlinq as ml

    with ml.Client(nodes=NODES, threads=1) as client:
        for each in (type(graph)(100), graph):
            start = time.perf_counter()
            job = client.submit(each.lazy(), check=0)
            result = job.result()
            seconds = time.perf_counter() - start
    graph.verify(result)
    if job.report.vertices != (count := len(graph.tasks()[0])):
        raise RuntimeError(f"{job.report.vertices} vertices ran, but Dask's graph has {count}")
    return _sample(seconds, count)


def _dask(graph: Graph, saturation: float) -> Sample:
    require("dask", "distributed")
    import dask
    import distributed  # noqa: F401  (loads the defaults that are overridden below)
    from dask.task_spec import Task, TaskRef

    def task(key: Any, function: Any, *arguments: Any) -> Any:
        return Task(key, function, *(TaskRef(x) if isinstance(x, tuple) else x for x in arguments))

    queueing = dask.config.set({"distributed.scheduler.worker-saturation": saturation})
    with queueing, systems.dask_client(NODES) as client:
        # Not the graph itself in small, whose keys could be taken for those of the real one.
        systems.dask_warm_up()
        client.run(_generate, 0, 0)
        start = time.perf_counter()
        tasks, keys = graph.tasks()
        parts = client.get({key: task(key, *call) for key, call in tasks.items()}, keys)
        result = graph.assemble(parts)
        seconds = time.perf_counter() - start
    graph.verify(result)
    return _sample(seconds, len(tasks))


def _generate(i: int, j: int) -> Array:
    index = np.arange(TILE)
    return entries(1.0)(i * TILE + index[:, None], j * TILE + index)


def _potrf(a: Array) -> Array:
    return lapack.dpotrf(a, lower=True)[0]


def _trsm(factor: Array, a: Array) -> Array:
    return blas.dtrsm(1.0, factor, a, side=1, lower=True, trans_a=True)


def _update(a: Array, b: Array, c: Array) -> Array:
    return c - a @ b.T


def _total(a: Array) -> float:
    return a.sum()


def _combine(*sums: float) -> float:
    return sum(sums)


FIGURES = [
    figure
    for name, title in {"cholesky": "Cholesky", "sum": "Map and sum"}.items()
    for figure in (
        Figure(
            f"{title}, {{size:,}} tiny vertices: throughput over Dask distributed",
            f"madlinq-{name}",
            (f"dask-{name}",),
            of="vertices/s",
            target="≥ 4",
        ),
        Figure(
            f"{title}: cost of each at ten times the vertices",
            f"madlinq-{name}-x10",
            (f"madlinq-{name}",),
            of="each µs",
            target="< 1.3",
        ),
    )
]
BENCHMARK = Benchmark("vertices", "Tiny vertices", run, FIGURES, size=10_000, rounds=2)
