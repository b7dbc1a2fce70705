"""``scipy.sparse.linalg`` for lazy matrices."""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
