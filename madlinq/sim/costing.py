"""A cost-only run: the real actors on given hardware, with blocks that have shapes and no data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.client.job import Lazy, make_job
from madlinq.client.records import JobReport
from madlinq.client.rounds import JobState
from madlinq.net import core as c
from madlinq.node.steps import Compute
from madlinq.plan.logical import lower
from madlinq.plan.stage import Expr, Iteration, is_persisted, lineage, transform
from madlinq.sim.bandwidth import Fabric
from madlinq.sim.clock import Clock
from madlinq.sim.corruption import Corrupter
from madlinq.sim.faults import Fault, Injected
from madlinq.sim.hardware import Costs, Hardware
from madlinq.sim.injection import Injector
from madlinq.sim.invariants import endings
from madlinq.sim.machines import SimulatedCluster, Size
from madlinq.sim.network import Network
from madlinq.sim.process import CoreFailed, Process
from madlinq.sim.simulation import PATIENCE_S, SimulationError, repeatable

_CALM_TICK_S = 10.0
"""With no faults to detect, heartbeats are this far apart, or they would be most of the events."""
_SAMPLES = 200
_OF_DATA = ("wire_corruption", "memory_corruption", "kernel_corruption", "wrong_node", "kernel_bug")


@dataclass(frozen=True, eq=False)
class CostRun:
    """What a job would cost. Times are virtual, and count from when its inputs were in place."""

    seconds: float
    report: JobReport
    injected: tuple[Injected, ...]
    """The faults that took effect."""
    events: int
    times_s: NDArray[np.float64] = field(repr=False)
    """The middles of equal intervals, over which the two series are averaged."""
    utilisation: NDArray[np.float64] = field(repr=False)
    """Busy cores, as a share of those that the cluster began with."""
    traffic_bytes_s: NDArray[np.float64] = field(repr=False)
    """Of blocks, over all links."""


class Costing:
    def __init__(
        self,
        x: Lazy | Sequence[Lazy],
        size: Size,
        seed: int,
        faults: Sequence[Fault],
        options: dict[str, Any],
        hardware: Hardware,
        inputs: Lazy | Sequence[Lazy] = (),
        rehearsal: bool = False,
    ) -> None:
        """A ``rehearsal`` has the heartbeats, and so the events, of a run with faults."""
        make_job(x, options, size.cluster)  # Refuse bad arguments before the inputs are made.
        self._results, self._inputs = (
            [A._with(lower([A._logical], size.cluster)[0]) for A in _listed(each)]
            for each in (x, inputs)
        )
        self._loading = make_job(self._inputs, {"check": 0}, size.cluster, copies=1)[0]
        _check_job(self._results, self._inputs, faults)
        self._options, self._faults = options, faults
        self._rng, self._faults_rng = Random(f"run {seed}"), Random(f"faults {seed}")
        self.clock = Clock()
        self._costs = Costs(hardware, c.TICK_S if faults or rehearsal else _CALM_TICK_S, self._rng)
        self._fabric = Fabric(self.clock, hardware.link_bytes_s)
        network = Network(self.clock, self._costs, self._rng, self._fabric)
        saboteur = Corrupter(self._faults_rng, self._record)
        self.cluster = SimulatedCluster(network, size, saboteur, self._observe)
        self._injector = Injector(self.cluster, (), self._faults_rng, self._record)
        self._injected: list[Injected] = []
        self._start_s, self._start_event = 0.0, 0

    def run(self) -> CostRun:
        cluster, clock = self.cluster, self.clock
        with repeatable():
            self._run_until(lambda: len(cluster.client_core.nodes) == cluster.size.nodes)
            results = self._with_inputs_in_place()
            job = make_job(results, self._options, cluster.size.cluster, copies=1)[0]
            self._start_s, self._start_event = clock.now_s, clock.events
            faults = [self._delayed(fault) for fault in self._faults]
            self._injector = Injector(cluster, faults, self._faults_rng, self._record)
            self._persist(job)
        edges_s = np.linspace(self._start_s, clock.now_s, _SAMPLES + 1)
        cores = cluster.size.nodes * cluster.size.threads
        return CostRun(
            clock.now_s - self._start_s,
            job.report,
            tuple(self._injected),
            clock.events - self._start_event,
            (edges_s[:-1] + edges_s[1:]) / 2 - self._start_s,
            cluster.network.busy["kernel"].means(edges_s) / cores,
            self._fabric.traffic.means(edges_s),
        )

    def _with_inputs_in_place(self) -> list[Lazy]:
        if not self._inputs:
            return self._results
        held = self._persist(self._loading)
        stages = {
            x._logical.first.stage.id: [Expr(y.stage)]
            for x, y in zip(self._inputs, held, strict=True)
        }
        exprs = transform(
            [x._logical.first for x in self._results], lambda stage: stages.get(stage.id)
        )
        return [x._with(expr) for x, expr in zip(self._results, exprs, strict=True)]

    def _persist(self, job: JobState) -> tuple[Any, ...]:
        cluster = self.cluster
        cluster.ended = None
        cluster.client.request(partial(cluster.client_core.start, job))
        self._run_until(lambda: cluster.ended is not None, job)
        if cluster.ended is None or cluster.ended.error is not None:
            raise (cluster.ended and cluster.ended.error) or RuntimeError("the job never ended")
        return cluster.ended.values

    def _run_until(self, done: Callable[[], bool], job: JobState | None = None) -> None:
        clock, injector = self.clock, self._injector
        meters = [*self.cluster.network.busy.values(), self._fabric.traffic]
        patience_s = PATIENCE_S * self._costs.tick_s / c.TICK_S
        deadline_s = clock.now_s + patience_s
        try:
            while not done():
                injector.poll(job.share if job else 0.0)
                clock.step()
                if clock.now_s > deadline_s:
                    active_s = max(injector.calm_s, *(meter.active_s for meter in meters))
                    deadline_s = active_s + patience_s
                    if clock.now_s > deadline_s:
                        raise SimulationError(endings.stuck(self.cluster, clock.now_s - active_s))
        except CoreFailed as failure:
            raise SimulationError(f"{failure}: {failure.__cause__!r}") from failure.__cause__

    def _delayed(self, fault: Fault) -> Fault:
        if fault.event is not None:
            return replace(fault, event=self._start_event + fault.event)
        if fault.progress is None and fault.operation is None:
            return replace(fault, time_s=self._start_s + (fault.time_s or 0.0))
        return fault

    def _observe(self, process: Process, event: c.Event, commands: list[c.Command]) -> None:
        for command in commands if self._faults else ():
            if isinstance(command, c.RunTask) and isinstance(command.task, Compute):
                self._injector.started(command.task.step.call.op.name, process.machine)

    def _record(self, fault: Fault, target: str, detail: str) -> None:
        event, time_s = self.clock.events - self._start_event, self.clock.now_s - self._start_s
        self._injected.append(Injected(fault.kind, event, time_s, target, detail))


def _listed(x: Lazy | Sequence[Lazy]) -> list[Any]:
    return list(x) if isinstance(x, tuple | list) else [x]


def _check_job(results: list[Lazy], inputs: list[Lazy], faults: Sequence[Fault]) -> None:
    stages = {
        stage.id: stage for stage in lineage([x._logical.first for x in results], is_persisted)
    }
    for stage in stages.values():
        if isinstance(stage.body, Iteration):
            raise ValueError(f"{stage.name} stops by its values, and a cost-only run has none")
        if any(layout.sparse for layout in stage.layouts):
            raise ValueError(f"{stage.name} is sparse, so its cost does not follow from its shape")
    for x in inputs:
        if x._logical.first.stage.id not in stages:
            raise ValueError(f"the input {x._logical.first.stage.name} is no part of the job")
        if len(x._logical.first.stage.layouts) > 1:
            raise ValueError(
                f"the input {x._logical.first.stage.name} is one of several results of a call"
            )
    for fault in faults:
        if fault.kind in _OF_DATA:
            raise ValueError(f"a {fault.kind} needs data, and a cost-only run has none")
