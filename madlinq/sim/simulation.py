"""One run: a cluster, a job and its faults, from the first event until nothing is left."""

from __future__ import annotations

import gc
import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from random import Random
from typing import Any

from madlinq.backend.threads import single_threaded
from madlinq.client.cache import MatrixCache
from madlinq.client.job import Lazy, make_job
from madlinq.client.records import JobReport
from madlinq.net import core as c
from madlinq.net.messages import Push
from madlinq.node.steps import Compute
from madlinq.plan.logical import lower
from madlinq.plan.stage import is_persisted, lineage
from madlinq.scheduler.expansion import Expand, Expanded
from madlinq.scheduler.graph_cache import GraphCache
from madlinq.sim.clock import Clock
from madlinq.sim.corruption import Corrupter
from madlinq.sim.faults import LASTING, Fault, Injected
from madlinq.sim.injection import Injector
from madlinq.sim.invariants import Invariants, endings
from madlinq.sim.invariants.violation import Violation
from madlinq.sim.machines import SimulatedCluster, Size
from madlinq.sim.network import Network
from madlinq.sim.process import CoreFailed, Observer, Process
from madlinq.sim.timing import Timing
from madlinq.sim.trace import BlockName, EventLog, keys_in

PATIENCE_S = 60.0
"""Longer than any of the cluster's deadlines and leases."""
_LOOK_S = 0.1
_REDOINGS = 8
"""A loss or a failed check may come to light long after its fault, and work is then done again."""


class SimulationError(Exception):
    """madlinq itself went wrong: it broke an invariant, raised an exception, or got stuck."""


class InTurn(tuple[Lazy, ...]):
    """Matrices that are computed in one job each, which starts from what the others have cached."""


@dataclass(frozen=True, eq=False)
class Run:
    """What came of a simulated job. Its times are virtual."""

    result: Any
    report: JobReport
    injected: tuple[Injected, ...]
    events: int
    """How many events the job took; ``Fault(event=)`` counts the same ones."""
    _digest: Callable[[], str] = field(repr=False)

    @cached_property
    def trace(self) -> str:
        """A digest of every event, which is the same for the same seed in any process."""
        return self._digest()


