"""The real scheduler, nodes and client on a virtual clock, with seeded faults."""

from madlinq.sim.costing import CostRun
from madlinq.sim.faults import Fault, Faults, Injected
from madlinq.sim.hardware import Hardware
from madlinq.sim.running import run
from madlinq.sim.simulation import Run, SimulationError

__all__ = ["CostRun", "Fault", "Faults", "Hardware", "Injected", "Run", "SimulationError", "run"]
