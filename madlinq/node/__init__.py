"""A node: its daemon, store and engine, and the process that supervises them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from madlinq.node.service import Node

__all__ = ["Node"]


def __getattr__(name: str) -> Any:
    # The supervisor lives in this package too, and must not pay for SciPy.
    if name == "Node":
        from madlinq.node.service import Node

        return Node
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
