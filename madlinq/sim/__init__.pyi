from .faults import Fault as Fault
from .faults import Faults as Faults
from .hardware import Hardware as Hardware
from .running import run as run
from .simulation import SimulationError as SimulationError
