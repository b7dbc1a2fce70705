"""The real scheduler, nodes and client on a virtual clock, with seeded faults."""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
