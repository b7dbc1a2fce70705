"""The real scheduler, nodes and client on a virtual clock, with seeded faults."""

from madlinq.sim.faults import Fault, Faults, Injected
from madlinq.sim.running import run
from madlinq.sim.simulation import Run, SimulationError

__all__ = ["Fault", "Faults", "Injected", "Run", "SimulationError", "run"]
