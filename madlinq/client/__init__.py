"""Running jobs: embedded in this process, on local node processes, or on a cluster."""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
