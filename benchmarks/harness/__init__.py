"""What every benchmark shares: running contestants fairly, measuring, and reporting."""

from benchmarks.harness.contest import (
    Contestant,
    Options,
    Record,
    Records,
    Sample,
    Skipped,
    in_subprocess,
    interleave,
    log,
    require,
)
from benchmarks.harness.figures import Benchmark, Figure, speed
from benchmarks.harness.machine import CORES, Footprint, PeakRss

__all__ = [
    "CORES",
    "Benchmark",
    "Contestant",
    "Figure",
    "Footprint",
    "Options",
    "PeakRss",
    "Record",
    "Records",
    "Sample",
    "Skipped",
    "in_subprocess",
    "interleave",
    "log",
    "require",
    "speed",
]
