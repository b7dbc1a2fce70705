"""Sparse direct solves, from a SciPy array to an array, with the ordering included.

CHOLMOD and UMFPACK are built against the SuiteSparse in `SUITESPARSE_PREFIX`, by default /usr.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    Skipped,
    interleave,
    speed,
)

Problem = Callable[[], sp.csr_array]


def grid(side: int, dimensions: int, wind: float = 0.0) -> sp.csr_array:
    """The Laplacian, and with `wind` a convection along each axis."""
    line = sp.diags_array([-1 - wind, 2.0, wind - 1], offsets=[-1, 0, 1], shape=(side, side))
    A = line
    for _ in range(dimensions - 1):
        A = sp.kronsum(A, line)
    return sp.csr_array(A)


def elasticity(side: int, poisson: float = 0.3) -> sp.csr_array:
    """A cube of trilinear elements with one face held, and three unknowns at each free node."""

    def line(element: list[list[float]], held: bool) -> sp.csr_array:
        ends = [sp.eye_array(side - 1 + held, side + held, k=k) for k in (0, 1)]
        whole = sum(element[i][j] * ends[i].T @ ends[j] for i in (0, 1) for j in (0, 1))
        return sp.csr_array(whole)[int(held) :, int(held) :]

    # The integrals of a product of two shape functions, by which of them are differentiated.
    elements = {
        (False, False): [[1 / 3, 1 / 6], [1 / 6, 1 / 3]],
        (True, False): [[-0.5, -0.5], [0.5, 0.5]],
        (False, True): [[-0.5, 0.5], [-0.5, 0.5]],
        (True, True): [[1.0, -1], [-1, 1]],
    }
    K, lame = sp.csr_array((3 * side**3,) * 2), 2 * poisson / (1 - 2 * poisson)
    for i, j in np.ndindex(3, 3):
        x, y, z = (line(elements[axis == i, axis == j], axis == 0) for axis in range(3))
        coupling = np.eye(3) * (i == j)
        coupling[i, j] += lame
        coupling[j, i] += 1
        K += sp.kron(sp.kron(sp.kron(x, y), z), sp.csr_array(coupling), format="csr")
    return sp.csr_array((K + K.T) / 2)


def _verified(A: sp.csr_array, x: np.ndarray, seconds: float) -> Sample:
    ratio = abs(A @ x - 1).sum() / abs(A).sum(axis=0).max() / abs(x).sum() / np.finfo(float).eps
    if not ratio < 30:
        raise ArithmeticError(f"wrong solution: its residual ratio is {ratio:.3g}")
    return {"s": seconds, "residual ratio": float(ratio)}


def _madlinq(problem: Problem, nodes: int | None = None, share: float | None = None) -> Sample:
    """With `share`, the nodes' limits sum to so much of the factor, as it is stored."""
    import madlinq as ml

    A, limit = problem(), None
    if share:
        # Other limits give another analysis, but the order would be reused, so it is found apart.
        from benchmarks.harness import in_subprocess

        limit = round(share * in_subprocess(partial(_factor_bytes, problem)) / nodes)
    with ml.Client(nodes=nodes, threads=nodes and 1, memory=limit) as client:
        ml.linalg.solve(grid(40, 2), np.ones(1600)).compute()
        start = time.perf_counter()
        job = client.submit(ml.linalg.solve(A, np.ones(A.shape[0])))
        x, seconds = job.result(), time.perf_counter() - start
    held = {"held MB": job.report.peak_memory / 1e6, "limit MB": limit and limit / 1e6}
    return _verified(A, x, seconds) | held | {"way": "; ".join(job.report.methods)}


def _factor_bytes(problem: Problem) -> int:
    import madlinq as ml

    A = problem()
    stages = ml.linalg.solve(A, np.ones(A.shape[0])).explain().stages
    # The fronts of this problem are in single precision.
    return 4 * next(stage.shape[0] for stage in stages if stage.name == "multifrontal")


def _scipy(problem: Problem, ordering: str) -> Sample:
    from scipy.sparse.linalg import spsolve

    A = problem()
    columns, start = A.tocsc(), time.perf_counter()
    x = spsolve(columns, np.ones(A.shape[0]), permc_spec=ordering)
    return _verified(A, x, time.perf_counter() - start)


