"""Cost-only runs of Cholesky, with the real CPU time that the scheduler took in each."""

import time
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import madlinq as ml
from benchmarks.harness import Sample
from madlinq import sim
from madlinq.net.core import Received
from madlinq.ops import generators
from madlinq.ops.programs.sources import generate
from madlinq.scheduler.core import SchedulerCore


@dataclass(frozen=True)
class Case:
    n: int
    nodes: int
    pipelined: bool = True
    seed: int = 0
    tile: int = 8192
    block: int = 2048
    threads: int = 8
    hardware: sim.Hardware = field(default_factory=sim.Hardware)
    outage_s: tuple[float, float] | None = None
    """When half of the machines go, and for how long."""

    @property
    def ideal_s(self) -> float:
        """With every core busy throughout."""
        return self.n**3 / 3 / (self.nodes * self.threads * self.hardware.gflops * 1e9)


def simulate(case: Case) -> Sample:
    """The scheduler's time is real, inside `SchedulerCore`, and includes placing the input."""
    A = ml.ones((case.n, case.n), tile=case.tile, block=case.block)
    # As in the paper, only the lower triangle is stored.
    A = A._with(generate(generators.full, replace(A._expr.layout, empty="above"), value=1))
    crashes = []
    if case.outage_s:
        start_s, length_s = case.outage_s
        crash = sim.Fault("crash", time_s=start_s, duration_s=length_s, restart=True, silent=True)
        crashes = [replace(crash, target=f"node-{k}") for k in range(2, case.nodes + 1, 2)]
    handle, spent_s, messages = SchedulerCore.handle, 0.0, 0

    def timed(core, event, now_s):
        nonlocal spent_s, messages
        started_s = time.thread_time()
        commands = handle(core, event, now_s)
        spent_s += time.thread_time() - started_s
        messages += isinstance(event, Received)
        return commands

    with patch.object(SchedulerCore, "handle", timed):
        run = sim.run(
            ml.linalg.cholesky(A, check_finite=False),
            case.nodes,
            case.seed,
            sim.Faults(chosen=crashes),
            threads=case.threads,
            memory="16GB",
            hardware=case.hardware,
            inputs=A,
            pipelined=case.pipelined,
            check=0,
        )
    return {
        "run": run,
        "s": run.seconds,
        "busy %": 100 * float(run.utilisation.mean()),
        "sent GB": run.report.bytes_sent / 1e9,
        "spilled GB": run.report.bytes_spilled / 1e9,
        "steps": run.report.steps,
        "redone": run.report.steps_redone,
        "a message µs": 1e6 * spent_s / messages,
        # A scheduler is full when busy nodes end vertices as fast as it can deal with them.
        "full at": case.ideal_s * case.nodes / spent_s,
    }
