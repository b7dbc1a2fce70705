"""What every benchmark shares: running contestants fairly, measuring, and reporting."""

from benchmarks.harness.contest import (
    Contestant,
    Options,
    Record,
    Skipped,
    grid,
    in_subprocess,
    interleave,
    require,
    succeeded,
)
from benchmarks.harness.machine import CORES, PeakRss, hardware
from benchmarks.harness.report import Target, Timing, ratio_table, speed_table, table

__all__ = [
    "CORES",
    "Contestant",
    "Options",
    "PeakRss",
    "Record",
    "Skipped",
    "Target",
    "Timing",
    "grid",
    "hardware",
    "in_subprocess",
    "interleave",
    "ratio_table",
    "require",
    "speed_table",
    "succeeded",
    "table",
]
