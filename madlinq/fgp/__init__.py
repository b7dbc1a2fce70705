"""Fine-grained pipelining: the rules that decide what to compute, fetch, free and distrust.

    need   = dep(future) − in
    future = (children.need ∩ ALL) − out

Everything here is a pure function. The scheduler, the nodes and the model checker in ``specs/``
all call these, so a normal run and a recovery are the same code. A set of blocks is an ``int``
with one bit a block.
"""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