def _suitesparse(problem: Problem, solver: str, openmp: int) -> Sample:
    prefix, A = Path(os.environ.get("SUITESPARSE_PREFIX", "/usr")), problem()
    headers, columns = prefix / "include" / "suitesparse", A.tocsc()
    if not (headers / "cholmod.h").exists():
        raise Skipped(f"SuiteSparse is not installed in {prefix}")
    with tempfile.TemporaryDirectory(prefix="suitesparse-") as folder:
        driver, data = Path(folder, "driver"), Path(folder, "data")
        flags = [f"-I{headers}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        source = Path(__file__).with_name("suitesparse.c")
        subprocess.run(
            ["cc", "-O2", source, "-o", driver, *flags, "-lcholmod", "-lumfpack"], check=True
        )
        integers = np.concatenate([[A.shape[0]], columns.indptr, columns.indices], dtype=np.int64)
        data.write_bytes(integers.tobytes() + columns.data.tobytes())
        environment = os.environ | {"OMP_THREAD_LIMIT": str(openmp)}
        seconds = subprocess.check_output([driver, solver, data], env=environment)
        return _verified(A, np.fromfile(data), float(seconds))


def _field(name: str, problem: Problem, *peers: str) -> list[Contestant]:
    def peer(kind: str) -> Contestant:
        if kind == "scipy":
            search = {"ordering": ("COLAMD", "MMD_AT_PLUS_A")}
            return Contestant(
                f"{name} scipy", partial(_scipy, problem), {"ordering": "COLAMD"}, search
            )
        run = partial(_suitesparse, problem, kind)
        return Contestant(f"{name} {kind}", run, {"openmp": 1}, {"openmp": (1, CORES)})

    return [Contestant(name, partial(_madlinq, problem)), *map(peer, peers)]


def _cholesky(options: Options) -> Records:
    laplacian = _field("laplacian", partial(grid, options.size, 3), "cholmod")
    solid = _field("solid", partial(elasticity, round(options.size * 33 / 56)), "cholmod")
    return interleave([*laplacian, *solid], options)


def _lu(options: Options) -> Records:
    return interleave(
        _field("flow", partial(grid, options.size, 3, 0.3), "scipy", "umfpack"), options
    )


def _plane(options: Options) -> Records:
    return interleave(_field("plane", partial(grid, options.size, 2), "scipy"), options)


def _out_of_core(options: Options) -> Records:
    run = partial(_madlinq, partial(grid, options.size, 3), 2)
    return interleave([Contestant("limited", partial(run, 0.25)), Contestant("free", run)], options)


CHOLESKY = Benchmark(
    "sparse_cholesky",
    "Sparse positive definite solves in three dimensions",
    _cholesky,
    [
        speed(
            "Sparse solve, Laplacian of {size}³, mixed precision: speed over CHOLMOD",
            "laplacian",
            "laplacian cholmod",
            target="≥ 1",
        ),
        speed(
            "Elasticity, 107,811 unknowns: speed over CHOLMOD",
            "solid",
            "solid cholmod",
            target="≥ 1",
        ),
    ],
    size=56,
)
LU = Benchmark(
    "sparse_lu",
    "A sparse unsymmetric solve in three dimensions",
    _lu,
    [
        speed(
            "Convection and diffusion, {size}³: speed over `spsolve`",
            "flow",
            "flow scipy",
            target="≥ 8",
        ),
        speed("Speed over UMFPACK", "flow", "flow umfpack", target="≥ 0.8"),
    ],
    size=36,
    rounds=3,
)
PLANE = Benchmark(
    "sparse_plane",
    "A sparse solve in two dimensions",
    _plane,
    [speed("Laplacian of {size}²: speed over `spsolve`", "plane", "plane scipy", target="≥ 1.2")],
    size=1000,
    rounds=3,
)
OUT_OF_CORE = Benchmark(
    "sparse_outofcore",
    "A sparse solve on two nodes that hold a quarter of its factor",
    _out_of_core,
    [
        speed(
            "Laplacian of {size}³, two nodes: speed with a limit over none",
            "limited",
            "free",
            target="≥ 0.65",
        ),
        Figure(
            "Most blocks held by a node, over its limit",
            "limited",
            of="held MB",
            per="limit MB",
            summary=max,
            target="≤ 1",
        ),
    ],
    size=56,
    rounds=3,
)