class Simulation:
    def __init__(
        self,
        x: Lazy | Sequence[Lazy],
        size: Size,
        seed: int,
        faults: Sequence[Fault] = (),
        options: dict[str, Any] | None = None,
        invariants: bool = True,
        graphs: GraphCache[Expanded] | None = None,
    ) -> None:
        """``graphs`` stands in for the scheduler's own cache, so that runs can share one."""
        self._graphs = graphs
        self._in_turn = isinstance(x, InTurn)
        self._cache = MatrixCache() if self._in_turn else None
        jobs: list[Any] = list(x) if isinstance(x, InTurn) else [x]
        first, self._later = jobs[0], jobs[1:]
        self._make_job = partial(
            make_job, options=options or {}, cluster=size.cluster, cache=self._cache
        )
        self._job, self._shape = self._make_job(first)
        matrices: list[Any] = list(x) if isinstance(x, tuple | list) else [x]
        stages = lineage(lower([x._logical for x in matrices], size.cluster), is_persisted)
        # Faults draw from a stream of their own, so a run is like its rehearsal until the first.
        rng, faults_rng = Random(f"run {seed}"), Random(f"faults {seed}")
        timing = Timing((layout for stage in stages for layout in stage.layouts), rng)
        self.clock = Clock()
        self.injected: list[Injected] = []
        self.observers: list[Observer] = [Invariants()] if invariants else []
        network = Network(self.clock, timing, rng)
        saboteur = Corrupter(faults_rng, self._record)
        network.tamper = saboteur.tamper
        self.cluster = SimulatedCluster(network, size, saboteur, self._observe)
        self.cluster.client_core.cache = self._cache
        self._injector = Injector(self.cluster, faults, faults_rng, self._record)
        self._trace = EventLog(self.clock)
        self._seed = seed
        self._faults = faults
        self._checked = invariants
        self._done: Counter[tuple[Any, ...]] = Counter()
        self._advanced_s = 0.0

    def run(self) -> Run:
        cluster = self.cluster
        with repeatable():
            try:
                self._run_job()
                earlier = self._run_later_jobs()
                events, digest = self.clock.events, partial(self._trace.digest, len(self._trace))
                self._run_out()
            except Violation as violation:
                raise self._explain(str(violation), violation.block) from None
            except CoreFailed as failure:
                cause, message = failure.__cause__, getattr(failure.event, "message", None)
                block = next((key[:3] for key in keys_in([cause and cause.args, message])), None)
                raise self._explain(f"{failure}: {cause!r}", block) from cause
        if cluster.ended is None or cluster.ended.error is not None:
            error = (cluster.ended and cluster.ended.error) or RuntimeError("the job never ended")
            error.add_note("\n".join(self._circumstances()))
            raise error
        result = self._shape(cluster.ended.values)
        result = (*earlier, result) if self._in_turn else result
        return Run(result, self._job.report, tuple(self.injected), events, digest)

    def _run_job(self) -> None:
        cluster, clock, job, injector = self.cluster, self.clock, self._job, self._injector
        started = False
        while cluster.ended is None:
            injector.poll(job.share)
            clock.step()
            # As a client does, wait for the nodes; but a fault may keep them from ever coming.
            if not started and (
                len(cluster.client_core.nodes) >= cluster.size.nodes or self.injected
            ):
                started = True
                cluster.client.request(partial(cluster.client_core.start, job))
            if clock.now_s > self._advanced_s + PATIENCE_S:
                self._require_progress()

    def _run_later_jobs(self) -> list[Any]:
        """Gives the results of all but the last."""
        cluster, results = self.cluster, []
        while self._later and cluster.ended is not None and cluster.ended.error is None:
            results.append(self._shape(cluster.ended.values))
            self._job, self._shape = self._make_job(self._later.pop(0))
            cluster.ended = None
            self._run_job()
        if self._cache is not None:
            self._cache.clear()
        return results

    def _require_progress(self) -> None:
        calm_s = self._injector.calm_s
        if calm_s > self._advanced_s or self._step_is_running():
            self._advanced_s = max(calm_s, self.clock.now_s - PATIENCE_S / 2)
        else:
            raise endings.stuck(self.cluster, self.clock.now_s - self._advanced_s)

    def _step_is_running(self) -> bool:
        return any(
            self._done[_identity(admission)] <= _REDOINGS
            for machine in self.cluster.machines.values()
            if machine.engine.alive
            for admission in machine.core.engine.steps.running
        )

    def _run_out(self) -> None:
        """With the job over, all that it used must be given back."""
        clock = self.clock
        self._injector.stop()
        deadline_s = clock.now_s + PATIENCE_S
        collected = False
        while self._checked and (violation := endings.leftover(self.cluster)):
            if clock.now_s > deadline_s:
                raise violation
            look_s = clock.now_s + _LOOK_S
            while clock.now_s < look_s:
                clock.step()
            if self.cluster.client_core.rounds.by_id and not collected:
                collected = True
                _clear_frames(self.cluster.ended.error if self.cluster.ended else None)
                gc.collect(0)  # Leases in cycles. All that the run made is in this generation.

    def _observe(self, process: Process, event: c.Event, commands: list[c.Command]) -> None:
        if not isinstance(event, c.Idle):
            self._trace.note(process.name, event)
            if isinstance(event, c.Finished):
                if isinstance(event.task, Compute):
                    self._advance(_identity(event.task.admission))
                elif process is self.cluster.client and event.task.pool == "plan":
                    self._done.clear()  # A new round may repeat the steps of the last.
            elif isinstance(event, c.Received) and isinstance(event.message, Push):
                self._advance((process.name, *event.message.key[:3]))
        for command in commands:
            if not isinstance(command, c.RunTask):
                continue
            if isinstance(command.task, Compute):
                self._injector.started(command.task.step.call.op.name, process.machine)
            elif isinstance(command.task, Expand):
                command.task.repeats = self._graphs or command.task.repeats
                self.cluster.saboteur.before_expanding(process.machine, command.task)
        for observer in self.observers:
            observer(process, event, commands)

    def _advance(self, work: tuple[Any, ...]) -> None:
        """The same work counts only a few times between faults, so a job cannot circle for ever."""
        if (times := self._done.get(work, 0)) <= _REDOINGS:
            self._done[work] = times + 1
            self._advanced_s = max(self._advanced_s, self.clock.now_s)

    def _record(self, fault: Fault, target: str, detail: str) -> None:
        self.injected.append(
            Injected(fault.kind, self.clock.events, self.clock.now_s, target, detail)
        )
        if fault.kind not in LASTING:
            self._done.clear()
            self._advanced_s = max(self._advanced_s, self.clock.now_s)

    def _circumstances(self) -> list[str]:
        return [
            f"Simulated with seed {self._seed}, until event {self.clock.events} "
            f"({self.clock.now_s:.3f} s).",
            f"Faults planned: {list(self._faults) or 'none'}",
            "Faults injected:" if self.injected else "Faults injected: none",
            *(f"  {injected}" for injected in self.injected),
        ]

    def _explain(self, text: str, block: BlockName | None) -> SimulationError:
        lines = [text, *self._circumstances()]
        if block is not None:
            lines.append(f"History of {self._trace.name(block)}:")
            lines += [f"  {line}" for line in self._trace.history(block) or ["none"]]
        return SimulationError("\n".join(lines))


def _identity(admission: Any) -> tuple[int, int, int]:
    output = admission.vertex.order.outputs[0]
    return output.stage, output.tile, admission.step


def _clear_frames(error: BaseException | None) -> None:
    """The traceback of a failed iteration holds its variables, and so its leases."""
    if error is not None:
        traceback.clear_frames(error.__traceback__)


@contextmanager
def repeatable() -> Iterator[None]:
    """Keep the collector from ending leases at times of its own, and pretended faults unlogged."""
    logger = logging.getLogger("madlinq")
    collecting, level = gc.isenabled(), logger.level
    gc.disable()
    logger.setLevel(logging.CRITICAL)
    single_threaded.acquire()  # Once, rather than around each step.
    try:
        yield
    finally:
        single_threaded.release()
        logger.setLevel(level)
        if collecting:
            gc.enable()
