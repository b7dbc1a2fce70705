"""What a node's core tells its host."""

from dataclasses import dataclass


@dataclass(slots=True)
class Joined:
    """A notice: the scheduler has taken this node on."""


@dataclass(slots=True)
class Stopped:
    """A notice: the node has left the cluster or, for the ``reason`` given, can never join it."""

    reason: str = ""


@dataclass(slots=True)
class Exhausted:
    """A notice: the process can get no more memory, though its steps have given theirs back."""
