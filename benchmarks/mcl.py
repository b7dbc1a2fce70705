"""Markov clustering beside van Dongen's mcl, from an edge list (100,000 vertices)."""

import shutil
import subprocess
import tempfile
import time
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import (
    CORES,
    Contestant,
    Goal,
    Options,
    PeakRss,
    Skipped,
    interleave,
    publish,
    ratios,
)

SIZE = 100_000
LIKE_PRUNING = ("-P", "10000", "-S", "1100", "-R", "0", "-pct", "0")
"""The threshold and selection that both have by default, and no recovery of what they prune."""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    clusters: frozenset[frozenset[int]]

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {len(self.clusters):,} clusters"


def run(options: Options) -> bool:
    n = options.size or SIZE
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.abc"
        write_graph(n, path)
        contestants = [
            Contestant("madlinq", partial(_madlinq, path)),
            Contestant("mcl", partial(_reference, path)),
        ]
        records = interleave(contestants, options)
    pairs = zip(*(record.samples for record in records.values()), strict=False)
    shared = [_agreement(*pair) for pair in pairs if len(pair) == 2]
    seconds = attrgetter("seconds")
    return publish(
        f"Markov clustering, {n:,} vertices",
        "Communities of 10 to 30 vertices; five weighted edges a vertex, a tenth of them to "
        f"anywhere. From the file to the clusters; mcl has `-te {CORES} {' '.join(LIKE_PRUNING)}`.",
        records,
        {
            "Seconds": seconds,
            "Peak MB": attrgetter("megabytes"),
            "Clusters": lambda run: len(run.clusters),
        },
        [
            Goal("Speed over mcl's", ratios(records, "mcl", "madlinq", seconds), "≥ 1"),
            Goal("Share of vertices in identical clusters", shared, "≥ 0.99", min),
        ],
        judged=n == SIZE,
    ) and all(share >= 0.99 for share in shared)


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


def _madlinq(path: Path) -> Run:
    with PeakRss() as rss:
        started_s = time.perf_counter()
        import madlinq as ml

        G = ml.read_edges(path, weighted=True)
        numbers = ml.graph.mcl(G).compute()
        seconds = time.perf_counter() - started_s
    order = np.argsort(numbers)
    groups = np.split(G.row_labels[order], np.flatnonzero(np.diff(numbers[order])) + 1)
    return Run(seconds, rss.growth_bytes / 1e6, _as_sets(groups))


def _reference(path: Path) -> Run:
    if not shutil.which("mcl"):
        raise Skipped("mcl is not installed")
    command = ["mcl", path, "--abc", "-I", "2", "-te", str(CORES), *LIKE_PRUNING, "-o", "-"]
    with PeakRss() as rss:
        started_s = time.perf_counter()
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        seconds = time.perf_counter() - started_s
    return Run(seconds, rss.growth_bytes / 1e6, _as_sets(line.split() for line in lines))


def _as_sets(groups: Any) -> frozenset[frozenset[int]]:
    return frozenset(frozenset(map(int, group)) for group in groups)


def _agreement(ours: Run, theirs: Run) -> float:
    return sum(map(len, ours.clusters & theirs.clusters)) / sum(map(len, theirs.clusters))
