"""The real scheduler, nodes and client on a virtual clock, with seeded faults."""

from madlinq.sim.faults import Fault, Faults
from madlinq.sim.hardware import Hardware
from madlinq.sim.running import run
from madlinq.sim.simulation import SimulationError

__all__ = ["Fault", "Faults", "Hardware", "SimulationError", "run"]
