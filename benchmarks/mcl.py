"""Markov clustering beside van Dongen's mcl, from an edge list to the clusters.

Communities have 10 to 30 vertices. Each has five weighted edges, a tenth of them to anywhere.
"""

import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Figure,
    Options,
    PeakRss,
    Records,
    Sample,
    Skipped,
    interleave,
    log,
    speed,
)

LEAST_AGREEMENT = 99
"""The percentage of vertices that both must put in identical clusters."""
LIKE_PRUNING = ("-P", "10000", "-S", "1100", "-R", "0", "-pct", "0")
"""The threshold and selection that both have by default, and no recovery of what they prune."""


def run(options: Options) -> Records:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.abc"
        write_graph(options.size, path)
        field = [
            Contestant("madlinq", partial(_madlinq, path)),
            Contestant("mcl", partial(_reference, path)),
        ]
        records = interleave(field, options)
    for ours, theirs in zip(records["madlinq"].samples, records["mcl"].samples, strict=False):
        shared = sum(map(len, ours["clusters"] & theirs["clusters"]))
        agreement = 100 * shared / sum(map(len, theirs["clusters"]))
        log(f"{agreement:.4g}% of the vertices are in identical clusters")
        if agreement < LEAST_AGREEMENT:
            records["madlinq"].fail("its clusters are not those of mcl")
    return records


def write_graph(n: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    bounds = np.minimum(np.append(0, rng.integers(10, 31, n).cumsum()), n)
    start = np.repeat(np.arange(n), 5)
    community = np.searchsorted(bounds, start, "right")
    near = rng.integers(bounds[community - 1], bounds[community])
    end = np.where(rng.random(len(start)) < 0.9, near, rng.integers(n, size=len(start)))
    ids = rng.permutation(n)
    edges = np.unique(np.sort(ids[np.stack([start, end], axis=1)[start != end]]), axis=0)
    np.savetxt(path, np.column_stack([edges, rng.uniform(0.5, 1, len(edges))]), "%d\t%d\t%.4f")


def _madlinq(path: Path) -> Sample:
    with PeakRss() as rss:
        started_s = time.perf_counter()
        import madlinq as ml

        G = ml.read_edges(path, weighted=True)
        numbers = ml.graph.mcl(G).compute()
        seconds = time.perf_counter() - started_s
    order = np.argsort(numbers)
    groups = np.split(G.row_labels[order], np.flatnonzero(np.diff(numbers[order])) + 1)
    return _sample(seconds, rss, groups)


def _reference(path: Path) -> Sample:
    if not shutil.which("mcl"):
        raise Skipped("mcl is not installed")
    command = ["mcl", path, "--abc", "-I", "2", "-te", str(CORES), *LIKE_PRUNING, "-o", "-"]
    with PeakRss() as rss:
        started_s = time.perf_counter()
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        seconds = time.perf_counter() - started_s
    return _sample(seconds, rss, map(bytes.split, lines))


def _sample(seconds: float, rss: PeakRss, groups: Any) -> Sample:
    clusters = {frozenset(map(int, group)) for group in groups}
    return {"s": seconds, "peak MB": rss.growth_bytes / 1e6, "clusters": clusters}


FIGURES = [
    speed("Markov clustering, {size:,} vertices: speed over `mcl`", "madlinq", "mcl", target="≥ 1"),
    Figure("Peak memory over that of `mcl`", "madlinq", ("mcl",), of="peak MB"),
]
BENCHMARK = Benchmark("mcl", "Markov clustering", run, FIGURES, size=100_000, rounds=1)
