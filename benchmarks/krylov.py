"""Krylov methods on sparse matrices, from a SciPy array to an array, beside SciPy.

Both sides find eigenvalues and singular values to full precision, with their vectors, and solve
to a relative residual of 1e-6.
"""

import time
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg

from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Options,
    Records,
    Sample,
    interleave,
    speed,
)
from benchmarks.spsolve import grid

RTOL = 1e-6


def _eigsh(ours: Any, size: int) -> Any:
    A = grid(round((size / 5) ** 0.5), 2)
    yield
    w, V = (
        ours.compute(*ours.linalg.eigh(A, 10))
        if ours
        else scipy.sparse.linalg.eigsh(A, 10, which="LA")
    )
    yield
    side = round(A.shape[0] ** 0.5)
    line = 2 - 2 * np.cos(np.arange(1, side + 1) * np.pi / (side + 1))
    exact = np.sort(np.add.outer(line, line), axis=None)[-10:]
    yield max(abs(A @ V - V * w).max(), abs(w - exact).max()) < 1e-11


def _svds(ours: Any, size: int) -> Any:
    A = sp.random_array((size * 12 // 100, max(size // 50, 30)), density=0.01, rng=0, format="csr")
    yield
    U, s, Vh = ours.compute(*ours.linalg.svd(A, 20)) if ours else scipy.sparse.linalg.svds(A, 20)
    yield
    exact = np.linalg.eigvalsh((A.T @ A).toarray())[-20:] ** 0.5
    yield max(abs(A.T @ U - Vh.T * s).max(), abs(np.sort(s) - exact).max()) < 1e-11


def _cg(ours: Any, size: int) -> Any:
    A = grid(round(size**0.5), 2)
    A = sp.csr_array(A + 0.05 * sp.eye_array(A.shape[0]))
    B = np.random.default_rng(0).normal(size=(A.shape[0], 16))
    yield
    if ours:
        X = ours.linalg.cg(A, B, rtol=RTOL).compute()
    else:
        X = np.transpose([scipy.sparse.linalg.cg(A, b, rtol=RTOL)[0] for b in B.T.copy()])
    yield
    yield (np.linalg.norm(B - A @ X, axis=0) <= 1.01 * RTOL * np.linalg.norm(B, axis=0)).all()


WORK = {"eigsh": _eigsh, "svds": _svds, "cg": _cg}
"""Each sets up, works and verifies, with a `yield` after each."""


def timed(name: str, ours: Any, size: int) -> Sample:
    phases = WORK[name](ours, size)
    next(phases)
    start = time.perf_counter()
    next(phases)
    seconds = time.perf_counter() - start
    if not next(phases):
        raise ArithmeticError(f"the result of {name} is wrong")
    return {"s": seconds}


def _madlinq(name: str, size: int) -> Sample:
    import madlinq as ml

    with ml.Client(threads=CORES):
        timed(name, ml, min(size, 10_000))
        return timed(name, ml, size)


def _scipy(name: str, size: int, threads: int) -> Sample:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(threads):
        timed(name, None, min(size, 10_000))
        return timed(name, None, size)


def run(options: Options) -> Records:
    field = []
    for name in WORK:
        peer = partial(_scipy, name, options.size)
        field += [
            Contestant(f"madlinq-{name}", partial(_madlinq, name, options.size)),
            Contestant(f"scipy-{name}", partial(peer, 1)),
            Contestant(f"scipy-{name}-threads", partial(peer, CORES)),
        ]
    return interleave(field, options)


FIGURES = [
    speed(title, f"madlinq-{name}", f"scipy-{name}", f"scipy-{name}-threads", target=target)
    for name, title, target in [
        ("eigsh", "Top 10 of a Laplacian of 20,000: speed over `eigsh`", "≥ 1"),
        ("svds", "Top 20 of a sparse 12,000 × 2,000: speed over `svds`", "≥ 1"),
        ("cg", "`cg`, 16 right-hand sides, {size:,} unknowns: speed over SciPy's", "≥ 1.5"),
    ]
]
BENCHMARK = Benchmark("krylov", "Krylov methods", run, FIGURES, size=100_000)
