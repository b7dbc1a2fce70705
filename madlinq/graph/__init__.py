"""Algorithms on graphs. Entry ``[i, j]`` of a matrix, unless zero, is an arc from i to j."""

import sys

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
sys.modules[__name__].__class__ = lazy.Functions
