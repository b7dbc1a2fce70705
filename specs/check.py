"""Check one configuration of the model."""

import gc
from collections.abc import Iterable

from specs.explore import Outcome, explore
from specs.model import Model
from specs.properties import INVARIANTS, Properties
from specs.state import Constants, State


def check(constants: Constants, invariants: Iterable[str] = INVARIANTS) -> Outcome[State]:
    """Explore every state, or as many as it takes to find a counterexample."""
    model = Model(constants)
    properties = Properties(model)
    predicates = {name: getattr(properties, name) for name in invariants}
    # States hold no cycles, and the collector would walk all of them again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return explore(model.Init(), model.Next(), predicates, properties.Termination)
    finally:
        if collecting:
            gc.enable()
