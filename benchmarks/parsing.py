"""Reading a weighted edge list with scattered ids, beside pandas and Arrow, each with SciPy.

From the file to a sparse matrix under sorted labels. Under a limit madlinq parses the file twice.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from scipy.sparse import csr_array

from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    PeakRss,
    Records,
    Sample,
    interleave,
    require,
    speed,
)

DEGREE = 16
BATCH = 1_000_000


def run(options: Options) -> Records:
    readers = {"pandas": partial(_peer, _pandas), "arrow": partial(_peer, _arrow)}
    readers |= {"madlinq": _madlinq, "madlinq-100MB": partial(_madlinq, memory="100MB")}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "edges.csv")
        expected = _write(path, options.size)
        field = [
            Contestant(name, partial(_verified, reader, path, expected))
            for name, reader in readers.items()
        ]
        return interleave(field, options)


def _write(path: Path, lines: int) -> float:
    """Gives u A v, where u and v are functions of the ids."""
    rng, total = np.random.default_rng(0), 0.0
    ids = rng.choice(10**9, max(2, lines // DEGREE), replace=False)
    schema = pa.schema({"source": pa.int64(), "target": pa.int64(), "weight": pa.float64()})
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for start in range(0, lines, BATCH):
            count = min(BATCH, lines - start)
            i, j = ids[(len(ids) * rng.random((2, count)) ** 2).astype(int)]
            weights = rng.integers(1, 1000, count) / 100
            writer.write_table(pa.table([i, j, weights], schema=schema))
            total += float((i % 101 * weights * (j % 103)).sum())
    return total


def _verified(reader: Callable[..., Any], path: Path, expected: float) -> Sample:
    sample, total = reader(path)
    if not abs(total - expected) <= 1e-9 * expected:
        raise ArithmeticError(f"the matrix is wrong: its probe is {total}, not {expected}")
    return sample


def _measured(read: Callable[[], tuple[Any, Any]]) -> tuple[Sample, float]:
    pa.array([0])  # Arrow imports pandas on first use, which is no part of anyone's reading.
    with PeakRss(interval_s=0.1) as rss:
        start = time.perf_counter()
        matrix, labels = read()
        seconds = time.perf_counter() - start
    total = float((matrix @ (labels % 103.0)) @ (labels % 101.0))
    return {"s": seconds, "peak MB": rss.growth_bytes / 1e6}, total


def _madlinq(path: Path, memory: str | None = None) -> tuple[Sample, float]:
    import madlinq as ml
    import madlinq.io.entries

    def read() -> tuple[Any, Any]:
        G = ml.read_edges(path, weighted=True).persist()
        return G, G.row_labels

    with ml.Client(memory=memory):
        return _measured(read)


def _peer(parse: Callable[[], Callable[[Path], Any]], path: Path) -> tuple[Sample, float]:
    coded = parse()

    def read() -> tuple[Any, Any]:
        codes, labels, weights = coded(path)
        i, j = codes.astype(np.int32, copy=False).reshape(2, -1)
        return csr_array((weights, (i, j)), shape=(len(labels),) * 2), labels

    return _measured(read)


def _pandas() -> Callable[[Path], Any]:
    require("pandas")
    import pandas as pd

    def coded(path: Path) -> Any:
        frame = pd.read_csv(path)
        ends = np.concatenate([frame["source"], frame["target"]])
        return *pd.factorize(ends, sort=True), frame["weight"].to_numpy()

    return coded


def _arrow() -> Callable[[Path], Any]:
    def coded(path: Path) -> Any:
        table = pyarrow.csv.read_csv(path)
        ends = pa.concat_arrays(table["source"].chunks + table["target"].chunks)
        encoded = pc.dictionary_encode(ends)
        labels, ranks = np.unique(encoded.dictionary, return_inverse=True)
        return ranks.astype(np.int32)[encoded.indices], labels, table["weight"].to_numpy()

    return coded


FIGURES = [
    speed(
        "Reading {size:,} edges: speed over the faster of pandas and Arrow",
        "madlinq",
        "pandas",
        "arrow",
    ),
    Figure(
        "With a limit of 100 MB: peak memory over Arrow's",
        "madlinq-100MB",
        ("arrow",),
        of="peak MB",
    ),
]
BENCHMARK = Benchmark("parsing", "Reading an edge list", run, FIGURES, size=8_000_000, rounds=2)
