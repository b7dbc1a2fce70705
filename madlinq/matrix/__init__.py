"""The lazy ``Matrix``, its constructors, and the decorators that make algorithms of functions."""

import sys

from madlinq import client as client  # Before its modules, so that threads wait for each other.
from madlinq import lazy
from madlinq.matrix import labels
from madlinq.matrix import tile_ops as tile_ops  # Not lazy: it lets any @tile_op take a Matrix.

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
sys.modules[__name__].__class__ = lazy.Functions

common_labels = labels.common
