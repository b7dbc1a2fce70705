"""One seed of a sweep: it picks a job, a cluster and faults, and the result must keep its bits."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import Dense, blocks
from madlinq.plan.graph import Graph
from madlinq.scheduler.expansion import Expanded
from madlinq.scheduler.graph_cache import GraphCache
from madlinq.sim.faults import Fault, Faults, spread
from madlinq.sim.jobs import JOBS
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Run, Simulation, SimulationError

_TOLERANCE = 1e-7
"""Against NumPy. Iterative solvers stop at a residual of 1.5e-8."""
_ROOMY_BYTES = 1 << 30
_ERROR = 1e-3
"""Of each corruption. A low bit could pass as rounding, and the result would not keep its bits."""


class _EveryGraph(GraphCache[Expanded]):
    """It keeps a graph from the first, so a run goes the same way whatever has run before it."""

    kept = 20_000

    def offer(
        self, key: Hashable, stage: int, graph: Graph, value: Expanded, plain: bool = False
    ) -> None:
        super().offer(key, stage, graph, value, plain=True)


_GRAPHS = _EveryGraph()


def _corrupts(seed: int) -> bool:
    return seed % 6 == 1


def faults_of(seed: int) -> Faults:
    """``Faults.random``, to which every sixth seed adds corruptions."""
    faults = Faults.random(seed)
    return replace(faults, corruptions=1 + seed // 6 % 3) if _corrupts(seed) else faults


class SweepCase(NamedTuple):
    job: str
    uploaded: bool
    pipelined: bool
    tight: bool
    nodes: int
    threads: int

    @classmethod
    def random(cls, seed: int) -> SweepCase:
        rng = Random(f"case {seed}")
        uploaded, pipelined, tight = (rng.random() < p for p in (0.5, 0.7, 0.4))
        nodes, threads = rng.choice(((1, 2), (2, 1), (3, 2), (4, 1)))
        (job,) = rng.choices(list(JOBS), [job.weight for job in JOBS.values()])
        return cls(job, uploaded, pipelined, tight, nodes, threads)

    @property
    def size(self) -> Size:
        memory_bytes = JOBS[self.job].tight_bytes if self.tight else _ROOMY_BYTES
        return Size(self.nodes, self.threads, memory_bytes)

    def __str__(self) -> str:
        return (
            f"{self.job}, {'from_array' if self.uploaded else 'generated'} input, "
            f"{'pipelined' if self.pipelined else 'staged'}, "
            f"{'tight' if self.tight else 'roomy'} memory, {self.nodes} × {self.threads} threads"
        )


def run_seed(seed: int, case: SweepCase | None = None, faults: Faults | None = None) -> Run:
    """Raise ``SimulationError`` unless the job gives the same bits as it does without faults.

    Those must be close to NumPy's. With ``corruptions``, it runs with every check on.
    """
    case, faults = case or SweepCase.random(seed), faults or faults_of(seed)
    checked = bool(faults.corruptions)
    try:
        expected, events = _rehearsal(case, checked)
        placed = spread(faults, seed, events, _ERROR)
        run = _simulate(case, checked, seed, placed)
    except SimulationError:
        raise
    except Exception as error:
        notes = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))
        raise SimulationError(f"the job failed: {error!r}{notes}") from error
    if _bits(run.result) != expected:
        injected = "".join(f"\n  {fault}" for fault in run.injected)
        raise SimulationError(
            f"the result differs from that without faults\nSimulated with seed {seed}.\n"
            f"Faults injected:{injected}"
        )
    return run


def _simulate(case: SweepCase, checked: bool, seed: int, faults: Sequence[Fault]) -> Run:
    x = JOBS[case.job](case.uploaded)  # Anew, since matrices remember where they were computed.
    options: dict[str, Any] = {"pipelined": case.pipelined} | ({"check": "all"} if checked else {})
    return Simulation(x, case.size, seed, faults, options, graphs=_GRAPHS).run()


@cache
def _reference(job: str, uploaded: bool) -> list[Dense]:
    inputs = Simulation(JOBS[job].inputs(uploaded), Size(1, 1, _ROOMY_BYTES), 0).run().result
    return _arrays(JOBS[job].reference(*_arrays(inputs)))


@cache
def _rehearsal(case: SweepCase, checked: bool = False) -> tuple[list[bytes], int]:
    """One serves all the seeds of a case, whose runs differ little in length."""
    run = _simulate(case, checked, 0, ())
    for found, right in zip(_arrays(run.result), _reference(case.job, case.uploaded), strict=True):
        if found.shape != right.shape or not np.allclose(found, right, _TOLERANCE, _TOLERANCE):
            raise SimulationError(f"without faults the result is {found}, but NumPy's is {right}")
    return _bits(run.result), run.events


def _bits(result: Any) -> list[bytes]:
    return [array.tobytes() for array in _arrays(result)]


def _arrays(result: Any) -> list[Dense]:
    each = result if isinstance(result, tuple) else (result,)
    return [x.toarray() if blocks.is_sparse(x) else np.asarray(x) for x in each]
