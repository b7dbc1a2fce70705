"""Sweeps of routines whose results are not unique, and so are judged by ratios, not by bits.

def build(rng, tiling):
    A = gaussian(rng, (5, 5), float)
    return ml.linalg.lu(ml.from_array(A, **tiling)), lambda P, L, U: lu_ratio(A, P, L, U) < 30

sweep(build, range(4))
"""

import warnings
from random import Random

import numpy as np
import pytest

from madlinq import sim
from madlinq.sim.faults import spread
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation

TILINGS = ({"tile": 2}, {"tile": 3}, {"tile": 4, "block": 2})
_SORTS = (
    ("hangs", "joins"),
    ("partitions", "wire_corruptions"),
    ("slow_links", "leaves"),
    ("broken_connections", "blackouts"),
    ("scheduler_restarts", "disk_faults"),
)


def slow(*values):
    """A test's parameters that only the soak runs."""
    return pytest.param(*values, marks=pytest.mark.soak)


def sweep(build, seeds, tilings=TILINGS, tight_bytes=None):
    """Run ``build``'s job with an odd node and crashes; odd seeds add corruptions, and all checks.

    Even seeds take turns at the other sorts of fault, so any ten seeds in a row meet them all.
    ``build(rng, tiling)`` gives the lazy results, and a function of their values that says whether
    they pass. With ``tight_bytes``, some seeds have that much memory a node. Returns the runs.
    """
    runs = []
    for seed in seeds:
        try:
            runs.append(_run(build, seed, tilings, tight_bytes))
        except Exception as error:
            error.add_note(f"In seed {seed} of the sweep.")
            raise
    assert any(fault.kind != "odd_node" for run in runs for fault in run.injected)
    return runs


def _run(build, seed, tilings, tight_bytes):
    rng = Random(f"routine {seed}")
    x, passes = build(np.random.default_rng(seed), rng.choice(tilings))
    x = tuple(x) if isinstance(x, tuple | list) else (x,)
    memory = tight_bytes if tight_bytes and rng.random() < 0.4 else 1 << 30
    size = Size(*rng.choice(((2, 1), (3, 2), (4, 1))), memory)
    options = {"pipelined": rng.random() < 0.7} | ({"check": "all"} if seed % 2 else {})
    faults = sim.Faults(
        **dict.fromkeys(() if seed % 2 else _SORTS[seed // 2 % len(_SORTS)], 1),
        crashes=rng.randint(1, 2),
        corruptions=seed % 2 * rng.randint(1, 2),
        chosen=[sim.Fault("odd_node")],
    )
    with warnings.catch_warnings(action="ignore"):
        events = Simulation(x, size, seed, (), options, invariants=False).run().events
        placed = spread(faults, seed, events, error=1e-3)
        run = Simulation(x, size, seed, placed, options).run()
    assert passes(*run.result), [str(f) for f in run.injected if f.kind != "odd_node"]
    assert faults.corruptions or not run.report.faults, "an odd node was taken for a wrong one"
    return run
