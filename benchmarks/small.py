"""Small work: a 100 × 100 solve, warm and cold, and Cholesky and a product at n = 2048.

Every call is from NumPy arrays to a NumPy array, with the default client, and keeps its input.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from benchmarks.dense.problems import Array, require_close
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)

SOLVE_SIZE = 100
CALLS = {"solve": 101, "cholesky": 7, "matmul": 5}
LAUNCHES = 3

_SCRIPT = """
import numpy as np
import {module}
A, b = np.random.default_rng(0).random(({n}, {n})) + {n} * np.eye({n}), np.ones({n})
x = {call}
raise SystemExit(0 if abs(A @ x - b).max() < 1e-12 else "wrong solution")
"""
_COLD = {
    "madlinq": {"module": "madlinq as ml", "call": "ml.linalg.solve(A, b).compute()"},
    "scipy": {"module": "scipy.linalg", "call": "scipy.linalg.solve(A, b)"},
}


def run(options: Options) -> Records:
    sizes = {"solve": SOLVE_SIZE, "cholesky": options.size, "matmul": options.size}
    field = [Contestant(f"{system}-cold", partial(_cold, system)) for system in _COLD] + [
        Contestant(f"{system}-{operation}", partial(_warm, system, operation, n))
        for operation, n in sizes.items()
        for system in _COLD
        if (system, operation) != ("scipy", "solve")
    ]
    return interleave(field, options)


def _cold(system: str) -> Sample:
    command = [sys.executable, "-c", _SCRIPT.format(n=SOLVE_SIZE, **_COLD[system])]
    # SciPy was compiled when it was installed, but a checkout only if it may write bytecode.
    environment, times_s = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}, []
    for _ in range(1 + LAUNCHES):  # The first fills the caches of files and bytecode.
        start = time.perf_counter()
        subprocess.run(command, check=True, env=environment)
        times_s.append(time.perf_counter() - start)
    return {"ms": 1e3 * median(times_s[1:])}


def _warm(system: str, operation: str, n: int) -> Sample:
    call = _madlinq(operation) if system == "madlinq" else _scipy(operation)
    rng, times_s = np.random.default_rng(), []
    a, b = rng.random((n, n)), rng.random(n if operation == "solve" else (n, n))
    a = a + a.T + 2 * n * np.eye(n) if operation == "cholesky" else a + n * np.eye(n)
    for _ in range(1 + CALLS[operation]):  # The first is a warm-up.
        a[0, 0] += 1  # No call can be answered from the last.
        start = time.perf_counter()
        result = call(a) if operation == "cholesky" else call(a, b)
        times_s.append(time.perf_counter() - start)
        _verify(operation, a, b, result)
        del result
    return {"ms": 1e3 * median(times_s[1:])}


def _madlinq(operation: str) -> Callable[..., Array]:
    import madlinq as ml

    lazy = getattr(ml.linalg, operation)
    return lambda *arrays: lazy(*arrays).compute()


def _scipy(operation: str) -> Callable[..., Array]:
    from scipy import linalg

    return {
        # The transpose is in LAPACK's order, which makes the copy cheap.
        "cholesky": lambda a: linalg.cholesky(a.T, check_finite=False).T,
        "matmul": np.matmul,
    }[operation]


def _verify(operation: str, a: Array, b: Array, result: Array) -> None:
    # Not by BLAS, whose threads would still be spinning during the next call.
    times = partial(np.einsum, "ij,j->i")
    x = np.random.default_rng().standard_normal(len(a))
    if operation == "solve":
        found, expected = times(a, result), b
    elif operation == "cholesky":
        found, expected = times(result, times(result.T, x)), times(a, x)
    else:
        found, expected = times(result, x), times(a, times(b, x))
    require_close(found, expected, operation, len(a))


FIGURES = [
    Figure("A warm 100 × 100 solve", "madlinq-solve", of="ms", target="< 5"),
    *(
        Figure(title, f"madlinq-{part}", (f"scipy-{part}",), of="ms", target=target)
        for part, title, target in (
            ("cold", "A cold script with that solve: time over SciPy's", "≤ 1.5"),
            ("cholesky", "Cholesky, n = {size}: time over SciPy's", "≤ 1.3"),
            ("matmul", "Product, n = {size}: time over NumPy's", "≤ 1.3"),
        )
    ),
]
BENCHMARK = Benchmark("small", "Small work, warm and cold", run, FIGURES, size=2048)
