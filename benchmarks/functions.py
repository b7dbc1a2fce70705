"""NumPy's functions of a matrix that is in memory, beside Dask; and a covariance beside NumPy."""

import time
from functools import cache, partial
from statistics import median

import numpy as np

import madlinq as ml
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
    require,
    speed,
)

WIDTH = 1000


def along_rows(function, X):
    """Dask has no sort, but its chunks here hold whole rows."""
    return function(X) if isinstance(X, ml.Matrix) else X.map_blocks(function)


def bins(X):
    return np.searchsorted(np.linspace(0, 1, 101) + 0 * X[0, :101], X)


@cache
def shuffled(length: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(length)


def assigned(X, key, value):
    X = X.copy()
    X[key] = value
    return X


OPERATIONS = {
    "where": lambda X: np.where(X > 0.5, X, 0),
    "clip": lambda X: np.clip(X, 0.25, 0.75),
    "nan_to_num": np.nan_to_num,
    "isclose": lambda X: np.isclose(X, 0.5, atol=0.1),
    "std": lambda X: np.std(X, axis=0),
    "nanmean": lambda X: np.nanmean(X, axis=0),
    "nanvar": lambda X: np.nanvar(X, axis=1),
    "count_nonzero": lambda X: np.count_nonzero(X, axis=0),
    "cumsum": lambda X: np.cumsum(X, axis=0),
    "diff": lambda X: np.diff(X, axis=0),
    "histogram": lambda X: np.histogram(X, 100, (0, 1))[0],
    "triu": lambda X: np.triu(X, -len(X) // 2),
    "einsum": lambda X: np.einsum("ij,ij->i", X, X),
    "sort": partial(along_rows, np.sort),
    "argsort": partial(along_rows, partial(np.argsort, stable=True)),
    "median": lambda X: np.median(X, axis=0),
    "quantile": lambda X: np.quantile(X, [0.25, 0.75], axis=1),
    "unique": lambda X: np.unique((100 * X).astype(int), return_counts=True)[1],
    "isin": lambda X: np.isin((100 * X).astype(int), [3, 5, 70]),
    "searchsorted": bins,
    "permutation": lambda X: X[shuffled(len(X))],
    "row mask": lambda X: X[shuffled(len(X)) % 2 == 0],
    "columns": lambda X: X[:, shuffled(WIDTH)[::2]],
    "whole mask": lambda X: X[X > 0.9],
    "assign rows": lambda X: assigned(X, shuffled(len(X))[:1000], 0),
    "assign mask": lambda X: assigned(X, X > 0.9, 0),
    "hstack": lambda X: np.hstack([X, X[:, :1]]),
    "roll": lambda X: np.roll(X, 7, axis=0),
    "pad": lambda X: np.pad(X, 1),
    "reshape": lambda X: X.reshape(-1).reshape(-1, WIDTH // 2),
}


def entries(rows: int, width: int = WIDTH) -> np.ndarray:
    return np.random.default_rng(0).random((rows, width))


def timed(X) -> Sample:
    """Each result stays where its library keeps it. Its sums are compared with the other's."""
    sample = {}
    shuffled(len(X))
    for name, operation in OPERATIONS.items():
        # A virtual machine is slow to give out memory that it has not used for some seconds.
        np.ones((len(X), WIDTH))
        start_s = time.perf_counter()
        result = operation(X).persist()
        sample[f"{name} s"] = time.perf_counter() - start_s
        # The sum of a part tells one order from another. Dask cannot slice what it has not counted.
        counted = name not in ("whole mask", "unique")
        parts = (result, result[: len(result) // 64 + 1]) if counted else (result,)
        sample[name] = [float(part.sum().compute()) for part in parts]
        del result, parts
    return {"s": sum(sample[f"{name} s"] for name in OPERATIONS), **sample}


def in_madlinq(rows: int) -> Sample:
    import madlinq.numpy  # noqa: F401

    with ml.Client():
        return timed(ml.from_array(entries(rows)).persist())


def in_dask(rows: int, parts: int) -> Sample:
    require("dask")
    import dask.array as da

    return timed(da.from_array(entries(rows), (-(-rows // parts), WIDTH), name=False).persist())


def covariance(rows: int, lazy: bool) -> Sample:
    """From an array to an array, after a small call that loads the code."""
    x = entries(rows, 100)

    def run(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.cov(ml.from_array(x) if lazy else x, rowvar=False))

    run(x[:10])
    np.ones(x.shape)
    start_s = time.perf_counter()
    result = run(x)
    seconds = time.perf_counter() - start_s
    np.testing.assert_allclose(result[:3, :3], np.cov(x[:, :3].T), atol=1e-14)
    return {"s": seconds}


def run(options: Options) -> Records:
    tall = options.size * 16 // 5
    field = [
        Contestant("madlinq", partial(in_madlinq, options.size)),
        Contestant("dask", partial(in_dask, options.size), {"parts": 64}, {"parts": (8, 64, 256)}),
        Contestant("madlinq-cov", partial(covariance, tall, True)),
        Contestant("numpy-cov", partial(covariance, tall, False)),
    ]
    records = interleave(field, options)
    for ours, theirs in zip(records["madlinq"].samples, records["dask"].samples, strict=False):
        for name in OPERATIONS:
            np.testing.assert_allclose(ours[name], theirs[name], 1e-9, 1e-6, err_msg=name)
        ours["median"] = median(theirs[f"{name} s"] / ours[f"{name} s"] for name in OPERATIONS)
    if not records["dask"].samples:
        records["madlinq"].samples.clear()
    return records


FIGURES = [
    Figure(
        "NumPy's functions, {size:,} × 1,000: median speed over Dask",
        "madlinq",
        of="median",
        target="≥ 1.5",
    ),
    *(
        Figure(f"`{name}`: speed over Dask", "madlinq", ("dask",), of=f"{name} s", inverse=True)
        for name in OPERATIONS
    ),
    speed("`cov` of 100 columns: speed over NumPy", "madlinq-cov", "numpy-cov", target="≥ 1"),
]
BENCHMARK = Benchmark("functions", "NumPy's functions", run, FIGURES, size=125_000)
