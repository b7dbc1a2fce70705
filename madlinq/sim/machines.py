"""The life of the cluster's processes: started, hung, crashed, started again, and sent away."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from madlinq.client.core import ClientCore
from madlinq.client.notices import JobEnded
from madlinq.net.messages import Crashed, NodeInfo, Watch
from madlinq.node.daemon import NodeCore
from madlinq.node.notices import Stopped
from madlinq.node.status_page import LANES_A_THREAD
from madlinq.node.watchdog import WatchCore
from madlinq.plan.cluster import Cluster
from madlinq.scheduler.core import SchedulerCore
from madlinq.sim.corruption import Corrupter
from madlinq.sim.disk import MemoryDisk
from madlinq.sim.network import End, Network
from madlinq.sim.process import Observer, Process

SCHEDULER, CLIENT = "scheduler", "client"
_ADDRESS = f"{SCHEDULER}:7400"
_HANDOVER_S = 60.0


@dataclass(frozen=True)
class Size:
    nodes: int
    threads: int
    memory_bytes: int

    @property
    def cluster(self) -> Cluster:
        return Cluster.of([(self.threads, self.memory_bytes)] * self.nodes)


class _Supervisor(WatchCore):
    """Adds what the real supervisor's timer does."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(_ADDRESS)
        self._machine = machine

    def on_start(self, address: str) -> None:
        self.on_tick()

    def on_tick(self) -> None:
        machine = self._machine
        if machine.engine.alive:
            stopped = machine.engine.pauses > machine.busy
            self.tell(Watch(machine.name, machine.pid, "stopped" if stopped else "running", 0.0))


class Machine:
    """A node: its supervisor, and the engine that it keeps running."""

    def __init__(self, cluster: SimulatedCluster, name: str) -> None:
        self.name = name
        self.pid = 0
        self.leaving = False
        self.busy = 0
        """How many of the engine's pauses are user code that holds the GIL."""
        self._cluster = cluster
        self._start_engine()
        self._watch = _Supervisor(self)
        self.supervisor = Process(
            cluster.network, name, self._watch, cluster.observe, name=f"{name}'s supervisor"
        )

    def crash(self, silent: bool) -> None:
        if silent:
            self._cluster.network.dark.add(self.name)
        for process in (self.engine, self.supervisor):
            process.end(End.vanish if silent else End.reset)
        self._cluster.machines.pop(self.name, None)

    def crash_engine(self) -> None:
        attempts = tuple(attempt for attempt in self.lanes if attempt)
        self.engine.end(self._cluster.network.rng.choice((End.reset, End.hangup)))
        news = Crashed(self.name, self.pid, "was killed by the simulator", attempts)
        self.supervisor.request(partial(self._watch.tell, news))

    def restart_engine(self) -> None:
        if self.leaving:
            self.shut_down()
        elif self.supervisor.alive:
            self._start_engine()

    def leave(self) -> None:
        self.leaving = True
        self.engine.request(self.core.leave)
        self._cluster.network.clock.after(_HANDOVER_S, self.shut_down)

    def shut_down(self) -> None:
        for process in (self.engine, self.supervisor):
            process.end(End.hangup)
        self._cluster.machines.pop(self.name, None)

    def _start_engine(self) -> None:
        cluster, size = self._cluster, self._cluster.size
        self.pid += 1
        self.lanes = [0] * LANES_A_THREAD * size.threads
        self.disk = MemoryDisk(partial(cluster.saboteur.before_read, self.name))
        self.core = NodeCore(
            _ADDRESS,
            NodeInfo(self.name, "", self.pid, size.threads, size.memory_bytes),
            self.disk,
            execute=partial(cluster.saboteur.execute, self.name),
            lanes=self.lanes,
        )
        self.engine = Process(
            cluster.network,
            self.name,
            self.core,
            cluster.observe,
            address=f"{self.name}:{self.pid}",
            threads=size.threads,
            on_notice=self._hear,
        )

    def _hear(self, notice: Any) -> None:
        if isinstance(notice, Stopped):
            self._cluster.network.clock.after(0.0, self.shut_down)


class SimulatedCluster:
    def __init__(
        self, network: Network, size: Size, saboteur: Corrupter, observe: Observer
    ) -> None:
        self.network = network
        self.size = size
        self.saboteur = saboteur
        self.observe = observe
        self.machines: dict[str, Machine] = {}
        self.ended: JobEnded | None = None
        self._named = 0
        self._epochs = 0
        self.start_scheduler()
        for _ in range(size.nodes):
            self.add_machine()
        self.client_core = ClientCore("sim", _ADDRESS, pickles=False)
        self.client = Process(network, CLIENT, self.client_core, observe, on_notice=self._hear)
        self.client_core.post = self.client.request

    def add_machine(self) -> Machine:
        self._named += 1
        name = f"node-{self._named}"
        machine = self.machines[name] = Machine(self, name)
        return machine

    def start_scheduler(self) -> None:
        self._epochs += 1
        self.network.dark.discard(SCHEDULER)
        self.scheduler_core = SchedulerCore(f"epoch-{self._epochs}", pickles=False)
        self.scheduler = Process(
            self.network,
            SCHEDULER,
            self.scheduler_core,
            self.observe,
            address=_ADDRESS,
            event_s=self.network.timing.event_s,
        )

    def crash_scheduler(self, silent: bool) -> None:
        if silent:
            self.network.dark.add(SCHEDULER)
        self.scheduler.end(End.vanish if silent else End.reset)

    def _hear(self, notice: Any) -> None:
        if isinstance(notice, JobEnded):
            self.ended = notice
