"""What programs and kernels are written with: BLAS on tiles, layouts, blocks, dtypes and checks."""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
