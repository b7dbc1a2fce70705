"""``sim.run``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, overload

from madlinq.client.job import Lazy
from madlinq.counts import count
from madlinq.node.resources import parse_bytes
from madlinq.sim.costing import Costing, CostRun
from madlinq.sim.faults import ALL, Fault, Faults, needs_rehearsal, spread
from madlinq.sim.hardware import Hardware
from madlinq.sim.machines import CLIENT, SCHEDULER, Size
from madlinq.sim.simulation import Run, Simulation

_OF_NODES_ONLY = ("engine_crash", "engine_hang", "busy_engine", "leave", "wrong_node", "odd_node")


@overload
def run(
    x: Lazy | Sequence[Lazy],
    nodes: int = 4,
    seed: int = 0,
    faults: Faults | Fault | None = None,
    *,
    threads: int = 2,
    memory: int | str = "8GB",
    hardware: Hardware,
    inputs: Lazy | Sequence[Lazy] = (),
    **options: Any,
) -> CostRun: ...


@overload
def run(
    x: Lazy | Sequence[Lazy],
    nodes: int = 4,
    seed: int = 0,
    faults: Faults | Fault | None = None,
    *,
    threads: int = 2,
    memory: int | str = "8GB",
    invariants: bool = True,
    **options: Any,
) -> Run: ...


def run(
    x: Lazy | Sequence[Lazy],
    nodes: int = 4,
    seed: int = 0,
    faults: Faults | Fault | None = None,
    *,
    threads: int = 2,
    memory: int | str = "8GB",
    invariants: bool = True,
    hardware: Hardware | None = None,
    inputs: Lazy | Sequence[Lazy] = (),
    **options: Any,
) -> Run | CostRun:
    """Compute a matrix, or a tuple of them, on a simulated cluster. Same seed, same run.

    ``threads`` and ``memory`` are each node's, and ``options`` are those of ``compute``. Counted
    faults are spread over the events of a rehearsal, so with them the job runs twice. A job that
    fails raises what ``compute`` would; a fault in madlinq itself raises ``SimulationError``.

    With ``hardware`` only the cost is simulated: no kernel runs, no invariant is checked, and the
    result stays on the nodes. The matrices in ``inputs`` are persisted before the clock starts.
    """
    size = Size(count("nodes", nodes, 1), count("threads", threads, 1), parse_bytes(memory))
    seed = count("seed", seed, 0)
    faults = Faults(chosen=[faults]) if isinstance(faults, Fault) else faults or Faults()
    if not isinstance(faults, Faults):
        raise TypeError(f"faults must be a Faults or a Fault, not {type(faults).__name__}")
    for fault in faults.chosen:
        _check_aim(fault)
    if not isinstance(hardware, Hardware | None):
        raise TypeError(f"hardware must be a Hardware, not {type(hardware).__name__}")
    if hardware is None and not (isinstance(inputs, tuple | list) and not inputs):
        raise ValueError("inputs= is for a cost-only run, so it needs hardware=")

    faulty = faults != Faults()

    def attempt(placed: Sequence[Fault], checked: bool) -> Run | CostRun:
        if hardware is None:
            return Simulation(x, size, seed, placed, options, checked).run()
        return Costing(x, size, seed, placed, options, hardware, inputs, faulty).run()

    events = attempt((), False).events if needs_rehearsal(faults) else 0
    return attempt(spread(faults, seed, events), invariants)


def _check_aim(fault: Fault) -> None:
    for name in (fault.target, fault.peer):
        if name not in (None, ALL, CLIENT, SCHEDULER) and not re.fullmatch(r"node-\d+", str(name)):
            raise ValueError(
                f"there is no machine {name!r}; there are node-1 and so on, scheduler and client"
            )
    headless = fault.kind in _OF_NODES_ONLY and fault.target in (CLIENT, SCHEDULER)
    if headless or (fault.kind, fault.target) == ("crash", CLIENT):
        raise ValueError(f"a {fault.kind} cannot strike the {fault.target}")
