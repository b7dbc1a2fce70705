"""Dense systems in mixed precision, beside ScaLAPACK in float64 and LAPACK's mixed drivers."""

import ctypes
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.dense import scalapack
from benchmarks.dense.problems import Array, Formula, LinearSystem, require_solved, tabulate, timing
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
from benchmarks.harness.machine import blas_names


def _madlinq(
    formula: Callable[[int], Formula],
    n: int,
    assume_a: str,
    precision: str = "mixed",
    **settings: int,
) -> Sample:
    import madlinq as ml

    with ml.Client(cache=False, **settings) as client:
        for order in (min(n // 2, 3000), n):
            A = ml.from_function(formula(order), (order, order)).persist()
            b = np.random.default_rng(0).standard_normal(order)
            start = time.perf_counter()
            job = client.submit(ml.linalg.solve(A, b, assume_a, True, precision=precision))
            x, seconds = job.result(), time.perf_counter() - start
    require_solved(formula(n), x, b)
    return {"s": seconds, "with": "; ".join(job.report.methods) or "float64"}


def _formula(operation: str, n: int) -> Formula:
    return LinearSystem(operation, n).formula


def _lapack(system: LinearSystem, uplo: str = "L") -> Sample:
    """`dsposv` or `dsgesv` on a Fortran array, with work space that is already resident."""
    from scipy.linalg.cython_lapack import __pyx_capi__ as capsules

    capsule, api = capsules[f"ds{system.operation}"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", api))(capsule, name(capsule))
    driver = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)
    for n in (min(system.n // 2, 1024), system.n):
        a, b = tabulate(system.formula, n, n, "F"), np.random.default_rng(0).standard_normal(n)
        x, work, single = np.ones(n), np.ones(n), np.ones(n * (n + 1), np.float32)
        order, one, steps, info = (np.array([value], np.intc) for value in (n, 1, 0, 0))
        first: list[Array] = [order, one, a, order, np.zeros(n, np.intc)]
        if system.operation == "posv":
            first = [np.array(uplo, "S1"), order, one, a, order]
        start = time.perf_counter()
        driver(*(v.ctypes.data for v in (*first, b, order, x, order, work, single, steps, info)))
        seconds = time.perf_counter() - start
    require_solved(system.formula, x, b)
    return timing(seconds, system.flops, f"{steps[0]} steps, {blas_names()}")


def _run(operation: str, options: Options) -> Records:
    system, positive = LinearSystem(operation, options.size), operation == "posv"
    ours = partial(_madlinq, partial(_formula, operation), system.n, "pos" if positive else "gen")
    triangles = {"uplo": "LU"} if positive else {}
    search = {"nb": (64, 96, 128, 192, 256, 384), "grid_rows": scalapack.GRID_ROWS, **triangles}

    def peer(transport: str, nb: int) -> Contestant:
        settings = {"grid_rows": scalapack.WIDE_GRID_ROWS, "uplo": "L", "nb": nb}
        run = partial(scalapack.run, system, transport)
        return Contestant(f"scalapack-{transport}", run, settings, search)

    field = [
        Contestant("lapack", partial(_lapack, system), {"uplo": "L"}, triangles),
        Contestant("madlinq", ours),
        peer("shm", 128 if positive else 192),
        peer("tcp", 256),
    ]
    nodes = Contestant("madlinq-nodes", ours, {"nodes": CORES, "threads": 1})
    return interleave([*field, nodes] if positive else field, options)


def _circulant(few: bool, n: int) -> Formula:
    """Positive definite, with a condition of 1e12, which single precision cannot factor.

    Its eigenvalues fall geometrically, or else a `few` are tiny, which only the last pivots show.
    """
    values = np.geomspace(1, 1e-12, n // 2 + 1)
    if few:
        values = np.where(np.arange(len(values)) < 20, 1e-12, np.linspace(0.5, 1, len(values)))
    column = np.fft.irfft(np.random.default_rng(0).permutation(values), n)
    return lambda i, j: column[abs(i - j)]


_HARD = {"pos": ("pos", False), "pos-late": ("pos", True), "gen": ("gen", False)}


def _fall_back(options: Options) -> Records:
    field = [
        Contestant(
            f"{name}-{precision}",
            partial(_madlinq, partial(_circulant, few), options.size, assume_a, precision),
        )
        for name, (assume_a, few) in _HARD.items()
        for precision in ("mixed", "full")
    ]
    return interleave(field, options)


_SCALAPACK = "scalapack-shm", "scalapack-tcp"
POSITIVE = Benchmark(
    "posv",
    "A positive definite system in mixed precision",
    partial(_run, "posv"),
    [
        speed(
            "Positive definite solve, n = {size}, condition 1e5, in mixed precision: "
            "speed over ScaLAPACK's `pdposv`",
            "madlinq",
            *_SCALAPACK,
            target="≥ 1.9",
        ),
        speed("Speed over LAPACK's `dsposv`", "madlinq", "lapack", target="≥ 1.0"),
        speed(
            "Two nodes: speed over `pdposv` on TCP",
            "madlinq-nodes",
            "scalapack-tcp",
            target="≥ 1.7",
        ),
    ],
    size=12288,
)
GENERAL = Benchmark(
    "gesv",
    "A general system in mixed precision",
    partial(_run, "gesv"),
    [
        speed(
            "General solve, n = {size}, in mixed precision: speed over ScaLAPACK's `pdgesv`",
            "madlinq",
            *_SCALAPACK,
            target="≥ 1.7",
        ),
        speed("Speed over LAPACK's `dsgesv`", "madlinq", "lapack", target="≥ 0.95"),
    ],
    size=12288,
)
FALLBACK = Benchmark(
    "fallback",
    "Systems that single precision cannot solve",
    _fall_back,
    [
        speed(
            'Positive definite, n = {size}, condition 1e12: speed over `precision="full"`',
            "pos-mixed",
            "pos-full",
            target="≥ 0.8",
        ),
        speed(
            "The same, if only the last pivots show it",
            "pos-late-mixed",
            "pos-late-full",
            target="≥ 0.8",
        ),
        speed("The first as a general system", "gen-mixed", "gen-full", target="≥ 0.62"),
    ],
    size=12288,
    rounds=3,
)
