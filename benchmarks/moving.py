"""Indexing, assigning to, joining and reshaping a matrix that is in memory, beside Dask."""

import time
from functools import partial
from statistics import median

import numpy as np

import madlinq as ml
from benchmarks.functions import WIDTH, entries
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


def assigned(X, key, value):
    X = X.copy()
    X[key] = value
    return X


OPERATIONS = {
    "permutation": lambda X, order: X[order],
    "row mask": lambda X, order: X[order % 2 == 0],
    "columns": lambda X, order: X[:, order[order < WIDTH][::2]],
    "whole mask": lambda X, order: X[X > 0.9],
    "assign rows": lambda X, order: assigned(X, order[:1000], 0),
    "assign mask": lambda X, order: assigned(X, X > 0.9, 0),
    "hstack": lambda X, order: np.hstack([X, X[:, :1]]),
    "roll": lambda X, order: np.roll(X, 7, axis=0),
    "pad": lambda X, order: np.pad(X, 1),
    "reshape": lambda X, order: X.reshape(-1).reshape(-1, WIDTH // 2),
}


def timed(X) -> Sample:
    """Each result stays where its library keeps it. Its sums are compared with the other's."""
    sample, order = {}, np.random.default_rng(0).permutation(len(X))
    (X + 1).persist()  # A virtual machine is slow to give out memory for the first time.
    for name, operation in OPERATIONS.items():
        start_s = time.perf_counter()
        result = operation(X, order).persist()
        sample[f"{name} s"] = time.perf_counter() - start_s
        parts = (result, result[:999]) if result.ndim == 2 else (result,)
        sample[name] = [float(part.sum().compute()) for part in parts]
        del result, parts
    return {"s": sum(sample[f"{name} s"] for name in OPERATIONS), **sample}


def in_madlinq(rows: int) -> Sample:
    import madlinq.numpy  # noqa: F401

    with ml.Client(cache=False):
        return timed(ml.from_array(entries(rows)).persist())


def in_dask(rows: int, parts: int) -> Sample:
    require("dask")
    import dask.array as da

    return timed(da.from_array(entries(rows), (-(-rows // parts), WIDTH), name=False).persist())


def run(options: Options) -> Records:
    field = [
        Contestant("madlinq", partial(in_madlinq, options.size)),
        Contestant("dask", partial(in_dask, options.size), {"parts": 32}, {"parts": (8, 32, 128)}),
    ]
    records = interleave(field, options)
    for ours, theirs in zip(records["madlinq"].samples, records["dask"].samples, strict=False):
        for name in OPERATIONS:
            np.testing.assert_allclose(ours[name], theirs[name], 1e-9, err_msg=name)
        ours["median"] = median(theirs[f"{name} s"] / ours[f"{name} s"] for name in OPERATIONS)
    if not records["dask"].samples:
        records["madlinq"].samples.clear()
    return records


FIGURES = [
    Figure(
        "Indexing and joining, {size:,} × 1,000: median speed over Dask",
        "madlinq",
        of="median",
        target="≥ 1.5",
    ),
    *(
        Figure(
            f"{name.capitalize()}: speed over Dask",
            "madlinq",
            ("dask",),
            of=f"{name} s",
            inverse=True,
        )
        for name in OPERATIONS
    ),
]
BENCHMARK = Benchmark("moving", "Indexing and joining", run, FIGURES, size=125_000)
