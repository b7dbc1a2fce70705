"""What a node's core tells its host."""

from madlinq.slotted import slotted


@slotted
class Joined:
    """A notice: the scheduler has taken this node on."""


@slotted
class Stopped:
    """A notice: the node has left the cluster or, for the ``reason`` given, can never join it."""

    reason: str = ""


@slotted
class Exhausted:
    """A notice: the process can get no more memory, though its steps have given theirs back."""
