"""Cholesky from file to file, of a matrix ten times the cluster's memory (n = 12288; runs once)."""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from benchmarks.dense import systems
from benchmarks.dense.problems import Array, Problem
from benchmarks.harness import Contestant, Footprint, Goal, Options, figures, interleave, publish

SIZE = 12288
LIMIT_BYTES = 60_000_000
NODES = 2
STRIP_ROWS = 64


@dataclass(frozen=True)
class Run:
    seconds: float
    node: Footprint
    """The one that grew most."""
    client: Footprint


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    limit, matrix_bytes = LIMIT_BYTES * problem.n**2 // SIZE**2, 8 * problem.n**2
    contestant = Contestant("madlinq", partial(_madlinq, problem, limit))
    records = interleave([contestant], replace(options, rounds=1))
    measured = partial(figures, records, "madlinq")
    return publish(
        f"Cholesky from file to file, {matrix_bytes / 1e6:.0f} MB "
        f"on {NODES} nodes of {limit / 1e6:.3g} MB",
        f"Read, factor and write a `.npy` of order {problem.n}. Peaks are the kernel's (VmHWM). "
        "The system may keep files in its cache, which no process's memory includes.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "GFLOP/s": lambda r: problem.flops / r.seconds / 1e9,
            "Node peak MB": lambda r: r.node.peak_bytes / 1e6,
            "Node above idle": lambda r: r.node.growth_bytes / 1e6,
            "Client peak MB": lambda r: r.client.peak_bytes / 1e6,
            "Client above idle": lambda r: r.client.growth_bytes / 1e6,
        },
        [
            Goal(
                "Matrix over the cluster's memory",
                measured(lambda _: matrix_bytes / (NODES * limit)),
                "≥ 10",
            ),
            Goal(
                "Node above idle, over the limit", measured(lambda r: r.node.growth_bytes / limit)
            ),
        ],
        judged=problem.n == SIZE,
    )


def _madlinq(problem: Problem, limit_bytes: int) -> Run:
    import madlinq as ml

    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "a.npy"), Path(folder, "l.npy")
        write_input(problem, source)
        with ml.Client(nodes=NODES, threads=1, memory=limit_bytes, spill_dir=folder) as client:
            systems.madlinq_warm_up()
            nodes = [Footprint.at_rest(node.pid) for node in client.nodes()]
            me = Footprint.at_rest(os.getpid())
            start = time.perf_counter()
            ml.linalg.cholesky(ml.read(source)).write(target)
            seconds = time.perf_counter() - start
            fullest = max((node.now() for node in nodes), key=lambda node: node.growth_bytes)
            measured = Run(seconds, fullest, me.now())
        verify_file(problem, target)
    return measured


def write_input(problem: Problem, path: Path) -> None:
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (problem.n,) * 2}
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, header)
        for _, strip in problem.strips(*problem.slopes):
            file.write(strip.tobytes())


def verify_file(problem: Problem, path: Path) -> None:
    """Probe the factor in a file, in two passes: one for Lᵀ x and one for L Lᵀ x."""
    x, y = problem.probe(), np.zeros(problem.n)
    for start, strip in _read_strips(path, problem.n):
        if np.triu(strip, start + 1).any():
            raise ArithmeticError("wrong cholesky result: it is not lower triangular")
        y += x[start : start + len(strip)] @ strip
    image = np.concatenate([strip @ y for _, strip in _read_strips(path, problem.n)])
    problem.verify_image(x, image)


def _read_strips(path: Path, n: int) -> Iterator[tuple[int, Array]]:
    for start in range(0, n, STRIP_ROWS):
        # A new mapping each time lets go of the pages of the last.
        yield start, np.load(path, mmap_mode="r")[start : start + STRIP_ROWS]
