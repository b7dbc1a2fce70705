"""Read, factor and write a `.npy` file that is ten times the cluster's memory."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from benchmarks.dense import systems
from benchmarks.dense.problems import Array, Problem
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Footprint,
    Options,
    Records,
    Sample,
    interleave,
)

SIZE = 12288
LIMIT_BYTES = 60_000_000
NODES = 2
STRIP_ROWS = 64


def run(options: Options) -> Records:
    problem, limit = Problem("cholesky", options.size), LIMIT_BYTES * options.size**2 // SIZE**2
    return interleave([Contestant("madlinq", partial(_madlinq, problem, limit))], options)


def _madlinq(problem: Problem, limit_bytes: int) -> Sample:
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
            measured = {
                "s": seconds,
                "node MB": max(node.now().growth_bytes for node in nodes) / 1e6,
                "client MB": me.now().growth_bytes / 1e6,
                "limit MB": limit_bytes / 1e6,
                "cluster MB": NODES * limit_bytes / 1e6,
                "matrix MB": 8 * problem.n**2 / 1e6,
            }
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


FIGURES = [
    Figure("Cholesky, n = {size}, from file to file", "madlinq"),
    Figure(
        "The matrix over the cluster's memory",
        "madlinq",
        of="matrix MB",
        per="cluster MB",
        target="≥ 10",
    ),
    Figure(
        "A node's highest peak above idle, over its limit",
        "madlinq",
        of="node MB",
        per="limit MB",
        summary=max,
    ),
]
BENCHMARK = Benchmark("filetofile", "Cholesky from file to file", run, FIGURES, SIZE, rounds=1)
