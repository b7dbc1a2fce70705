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
from benchmarks.harness.machine import CORES, Footprint, PeakRss, hardware
from benchmarks.harness.report import (
    Goal,
    Target,
    Timing,
    figures,
    publish,
    ratio_table,
    ratios,
    speed_table,
    table,
)

__all__ = [
    "CORES",
    "Contestant",
    "Footprint",
    "Goal",
    "Options",
    "PeakRss",
    "Record",
    "Skipped",
    "Target",
    "Timing",
    "figures",
    "grid",
    "hardware",
    "in_subprocess",
    "interleave",
    "publish",
    "ratio_table",
    "ratios",
    "require",
    "speed_table",
    "succeeded",
    "table",
]
