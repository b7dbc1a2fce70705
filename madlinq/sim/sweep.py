"""One seed of a sweep: it picks a job, a cluster and faults, and the result must keep its bits."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple

from madlinq.sim.faults import Faults, spread
from madlinq.sim.jobs import BLOCK, JOBS, SMALL_JOBS
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Run, Simulation, SimulationError

_TIGHT_BYTES = 8 * 8 * BLOCK**2
_ROOMY_BYTES = 1 << 30
_ERROR = 1e-3
"""Of each corruption. A low bit could pass as rounding, and the result would not keep its bits."""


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
        jobs = [job for job in JOBS if (job in SMALL_JOBS) == _corrupts(seed)]
        return cls(rng.choice(jobs), uploaded, pipelined, tight, nodes, threads)

    @property
    def size(self) -> Size:
        return Size(self.nodes, self.threads, _TIGHT_BYTES if self.tight else _ROOMY_BYTES)

    def __str__(self) -> str:
        return (
            f"{self.job}, {'from_array' if self.uploaded else 'generated'} input, "
            f"{'pipelined' if self.pipelined else 'staged'}, "
            f"{'tight' if self.tight else 'roomy'} memory, {self.nodes} × {self.threads} threads"
        )


def run_seed(seed: int, case: SweepCase | None = None, faults: Faults | None = None) -> Run:
    """Raise ``SimulationError`` unless the job gives the same bits as it does without faults.

    With ``corruptions`` among the faults, it runs with every check on.
    """
    case, faults = case or SweepCase.random(seed), faults or faults_of(seed)
    x, checked = _matrices(case.job, case.uploaded), bool(faults.corruptions)
    try:
        expected, events = _rehearsal(case, checked)
        placed = spread(faults, seed, events, _ERROR)
        run = Simulation(x, case.size, seed, placed, _options(case, checked)).run()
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


def _options(case: SweepCase, checked: bool) -> dict[str, Any]:
    return {"pipelined": case.pipelined} | ({"check": "all"} if checked else {})


@lru_cache
def _matrices(job: str, uploaded: bool) -> Any:
    return JOBS[job](uploaded)


@lru_cache(maxsize=1024)
def _rehearsal(case: SweepCase, checked: bool = False) -> tuple[list[bytes], int]:
    """One serves all the seeds of a case, whose runs differ little in length."""
    x = _matrices(case.job, case.uploaded)
    run = Simulation(x, case.size, 0, (), _options(case, checked)).run()
    return _bits(run.result), run.events


def _bits(result: Any) -> list[bytes]:
    return [array.tobytes() for array in (result if isinstance(result, tuple) else (result,))]
