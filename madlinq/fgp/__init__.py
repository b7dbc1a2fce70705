"""Fine-grained pipelining: the rules that decide what to compute, fetch, free and distrust.

    need   = dep(future) − in
    future = (children.need ∩ ALL) − out

Everything here is a pure function. The scheduler, the nodes and the model checker in ``specs/``
all call these, so a normal run and a recovery are the same code. A set of blocks is an ``int``
with one bit a block.
"""

from madlinq.fgp.closure import Demand, close, condemned, demand
from madlinq.fgp.rules import accepts, children_need, freeable, future, members, need, overwritable
from madlinq.fgp.slices import Flow, backward_slice, dep, forward_slice

__all__ = [
    "Demand",
    "Flow",
    "accepts",
    "backward_slice",
    "children_need",
    "close",
    "condemned",
    "demand",
    "dep",
    "forward_slice",
    "freeable",
    "future",
    "members",
    "need",
    "overwritable",
]
