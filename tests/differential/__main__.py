"""Runs cases by name, as a failure's recipe does."""

import argparse
import fnmatch
import sys
import time

from tests.differential.numpy_rows import NUMPY
from tests.differential.routines import ROUTINES
from tests.differential.running import Mismatch, check

parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
parser.add_argument("names", nargs="+", help="keys of the table, or patterns such as 'linalg.*'")
parser.add_argument("--seed", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=1, help="how many seeds")
parser.add_argument("--real", action="store_true", help="real sizes and thresholds")
parser.add_argument("--thin", action="store_true", help="single rows, columns and entries")
parser.add_argument("--memory", type=int, help="the limit in MB; by default the seed picks one")
options = parser.parse_args()

names = [name for each in options.names for name in fnmatch.filter(ROUTINES | NUMPY, each)]
if not names:
    parser.error("no routine has such a name")
failures = 0
for name in names:
    start_s = time.process_time()
    for seed in range(options.seed, options.seed + options.count):
        try:
            check(name, seed, options.real, options.memory, options.thin)
        except Mismatch as mismatch:
            if len(names) == options.count == 1:
                raise
            failures += 1
            print(mismatch, flush=True)
    print(f"{name}: {time.process_time() - start_s:.2f} s of CPU", file=sys.stderr)
sys.exit(f"{failures} of {len(names) * options.count} cases failed" if failures else 0)
