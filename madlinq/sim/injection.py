"""Carrying faults out at their points, and ending them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from madlinq.scheduler import blame
from madlinq.sim.corruption import spoil
from madlinq.sim.faults import ALL, BUGS, Fault
from madlinq.sim.machines import CLIENT, SCHEDULER, Machine, SimulatedCluster
from madlinq.sim.network import Route

_DURATIONS_S = (0.3, 0.3, 2.0, 6.0, 13.0)
"""From less than a tick to more than each deadline for silence. A fault lasts up to one of them."""
_RETRY_S = 0.1


class Injector:
    def __init__(
        self,
        cluster: SimulatedCluster,
        faults: Sequence[Fault],
        rng: Random,
        record: Callable[[Fault, str, str], None],
    ) -> None:
        self.calm_s = 0.0
        """When the last fault so far ends."""
        self._cluster = cluster
        self._network = cluster.network
        self._clock = cluster.network.clock
        self._rng = rng
        self._record = record
        self._stopped = False
        self._endings: dict[Callable[[], object], None] = {}
        self._by_event = sorted(
            (f for f in faults if f.event is not None), key=lambda f: -(f.event or 0)
        )
        self._by_progress = sorted(
            (f for f in faults if f.progress is not None), key=lambda f: -(f.progress or 0)
        )
        self._by_operation = [f for f in faults if f.operation is not None and f.kind not in BUGS]
        for fault in faults:
            if fault.kind in BUGS:
                cluster.saboteur.armed.append(fault)
            elif (fault.event, fault.progress, fault.operation) == (None, None, None):
                self._clock.at(fault.time_s or 0.0, self._inject, fault)

    def poll(self, progress: float) -> None:
        while self._by_event and (self._by_event[-1].event or 0) <= self._clock.events:
            self._inject(self._by_event.pop())
        while self._by_progress and (self._by_progress[-1].progress or 0) <= progress:
            self._inject(self._by_progress.pop())

    def started(self, operation: str, machine: str) -> None:
        for fault in [f for f in self._by_operation if f.operation == operation]:
            self._by_operation.remove(fault)
            if fault.target is None:
                fault = replace(fault, target=machine)
            self._clock.after(0.0, self._inject, fault)

    def stop(self) -> None:
        """End every fault now, and start no other."""
        self._stopped = True
        self._cluster.saboteur.armed.clear()
        self._network.slow.clear()
        for ending in list(self._endings):
            self._end(ending)

    def _inject(self, fault: Fault) -> None:
        if self._stopped:
            return
        if fault.event is not None and blame.on_trial(self._cluster.scheduler_core.state):
            self._clock.after(_RETRY_S, self._inject, fault)  # Chance must not convict a step.
            return
        rng = self._rng

        def drawn(given: bool | None, probability: float) -> bool:
            return rng.random() < probability if given is None else given

        seconds = rng.choice(_DURATIONS_S) * rng.uniform(0.5, 1)
        settled = replace(
            fault,
            duration_s=seconds if fault.duration_s is None else fault.duration_s,
            restart=drawn(fault.restart, 0.7),
            silent=drawn(fault.silent, 0.35),
            breaks=drawn(fault.breaks, 0.4),
        )
        if not self._strike(settled):
            self._clock.after(_RETRY_S, self._inject, fault)  # There is nothing to strike yet.

    def _strike(self, fault: Fault) -> bool:
        match fault.kind:
            case "crash" | "hang" if fault.target in (SCHEDULER, CLIENT):
                return self._strike_head(fault)
            case "hang" if fault.target is None and self._rng.random() < 0.3:
                target = self._rng.choice((SCHEDULER, CLIENT))
                return self._strike_head(replace(fault, target=target))
            case "scheduler_restart":
                return self._strike_head(replace(fault, target=SCHEDULER))
            case "crash" | "engine_crash" | "hang" | "engine_hang" | "busy_engine" | "leave":
                machines = self._machines(fault)
                for machine in machines:
                    self._record(fault, machine.name, self._strike_node(fault, machine))
                self._later(fault, self._keep_one_node)
                return bool(machines)
            case "join":
                self._record(fault, self._cluster.add_machine().name, "")
            case "partition" | "slow_link" | "broken_connection":
                return self._strike_route(fault)
            case "memory_corruption":
                return self._strike_memory(fault)
            case "wrong_node":
                machines = self._machines(fault)
                if fault.repeats is None:
                    fault = replace(fault, repeats=self._rng.random() < 0.5)
                self._cluster.saboteur.armed += [replace(fault, target=m.name) for m in machines]
                return bool(machines)
            case "odd_node":
                machines = self._machines(fault)
                for machine in machines:
                    self._cluster.saboteur.armed.append(replace(fault, target=machine.name))
                    self._record(fault, machine.name, "")
                return bool(machines)
            case _:
                self._cluster.saboteur.armed.append(fault)
        return True

    def _machines(self, fault: Fault) -> list[Machine]:
        machines = [
            machine
            for machine in self._cluster.machines.values()
            if fault.target in (None, ALL, machine.name)
            and (machine.engine.alive or fault.kind == "crash")
        ]
        return [self._rng.choice(machines)] if machines and fault.target is None else machines

    def _strike_node(self, fault: Fault, machine: Machine) -> str:
        back = f"back after {fault.duration_s:.2f} s" if fault.restart else "for good"
        if fault.kind == "crash":
            machine.crash(bool(fault.silent))
            if fault.restart:
                self._later(fault, self._cluster.add_machine)
            return f"{'silent' if fault.silent else 'with resets'}, {back}"
        if fault.kind == "engine_crash":
            machine.crash_engine()
            self._later(fault, machine.restart_engine if fault.restart else machine.shut_down)
            return back
        if fault.kind == "leave":
            machine.leave()
            return ""
        paused = [machine.engine, machine.supervisor] if fault.kind == "hang" else [machine.engine]
        busy = fault.kind == "busy_engine"
        machine.busy += busy
        for process in paused:
            process.pause()

        def resume() -> None:
            machine.busy -= busy
            for process in paused:
                process.resume()

        self._later(fault, resume)
        return f"for {fault.duration_s:.2f} s"

    def _strike_head(self, fault: Fault) -> bool:
        cluster = self._cluster
        process = cluster.client if fault.target == CLIENT else cluster.scheduler
        if not process.alive:
            return False
        detail = f"for {fault.duration_s:.2f} s"
        if fault.kind == "hang":
            process.pause()
            self._later(fault, process.resume)
        else:
            cluster.crash_scheduler(bool(fault.silent))
            self._later(fault, cluster.start_scheduler)
            detail += ", silent" if fault.silent else ", with resets"
        self._record(fault, process.name, detail)
        return True

    def _strike_route(self, fault: Fault) -> bool:
        network = self._network
        source, sink = fault.target, fault.peer
        ends = [
            end
            for end in network.ends
            if end.open
            and source in (None, ALL, end.route[0])
            and sink in (None, ALL, end.route[1])
        ]
        routes: list[Route]
        if source and sink and ALL not in (source, sink) and fault.kind != "broken_connection":
            routes = [(source, sink)]
        elif not ends:
            return False
        else:
            ends = ends if ALL in (source, sink) else [self._rng.choice(ends)]
            routes = list(dict.fromkeys(end.route for end in ends))
        detail = f", for {fault.duration_s:.2f} s"
        if fault.kind == "broken_connection":
            detail = ""
            for end in ends:
                network.sever(end)
        elif fault.kind == "partition":
            detail += ", then broken" if fault.breaks else ", then delivered"
            for route in routes:
                network.stall(route)
                self._later(fault, partial(network.resume, route, bool(fault.breaks)))
        else:
            factor = self._rng.choice((10, 100, 1000))
            detail += f", {factor} times slower"
            until_s = self._clock.now_s + (fault.duration_s or 0)
            network.slow.update(dict.fromkeys(routes, (factor, until_s)))
            self.calm_s = max(self.calm_s, until_s)
        for source, sink in routes:
            self._record(fault, source, f"to {sink}{detail}")
        return True

    def _strike_memory(self, fault: Fault) -> bool:
        for machine in self._machines(fault):
            entries = [e for e in machine.core.store.entries.values() if e.block is not None]
            if entries and (how := spoil(self._rng.choice(entries).resident, fault, self._rng)):
                self._record(fault, machine.name, how)
                return True
        return False

    def _keep_one_node(self) -> None:
        if all(machine.leaving for machine in self._cluster.machines.values()):
            self._cluster.add_machine()

    def _later(self, fault: Fault, action: Callable[[], object]) -> None:
        ending = partial(action)  # A new object, as one action may be due twice.
        end_s = self._clock.now_s + (fault.duration_s or 0)
        self._endings[ending] = None
        self.calm_s = max(self.calm_s, end_s)
        self._clock.at(end_s, self._end, ending)

    def _end(self, ending: Callable[[], object]) -> None:
        if ending in self._endings:
            del self._endings[ending]
            ending()
