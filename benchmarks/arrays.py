"""`matmul`, `inv`, `eigh` and `svd` from arrays to arrays, beside the faster of NumPy and SciPy.

Every contestant keeps its input, and makes a new result. SciPy skips its test for NaN.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense.problems import Array, entries, require_close, tabulate
from benchmarks.harness import Benchmark, Contestant, Options, Records, Sample, interleave, speed

Call = Callable[..., Any]

_WARM_UP_ORDER = 512


def operands(routine: str, n: int) -> list[Array]:
    """Noise, made without large temporaries, whose pages would be left warm for the contestant."""
    noise = entries(0)
    if routine == "eigh":
        return [tabulate(lambda i, j: noise(i, j) + noise(j, i), n, n)]
    a = tabulate(noise, n, n)
    return [a, tabulate(lambda i, j: noise(i + n, j), n, n)] if routine == "matmul" else [a]


def timed(routine: str, n: int, call: Call) -> Sample:
    for order in (min(n, _WARM_UP_ORDER), n):
        given = operands(routine, order)
        start = time.perf_counter()
        result = call(*given)
        seconds = time.perf_counter() - start
    _verify(routine, given, result)
    return {"s": seconds}


def _verify(routine: str, given: list[Array], result: Any) -> None:
    a, n = given[0], len(given[0])
    x = np.random.default_rng().standard_normal(n)
    if routine == "matmul":
        require_close(result @ x, a @ (given[1] @ x), routine, n)
    elif routine == "inv":
        y = result @ x
        scale = np.linalg.norm(a) * np.linalg.norm(y)
        if not np.linalg.norm(a @ y - x) <= n * np.finfo(float).eps * scale:
            raise ArithmeticError("wrong inverse")
    else:
        U, s, Vh = result if routine == "svd" else (result[1], result[0], result[1].T)
        for found, expected in (U @ (s * (Vh @ x)), a @ x), (U.T @ (U @ x), x), (Vh @ (x @ Vh), x):
            require_close(found, expected, routine, n)


def madlinq(routine: str, n: int, tiles: int = 0, **client_settings: int) -> Sample:
    """With so many `tiles` a side, or else the default ones."""
    import madlinq as ml

    def call(*arrays: Array) -> Any:
        given = [ml.from_array(a, tile=-(-len(a) // tiles)) if tiles else a for a in arrays]
        lazy = getattr(ml.linalg, routine)(*given)
        return ml.compute(*lazy) if isinstance(lazy, tuple) else lazy.compute()

    with ml.Client(**client_settings):
        return timed(routine, n, call)


def numpy(routine: str, n: int) -> Sample:
    return timed(routine, n, getattr(np.linalg, routine))


def scipy(routine: str, n: int) -> Sample:
    """Each is given the transpose, which is in LAPACK's order."""
    from scipy import linalg

    def svd(a: Array) -> tuple[Array, Array, Array]:
        u, s, vh = linalg.svd(a.T, check_finite=False)
        return vh.T, s, u.T

    calls: dict[str, Call] = {
        "matmul": lambda a, b: linalg.blas.dgemm(1, b.T, a.T).T,
        "inv": lambda a: linalg.inv(a.T, check_finite=False).T,
        "eigh": lambda a: linalg.eigh(a.T, check_finite=False, driver="evd"),
        "svd": svd,
    }
    return timed(routine, n, calls[routine])


def _run(routine: str, options: Options) -> Records:
    field = [
        Contestant(system.__name__, partial(system, routine, options.size))
        for system in (numpy, madlinq, scipy)
    ]
    return interleave(field, options)


def _benchmark(routine: str, rounds: int) -> Benchmark:
    title = f"`{routine}`, n = {{size}}, arrays to arrays: speed over NumPy or SciPy"
    figures = [speed(title, "madlinq", "numpy", "scipy", target="≥ 0.95")]
    about = f"{routine} from arrays to arrays"
    return Benchmark(f"array_{routine}", about, partial(_run, routine), figures, 4000, rounds)


BENCHMARKS = [*map(_benchmark, ("matmul", "inv", "eigh", "svd"), (5, 5, 3, 1))]
