"""A node: its daemon, store and engine, and the process that supervises them."""

from typing import TYPE_CHECKING

from madlinq import lazy

__all__ = ["Node"]

if TYPE_CHECKING:
    from madlinq.node.service import Node
else:  # The supervisor lives in this package too, and must not pay for SciPy.
    __getattr__, __dir__ = lazy.exports(__name__, {"Node": "service"})
