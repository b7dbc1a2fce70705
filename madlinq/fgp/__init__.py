"""Fine-grained pipelining: the rules that decide what to compute, fetch, free and distrust.

    need   = dep(future) − in
    future = (children.need ∩ ALL) − out

Everything here is a pure function. The scheduler, the nodes and the model checker in ``specs/``
all call these, so a normal run and a recovery are the same code. A set of blocks is an ``int``
with one bit a block.
"""

from madlinq.fgp.closure import Demand as Demand
from madlinq.fgp.closure import close as close
from madlinq.fgp.closure import condemned as condemned
from madlinq.fgp.closure import demand as demand
from madlinq.fgp.rules import accepts as accepts
from madlinq.fgp.rules import children_need as children_need
from madlinq.fgp.rules import freeable as freeable
from madlinq.fgp.rules import future as future
from madlinq.fgp.rules import members as members
from madlinq.fgp.rules import need as need
from madlinq.fgp.rules import overwritable as overwritable
from madlinq.fgp.slices import Flow as Flow
from madlinq.fgp.slices import backward_slice as backward_slice
from madlinq.fgp.slices import dep as dep
from madlinq.fgp.slices import forward_slice as forward_slice
