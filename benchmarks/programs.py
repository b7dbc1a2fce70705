"""The NumPy and SciPy programs of ``examples/``, as they are and with madlinq's imports.

Each goes from arrays to arrays in the embedded client, after a small call that loads the code.
"""

import runpy
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import madlinq as ml
from benchmarks.harness import Benchmark, Contestant, Figure, Options, Records, Sample, interleave

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

PROGRAMS = {
    "gaussian_process": ("Gaussian process", 10_000),
    "genotypes": ("Genotype study", 2_000),
    "logistic_regression": ("Logistic regression", 1_000_000),
}
"""The title of each, and the size at which its largest matrix has 800 MB."""

USUAL_MB = 800


def load(name: str, plain: bool) -> dict[str, Any]:
    """The names that an example defines, when it is run with ``--numpy`` or without."""
    with mock.patch.object(sys, "argv", [name, *["--numpy"] * plain]):
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def size_of(name: str, megabytes: float) -> int:
    """What to give ``simulate``."""
    power = 1 if name == "logistic_regression" else 0.5
    return round(PROGRAMS[name][1] * (megabytes / USUAL_MB) ** power)


def assert_same(found: Any, expected: Any) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-7, 1e-9, strict=True)


def _time(name: str, plain: bool, megabytes: int) -> Sample:
    warnings.simplefilter("error", ml.GatherWarning)
    program = load(name, plain)
    program["analyse"](*program["simulate"](100))
    inputs = program["simulate"](size_of(name, megabytes))
    np.ones(megabytes << 18)  # A virtual machine is slow to give out memory for the first time.
    start_s = time.perf_counter()
    answer = program["analyse"](*inputs)
    return {"s": time.perf_counter() - start_s, "answer": list(answer)}


def run(options: Options) -> Records:
    field = [
        Contestant(f"{system}-{name}", partial(_time, name, system == "numpy", options.size))
        for name in PROGRAMS
        for system in ("madlinq", "numpy")
    ]
    records = interleave(field, options)
    for name in PROGRAMS:
        samples = (records[f"{system}-{name}"].samples for system in ("madlinq", "numpy"))
        for ours, theirs in zip(*samples, strict=False):
            assert_same(ours["answer"], theirs["answer"])
    return records


FIGURES = [
    Figure(
        title + ", {size:,} MB: time over NumPy's",
        f"madlinq-{name}",
        (f"numpy-{name}",),
        target="≤ 1.25",
    )
    for name, (title, _) in PROGRAMS.items()
]
BENCHMARK = Benchmark("programs", "NumPy's programs, ported", run, FIGURES, size=USUAL_MB)
