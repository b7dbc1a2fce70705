"""NumPy-style linear algebra for dense and sparse matrices that outgrow a machine.

The names are listed in ``__init__.pyi``. They load on first use, so a supervisor process or
``--help`` never pays for importing SciPy.
"""

from madlinq import lazy as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
