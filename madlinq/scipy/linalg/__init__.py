"""``scipy.linalg`` for lazy matrices, with SciPy's signatures, defaults and return values.

``overwrite_a`` lets ``cholesky``, ``cho_factor`` and ``lu`` reuse the memory of a persisted matrix.
No value ever changes. An option that cannot be served raises ``NotImplementedError``.
"""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
